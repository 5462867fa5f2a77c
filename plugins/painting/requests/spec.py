"""A checked request. These structs are stored: add fields with defaults, and never change one."""

from typing import Any

import msgspec
from msgspec import Struct

from paintonce.plugins.transport import InputImage, Model, Order, Size

ECONOMY_SUFFIX = "\teconomy"


class Image(Struct, frozen=True, omit_defaults=True):
    """An image in the store."""

    name: str
    media_type: str
    size: Size | None


class Spec(Struct, frozen=True, omit_defaults=True, gc=False):
    """What is sent to the vendor."""

    model: str
    prompt: str
    n: int = 1
    size: Size | None = None
    aspect: str | None = None
    seed: int | None = None
    negative: str | None = None
    images: tuple[Image, ...] = ()
    mask: Image | None = None
    params: dict[str, Any] = {}
    own_seed: bool = False  # one of several for the same request: a seed of ours tells it from the others
    economy: bool = False  # the route, which is no part of its identity

    @property
    def inputs(self) -> tuple[Image, ...]:
        return (*self.images, self.mask) if self.mask else self.images

    @property
    def subqueue(self) -> str:
        """Each route of a model has its own place in the provider's queue."""
        return self.model + ECONOMY_SUFFIX * self.economy

    def encode(self) -> bytes:
        return _encode(self)

    def order(self, model: Model, token: str = "", price: str | None = None) -> Order:
        return Order(
            model=model,
            prompt=self.prompt,
            n=self.n,
            size=self.size,
            aspect=self.aspect,
            seed=self.seed,
            negative=self.negative,
            images=tuple(map(_unread, self.images)),
            mask=_unread(self.mask) if self.mask else None,
            params=self.params,
            token=token,
            price=price,
            economy=self.economy,
        )


def _unread(image: Image) -> InputImage:
    return InputImage(image.media_type, image.size or Size(0, 0))


_encode = msgspec.msgpack.Encoder(order="deterministic").encode
decode_spec = msgspec.msgpack.Decoder(Spec).decode

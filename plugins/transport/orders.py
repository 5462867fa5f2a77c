"""What a transport is asked for."""

from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple

import pybase64
from msgspec import Struct

from paintonce.ipc.money import Money
from paintonce.plugins.transport.models import Model

_WHOLE = Decimal(1)


class Size(NamedTuple):
    width: int
    height: int

    def text(self, separator: str = "x") -> str:
        return f"{self.width}{separator}{self.height}"


class InputImage(Struct, frozen=True):
    """`data` is filled for `prepare` and `submit` only, with an upright PNG, JPEG or WebP of that `size`.

    Elsewhere `data` is empty, and the rest describes the user's own file.
    """

    media_type: str
    size: Size
    data: bytes = b""

    def base64(self) -> str:
        return pybase64.b64encode_as_string(self.data)

    def data_uri(self) -> str:
        return f"data:{self.media_type};base64,{self.base64()}"

    def part(self, stem: str) -> tuple[str, bytes, str]:
        """The image as a file of a multipart request."""
        return f"{stem}.{self.media_type.partition('/')[2]}", self.data, self.media_type


class Order(Struct, frozen=True, kw_only=True):
    """One request, already checked against `model`. What the user left unset is None."""

    model: Model
    prompt: str
    n: int = 1
    size: Size | None = None
    aspect: str | None = None  # W:H; set only for models that list `aspects`, and for unlisted ones
    seed: int | None = None
    negative: str | None = None
    images: tuple[InputImage, ...] = ()
    mask: InputImage | None = None  # a PNG in the convention that `model.mask` names
    params: dict[str, Any] = {}  # the user's own, to pass through
    token: str = ""  # a UUID for this purchase alone, on disk before anything is sent
    price: str | None = None  # of one image, from `--price`. paintonce applies it to what `quote` gives
    economy: bool = False  # it goes as a line of a batch at the vendor

    @property
    def rate(self) -> Decimal:
        """The share of the list price that is charged. A transport that counts usage multiplies by it."""
        return Decimal(str(self.model.economy)) if self.economy and self.model.economy else _WHOLE

    @property
    def certain_seed(self) -> int:
        """The user's seed or, without one, a random seed that is the same after a crash."""
        return self.seed if self.seed is not None else int(self.token[:8] or "0", 16) >> 1

    def list_price(self) -> "Quote":
        """The price by the model's facts alone."""
        if self.model.estimate and not (self.model.price or self.model.prices):
            return Quote(_at_each(self.model.estimate, self.n * self.rate).expected)
        if not self.model.prices:
            return _at_each(self.model.price, self.n * self.rate)
        asked = {"size": self.size.text() if self.size else None} | self.params
        rules = (rule.price for rule in self.model.prices if rule.when.items() <= asked.items())
        return _at_each(next(rules, self.model.price), self.n * self.rate)


class Quote(Struct, frozen=True, cache_hash=True):
    """The price of a whole order. None is unknown, which is not the same as free."""

    expected: Money | None = None
    worst: Money | None = None
    free: bool = False
    stated: str | None = None  # set by paintonce: the `--price` that the worst case comes from


@lru_cache(256)  # a batch asks for the same price for each of its rows
def _at_each(price: str | None, count: Decimal) -> Quote:
    total = Money.parse(price).times(count) if price else None
    return Quote(total, total)

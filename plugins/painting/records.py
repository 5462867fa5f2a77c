"""What is kept about a painting. These structs are the stored format: add fields, never change one."""

from collections.abc import Iterable
from decimal import Decimal
from typing import Any, Self

import msgspec
from msgspec import Struct

from paintonce.ipc.errors import Billed
from paintonce.plugins import Reader
from paintonce.plugins.painting.sql import first
from paintonce.plugins.transport import InputImage, Model, Money, Order, Quote, Size, Task

JOB_TYPE = "painting.generate"
SOURCE = "painting"  # the source type of its file references
BATCH_SOURCE = "batch"


class Work(Struct, frozen=True, omit_defaults=True):
    """A job's input."""

    painting: int | None = None  # None: the painting that has this job's number
    buy: bool = True  # False: collect and deliver only


class Image(Struct, frozen=True, omit_defaults=True):
    """An image in the store."""

    name: str
    media_type: str
    size: Size | None


class Spec(Struct, frozen=True, omit_defaults=True, gc=False):
    """A checked request. Equal specs ask for the same picture."""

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

    @property
    def inputs(self) -> tuple[Image, ...]:
        return (*self.images, self.mask) if self.mask else self.images

    def encode(self) -> bytes:
        return _encode(self)

    def order(self, model: Model, token: str = "") -> Order:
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
        )


class Painting(Struct, frozen=True):
    number: int
    job: int
    provider: str
    mark: str
    free: bool
    spec: Spec

    @classmethod
    def load(cls, db: Reader, number: int) -> Self | None:
        if not (row := first(db, _PAINTING, (number,))):
            return None
        job, provider, mark, free, spec = row
        return cls(number, job, provider, mark, bool(free), decode_spec(spec))


class Origin(Struct, frozen=True):
    """Where a purchase was made. `key` is a fingerprint."""

    transport: str
    base_url: str
    key: str


class Result(Struct, omit_defaults=True):
    """One image of a reply: stored, or still to be fetched."""

    link: str | None = None
    image: Image | None = None
    flagged: bool = False
    seed: int | None = None


class Purchase(Struct, omit_defaults=True):
    """The trail of one submit. Each field is on disk before the step that follows from it."""

    job: int
    token: str
    sent_at: float
    origin: Origin
    quote: Quote
    billed: Billed
    task: Task | None = None
    reply: str | None = None  # a 2xx answer that gave no image, kept in the store for another reading
    results: list[Result] = []
    cost: Money | None = None  # as the vendor reported it
    share: Decimal = Decimal(1)  # of the quote, when the vendor charged for fewer images than we asked for
    note: str = ""
    attached: bool = False  # the user supplied the task's id, and may have been wrong
    overdue: bool = False
    seconds: float | None = None  # from sending to hearing that it was ready

    @property
    def good(self) -> dict[int, Image]:
        """The stored images that the vendor did not flag, by position."""
        return {
            index: result.image
            for index, result in enumerate(self.results)
            if result.image and not result.flagged
        }

    @property
    def collected(self) -> bool:
        return bool(self.results) and all(result.image for result in self.results)

    @property
    def has_picture(self) -> bool:
        return self.collected and bool(self.good)

    @property
    def has_lead(self) -> bool:
        """There is something to fetch or to read."""
        return bool(self.results or self.reply or (self.task and (self.billed != "no" or self.quote.free)))

    @property
    def reported(self) -> Money | None:
        cost, quoted = self.cost, self.quote.expected
        if not cost or cost.amount < 0:
            return None
        # A price that the user gave in another currency is the one that budgets count.
        return None if quoted and quoted.currency != cost.currency else cost

    @property
    def price(self) -> Money | None:
        return self.reported or self._share_of(self.quote.expected)

    @property
    def reserved(self) -> Money | None:
        return self.reported or self._share_of(self.quote.worst) or self.price

    def _share_of(self, amount: Money | None) -> Money | None:
        return amount.times(self.share) if amount else None


def purchases(db: Reader, painting: int) -> list[Purchase]:
    rows = db.execute(
        "SELECT trail FROM purchase WHERE painting = ? AND trail IS NOT NULL ORDER BY job", (painting,)
    )
    return [decode_purchase(trail) for (trail,) in rows]


def foremost(made: Iterable[Purchase]) -> Purchase | None:
    """The purchase that speaks for a painting: the last one, unless an earlier one has more to give."""

    def worth(purchase: Purchase) -> tuple[bool, bool, int]:
        fetchable = bool(purchase.task or purchase.results) and purchase.has_lead
        return purchase.has_picture, fetchable, purchase.job

    return max(made, key=worth, default=None)


def billed(made: Iterable[Purchase]) -> Billed:
    """What a painting says: the surest charge among its purchases."""
    answers = {purchase.billed for purchase in made}
    if "yes" in answers:
        return "yes"
    return "maybe" if "maybe" in answers else "no"


def _unread(image: Image) -> InputImage:
    return InputImage(image.media_type, image.size or Size(0, 0))


_PAINTING = "SELECT job, provider, mark, free, spec FROM painting WHERE number = ?"
_encode = msgspec.msgpack.Encoder(order="deterministic").encode
decode_spec = msgspec.msgpack.Decoder(Spec).decode
decode_work = msgspec.msgpack.Decoder(Work).decode
decode_purchase = msgspec.msgpack.Decoder(Purchase).decode

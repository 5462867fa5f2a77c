"""A purchase and its submission, as they are read from the database."""

from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal

import msgspec
from msgspec import Struct

from paintonce.ipc.errors import Billed, Problem
from paintonce.plugins import Reader, as_json
from paintonce.plugins.painting.money.overruns import Listed
from paintonce.plugins.painting.providers.accounts import Origin
from paintonce.plugins.painting.purchases.stages import OPEN, Stage
from paintonce.plugins.painting.requests.spec import Image
from paintonce.plugins.painting.sql import AMONG
from paintonce.plugins.transport import Blocked, Money, Quote, Task

_SELECT = """SELECT job, painting, provider || '/' || model, stage, billed, collector, details,
        submission.number, token, sent_at, transport, base_url, key_fingerprint, task, attached, reply,
        upload, due_at, expires_at
    FROM purchase JOIN submission ON submission.number = purchase.submission"""
_ABSURD_COST = 10**6  # of one request. A report of more is an error, and could overflow the ledger


class Submission(Struct, frozen=True):
    """One paid request. Its lines are purchases, and an ordinary painting is a submission of one."""

    number: int
    token: str
    sent_at: float
    origin: Origin
    task: Task | None = None
    attached: bool = False  # the user supplied the task's id, and may have been wrong
    reply: str | None = None  # a 2xx answer that gave no image, kept in the store for another reading
    # Only an economy submission has these.
    upload: str | None = None  # the vendor's name for the file of its lines
    due_at: float | None = None
    expires_at: float | None = None


class Result(Struct, frozen=True, omit_defaults=True):
    """One image of a reply: stored, or still to be fetched."""

    link: str | None = None
    image: Image | None = None
    flagged: bool = False
    seed: int | None = None


class Details(Struct, frozen=True, omit_defaults=True):
    """What no query needs, stored as MessagePack: add fields with defaults, and never change one."""

    quote: Quote
    results: tuple[Result, ...] = ()
    expected: tuple[Result, ...] = ()  # the results as they will be once their files are in the store
    cost: Money | None = None  # as the vendor reported it
    share: Decimal = Decimal(1)  # of the quote, when the vendor charged for fewer images than we asked for
    note: str = ""  # on images that are missing, or on why there is no answer
    overdue: bool = False
    seconds: float | None = None  # from sending to hearing that it was ready
    listed: Listed | None = None
    own_seed: int | None = None  # the one that we chose, for a vendor that does not report it
    input_notes: tuple[str, ...] = ()  # on what was done to the input images for sending
    guess: str = ""  # where the shared reader found the images, if the transport found none
    unknown_shape: bool = False  # of the kept reply
    failure: Problem | None = None  # why it has no picture, for a job that did not hear that itself
    stop_sent: bool = False  # the vendor has been asked to stop the economy submission that this is a line of
    stop_wanted: bool = False  # or is to be asked


class Purchase(Details, frozen=True, kw_only=True):
    job: int  # the one that bought it. A job buys once at most, so this is also the purchase's number
    painting: int
    model: str  # PROVIDER/MODEL
    stage: Stage
    billed: Billed
    submission: Submission
    collector: int | None = None  # the `painting.collect` job that is looking for it

    @property
    def good(self) -> dict[int, Image]:
        """The stored images that the vendor did not flag, by position."""
        return {index: r.image for index, r in enumerate(self.results) if r.image and not r.flagged}

    @property
    def has_picture(self) -> bool:
        return self.stage in (Stage.STORED, Stage.DELIVERED) and bool(self.good)

    @property
    def billed_if_taken(self) -> Billed:
        return "no" if self.quote.free else "yes"

    @property
    def is_owed(self) -> bool:
        """It was or may have been paid for, and the vendor may still have it."""
        return self.stage in OPEN and self.billed != "no"

    @property
    def is_at_vendor(self) -> bool:
        """It is a line of an economy submission, and its result has not been read."""
        return bool(self.submission.upload) and self.stage in (Stage.INTENDED, Stage.ACCEPTED)

    @property
    def is_settled(self) -> bool:
        """It is an economy line, and another reading of the vendor's results could give it no more."""
        blocked = self.failure and self.failure.code == Blocked.code
        stored = self.stage in (Stage.STORED, Stage.DELIVERED) and not (self.note or self.guess)
        unpainted = self.stage not in OPEN and not self.results and (self.billed == "no" or blocked)
        return bool(self.submission.upload and (stored or unpainted))

    @property
    def is_recoverable(self) -> bool:
        """There is something to fetch, to look for or to read again."""
        has_task = self.submission.task and (self.billed != "no" or self.quote.free) and not self.is_settled
        return bool(self.is_owed or self.results or self.submission.reply or has_task)

    @property
    def needs_task_id(self) -> bool:
        # A mistyped id must not push out anything that the vendor itself gave.
        unknown = self.billed == "maybe" and not (
            self.submission.task or self.submission.upload or self.results
        )
        return unknown or self.submission.attached

    @property
    def reported(self) -> Money | None:
        cost, quoted = self.cost, self.quote.expected
        if not cost or not (cost.amount.is_finite() and 0 <= cost.amount < _ABSURD_COST):
            return None
        # A price that the user gave in another currency is the one that budgets count.
        return None if quoted and quoted.currency != cost.currency else cost

    @property
    def price(self) -> Money | None:
        return self.reported or self._share_of(self.quote.expected)

    @property
    def reserved(self) -> Money | None:
        return self.reported or self._share_of(self.quote.worst) or self.price

    def encode_details(self) -> bytes:
        return msgspec.msgpack.encode(
            Details(*msgspec.structs.astuple(self)[: len(Details.__struct_fields__)])
        )

    def _share_of(self, amount: Money | None) -> Money | None:
        return amount.times(self.share) if amount else None


def load(db: Reader, number: int) -> Purchase | None:
    return next(iter(list(_read(db, "job = ?", number))), None)


def of_painting(db: Reader, painting: int) -> list[Purchase]:
    return list(_read(db, "painting = ? ORDER BY job", painting))


def of_submission(db: Reader, number: int, token: str) -> list[Purchase]:
    # A submission that was withdrawn or removed leaves its number to another.
    lines = _read(db, "purchase.submission = ? ORDER BY line", number)
    return [line for line in lines if line.submission.token == token]


def of_paintings(db: Reader, paintings: Iterable[int]) -> Iterator[Purchase]:
    return _read(db, f"painting {AMONG} ORDER BY job", as_json(paintings))


def best(purchases: Sequence[Purchase]) -> Purchase | None:
    """The purchase that speaks for a painting: the last one, unless an earlier one has more to give."""
    if len(purchases) < 2:
        return purchases[0] if purchases else None

    def worth(purchase: Purchase) -> tuple[bool, bool, bool, int]:
        traced = bool(purchase.submission.task or purchase.results) and purchase.is_recoverable
        return purchase.has_picture, traced and purchase.stage in OPEN, traced, purchase.job

    return max(purchases, key=worth)


def for_job(db: Reader, painting: int, job: int, *, buying: bool) -> Purchase | None:
    """The purchase that a job works on. One that is to buy uses an earlier one only if its picture has come."""
    purchases = of_painting(db, painting)
    if buying:
        own = [purchase for purchase in purchases if purchase.job == job]
        come = [purchase for purchase in purchases if purchase.has_picture]
        purchases = come if come and all(purchase.failure for purchase in own) else own
    return best(purchases)


def billed(purchases: Iterable[Purchase]) -> Billed:
    """What a painting says: the surest charge among its purchases."""
    answers = {purchase.billed for purchase in purchases}
    if "yes" in answers:
        return "yes"
    return "maybe" if "maybe" in answers else "no"


def _read(db: Reader, condition: str, value: object) -> Iterator[Purchase]:
    for row in db.execute(f"{_SELECT} WHERE {condition}", (value,)):
        job, painting, model, stage, is_billed, collector, details, number, token, sent_at, *rest = row
        origin, (task, attached, *later) = Origin(*rest[:3]), rest[3:]
        task = _decode_task(task) if task else None
        yield Purchase(
            *msgspec.structs.astuple(_decode_details(details)),
            job=job,
            painting=painting,
            model=model,
            stage=Stage(stage),
            billed=is_billed,
            submission=Submission(number, token, sent_at, origin, task, bool(attached), *later),
            collector=collector,
        )


_decode_details = msgspec.msgpack.Decoder(Details).decode
_decode_task = msgspec.json.Decoder(Task).decode

"""A simulated vendor's batches: their life, lines and files. A subclass adds one vendor's wire format."""

import random
import threading
import time
import uuid
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from decimal import Decimal
from functools import partial
from typing import Any, ClassVar, Literal

from paintonce.testing.faults import Pieces, Reply
from paintonce.testing.simulator import Rejected, Sale, Simulator

# Charged: "made"; "repeated", which is in the results twice; "missing", which is in none; "garbled", which
# is there but cut short; and "broken", which is there as a 5xx. The others are free.
Fate = Literal["made", "repeated", "missing", "garbled", "broken", "blocked", "busy", "unrun", "invalid"]
BatchState = Literal["validating", "running", "cancelling", "completed", "expired", "cancelled", "refused"]
Objection = Literal["full", "model", "invalid"]

_CHARGED = ("made", "repeated", "missing", "garbled", "broken")


@dataclass
class BatchLine:
    key: str
    prompt: str
    request: Any
    fate: Fate = "unrun"
    sale: Sale | None = None


@dataclass
class VendorBatch:
    id: str
    label: str
    model: str
    upload: str
    lines: list[BatchLine]
    request: Any = None
    state: BatchState = "validating"
    objection: Objection | None = None  # why it is refused, when its validation ends
    reached: int = 0  # how many of its lines have had their turn
    files: dict[str, str] = field(default_factory=dict)  # the ids of its results, by `file_of`
    created: float = field(default_factory=time.time)

    @property
    def open(self) -> bool:
        return self.state in ("validating", "running", "cancelling")


class EconomySimulator(Simulator):
    """Put it before a vendor's ordinary simulator in a class's bases, and the class serves both routes.

    A batch is validated for `validating` seconds, and its lines run `seconds` after that. Make either
    very long, and `validate`, `run`, `finish` and `expire` move the open batches on.
    """

    rate: ClassVar[Decimal] = Decimal("0.5")  # the share of the list price that a line costs
    deletes_uploads: ClassVar[bool] = True  # whether the vendor lets a client do that

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.validating: float = 0
        self.cancelling: float = 0  # seconds from a cancel to its end
        self.list_lag: float = 0  # seconds before a batch is listed
        self.page_size = 100
        self.newest_first = True
        self.queue_lines: int | None = None  # the most lines that open batches may hold
        self.refuses_late = False  # a full queue or a refused model shows after the 200
        self.refused_models: set[str] = set()
        self.keeps_finished = True  # an expired or cancelled batch serves the lines that ran
        self.shuffled = True
        self.fate: Callable[[BatchLine], Fate] = lambda line: "made"
        # How many lines run before the batch expires. With None, all do and it completes.
        self.expires_after: Callable[[VendorBatch], int | None] = lambda batch: None
        self.batches: dict[str, VendorBatch] = {}
        self.uploads: dict[str, bytes] = {}
        self.results: dict[str, list[BatchLine]] = {}  # by the file's id
        self.servable: set[str] = set()  # the ids of the sales whose pictures have been in a file of results
        self.complaints: list[str] = []  # what was wrong with lines, which have no header to say so
        self._listed: list[VendorBatch] = []
        self._fates: dict[str, deque[Fate]] = defaultdict(deque)
        self._lock = threading.RLock()  # batches move on both the test's thread and the server's

    # What a subclass writes, beside its routes

    def price(self, sale: Sale) -> Decimal:
        """The list price, worked out without the transport's help."""
        raise NotImplementedError

    def take(self, batch: VendorBatch, line: BatchLine) -> Sale:
        """Check the line as the direct route would, and `charge` for it."""
        raise NotImplementedError

    def result(self, batch: VendorBatch, line: BatchLine) -> bytes:
        """The line in a file of results, by its `fate`: a picture, unless it is free or "broken"."""
        raise NotImplementedError

    def file_of(self, batch: VendorBatch, line: BatchLine) -> str:
        """Which of the batch's files holds the line."""
        return "output"

    def file_id(self, batch: VendorBatch, kind: str) -> str:
        return f"{batch.id}-{kind}"

    def objection(self, reason: Objection) -> Reply | None:
        """How creation refuses for that reason, or None if the vendor only ever says so after its 200."""
        return None

    def server_error(self) -> Reply:
        """The vendor's own 500, in its own words."""
        return Reply(status=500)

    # For a subclass's routes

    def create(self, batch: VendorBatch, describe: Callable[[VendorBatch], Any]) -> Reply:
        """Take the batch or refuse it. The reply describes it as it is before its validation."""
        with self._lock:
            queued = sum(len(other.lines) for other in self._open() if not other.objection)
            if batch.model in self.refused_models:
                batch.objection = "model"
            elif len({line.key for line in batch.lines}) < len(batch.lines):
                batch.objection = "invalid"
            elif self.queue_lines is not None and queued + len(batch.lines) > self.queue_lines:
                batch.objection = "full"
            if batch.objection and not self.refuses_late and (refusal := self.objection(batch.objection)):
                return refusal
            self.batches[batch.id] = batch
            self._listed.insert(0, batch)
            reply = Reply(describe(batch))
            self._after(self.validating, self._validate, batch)
            return reply

    def listed(self, after: str | None, limit: int) -> tuple[list[VendorBatch], bool]:
        """The page that follows the batch with that id, and whether there is another."""
        shown = [batch for batch in self._listed if time.time() - batch.created >= self.list_lag]
        shown = shown if self.newest_first else shown[::-1]
        ids = [batch.id for batch in shown]
        self.require(after is None or after in ids, "no page begins there")
        start = ids.index(after) + 1 if after else 0
        end = start + min(limit, self.page_size)
        return shown[start:end], end < len(shown)

    def stop(self, batch: VendorBatch) -> None:
        with self._lock:
            if batch.state in ("validating", "running"):
                batch.state = "cancelling"
                self._after(self.cancelling, self._complete, batch)

    def serve(self, file: str) -> Reply:
        """A file of results. Each line is made as it is sent."""
        batch = next(batch for batch in self.batches.values() if file in batch.files.values())
        lines = [partial(self._written, batch, line) for line in self.results[file]]
        return Reply(Pieces(lines), headers={"Content-Type": "application/octet-stream"})

    # For a test

    def inject_lines(self, prompt: str, *fates: Fate) -> None:
        """Have the next lines with that prompt meet these fates, one each."""
        self._fates[prompt].extend(fates)

    def add_strangers(self, count: int) -> None:
        """List batches that are not ours, and newer than those that there are. Every other one has no label."""
        for number in range(count):
            label = str(uuid.uuid4()) if number % 2 else ""
            batch = VendorBatch(uuid.uuid4().hex, label, self.model, "", [], state="completed", created=1)
            self._listed.insert(0, batch)

    def validate(self) -> None:
        """End the validation of the open batches."""
        self._each(self._validate)

    def run(self, count: int) -> None:
        """Run that many more lines of each open batch, and leave it open."""
        self.validate()
        self._each(lambda batch: self._run_lines(batch, count))

    def expire(self) -> None:
        """End the open batches with the lines that have run."""
        self.validate()
        self._each(lambda batch: self._end(batch, "expired"))

    def finish(self) -> None:
        """End the open batches as if their time had come, and later ones at once."""
        super().finish()
        self.validating = self.cancelling = 0
        self.validate()
        self._each(self._complete)

    @property
    def takings(self) -> Decimal:
        """What all sales cost, by either route."""
        return sum((sale.cost for sale in list(self.sales.values()) if sale.cost), Decimal(0))

    def charge(self, prompt: str, n: int = 1, request: Any = None, id: str | None = None) -> Sale:
        sale = super().charge(prompt, n, request, id)
        sale.cost = self.price(sale)
        return sale

    # A batch's life

    def _open(self) -> list[VendorBatch]:
        return [batch for batch in self.batches.values() if batch.open]

    def _each(self, step: Callable[[VendorBatch], None]) -> None:
        with self._lock:
            for batch in self._open():
                step(batch)

    def _after(self, seconds: float, step: Callable[[VendorBatch], None], batch: VendorBatch) -> None:
        def move() -> None:
            with self._lock:
                if batch.open:
                    step(batch)

        if seconds:
            self._loop.call_soon_threadsafe(self._loop.call_later, seconds, move)
        else:
            move()

    def _validate(self, batch: VendorBatch) -> None:
        if batch.state == "validating":
            batch.state = "refused" if batch.objection else "running"
            self._after(self.seconds() if callable(self.seconds) else self.seconds, self._run_out, batch)

    def _run_out(self, batch: VendorBatch) -> None:
        if batch.state == "running":
            self._complete(batch)

    def _complete(self, batch: VendorBatch) -> None:
        if batch.state == "cancelling":
            self._end(batch, "cancelled")
            return
        count = self.expires_after(batch)
        self._run_lines(batch, len(batch.lines) if count is None else count)
        self._end(batch, "completed" if count is None else "expired")

    def _run_lines(self, batch: VendorBatch, count: int) -> None:
        for line in batch.lines[batch.reached :][: count if batch.state == "running" else 0]:
            batch.reached += 1
            line.fate = (
                self._fates[line.prompt].popleft() if self._fates.get(line.prompt) else self.fate(line)
            )
            if line.fate not in _CHARGED:
                continue
            try:
                line.sale = sale = self.take(batch, line)
                sale.cost, sale.ready_at = self.price(sale) * self.rate, 0
            except Rejected as rejected:
                line.fate = "invalid"
                self.complaints.append(rejected.reply.headers.get("X-Complaint", ""))

    def _end(self, batch: VendorBatch, state: BatchState) -> None:
        lines = [line for line in batch.lines if line.fate != "missing"]
        lines += [line for line in lines if line.fate == "repeated"]
        if self.shuffled:
            random.Random(len(self.batches)).shuffle(lines)
        for line in lines if state == "completed" or self.keeps_finished else ():
            kind = self.file_of(batch, line)
            self.results.setdefault(batch.files.setdefault(kind, self.file_id(batch, kind)), []).append(line)
            if line.sale and line.fate in ("made", "repeated"):
                self.servable.add(line.sale.id)
        batch.state = state

    def _written(self, batch: VendorBatch, line: BatchLine) -> bytes:
        data = self.result(batch, line)
        return (data[: len(data) // 2] if line.fate == "garbled" else data) + b"\n"

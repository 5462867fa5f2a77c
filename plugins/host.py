"""What the daemon lends to a plugin. The daemon implements these protocols."""

from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

import msgspec
from structlog.typing import FilteringBoundLogger

from paintonce.ipc.errors import Problem
from paintonce.ipc.jobs import TERMINAL, Interruption, Job, Options, Pause, Selection, State
from paintonce.ipc.paths import Paths

T = TypeVar("T")
Bindings = Sequence[Any] | Mapping[str, Any]


def as_json(values: Iterable[int | str]) -> str:
    """A list as one SQL parameter, for `IN (SELECT value FROM json_each(?))`."""
    return msgspec.json.encode(list(values)).decode()


def steps(items: Sequence[T], size: int = 500) -> Iterator[Sequence[T]]:
    """Pieces small enough for one transaction each, so that other clients are answered in between."""
    return (items[start : start + size] for start in range(0, len(items), size))


class Caller(NamedTuple):
    client: str
    environ: Mapping[str, str]
    has_left: Callable[[], bool] = lambda: False  # whether its connection has closed


class Reader(Protocol):
    def execute(self, sql: str, bindings: Bindings = (), /) -> Iterator[Any]:
        """Run SQL and iterate over its rows."""


class Transaction(Reader, Protocol):
    def executemany(self, sql: str, bindings: Iterable[Bindings], /) -> object: ...

    def after_commit(self, callback: Callable[[], object]) -> None: ...


class Database(Reader, Protocol):
    """The daemon's SQLite file. Reads see only what is on disk. `Jobs` and `Files` stand for its own tables."""

    def write(
        self, change: Callable[[Transaction], T], *, patient: bool = False, use_spare: bool = False
    ) -> Awaitable[T]:
        """Run a short function in a transaction; it is on disk when the result arrives.

        On a full disk this raises `StorageError`, or if `patient` runs the function again until it fits.
        It also raises once the data folder has been moved or deleted, unless `patient`. So the write that
        comes before spending must not be patient. `use_spare` is for a change that removes or stops work:
        on a full disk, it runs again in the room that the daemon has set aside for that.
        """

    async def scan(self, query: Callable[[Reader], T]) -> T:
        """Run a long read in a thread, on one snapshot."""


@dataclass(frozen=True)
class StoredFile:
    """The sweep leaves the file alone while this object lives, and afterwards if a reference was added."""

    name: str  # the SHA-256 of the bytes, a dot and the extension
    size: int


class Files(Protocol):
    @property
    def has_room(self) -> bool:
        """False while the disk is nearly full or failing. Start nothing then whose result would have to be kept."""

    async def put(
        self, data: bytes, extension: str, *, patient: bool = False, bookkeeping: bool = False
    ) -> StoredFile:
        """Raises `StorageError` rather than use the room that is kept free, which is for `patient` puts.

        Those wait until they fit. Up to 1 MB of `bookkeeping` may use it too, so that work can still be queued.
        """

    async def name(self, data: bytes, extension: str) -> StoredFile:
        """The first half of `put`. Record the name before `fill`, and no crash can orphan the file."""

    def hold(self, name: str) -> StoredFile | None:
        """A file that is in the store already, if it is. It stays even if the call that put it is refused."""

    async def fill(self, file: StoredFile, data: bytes, *, patient: bool = False) -> None: ...

    async def write(
        self, path: str, source: bytes | Path, *, replace: bool = False, mode: int = 0o644
    ) -> None:
        """Write or copy to a file anywhere, atomically and durably. A taken name raises `FileExistsError`."""

    def refer(self, tx: Transaction, file: StoredFile, source_type: str, source_id: str, role: str) -> None:
        """Keep the file. A reference of source type `job`, with a job's id, goes when that job does."""

    def release(self, tx: Transaction, source_type: str, source_ids: Iterable[str]) -> None: ...

    def sources(self, db: Reader, sha256: str, source_type: str, role: str) -> list[str]:
        """The ids of the sources that refer to a file with this content."""

    def path(self, name: str) -> Path: ...


class JobRow(msgspec.Struct, frozen=True, gc=False):
    """What the JobManager itself knows of a job. It is much cheaper to read than a `Job`."""

    state: State
    type: str
    batch: str
    client: str
    priority: int
    underway: bool
    cancel_requested: bool
    replaced_by: int | None
    code: str | None  # of the error that ended it
    input: bytes  # as MessagePack

    @property
    def finished(self) -> bool:
        return self.state in TERMINAL

    @property
    def is_waiting(self) -> bool:
        """It has not ended, and holds nothing of value yet."""
        return not (self.finished or self.underway)


class JobGroup(NamedTuple):
    """Jobs that agree in the first five fields."""

    state: State
    queue: str
    batch: str
    underway: bool
    code: str | None
    size: int
    oldest: int


class JobSpan(NamedTuple):
    """Jobs that agree in the first five fields, and that were made and ended within seconds of each other."""

    state: State
    queue: str
    subqueue: str
    batch: str
    code: str | None
    size: int
    created_at: float  # the earliest
    started_at: float | None  # the earliest
    finished_at: float | None  # the latest


class Jobs(Protocol):
    """The JobManager. Jobs go by number here, and changes join the caller's transaction."""

    @property
    def pauses(self) -> Collection[Pause]: ...

    def add(
        self,
        tx: Transaction,
        type: str,
        inputs: Sequence[Any],
        options: Options,
        *,
        client: str = "",
        batch: str = "",
        subqueue: str = "",
        underway: bool = False,
    ) -> range: ...

    def replace(
        self, tx: Transaction, old: int, input: Any, *, underway: bool, batch: str | None = None
    ) -> int:
        """Follow an ended job with a new one, which takes over its key and its place in listings."""

    def cancel(self, tx: Transaction, numbers: Sequence[int]) -> None: ...

    def amend(self, tx: Transaction, number: int, input: Any) -> None:
        """Give an unfinished job this input from its next attempt. If it was asked to stop, it then queues again."""

    def move(
        self,
        tx: Transaction,
        numbers: Sequence[int],
        batch: str | None = None,
        *,
        subqueue: str | None = None,
    ) -> None: ...

    def behind(self, db: Reader, number: int, most: int) -> list[int]:
        """The pending jobs of the same type, subqueue and batch, in the order in which they would start."""

    def snooze(self, tx: Transaction, numbers: Sequence[int], seconds: float) -> None:
        """Put off pending jobs, as raising `Snooze` does for one that runs."""

    def release(self, tx: Transaction, numbers: Sequence[int]) -> None:
        """End these jobs' snooze now. One that is running will not take its next."""

    def set_underway(self, tx: Transaction, number: int, underway: bool) -> None:
        """A job that is underway starts before all others, and no pause holds it."""

    def announce(self, tx: Transaction, number: int) -> None:
        """Tell subscribers that what `describe` says of a job has changed."""

    def pause(self, tx: Transaction, pause: Pause) -> None: ...

    def resume(self, tx: Transaction, pauses: Iterable[Pause]) -> None: ...

    def paused(self, queue: str, batch: str, tag: str = "") -> list[Pause]: ...

    def set_tag(self, tx: Transaction, number: int, tag: str) -> None:
        """Put a running job under the pauses that have this tag, from when it next waits."""

    def begin_outage(self, tx: Transaction, queue: str, reason: Problem, at: float) -> None:
        """Record that what the queue's jobs depend on has been away since then. It holds no job back."""

    def end_outage(self, tx: Transaction, queue: str, at: float) -> None: ...

    def interruptions(self, db: Reader, at: float) -> list[Interruption]:
        """The pauses, outages and restarts that were not over at that time, oldest first."""

    def select(self, db: Reader, selection: Selection) -> list[int]:
        """The matching jobs. The id of a replaced job stands for its latest replacement."""

    def resolve(self, db: Reader, ids: Sequence[str]) -> list[int]: ...

    def view(self, db: Reader, numbers: Sequence[int]) -> list[Job]: ...

    def view_page(self, db: Reader, numbers: Sequence[int]) -> list[Job]:
        """The first of the jobs, up to about 2 MiB of them, and at least one."""

    def rows(self, db: Reader, numbers: Iterable[int]) -> dict[int, JobRow]: ...

    def groups(self, db: Reader, numbers: Iterable[int]) -> list[JobGroup]: ...

    def spans(self, db: Reader, numbers: Iterable[int]) -> list[JobSpan]: ...

    def wake(self) -> None:
        """Ask the handlers again for their capacity."""

    def running(self, batch: str) -> bool: ...

    async def changed(self) -> None:
        """Wait until a job stops running or a pause begins."""

    async def ended(self, numbers: Collection[int]) -> None:
        """Wait until these jobs have ended."""


class Host(Protocol):
    @property
    def db(self) -> Database: ...
    @property
    def jobs(self) -> Jobs: ...
    @property
    def files(self) -> Files: ...
    @property
    def paths(self) -> Paths: ...
    @property
    def log(self) -> FilteringBoundLogger: ...
    @property
    def reserved_clients(self) -> set[str]:
        """Add the client names under which your plugin queues jobs for others. No connection may use one."""

    @property
    def kept_variables(self) -> Mapping[tuple[str, ...], Mapping[str, str]]:
        """What `keep_variables` was given, by label, also before the crash that this daemon follows."""

    def keep_variables(self, label: tuple[str, ...], variables: Mapping[str, str]) -> None:
        """Have a few secret variables outlive a crash, in memory only. Begin the label with the plugin's name."""

    def settings(self, kind: type[T], *, fresh: bool = False) -> T:
        """The last valid settings or, if `fresh`, those in the file now, or `BadInput` if it is broken."""

    def extension(self, kind: type[T]) -> T:
        """The daemon's instance of an extension that was registered earlier, for sharing state with it."""

    def registered(self, hook: str) -> Collection[str]:
        """The names that plugins gave to a registration hook."""

    def load(self, hook: str, name: str) -> Any:
        """What was registered under that name, or `BadInput` if it cannot be imported."""

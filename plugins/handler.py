"""What a plugin writes to add a job type, or calls of its own."""

import builtins
import math
import random
import sys
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any, ClassVar, Generic, Literal, NamedTuple, Protocol, TypeVar

from msgspec import Struct
from structlog.typing import FilteringBoundLogger

from paintonce.ipc.errors import Problem
from paintonce.ipc.jobs import Job, Selection, State
from paintonce.ipc.upkeep import Check, Uncollected
from paintonce.ipc.wire import Method
from paintonce.plugins.host import Caller, Files, Host, Reader, Transaction

Input = TypeVar("Input")
Output = TypeVar("Output")
Input_co = TypeVar("Input_co", covariant=True)
Recovery = Literal["retry", "abandon", "singleton"]
Migration = str | Callable[[Reader], None]  # here `execute` may also write
Methods = Mapping[Method[Any, Any], Callable[[Any, Caller], Awaitable[Any]]]


class RetryPolicy(Struct, frozen=True):
    attempts: int = 3
    first_delay: float = 1
    max_delay: float = 300

    def delay(self, attempt: int) -> float:
        # Jitter keeps jobs that failed together from coming back together.
        return min(self.first_delay * 2.0 ** min(attempt - 1, 64), self.max_delay) * random.uniform(0.8, 1)


class Capacity(NamedTuple):
    """How many more jobs may start now."""

    jobs: int = sys.maxsize
    retry_in: float = math.inf  # seconds until time alone may have changed the answer
    trouble: str = ""  # why jobs are kept waiting, if the user should know


class Fail(Exception):
    """Raise it to fail the job for good, with a code of your own."""

    def __init__(self, code: str, message: str, next_step: str = "") -> None:
        super().__init__(message)
        self.problem = Problem(code, message, next_step)


class Snooze(Exception):
    """Raise it to give up the job's place and run again later, without spending an attempt."""

    def __init__(self, seconds: float, reason: str = "") -> None:
        super().__init__(reason)
        self.seconds = seconds


class JobContext(Protocol[Input_co]):
    @property
    def id(self) -> str: ...
    @property
    def number(self) -> int: ...
    @property
    def attempt(self) -> int:
        """Counts from 1."""

    @property
    def input(self) -> Input_co: ...
    @property
    def metadata(self) -> Mapping[str, Any]:
        """The handler's own notes, which outlive retries and crashes."""

    @property
    def log(self) -> FilteringBoundLogger: ...
    @property
    def files(self) -> Files: ...

    async def patch_metadata(self, **changes: Any) -> None:
        """On disk when it returns."""

    def report_progress(
        self, percent: float | None = None, detail: str = "", *, trouble: bool = False
    ) -> None:
        """Cheap: only the latest value is kept, in memory."""

    def on_finish(self, change: Callable[[Transaction], object]) -> None:
        """Have the transaction that ends the job run this too, just after the job's own change."""


class Extension:
    """Tables, settings and calls that a plugin adds to the daemon. One instance is made at start."""

    name: ClassVar[str]
    migrations: ClassVar[
        Sequence[Migration]
    ] = ()  # SQL scripts or functions, each run once; only ever append
    settings: ClassVar[type[Struct] | None] = None  # its fields become top-level keys of config.toml

    def __init__(self, host: Host) -> None:
        self.host = host

    def methods(self) -> Methods:
        return {}

    async def start(self) -> None:
        """Runs after recovery and before any job."""

    def refresh(self, newcomer: Caller | None) -> None:
        """Runs when the config has changed, and when a client connects."""

    def checks(self, caller: Caller) -> list[Check]:
        """What `doctor` should report."""
        return []

    def uncollected(self, db: Reader) -> Iterable[Uncollected]:
        """What has been paid for and would be lost if the daemon stayed down. It runs in a thread."""
        return []

    async def close(self) -> None:
        """Runs after the last job has stopped."""


class Handler(Extension, ABC, Generic[Input, Output]):
    """Runs the jobs whose type is `name`."""

    input: builtins.type[Input]
    output: builtins.type[Output]
    retry: ClassVar[RetryPolicy] = RetryPolicy()
    timeout: ClassVar[float | None] = None  # seconds per attempt
    recovery: ClassVar[Recovery] = "retry"
    grace: ClassVar[float | None] = 5  # seconds that a stopped attempt has to return; None: no limit
    enqueue_with: ClassVar[str | None] = None  # names the call that clients must use in place of `enqueue`
    keep: ClassVar[bool] = False  # never prune its finished jobs
    background: ClassVar[bool] = False  # only a selection by id, type or queue takes its jobs
    batch_members: ClassVar[str | None] = None  # SQL for further job numbers that count as part of :batch

    @abstractmethod
    async def execute(self, context: JobContext[Input]) -> Output: ...

    def queue(self, input: Input) -> str:
        return self.name

    def queues(self) -> Iterable[str]:
        """The queues that a user may pause before they have had a job."""
        return [self.name]

    def batches(self) -> Iterable[str]:
        """The batches that a user may pause or cancel before they have had a job."""
        return []

    def cancelling(
        self, selection: Selection
    ) -> AbstractAsyncContextManager[tuple[Collection[int], list[Problem]]]:
        """Surrounds a user's cancel, to stop jobs that are still on their way.

        It gives the selected jobs that are to go on, and anything that the user should be told.
        """
        return nullcontext(((), []))

    def concurrency(self, queue: str) -> int:
        return 10

    def capacity(self, queue: str, subqueue: str | None) -> Capacity:
        """Asked at each commit while jobs are pending: of the whole queue (None), and of each subqueue.

        The jobs that an answer lets start have run to their first `await` before the next question.
        """
        return Capacity()

    async def on_cancel(self, context: JobContext[Input]) -> None:
        """Runs after a user's cancel has ended the job, and again after a crash until it has returned."""

    async def on_settled(self, context: JobContext[Input], job: Job) -> None:
        """Runs after the job has ended in any way, and again after a crash until it has returned."""

    def wants_hooks(self, state: State, underway: bool, error: Problem | None) -> bool:
        """Whether the two hooks have anything to do for a job that ends like this."""
        kind = builtins.type(self)
        return kind.on_settled is not Handler.on_settled or (
            state is State.CANCELLED and kind.on_cancel is not Handler.on_cancel
        )

    def describe(self, db: Reader, jobs: Mapping[int, Job]) -> None:
        """Fill in what the plugin's own tables know about these jobs. It may run in a thread."""

    def forget(self, tx: Transaction, numbers: Sequence[int], batch: str | None) -> Sequence[int]:
        """The user is removing these ended jobs. Delete your own rows, and give the jobs that may go."""
        return numbers

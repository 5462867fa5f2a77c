"""Jobs as clients see them, and the calls that act on jobs of any type."""

from enum import StrEnum
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from paintonce.ipc.errors import Billed, JobFailed, Problem
from paintonce.ipc.money import Money
from paintonce.ipc.wire import Method, Nothing, Params

MAX_JOBS_PER_CALL = 10_000
MAX_REPLY_BYTES = 64 << 20  # of the jobs in one reply
# The queue named by the pause after a restore. It has no jobs: a plugin that spends heeds it before each purchase.
SPENDING = "spending"

Name = Annotated[str, Meta(min_length=1, max_length=200)]
Key = Annotated[str, Meta(min_length=1, max_length=500)]
Priority = Annotated[int, Meta(ge=-1_000_000, le=1_000_000)]
Seconds = Annotated[float, Meta(ge=0, le=1e10)]


class State(StrEnum):
    PENDING = "pending"
    DELAYED = "delayed"
    RUNNING = "running"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"


TERMINAL = frozenset({State.COMPLETED, State.FAILED, State.CANCELLED})
UNFINISHED = [state for state in State if state not in TERMINAL]


class Progress(Struct, frozen=True, omit_defaults=True):
    percent: float | None = None
    detail: str = ""
    trouble: bool = False  # the detail explains a delay that the user should hear about


class File(Struct, frozen=True):
    path: str  # where it was delivered or, failing that, its read-only place in the store
    media_type: str
    sha256: str  # of the vendor's bytes
    width: int | None
    height: int | None
    seed: int | None
    delivered: bool


class Cost(Struct, frozen=True):
    money: Money | None  # None: the price is unknown
    estimated: bool
    billed: Billed


class NextStep(Struct, frozen=True):
    """Something that the user can do about a failure. Each client words it in its own way."""

    verb: Literal["recover", "attach", "resubmit"]  # attach is `recover` with a task id that the user found
    target: str  # a job's id, or a batch's name
    costs_money: bool


class Attempt(Struct, frozen=True):
    started_at: float
    ended_at: float
    outcome: str
    error: Problem | None


class Job(Struct, omit_defaults=True, gc=False):
    id: str
    type: str
    queue: str
    state: State
    created_at: float
    priority: int = 0
    attempt: int = 0
    key: str | None = None
    batch: str = ""
    client: str = ""
    start_at: float | None = None
    started_at: float | None = None
    finished_at: float | None = None
    cancel_requested: bool = False
    metadata: dict[str, Any] = {}
    output: Any = None
    error: Problem | None = None
    replaced_by: str | None = None  # the job that `recover` or `resubmit` made from this one
    progress: Progress | None = None
    paused: Problem | None = None  # why it cannot start until the user acts

    # The rest is set for paintings.
    prompt: str | None = None
    model: str | None = None
    billed: Billed | None = None
    costs: list[Cost] = []  # one per purchase
    task_id: str | None = None
    seconds: float | None = None  # how long the vendor took
    files: list[File] = []
    flagged: list[File] = []  # kept in the store, not delivered
    notes: list[str] = []
    next_steps: list[NextStep] = []  # after a failure or a cancel; the free ones come first
    request: dict[str, Any] = {}  # the options besides the prompt
    take: int = 1  # which take of its picture it is
    verdict: Literal["kept", "rejected"] | None = None

    @property
    def finished(self) -> bool:
        return self.state in TERMINAL

    def check(self) -> "Job":
        """Raise `JobFailed` if the job failed or was cancelled; otherwise give the job."""
        if self.finished and self.error:
            error = self.error
            raise JobFailed(error.message, error.next_step, code=error.code, billed=self.billed or "no")
        return self


class Options(Params, kw_only=True):
    queue: Name | None = None
    priority: Priority = 0
    key: Key | None = None  # names the whole call, however many inputs it has
    start_at: Seconds | None = None
    timeout: Annotated[float, Meta(gt=0, le=1e10)] | None = None
    attempts: Annotated[int, Meta(ge=1, le=10_000)] | None = None
    metadata: dict[str, Any] = {}


class Enqueue(Options, kw_only=True):
    type: str
    inputs: Annotated[list[Any], Meta(min_length=1, max_length=MAX_JOBS_PER_CALL)]


class Selection(Params, kw_only=True):
    """The jobs that match every field that is set. An id may be a unique prefix of four or more characters."""

    ids: list[str] | None = None
    type: str | None = None
    queue: str | None = None
    batch: str | None = None
    client: str | None = None
    key: str | None = None
    states: list[State] | None = None
    code: str | None = None  # of the error
    metadata: dict[str, Any] = {}


class Listing(Params, kw_only=True):
    select: Selection = field(default_factory=Selection)
    limit: Annotated[int, Meta(ge=1, le=MAX_JOBS_PER_CALL)] = 100
    before: str | None = None  # the last id of the previous page; the newest job comes first


class JobRef(Params):
    id: str


class History(Struct):
    input: Any
    attempts: list[Attempt]


class Wait(Params, kw_only=True):
    """Answers when all have ended, or when `timeout` runs out, with the jobs as they are then."""

    ids: Annotated[list[str], Meta(max_length=MAX_JOBS_PER_CALL)]
    timeout: Seconds | None = None
    until_paused: bool = False  # also answer once all that have not ended are paused


class Subscribe(Params, kw_only=True):
    select: Selection = field(default_factory=Selection)
    since: Annotated[int, Meta(ge=0)] | None = None  # the last `cursor` seen, to resume


class Event(Struct):
    jobs: list[Job]
    cursor: int
    synced: bool  # the snapshot is complete
    removed: list[str] = []  # the ids of jobs that no longer exist


class Affected(Struct):
    ids: list[str]
    jobs: list[Job] = []  # the first hundred of them
    skipped: list[Problem] = []  # the first hundred that were left alone, and why

    @property
    def count(self) -> int:
        return len(self.ids)


class Scope(Params, kw_only=True):
    """A queue (for paintings, a provider) or a batch. To resume with no name lifts those of a restore."""

    name: Name | None = None
    kind: Literal["queue", "batch"] | None = None  # needed only if the name could mean either


class Pause(Struct, frozen=True):
    """Stops jobs from starting. An empty `queue` or `batch` stands for all."""

    queue: str
    batch: str
    reason: Problem
    token: str = ""  # what the plugin that paused needs to see that the cause has gone
    resumable: bool = True  # False: `resume` cannot help, and the reason says what can
    tag: str = ""  # if set, it holds only the jobs that their handler has given this tag


class Interruption(Struct, frozen=True):
    """Something that held jobs up. An empty `queue` or `batch` stands for all."""

    kind: Literal["pause", "outage", "restart", "sleep"]
    queue: str
    batch: str
    code: str
    message: str
    began_at: float
    ended_at: float | None  # None while it goes on


ENQUEUE = Method("job.enqueue", Enqueue, list[Job])
GET = Method("job.get", JobRef, Job, read_only=True)
HISTORY = Method("job.history", JobRef, History, read_only=True)
LIST = Method("job.list", Listing, list[Job], read_only=True)
WAIT = Method("job.wait", Wait, list[Job], read_only=True)
SUBSCRIBE = Method("job.subscribe", Subscribe, Nothing, read_only=True)
CANCEL = Method("job.cancel", Selection, Affected)
REMOVE = Method("job.remove", Selection, Affected)
PAUSE = Method("job.pause", Scope, Pause)
RESUME = Method("job.resume", Scope, list[Pause])

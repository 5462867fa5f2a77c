"""The calls that concern the daemon itself."""

from msgspec import Struct

from paintonce.ipc.errors import Problem
from paintonce.ipc.jobs import Name, Pause, State
from paintonce.ipc.wire import Method, Nothing, Params


class Hello(Struct):
    """The first request on a connection. Unknown fields are ignored, so that any version can say hello."""

    protocol: int
    client: Name = "app"  # recorded with the jobs and charges of this connection
    environ: dict[str, str] = {}  # where the daemon finds this client's keys, base URLs and proxies


class Greeting(Struct):
    protocol: int
    version: str
    pid: int


class CallRef(Params):
    id: int  # of an earlier request on this connection


class Status(Struct):
    version: str
    pid: int
    started_at: float
    data: str
    stopping: bool
    queues: dict[str, dict[State, int]]
    pauses: list[Pause]
    problems: list[Problem]


class Stop(Params, kw_only=True):
    now: bool = False


class Stopping(Struct):
    pid: int
    busy: list[str]  # the jobs in a step that must not be cut, and what each is doing
    supervisor_pid: int | None = None  # of a daemon that was started on demand; it ends just after the daemon


class Uncollected(Struct):
    """The results of one queue that have been paid for, and are not on this machine yet."""

    queue: str
    paid: int
    perhaps_paid: int = 0
    expires_at: float | None = None  # the earliest time at which one may be gone, if that is known


class Plugin(Struct):
    name: str
    package: str
    provides: list[str] = []
    problem: str | None = None


class Check(Struct):
    name: str
    ok: bool
    detail: str


class Sweep(Params, kw_only=True):
    dry_run: bool = False
    now: bool = False  # skip the grace period


class Swept(Struct):
    files: int
    size: int
    jobs: int


class Backup(Params):
    folder: str


class BackedUp(Struct):
    folder: str
    files: int
    size: int


HELLO = Method("hello", Hello, Greeting)
CANCEL_CALL = Method("call.cancel", CallRef, Nothing)
STATUS = Method("daemon.status", Nothing, Status, read_only=True)
STOP = Method("daemon.stop", Stop, Stopping)
UNCOLLECTED = Method("daemon.uncollected", Nothing, list[Uncollected], read_only=True)
PLUGINS = Method("daemon.plugins", Nothing, list[Plugin], read_only=True)
DOCTOR = Method("daemon.doctor", Nothing, list[Check], read_only=True)
SWEEP = Method("daemon.gc", Sweep, Swept)
BACKUP = Method("daemon.backup", Backup, BackedUp)

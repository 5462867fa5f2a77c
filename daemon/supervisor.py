"""Restarting a daemon that was started on demand, as systemd would.

The supervisor is the daemon's parent. It holds the lock and the socket across a restart, so no rival can start
in between, and a client that connects then simply waits. It sleeps on a pipe, on which the daemon reports that
it has started, that it is alive and that it is stopping. It also holds the file of kept variables, which each
new daemon inherits.
"""

import ctypes
import os
import select
import signal
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from paintonce import ipc
from paintonce.daemon.pinned import PinnedFile
from paintonce.daemon.watchdog import Watchdog
from paintonce.ipc import last_run
from paintonce.ipc.errors import BadInput, Problem
from paintonce.ipc.last_run import LastRun
from paintonce.ipc.paths import Paths

MAX_CRASHES = 10  # in a row. It is well above the three after which a job that causes them is set aside
_STEADY_SECONDS = 60  # a daemon that has lived this long ends the row
_BACKOFF_SECONDS = 0.05
# Someone wants it gone, or its config is broken, which no restart mends.
_FINAL_EXITS = (-signal.SIGTERM, -signal.SIGINT, -signal.SIGHUP, BadInput.exit_code)
_STARTED, _ALIVE, _STOPPING = b"[", b".", b"]"


class Link:
    """The daemon's end of the pipe. With no supervisor, what it reports goes nowhere."""

    def __init__(self) -> None:
        self.crash: str | None = None  # how the daemon before this one ended
        self.crashed_at = 0.0
        self._pipe: int | None = None
        self._parent: int | None = None

    @property
    def supervisor_pid(self) -> int | None:
        return self._parent if self._parent == os.getppid() else None

    def connect(self, pipe: int, parent: int) -> None:
        self._pipe, self._parent = pipe, parent
        os.set_blocking(pipe, False)  # a frozen supervisor must not hold the daemon up
        # The pipe's end is how the supervisor hears of a crash, so a plugin's child must not hold it open.
        os.register_at_fork(after_in_child=self._disconnect)

    def started(self) -> None:
        self._report(_STARTED)

    def alive(self) -> None:
        self._report(_ALIVE)

    def stopping(self) -> None:
        self._report(_STOPPING)

    def _report(self, message: bytes) -> None:
        if self._pipe is not None:
            with suppress(BrokenPipeError, BlockingIOError):
                os.write(self._pipe, message)

    def _disconnect(self) -> None:
        if self._pipe is not None:
            os.close(self._pipe)
            self._pipe = None


class Supervisor:
    def __init__(self, paths: Paths, lock: PinnedFile, on_started: Callable[[], None]) -> None:
        self._paths, self._lock, self._on_started = paths, lock, on_started
        self._code = PinnedFile(Path(ipc.__file__))
        self._database: PinnedFile | None = None  # once a daemon has opened it
        self._link = Link()
        self._stopping = False

    def fork_daemons(self, hang_seconds: float) -> Link:
        """Returns in each daemon that it forks. In the supervisor itself it never does."""
        _hide_environment()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # an app that ignores it would hide the exit code
        supervisor, crashes = os.getpid(), 0
        while True:
            began, (reading, writing) = time.monotonic(), os.pipe()
            if not (daemon := os.fork()):
                os.close(reading)
                self._link.connect(writing, supervisor)
                return self._link
            os.close(writing)
            watchdog = Watchdog(daemon, hang_seconds)
            self._listen(reading, watchdog)
            code = os.waitstatus_to_exitcode(os.waitpid(daemon, 0)[1])
            crashes = crashes + 1 if time.monotonic() - began < _STEADY_SECONDS else 1
            self._link.crashed_at = time.time()
            self._link.crash = (
                f"exit code {code}" if code >= 0 else f"signal {-code}, {signal.strsignal(-code)}"
            )
            if watchdog.found_hang:
                self._link.crashed_at -= hang_seconds
                self._link.crash = f"it hung for {hang_seconds:g} s"
            time.sleep(0 if self._stopping else _BACKOFF_SECONDS * (crashes - 1))
            if not self._should_restart(code, crashes):
                os._exit(code if code >= 0 else 1)

    def _listen(self, pipe: int, watchdog: Watchdog) -> None:
        """Until the daemon has ended."""
        with open(pipe, "rb", buffering=0) as messages:
            while True:
                while not select.select([messages], [], [], watchdog.seconds_between_looks)[0]:
                    watchdog.look()
                if not (message := messages.read(1)):
                    return
                if message == _ALIVE:
                    watchdog.hear_beat()
                elif message == _STOPPING:
                    self._stopping = True
                elif message == _STARTED and not self._database:
                    with suppress(FileNotFoundError):
                        self._database = PinnedFile(self._paths.database)
                    self._on_started()

    def _should_restart(self, code: int, crashes: int) -> bool:
        # If the first daemon could not start, the command that asked for it is told why.
        if self._stopping or code in _FINAL_EXITS or not self._database:
            return False
        if not (self._lock.is_in_place and self._database.is_in_place):
            return False
        # A fork would mix the modules that are loaded with those of another version.
        if not self._code.is_in_place:
            self._give_up("The daemon crashed, and paintonce had been upgraded or moved since it started")
        elif not _has_unfinished_work(self._paths):
            last_run.write(self._paths, LastRun(time.time(), uncollected=[]))
        elif crashes >= MAX_CRASHES:
            self._give_up(f"The daemon crashed {crashes} times in a row")
        else:
            return True
        return False

    def _give_up(self, reason: str) -> None:
        # A daemon that could not start has said why.
        cause = note.problem if (note := last_run.read(self._paths)) else None
        problem = Problem(
            "NOT_RESTARTED",
            f"{reason} ({self._link.crash}), so it was not restarted.",
            f"{cause or f'See {self._paths.log}.'} The next command starts it again.",
        )
        last_run.write(self._paths, LastRun(time.time(), problem=problem))
        with suppress(ImportError, OSError):
            from paintonce.daemon import logs

            logs.configure(self._paths.log).error("daemon_not_restarted", reason=problem.message)


def _has_unfinished_work(paths: Paths) -> bool:
    # Imported only now, so that a supervisor stays small until there is a crash.
    import apsw

    from paintonce.daemon.jobs.queries import OPEN
    from paintonce.daemon.schema import connect

    query = f"SELECT 1 FROM job WHERE {OPEN} UNION ALL SELECT 1 FROM job WHERE hooks_due LIMIT 1"
    try:
        with closing(connect(paths.database, read_only=True)) as db:
            return bool(db.execute(query).fetchall())
    except apsw.Error:
        return True  # the next daemon will say what is wrong


def _hide_environment() -> None:
    """Blank what `ps e` and /proc/PID/environ show, which holds the keys of the command that started us.

    As in setproctitle, the variables move to the heap first, and so stay in force.
    """
    shown = Path("/proc/self/environ").read_bytes()
    # This is env_start in proc(5).
    address = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[47])
    for name, value in os.environb.items():
        with suppress(OSError):
            os.putenv(name, value)
    # PAINTONCE_HOME tells one daemon from another.
    entries = (e if e.startswith(b"PAINTONCE_HOME=") else bytes(len(e)) for e in shown.split(b"\0"))
    if address:
        ctypes.memmove(address, b"\0".join(entries), len(shown))

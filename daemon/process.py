"""The daemon as a process: its lock, its socket, its signals and its exit."""

import asyncio
import gc
import os
import resource
import signal
import socket
import stat
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING, cast

from paintonce.daemon import systemd
from paintonce.daemon.kept_variables import KeptVariables
from paintonce.daemon.pinned import PinnedFile
from paintonce.daemon.spare_room import SpareRoom
from paintonce.daemon.supervisor import Link, Supervisor
from paintonce.daemon.watchdog import HANG_SECONDS
from paintonce.ipc import VERSION, last_run, launch
from paintonce.ipc.errors import DaemonUnavailable, PaintonceError
from paintonce.ipc.last_run import LastRun
from paintonce.ipc.paths import Paths

if TYPE_CHECKING:
    from paintonce.daemon.host import Daemon

_NOTE_SECONDS = 5


def run(paths: Paths, *, detached: bool = False) -> None:
    """Serve until stopped. Detached, it goes into the background under a supervisor, and logs to a file."""
    # A budget's day must not depend on which command happened to start the daemon.
    os.environ.pop("TZ", None)
    time.tzset()
    release_caller = _fork() if detached else lambda: None
    try:
        _prepare_folder(paths)
        lock = launch.take_lock(paths)
        lock_file = PinnedFile(paths.lock)
        listener = systemd.inherited_socket() or _bind(paths)
    except BlockingIOError:
        raise _rival(paths) from None
    except OSError as error:
        raise launch.unusable_folder(paths, error) from error
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core dump would put lent keys on the disk
    variables_file = systemd.variables_file()
    hang_seconds = systemd.watchdog_seconds() or HANG_SECONDS
    link = Supervisor(paths, lock_file, _drop_streams).fork_daemons(hang_seconds) if detached else Link()
    launch.write_pid(lock)

    def beat() -> None:
        """From the event loop, so that the beats stop if the loop hangs."""
        systemd.notify("WATCHDOG=1")
        link.alive()
        loop.call_later(hang_seconds / 4, beat)

    def ready() -> None:
        launch.mark_ready(lock)
        systemd.notify("READY=1")
        if detached or systemd.watchdog_seconds():
            beat()
        release_caller()

    # These come after the lock, so that a daemon with a rival gives up in a moment.
    gc.disable()
    from paintonce.daemon import logs
    from paintonce.daemon.jobs.crashes import TrackingLoop

    try:
        log = logs.configure(paths.log if detached else None)
        loop = TrackingLoop(paths.data)
    except OSError as error:
        raise launch.unusable_folder(paths, error) from error
    if link.crash:
        log.warning("daemon_restarted", after=link.crash)
    serving = loop.create_task(_serve(paths, listener, lock_file, link, KeptVariables(variables_file), ready))
    while not serving.done():
        # asyncio ends the loop when any task raises one of these, and a handler may start tasks.
        with suppress(SystemExit, KeyboardInterrupt, Exception):
            loop.run_until_complete(serving)
    # `_serve` ends only by raising. Under systemd or after a crash, no command is reading stderr.
    if isinstance(failure := serving.exception(), PaintonceError):
        uncollected = earlier.uncollected if (earlier := last_run.read(paths)) else None
        last_run.write(paths, LastRun(time.time(), uncollected, failure.problem))
    SpareRoom(paths.data).take()
    if link.crash:
        log.error("start_failed", exc_info=failure)
    serving.result()


async def _serve(
    paths: Paths,
    listener: socket.socket,
    lock: PinnedFile,
    link: Link,
    kept: KeptVariables,
    ready: Callable[[], None],
) -> None:
    from importlib.metadata import entry_points

    from paintonce.daemon.folder_guard import FolderGuard
    from paintonce.daemon.host import Daemon
    from paintonce.daemon.jobs.crashes import TrackingLoop

    loop = cast(TrackingLoop, asyncio.get_running_loop())
    daemon = Daemon(paths, entry_points(group="paintonce"), link, kept)
    guard = FolderGuard(daemon, lock)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        # Under nohup, a closed terminal is no reason to stop.
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            loop.add_signal_handler(number, daemon.stopping.set)
    paths.last_run.unlink(missing_ok=True)
    link.started()
    await daemon.start(listener, loop.last_crash)
    daemon.db.spare.take()
    # What exists now lives as long as the process, so no collection needs to visit it.
    gc.freeze()
    gc.set_threshold(50_000)
    gc.enable()
    daemon.log.info("daemon_ready", version=VERSION, pid=os.getpid(), socket=str(paths.socket))
    ready()

    await daemon.stopping.wait()
    link.stopping()
    systemd.notify("STOPPING=1")
    await _stop(daemon)
    guard.close()
    # Everything is on disk, and a handler's stray thread or task must not keep the process alive.
    os._exit(0)


async def _stop(daemon: "Daemon") -> None:
    async def unless_forced(step: Awaitable[None]) -> asyncio.Future[None]:
        task, forced = asyncio.ensure_future(step), asyncio.create_task(daemon.forced.wait())
        await asyncio.wait([task, forced], return_when=asyncio.FIRST_COMPLETED)
        return task

    daemon.log.info("daemon_stopping", running=len(daemon.jobs.runs))
    last_step = await unless_forced(daemon.jobs.stop())
    await _leave_note(daemon)
    if last_step.done():
        last_step = await unless_forced(daemon.close())
    clean = last_step.done()
    daemon.log.info("daemon_stopped", clean=clean, exc_info=clean and last_step.exception())


async def _leave_note(daemon: "Daemon") -> None:
    # A folder that has taken the place of ours gets no note about our purchases.
    if daemon.db.refusal:
        return
    try:
        uncollected = await asyncio.wait_for(daemon.health.uncollected(), _NOTE_SECONDS)
    except Exception:
        daemon.log.exception("uncollected_threw")
    else:
        daemon.db.spare.give_up()
        last_run.write(daemon.paths, LastRun(time.time(), uncollected))
        daemon.db.spare.take()


def _prepare_folder(paths: Paths) -> None:
    if str(paths.data).encode(errors="replace") != bytes(paths.data):
        raise OSError("its name is not valid UTF-8")
    paths.data.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder = paths.data.stat()
    if folder.st_uid != os.geteuid() or folder.st_mode & stat.S_ISVTX:
        raise OSError("it must be private, and it is shared or belongs to another user")
    if folder.st_mode & 0o077:
        paths.data.chmod(0o700)


def _rival(paths: Paths) -> DaemonUnavailable:
    return DaemonUnavailable(
        f"Another daemon is already running on {paths.data}.",
        "Use that one, or stop it with `paintonce daemon stop`.",
        code="ALREADY_RUNNING",
    )


def _bind(paths: Paths) -> socket.socket:
    # With the lock ours, a socket found here is stale, unless systemd is listening on it for the service.
    with suppress(ConnectionError), launch.dial(paths):
        raise _rival(paths)
    paths.socket.unlink(missing_ok=True)
    listener = socket.socket(socket.AF_UNIX)
    with paths.socket_address() as address:
        listener.bind(address)
    paths.socket.chmod(0o600)
    return listener


def _fork() -> Callable[[], None]:
    """The parent exits when the child calls the function given to it, or with the child's own exit code."""
    reading, writing = os.pipe()
    if child := os.fork():
        os.close(writing)
        os._exit(0 if os.read(reading, 1) else os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    os.setsid()
    os.chdir("/")

    def release_caller() -> None:
        _drop_streams()
        with suppress(BrokenPipeError):
            os.write(writing, b"!")

    return release_caller


def _drop_streams() -> None:
    """The command that started us reads stderr until every process has let go of it."""
    nowhere = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2):
        os.dup2(nowhere, stream)

"""The daemon as a process: its lock, its socket, its signals and its exit."""

import asyncio
import fcntl
import gc
import os
import resource
import signal
import socket
import stat
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import entry_points

from paintonce.daemon import systemd
from paintonce.ipc import VERSION
from paintonce.ipc.errors import DaemonUnavailable
from paintonce.ipc.paths import Paths

_WORKER_THREADS = 16


def run(paths: Paths, *, detached: bool = False) -> None:
    """Serve until stopped. A detached daemon logs to a file, and closes stderr once it is ready."""
    try:
        _prepare_folder(paths)
        _lock(paths)
        listener = systemd.inherited_socket() or _bind(paths)
    except OSError as error:
        raise DaemonUnavailable(
            f"The data folder {paths.data} cannot be used: {error.strerror or error}.",
            "Correct its permissions, or set PAINTONCE_HOME to another folder.",
        ) from error
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))

    # These come after the lock, so that a daemon with a rival gives up in a moment.
    gc.disable()
    import uvloop

    from paintonce.daemon import logs

    logs.configure(paths.log if detached else None)
    uvloop.run(_serve(paths, listener, _release_stderr if detached else lambda: None))


async def _serve(paths: Paths, listener: socket.socket, ready: Callable[[], None]) -> None:
    from paintonce.daemon.host import Daemon

    loop = asyncio.get_running_loop()
    loop.set_default_executor(ThreadPoolExecutor(_WORKER_THREADS))
    daemon = Daemon(paths, entry_points(group="paintonce"))
    daemon.blame.record_faults()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        loop.add_signal_handler(number, daemon.stopping.set)
    await daemon.start(listener)
    # What exists now lives as long as the process, so no collection needs to visit it.
    gc.freeze()
    gc.set_threshold(20_000)
    gc.enable()
    daemon.log.info("daemon_ready", version=VERSION, pid=os.getpid(), socket=str(paths.socket))
    systemd.notify("READY=1")
    systemd.ping_watchdog()
    ready()

    await daemon.stopping.wait()
    daemon.log.info("daemon_stopping", running=len(daemon.jobs.runs))
    systemd.notify("STOPPING=1")
    closing = asyncio.create_task(daemon.close())
    await asyncio.wait(
        [closing, asyncio.create_task(daemon.forced.wait())], return_when=asyncio.FIRST_COMPLETED
    )
    daemon.log.info("daemon_stopped", clean=closing.done(), exc_info=closing.done() and closing.exception())
    # Everything is on disk, and a handler's stray thread or task must not keep the process alive.
    os._exit(0)


def _prepare_folder(paths: Paths) -> None:
    paths.data.mkdir(mode=0o700, parents=True, exist_ok=True)
    if stat.S_IMODE(paths.data.stat().st_mode) & 0o077:
        paths.data.chmod(0o700)


def _lock(paths: Paths) -> None:
    # The descriptor stays open, and the kernel drops the lock however the process ends.
    lock = os.open(paths.lock, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise DaemonUnavailable(
            f"Another daemon is already running on {paths.data}.",
            "Use that one, or stop it with `paintonce daemon stop`.",
            code="ALREADY_RUNNING",
        ) from None


def _bind(paths: Paths) -> socket.socket:
    # With the lock held, a socket found here can only be stale.
    paths.socket.unlink(missing_ok=True)
    listener = socket.socket(socket.AF_UNIX)
    with paths.socket_address() as address:
        listener.bind(address)
    paths.socket.chmod(0o600)
    return listener


def _release_stderr() -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())

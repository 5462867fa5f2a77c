"""The daemon as a process: its lock, its socket, its signals and its exit."""

import asyncio
import gc
import os
import resource
import signal
import socket
import stat
from collections.abc import Callable
from contextlib import suppress
from typing import cast

from paintonce.daemon import systemd
from paintonce.ipc import VERSION, launch
from paintonce.ipc.errors import DaemonUnavailable
from paintonce.ipc.paths import Paths


def run(paths: Paths, *, detached: bool = False) -> None:
    """Serve until stopped. Detached, it goes into the background and logs to a file."""
    ready = _fork() if detached else lambda: None
    try:
        _prepare_folder(paths)
        launch.take_lock(paths)
        listener = systemd.inherited_socket() or _bind(paths)
    except BlockingIOError:
        raise _rival(paths) from None
    except OSError as error:
        raise launch.unusable_folder(paths, error) from error
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))

    # These come after the lock, so that a daemon with a rival gives up in a moment.
    gc.disable()
    from paintonce.daemon import logs
    from paintonce.daemon.jobs.crashes import TrackingLoop

    logs.configure(paths.log if detached else None)
    loop = TrackingLoop(paths.data)
    serving = loop.create_task(_serve(paths, listener, ready))
    while not serving.done():
        # asyncio ends the loop when any task raises one of these, and a handler may start tasks.
        with suppress(SystemExit, KeyboardInterrupt):
            loop.run_until_complete(serving)
    serving.result()


async def _serve(paths: Paths, listener: socket.socket, ready: Callable[[], None]) -> None:
    from importlib.metadata import entry_points

    from paintonce.daemon.host import Daemon
    from paintonce.daemon.jobs.crashes import TrackingLoop

    loop = cast(TrackingLoop, asyncio.get_running_loop())
    daemon = Daemon(paths, entry_points(group="paintonce"))
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        # Under nohup, a closed terminal is no reason to stop.
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            loop.add_signal_handler(number, daemon.stopping.set)
    await daemon.start(listener, loop.last_crash)
    # What exists now lives as long as the process, so no collection needs to visit it.
    gc.freeze()
    gc.set_threshold(50_000)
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

    def ready() -> None:
        nowhere = os.open(os.devnull, os.O_RDWR)
        for stream in (0, 1, 2):
            os.dup2(nowhere, stream)
        with suppress(BrokenPipeError):
            os.write(writing, b"!")

    return ready

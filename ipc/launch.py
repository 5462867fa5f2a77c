"""Reaching the daemon, and starting it when none answers."""

import errno
import fcntl
import os
import socket
import struct
import sys
import time
from contextlib import suppress

from paintonce.ipc import service
from paintonce.ipc.errors import BadInput, DaemonUnavailable
from paintonce.ipc.paths import Paths

_START_SECONDS = 60
_BIND_SECONDS = 3
# A daemon locks the first byte of its lock file when it starts, and the rest once it is ready.
# Not with flock, which cannot be tested without being taken.
_FIRST_BYTE = struct.pack("hhqqi", fcntl.F_WRLCK, 0, 0, 1, 0)
_THE_REST = struct.pack("hhqqi", fcntl.F_WRLCK, 0, 1, 0, 0)


def take_lock(paths: Paths) -> int:
    """Raises `BlockingIOError` if a daemon has it. The kernel lets it go however the process ends."""
    lock = os.open(paths.lock, os.O_RDWR | os.O_CREAT, 0o600)
    fcntl.fcntl(lock, fcntl.F_OFD_SETLK, _FIRST_BYTE)
    return lock


def write_pid(lock: int) -> None:
    with suppress(OSError):
        os.pwrite(lock, f"{os.getpid():<10}\n".encode(), 0)


def mark_ready(lock: int) -> None:
    fcntl.fcntl(lock, fcntl.F_OFD_SETLK, _THE_REST)


def is_running(paths: Paths) -> bool:
    """Without connecting, which under systemd would start it."""
    return _is_locked(paths, _FIRST_BYTE)


def is_ready(paths: Paths) -> bool:
    return _is_locked(paths, _THE_REST)


def _is_locked(paths: Paths, part: bytes) -> bool:
    try:
        with paths.lock.open("rb") as lock:
            kind: int = struct.unpack_from("h", fcntl.fcntl(lock, fcntl.F_OFD_GETLK, part))[0]
    except OSError:
        return False
    return kind != fcntl.F_UNLCK


def dial(paths: Paths) -> socket.socket:
    """Raises `ConnectionError` if nothing listens."""
    connection = socket.socket(socket.AF_UNIX)
    try:
        with paths.socket_address() as address:
            connection.connect(address)
    except OSError as error:
        connection.close()
        if error.errno in (errno.ENOENT, errno.ECONNREFUSED, errno.ECONNRESET):
            raise ConnectionRefusedError(f"no daemon answers at {paths.socket}") from None
        raise unusable_folder(paths, error) from None
    return connection


def dial_ready(paths: Paths) -> socket.socket:
    """Like `dial`. systemd's socket also connects when the service cannot start, and then nothing would answer."""
    connection = dial(paths)
    try:
        if not is_ready(paths) and service.is_installed(paths):
            service.start(paths)
    except BaseException:
        connection.close()
        raise
    return connection


def dial_running(paths: Paths) -> socket.socket | None:
    """Wait for a daemon that is starting or stopping. None if there is no daemon, or once it has gone."""
    began = time.monotonic()
    while is_running(paths):
        with suppress(ConnectionError):
            if is_ready(paths):
                return dial(paths)
        if time.monotonic() - began > (_START_SECONDS if paths.socket.exists() else _BIND_SECONDS):
            pid = paths.lock.read_text().strip()
            raise DaemonUnavailable(
                f"The daemon runs as pid {pid}, but cannot be reached at {paths.socket}.",
                f"Stop it with `kill {pid}`, which loses nothing. The next command starts a new one.",
            )
        time.sleep(0.02)
    return None


def not_running(paths: Paths) -> DaemonUnavailable:
    return DaemonUnavailable(
        f"No daemon answers at {paths.socket}.", "Any other paintonce command starts it.", code="NOT_RUNNING"
    )


def start_and_dial(paths: Paths) -> socket.socket:
    try:
        paths.data.mkdir(mode=0o700, parents=True, exist_ok=True)
        queue = os.open(paths.data / "start.lock", os.O_RDWR | os.O_CREAT, 0o600)
    except OSError as error:
        raise unusable_folder(paths, error) from None
    try:
        # Clients that start together take turns, and all but the first find the daemon there.
        fcntl.flock(queue, fcntl.LOCK_EX)
        deadline = time.monotonic() + _START_SECONDS
        while time.monotonic() < deadline:
            try:
                return dial_ready(paths)
            except ConnectionError:
                if service.is_installed(paths):
                    # If the data folder was replaced, systemd is still listening in the old one.
                    service.start(paths, restart=True)
                    time.sleep(0.05)
                elif connection := dial_running(paths):
                    return connection
                else:
                    _start(paths)
    finally:
        os.close(queue)
    raise DaemonUnavailable(f"The daemon did not start listening at {paths.socket}.", f"See {paths.log}.")


def _start(paths: Paths) -> None:
    import subprocess

    home = {"PAINTONCE_HOME": str(paths.data)} if paths.data == paths.settings else {}
    # Whatever systemd told this process is not meant for the daemon.
    inherited = {
        k: v for k, v in os.environ.items() if not k.startswith(("NOTIFY_SOCKET", "WATCHDOG_", "LISTEN_"))
    }
    # It forks, and the parent exits once the child is ready or has said why it is not.
    started = subprocess.run(
        [sys.executable, "-P", "-m", "paintonce", "daemon", "run", "--detach"],
        env=inherited | home,
        cwd="/",
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        start_new_session=True,
        text=True,
        errors="replace",
    )
    # If it failed because a rival won the race, the rival will do.
    if started.returncode and not is_running(paths):
        said = started.stderr.strip().removeprefix("Error: ") or f"It died while starting. See {paths.log}."
        kind = BadInput if started.returncode == BadInput.exit_code else DaemonUnavailable
        raise kind(said, code="BAD_CONFIG" if kind is BadInput else "")


def unusable_folder(paths: Paths, error: OSError) -> DaemonUnavailable:
    step = (
        "Free some disk space" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "Correct its permissions"
    )
    return DaemonUnavailable(
        f"The data folder {paths.data} cannot be used: {error.strerror or error}.",
        f"{step}, or set PAINTONCE_HOME to another folder.",
    )

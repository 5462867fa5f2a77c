"""Reaching the daemon, and starting it when none answers."""

import errno
import fcntl
import os
import socket
import struct
import sys
import time
from contextlib import suppress

from paintonce.ipc.errors import BadInput, DaemonUnavailable
from paintonce.ipc.paths import Paths, unit_folder

_START_SECONDS = 60
_BIND_SECONDS = 3
# Not flock, which cannot be tested without being taken.
_WHOLE_FILE = struct.pack("hhqqi", fcntl.F_WRLCK, 0, 0, 0, 0)


def take_lock(paths: Paths) -> None:
    """Raises `BlockingIOError` if a daemon has it. The kernel lets it go however the process ends."""
    lock = os.open(paths.lock, os.O_RDWR | os.O_CREAT, 0o600)
    fcntl.fcntl(lock, fcntl.F_OFD_SETLK, _WHOLE_FILE)
    with suppress(OSError):
        os.write(lock, f"{os.getpid():<10}\n".encode())


def is_running(paths: Paths) -> bool:
    """Without connecting, which under systemd would start it."""
    try:
        with paths.lock.open("rb") as lock:
            kind: int = struct.unpack_from("h", fcntl.fcntl(lock, fcntl.F_OFD_GETLK, _WHOLE_FILE))[0]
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


def dial_running(paths: Paths) -> socket.socket | None:
    """Wait for a daemon that is starting or stopping. None if there is no daemon, or once it has gone."""
    began = time.monotonic()
    while is_running(paths):
        with suppress(ConnectionError):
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
                return dial(paths)
            except ConnectionError:
                if connection := dial_running(paths):
                    return connection
                _start(paths)
    finally:
        os.close(queue)
    raise DaemonUnavailable(f"The daemon did not start listening at {paths.socket}.", f"See {paths.log}.")


def service_installed(paths: Paths) -> bool:
    try:
        unit = (unit_folder() / "paintonce.socket").read_text("utf-8")
    except (OSError, UnicodeError):
        return False
    return listen_line(paths) in unit.replace("=%h", f"={os.path.expanduser('~')}").splitlines()


def listen_line(paths: Paths) -> str:
    return f"ListenStream={str(paths.socket).replace('%', '%%')}"


def systemctl(*words: str) -> str | None:
    """Ask the user's service manager. Gives what went wrong, if anything did."""
    import subprocess

    # Under cron the variable is missing, though the manager is there.
    environ = {"XDG_RUNTIME_DIR": f"/run/user/{os.getuid()}", **os.environ}
    try:
        done = subprocess.run(["systemctl", "--user", *words], env=environ, capture_output=True, text=True)
    except OSError as error:
        return f"systemctl cannot be run: {error.strerror}"
    return done.stderr.strip() or f"systemctl exited with {done.returncode}" if done.returncode else None


def _start(paths: Paths) -> None:
    import subprocess

    if service_installed(paths):
        if failure := systemctl("start", "paintonce.socket", "paintonce.service"):
            raise DaemonUnavailable(
                f"The paintonce service is installed, and did not start: {failure}",
                "See `journalctl --user -u paintonce`, or run `paintonce service uninstall`.",
            )
        time.sleep(0.05)
        return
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
    return DaemonUnavailable(
        f"The data folder {paths.data} cannot be used: {error.strerror or error}.",
        "Correct its permissions, or set PAINTONCE_HOME to another folder.",
    )

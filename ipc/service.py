"""The systemd user service, as a client sees it: whether it is installed, starting it, and why that failed."""

import os
import re
import time
from pathlib import Path

from paintonce.ipc import last_run
from paintonce.ipc.errors import BadInput, DaemonUnavailable, PaintonceError
from paintonce.ipc.paths import Paths, unit_folder

SOCKET, SERVICE = UNITS = ("paintonce.socket", "paintonce.service")
SERVE = "paintonce-serve.service"  # installed only on request
_START_SECONDS = 20
_SEE_JOURNAL = "See `journalctl --user -u paintonce`, or run `paintonce service uninstall`."


class SystemctlFailed(Exception):
    pass


def installed_socket() -> Path | None:
    """Where the installed units listen, whichever data folder they are for."""
    try:
        addresses = _values((unit_folder() / SOCKET).read_text("utf-8"), "ListenStream")
    except (OSError, UnicodeError):
        return None
    return Path(addresses[-1]) if addresses else None


def is_installed(paths: Paths) -> bool:
    socket = installed_socket()
    return socket is not None and socket.parent.resolve() == paths.data.resolve()


def is_enabled(paths: Paths) -> bool:
    return is_installed(paths) and (unit_folder() / "default.target.wants" / SERVICE).exists()


def installed_serve_command() -> str:
    """`serve` and its options, as the installed unit has them."""
    try:
        found = re.search(
            r"(?m)^ExecStart=.*paintonce (serve\b.*)", (unit_folder() / SERVE).read_text("utf-8")
        )
    except (OSError, UnicodeError):
        return ""
    return found[1] if found else ""


def installed_serve_port(paths: Paths) -> int | None:
    port = re.search(r"--port=(\d+)", installed_serve_command())
    return int(port[1]) if port and is_installed(paths) else None


def user_lingers() -> bool:
    """Whether systemd runs this user's services from boot."""
    import pwd

    try:
        return os.path.exists(f"/var/lib/systemd/linger/{pwd.getpwuid(os.getuid()).pw_name}")
    except KeyError:
        return False


def start(paths: Paths, *, restart: bool = False) -> None:
    """Return once it is ready, or raise the cause. `restart` also makes the socket anew."""
    began = time.time()
    try:
        # After too many failed starts, systemd refuses more, even once the cause has been mended.
        try_systemctl("reset-failed", *UNITS)
        if restart:
            systemctl("restart", SOCKET, seconds=_START_SECONDS)
        systemctl("start", *UNITS, seconds=_START_SECONDS)
    except SystemctlFailed as failure:
        raise _explain(paths, began, str(failure)) from None


def systemctl(*words: str, seconds: float | None = None) -> str:
    """Ask the user's service manager, and give its answer."""
    import subprocess

    # Under cron the variable is missing, though the manager is there.
    environ = {"XDG_RUNTIME_DIR": f"/run/user/{os.getuid()}", **os.environ}
    command = ["systemctl", "--user", *words]
    try:
        done = subprocess.run(
            command, env=environ, capture_output=True, text=True, errors="replace", timeout=seconds
        )
    except OSError as error:
        raise SystemctlFailed(f"systemctl cannot be run: {error.strerror}") from None
    except subprocess.TimeoutExpired:
        raise SystemctlFailed(f"`systemctl {words[0]}` has not finished after {seconds} s") from None
    if done.returncode:
        raise SystemctlFailed(done.stderr.strip() or f"systemctl exited with {done.returncode}")
    return done.stdout


def try_systemctl(*words: str) -> str:
    """For what may fail without harm."""
    try:
        return systemctl(*words, seconds=5)
    except SystemctlFailed:
        return ""


def _explain(paths: Paths, began: float, failure: str) -> PaintonceError:
    """systemctl says only that a start failed. The daemon's note has the cause, if it got that far."""
    said = "The paintonce service cannot start"
    unit = try_systemctl("cat", SERVICE)
    for credential in _values(unit, "LoadCredential(?:Encrypted)?"):
        if (file := credential.partition(":")[2]).startswith("/") and not os.access(file, os.R_OK):
            return DaemonUnavailable(
                f"{said}: its credential file {file} is missing or cannot be read.",
                "Put the file back, or remove its line with `systemctl --user edit paintonce`.",
            )
    # The start that we joined may have written its note just before we asked.
    if (note := last_run.read(paths)) and note.at > began - 1 and (problem := note.problem):
        kind = BadInput if problem.code == "BAD_CONFIG" else DaemonUnavailable
        return kind(f"{said}. {problem.message}", problem.next_step, code=problem.code)
    for command in _values(unit, "ExecStart"):
        if complaint := _program_complaint(command):
            return DaemonUnavailable(f"{said}: {complaint}.", "Run `paintonce service install` again.")
    return DaemonUnavailable(f"{said}: {failure}", _SEE_JOURNAL)


def _program_complaint(command: str) -> str | None:
    import shlex
    import subprocess

    try:
        words = shlex.split(command)
        if words[-2:] != ["daemon", "run"] or not os.path.isabs(words[0]):
            return None  # a command of the user's own
        tried = subprocess.run(
            [*words[:-2], "--version"], capture_output=True, text=True, errors="replace", timeout=5
        )
    except OSError as error:
        return f"{error.filename} cannot be run ({error.strerror})"
    except (ValueError, subprocess.TimeoutExpired):
        return None
    last_line = tried.stderr.strip().rpartition("\n")[2]
    return f"{words[0]} cannot run paintonce ({last_line})" if tried.returncode else None


def _values(unit: str, setting: str) -> list[str]:
    """What a unit's text gives a setting. As in systemd, an empty value drops those before it."""
    specifiers = {"%%": "%", "%h": os.path.expanduser("~"), "%E": str(unit_folder().parents[1])}
    values: list[str] = []
    for value in re.findall(rf"(?m)^[ \t]*{setting}[ \t]*=(.*)", unit):
        expanded = re.sub("%.", lambda found: specifiers.get(found[0], found[0]), value.strip())
        values = [*values, expanded] if expanded else []
    return values

"""What systemd says through the environment: the files that it passes, where to report, and how often."""

import os
import socket

from paintonce.daemon import kept_variables
from paintonce.ipc.notify import notify as notify

_FIRST_INHERITED_FD = 3
_VARIABLES = "variables"  # the file's name in systemd's file descriptor store


def inherited_socket() -> socket.socket | None:
    sockets = [file for file, name in _inherited().items() if name != _VARIABLES]
    return socket.socket(fileno=sockets[0]) if sockets else None


def variables_file() -> int:
    """The one that systemd has held since the last daemon, or a new one that it is asked to hold."""
    for file, name in _inherited().items():
        if name == _VARIABLES:
            return file
    file = kept_variables.new_file()
    notify(f"FDSTORE=1\nFDNAME={_VARIABLES}", file)
    return file


def watchdog_seconds() -> float | None:
    """How long the daemon may be silent, if that has been said."""
    interval = os.environ.get("WATCHDOG_USEC")
    is_for_us = os.environ.get("WATCHDOG_PID") in (None, str(os.getpid()))
    return int(interval) / 1e6 if interval and is_for_us else None


def _inherited() -> dict[int, str]:
    """Each descriptor with its name."""
    if os.environ.get("LISTEN_PID") != str(os.getpid()):
        return {}
    files = range(_FIRST_INHERITED_FD, _FIRST_INHERITED_FD + int(os.environ.get("LISTEN_FDS", 0)))
    names = dict(enumerate(os.environ.get("LISTEN_FDNAMES", "").split(":"), _FIRST_INHERITED_FD))
    for file in files:
        os.set_inheritable(file, False)
    return {file: names.get(file, "") for file in files}

"""Where one user's paintonce keeps things."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

LONGEST_SOCKET_PATH = 107


class Paths:
    def __init__(self, settings: Path, data: Path) -> None:
        self.settings = settings
        self.config = settings / "config.toml"
        self.keys = settings / "keys"
        self.data = data
        # Beside the data, not under XDG_RUNTIME_DIR, which cron does not set.
        self.socket = data / "paintonce.sock"
        self.lock = data / "daemon.lock"
        self.log = data / "daemon.log"
        self.last_run = data / "last-run.json"
        self.database = data / "paintonce.db"
        self.files = data / "files"

    @classmethod
    def find(cls, home: str | os.PathLike[str] | None = None) -> "Paths":
        if home := home or os.environ.get("PAINTONCE_HOME"):
            folder = Path(home).expanduser().absolute()
            return cls(folder, folder)
        return cls(xdg("CONFIG", ".config") / "paintonce", xdg("DATA", ".local/share") / "paintonce")

    @contextmanager
    def socket_address(self) -> Iterator[str]:
        """The socket's path or, where that is too long for the kernel, a short way to the same file."""
        if len(os.fsencode(self.socket)) <= LONGEST_SOCKET_PATH:
            yield str(self.socket)
            return
        folder = os.open(self.data, os.O_RDONLY)
        try:
            yield f"/proc/self/fd/{folder}/{self.socket.name}"
        finally:
            os.close(folder)


def xdg(kind: str, default: str) -> Path:
    # platformdirs would add a seventh to the start-up time of every command, for this one rule.
    folder = os.environ.get(f"XDG_{kind}_HOME", "")
    return Path(folder) if os.path.isabs(folder) else Path.home() / default


def unit_folder() -> Path:
    return xdg("CONFIG", ".config") / "systemd/user"

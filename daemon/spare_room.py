"""A ballast file: room that is set aside while there is some, and given up to get out of a full disk.

Forgetting a job takes a write to the database, and so does opening it. Without this, a full disk would keep the
user from the very commands that empty it.
"""

import os
from contextlib import suppress
from pathlib import Path

SPARE_BYTES = 16 << 20  # the write-ahead log up to its next checkpoint, and what that adds to the database
_STEP_BYTES = 128 << 10


class SpareRoom:
    def __init__(self, folder: Path) -> None:
        self._path = folder / "spare-room"
        self.short = False  # some of it was given up, or could not be had

    def take(self) -> None:
        """As much of it as the disk has."""
        self.short = True
        with suppress(OSError), open(os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            for offset in range(self._path.stat().st_size, SPARE_BYTES, _STEP_BYTES):
                os.posix_fallocate(file.fileno(), offset, _STEP_BYTES)
            self.short = False

    def give_up(self) -> bool:
        """Whether there was any."""
        with suppress(OSError):
            if self._path.stat().st_size:
                os.truncate(self._path, 0)
                self.short = True
                return True
        return False

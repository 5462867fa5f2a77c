"""Telling whether a file is still the one at its path."""

import os
from pathlib import Path

from paintonce.ipc.linux import libc

# From <sys/inotify.h>. Removing or replacing a file changes its count of links, which is an attribute.
_IN_ATTRIB, _IN_MOVE_SELF = 0x4, 0x800


class PinnedFile:
    """It is held open, so that no new file can take its inode number."""

    def __init__(self, path: Path) -> None:
        self.path = path
        # Closing any other kind of descriptor would drop SQLite's locks on the file.
        self._file = os.open(path, os.O_PATH)
        self._identity = os.fstat(self._file)

    @property
    def is_in_place(self) -> bool:
        try:
            return os.path.samestat(os.stat(self.path), self._identity)
        except (FileNotFoundError, NotADirectoryError):
            return False
        except OSError:
            return True  # a passing error is no proof of a change

    @property
    def written_at(self) -> int:
        return os.fstat(self._file).st_mtime_ns

    @property
    def location(self) -> Path | None:
        """Where it is now. None if it has been deleted."""
        return Path(os.readlink(f"/proc/self/fd/{self._file}")) if os.fstat(self._file).st_nlink else None


def watch(files: list[PinnedFile]) -> int | None:
    """An inotify descriptor that becomes readable when one may have left its path. None if there is none to be had."""
    events: int = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
    if events < 0:
        return None
    for file in files:
        libc.inotify_add_watch(events, bytes(file.path), _IN_ATTRIB | _IN_MOVE_SELF)
        for folder in file.path.resolve().parents:
            libc.inotify_add_watch(events, bytes(folder), _IN_MOVE_SELF)
    return events

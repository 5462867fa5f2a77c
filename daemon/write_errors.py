"""Why a write to the data folder failed, and what the user can do about it."""

import errno
import os
from contextlib import suppress
from pathlib import Path

import apsw

from paintonce.ipc.errors import StorageError

HOW_TO_FREE = "`paintonce rm JOB_OR_BATCH`, then `paintonce gc --now`, removes stored images."
_NO_ROOM = {
    errno.ENOSPC: "Free some disk space.",
    errno.EDQUOT: "Free some disk space, or have your quota raised.",
    errno.EFBIG: "Free some disk space, or lift the daemon's limit on the size of a file (`ulimit -f`).",
}
_FORBIDDEN = (errno.EROFS, errno.EACCES, errno.EPERM)


def unwritable(
    path: Path, cause: Exception, connection: apsw.Connection | None = None, *, starting: bool = False
) -> StorageError:
    """`path` is the database or the store. SQLite leaves the system's own error on the `connection`."""
    number = _errno(cause, connection)
    # SQLite tries to read a file that it could not create, and reports only that second failure.
    if number == errno.ENOENT and _is_out_of_inodes(path.parent):
        number = errno.ENOSPC
    if isinstance(cause, apsw.BusyError):
        code, reason = "DATABASE_LOCKED", "another program has locked it"
        step = "Close that program, such as sqlite3 or a database browser, or end its transaction."
    else:
        reason = os.strerror(number) if number else str(cause) or type(cause).__name__
        if number in _NO_ROOM:
            # `rm` and `gc` need a daemon.
            code, step = "DISK_FULL", _NO_ROOM[number] if starting else f"{_NO_ROOM[number]} {HOW_TO_FREE}"
        elif number in _FORBIDDEN or isinstance(cause, apsw.ReadOnlyError):
            code, step = "DATA_READ_ONLY", "Correct its permissions, or mount its disk for writing."
        else:
            code, step = "STORAGE_FAILED", "Check the disk; the system's log may say more."
    return StorageError(f"Cannot write to {path}: {reason}.", f"{step} Accepted work is kept.", code=code)


def _errno(cause: Exception, connection: apsw.Connection | None) -> int | None:
    if isinstance(cause, apsw.FullError):
        return errno.ENOSPC
    if isinstance(cause, apsw.IOError | apsw.CantOpenError) and connection:
        return connection.system_errno
    return cause.errno if isinstance(cause, OSError) else None


def _is_out_of_inodes(folder: Path) -> bool:
    with suppress(OSError):
        disk = os.statvfs(folder)
        return disk.f_favail == 0 < disk.f_files
    return False

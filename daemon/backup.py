"""A consistent copy of the database and the stored files, laid out as a data folder."""

import os
import shutil
import time
from contextlib import closing
from pathlib import Path

from paintonce.daemon.jobs.queries import OPEN
from paintonce.daemon.schema import connect
from paintonce.ipc.errors import BadInput, StorageError
from paintonce.ipc.jobs import SPENDING
from paintonce.ipc.paths import Paths
from paintonce.ipc.upkeep import BackedUp
from paintonce.plugins import Jobs, Pause, Problem, Transaction

# Jobs made after the backup must not share ids with jobs made after a restore.
_ID_GAP = 1 << 24
# A pause on everything marks the copy, and its token is the time of the backup.
_MARK = "REPLACE INTO pause (queue, batch, code, message, next_step, token) VALUES ('', '', 'RESTORED', '', '', ?)"


def hold_restored(jobs: Jobs, tx: Transaction) -> None:
    """Even a copy with nothing queued is held: a rerun would buy again what it has not heard of."""
    for mark in jobs.paused("", ""):
        if mark.reason.code == "RESTORED":
            reason = Problem(
                "RESTORED",
                f"This data was restored from a backup{mark.token and f' of {mark.token}'}, and knows nothing of "
                "what was bought after it. Those pictures count as new and would be bought again, their keys "
                "are forgotten, and budgets leave out what they cost.",
                "Cancel any queued work that you already have, then run `paintonce resume`.",
            )
            jobs.resume(tx, [mark])
            unsent = [
                queue
                for (queue,) in tx.execute(f"SELECT DISTINCT queue FROM job WHERE {OPEN} AND NOT underway")
            ]
            for queue in *unsent, SPENDING:
                jobs.pause(tx, Pause(queue, "", reason))


def back_up(paths: Paths, folder: Path) -> BackedUp:
    """Runs in a thread, while nothing is swept."""
    target = Paths(folder, folder)
    _claim(folder)
    unfinished = folder / "unfinished.db"
    try:
        target.files.mkdir(mode=0o700)
        with closing(connect(paths.database, read_only=True)) as source:
            source.execute("VACUUM INTO ?", (str(unfinished),))
        with closing(connect(unfinished)) as copy:
            copy.execute(_MARK, (time.strftime("%Y-%m-%d %H:%M"),))
            copy.execute(f"UPDATE sqlite_sequence SET seq = seq + {_ID_GAP} WHERE name = 'job'")
            files = copy.execute(
                "SELECT name, size FROM file_entry WHERE name IN (SELECT file FROM file_ref)"
            ).fetchall()
        unfinished.chmod(0o600)
        # A file is named before it is written, and the user may have deleted some.
        files = [file for file in files if (paths.files / str(file[0])).exists()]
        for name, _ in files:
            shutil.copy(paths.files / str(name), target.files / str(name))
        # The database gets its name last, so that a backup which was cut short cannot pass for whole.
        os.sync()
        unfinished.rename(target.database)
        os.sync()
    except Exception as error:
        raise StorageError(
            f"The backup to {folder} failed: {getattr(error, 'strerror', None) or error}.",
            "What it holds is no backup. Delete it, and try another folder.",
        ) from error
    return BackedUp(str(folder), len(files), sum(size for _, size in files))  # type: ignore[misc]


def _claim(folder: Path) -> None:
    if not folder.is_absolute():
        raise BadInput(f"{folder} is not an absolute path.", "Name a new or empty folder by its whole path.")
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise BadInput(f"{folder} is not empty.", "Name a new or empty folder.")
    except OSError as error:
        raise BadInput(
            f"{folder} cannot hold a backup: {error.strerror}.",
            "Name a new or empty folder that you can write to.",
        ) from None

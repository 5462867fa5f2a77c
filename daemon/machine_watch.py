"""Records the time that unfinished jobs lose to the machine: to its sleep, and to a disk that takes no more."""

import asyncio
import time
from contextlib import suppress
from functools import partial

import apsw

from paintonce.daemon.database import Database
from paintonce.daemon.files import FileStore
from paintonce.daemon.jobs import interruptions
from paintonce.daemon.jobs.manager import JobManager
from paintonce.daemon.jobs.queries import OPEN
from paintonce.plugins import Problem, StorageError, Transaction

_LOOK_SECONDS = 1
_SHORTEST_SLEEP_SECONDS = 1
_ASLEEP = Problem("MACHINE_ASLEEP", "The machine was asleep.")
_NEARLY_FULL = Problem("DISK_FULL", "The disk had less free than `files.keep_free_mb`.")


def seconds_slept() -> float:
    """Since boot. Of these two clocks, only the first runs during a suspend."""
    return time.clock_gettime(time.CLOCK_BOOTTIME) - time.monotonic()


class MachineWatch:
    """It looks only while a job is unfinished, so an idle daemon never wakes for it."""

    def __init__(self, db: Database, files: FileStore, jobs: JobManager) -> None:
        self._db, self._files, self._jobs = db, files, jobs
        self._watching = False
        self._slept = 0.0
        self._disk_holds = False

    def after_commit(self) -> None:
        if not self._watching and self._has_job(OPEN):
            self._slept = seconds_slept()
            self._look_later()

    def _look_later(self) -> None:
        self._watching = True
        asyncio.get_running_loop().call_later(_LOOK_SECONDS, self._look)

    def _look(self) -> None:
        if self._db.is_closed or self._db.refusal:
            return
        self._watching, now = False, time.time()
        before, self._slept = self._slept, seconds_slept()
        if (seconds := self._slept - before) >= _SHORTEST_SLEEP_SECONDS:
            self._db.write(partial(_record_sleep, now - seconds, now), patient=True)
        problem = self._disk_problem()
        if problem and not self._disk_holds:
            self._db.write(partial(self._jobs.begin_outage, queue="", reason=problem, at=now), patient=True)
        elif self._disk_holds and not problem:
            self._db.write(partial(self._jobs.end_outage, queue="", at=now), patient=True)
        self._disk_holds = problem is not None
        if self._disk_holds or self._has_job(OPEN):
            self._look_later()

    def _disk_problem(self) -> Problem | None:
        if trouble := self._db.trouble or self._files.trouble:
            return trouble.problem
        # Jobs that have started go on, as the reserve is there for them.
        return _NEARLY_FULL if self._has_job("state = 'pending'") and not self._files.has_room else None

    def _has_job(self, condition: str) -> bool:
        with suppress(StorageError, apsw.Error):  # whoever reads for a client reports that
            return any(self._db.execute(f"SELECT 1 FROM job WHERE {condition} LIMIT 1"))
        return False


def _record_sleep(began_at: float, ended_at: float, tx: Transaction) -> None:
    interruptions.begin(tx, "sleep", "", "", _ASLEEP, began_at)
    interruptions.end(tx, "sleep", "", "", None, ended_at)

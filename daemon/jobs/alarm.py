"""Waking delayed jobs. Their times are the wall clock's, which can jump."""

import asyncio
import time
from collections.abc import Callable

from paintonce.daemon.jobs.dispatch import Lane
from paintonce.plugins import Database, Transaction

# The loop's clock stands still during a suspend, so a long sleep would overshoot.
_LONGEST_SLEEP = 30
_RELEASE = """UPDATE job SET state = 'pending' WHERE number IN (
    SELECT number FROM job INDEXED BY job_due WHERE state = 'delayed' AND {} LIMIT 1000
) RETURNING number, queue, type, underway, batch"""


class Alarm:
    def __init__(self, db: Database, released: Callable[[int, Lane], None]) -> None:
        self._db = db
        self._released = released
        self._timer: asyncio.TimerHandle | None = None
        self._due = float("inf")

    def set(self, due: float) -> None:
        if due < self._due:
            if self._timer:
                self._timer.cancel()
            now = time.time()
            delay = min(due - now, _LONGEST_SLEEP)
            self._due = now + delay
            self._timer = asyncio.get_running_loop().call_later(delay, self.ring)

    def ring(self) -> None:
        clock_went_back = time.time() < self._due - 1
        self._due = float("inf")

        def release(tx: Transaction) -> None:
            # A retry that was scheduled "in the future" would otherwise wait out the whole step.
            condition = "(start_at <= ?1 OR started_at > ?1)" if clock_went_back else "start_at <= ?1"
            for number, *lane in list(tx.execute(_RELEASE.format(condition), (time.time(),))):
                self._released(number, Lane(*lane))
            (due,) = next(
                tx.execute("SELECT min(start_at) FROM job INDEXED BY job_due WHERE state = 'delayed'")
            )
            if due is not None:
                tx.after_commit(lambda: self.set(due))

        self._db.write(release, patient=True)

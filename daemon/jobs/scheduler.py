"""Waking delayed jobs. Their times are the wall clock's, which can jump."""

import asyncio
import math
import time
from collections.abc import Callable

from paintonce.daemon.jobs.dispatch import LANE, Lane
from paintonce.plugins import Database, Transaction

# The loop's clock stands still during a suspend, so a long sleep would overshoot.
_LONGEST_SLEEP = 30
_RELEASE = f"""UPDATE job SET state = 'pending' WHERE number IN (
    SELECT number FROM job INDEXED BY job_due WHERE state = 'delayed' AND start_at <= ? LIMIT 1000
) RETURNING number, {LANE}"""
_NEXT = "SELECT min(start_at) FROM job INDEXED BY job_due WHERE state = 'delayed'"


class Scheduler:
    def __init__(self, db: Database, released: Callable[[int, Lane], None]) -> None:
        self._db = db
        self._released = released
        self._timer: asyncio.TimerHandle | None = None
        self._fires_at = math.inf  # by the monotonic clock
        self._offset = time.time() - time.monotonic()

    def start(self) -> None:
        def catch_up(tx: Transaction) -> None:
            # An attempt that began in the future shows that the clock went back while no daemon ran.
            tx.execute(
                "UPDATE job SET start_at = ?1 WHERE state = 'delayed' AND started_at > ?1", (time.time(),)
            )
            self._release(tx)

        self._db.write(catch_up, patient=True)

    def schedule(self, due: float) -> None:
        delay = min(due - time.time(), _LONGEST_SLEEP)
        if (fires_at := time.monotonic() + delay) < self._fires_at:
            if self._timer:
                self._timer.cancel()
            self._fires_at = fires_at
            self._timer = asyncio.get_running_loop().call_later(delay, self._fire)

    def follow_clock(self, tx: Transaction) -> None:
        """A retry waits for a length of time, so it goes back with the clock. A user's start time stays."""
        offset = time.time() - time.monotonic()
        step, self._offset = offset - self._offset, offset
        if step < -1:
            tx.execute(
                "UPDATE job SET start_at = start_at + ? WHERE state = 'delayed' AND started_at IS NOT NULL",
                (step,),
            )
            tx.after_commit(self._fire)

    def _fire(self) -> None:
        self._fires_at = math.inf
        self._db.write(self._release, patient=True)

    def _release(self, tx: Transaction) -> None:
        self.follow_clock(tx)
        for number, *lane in list(tx.execute(_RELEASE, (time.time(),))):
            self._released(number, Lane(*lane))
        (due,) = next(tx.execute(_NEXT))
        if due is not None:
            tx.after_commit(lambda: self.schedule(due))

"""Which jobs start next.

Pending jobs stand in lanes. All jobs of a lane are held or free together, so a paused batch of any size is
passed over in one step.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from paintonce.plugins import Reader, Transaction

_HEAD = """SELECT 1 - underway, -priority, number, attempt, max_attempts, timeout, metadata, input
    FROM job INDEXED BY job_ready
    WHERE state = 'pending' AND queue = ? AND type = ? AND underway = ? AND batch = ?
    ORDER BY priority DESC, number LIMIT ?"""


class Lane(NamedTuple):
    queue: str
    type: str
    underway: int
    batch: str


class Dispatcher:
    MOST_PER_COMMIT = 1000

    def __init__(self, db: Reader, limit: Callable[[Lane], int]) -> None:
        """`limit` gives the concurrency of a lane's queue, or 0 while the lane is held."""
        self.running: dict[str, set[int]] = defaultdict(set)
        self._limit = limit
        self._lanes: dict[str, set[Lane]] = defaultdict(set)  # those that may have pending jobs
        for row in db.execute(
            "SELECT DISTINCT queue, type, underway, batch FROM job WHERE state = 'pending'"
        ):
            self.offer(Lane(*row))

    def offer(self, lane: Lane) -> None:
        self._lanes[lane.queue].add(lane)

    def pick(self, tx: Transaction, cap: int) -> list[tuple[Lane, Any]]:
        """The jobs to start now, best first. Scarce places go to the queues that have the fewest."""
        free = min(cap - sum(map(len, self.running.values())), self.MOST_PER_COMMIT)
        if free <= 0:
            return []
        heads = {queue: self._head(tx, queue, free) for queue in self._lanes}
        by_load = (
            (len(self.running[queue]) + place, row[:3], lane, row)
            for queue, rows in heads.items()
            for place, (row, lane) in enumerate(rows)
        )
        return [(lane, row) for _, _, lane, row in sorted(by_load)[:free]]

    def _head(self, tx: Transaction, queue: str, free: int) -> list[tuple[Any, Lane]]:
        lanes = []
        most = 0
        for lane in self._lanes[queue]:
            room = min(self._limit(lane) - len(self.running[queue]), free)
            if room > 0:
                most = min(most or room, room)
                lanes.append(rows := [(row, lane) for row in tx.execute(_HEAD, (*lane, room))])
                if not rows:
                    tx.after_commit(partial(self._drop, lane))
        return list(heapq.merge(*lanes))[:most]

    def _drop(self, lane: Lane) -> None:
        self._lanes[lane.queue].discard(lane)
        if not self._lanes[lane.queue]:
            del self._lanes[lane.queue]

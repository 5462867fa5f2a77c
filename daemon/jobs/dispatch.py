"""Which jobs start next.

Pending jobs stand in lanes. All jobs of a lane are held or free together, so a paused batch of any size is
passed over in one step.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from paintonce.plugins import Capacity, Reader, Transaction

LANE = "queue, subqueue, type, underway, batch, tag"
_HEAD = f"""SELECT 1 - underway, -priority, number, attempt, max_attempts, timeout, metadata, input
    FROM job INDEXED BY job_ready WHERE state = 'pending' AND ({LANE}) = (?, ?, ?, ?, ?, ?)
    ORDER BY priority DESC, number LIMIT ?"""


class Lane(NamedTuple):
    queue: str
    subqueue: str
    type: str
    underway: int
    batch: str
    tag: str = ""


def behind(db: Reader, number: int, most: int) -> list[int]:
    lane = Lane(*next(db.execute(f"SELECT {LANE} FROM job WHERE number = ?", (number,))))
    return [row[2] for row in db.execute(_HEAD, (*lane._replace(underway=0), most))]


class Dispatcher:
    MOST_PER_COMMIT = 1000

    def __init__(
        self, db: Reader, limit: Callable[[Lane], int], capacity: Callable[[Lane, str | None], Capacity]
    ) -> None:
        """`limit` gives the concurrency of a lane's queue, or 0 while the lane is paused."""
        self.running: dict[str, set[int]] = defaultdict(set)
        self.trouble: dict[str, str] = {}  # by queue: why its handler is keeping jobs waiting
        self.retry_in = math.inf  # when the last `pick` is worth repeating, even if nothing is written
        self._limit = limit
        self._capacity = capacity
        self._lanes: dict[str, set[Lane]] = defaultdict(set)  # those that may have pending jobs
        for row in db.execute(f"SELECT DISTINCT {LANE} FROM job WHERE state = 'pending'"):
            self.offer(Lane(*row))

    def offer(self, lane: Lane) -> None:
        self._lanes[lane.queue].add(lane)

    def pick(self, tx: Transaction, cap: int) -> list[tuple[Lane, Any]]:
        """The jobs to start now, best first. Near the cap, the queue with the fewest running goes first."""
        self.trouble, self.retry_in = {}, math.inf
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
        candidates = []
        left: dict[tuple[str, str | None], int] = {}  # by type and subqueue; None is the whole queue
        for lane in self._lanes[queue]:
            room = min(self._limit(lane) - len(self.running[queue]), free)
            if room <= 0:
                continue
            free = room
            if not lane.underway:
                room = min(room, *(self._ask(lane, part, left) for part in (None, lane.subqueue)))
            # One row even with no room, to learn whether the lane is empty.
            candidates.append(rows := [(row, lane) for row in tx.execute(_HEAD, (*lane, max(room, 1)))])
            if not rows:
                tx.after_commit(partial(self._drop, lane))
        chosen = []
        for row, lane in heapq.merge(*candidates):
            parts = left.keys() & {(lane.type, None), (lane.type, lane.subqueue)}
            # A job that is underway takes up capacity, but never waits for it.
            if lane.underway or all(left[part] > 0 for part in parts):
                chosen.append((row, lane))
                for part in parts:
                    left[part] -= 1
        return chosen[:free]

    def _ask(self, lane: Lane, subqueue: str | None, left: dict[tuple[str, str | None], int]) -> int:
        if (lane.type, subqueue) not in left:
            capacity = self._capacity(lane, subqueue)
            left[lane.type, subqueue] = capacity.jobs
            self.retry_in = min(self.retry_in, capacity.retry_in)
            if capacity.trouble:
                self.trouble[lane.queue] = capacity.trouble
        return left[lane.type, subqueue]

    def _drop(self, lane: Lane) -> None:
        self._lanes[lane.queue].discard(lane)
        if not self._lanes[lane.queue]:
            del self._lanes[lane.queue]
            self.trouble.pop(lane.queue, None)

"""Lets one provider's polls through in order, evenly spaced, and slower after a refusal."""

import asyncio
from collections import deque
from math import inf
from typing import Final

from paintonce.plugins.painting.pace import clock

FASTEST_AFTER_REFUSAL: Final = 50.0  # polls a second; with no stated rate there is nothing to halve
SLOWEST: Final = 0.1
SHORTEST_HOLD: Final = 0.5  # longer than a round trip, so that refusals in flight fall within it
GROWTH: Final = 1.01  # each poll raises the rate by this factor, undoing a halving in seventy polls,
GROWTH_STEP: Final = 0.05  # and by this step, without which the slowest rates would take minutes


class PollGate:
    def __init__(self, per_second: float | None) -> None:
        self._rate = self._ceiling = per_second or inf
        self._next_poll = self._held_until = 0.0
        self._waiting: deque[asyncio.Future[None]] = deque()

    async def enter(self) -> None:
        if not self._waiting:
            if self._admit():
                return
            clock.call_at(self._next_poll, self._release)
        self._waiting.append(admitted := asyncio.get_running_loop().create_future())
        await admitted

    def slow_down(self, retry_after: float) -> None:
        now = clock.now()
        # Polls that went out together are refused together, and count as one refusal.
        if now >= self._held_until:
            self._rate = min(max(SLOWEST, self._rate / 2), FASTEST_AFTER_REFUSAL, self._ceiling)
        self._held_until = max(self._held_until, now + (retry_after or max(SHORTEST_HOLD, 1 / self._rate)))
        self._next_poll = max(self._next_poll, self._held_until)

    def _admit(self) -> bool:
        if clock.now() < self._next_poll:
            return False
        self._next_poll = clock.spaced(self._next_poll, self._rate)
        self._rate = min(self._ceiling, self._rate * GROWTH + GROWTH_STEP)
        return True

    def _release(self) -> None:
        while self._waiting and (self._waiting[0].cancelled() or self._admit()):
            if not (admitted := self._waiting.popleft()).cancelled():
                admitted.set_result(None)
        if self._waiting:
            clock.call_at(self._next_poll, self._release)

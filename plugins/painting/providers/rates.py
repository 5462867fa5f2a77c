"""A token bucket on the event loop's clock, and what else submits and polls share."""

import asyncio
from math import floor, inf
from typing import Final, NamedTuple

TICK: Final = 0.001  # uvloop rounds to the millisecond, and a timer that fires early would spin
BURST_SECONDS: Final = 0.01  # longer than the time between commits, so that high rates are reached
MARGIN: Final = 1.02  # pays for the burst, so that no second holds more than the rate
LONGEST_RETRY_AFTER: Final = 900.0  # a wild header must not stop a provider for days


class Room(NamedTuple):
    """How many requests may go now, and the seconds until time alone may allow more."""

    requests: float
    retry_in: float = inf


class TokenBucket:
    """Holds one token, or `BURST_SECONDS` of them at a high rate."""

    def __init__(self) -> None:
        self.interval = 0.0
        self._emptied_at = -inf

    def set_rate(self, per_second: float | None) -> None:
        self.interval = MARGIN / (per_second or inf)

    def room(self) -> Room:
        if not self.interval:
            return Room(inf)
        overdue = now() - self._next_token_at()
        tokens = max(0, floor(overdue / self.interval) + 1)
        return Room(tokens, tokens * self.interval - overdue)

    def take(self) -> None:
        self._emptied_at = min(self._next_token_at(), now())

    def _next_token_at(self) -> float:
        return max(self._emptied_at + self.interval, now() - BURST_SECONDS)


def now() -> float:
    return asyncio.get_running_loop().time()


def tightest(*rooms: Room) -> Room:
    """The least room. Where limits tie, there is no more until the last of them eases."""
    return min(rooms, key=lambda room: (room.requests, -room.retry_in))


def clamp_delay(retry_after: float | None) -> float:
    return min(retry_after, LONGEST_RETRY_AFTER) if retry_after and retry_after > 0 else 0.0

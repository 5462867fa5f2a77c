"""The event loop's clock, as pacing uses it."""

import asyncio
from collections.abc import Callable
from math import inf
from typing import Final

TICK: Final = 0.001  # uvloop rounds to the millisecond, and a timer that fires early would spin
CATCH_UP: Final = 0.01  # how much of a timer's lateness the next request may make up
MARGIN: Final = 1.02  # pays for that, so that no second holds more than the rate


def now() -> float:
    return asyncio.get_running_loop().time()


def call_at(when: float, callback: Callable[[], None]) -> asyncio.TimerHandle:
    return asyncio.get_running_loop().call_later(max(when - now(), TICK), callback)


def spaced(previous: float, per_second: float | None) -> float:
    """When the next request may go, if one that was due at `previous` goes now."""
    return max(previous, now() - CATCH_UP) + MARGIN / (per_second or inf)

"""Which limit would explain a vendor's refusals. Pure functions.

A refusal does not say which limit was met, so each kind is tried against the history, newest first. Its
`score` is how far back it holds: a point for each wall, and one for each stretch of acceptances around them.
"""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import islice, takewhile
from math import inf
from operator import sub
from typing import Final, NamedTuple

ONE_WALL: Final = 3  # the score for the latest wall and the stretches on both sides of it
QUOTAS_TRIED: Final = 8  # each costs a pass over the history
UNNOTICED: Final = 0.15  # the share of tasks in flight that may have ended since their last poll
RAISED: Final = 0.7  # a wall this far below the latest was met under a lower limit


class Wall(NamedTuple):
    """A run of refusals with nothing taken in between."""

    since: float
    until: float  # when the last of them was sent
    after: float  # submits sent up to this time may have reached the vendor before it
    running: int  # tasks in flight at the last of them
    peak: int  # the most tasks that were in flight since the wall before


class Slots(NamedTuple):
    """The vendor runs this many `tasks` at a time."""

    score: int = 0
    tasks: int = 0


class Rhythm(NamedTuple):
    """The vendor takes `quota` submits in a period. This fits buckets, windows and even spacing."""

    score: int
    quota: int
    too_short: float  # the period is longer than this
    enough: float  # and no longer than this, which is infinite until a submit gets past the wall


def fit_slots(walls: Sequence[Wall], peak: int) -> Slots:
    """`peak` is the most tasks that were in flight since the last wall."""
    # A count is too high by the tasks that ended unnoticed, so the lowest is the truest.
    lowest = RAISED * walls[-1].running - 1
    tasks = min(takewhile(lambda running: running >= lowest, (wall.running for wall in reversed(walls))))
    score, fewest = 1, inf
    for wall in reversed(walls):
        fewest = min(fewest, wall.running)
        most = fewest * (1 + UNNOTICED) + 1
        if max(peak, wall.running) > most:
            break
        peak = max(peak, wall.peak)
        score += 1 if peak > most else 2
        if peak > most:
            break
    return Slots(score if tasks and score > 1 else 0, tasks)


def fit_rhythm(walls: Sequence[Wall], taken: list[float], quota: int, jitter: float) -> Rhythm | None:
    """The best rhythm for the times of the `taken` submits. The present `quota` wins a tie."""
    if not (count := bisect_right(taken, walls[-1].after)):
        return None if taken else Rhythm(0, 1, 0, inf)
    # A round can only have begun after a lull as long as the vendor has now kept us waiting.
    lull = max(walls[-1].until - taken[count - 1] - jitter, jitter)
    starts = (at for at in reversed(range(count)) if not at or taken[at] - taken[at - 1] >= lull)
    quotas = dict.fromkeys([quota, *(count - at for at in islice(starts, QUOTAS_TRIED)), 1])
    fits = (_fit_period(walls, taken, each, jitter) for each in quotas if each)
    possible = (fit for fit in fits if fit.score > 1 and fit.enough > jitter)
    return max(possible, key=lambda fit: fit.score, default=None)


def _fit_period(walls: Sequence[Wall], taken: list[float], quota: int, jitter: float) -> Rhythm:
    score, too_short, enough, end = 0, 0.0, inf, len(taken)
    for wall in (*reversed(walls), None):
        start = bisect_right(taken, wall.after) if wall else end - 2 * quota
        first = max(start, quota)
        shortest = min(map(sub, taken[first:end], taken[first - quota : end]), default=inf)
        if shortest + jitter < too_short:
            break
        score, enough = score + 1, min(enough, shortest)
        if not wall or start < quota or (waited := wall.until - taken[start - quota]) > enough + jitter:
            break
        score, too_short, end = score + 1, max(too_short, waited), start
    return Rhythm(score, quota, too_short, enough)

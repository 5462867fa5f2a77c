"""When to poll: `PollSchedule` times the polls of each task, and `PollLimiter` spaces those of a provider."""

import asyncio
from collections import deque
from math import floor, inf
from random import Random
from typing import Final

from paintonce.plugins.painting.providers.rates import TICK, TokenBucket, clamp_delay, now

FASTEST_AFTER_REFUSAL: Final = 50.0  # polls a second; with no stated rate there is nothing to halve
SLOWEST_RATE: Final = 0.1
SHORTEST_HOLD: Final = 0.5  # longer than a round trip, so that refusals in flight fall within it
RATE_STEP: Final = 0.05  # added by each poll, so the rate grows by a twentieth each second

REMEMBERED: Final = 32  # durations: enough for a quantile, and few enough to follow a change
QUANTILES: Final = (0.1, 0.85)  # polls are close together between these
SHORTEST_GAP: Final = 0.05  # about a round trip
CLOSE_GAP: Final = 1.05  # the mean lag is half of it
MOST_CLOSE_POLLS: Final = 8  # widely spread durations get wider gaps instead
OVERDUE_GROWTH: Final = 0.2  # the gap widens by this share of the time past the later quantile
LONGEST_GAP: Final = 3.2  # bounds the lag, and sees a task of a round three seconds at the first poll
CANARY_EVERY: Final = 64  # each costs about six more polls
FIRST_RECHECK: Final = 0.2  # when a waiting task first looks whether a canary has changed the schedule
LONGEST_BACKOFF: Final = 15.0


class PollLimiter:
    """Lets polls through in order. A refusal halves the rate and each poll adds to it (AIMD)."""

    def __init__(self) -> None:
        self._queue = asyncio.Lock()
        self._bucket = TokenBucket()
        self._rate = inf
        self._held_until = -inf

    async def wait(self, per_second: float | None) -> None:
        async with self._queue:
            while (delay := self._delay(per_second)) > 0:
                await asyncio.sleep(max(delay, TICK))
            self._bucket.take()
            self._rate += RATE_STEP

    def refused(self, retry_after: float | None) -> None:
        # Polls that went out together are refused together, and count as one refusal.
        if now() >= self._held_until:
            rate = min(self._rate, 1 / self._bucket.interval) if self._bucket.interval else self._rate
            self._rate = min(max(SLOWEST_RATE, rate / 2), FASTEST_AFTER_REFUSAL)
        hold = clamp_delay(retry_after) or max(SHORTEST_HOLD, 1 / self._rate)
        self._held_until = max(self._held_until, now() + hold)

    def _delay(self, per_second: float | None) -> float:
        self._bucket.set_rate(min(self._rate, per_second or inf))
        room = self._bucket.room()
        return max(self._held_until - now(), 0 if room.requests else room.retry_in)


class PollSchedule:
    """Polls one kind of task most often between two quantiles of its recent durations.

    An occasional canary is polled from the very start, which shows when tasks are much quicker than thought.
    """

    def __init__(self) -> None:
        self.durations: deque[float] = deque(maxlen=REMEMBERED)
        self._early = self._late = LONGEST_GAP
        self._since_canary = 0
        self._random = Random(0)

    def watch(self, age: float = 0) -> "Watch":
        """Follow a task accepted `age` seconds ago."""
        if age > 0:
            return Watch(self, age, canary=False)
        self._since_canary += 1
        return Watch(self, 0, canary=self._since_canary % CANARY_EVERY == 1)

    def next_poll(self, age: float, canary: bool) -> float:
        """The age at which to poll a task that was still running at `age`."""
        spread = self._late - self._early
        step = min(max(CLOSE_GAP, spread / MOST_CLOSE_POLLS), LONGEST_GAP)
        first_close_poll = self._late - step * floor(spread / step)
        if not age or age < first_close_poll - step / 2:
            gap = first_close_poll - age
        else:
            gap = min(step, 2 * age) + OVERDUE_GROWTH * max(0, age - self._late)
        if canary and age < LONGEST_GAP:
            gap = min(gap, max(age, SHORTEST_GAP), CLOSE_GAP)
        return age + min(gap, LONGEST_GAP)

    def learn(self, running_at: float, ready_at: float) -> None:
        """A task ended between these ages."""
        if ready_at < self._early / 2:
            self.durations.clear()
            self._since_canary = 0
        # A guess below `ready_at` lets the polls move earlier, and one near it keeps most from missing.
        self.durations.append(self._random.uniform(max(running_at, 0.75 * ready_at), ready_at))
        known = sorted(self.durations)
        self._early, self._late = (max(known[int(share * len(known))], SHORTEST_GAP) for share in QUANTILES)


class Watch:
    """The polls of one task. Ages are seconds since the vendor accepted it."""

    def __init__(self, schedule: PollSchedule, age: float, canary: bool) -> None:
        self._schedule, self._canary = schedule, canary
        self._accepted_at = now() - age
        self._teaches = not age
        self._polled_at = self._running_at = self._backoff = 0.0
        self._retry_at = age  # a resumed task is due at once, and a failed poll after its backoff

    async def due(self) -> None:
        """Sleep until the next poll."""
        while (wait := self._next_poll() - self._age()) > TICK:
            recheck = inf if self._schedule.durations else max(self._age(), FIRST_RECHECK)
            await asyncio.sleep(min(wait, recheck))
        self._polled_at = max(self._age(), TICK)

    def running(self) -> None:
        """The poll said not yet."""
        self._running_at = max(self._age(), SHORTEST_GAP)
        self._retry_at = self._backoff = 0.0

    def done(self) -> None:
        """The poll found the task ready."""
        # After a failed poll, the age says more about the outage than about the task.
        if self._teaches and not self._backoff:
            self._schedule.learn(self._running_at, self._polled_at)

    def failed(self) -> None:
        """The poll itself failed."""
        self._backoff = min(max(1.0, 2 * self._backoff), LONGEST_BACKOFF)
        self._retry_at = self._age() + self._backoff

    def _age(self) -> float:
        return now() - self._accepted_at

    def _next_poll(self) -> float:
        return self._retry_at or self._schedule.next_poll(self._running_at, self._canary)

"""When to poll a task: learn how long its kind takes, and look when it is likely to be done.

Recent durations give a plan, a first look and a step, that has the least lag for no more polls than a plain
poll every three seconds would make. A few tasks are scouts that look early. On a cold start, or when the
vendor gets much faster, the first scout to find its task ready wakes the others.
"""

import asyncio
from collections import deque
from itertools import islice
from math import ceil, inf, sqrt
from random import Random
from typing import Final, NamedTuple

PLAIN_STEP: Final = 3.0
COLD_STEP: Final = 3.4
SHORTEST_STEP: Final = 0.05
CROWDED_POLLS: Final = 2.7
REMEMBERED: Final = 48


class Plan(NamedTuple):
    """Look at age `first`, then every `step` until age `last`, when the task is overdue."""

    first: float
    step: float
    last: float


def best_plan(durations: list[float], polls: float, price: float) -> Plan:
    """For sorted `durations`, the least lag plus `price` seconds a poll, within `polls` a task."""
    count, total = len(durations), sum(durations)
    best, below = (inf, 0.0, 0.0), 0.0
    for ready, first in enumerate(durations, 1):
        below += first
        missed = 1 - ready / (count + 1)
        early = (first * ready - below) / count
        # The next task may outlast every one seen, so a miss is never free.
        late = (total - below - first * (count - ready)) / count + missed * first * 0.04
        if (spare := polls - 1 - missed / 2) > 0:
            step = max(sqrt(2 * price * late / missed), late / spare, SHORTEST_STEP)
            best = min(best, (early + missed * step / 2 + price * (missed / 2 + late / step), first, step))
    return Plan(max(best[1], SHORTEST_STEP), best[2], durations[-1])


class Timing:
    """What is known of one kind of task."""

    def __init__(self) -> None:
        self._durations: deque[float] = deque(maxlen=REMEMBERED)
        self._watches: dict[Watch, None] = {}  # oldest first
        self._plan: Plan | None = None
        self._announced = inf  # the latest first look that a sleeping watch may be waiting for
        self._started = self._learned = 0
        self._overspent = 0.0  # polls beyond the allowed, which later tasks make up for
        self._crowded = self._seen_running = False
        self._round_trip = inf
        self._random = Random(0)

    def watch(self, age: float = 0.0, *, crowded: bool = False) -> "Watch":
        """Follow a task accepted `age` seconds ago. A `crowded` vendor gets under three polls a task."""
        self._crowded = crowded
        every = 6 if self._plan else 32
        scout = age <= 0 and (self._started % every == 0 or not (self._plan or self._watches))
        self._started += age <= 0
        watch = Watch(self, age, self._random.random() if scout else None)
        self._watches[watch] = None
        return watch

    def _allowed_polls(self, duration: float) -> float:
        return CROWDED_POLLS if self._crowded else 0.95 * ceil(duration / PLAIN_STEP)

    def _learn(self, running_at: float, ready_at: float, polls: int) -> None:
        if self._plan and ready_at < min(0.75 * min(self._durations), 0.8 * self._plan.first):
            self._durations.clear()
            self._seen_running = False
        self._seen_running |= running_at > 0
        if not self._seen_running:
            # Tasks that are always ready at the first look may be any amount quicker.
            duration = min([ready_at / 2, *self._durations])
            self._durations.clear()
        elif running_at:
            duration = self._random.uniform(running_at, ready_at) if len(self._durations) > 3 else ready_at
        else:
            # Ready at the first look: take it to be like the others, and lean early to notice a drift.
            alike = [known for known in self._durations if known <= ready_at] or [0.9 * ready_at]
            duration = self._random.choice(alike) * self._random.uniform(0.96, 1.02)
        self._durations.append(max(duration, 0.01))
        owed = self._overspent + polls - self._allowed_polls(self._durations[-1])
        self._overspent = min(max(owed, -10), 100 + 5 * len(self._watches))
        self._learned += 1
        if len(self._durations) < 16 or self._learned % 4 == 0:
            self._replan()

    def _likely_durations(self) -> list[float]:
        # Quick tasks finish first, so those that are outlasting them must count too.
        longest = max(self._durations)
        spread = 0.3 + 1.5 * (1 - min(self._durations) / longest) ** 2
        ages = (watch._running_at for watch in islice(self._watches, REMEMBERED) if not watch._resumed)
        guesses = [age * (1 + spread * self._random.random()) for age in ages if age > 0.85 * longest]
        durations = sorted([*self._durations, *guesses])
        return durations[: len(durations) - len(durations) // 24]  # a stuck task must not shape the plan

    def _replan(self) -> None:
        durations = self._likely_durations()
        mean = sum(durations) / len(durations)
        allowed = sum(map(self._allowed_polls, durations)) / len(durations)
        polls = max(1.5, 0.55 * allowed, allowed - self._overspent / max(30, len(self._watches)))
        # At a crowded vendor, lag wastes a share of a slot. Elsewhere a short task is worth about one poll.
        price = 0.015 * mean if self._crowded else min(0.12 * mean, max(0.06, 1.2 / mean))
        self._plan = best_plan(durations, polls, price)
        if self._plan.step > PLAIN_STEP and not self._crowded:
            self._plan = Plan(min(self._plan.first, durations[0] + PLAIN_STEP), PLAIN_STEP, self._plan.last)
        self._announced = max(self._announced, self._plan.first)
        if self._plan.first < 0.85 * self._announced:
            self._announced = self._plan.first
            for watch in self._watches:
                watch._wake()


class Watch:
    """The polls of one task. Ages are seconds since the vendor accepted it."""

    def __init__(self, timing: Timing, age: float, scouting: float | None) -> None:
        self._timing = timing
        self._scouting = scouting  # from 0 to 1, so that scouts look at different ages
        self._loop = asyncio.get_running_loop()
        self._resumed = age > 0
        self._accepted_at = self._loop.time() - max(age, 0.0)
        self._polled_at = self._running_at = self._backoff = self._retry_at = 0.0
        self._planned_polls = 0
        self._sleep: asyncio.Future[None] | None = None

    async def due(self) -> None:
        """Sleep until the next poll."""
        look = self._next_look()
        while (wait := look - self._age()) > 0.001:
            self._sleep = self._loop.create_future()
            timer = self._loop.call_later(wait, self._wake)
            try:
                await self._sleep
            finally:
                timer.cancel()
                self._sleep = None
            # A scout is never put off: late looks teach long durations, which would put it off further.
            look = min(inf if self._scouting is None else look, self._next_look())
        self._polled_at = max(self._age(), 0.001)

    def running(self) -> None:
        """The poll said not yet."""
        self._answered()
        self._running_at = self._polled_at

    def done(self) -> None:
        """The poll found the task ready."""
        if not (self._resumed or self._backoff) and self in self._timing._watches:
            self._answered()
            self.close()
            self._timing._learn(self._running_at, self._age() - self._timing._round_trip, self._planned_polls)

    def failed(self) -> None:
        """The poll itself failed."""
        self._backoff = min(max(1.0, 2 * self._backoff), 15.0)
        self._retry_at = self._age() + self._backoff

    def close(self) -> None:
        """Stop following the task."""
        self._timing._watches.pop(self, None)

    def _age(self) -> float:
        return self._loop.time() - self._accepted_at

    def _wake(self) -> None:
        if self._sleep and not self._sleep.done():
            self._sleep.set_result(None)

    def _answered(self) -> None:
        timing, self._backoff = self._timing, 0.0
        timing._round_trip = max(0.0, min(timing._round_trip, self._age() - self._polled_at))
        if timing._plan:
            self._planned_polls += 1
        elif not self._resumed:
            # Charged at once, so that the first plan already allows for what the cold start cost.
            timing._overspent += 1

    def _next_look(self) -> float:
        plan, seen, scouting = self._timing._plan, self._running_at, self._scouting
        if self._backoff:
            return self._retry_at
        if self._resumed and not seen:
            return 0.0
        if plan is None:
            slowest = min(max(PLAIN_STEP, seen / 30), 10)
            if scouting is None:
                return seen + max(COLD_STEP, slowest)
            return seen + min(max(0.35, seen / 6) * (0.7 + 0.6 * scouting), slowest) if seen else 1.0
        if scouting is not None:
            early, later = plan.first * (0.3 + 0.15 * scouting), plan.first * (0.6 + 0.3 * scouting)
            if seen + 2 < early:
                return early
            if seen + (0.1 if plan.step < 2 else PLAIN_STEP) < later:
                return later
        if seen < plan.first - plan.step / 2 or not seen:
            return plan.first
        if (overdue := seen - plan.last) <= 0:
            return seen + plan.step
        return seen + min(plan.step + 0.6 * overdue, max(PLAIN_STEP, overdue / 30, plan.step), 10)

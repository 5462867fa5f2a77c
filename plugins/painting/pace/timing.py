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
from statistics import fmean
from typing import Final, NamedTuple

from paintonce.plugins.painting.pace.clock import TICK

PLAIN_STEP: Final = 3.0  # the fixed poll that a plan must beat
SHORTEST_STEP: Final = 0.05  # about a round trip
LONGEST_STEP: Final = 10.0  # the most that a long-overdue task is left waiting
LONGEST_BACKOFF: Final = 15.0  # the same, while polls are failing
OVERDUE_GROWTH: Final = 0.6  # takes an overdue task to the plain step in a few polls

SHARE_OF_PLAIN_POLLS: Final = 0.93  # the rest is for surprises, which are paid for only afterwards
CROWDED_POLLS: Final = 2.7  # under three, with the same room
FEWEST_POLLS: Final = 1.5  # with fewer, a task that misses its first look could not have a second
POLL_PRICE: Final = 0.04  # seconds of lag that a poll must save
CROWDED_PRICE: Final = 0.015  # the same as a share of the duration, since there lag idles a slot
REPAID_OVER: Final = 40  # tasks; any faster, and lag swings with the debt
MOST_SAVED: Final = 20  # polls; old thrift must not pay for a spree,
MOST_OWED: Final = 300  # nor old debt starve a later batch

REMEMBERED: Final = 48  # durations: enough for a tail, and few enough to follow a change
FEW: Final = 3  # so few durations are taken at their longest, lest a whole crowd look too early
REPLAN_EVERY: Final = 4  # a plan costs more CPU than a poll
UNSEEN_TAIL: Final = 0.04  # the next task may outlast every one seen by this share, so a miss is never free
STUCK_ONE_IN: Final = 24  # the slowest are left out, as a stuck task must not shape the plan
MUCH_FASTER: Final = 0.85  # of the quickest known: the vendor has changed, and the past is dropped
OUTLASTING: Final = 0.95  # of the longest known: a task still running then will probably outlast it,
OVERRUN: Final = 0.5  # by up to this share of its age
DRIFT: Final = (0.98, 1.01)  # a task ready at its first look is guessed early, or no plan would ever move up
CROWDED_DRIFT: Final = 0.4  # and earlier while little is known, where lag costs most
WORTH_WAKING: Final = 0.88  # waking every watch is dear, so the first look must have moved this far

SCOUT_EVERY: Final = 5  # fewer are slow to notice a vendor getting faster
SCOUT_LOOK: Final = (0.35, 0.9)  # shares of the planned first look
COLD_SCOUT_EVERY: Final = 48  # each makes about six polls, an eighth of a poll for each of a crowd
COLD_SCOUT_STEPS: Final = (1.0, 0.35, 0.18)  # the first look, the least step, and the step as a share of age
COLD_STEP: Final = 3.4  # the rest wait for the scouts, and a task of a round three seconds needs one look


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
        late = (total - below - first * (count - ready)) / count + missed * first * UNSEEN_TAIL
        step = max(sqrt(2 * price * late / missed), late / (polls - 1 - missed / 2), SHORTEST_STEP)
        best = min(best, (early + missed * step / 2 + price * (missed / 2 + late / step), first, step))
    return Plan(max(best[1], SHORTEST_STEP), best[2], durations[-1])


class Timing:
    """What is known of one kind of task."""

    def __init__(self) -> None:
        self._durations: deque[float] = deque(maxlen=REMEMBERED)
        self._watches: dict[Watch, None] = {}  # oldest first, and none from before a restart
        self._plan: Plan | None = None
        self._announced = inf  # the latest first look that a sleeping watch may be waiting for
        self._started = self._learned = 0
        self._owed = 0.0  # polls beyond the allowed, which later tasks make up for
        self._crowded = self._seen_running = False
        self._round_trip = inf
        self._random = Random(0)

    def watch(self, age: float = 0.0, *, crowded: bool = False) -> "Watch":
        """Follow a task accepted `age` seconds ago. A `crowded` vendor gets under three polls a task."""
        self._crowded = crowded
        if age > 0:
            return Watch(self, age, None)
        every = SCOUT_EVERY if self._plan else COLD_SCOUT_EVERY
        scout = self._started % every == 0 or not (self._plan or self._watches)
        self._started += 1
        watch = Watch(self, 0.0, self._random.random() if scout else None)
        self._watches[watch] = None
        return watch

    def next_look(self, seen: float, scouting: float | None) -> float:
        """The age at which to poll a task that was last seen running at age `seen`."""
        if not (plan := self._plan):
            if scouting is None:
                return seen + min(max(COLD_STEP, seen / 2), LONGEST_STEP)
            first, least, share = COLD_SCOUT_STEPS
            step = max(least, share * seen) * (0.7 + 0.6 * scouting)  # out of step with the other scouts
            return seen + min(step, _overdue_step(seen)) if seen else first
        if not seen and scouting is not None:
            return plan.first * (SCOUT_LOOK[0] * (1 - scouting) + SCOUT_LOOK[1] * scouting)
        if not seen or seen < plan.first - plan.step / 2:
            return plan.first
        overdue = max(0, seen - plan.last)
        return seen + max(plan.step, min(plan.step + OVERDUE_GROWTH * overdue, _overdue_step(overdue)))

    def polled(self, watch: "Watch", round_trip: float) -> None:
        self._round_trip = max(0.0, min(self._round_trip, round_trip))
        if self._plan:
            watch.polls += 1
        else:
            # Charged at once, so that the first plan already allows for what the cold start cost.
            self._owed += watch in self._watches

    def forget(self, watch: "Watch") -> None:
        self._watches.pop(watch, None)

    def learn(self, watch: "Watch", age: float) -> None:
        """The task was found ready at this age."""
        if watch not in self._watches:
            return
        self.forget(watch)
        duration = max(self._guess(watch.running_at, age - self._round_trip), 0.01)
        self._durations.append(duration)
        self._owed = min(
            max(self._owed + watch.polls - self._allowed_polls(duration), -MOST_SAVED), MOST_OWED
        )
        self._learned += 1
        if len(self._durations) <= FEW + 1 or self._learned % REPLAN_EVERY == 0:
            self._replan()

    def _guess(self, running_at: float, ready_at: float) -> float:
        """A duration for a task that ended between these ages."""
        if self._plan and ready_at < MUCH_FASTER * min(*self._durations, self._plan.first):
            self._durations.clear()
            self._seen_running = False
        self._seen_running |= running_at > 0
        if not self._seen_running:
            # Tasks that are always ready at the first look may be any amount quicker.
            duration = min([ready_at / 2, *self._durations])
            self._durations.clear()
            return duration
        if running_at:
            return self._random.uniform(running_at, ready_at) if len(self._durations) > FEW else ready_at
        # Ready at the first look: take it to be like the others, or a little quicker than it might be.
        alike = [known for known in self._durations if known <= ready_at] or [0.9 * ready_at]
        lean = self._crowded * CROWDED_DRIFT / max(len(self._durations), 1)
        return self._random.choice(alike) * self._random.uniform(DRIFT[0] - lean, DRIFT[1])

    def _allowed_polls(self, duration: float) -> float:
        return CROWDED_POLLS if self._crowded else SHARE_OF_PLAIN_POLLS * ceil(duration / PLAIN_STEP)

    def _likely_durations(self) -> list[float]:
        # Quick tasks finish first, so those that are outlasting them must count too.
        long = OUTLASTING * max(self._durations)
        ages = (watch.running_at for watch in islice(self._watches, REMEMBERED))
        guesses = [age * (1 + OVERRUN * self._random.random()) for age in ages if age > long]
        durations = sorted([*self._durations, *guesses])
        return durations[: len(durations) - len(durations) // STUCK_ONE_IN]

    def _replan(self) -> None:
        durations = self._likely_durations()
        polls = fmean(map(self._allowed_polls, durations)) - self._owed / max(REPAID_OVER, len(self._watches))
        price = CROWDED_PRICE * fmean(durations) if self._crowded else POLL_PRICE
        plan = best_plan(durations, max(polls, FEWEST_POLLS), price)
        if plan.step > PLAIN_STEP and not self._crowded:
            plan = Plan(min(plan.first, durations[0] + PLAIN_STEP), PLAIN_STEP, plan.last)
        self._plan, self._announced = plan, max(self._announced, plan.first)
        if plan.first < WORTH_WAKING * self._announced:
            self._announced = plan.first
            for watch in self._watches:
                watch.wake()


class Watch:
    """The polls of one task. Ages are seconds since the vendor accepted it."""

    def __init__(self, timing: Timing, age: float, scouting: float | None) -> None:
        self.running_at = 0.0  # the age at which it was last seen running
        self.polls = 0  # those not yet charged for
        self._timing = timing
        self._scouting = scouting  # from 0 to 1, so that scouts look at different ages
        self._loop = asyncio.get_running_loop()
        self._accepted_at = self._loop.time() - age
        self._polled_at = self._backoff = 0.0
        self._fixed_look = age or None  # a resumed task is due at once, and a failed poll after its backoff
        self._sleep: asyncio.Future[None] | None = None

    async def due(self) -> None:
        """Sleep until the next poll."""
        while (wait := self._next_look() - self._age()) > TICK:
            self._sleep = self._loop.create_future()
            timer = self._loop.call_later(wait, self.wake)
            try:
                await self._sleep
            finally:
                timer.cancel()
        self._polled_at = max(self._age(), TICK)

    def wake(self) -> None:
        """Work out the next look again."""
        if self._sleep and not self._sleep.done():
            self._sleep.set_result(None)

    def running(self) -> None:
        """The poll said not yet."""
        self._timing.polled(self, self._age() - self._polled_at)
        self.running_at, self._backoff, self._fixed_look = self._polled_at, 0.0, None

    def done(self) -> None:
        """The poll found the task ready."""
        # After a failed poll, the age says more about the outage than about the task.
        if not self._backoff:
            self._timing.polled(self, self._age() - self._polled_at)
            self._timing.learn(self, self._age())

    def failed(self) -> None:
        """The poll itself failed."""
        self._backoff = min(max(1.0, 2 * self._backoff), LONGEST_BACKOFF)
        self._fixed_look = self._age() + self._backoff

    def close(self) -> None:
        """Stop following the task."""
        self._timing.forget(self)

    def _age(self) -> float:
        return self._loop.time() - self._accepted_at

    def _next_look(self) -> float:
        return self._fixed_look or self._timing.next_look(self.running_at, self._scouting)


def _overdue_step(overdue: float) -> float:
    """The plain step, until the lag that a longer one adds is slight beside the wait."""
    return min(max(PLAIN_STEP, overdue / 30), LONGEST_STEP)

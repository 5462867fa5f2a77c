"""An event loop whose clock jumps instead of sleeping, and a batch run against a vendor on that clock."""

import asyncio
import selectors
from collections import deque
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from heapq import heappop, heappush
from math import ceil, inf
from random import Random
from statistics import fmean

from paintonce.plugins.painting.providers.pacing import Limits, Pacer
from paintonce.plugins.painting.providers.polling import PollLimiter, PollSchedule

NO_LIMITS = Limits()


class _JumpingSelector(selectors.SelectSelector):
    now = 1000.0

    def select(self, timeout=None):
        assert timeout is not None, "Every task is waiting and no timer is set."
        self.now += timeout
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        super().__init__(_JumpingSelector())

    def time(self):
        return self._selector.now


def run(coroutine):
    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        return runner.run(coroutine)


def now():
    return asyncio.get_running_loop().time()


async def dispatch(pacer, models, attempt, *, concurrency=inf, limits=None, commit_seconds=0.002):
    """Run one job for each entry of `models`, best-ranked first, as the JobManager does.

    `attempt(row, turn)` returns whether the job has ended. `limits` is by model, and `None` is the provider.
    """
    limits, pending, running, changed = limits or {}, {}, set(), asyncio.Event()
    for row, model in enumerate(models):
        pending.setdefault(model, []).append(row)

    async def job(row, turn):
        with closing(turn):
            if not await attempt(row, _Committing(turn, changed)):
                heappush(pending[models[row]], row)
        running.remove(row)
        changed.set()

    async with asyncio.TaskGroup() as jobs:
        while running or any(pending.values()):
            asked = [None, *(model for model, rows in pending.items() if rows)]
            answers = {model: pacer.room(model, limits.get(model, NO_LIMITS)) for model in asked}
            room = {model: count for model, (count, _) in answers.items()}
            for _ in range(min(room.pop(None), concurrency - len(running))):
                if not (ready := [model for model in room if room[model] and pending[model]]):
                    break
                model = min(ready, key=lambda model: pending[model][0])
                room[model] -= 1
                running.add(row := heappop(pending[model]))
                jobs.create_task(job(row, pacer.start(model)))
            retry_in = min(seconds for _, seconds in answers.values()) if any(pending.values()) else inf
            timer = retry_in < inf and asyncio.get_running_loop().call_later(retry_in, changed.set)
            await changed.wait()
            if timer:
                timer.cancel()
            await asyncio.sleep(commit_seconds)
            changed.clear()


class _Committing:
    """A turn whose acceptance is followed by a commit, as a job records its task."""

    def __init__(self, turn, changed):
        self._turn, self._changed = turn, changed
        self.refused, self.unreachable = turn.refused, turn.unreachable

    def accepted(self):
        self._turn.accepted()
        self._changed.set()


@dataclass
class Vendor:
    """Allows `limit` running tasks, or `limit` submits in `window` seconds. `later` replaces it midway."""

    kind: str = "tasks"  # or "bucket", "spacing" (a bucket of one), "fixed", "sliding"
    limit: float = inf
    window: float = 1.0
    retry_after: bool = False
    later: float | None = None
    outage: tuple[float, float] = (0, 0)  # refuses everything between these seconds

    def start(self, at, images, phase):
        self._started, self._images, self._phase = at, images, phase
        self._taken, self._recent, self._running = 0, deque(), []
        self._full_at = -inf

    def submit(self, at, duration):
        """Take the task and return 0, or return how long it is until there is room."""
        limit = self.later if self.later and self._taken >= self._images / 2 else self.limit
        if self.outage[0] <= at - self._started < self.outage[1]:
            return self._started + self.outage[1] - at
        if self.kind == "tasks":
            while self._running and self._running[0] <= at:
                heappop(self._running)
            if len(self._running) >= limit:
                return self._running[0] - at
            heappush(self._running, at + duration)
        elif self.kind in ("bucket", "spacing"):
            gap = self.window / limit
            wait = self._full_at - at - (self.window - gap if self.kind == "bucket" else 0)
            if wait > 0:
                return wait
            self._full_at = max(self._full_at, at) + gap
        else:
            while self._recent and self._recent[0] <= at:
                self._recent.popleft()
            if len(self._recent) >= limit:
                return self._recent[0] - at
            elapsed = (at + self._phase * self.window) % self.window if self.kind == "fixed" else 0
            self._recent.append(at + self.window - elapsed)
        self._taken += 1
        return 0

    def header(self, wait):
        """Retry-After is whole seconds, and a vendor cannot tell when a task will end."""
        if not self.retry_after:
            return None
        return 1 if self.kind == "tasks" else ceil(wait)


@dataclass
class Outcome:
    durations: list[float]
    slowdown: float = 0.0  # against a client that knows the limit and sees each task end at once
    refusals: float = 0.0  # these three are per image
    polls: float = 0.0
    lag: float = 0.0
    worst_lag: float = 0.0
    accepted_at: list[float] = field(default_factory=list)

    @property
    def plain_polls(self):
        return fmean(ceil(duration / 3) for duration in self.durations)


def normal(mean):
    return lambda random, progress: max(0.0, random.gauss(mean, 0.15 * mean))


def uniform(mean):
    return lambda random, progress: mean * random.uniform(0.85, 1.15)


def batch(
    vendor: Vendor,
    duration: Callable[[Random, float], float],
    images: int,
    concurrency: int,
    *,
    seed: int = 0,
    latency: float = 0.02,
    direct: bool = False,
    models: int = 1,
    stray_refusals: float = 0.0,
) -> Outcome:
    """Paint `images` as the handler does. `duration` takes a source of chance and the share already sent."""
    random = Random(seed)
    outcome = Outcome([duration(random, index / images) for index in range(images)])
    phase = random.random()
    pacer, limiter, schedules = Pacer(), PollLimiter(), [PollSchedule() for _ in range(models)]

    def travel():
        return asyncio.sleep(latency * random.uniform(0.4, 0.6))

    async def paint(row, turn):
        await travel()
        takes = outcome.durations[len(outcome.accepted_at)]
        if wait := random.random() < stray_refusals or vendor.submit(now(), takes):
            await travel()
            outcome.refusals += 1 / images
            turn.refused(vendor.header(wait))
            return False
        outcome.accepted_at.append(now())
        ready_at = now() + takes
        await travel()
        if direct:
            await asyncio.sleep(takes)
        turn.accepted()
        if not direct:
            watch = schedules[row % models].watch()
            await collect(watch, ready_at)
        return True

    async def collect(watch, ready_at):
        while True:
            await watch.due()
            await limiter.wait(None)
            await travel()
            lag = now() - ready_at
            await travel()
            outcome.polls += 1 / images
            if lag >= 0:
                outcome.lag += lag / images
                outcome.worst_lag = max(outcome.worst_lag, lag)
                return watch.done()
            watch.running()

    async def main():
        started = now()
        vendor.start(started, images, phase)
        await dispatch(pacer, [str(row % models) for row in range(images)], paint, concurrency=concurrency)
        vendor.start(started, images, phase)
        at, ends = started, []
        for takes in outcome.durations:
            if len(ends) >= concurrency:
                at = max(at, heappop(ends))
            while wait := vendor.submit(at, takes):
                at += wait + 1e-9
            heappush(ends, at + takes + latency)
        outcome.slowdown = (now() - started) / (max(ends) - started)

    run(main())
    return outcome

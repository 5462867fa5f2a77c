"""An event loop whose clock jumps instead of sleeping, and a batch run against a vendor on that clock."""

import asyncio
import selectors
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from heapq import heappop, heappush
from math import ceil, inf
from random import Random
from statistics import fmean

from paintonce.plugins.painting.pace.pacing import Limits, Pacer
from paintonce.plugins.painting.pace.timing import Timing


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

    def timers(self):
        return [timer for timer in self._scheduled if not timer.cancelled()]


def run(coroutine):
    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        return runner.run(coroutine)


def now():
    return asyncio.get_running_loop().time()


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
    accepted_at: list[float] = field(default_factory=list)

    @property
    def plain_polls(self):
        return fmean(ceil(duration / 3) for duration in self.durations)

    @property
    def plain_lag(self):
        return fmean(-duration % 3 for duration in self.durations)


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
) -> Outcome:
    """Paint `images` as the handler does. `duration` takes a source of chance and the share already sent."""
    random = Random(seed)
    outcome = Outcome([duration(random, index / images) for index in range(images)])
    phase = random.random()
    pacer, timings, rows = Pacer(Limits(), None), [Timing() for _ in range(models)], iter(range(images))

    def travel():
        return asyncio.sleep(latency * random.uniform(0.4, 0.6))

    async def paint(row):
        while True:
            turn = await pacer.turn(str(row % models), Limits(), (0, row))
            await travel()
            takes = outcome.durations[len(outcome.accepted_at)]
            if not (wait := vendor.submit(now(), takes)):
                break
            await travel()
            outcome.refusals += 1 / images
            turn.refused(vendor.header(wait))
        outcome.accepted_at.append(now())
        ready_at = now() + takes
        await travel()
        if direct:
            await asyncio.sleep(takes)
            turn.succeeded()
        else:
            turn.accepted()
            await collect(timings[row % models].watch(crowded=pacer.crowded), ready_at)
        turn.close()

    async def collect(watch, ready_at):
        while True:
            await watch.due()
            await pacer.before_poll()
            await travel()
            lag = now() - ready_at
            await travel()
            outcome.polls += 1 / images
            if lag >= 0:
                outcome.lag += lag / images
                return watch.done()
            watch.running()

    async def work():
        for row in rows:
            await paint(row)

    async def main():
        started = now()
        vendor.start(started, images, phase)
        await asyncio.gather(*(work() for _ in range(min(images, concurrency))))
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

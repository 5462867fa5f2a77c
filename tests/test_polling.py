import asyncio
from itertools import pairwise

import pytest

from benchmarks.pacing import STEADY, UNSTEADY, lag_figures
from paintonce.plugins.painting.providers.polling import PollLimiter, PollSchedule
from tests.virtual_time import Vendor, batch, now, run


async def polls(schedule, seconds, age=0):
    """When a task that ends after `seconds` is polled."""
    started, times = now(), []
    watch = schedule.watch(age)
    while True:
        await watch.due()
        times.append(now() - started)
        if times[-1] >= seconds:
            watch.done()
            return times
        watch.running()


async def admitted(limiter, count, per_second):
    async def poll():
        await limiter.wait(per_second)
        return now()

    return await asyncio.gather(*(poll() for _ in range(count)))


def gaps(times):
    return [b - a for a, b in pairwise(times)]


@pytest.mark.parametrize("name", STEADY | UNSTEADY)
def test_a_ready_task_is_seen_soon_and_with_few_polls(name):
    mean_lag, worst_lag, share_of_fixed_polls = lag_figures((STEADY | UNSTEADY)[name], seed=100)
    assert mean_lag <= (0.75 if name in STEADY else 1.7)
    assert worst_lag <= 3.5
    assert share_of_fixed_polls <= 1.5


def test_a_cold_crowd_goes_out_at_once_and_needs_about_one_poll_each():
    outcome = batch(Vendor(), lambda random, progress: 3, 1000, 1000, latency=0.1)
    assert outcome.accepted_at[-1] - outcome.accepted_at[0] < 1
    assert outcome.lag < 0.4
    assert outcome.polls < 1.3


def test_instant_tasks_are_learned_from_the_first():
    async def main():
        schedule = PollSchedule()
        cold = await asyncio.gather(*(polls(schedule, 0) for _ in range(10)))
        assert max(times[-1] for times in cold) < 0.25
        assert max([(await polls(schedule, 0))[-1] for _ in range(100)]) < 0.1

    run(main())


def test_one_slow_task_delays_only_one_instant_task_and_not_for_long():
    async def main():
        schedule = PollSchedule()
        await polls(schedule, 15)
        assert (await polls(schedule, 0))[-1] <= 3.3
        assert max([(await polls(schedule, 0))[-1] for _ in range(10)]) < 0.1

    run(main())


def test_a_long_task_is_polled_every_three_seconds_however_old():
    async def main():
        times = await polls(PollSchedule(), 8 * 3600)
        assert {round(gap, 2) for gap in gaps(at for at in times if at > 30)} == {3.2}

    run(main())


def test_a_resumed_task_is_polled_at_once_and_teaches_nothing():
    async def main():
        schedule = PollSchedule()
        assert await polls(schedule, 0, age=8) == [0]
        assert await polls(schedule, 9) == pytest.approx(await polls(PollSchedule(), 9))
        assert await polls(schedule, 0, age=0.01) == [0]
        assert (await polls(schedule, 0))[0] > 3

    run(main())


def test_failed_polls_back_off():
    async def main():
        watch, times = PollSchedule().watch(), []
        for _ in range(7):
            await watch.due()
            times.append(now())
            watch.failed()
        assert gaps(times) == pytest.approx([1, 2, 4, 8, 15, 15])

    run(main())


@pytest.mark.parametrize("rate", [5, 5000])
def test_a_stated_poll_rate_is_reached_and_never_exceeded(rate):
    times = run(admitted(PollLimiter(), 2 * rate, rate))
    assert min(later - at for at, later in zip(times, times[rate:], strict=False)) >= 1
    assert times[-1] - times[0] < 2.1


def test_refused_polls_halve_the_rate_once_and_it_recovers():
    async def main():
        limiter = PollLimiter()
        await limiter.wait(10)
        for _ in range(5):
            limiter.refused(None)
        spacing = gaps(await admitted(limiter, 150, 10))
        assert spacing[1] == pytest.approx(0.2, abs=0.02)
        assert spacing[-1] == pytest.approx(0.1, abs=0.01)

    run(main())


def test_a_refused_poll_holds_the_polls_that_were_already_waiting():
    async def main():
        limiter, started = PollLimiter(), now()
        await limiter.wait(10)
        abandoned, waiting = (asyncio.create_task(limiter.wait(10)) for _ in range(2))
        await asyncio.sleep(0)
        abandoned.cancel()
        limiter.refused(3)
        await waiting
        assert now() - started == pytest.approx(3)

    run(main())

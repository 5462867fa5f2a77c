from itertools import pairwise
from statistics import fmean

import pytest

from paintonce.plugins.painting.pace.timing import Timing
from tests.virtual_time import Vendor, batch, normal, now, run, uniform


def lag_and_polls(duration):
    """Mean lag in seconds, and polls as a share of a plain 3-second poll's, cold start included."""
    runs = [batch(Vendor(), duration, 120, 16, seed=seed) for seed in range(2)]
    return fmean(each.lag for each in runs), fmean(each.polls / each.plain_polls for each in runs)


async def looks(watch, count, answer="running"):
    started, ages = now(), []
    for _ in range(count):
        await watch.due()
        ages.append(now() - started)
        getattr(watch, answer)()
    watch.close()
    return ages


@pytest.mark.parametrize("spread", [normal, uniform])
@pytest.mark.parametrize("seconds", [5, 10, 20])
def test_lag_is_under_half_of_a_plain_polls_with_no_more_polls(seconds, spread):
    lag, polls = lag_and_polls(spread(seconds))
    assert lag < 0.75
    assert polls <= 1


UNRULY = {
    "faster": lambda random, progress: normal(20 if progress < 0.5 else 5)(random, progress),
    "slower": lambda random, progress: normal(5 if progress < 0.5 else 20)(random, progress),
    "bimodal": lambda random, progress: normal(random.choice([5, 20]))(random, progress),
    "stuck": lambda random, progress: 600 if progress == 0.25 else normal(10)(random, progress),
}


@pytest.mark.parametrize("name", UNRULY)
def test_unruly_timings_are_no_worse_than_a_plain_poll(name):
    lag, polls = lag_and_polls(UNRULY[name])
    assert lag * polls <= 1.5


def test_timings_with_no_pattern_cost_about_what_a_plain_poll_does():
    lag, polls = lag_and_polls(lambda random, progress: random.uniform(1, 40))
    assert lag * polls <= 1.5 * 1.2


def test_a_cold_crowd_goes_out_at_once_and_scouts_look_for_it():
    outcome = batch(Vendor(), lambda random, progress: 3, 1000, 1000, latency=0.1)
    assert outcome.accepted_at[-1] - outcome.accepted_at[0] < 1
    assert outcome.lag < 0.3
    assert outcome.polls < 1.25


def test_instant_tasks_are_learned():
    async def main():
        timing = Timing()
        waits = [(await looks(timing.watch(), 1, "done"))[0] for _ in range(6)]
        assert waits[0] == pytest.approx(1)
        assert waits[-1] < 0.1

    run(main())


def test_an_overdue_task_is_polled_every_three_seconds_and_later_every_ten():
    async def main():
        timing = Timing()
        await looks(timing.watch(), 1, "done")
        gaps = {at: later - at for at, later in pairwise(await looks(timing.watch(), 100))}
        assert all(gap == pytest.approx(3) for at, gap in gaps.items() if 10 < at < 60)
        assert max(gaps.values()) == pytest.approx(10)

    run(main())


def test_a_resumed_task_is_polled_at_once_and_teaches_nothing():
    async def main():
        timing = Timing()
        assert await looks(timing.watch(age=8 * 3600), 1, "done") == [0]
        assert await looks(timing.watch(), 1) == pytest.approx([1])

    run(main())


def test_failed_polls_back_off():
    async def main():
        ages = await looks(Timing().watch(), 7, "failed")
        assert [b - a for a, b in pairwise(ages)] == pytest.approx([1, 2, 4, 8, 15, 15])

    run(main())

import asyncio
from itertools import pairwise
from math import inf, nan
from statistics import median

import pytest

from paintonce.plugins.painting.pace.pacing import LONGEST_RETRY_AFTER, MOST_UNANSWERED, Limits, Pacer
from tests.virtual_time import Vendor, batch, normal, now, run

NO_LIMITS = Limits()


def take_turn(pacer, row=0, model="model", limits=NO_LIMITS):
    return asyncio.create_task(pacer.turn(model, limits, (0, row)))


@pytest.mark.parametrize("retry_after", [False, True])
@pytest.mark.parametrize(
    ("limit", "seconds", "images", "concurrency"),
    [
        ({"limit": 5}, 3, 100, 1000),
        ({"limit": 10}, 20, 100, 16),
        ({"kind": "bucket", "limit": 2}, 3, 60, 1000),
        ({"kind": "bucket", "limit": 3, "later": 10}, 3, 120, 100),
        ({"kind": "fixed", "limit": 20, "window": 60}, 10, 100, 50),
        ({"kind": "sliding", "limit": 5, "window": 60}, 10, 60, 16),
        ({"kind": "sliding", "limit": 10}, 2, 120, 100),
    ],
    ids=str,
)
def test_an_unstated_limit_costs_little(limit, seconds, images, concurrency, retry_after):
    vendor = Vendor(**limit, retry_after=retry_after)
    runs = [batch(vendor, normal(seconds), images, concurrency, seed=seed) for seed in range(3)]
    assert median(each.slowdown for each in runs) <= 1.10
    assert max(each.refusals for each in runs) < 1
    assert median(each.polls for each in runs) <= 3


@pytest.mark.parametrize("vendor", [Vendor(limit=6), Vendor("sliding", 6, 60)], ids=["tasks", "rate"])
def test_models_learn_the_limit_that_they_share(vendor):
    outcome = batch(vendor, normal(5), 120, 100, models=3)
    assert outcome.slowdown <= 1.10
    assert outcome.refusals < 1


def test_a_vendor_that_stops_answering_is_sent_only_so_many():
    async def main():
        pacer = Pacer(NO_LIMITS, None)
        for row in range(2000):
            (await take_turn(pacer, row)).accepted()
        turns = [take_turn(pacer, row) for row in range(2000)]
        await asyncio.sleep(600)
        assert sum(turn.done() for turn in turns) == MOST_UNANSWERED
        turns[0].result().accepted()
        await asyncio.sleep(600)
        assert sum(turn.done() for turn in turns) == MOST_UNANSWERED + 1

    run(main())


def test_a_model_that_alone_is_refused_does_not_hold_up_another():
    async def main():
        pacer, started = Pacer(NO_LIMITS, None), now()

        async def submit(model, row):
            while True:
                turn = await take_turn(pacer, row, model)
                await asyncio.sleep(0.02)
                if model == "open":
                    return turn.accepted()
                turn.refused(None)

        blocked = [asyncio.create_task(submit("busy", row)) for row in range(20)]
        await asyncio.gather(*(submit("open", row) for row in range(20, 220)))
        assert now() - started < 30
        assert not any(task.done() for task in blocked)

    run(main())


def test_a_limit_that_falls_after_a_long_calm_is_learned_again():
    outcome = batch(Vendor("bucket", 2, later=1), normal(20), 200, 1000, seed=2, latency=0.1)
    assert outcome.slowdown <= 1.10


@pytest.mark.parametrize("limit", [1, 2, 5])
def test_a_small_batch_has_fewer_refusals_than_images(limit):
    runs = [batch(Vendor(limit=limit), normal(4), 30, 50, seed=seed) for seed in range(3)]
    assert median(each.refusals for each in runs) < 1


def test_even_spacing_is_found_beneath_a_whole_second_of_retry_after():
    assert batch(Vendor("spacing", 4, retry_after=True), normal(3), 300, 50).slowdown <= 1.2


def test_half_a_minute_of_refusals_is_not_taken_for_a_rhythm():
    assert batch(Vendor(outage=(7, 37)), normal(5), 300, 50).slowdown <= 1.15


def test_the_wait_after_a_large_round_is_not_filled_with_pushes():
    assert batch(Vendor("sliding", 60, 60), normal(5), 300, 1000).refusals < 1


def test_a_direct_vendor_is_kept_full():
    outcome = batch(Vendor(limit=40), normal(60), 160, 100, direct=True)
    assert outcome.slowdown <= 1.10
    assert outcome.refusals < 1


@pytest.mark.parametrize("retry_after", [False, True])
def test_an_hour_of_refusals_is_probed_slowly_and_then_forgotten(retry_after):
    vendor = Vendor("bucket", 1000, retry_after=retry_after, outage=(12, 3612))
    outcome = batch(vendor, normal(5), 100, 16)
    assert outcome.refusals * 100 < 150
    assert outcome.accepted_at[-1] - outcome.accepted_at[0] < 3612 + 60 + 40


def test_the_lowest_rank_goes_first_and_a_slow_model_holds_up_no_other():
    async def main():
        pacer, one = Pacer(NO_LIMITS, None), Limits(tasks=1)
        resumed = pacer.resumed("slow", one)
        late, early = take_turn(pacer, 2, "slow", one), take_turn(pacer, 1, "slow", one)
        await take_turn(pacer, 3, "quick")
        assert not early.done()
        resumed.close()
        resumed.close()
        (await early).accepted()
        await asyncio.sleep(60)
        assert not late.done()

    run(main())


def test_stated_rates_are_kept_evenly():
    async def gaps(request):
        async def timed():
            await request()
            return now()

        return [b - a for a, b in pairwise(await asyncio.gather(*(timed() for _ in range(20))))]

    async def main():
        pacer = Pacer(Limits(per_second=2), 5)
        assert await gaps(lambda: take_turn(pacer)) == pytest.approx([0.5] * 19, abs=0.015)
        assert await gaps(pacer.before_poll) == pytest.approx([0.2] * 19, abs=0.015)

    run(main())


@pytest.mark.parametrize(("said", "waited"), [(3, 3), (-5, 0), (nan, 0), (inf, LONGEST_RETRY_AFTER)])
def test_retry_after_holds_every_model_within_reason(said, waited):
    async def main():
        pacer, started = Pacer(NO_LIMITS, None), now()
        (await take_turn(pacer)).refused(said)
        await take_turn(pacer, model="other")
        assert now() - started == pytest.approx(waited, abs=0.1)

    run(main())


def test_a_refused_poll_holds_the_polls_that_were_already_waiting():
    async def main():
        pacer, started = Pacer(NO_LIMITS, 10), now()
        await pacer.before_poll()
        abandoned, waiting = (asyncio.create_task(pacer.before_poll()) for _ in range(2))
        await asyncio.sleep(0)
        abandoned.cancel()
        pacer.poll_refused(3)
        await waiting
        assert now() - started == pytest.approx(3)

    run(main())


def test_an_unreachable_vendor_gets_one_probe_at_a_time_and_then_full_speed():
    async def main():
        pacer, started, failed, accepted = Pacer(NO_LIMITS, None), now(), [], []

        async def submit(row):
            while (turn := await take_turn(pacer, row)) and now() < started + 60:
                failed.append(now() - started)
                await asyncio.sleep(0.01)
                turn.unreachable()
            turn.accepted()
            accepted.append(now() - started)

        await asyncio.gather(*map(submit, range(100)))
        probes = [at for at in failed if at > 0]
        assert probes[0] < 0.2
        assert len(probes) < 15
        assert max(accepted) == min(accepted) < 71

    run(main())


@pytest.mark.parametrize("just_granted", [False, True])
def test_a_cancelled_waiter_keeps_no_slot(just_granted):
    async def main():
        pacer = Pacer(Limits(tasks=1), None)
        first = await take_turn(pacer)
        cancelled, last = take_turn(pacer, 1), take_turn(pacer, 2)
        await asyncio.sleep(0)
        if just_granted:
            first.close()
        cancelled.cancel()
        first.close()
        await last

    run(main())


def test_no_timer_outlives_the_last_waiter():
    async def main():
        pacer = Pacer(NO_LIMITS, None)
        (await take_turn(pacer)).refused(60)
        waiter = take_turn(pacer)
        await asyncio.sleep(1)
        waiter.cancel()
        await asyncio.wait([waiter])
        assert not asyncio.get_running_loop().timers()

    run(main())

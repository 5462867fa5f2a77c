import asyncio
from bisect import bisect_left
from itertools import pairwise
from math import inf, nan
from statistics import fmean, median

import pytest

from benchmarks.pacing import limited_batches
from paintonce.plugins.painting.providers.pacing import Limits, Pacer
from tests.virtual_time import NO_LIMITS, Vendor, batch, dispatch, normal, now, run


def submits(models, answer=lambda model, turn, at: turn.accepted() or True, latency=0.02, **options):
    """When each model's submits went out. `answer` tells the turn, and returns whether the job has ended."""
    sent = {model: [] for model in models}

    async def main():
        started = now()

        async def attempt(row, turn):
            sent[models[row]].append(at := now() - started)
            await asyncio.sleep(latency)
            return answer(models[row], turn, at)

        await dispatch(Pacer(), models, attempt, **options)

    run(main())
    return sent


def test_unstated_limits_cost_little_time_and_few_refusals():
    outcomes = limited_batches(seed=0)
    assert median(each.slowdown for each in outcomes) <= 1.10
    assert fmean(each.refusals for each in outcomes) <= 0.5


@pytest.mark.parametrize("vendor", [Vendor(limit=6), Vendor("bucket", 2)], ids=["tasks", "rate"])
def test_models_share_a_limit(vendor):
    outcome = batch(vendor, normal(10), 200, 100, models=3)
    assert outcome.slowdown <= 1.10
    assert outcome.refusals < 2


def test_a_limit_that_rises_is_found():
    assert batch(Vendor(limit=5, later=20), normal(10), 400, 100).slowdown <= 1.25


def test_a_direct_vendor_is_kept_full():
    outcome = batch(Vendor(limit=40), normal(60), 160, 100, direct=True)
    assert outcome.slowdown <= 1.10
    assert outcome.refusals < 1


@pytest.mark.parametrize("concurrency", [16, 200])
def test_stray_refusals_hardly_slow_a_batch(concurrency):
    def slowdown(share):
        runs = (batch(Vendor(), normal(10), 400, concurrency, seed=n, stray_refusals=share) for n in range(3))
        return fmean(each.slowdown for each in runs)

    assert slowdown(0.02) <= 1.10 * slowdown(0)


@pytest.mark.parametrize("retry_after", [False, True])
def test_an_hour_of_refusals_is_probed_slowly_and_then_forgotten(retry_after):
    outcome = batch(Vendor("bucket", 1000, retry_after=retry_after, outage=(12, 3612)), normal(5), 100, 16)
    assert outcome.refusals * 100 < 150
    assert outcome.accepted_at[-1] - outcome.accepted_at[0] < 3612 + 60 + 40


@pytest.mark.parametrize("latency", [0.02, 0.8])
def test_a_lone_job_backs_off_even_when_refusals_are_slow_to_come(latency):
    sent = submits(["model"], lambda model, turn, at: turn.refused(None) or at > 40, latency)["model"]
    assert 10 <= sent[6] - 6 * latency <= 20


def test_old_refusals_do_not_lengthen_a_new_backoff():
    async def main():
        pacer = Pacer()
        for _ in range(8):
            pacer.start("model").refused(None)
        await asyncio.sleep(3600)
        pacer.start("model").refused(None)
        await asyncio.sleep(1)
        assert pacer.room("model", NO_LIMITS)[0] == 1

    run(main())


@pytest.mark.parametrize(("retry_after", "seconds"), [(None, 3), (30, 70)])
def test_a_model_that_alone_is_refused_does_not_starve_another(retry_after, seconds):
    def answer(model, turn, at):
        turn.accepted() if model == "open" else turn.refused(retry_after)
        return model == "open" or at > 100

    assert submits(["busy"] * 20 + ["open"] * 200, answer, concurrency=4)["open"][-1] < seconds


@pytest.mark.parametrize("scope", [None, "model"])
@pytest.mark.parametrize("rate", [1, 2, 50, 5000])
def test_a_stated_rate_is_kept_evenly_and_never_exceeded(rate, scope):
    limits = {scope: Limits(per_second=rate)}
    sent = submits(["model"] * (2 * rate + 10), latency=0.005, limits=limits, commit_seconds=0.005)["model"]
    assert max(bisect_left(sent, at + 1) - index for index, at in enumerate(sent)) <= rate
    assert sent[-1] <= 1.05 * len(sent) / rate
    assert max(b - a for a, b in pairwise(sent)) <= 1.02 / rate + 0.015


@pytest.mark.parametrize("limits", [Limits(tasks=1), Limits(per_second=1)], ids=["tasks", "rate"])
def test_a_models_stated_limit_holds_up_no_other(limits):
    sent = submits(["slow"] * 5 + ["quick"] * 5, latency=1, limits={"slow": limits})
    assert sent["slow"][-1] >= 4
    assert sent["quick"][-1] == 0


def test_a_changed_limit_applies_at_once():
    async def main():
        pacer, slow = Pacer(), Limits(per_second=0.001)
        assert pacer.room(None, slow) == (1, pytest.approx(1020, abs=0.1))
        pacer.start("model")
        await asyncio.sleep(1)
        assert pacer.room(None, slow)[0] == 0
        assert pacer.room(None, Limits(per_second=2))[0] == 1

    run(main())


@pytest.mark.parametrize("scope", [None, "model"])
def test_a_resumed_task_holds_its_place_until_it_is_closed(scope):
    async def main():
        pacer, one = Pacer(), Limits(tasks=1)
        turn = pacer.resume("model")
        assert pacer.room(scope, one) == (0, inf)
        turn.close()
        turn.close()
        assert pacer.room(scope, one) == (1, inf)

    run(main())


def test_a_vendor_that_stops_answering_is_sent_only_so_many():
    sent = submits(["model"] * 300, latency=600)["model"]
    assert sum(at < 600 for at in sent) == 256


@pytest.mark.parametrize("by_poll", [False, True])
@pytest.mark.parametrize(("said", "waited"), [(3, 3), (-5, 0), (nan, 0), (inf, 900)])
def test_retry_after_holds_every_model_within_reason(said, waited, by_poll):
    async def main():
        pacer = Pacer()
        pacer.hold(said) if by_poll else pacer.start("model").refused(said)
        count, seconds = pacer.room(None, NO_LIMITS)
        assert (0 if count else seconds) == pytest.approx(waited)

    run(main())


def test_an_unreachable_vendor_gets_one_probe_at_a_time_and_then_full_speed():
    def answer(model, turn, at):
        turn.unreachable() if at < 60 else turn.accepted()
        return at >= 60

    sent = submits(["model"] * 100, answer)["model"]
    gaps = [b - a for a, b in pairwise([0, *(at for at in sent if 0 < at < 60)])]
    assert gaps == pytest.approx([0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.4, 10, 10, 10, 10], abs=0.05)
    assert sent[-1] - sent[-100] < 0.2


def test_a_probe_that_is_never_sent_holds_up_nothing():
    async def main():
        pacer = Pacer()
        pacer.start("model").unreachable()
        await asyncio.sleep(1)
        probe = pacer.start("model")
        assert pacer.room(None, NO_LIMITS)[0] == 0
        probe.close()
        assert pacer.room(None, NO_LIMITS)[0] > 0

    run(main())

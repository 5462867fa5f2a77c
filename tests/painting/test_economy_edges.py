"""Economy batches where other commands, or a vendor's hiccups, cut across them."""

from decimal import Decimal

import pytest

from paintonce import Client
from paintonce.testing import Refuse, Reply, until
from tests.painting.test_economy import NEVER, ROWS, at_vendor, jobs, sizes, status
from tests.simulators.gemini_batches import GeminiBatchSimulator
from tests.simulators.openai_batches import OpenAIBatchSimulator


@pytest.fixture
def vendor():
    with OpenAIBatchSimulator(seconds=NEVER) as vendor:
        yield vendor


@pytest.fixture
def shop(open_shop, vendor):
    return open_shop(vendor)


def test_jobs_that_gave_up_on_a_missing_batch_wait_again_when_it_is_back(open_shop, vendor):
    shop = open_shop(vendor, timeout=2)
    plan = shop.batch(ROWS, economy=True)
    at_vendor(shop, 6)
    (shop.daemon.paths.keys / shop.name).write_text(key := f"{vendor.key}-other")
    vendor.key = key
    batches, vendor.batches = vendor.batches, {}
    (cause,) = until(lambda: (now := status(shop)).finished and not now.trouble and now.failures)
    assert cause.problem.code == "TASK_LOST" and "The key has changed" in cause.problem.message
    vendor.batches = batches
    until(lambda: status(shop).states == {"delayed": 6})
    shop.client.cancel_many(batch=plan.name)
    until(lambda: vendor.seen("cancel"))


def test_neither_recover_nor_a_rerun_undoes_a_stop_that_the_vendor_has_not_heard(shop, vendor):
    poll = vendor.hold("poll")
    plan = shop.batch(ROWS, economy=True)
    assert poll.reached.wait(30)
    at_vendor(shop, 6)
    shop.client.cancel_many(batch=plan.name)
    until(lambda: status(shop).states == {"cancelled": 6})
    shop.client.recover([jobs(shop)["fox 0"].id])
    shop.client.rerun(plan.name, limit=1)
    poll.release()
    until(lambda: not status(shop).at_vendor)
    assert (len(vendor.seen("cancel")), vendor.charges) == (1, 0)


def test_an_unreadable_answer_to_an_upload_fails_no_job(shop, vendor):
    vendor.seconds = 0
    vendor.inject("other", Refuse(Reply(b"<html>Welcome to the hotel</html>")))
    assert shop.run_batch(ROWS, economy=True)[1].states == {"completed": 6}
    assert "JOB_HANDLER_THREW" not in shop.cli("show", jobs(shop)["fox 0"].id, "--json").stdout


def test_a_line_that_is_recovered_during_a_reading_gets_the_next(shop, vendor):
    vendor.seconds = 0
    vendor.inject_lines("fox 0", "garbled")
    vendor.inject_lines("fox 1", "garbled")
    vendor.inject_lines("fox 2", "blocked")
    vendor.shuffled = False
    shop.run_batch(ROWS[:3], economy=True)
    (batch,) = vendor.batches.values()
    batch.lines[0].fate = batch.lines[1].fate = "made"
    until(lambda: not status(shop).at_vendor)

    # The file of pictures has been read when the file of errors is asked for.
    pictures, errors = vendor.hold("download"), vendor.hold("download")
    pictures.release()
    first = shop.client.recover([jobs(shop)["fox 0"].id]).jobs[0]
    assert errors.reached.wait(30)
    second = shop.client.recover([jobs(shop)["fox 1"].id]).jobs[0]
    errors.release()
    assert [shop.wait(job).state for job in (first, second)] == ["completed"] * 2


def test_removing_a_submission_that_is_being_checked_does_not_hold_up_the_next(shop, vendor):
    vendor.validating = NEVER
    plan = shop.batch(ROWS, economy=True)
    at_vendor(shop, 6)
    shop.client.cancel_many(batch=plan.name)
    until(lambda: status(shop).states == {"cancelled": 6})
    shop.client.remove(batch=plan.name)
    shop.batch(["owl"], economy=True)
    until(lambda: sizes(vendor) == [6, 1])


def test_the_way_from_a_tight_budget_at_gemini_to_the_direct_route_is_told_truly(open_shop):
    with GeminiBatchSimulator(seconds=NEVER) as vendor:
        shop = open_shop(vendor)
        each = shop.batch(ROWS[:1], economy=True, dry_run=True).price.worst[0].amount
        plan = shop.batch(ROWS, economy=True, budget=[f"{each * Decimal('2.5'):.6f} USD"])
        assert "in about 3 rounds" in " ".join(plan.notes)
        at_vendor(shop, 2)
        assert "more may go when they come" in until(lambda: status(shop).paused)[0].next_step
        notes = " ".join(shop.batch(["owl", *ROWS[1:]], economy=False, dry_run=True).notes)
        assert "has 1 of these pictures" in notes and "may bill, 1 of" in notes

        shop.client.cancel_many(batch=plan.name)
        until(lambda: not status(shop).at_vendor and status(shop).finished)
        unsent, sent = status(shop).failures
        assert (unsent.count, sent.count) == (4, 2)
        assert "nothing was charged" in unsent.problem.message and "may be billed" in sent.problem.message
        assert f"resubmit {plan.name} --code JOB_CANCELLED" in sent.problem.next_step

        vendor.finish()
        shop.settle(shop.client.rerun(plan.name, economy=False, budget=["50 USD"]))
        assert shop.cli("resubmit", plan.name, "--code", "JOB_CANCELLED", "--yes").returncode == 0
        assert (len(shop.files), sizes(vendor)) == (6, [2])


def test_rows_that_a_clients_budget_holds_wait_together(shop, vendor):
    with Client(shop.daemon.paths.data, name=shop.name, autostart=False, environ={}) as shop.client:
        vendor.seconds = 0
        shop.paint(size="1024x1024", params={"quality": "low"}, daily_budget=["0.10 USD"])
        shop.batch(ROWS, economy=True)
        until(lambda: status(shop).states == {"delayed": 6})
        assert sum(job.started_at is not None for job in jobs(shop).values()) == 1
    shop.client = shop.daemon.client

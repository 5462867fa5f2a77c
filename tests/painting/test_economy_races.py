"""A line's news and its job's end can come in either order, and the job ends as the line did."""

import asyncio

import pytest

from paintonce.plugins.painting import handler
from paintonce.plugins.painting.purchases import replies
from paintonce.testing import Drop, until
from tests.daemon.harness import PAINTING, Embedded
from tests.painting.conftest import Shop
from tests.painting.test_economy import NEVER, ROWS, at_vendor, jobs, sizes, status
from tests.simulators.openai_batches import OpenAIBatchSimulator

ENDS = {"made": None, "blocked": "CONTENT_BLOCKED", "unrun": "NOT_RUN", "refused": "NOT_RUN"}
UNFINISHED = ["pending", "delayed", "running"]


@pytest.fixture
def vendor():
    with OpenAIBatchSimulator(seconds=NEVER) as vendor:
        yield vendor


@pytest.fixture
def shop(vendor, tmp_path):
    with Embedded(tmp_path) as daemon:
        daemon.modules += PAINTING
        yield Shop(daemon.start(), vendor, tmp_path, timeout=2)


def send_unlisted(shop, fate):
    """One picture, whose batch has ended but is not listed."""
    vendor = shop.vendor
    vendor.list_lag, vendor.seconds, vendor.fate = NEVER, 0, lambda line: fate
    vendor.queue_lines, vendor.refuses_late = 0 if fate == "refused" else None, True
    vendor.inject("submit", Drop())
    return shop.batch(["fox"], economy=True)


def is_read(shop):
    return shop.vendor.seen("poll") and not shop.client.jobs(type="painting.track", state=UNFINISHED)


def ending(shop, plan):
    shop.settle(plan)
    job = jobs(shop)["fox"]
    return job.error and job.error.code, len(shop.files), sizes(shop.vendor)


@pytest.mark.parametrize("fate", ENDS)
def test_a_look_that_breaks_off_once_it_has_found_the_batch(shop, vendor, monkeypatch, fate):
    record_task = replies.record_task

    async def break_off(*args):
        await record_task(*args)
        raise RuntimeError("as if the daemon had stopped here")

    monkeypatch.setattr(replies, "record_task", break_off)
    plan = send_unlisted(shop, fate)
    assert ending(shop, plan)[0] == "SUBMIT_UNCONFIRMED"
    vendor.list_lag = 0
    until(lambda: is_read(shop))
    assert ending(shop, plan) == (ENDS[fate], int(fate == "made"), [1])


@pytest.mark.parametrize("fate", ENDS)
def test_a_batch_that_turns_up_while_its_job_is_giving_up(shop, vendor, monkeypatch, fate):
    after_failure = handler.Generate._after_failure

    async def slowly(*args, **options):
        await after_failure(*args, **options)
        vendor.list_lag = 0
        await asyncio.to_thread(until, lambda: is_read(shop))

    monkeypatch.setattr(handler.Generate, "_after_failure", slowly)
    assert ending(shop, send_unlisted(shop, fate)) == (ENDS[fate], int(fate == "made"), [1])


def test_a_batch_that_was_missing_and_comes_back_refused(shop, vendor):
    vendor.validating, vendor.queue_lines, vendor.refuses_late = NEVER, 0, True
    plan = shop.batch(["fox"], economy=True)
    at_vendor(shop, 1)
    batches, vendor.batches = vendor.batches, {}
    assert ending(shop, plan)[0] == "TASK_LOST"
    next(iter(batches.values())).state = "refused"
    vendor.batches = batches
    until(lambda: is_read(shop))
    assert ending(shop, plan) == ("NOT_RUN", 0, [1])


def test_a_cancel_between_the_reading_and_the_delivery(shop, vendor, monkeypatch):
    deliver = handler.deliver

    async def stall(host, purchases, context, *args):
        if context.input.buy:
            await asyncio.Event().wait()
        await deliver(host, purchases, context, *args)

    monkeypatch.setattr(handler, "deliver", stall)
    vendor.seconds = 0
    plan = shop.batch(ROWS, economy=True)
    until(lambda: is_read(shop))
    shop.client.cancel_many(batch=plan.name)
    until(lambda: status(shop).finished)
    assert (status(shop).states, len(shop.files), vendor.charges) == ({"completed": 6}, 6, 6)

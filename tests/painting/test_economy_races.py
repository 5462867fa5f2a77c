"""A line's news and its job's end can come in either order, and the job ends as the line did."""

import asyncio
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest

from paintonce.daemon.files import FileStore
from paintonce.ipc.jobs import UNFINISHED
from paintonce.plugins.painting import handler
from paintonce.plugins.painting.economy import cancels, tracker
from paintonce.plugins.painting.purchases import replies
from paintonce.testing import Drop, Refuse, Reply, until
from tests.daemon.harness import PAINTING, Embedded
from tests.painting.conftest import Shop, linking
from tests.painting.test_continued_work import rows
from tests.painting.test_economy import NEVER, ROWS, at_vendor, jobs, sizes, status
from tests.simulators import openai, openai_batches
from tests.simulators.openai_batches import OpenAIBatchSimulator

ENDS = {"made": None, "blocked": "CONTENT_BLOCKED", "unrun": "NOT_RUN", "refused": "NOT_RUN"}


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

    async def stall(services, context, *args):
        if context.input.buy:
            await asyncio.Event().wait()
        await deliver(services, context, *args)

    monkeypatch.setattr(handler, "deliver", stall)
    vendor.seconds = 0
    plan = shop.batch(ROWS, economy=True)
    until(lambda: is_read(shop))
    shop.client.cancel_many(batch=plan.name)
    until(lambda: status(shop).finished)
    assert (status(shop).states, len(shop.files), vendor.charges) == ({"completed": 6}, 6, 6)


def looks(vendor, count=2):
    """Until the tracker has looked that often again, or has asked for a stop."""
    polls = len(vendor.seen("poll"))
    until(lambda: len(vendor.seen("poll")) >= polls + count or vendor.seen("cancel"))


def lose(shop, rows):
    shop.vendor.list_lag = NEVER
    shop.vendor.inject("submit", Drop())
    plan, ended = shop.run_batch(rows, economy=True)
    assert [cause.problem.code for cause in ended.failures] == ["SUBMIT_UNCONFIRMED"]
    return plan


def codes(shop):
    return {name: job.error.code if job.error else str(job.state) for name, job in jobs(shop).items()}


def test_removing_a_cancelled_neighbour_does_not_stop_a_picture_that_is_wanted(shop, vendor):
    plan = shop.batch(["fox", "owl"], economy=True)
    at_vendor(shop, 2)
    shop.client.cancel(jobs(shop)["fox"].id)
    shop.client.rerun(plan.name)
    shop.client.cancel(owl := jobs(shop)["owl"].id)
    assert not vendor.seen("cancel")
    shop.client.remove(ids=[owl])
    looks(vendor)
    vendor.finish()
    shop.settle(plan)
    assert codes(shop) == {"fox": "completed"}


def test_a_lost_batch_whose_rows_have_all_been_edited_is_stopped_when_it_is_found(shop, vendor):
    lose(shop, ROWS)
    shop.configure(timeout=60)
    shop.client.pause(shop.name)
    shop.batch([f"owl {number}" for number in range(6)], economy=True)
    vendor.list_lag = 0
    looks(vendor, 3)
    vendor.finish()
    assert (len(vendor.seen("cancel")), vendor.charges) == (1, 0)


@pytest.mark.parametrize("as_link", [False, True])
def test_a_lost_batch_is_delivered_though_its_resubmit_is_paused(shop, vendor, monkeypatch, as_link):
    if as_link:
        monkeypatch.setattr(openai_batches, "answer", lambda vendor, sale: linking(*vendor.links(sale)))
    vendor.seconds = 0
    plan = lose(shop, ["fox"])
    shop.client.pause(plan.name)
    shop.client.resubmit(shop.client.quote_resubmit(batch=plan.name).ids)
    vendor.list_lag = 0
    until(lambda: shop.files)
    assert ending(shop, plan) == (None, 1, [1])


def test_a_batch_that_is_refused_before_its_creation_is_answered(shop, vendor):
    shop.configure(timeout=60)
    vendor.queue_lines, vendor.seconds = 0, 0
    creation = vendor.hold("submit")
    plan = shop.batch(ROWS[:3], economy=True)
    assert creation.reached.wait(30)
    shop.client.cancel(jobs(shop)["fox 2"].id)
    until(lambda: is_read(shop))
    vendor.queue_lines = None
    creation.release()
    shop.settle(plan)
    assert codes(shop) == {"fox 0": "completed", "fox 1": "completed", "fox 2": "JOB_CANCELLED"}


@pytest.mark.parametrize("step", ["poll", "download"])
def test_one_wrong_404_fails_no_job(shop, vendor, step):
    vendor.inject_lines("fox 0", "unrun")
    plan = shop.batch(ROWS, economy=True)
    at_vendor(shop, 6)
    looks(vendor, 3)  # past the provider's timeout, as a real batch is after ten minutes
    vendor.inject(step, Refuse(openai.error(404, None, "No such object")))
    vendor.finish()
    told = shop.settle(plan).states
    until(lambda: status(shop).finished and not status(shop).at_vendor)
    assert (told, codes(shop)["fox 0"]) == ({"completed": 6}, "completed")


def test_a_batch_that_is_back_and_waits_for_the_disk_is_not_called_lost(shop, vendor, monkeypatch):
    plan = shop.batch(ROWS, economy=True)
    at_vendor(shop, 6)
    vendor.run(6)
    batches, vendor.batches = vendor.batches, {}
    shop.settle(plan)
    monkeypatch.setattr(FileStore, "free", property(lambda store: store.reserve - 1))
    with vendor._lock:
        vendor.batches = batches
        vendor.finish()
    until(lambda: "wait for room" in status(shop).trouble)
    assert shop.client.quote_resubmit(batch=plan.name).ids == []


def test_a_stored_picture_is_delivered_after_a_stop_though_the_vendor_is_away(shop, vendor, monkeypatch):
    record_done = replies.record_done

    async def break_off(*args):
        await record_done(*args)
        vendor.chaos = lambda call: Refuse(Reply(b"Bad gateway", 502))
        raise RuntimeError("as if the daemon had stopped here")

    shop.batch(["fox"], economy=True)
    at_vendor(shop, 1)
    monkeypatch.setattr(replies, "record_done", break_off)
    vendor.finish()
    until(lambda: jobs(shop)["fox"].files)
    looks(vendor)
    assert (codes(shop), len(shop.files)) == ({"fox": "completed"}, 1)


def test_an_rm_during_the_search_does_not_lose_the_batchs_id(shop, vendor, monkeypatch):
    vendor.seconds = 0
    vendor.inject_lines("owl", "garbled")
    lose(shop, ["fox", "owl"])
    find, fox = tracker._find, jobs(shop)["fox"].id

    async def slowly(*args):
        task = await find(*args)
        monkeypatch.setattr(tracker, "_find", find)
        await asyncio.to_thread(shop.client.remove, ids=[fox])
        return task

    monkeypatch.setattr(tracker, "_find", slowly)
    vendor.list_lag = 0
    until(lambda: vendor.seen("download"))
    until(lambda: is_read(shop) and status(shop).finished)
    next(iter(vendor.batches.values())).lines[1].fate = "made"
    assert not shop.client.recover([jobs(shop)["owl"].id]).skipped


def test_a_cancel_that_meets_a_job_as_it_gives_up_stops_the_batch(shop, vendor, monkeypatch):
    after_failure, including_failed = handler.Generate._after_failure, cancels.including_failed
    seen = SimpleNamespace(failing=False, checked=False)

    async def slowly(*args, **options):
        seen.failing = True
        await asyncio.to_thread(until, lambda: seen.checked)
        await after_failure(*args, **options)

    @asynccontextmanager
    async def then_it_fails(host, lines):
        async with including_failed(host, lines):
            seen.checked = True
            while not host.jobs.rows(host.db, [lines[0].job])[lines[0].job].finished:
                await host.jobs.changed()
            yield

    monkeypatch.setattr(handler.Generate, "_after_failure", slowly)
    monkeypatch.setattr(cancels, "including_failed", then_it_fails)
    vendor.list_lag = NEVER
    vendor.inject("submit", Drop())
    plan = shop.batch(["fox"], economy=True)
    until(lambda: seen.failing)
    shop.client.cancel_many(batch=plan.name)
    vendor.list_lag = 0
    looks(vendor, 3)
    assert vendor.seen("cancel")


def test_resubmitted_rows_outside_a_sample_keep_their_pictures(shop, vendor):
    out = shop.out / "{sku}.png"
    plan = shop.batch(rows("mug", "abc"), out=out, economy=True)
    at_vendor(shop, 3)
    vendor.batches = {}
    assert [cause.problem.code for cause in shop.settle(plan).failures] == ["TASK_LOST"]
    shop.configure(timeout=60)
    shop.run_batch(rows("mug", "abc"), out=out, economy=False)
    shop.client.resubmit(shop.client.quote_resubmit(batch=plan.name).ids)
    assert shop.settle(plan).states == {"completed": 3}
    shop.client.reject([shop.out / "c.png"])
    shop.run_batch(rows("jug", "abc"), out=out, limit=1)
    cells = shop.client.batch_results(plan.name)[1]
    assert [cell.job.verdict for cell in cells] == [None, None, "rejected"]


def test_editing_one_batch_does_not_stop_a_lost_submission_that_another_wants(shop, vendor):
    lose(shop, ["fox"])
    shop.configure(timeout=60)
    other = shop.batch(["fox"], economy=True, name=f"{shop.name}-other", out=shop.folder / "other")
    assert other.unresolved == 1
    shop.run_batch(["owl"], economy=False)
    vendor.list_lag = 0
    looks(vendor, 3)
    assert (len(vendor.seen("cancel")), shop.client.batch_status(other.name).states) == (0, {"delayed": 1})


def test_a_submission_that_the_vendor_does_not_show_is_not_waited_for(shop, vendor):
    plan = shop.batch(["fox"], economy=True)
    at_vendor(shop, 1)
    vendor.batches = {}
    assert ending(shop, plan)[0] == "TASK_LOST"
    shop.client.cancel_many(batch=plan.name)
    assert (status(shop).states, status(shop).at_vendor) == ({"cancelled": 1}, None)

"""Two commands that overlap, with the order of their steps forced."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from paintonce import BadInput
from paintonce.ipc.jobs import UNFINISHED
from paintonce.plugins.painting import handler
from paintonce.plugins.painting.batches import admission, redo
from paintonce.plugins.painting.purchases import deliver
from paintonce.plugins.painting.purchases.store import PurchaseStore
from paintonce.testing import Refuse, until
from tests.daemon.harness import PAINTING, Embedded
from tests.painting.conftest import Shop
from tests.painting.test_batches import priced, snapshot
from tests.painting.test_continued_work import rows
from tests.painting.test_takes import redone, run


@pytest.fixture
def inside(direct_vendor, tmp_path):
    with Embedded(tmp_path) as daemon:
        daemon.modules += PAINTING
        yield Shop(daemon.start(), direct_vendor, tmp_path)


def quiet(shop):
    until(lambda: not shop.client.jobs(queue=shop.name, state=UNFINISHED))


@pytest.fixture
def hold(monkeypatch):
    """Has a coroutine of the daemon wait until the test lets it go on."""

    def hold(owner, name):
        gate, usual = (
            SimpleNamespace(reached=threading.Event(), opened=threading.Event()),
            getattr(owner, name),
        )

        async def slowly(*args, **options):
            if not gate.reached.is_set():
                gate.reached.set()
                await asyncio.to_thread(gate.opened.wait, 60)
            return await usual(*args, **options)

        monkeypatch.setattr(owner, name, slowly)
        return gate

    return hold


@pytest.mark.parametrize(
    ("before", "afresh", "charges"),
    [(None, False, 2), ("9 USD", False, 2), ("1 USD", False, 1), ("9 USD", True, 3), ("2 USD", True, 2)],
)
def test_a_run_that_is_stopped_sets_or_lowers_a_limit_and_raises_none(inside, hold, before, afresh, charges):
    name = f"{priced(inside, '1 USD').name}-batch"
    if before:
        inside.run_batch("a", budget=[before])
    gate = hold(admission, "_drop")
    with ThreadPoolExecutor(2) as aside:
        running = aside.submit(inside.batch, "abcde", budget=["2 USD"], new_budget=afresh)
        assert gate.reached.wait(30)
        cancelling = aside.submit(inside.client.cancel_many, batch=name)
        until(lambda: "CANCELLING" in inside.pauses)
        gate.opened.set()
        cancelling.result()
        with pytest.raises(BadInput, match="was stopped"):
            running.result()
    inside.settle(inside.client.rerun(name))
    assert inside.vendor.charges == charges


def test_keep_stops_a_redo_that_the_vendor_refused_as_busy(inside, hold):
    run(inside, skus="a")
    gate = hold(PurchaseStore, "withdraw")
    inside.vendor.inject("submit", Refuse(inside.vendor.refusal("busy")))
    (coming,) = inside.client.redo(inside.files).ids
    assert gate.reached.wait(30)
    inside.client.keep(inside.files)
    gate.opened.set()
    assert (inside.client.wait(coming, 30).state, inside.vendor.charges) == ("cancelled", 1)


def test_a_cancel_reaches_a_redo_that_is_being_queued(inside, hold):
    plan = run(inside)
    inside.client.reject(inside.files)
    quote, gate = inside.client.quote_redo(plan.name), hold(redo.verdicts, "find")
    with ThreadPoolExecutor(2) as aside:
        redoing = aside.submit(inside.client.redo, quote)
        assert gate.reached.wait(30)
        cancelling = aside.submit(inside.client.cancel_many, batch=plan.name)
        until(lambda: cancelling.done() or "CANCELLING" in inside.pauses)
        gate.opened.set()
    inside.settle(plan)
    assert (redoing.result().count, cancelling.result().count, inside.vendor.charges) == (2, 2, 2)


def test_the_last_of_two_quick_keeps_is_in_the_file(inside, hold):
    run(inside, skus="a")
    redone(inside, inside.files)
    second, job = snapshot(inside), inside.client.trace(inside.files[0]).id
    gate = hold(deliver, "_clear_other_takes")
    with ThreadPoolExecutor(2) as aside:
        aside.submit(inside.client.keep, job, take=1)
        assert gate.reached.wait(30)
        aside.submit(inside.client.keep, job, take=2)
        until(lambda: sum(bool(job.started_at) for job in inside.client.jobs(state=UNFINISHED)) == 2)
        gate.opened.set()
    quiet(inside)
    assert snapshot(inside) == second


def test_a_row_that_is_changed_back_while_its_new_picture_is_delivered(inside, hold):
    run(inside, skus="a")
    first, gate = snapshot(inside), hold(deliver, "_clear_other_takes")
    inside.batch([{"sku": "a", "prompt": "jug a"}], out=inside.out / "{sku}.png")
    assert gate.reached.wait(30)
    inside.batch([{"sku": "a", "prompt": "mug a"}], out=inside.out / "{sku}.png")
    gate.opened.set()
    quiet(inside)
    assert (snapshot(inside), inside.vendor.charges) == (first, 2)


def test_a_cancelled_row_outside_the_selection_is_not_bought(inside, hold):
    priced(inside, "1 USD")
    out, gate = inside.out / "{sku}.png", hold(PurchaseStore, "withdraw")
    run(inside, skus="a")
    inside.vendor.inject("submit", Refuse(inside.vendor.refusal("busy")))
    plan = inside.batch(rows("mug", "ab"), out=out)
    assert gate.reached.wait(30)
    inside.client.cancel_many(batch=plan.name)
    again = inside.batch(rows("mug", "ab"), out=out, limit=1)
    gate.opened.set()
    quiet(inside)
    assert (again.price.paid, inside.prompts) == (0, ["mug a"])


def test_an_old_prompt_outside_the_sample_is_not_sent_again(inside, hold):
    priced(inside, "1 USD")
    out, gate = inside.out / "{sku}.png", hold(PurchaseStore, "withdraw")
    run(inside, skus="a")
    inside.vendor.inject("submit", Refuse(inside.vendor.refusal("busy")))
    inside.batch(rows("mug", "ab"), out=out)
    assert gate.reached.wait(30)
    again = inside.batch(rows("jug", "ab"), out=out, limit=1)
    gate.opened.set()
    quiet(inside)
    assert (again.price.paid, sorted(inside.prompts)) == (1, ["jug a", "mug a"])


def test_a_redelivery_and_an_arriving_redo_do_not_wait_for_each_other(inside, hold):
    plan = run(inside, skus="a")
    first, gate = snapshot(inside), hold(handler, "deliver")
    inside.client.redo(inside.files)
    assert gate.reached.wait(30)
    inside.out = inside.folder / "new"
    inside.batch(rows("mug", "a"), out=inside.out / "{sku}.png")
    until(lambda: inside.client.batch_results(plan.name)[1][0].job.started_at)
    gate.opened.set()
    quiet(inside)
    assert snapshot(inside).keys() == first.keys() and snapshot(inside) != first


def test_an_old_prompt_outside_the_sample_is_sent_again_for_another_batch(inside, hold):
    out, gate = inside.out / "{sku}.png", hold(PurchaseStore, "withdraw")
    run(inside, skus="a")
    inside.vendor.inject("submit", Refuse(inside.vendor.refusal("busy")))
    inside.batch(rows("mug", "ab"), out=out)
    assert gate.reached.wait(30)
    other = inside.batch(rows("mug", "ab"), out=inside.out / "web/{sku}.png", name="web")
    inside.batch(rows("jug", "ab"), out=out, limit=1)
    gate.opened.set()
    assert inside.settle(other).states == {"completed": 2}

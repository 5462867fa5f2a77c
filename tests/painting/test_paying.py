"""Nothing is bought twice, and `billed` tells the truth."""

import signal
import socket
from decimal import Decimal

import pytest

from paintonce import BadInput, Client, Conflict, Money, Paused
from paintonce.testing import Cut, Drip, Drop, Refuse, Replace, Reply, until
from tests.painting.conftest import Shop, content, only_sale
from tests.simulators.bfl import BflSimulator
from tests.simulators.openai import OpenAISimulator, error


def test_sixty_paintings_outlive_a_kill_while_polling_and_are_paid_once(mortal):
    vendor = mortal.vendor
    vendor.seconds = 3600
    jobs = [mortal.start(f"picture {number}", key=f"page-{number}") for number in range(60)]
    until(lambda: all(job.task_id for job in mortal.client.jobs()) and vendor.seen("poll"))
    mortal.daemon.kill()
    vendor.finish()
    mortal.daemon.start()

    until(lambda: len(mortal.files) == 60)
    bought = {sale.prompt: vendor.image(sale) for sale in vendor.sales.values()}
    assert {job.prompt: content(job) for job in mortal.client.wait_many(job.id for job in jobs)} == bought
    assert mortal.client.jobs(key="page-7")[0].id == jobs[7].id
    assert vendor.charges == 60


@pytest.mark.parametrize("fault", [Drop(), Cut(), Replace(Reply(b'{"data": [{"b64_json": "iVBO'))])
def test_a_submit_with_no_whole_answer_is_never_sent_again(direct, fault):
    direct.vendor.inject("submit", fault)
    job = direct.paint()
    assert (job.state, job.error.code, job.billed) == ("failed", "SUBMIT_UNCONFIRMED", "maybe")
    assert f"paintonce resubmit {job.id}` (costs money" in job.error.next_step
    # Only a reply that was kept gives `recover` anything to read.
    recovered = [direct.wait(new).billed for new in direct.client.recover([job.id]).jobs]
    assert recovered == (["maybe"] if isinstance(fault, Replace) else [])
    assert [(line.billed, line.charges) for line in direct.client.spend(provider=direct.name)] == [
        ("maybe", 1)
    ]
    assert direct.vendor.charges == 1


@pytest.mark.parametrize("status", [307, 408, 500, 502, 504, 524])
def test_a_gateway_error_after_the_charge_is_quoted_and_not_resent(direct, status):
    page = Reply(
        b"<html><title>A timeout occurred</title></html>", status, {"Location": "/v1/images/generations"}
    )
    direct.vendor.inject("submit", Replace(page))
    job = direct.paint()
    assert job.billed == "maybe"
    assert f"HTTP {status} (text/html): A timeout occurred" in job.error.message
    assert direct.vendor.charges == len(direct.vendor.calls) == 1


def test_a_refused_connection_is_tried_again_by_itself(direct):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        direct.configure(base_url=f"http://127.0.0.1:{closed.getsockname()[1]}/v1")
        job = direct.start()
        until(lambda: (progress := direct.client.get(job.id).progress) and "cannot reach" in progress.detail)
    assert direct.client.get(job.id).billed == "no"
    direct.configure(base_url=direct.vendor.base_url)
    assert direct.wait(job).state == "completed"
    assert direct.vendor.charges == 1


def test_an_answer_that_drips_without_end_meets_a_total_deadline(direct):
    direct.configure(timeout=0.5)
    direct.vendor.inject("submit", Drip())
    job = direct.paint()
    assert (job.billed, until(lambda: direct.vendor.charges)) == ("maybe", 1)
    assert "within 0.5 s" in job.error.message


def test_the_same_key_is_one_job_and_one_charge(direct):
    first = direct.paint(key=direct.name, out=direct.out / "a.png")
    assert direct.start(key=direct.name, out=direct.out / "a.png").id == first.id
    with pytest.raises(Conflict, match=first.id):
        direct.start("another fox", key=direct.name)
    assert direct.vendor.charges == 1


def test_a_painting_cannot_be_enqueued_around_its_checks(direct):
    with pytest.raises(BadInput, match=r"painting\.paint"):
        direct.client.enqueue("painting.generate", {})


def test_resubmitting_twice_buys_once_even_if_it_fails_again(direct):
    direct.vendor.inject("submit", Drop(), Drop())
    failed = direct.paint(key=direct.name)
    second = direct.wait(direct.client.resubmit([failed.id]).jobs[0])
    assert direct.client.quote_resubmit([failed.id]).ids == []
    assert direct.client.resubmit([failed.id]).ids == [second.id]
    assert direct.vendor.charges == 2

    third = direct.wait(direct.client.resubmit([second.id]).jobs[0])
    assert (third.state, third.billed, len(third.costs)) == ("completed", "yes", 3)
    assert direct.client.resubmit([third.id]).ids == []
    assert direct.start(key=direct.name).id == third.id
    assert [job.id for job in direct.client.jobs(queue=direct.name)] == [third.id]
    assert direct.vendor.charges == 3


def test_a_task_found_on_the_dashboard_is_collected_for_free(tasks):
    tasks.vendor.inject("submit", Drop())
    failed, sale = tasks.paint(), only_sale(tasks.vendor)
    mistyped = tasks.recover(failed, task_id="not-that-one")
    assert (mistyped.error.code, mistyped.billed) == ("TASK_LOST", "maybe")
    job = tasks.recover(failed, task_id=sale.id)
    assert (job.billed, content(job)) == ("yes", tasks.vendor.image(sale))
    assert [line.billed for line in tasks.client.spend(provider=tasks.name)] == ["yes"]
    assert tasks.vendor.charges == 1


def test_a_cancel_lets_a_submit_finish_and_keeps_its_picture(direct):
    held = direct.vendor.hold("submit")
    job = direct.start()
    until(held.reached.is_set)
    assert direct.client.cancel(job.id).state == "running"
    held.release()
    job = direct.wait(job)
    assert (job.state, job.billed, direct.files) == ("cancelled", "yes", [])
    assert direct.client.quote_resubmit([job.id]).ids == []
    assert direct.recover(job).files[0].delivered
    assert direct.vendor.charges == 1


@pytest.mark.parametrize(("stage", "billed"), [("PENDING", "no"), ("RUNNING", "yes")])
def test_a_cancel_claims_a_saving_only_if_the_vendor_confirms_it(tasks, stage, billed):
    tasks.vendor.seconds, tasks.vendor.waiting = 3600, stage
    job = tasks.start()
    until(lambda: tasks.client.get(job.id).task_id)
    assert tasks.wait(tasks.client.cancel(job.id)).state == "cancelled"
    until(lambda: tasks.vendor.seen("cancel") and tasks.client.get(job.id).billed == billed)
    tasks.vendor.finish()
    if billed == "yes":
        (file,) = until(lambda: tasks.client.get(job.id).files)
        assert not file.delivered
    assert ("nothing is charged" in tasks.client.get(job.id).error.message) == (billed == "no")
    assert (tasks.vendor.charges, tasks.files) == (1, [])


def test_sigterm_waits_for_a_submit_that_has_left(daemon, direct_vendor, tmp_path):
    shop, held = Shop(daemon, direct_vendor, tmp_path), direct_vendor.hold("submit")
    job = shop.start()
    until(held.reached.is_set)
    daemon.process.send_signal(signal.SIGTERM)
    until(lambda: shop.client.status().stopping)
    held.release()
    assert daemon.process.wait(60) == 0
    daemon.start()
    assert content(shop.wait(job)) == direct_vendor.image(only_sale(direct_vendor))


def test_an_overdue_task_is_polled_on_and_still_arrives(hasty):
    hasty.vendor.seconds = 3600
    job = hasty.start()
    waiting = until(lambda: (now := hasty.client.get(job.id)).state == "delayed" and now)
    assert f"Overdue: task {only_sale(hasty.vendor).id}" in waiting.error.message
    hasty.vendor.finish()
    assert (hasty.wait(job).state, hasty.vendor.charges) == ("completed", 1)


def test_failed_polls_never_fail_or_resend_a_task(tasks):
    tasks.vendor.inject("poll", Refuse(Reply(b"oops", 500)), Refuse(tasks.vendor.refusal("busy")), Cut())
    assert (tasks.paint().state, tasks.vendor.charges) == ("completed", 1)


def test_spent_credit_pauses_the_account_and_one_command_resumes_it(direct):
    vendor = direct.vendor
    vendor.chaos = lambda call: Refuse(vendor.refusal("no_credit")) if vendor.charges >= 5 else None
    plan, status = direct.run_batch(map(str, range(30)))
    assert (status.states, direct.pauses) == ({"completed": 5, "pending": 25}, ["NO_CREDIT"])
    with pytest.raises(Paused, match=f"paintonce resume {direct.name}"):
        direct.start(refuse_if_paused=True)

    vendor.chaos = lambda call: None
    direct.client.resume(direct.name)
    assert (direct.settle(plan).states, vendor.charges) == ({"completed": 30}, 30)


def test_retry_after_holds_the_whole_account_and_costs_no_attempt(direct):
    busy = error(429, "rate_limit_exceeded", "Over your quota of images per minute.")
    direct.vendor.inject("submit", Refuse(Reply(busy.body, 429, {"Retry-After": "1"})))
    first = direct.start()
    until(
        lambda: (
            (now := direct.client.get(first.id)).finished or (now.progress and "busy" in now.progress.detail)
        )
    )
    jobs = [direct.wait(job) for job in (direct.start(), first)]
    refused, *later = direct.vendor.seen("submit")
    assert all(call.at - refused.at >= 0.99 for call in later)
    assert ([job.attempt for job in jobs], direct.vendor.charges, direct.pauses) == ([1, 1], 2, [])


def test_an_outage_cannot_burn_a_whole_batch(direct):
    direct.configure(concurrency=1)
    direct.vendor.chaos = lambda call: Drop()
    _, status = direct.run_batch(map(str, range(50)))
    assert (status.states, direct.pauses) == ({"failed": 5, "pending": 45}, ["REPEATED_UNCONFIRMED"])
    assert direct.vendor.charges == 5


def test_a_provider_that_stops_being_free_buys_nothing_unasked(direct):
    direct.configure(free=True)
    direct.client.pause(direct.name)
    job = direct.start()
    direct.configure(free=False)
    direct.client.resume(direct.name)
    assert (direct.wait(job).error.code, direct.vendor.charges) == ("NO_LONGER_FREE", 0)


def test_a_free_provider_is_simply_asked_again(direct):
    direct.configure(free=True)
    direct.vendor.inject("submit", Drop())
    job = direct.paint()
    assert (job.state, job.billed, direct.vendor.charges) == ("completed", "no", 2)


def test_prices_follow_parameters_and_unknown_is_never_zero(direct):
    def price(model=direct.model, **params):
        return direct.client.estimate("a fox", model=model, size="1024x1024", params=params).price

    low, high, auto = (price(quality=quality).worst[0].amount for quality in ("low", "high", "auto"))
    assert 0 < low < high <= auto
    unknown = price(f"{direct.name}/some-new-model")
    assert (unknown.paid, unknown.unknown, unknown.expected) == (1, 1, [])
    job = direct.paint(model=f"{direct.name}/some-new-model")
    assert (job.billed, job.costs[0].money, direct.vendor.charges) == ("yes", None, 1)


def test_reported_usage_replaces_the_estimate_and_rm_does_not_erase_it(direct):
    job = direct.paint()
    (cost,) = job.costs
    assert (cost.estimated, cost.money) == (False, Money(Decimal("0.00595"), "USD"))
    assert direct.client.remove([job.id]).count == 1
    assert [line.money for line in direct.client.spend(provider=direct.name)] == [cost.money]
    assert len(direct.files) == direct.vendor.charges == 1


def test_a_cost_above_its_reservation_raises_later_ones(open_shop):
    with BflSimulator() as vendor:
        shop = open_shop(vendor, prices={vendor.model: "0.001 USD"})
        charged = shop.paint().costs[0].money
        assert charged.amount > Decimal("0.001")
        assert shop.client.estimate("a fox", model=shop.model).price.worst == [charged]


def test_the_daily_budget_covers_every_client_until_it_is_raised(daemon, tmp_path):
    with OpenAISimulator() as vendor:
        shop = Shop(daemon, vendor, tmp_path, prices={vendor.model: "0.30 USD"})
        daemon.configure(daily_budget=["0.70 USD"])
        jobs = [shop.paint(str(number)) for number in range(3)]
        assert (jobs[2].paused.code, vendor.charges) == ("BUDGET_REACHED", 2)
        daemon.configure(daily_budget=["1 USD"])
        assert (shop.client.wait(jobs[2].id, 60).state, vendor.charges) == ("completed", 3)


def test_a_task_is_attached_only_where_it_could_belong(tasks, direct):
    theirs = tasks.paint("another painting")
    for shop in (tasks, direct):
        shop.vendor.inject("submit", Drop())
    with pytest.raises(BadInput, match=theirs.id):
        tasks.client.recover([tasks.paint().id], task_id=theirs.task_id)
    refused = direct.client.recover([direct.paint().id], task_id="req-123")
    assert (refused.ids, "has no tasks" in refused.skipped[0].message) == ([], True)
    assert (tasks.vendor.charges, direct.vendor.charges) == (2, 1)


def test_a_painting_too_dear_for_the_day_does_not_block_a_cheaper_one(daemon, direct_vendor, tmp_path):
    shop = Shop(daemon, direct_vendor, tmp_path, prices={direct_vendor.model: "1 USD"})
    daemon.configure(daily_budget="3 USD")
    assert shop.client.cancel(shop.paint(n=4).id).billed == "no"
    assert shop.client.wait(shop.start(refuse_if_paused=True).id, 60).state == "completed"
    assert direct_vendor.charges == 1


def test_a_painting_cancelled_twice_is_collected_once(tasks):
    tasks.configure(concurrency=1)
    tasks.vendor.seconds, tasks.vendor.waiting = 3600, "RUNNING"
    job = tasks.start()
    until(lambda: tasks.client.get(job.id).task_id)
    tasks.client.cancel(job.id)
    # Another job holds the only place, so the recovery is cancelled before it has taken over the fetching.
    other = tasks.start("another")
    until(lambda: tasks.client.get(other.id).state == "running")
    (recovery,) = tasks.client.recover([job.id]).jobs
    assert tasks.client.get(recovery.id).state == "pending"
    tasks.client.cancel(recovery.id)
    tasks.vendor.finish()
    assert tasks.wait(other).state == "completed"
    until(lambda: tasks.client.get(recovery.id).files)
    assert len(tasks.vendor.seen("download")) == tasks.vendor.charges == 2


@pytest.mark.parametrize("other_way", ["paint", "batch", "resubmit", "a higher price"])
def test_a_clients_cap_counts_all_that_it_has_waiting(direct, other_way):
    direct.configure(prices={direct.vendor.model: "1 USD"})
    direct.client.pause(direct.name)
    with Client(direct.daemon.paths.data, name=direct.name, autostart=False, environ={}) as direct.client:
        cancelled = direct.client.cancel(direct.start().id)
        direct.batch(["a hen"])
        first = direct.start(daily_budget=["4 USD"])
        direct.start()
        if other_way == "paint":
            direct.start()
        elif other_way == "batch":
            direct.batch(["a hen", "an owl"])
        elif other_way == "resubmit":
            direct.client.resubmit([cancelled.id])
        else:
            direct.batch(["a hen"], price="2 USD")
        with pytest.raises(Paused, match=r"daily budget.*unsent pictures could need more"):
            direct.start()
        direct.client.cancel(first.id)
        direct.start()
    direct.client = direct.daemon.client


def test_a_clients_cap_refuses_at_once_in_later_calls_too(direct):
    with Client(direct.daemon.paths.data, name=direct.name, autostart=False, environ={}) as client:
        client.wait(client.paint("a fox", model="sketch", size="64x64", daily_budget=[]).id, 60)
        with pytest.raises(BadInput, match="only free providers"):
            client.paint("a fox", model=direct.model)
    assert direct.vendor.calls == []

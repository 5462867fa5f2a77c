"""What was paid for is looked for as long as the vendor can have it, whatever ended its job."""

import shutil
import signal
import time
from pathlib import Path

import pytest

from paintonce.testing import Drop, Refuse, Replace, Reply, until
from tests.daemon.harness import query
from tests.painting.conftest import Shop, content, only_sale
from tests.simulators.dashscope import answer
from tests.simulators.fal import FalSimulator

OPEN = ["pending", "delayed", "running"]


def collectors(shop):
    return shop.client.jobs(type="painting.collect", state=OPEN)


def cancel_while_running(shop, **options):
    shop.vendor.seconds, shop.vendor.waiting = 3600, "RUNNING"
    job = shop.start(**options)
    until(lambda: shop.client.get(job.id).task_id)
    return shop.client.cancel(job.id)


def empty_the_store(shop):
    for path in shop.daemon.paths.files.iterdir():
        path.unlink()


def test_a_request_that_the_vendor_lists_late_is_found_and_delivered_unasked(daemon, tmp_path):
    with FalSimulator() as vendor:
        shop = Shop(daemon, vendor, tmp_path)
        vendor.inject("submit", Drop())
        vendor.chaos = lambda call: Refuse(Reply({"items": []})) if "by-endpoint" in call.path else None
        job = shop.paint()
        steps = [(step.verb, step.target, step.costs_money) for step in job.next_steps]
        assert steps == [("recover", job.id, False), ("attach", job.id, False), ("resubmit", job.id, True)]
        assert job.error.next_step.startswith("paintonce goes on looking")
        until(lambda: collectors(shop))
        daemon.restart()
        vendor.chaos = lambda call: None
        until(lambda: shop.latest(job).state == "completed")
        assert (content(shop.latest(job)), vendor.charges) == (vendor.image(only_sale(vendor)), 1)
        assert collectors(shop) == []


def test_nothing_is_said_to_be_looked_for_that_cannot_be_found(open_shop):
    with FalSimulator() as vendor:
        vendor.inject("submit", Drop())
        job = open_shop(vendor).paint(seed=7)
        assert [step.verb for step in job.next_steps] == ["attach", "resubmit"]
        assert ("looking" in job.error.next_step, vendor.seen("other")) == (False, [])


def test_a_collector_shows_in_status_holds_no_slot_and_outlives_a_broad_cancel(mortal):
    mortal.configure(concurrency=1)
    job = cancel_while_running(mortal)
    until(lambda: mortal.client.status().queues.get("painting.collect", {}).get("delayed"))
    assert (mortal.client.cancel_many(state=OPEN).count, mortal.client.jobs(state=OPEN)) == (0, [])
    mortal.vendor.seconds = 0
    assert mortal.paint("another").state == "completed"
    mortal.vendor.finish()
    (file,) = until(lambda: mortal.client.get(job.id).files)
    assert (file.delivered, len(mortal.client.jobs(type="painting.collect"))) == (False, 1)


def test_removing_a_painting_ends_its_collector(mortal):
    job = cancel_while_running(mortal)
    until(lambda: collectors(mortal))
    mortal.client.remove([job.id])
    until(lambda: not collectors(mortal))


def test_a_rerun_after_a_cancel_delivers_what_the_vendor_is_still_painting(tasks):
    tasks.vendor.seconds, tasks.vendor.waiting = 3600, "RUNNING"
    plan = tasks.batch("abc")
    until(lambda: all(job.task_id for job in tasks.client.jobs(batch=plan.name)))
    tasks.client.cancel_many(batch=plan.name)
    plan = tasks.batch("abc")
    tasks.vendor.finish()
    assert (plan.bought, plan.unresolved, tasks.settle(plan).states) == (3, 0, {"completed": 3})
    assert len(tasks.files) == tasks.vendor.charges == 3


def test_a_late_answer_to_a_cancel_does_not_undo_a_recovery(mortal):
    vendor, held = mortal.vendor, mortal.vendor.hold("cancel")
    vendor.seconds, vendor.waiting = 3600, "PENDING"
    job = mortal.start()
    until(lambda: mortal.client.get(job.id).task_id)
    mortal.client.cancel(job.id)
    until(held.reached.is_set)
    # The vendor is about to confirm the cancel, and has the picture all the same.
    only_sale(vendor).cancelled = False
    vendor.finish()
    recovered = mortal.recover(job)
    held.release()
    until(lambda: not query(mortal.daemon, "SELECT 1 FROM job WHERE hooks_due"))
    assert mortal.client.get(recovered.id) == recovered
    assert (recovered.billed, content(recovered)) == ("yes", vendor.image(only_sale(vendor)))


def test_a_link_that_is_not_there_yet_is_waited_for(tasks):
    tasks.vendor.inject("download", *[Refuse(Reply(b"no such file", 404))] * 6)
    assert (tasks.paint().state, tasks.vendor.charges) == ("completed", 1)


@pytest.mark.parametrize("in_batch", [True, False])
def test_a_vendor_that_finishes_nothing_is_not_paid_on_and_on(hasty, in_batch):
    hasty.configure(concurrency=2)
    hasty.vendor.seconds = 3600
    name = hasty.batch(map(str, range(20))).name if in_batch else ""
    for number in range(0 if in_batch else 20):
        hasty.start(str(number))
    until(lambda: hasty.pauses)
    (pause,) = [pause for pause in hasty.client.status().pauses if hasty.name in pause.queue + pause.batch]
    assert (pause.reason.code, pause.batch) == ("REPEATED_OVERDUE", name)
    bought = hasty.vendor.charges
    assert bought <= 5
    hasty.vendor.finish()
    until(lambda: len(hasty.files) >= bought and hasty.vendor.charges > bought)


def test_a_server_error_that_is_taken_to_be_free_is_not_resent_without_end(direct):
    busy = Reply(
        {"error": {"code": "server_is_overloaded", "message": "Later."}}, 503, {"Retry-After": "0.01"}
    )
    direct.vendor.chaos = lambda call: Refuse(busy)
    job = direct.paint()
    assert (job.error.code, job.billed, len(direct.vendor.seen("submit"))) == ("VENDOR_FAILED", "no", 6)


def test_a_reply_that_came_while_the_daemon_stood_still_beats_the_deadline(daemon, direct_vendor, tmp_path):
    shop, held = Shop(daemon, direct_vendor, tmp_path, timeout=4), direct_vendor.hold("submit")
    direct_vendor.image_bytes = 2_000_000
    job = shop.start()
    until(held.reached.is_set)
    daemon.process.send_signal(signal.SIGSTOP)
    held.release()
    until(lambda: time.monotonic() > direct_vendor.calls[0].at + 4.5)
    daemon.process.send_signal(signal.SIGCONT)
    assert shop.wait(job).state == "completed"


def test_a_paid_connection_is_kept_alive(direct):
    held = direct.vendor.hold("submit")
    job = direct.start()
    until(held.reached.is_set)
    port = f":{int(direct.vendor.origin.rpartition(':')[2]):04X}"

    def timers():
        rows = map(str.split, Path("/proc/net/tcp").read_text().splitlines())
        return [row[5][:2] for row in rows if row[2].endswith(port) and row[3] == "01"]

    until(lambda: timers() == ["02"])  # the kernel's code for the keepalive timer
    held.release()
    assert direct.wait(job).state == "completed"


def test_a_file_that_has_gone_from_the_store_comes_back_from_its_delivered_copy(
    daemon, direct_vendor, tmp_path
):
    shop = Shop(daemon, direct_vendor, tmp_path)
    shop.run_batch("ab")
    before = sorted(path.read_bytes() for path in shop.files)
    empty_the_store(shop)
    shop.out = tmp_path / "elsewhere"
    assert shop.run_batch("ab")[1].states == {"completed": 2}
    assert (sorted(path.read_bytes() for path in shop.files), direct_vendor.charges) == (before, 2)


def test_a_file_that_has_gone_from_the_store_comes_back_from_the_vendor(mortal):
    job = mortal.paint(out=None)
    empty_the_store(mortal)
    only_sale(mortal.vendor).link_version += 1
    assert content(mortal.recover(job)) == mortal.vendor.image(only_sale(mortal.vendor))


def test_a_picture_with_no_copy_left_is_said_to_be_missing_and_can_be_bought_again(
    daemon, direct_vendor, tmp_path
):
    shop = Shop(daemon, direct_vendor, tmp_path)
    job = shop.paint(out=None)
    stored, data = Path(job.files[0].path), content(job)
    empty_the_store(shop)
    missing = shop.recover(job)
    assert (missing.error.code, missing.billed, missing.files) == ("PICTURE_MISSING", "yes", [])
    assert shop.client.quote_resubmit([missing.id]).ids == [missing.id]
    stored.write_bytes(data)
    assert (content(shop.recover(missing)), direct_vendor.charges) == (data, 1)


def test_a_failed_run_offers_no_free_step_and_is_not_looked_for(tasks):
    tasks.vendor.inject("poll", Replace(answer({"task_status": "FAILED", "message": "Out of ink."})))
    _, status = tasks.run_batch("a")
    assert [(step.verb, step.target) for step in status.failures[0].next_steps] == [("resubmit", status.name)]
    assert "looking" not in status.failures[0].problem.next_step


def flagging(vendor, flags):
    def chaos(call):
        if call.step == "other" and "id" in call.match:
            links = vendor.links(vendor.sales[call.match["id"]])
            return Replace(Reply({"images": [{"url": u} for u in links], "has_nsfw_concepts": flags}))
        return None

    vendor.chaos = chaos


@pytest.mark.parametrize("flags", [[True], [False, True]])
def test_flagged_image_stays_in_the_store(daemon, tmp_path, flags):
    with FalSimulator() as vendor:
        shop = Shop(daemon, vendor, tmp_path)
        flagging(vendor, flags)
        job = shop.paint(n=len(flags))
        assert len(job.flagged) == 1, (job.state, job.notes, len(vendor.seen("download")))


def test_deleting_a_flagged_file_does_not_break_redelivery(daemon, tmp_path):
    with FalSimulator() as vendor:
        shop = Shop(daemon, vendor, tmp_path)
        flagging(vendor, [True, False])
        job = shop.paint(n=2)
        Path(job.flagged[0].path).unlink()
        Path(job.files[0].path).unlink()
        again = shop.recover(job)
        assert again.state == "completed", again.error


def test_a_wrong_id_can_always_be_replaced(mortal):
    mortal.vendor.inject("submit", Drop())
    job = mortal.paint()
    real = only_sale(mortal.vendor)
    other = mortal.vendor.charge("something else")
    job = mortal.recover(job, task_id=other.id)
    assert job.state == "completed"
    job = mortal.recover(job, task_id="mistyped")
    assert job.error.code == "TASK_LOST"
    result = mortal.client.recover([job.id], task_id=real.id)
    assert not result.skipped, (result.skipped, job.error)


def test_attaching_a_failed_strangers_id_does_not_end_the_search(daemon, tmp_path):
    with FalSimulator(seconds=3600) as vendor:
        shop = Shop(daemon, vendor, tmp_path)
        vendor.inject("submit", Drop())
        job = shop.paint()
        other = vendor.charge("x", request={"model": vendor.model, "input": {}})
        other.failed, other.ready_at = True, 0
        job = shop.recover(job, task_id=other.id)
        vendor.finish()
        steps = [s.verb for s in job.next_steps]
        again = shop.recover(job)
        assert again.state == "completed", (steps, again.error, collectors(shop))


def test_a_stopped_collector_is_not_said_to_be_looking(mortal):
    mortal.vendor.seconds, mortal.vendor.waiting = 3600, "RUNNING"
    job = mortal.start()
    until(lambda: mortal.client.get(job.id).task_id)
    mortal.client.cancel(job.id)
    (collector,) = until(lambda: collectors(mortal))
    mortal.client.cancel(collector.id)
    until(lambda: "goes on looking" not in mortal.client.get(job.id).error.next_step)


def test_a_file_put_back_is_delivered_by_a_rerun(daemon, direct_vendor, tmp_path):
    shop = Shop(daemon, direct_vendor, tmp_path)
    plan, _ = shop.run_batch("a", n=2)
    (job,) = shop.client.jobs(batch=plan.name)
    stored = next(daemon.paths.files.glob(job.files[1].sha256 + "*"))
    data = stored.read_bytes()
    stored.unlink()
    shutil.rmtree(shop.out)
    assert shop.recover(job).error.code == "PICTURE_MISSING"
    stored.write_bytes(data)
    shutil.rmtree(shop.out)
    _, status = shop.run_batch("a", n=2)
    assert status.states == {"completed": 1}, status.failures


def test_what_a_collector_got_of_a_set_is_delivered(daemon, tmp_path):
    with FalSimulator(seconds=3600) as vendor:
        shop = Shop(daemon, vendor, tmp_path, timeout=1)
        vendor.inject("submit", Drop())
        shop.paint(n=2)
        vendor.chaos = lambda c: (
            Refuse(Reply(b"", 404)) if c.step == "download" and c.match["index"] == "1" else None
        )
        vendor.finish()
        assert len(until(lambda: shop.files)) == 1


def test_a_cancelled_unanswered_request_names_the_free_step(mortal):
    mortal.configure(timeout=1)
    held = mortal.vendor.hold("submit")
    job = mortal.start()
    until(held.reached.is_set)
    mortal.client.cancel(job.id)
    job = mortal.wait(job)
    assert "attach" in [s.verb for s in job.next_steps], (job.state, job.billed, job.error)

"""Economy batches where other commands, or a vendor's hiccups, cut across them."""

import signal
import tempfile
from decimal import Decimal
from types import SimpleNamespace

import pytest

from paintonce import Client
from paintonce.contrib_transports.gemini_batches import GeminiBatches
from paintonce.contrib_transports.openai_batches import OpenAIBatches
from paintonce.daemon.files import FileStore
from paintonce.plugins.painting.economy import sending, tracker
from paintonce.review import summaries
from paintonce.testing import Cut, Drop, Hold, Refuse, Reply, until
from paintonce.testing.faults import Pieces
from tests.daemon.harness import PAINTING, Embedded
from tests.painting.conftest import Shop
from tests.painting.test_accounts import visitor
from tests.painting.test_economy import NEVER, ROWS, at_vendor, jobs, sizes, status
from tests.simulators.gemini_batches import GeminiBatchSimulator, found
from tests.simulators.openai_batches import OpenAIBatchSimulator
from tests.terminal import Terminal


@pytest.fixture
def vendor():
    with OpenAIBatchSimulator(seconds=NEVER) as vendor:
        yield vendor


@pytest.fixture
def shop(open_shop, vendor):
    return open_shop(vendor)


@pytest.mark.parametrize("ended", [False, True])
def test_jobs_that_gave_up_on_a_missing_batch_go_on_when_it_is_back(open_shop, vendor, ended):
    shop = open_shop(vendor, timeout=2)
    plan = shop.batch(ROWS, economy=True)
    at_vendor(shop, 6)
    (shop.daemon.paths.keys / shop.name).write_text(key := f"{vendor.key}-other")
    vendor.key = key
    batches, vendor.batches = vendor.batches, {}
    (cause,) = until(lambda: (now := status(shop)).finished and not now.trouble and now.failures)
    assert cause.problem.code == "TASK_LOST" and "The key has changed" in cause.problem.message
    vendor.batches = batches
    if ended:
        vendor.inject_lines("fox 0", "blocked")
        vendor.finish()
        until(lambda: [cause.problem.code for cause in status(shop).failures] == ["CONTENT_BLOCKED"])
    else:
        until(lambda: status(shop).states == {"delayed": 6})
        shop.client.cancel_many(batch=plan.name)
        until(lambda: vendor.seen("cancel"))


def test_a_revoked_key_gives_way_to_its_successor(daemon, vendor):
    with visitor(daemon, OPENAI_BASE_URL=vendor.base_url, OPENAI_API_KEY=vendor.key) as client:
        plan = client.batch([{"prompt": "a fox"}], models=["openai"], out=daemon.out, economy=True)
    until(lambda: vendor.seen("poll"))
    vendor.key += "-next"
    vendor.finish()
    until(lambda: "keys set openai" in daemon.client.batch_status(plan.name).trouble)
    with visitor(daemon, OPENAI_BASE_URL=vendor.base_url, OPENAI_API_KEY=vendor.key) as client:
        assert client.batch_status(plan.name, 60).states == {"completed": 1}


def test_results_that_have_expired_end_their_jobs_though_google_calls_them_forbidden(tmp_path, monkeypatch):
    monkeypatch.setattr(GeminiBatches, "lifetime", 0)
    monkeypatch.setattr(tracker, "_LAST_LOOKS", 1)
    with GeminiBatchSimulator() as vendor, Embedded(tmp_path) as daemon:
        daemon.modules += PAINTING
        vendor.serve = lambda file: found({}, file)
        _, ended = Shop(daemon.start(), vendor, tmp_path).run_batch(ROWS, economy=True)
    assert [(cause.count, cause.problem.code) for cause in ended.failures] == [(6, "TASK_LOST")]


@pytest.mark.parametrize(("cuts", "offset"), [(5, 0), (1, 1)])
def test_a_connection_that_never_carries_the_whole_file_gets_it_in_parts(shop, vendor, cuts, offset):
    """With an offset, the server sends other bytes than it was asked for, and the file is fetched anew."""
    whole = vendor.serve

    def serve(file):
        data, calls = b"".join(make() for make in whole(file).body.makers), vendor.seen("download")
        asked = calls[-1].headers.get("Range")
        start = int(asked.removeprefix("bytes=").rstrip("-")) + offset if asked else 0
        body = rest = data[start:]
        if len(calls) <= cuts:  # one line, and the break once that has been read
            line = rest[: rest.index(b"\n") + 1]
            body = Pieces([lambda: line, lambda: until(lambda: len(shop.files) == len(calls)) and b""])
        part = {"Content-Range": f"bytes {start}-{len(data) - 1}/{len(data)}"}
        return Reply(body, 206, part) if asked else Reply(body)

    vendor.serve = serve
    vendor.inject("download", *[Cut()] * cuts)
    vendor.finish()
    _, ended = shop.run_batch(ROWS, economy=True)
    assert (ended.states, vendor.charges) == ({"completed": 6}, 6)
    assert {path.read_bytes() for path in shop.files} == {vendor.image(x, 0) for x in vendor.sales.values()}
    ranged = ["Range" in call.headers for call in vendor.seen("download")]
    assert ranged == ([False, True, False] if offset else [False] + [True] * cuts)


def cut_off(vendor):
    """Until `vendor.chaos` is put back, which this gives, the vendor can hear of no stop."""
    usual = vendor.chaos
    vendor.chaos = lambda call: Refuse(Reply(b"Bad gateway", 502)) if call.step == "poll" else None
    return usual


def test_the_vendor_has_heard_a_stop_by_the_time_that_cancel_answers(shop, vendor):
    plan = shop.batch(ROWS, economy=True)
    at_vendor(shop, 6)
    vendor.cancelling = NEVER
    vendor.inject("poll", Hold(0.2), Hold(0.2))
    cancelled = shop.client.cancel_many(batch=plan.name)
    assert len(vendor.seen("cancel")) == 1
    assert all("has been asked to stop" in job.error.message for job in cancelled.jobs)


def test_neither_recover_nor_a_rerun_undoes_a_stop_that_the_vendor_has_not_heard(shop, vendor):
    usual = cut_off(vendor)
    plan = shop.batch(ROWS, economy=True)
    at_vendor(shop, 6)
    assert "may still paint and bill" in shop.client.cancel_many(batch=plan.name).jobs[0].error.message
    shop.client.recover([jobs(shop)["fox 0"].id])
    shop.client.rerun(plan.name, limit=1)
    vendor.chaos = usual
    until(lambda: not status(shop).at_vendor)
    assert (len(vendor.seen("cancel")), vendor.charges) == (1, 0)


def test_rm_does_not_undo_a_stop_that_the_vendor_has_not_heard(shop, vendor):
    cut_off(vendor)
    plan = shop.batch(ROWS, economy=True)
    at_vendor(shop, 6)
    shop.client.cancel_many(batch=plan.name)
    assert shop.client.remove(batch=plan.name).count == 6
    until(lambda: vendor.seen("cancel"))


@pytest.mark.parametrize("deed", ["cancel", "rm", "resubmit"])
def test_a_lost_batch_that_is_no_longer_wanted_is_stopped_when_it_is_found(open_shop, vendor, deed):
    shop = open_shop(vendor, timeout=2)
    vendor.list_lag = NEVER
    vendor.inject("submit", Drop())
    plan, ended = shop.run_batch(ROWS, economy=True)
    (cause,) = ended.failures
    assert f"resubmit {plan.name} --code SUBMIT_UNCONFIRMED" in cause.problem.next_step
    if deed == "cancel":
        assert shop.client.cancel_many(batch=plan.name).count == 6
        assert "resubmit" in [step.verb for step in jobs(shop)["fox 0"].next_steps]
        shop.client.rerun(plan.name)
    elif deed == "rm":
        shop.client.remove(batch=plan.name)
    else:
        shop.configure(timeout=60)
        shop.client.resubmit(shop.client.quote_resubmit(batch=plan.name).ids)
        at_vendor(shop, 6)
    vendor.list_lag = 0
    until(lambda: not next(iter(vendor.batches.values())).open)
    vendor.finish()
    assert (sizes(vendor), vendor.charges) == (([6, 6], 6) if deed == "resubmit" else ([6], 0))


def test_a_resubmit_is_stopped_when_the_lost_batch_turns_up_finished(open_shop, vendor):
    shop = open_shop(vendor, timeout=2)
    vendor.list_lag, vendor.seconds = NEVER, 0
    vendor.inject("submit", Drop())
    plan, _ = shop.run_batch(ROWS, economy=True)
    vendor.seconds = NEVER
    shop.configure(timeout=60)
    shop.client.resubmit(shop.client.quote_resubmit(batch=plan.name).ids)
    at_vendor(shop, 6)
    vendor.list_lag = 0
    assert shop.settle(plan).states == {"completed": 6}
    assert (sizes(vendor), vendor.charges, len(shop.files)) == ([6, 6], 6, 6)


def test_an_upload_leaves_the_disks_reserve_alone(vendor, tmp_path, monkeypatch):
    uploads, temporary_file = [], tempfile.TemporaryFile

    def watched(**options):
        uploads.append(temporary_file(**options))
        return uploads[-1]

    def free(store):
        return store.reserve + 500 - sum(file.tell() for file in uploads if not file.closed)

    monkeypatch.setattr(sending, "tempfile", SimpleNamespace(TemporaryFile=watched))
    monkeypatch.setattr(FileStore, "free", property(free))
    vendor.seconds = 0
    with Embedded(tmp_path) as daemon:
        daemon.modules += PAINTING
        _, ended = Shop(daemon.start(), vendor, tmp_path).run_batch(ROWS[:4], economy=True)
    assert ended.states == {"completed": 4} and not vendor.complaints
    assert sum(sizes(vendor)) == 4 and max(sizes(vendor)) < 4


@pytest.mark.parametrize("days", [31, 6])
def test_results_leave_the_disks_reserve_alone_until_their_last_week(vendor, tmp_path, monkeypatch, days):
    def free(store):
        return store.reserve - (len(list(store.folder.glob("*.png"))) >= fitting)

    fitting, vendor.seconds = 2, 0
    monkeypatch.setattr(FileStore, "free", property(free))
    monkeypatch.setattr(OpenAIBatches, "lifetime", days * 24 * 3600)
    with Embedded(tmp_path) as daemon:
        daemon.modules += PAINTING
        shop = Shop(daemon.start(), vendor, tmp_path)
        plan = shop.batch(ROWS, economy=True)
        if days > 7:
            until(
                lambda: "wait for room" in (now := status(shop)).trouble and now.states.get("completed") == 2
            )
            fitting = 9
        assert (shop.settle(plan).states, vendor.charges) == ({"completed": 6}, 6)


def test_rows_go_back_to_half_price_when_the_direct_batch_that_shared_them_is_cancelled(shop, vendor):
    vendor.seconds = 0
    shop.client.pause(shop.name)
    plan = shop.batch(ROWS, economy=True)
    direct = shop.batch(ROWS, name=f"{shop.name}-direct", out=shop.folder / "direct")
    shop.client.cancel_many(batch=direct.name)
    shop.client.resume(shop.name)
    ended = shop.settle(plan)
    assert (ended.states, sizes(vendor), ended.timeline.per_minute) == ({"completed": 6}, [6], None)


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
        (reason,) = until(lambda: status(shop).paused)
        assert "more may be sent when they arrive" in reason.next_step
        on_page = summaries.progress(status(shop), shop.client.status().pauses)["pauses"]
        assert [pause.reason for pause in on_page] == [reason]
        edited = shop.batch(["owl", *ROWS[1:]], economy=False, dry_run=True)
        assert "has 1 of these pictures" in " ".join(edited.notes) and edited.cancels == 1

        shop.client.cancel_many(batch=plan.name)
        until(lambda: not status(shop).at_vendor and status(shop).finished)
        unsent, sent = status(shop).failures
        assert (unsent.count, sent.count) == (4, 2)
        assert "nothing was charged" in unsent.problem.message and "may be billed" in sent.problem.message
        assert f"resubmit {plan.name} --code JOB_CANCELLED" in sent.problem.next_step

        (reason,) = shop.settle(shop.client.rerun(plan.name)).paused
        assert "may have been billed, which is 2 of them" in reason.next_step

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


def test_openais_variables_choose_the_project_also_after_a_reboot(daemon, vendor):
    payers = {"OPENAI_ORG_ID": "org-a", "OPENAI_PROJECT_ID": "proj_b"}
    with visitor(daemon, OPENAI_BASE_URL=vendor.base_url, **payers) as client:
        client.set_key("openai", vendor.key)
        plan = client.batch([{"prompt": "a fox"}], models=["openai"], out=daemon.out, economy=True)
    until(lambda: vendor.seen("poll"))
    daemon.restart(signal.SIGTERM)
    vendor.finish()
    assert daemon.client.batch_status(plan.name, 60).states == {"completed": 1}
    sent = {(call.headers["OpenAI-Organization"], call.headers["OpenAI-Project"]) for call in vendor.calls}
    assert sent == {("org-a", "proj_b")}
    direct = daemon.run("paint", "an owl", "-m", "openai", environ={"OPENAI_BASE_URL": vendor.base_url})
    assert direct.returncode == 0 and "OpenAI-Project" not in vendor.seen("submit")[-1].headers


def test_a_plan_says_what_the_daily_budget_leaves_of_it(daemon, vendor, tmp_path):
    shop = Shop(daemon, vendor, tmp_path)
    each = shop.batch(ROWS[:1], economy=True, dry_run=True).price.worst[0].amount
    daemon.config["daily_budget"] = [f"{each * Decimal('2.001'):.6f} USD"]
    daemon.configure()
    for economy, share in ((True, "33%"), (False, "17%")):
        notes = " ".join(shop.batch(ROWS, economy=economy, dry_run=True).notes)
        assert f"left today, {share} of what" in notes and ("in about 3 rounds" in notes) == economy


def test_wait_goes_on_until_the_vendor_has_stopped(shop, vendor):
    plan = shop.batch(ROWS, economy=True)
    at_vendor(shop, 6)
    vendor.run(2)
    vendor.cancelling = NEVER
    assert not shop.client.cancel_many(batch=plan.name).jobs[0].next_steps
    with Terminal(shop.daemon, "wait", plan.name) as terminal:
        terminal.expect("Waiting for the vendor to stop")
        vendor.finish()
        terminal.expect("2 of 6 done, 4 cancelled")


def test_a_new_prompt_on_a_sample_stops_the_old_one_at_the_vendor(shop, vendor):
    shop.batch(ROWS, economy=True)
    at_vendor(shop, 6)
    shop.batch(ROWS, prompt="a red {prompt}", sample=1, economy=False)
    until(lambda: vendor.seen("cancel"))

from decimal import Decimal

import pytest

from paintonce import BadInput
from paintonce.testing import Cut, Drop, Refuse, Replace, Reply, until
from tests.painting.conftest import Shop, picture
from tests.simulators import gemini, openai
from tests.simulators.gemini_batches import GeminiBatchSimulator
from tests.simulators.openai_batches import OpenAIBatchSimulator
from tests.terminal import Terminal

NEVER = 3600
ROWS = [f"fox {number}" for number in range(6)]


@pytest.fixture
def vendor():
    with OpenAIBatchSimulator() as vendor:
        yield vendor


@pytest.fixture
def shop(open_shop, vendor):
    return open_shop(vendor)


def status(shop):
    return shop.client.batch_status(f"{shop.name}-batch")


def at_vendor(shop, count):
    until(
        lambda: (
            (now := status(shop)).at_vendor and now.at_vendor.count == count and "running" not in now.states
        )
    )


def jobs(shop):
    return {cell.job.prompt: cell.job for cell in shop.client.batch_results(f"{shop.name}-batch")[1]}


def spent(shop):
    return sum(line.money.amount for line in status(shop).spent)


def sizes(vendor):
    return [len(batch.lines) for batch in vendor.batches.values()]


@pytest.mark.parametrize("simulator", [OpenAIBatchSimulator, GeminiBatchSimulator])
def test_a_batch_costs_half_and_is_not_bought_again_by_the_other_route(open_shop, simulator):
    with simulator() as vendor:
        shop = open_shop(vendor)
        direct = shop.batch(ROWS, dry_run=True)
        plan, ended = shop.run_batch(ROWS, economy=True)
        assert plan.routes == direct.routes and plan.routes.wait == 24 * 3600
        assert (plan.price, direct.price) == (plan.routes.economy, plan.routes.direct)
        assert 2 * plan.price.worst[0].amount == direct.price.worst[0].amount
        assert (ended.states, sizes(vendor)) == ({"completed": 6}, [6])
        assert spent(shop) == vendor.takings == sum(map(vendor.price, vendor.sales.values())) / 2
        sold = {sale.prompt: vendor.image(sale) for sale in vendor.sales.values()}
        assert {name: open(job.files[0].path, "rb").read() for name, job in jobs(shop).items()} == sold  # noqa: SIM115
        assert [model.model for model in ended.models] == [shop.model]
        until(lambda: not vendor.uploads)

        again, _ = shop.run_batch([*ROWS, "owl"], economy=False)
        assert (again.new, vendor.charges, sizes(vendor)) == (1, 7, [6])


def test_edits_go_with_their_photos_and_apart_from_generations(shop, vendor):
    (photo := shop.folder / "photo.png").write_bytes(picture())
    shop.run_batch(ROWS[:2], economy=True, images=[str(photo)])
    (batch,) = vendor.batches.values()
    assert all(line.request["images"] for line in batch.lines) and len(shop.files) == 2
    assert not vendor.complaints


def test_a_model_with_no_such_route_is_refused_before_paying(tasks):
    assert tasks.batch(ROWS, dry_run=True).routes is None
    with pytest.raises(BadInput, match="--no-economy") as refusal:
        tasks.batch(ROWS, economy=True)
    assert (refusal.value.code, tasks.vendor.calls) == ("NO_ECONOMY", [])


@pytest.mark.parametrize("late", [False, True])
def test_a_refused_model_pauses_and_never_falls_back(shop, vendor, late):
    vendor.refused_models, vendor.refuses_late = {vendor.model}, late
    plan = shop.batch(ROWS, economy=True)
    (reason,) = until(lambda: (now := status(shop)).stalled and now.paused)
    assert reason.code == "NO_ECONOMY" and f"{shop.name}/gpt-image-2.5-sunburst" in reason.next_step
    assert "2.6" not in reason.next_step
    assert (vendor.charges, spent(shop)) == (0, 0)
    assert shop.client.rerun(plan.name, dry_run=True).economy
    assert shop.settle(shop.client.rerun(plan.name, economy=False)).states == {"completed": 6}
    assert vendor.charges == 6


def test_each_line_ends_by_itself(shop, vendor):
    fates = {
        "made": ["made"],
        "twice": ["repeated"],
        "blocked": ["blocked"],
        "late": ["unrun", "busy"],
        "never": ["unrun"] * 4,
        "missing": ["missing"],
        "garbled": ["garbled"],
        "broken": ["broken"],
    }
    for prompt, its in fates.items():
        vendor.inject_lines(prompt, *its)
    vendor.inject("download", Cut())
    shop.run_batch(list(fates), economy=True)
    ends = {
        name: (job.error.code if job.error else job.state, job.billed) for name, job in jobs(shop).items()
    }
    assert ends == {
        **dict.fromkeys(["made", "twice", "late"], ("completed", "yes")),
        **dict.fromkeys(["missing", "garbled", "broken"], ("SUBMIT_UNCONFIRMED", "maybe")),
        "blocked": ("CONTENT_BLOCKED", "no"),
        "never": ("NOT_RUN", "no"),
    }
    sent = [line.prompt for batch in vendor.batches.values() for line in batch.lines]
    assert (sent.count("never"), len(sent), len(shop.prompts)) == (3, 12, len(set(shop.prompts)))

    # The files stay while a line is in doubt, so it can be read again.
    first = next(iter(vendor.batches.values()))
    next(line for line in first.lines if line.prompt == "garbled").fate = "made"
    assert shop.recover(jobs(shop)["garbled"]).state == "completed"
    assert shop.batch(list(fates), dry_run=True).unresolved == 2


@pytest.mark.parametrize(
    ("simulator", "reply"),
    [
        (GeminiBatchSimulator, None),
        (GeminiBatchSimulator, gemini.error(503, "UNAVAILABLE", "The model is overloaded.")),
        (OpenAIBatchSimulator, openai.error(503, "server_is_overloaded", "The server is overloaded.")),
    ],
)
def test_a_server_error_that_is_free_for_a_picture_may_have_created_a_batch(open_shop, simulator, reply):
    with simulator() as vendor:
        vendor.inject("submit", Replace(reply or vendor.server_error()))
        _, ended = open_shop(vendor).run_batch(ROWS, economy=True)
        assert (ended.states, sizes(vendor)) == ({"completed": 6}, [6])


@pytest.mark.parametrize("refused", [False, True])
def test_jobs_that_gave_up_wait_again_and_end_for_their_true_reasons(open_shop, vendor, refused):
    shop = open_shop(vendor, timeout=2)
    vendor.list_lag, vendor.validating, vendor.queue_lines = NEVER, NEVER, 0 if refused else None
    vendor.fate = lambda line: line.prompt
    vendor.inject("submit", Drop())
    plan, ended = shop.run_batch(["made", "blocked", "unrun"], economy=True)
    assert ended.states == {"failed": 3}
    vendor.list_lag = 0
    until(lambda: status(shop).states == {"delayed": 3})
    vendor.finish()
    shop.settle(plan)
    codes = [job.error and job.error.code for job in jobs(shop).values()]
    assert (codes, sizes(vendor)) == (
        ["NOT_RUN"] * 3 if refused else [None, "CONTENT_BLOCKED", "NOT_RUN"],
        [3],
    )


def test_a_lost_creation_is_found_on_any_page_even_after_its_jobs_gave_up(open_shop, vendor):
    shop = open_shop(vendor, timeout=2)
    vendor.list_lag, vendor.page_size = NEVER, 3
    vendor.inject("submit", Drop())
    _, ended = shop.run_batch(ROWS, economy=True)
    assert [(cause.count, cause.problem.code) for cause in ended.failures] == [(6, "SUBMIT_UNCONFIRMED")]
    assert shop.batch(ROWS).price.paid == 0
    vendor.add_strangers(10)
    vendor.list_lag = 0
    until(lambda: status(shop).states == {"completed": 6})
    assert (vendor.charges, spent(shop)) == (6, vendor.takings)


@pytest.mark.parametrize("late", [False, True])
def test_a_full_queue_is_busy_and_smaller_submissions_follow(shop, vendor, late):
    vendor.queue_lines, vendor.refuses_late = 4, late
    _, ended = shop.run_batch(ROWS, economy=True)
    assert (ended.states, vendor.charges, spent(shop)) == ({"completed": 6}, 6, vendor.takings)


def test_a_budget_reserves_the_worst_case_and_the_next_goes_as_one_settles(open_shop):
    with GeminiBatchSimulator(seconds=NEVER) as vendor:
        shop = open_shop(vendor)
        each = shop.batch(ROWS[:1], economy=True, dry_run=True).price.worst[0].amount
        shop.batch(ROWS, economy=True, budget=[f"{each * Decimal('4.5'):.6f} USD"])
        at_vendor(shop, 4)
        assert until(lambda: status(shop).paused)[0].code == "BUDGET_REACHED"
        assert not status(shop).stalled
        vendor.finish()
        until(lambda: status(shop).finished)
        assert (sizes(vendor), vendor.charges) == ([4, 2], 6)


def test_one_cancel_spares_its_neighbours_and_a_whole_cancel_delivers_what_was_finished(shop, vendor):
    vendor.seconds = NEVER
    plan = shop.batch(ROWS, economy=True)
    at_vendor(shop, 6)
    assert "due by" in jobs(shop)["fox 5"].progress.detail
    shop.client.cancel(jobs(shop)["fox 0"].id)
    polls = len(vendor.seen("poll"))
    until(lambda: len(vendor.seen("poll")) > polls + 1)
    assert not vendor.seen("cancel")

    vendor.run(2)
    shop.client.cancel_many(batch=plan.name)
    until(lambda: status(shop).states == {"completed": 2, "cancelled": 4} and not status(shop).at_vendor)
    assert (len(shop.files), sizes(vendor), spent(shop)) == (2, [6], vendor.takings)
    assert shop.batch(ROWS, dry_run=True).price.paid == 4


def test_a_picture_that_is_wanted_again_is_not_stopped_with_its_neighbours(shop, vendor):
    vendor.seconds = NEVER
    plan = shop.batch(ROWS, economy=True)
    at_vendor(shop, 6)
    shop.client.cancel(jobs(shop)["fox 0"].id)
    shop.client.rerun(plan.name)
    shop.client.cancel_many(ids=[job.id for prompt, job in jobs(shop).items() if prompt != "fox 0"])
    assert not vendor.seen("cancel")
    shop.client.cancel(jobs(shop)["fox 0"].id)
    until(lambda: vendor.seen("cancel"))


def test_a_cancel_on_the_vendors_dashboard_is_a_stop_too_and_an_expiry_is_not(shop, vendor):
    vendor.seconds = NEVER
    plan = shop.batch(ROWS, economy=True)
    at_vendor(shop, 6)
    vendor.run(2)
    vendor.expire()
    until(lambda: sum(sizes(vendor)) == 10)
    for batch in list(vendor.batches.values()):
        vendor.stop(batch)
    (cause,) = shop.settle(plan).failures
    assert (cause.count, cause.problem.code, vendor.charges) == (4, "STOPPED_AT_VENDOR", 2)


def test_a_row_that_is_cancelled_during_the_upload_is_not_bought(shop, vendor):
    upload = vendor.hold("other")
    plan = shop.batch(ROWS, economy=True)
    assert upload.reached.wait(30)
    shop.client.cancel(jobs(shop)["fox 3"].id)
    upload.release()
    assert shop.settle(plan).states == {"completed": 5, "cancelled": 1}
    assert sizes(vendor) == [5] and "fox 3" not in shop.prompts
    until(lambda: not vendor.uploads)


def test_going_direct_buys_only_what_is_not_at_the_vendor(shop, vendor):
    vendor.seconds, vendor.queue_lines = NEVER, 3
    plan = shop.batch(ROWS, economy=True)
    at_vendor(shop, 3)
    shop.client.pause(plan.name)
    until(lambda: status(shop).states == {"delayed": 3, "pending": 3})
    assert shop.client.rerun(plan.name, economy=False).price.paid == 3
    until(lambda: status(shop).states == {"delayed": 3, "completed": 3})
    vendor.finish()
    assert shop.settle(plan).states == {"completed": 6}
    assert sorted(shop.prompts) == ROWS


def test_a_redo_takes_its_batchs_route_unless_told(shop, vendor):
    plan, _ = shop.run_batch(ROWS[:2], economy=True)
    shop.client.reject(shop.files)
    quote, direct = (shop.client.quote_redo(plan.name, economy=route) for route in (None, False))
    assert (quote.price, direct.price) == (quote.routes.economy, quote.routes.direct)
    taken = shop.client.wait_many(shop.client.redo(quote).ids, 60)
    assert ([job.take for job in taken], sizes(vendor)) == ([2, 2], [2, 2])


def test_a_batch_that_gives_nothing_for_its_money_pauses(shop, vendor):
    vendor.fate = lambda line: "broken"
    shop.batch([f"owl {number}" for number in range(10)], economy=True)
    assert until(lambda: shop.pauses) == ["REPEATED_NO_IMAGE"]


def test_kills_at_each_step_lose_nothing_and_buy_once(daemon, vendor, tmp_path):
    shop = Shop(daemon, vendor, tmp_path)
    holds = [vendor.hold(step) for step in ("other", "submit", "download")]
    vendor.inject("poll", Refuse(Reply(b"Bad gateway", 502)))
    plan = shop.batch(ROWS, economy=True)
    for hold in holds:
        assert hold.reached.wait(60)
        daemon.restart()
    assert shop.settle(plan).states == {"completed": 6}
    assert (sizes(vendor), spent(shop)) == ([6], vendor.takings)


def test_the_terminal_shows_both_prices_and_what_waits_at_the_vendor(shop, vendor):
    vendor.seconds = NEVER
    (rows := shop.folder / "rows.txt").write_text("\n".join(ROWS))
    words = "batch", rows, "-m", shop.model, "--name", f"{shop.name}-batch", "-o", shop.out, "--economy"
    with Terminal(shop.daemon, *words) as terminal:
        terminal.expect("due within 24 hours of being sent.")
        terminal.expect("Buy them?")
        terminal.type("y\n")
        terminal.expect("At the vendor: 6 pictures since ")
        vendor.finish()
        assert terminal.wait() == 0
    assert len(shop.files) == 6


@pytest.mark.parametrize(
    ("simulator", "end"), [(GeminiBatchSimulator, None), (OpenAIBatchSimulator, "PICTURE_MISSING")]
)
def test_a_picture_that_was_deleted_here_is_fetched_again_while_the_vendor_has_it(open_shop, simulator, end):
    with simulator() as vendor:
        shop = open_shop(vendor)
        shop.run_batch([f"a fox for {shop.name}"], economy=True)
        (job,) = jobs(shop).values()
        trackers = {"type": "painting.track", "state": ["pending", "delayed", "running"]}
        until(lambda: all(other.created_at < job.created_at for other in shop.client.jobs(**trackers)))
        for file in (*shop.files, *shop.daemon.paths.files.glob(f"{job.files[0].sha256}.*")):
            file.unlink()
        job = shop.recover(job)
        assert (job.error and job.error.code, job.billed, len(shop.files)) == (end, "yes", int(not end))
        assert vendor.charges == 1

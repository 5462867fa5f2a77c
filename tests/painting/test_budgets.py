"""Budgets follow the work, and approvals are amounts."""

import shutil

import pytest

from paintonce import BadInput
from paintonce.testing import Daemon
from tests.painting.conftest import Shop
from tests.painting.test_batches import priced
from tests.simulators.bfl import BflSimulator


def run(shop, name, word, skus=range(4), folder="shots", **options):
    rows = [{"sku": sku, "prompt": f"{word} {sku}"} for sku in skus]
    out = shop.out / folder / options.pop("file", "{sku}.png")
    return shop.run_batch(rows, name=f"{shop.name}-{name}", out=out, **options)


def figures(report):
    return [(str(each.limit), str(each.spent), str(each.left)) for each in report.balances]


@pytest.mark.parametrize("file", ["{sku}.png", "{sku}.jpg", "{sku}"])
def test_new_wording_for_the_same_files_continues_the_budget(direct, file):
    run(priced(direct, "1 USD"), "monday", "red", budget=["5 USD"])
    plan, status = run(direct, "tuesday", "blue", file=file)
    assert figures(plan) == [("5.00 USD", "4.00 USD", "1.00 USD")]
    assert "continues earlier work" in " ".join(plan.notes)
    assert (status.stalled, direct.vendor.charges) == (True, 5)


def test_a_file_keeps_its_budget_after_its_row_has_left_the_sheet(direct):
    run(priced(direct, "1 USD"), "all", "red", budget=["4 USD"])
    run(direct, "all", "red", [0])
    assert run(direct, "fixes", "blue", [2, 3])[1].stalled
    assert run(direct, "other", "blue", [8, 9])[1].finished
    assert direct.vendor.charges == 6


def test_a_finished_sheet_that_is_renamed_and_extended_keeps_its_budget(direct):
    (old := direct.folder / "a.txt").write_text("")
    run(priced(direct, "1 USD"), "a", "red", budget=["5 USD"], source=old)
    new = old.rename(direct.folder / "b.txt")
    assert run(direct, "b", "red", range(8), folder="elsewhere", source=new)[1].stalled
    assert direct.vendor.charges == 5


def test_everything_shows_the_same_figures_and_resume_says_that_it_cannot_help(direct):
    plan, _ = run(priced(direct, "1 USD"), "a", "red", budget=["2.50 USD"])
    (direct.folder / "a.txt").write_text("red 9\n")
    page = direct.folder / "sheet.html"
    direct.cli("sheet", plan.name, "-o", page)
    again = direct.cli("batch", direct.folder / "a.txt", "--name", plan.name, "-m", direct.model, "--dry-run")
    status, resumed = direct.cli("status", plan.name), direct.cli("resume", plan.name)
    for shown in page.read_text(), again.stdout, status.stdout, resumed.stderr:
        assert "2.50 USD (2.00 USD spent or reserved, 0.50 USD left)" in shown
    assert (resumed.returncode, "cannot help" in resumed.stderr, direct.vendor.charges) == (3, True, 2)


def test_a_changed_limit_is_named_and_holds_for_all_who_share_it(direct):
    first, _ = run(priced(direct, "1 USD"), "a", "red", budget=["2 USD"])
    plan, _ = run(direct, "b", "blue", [0], budget=["4 USD"])
    assert "--budget changes the limit from 2.00 USD to 4.00 USD." in plan.notes
    assert (figures(direct.settle(first)), direct.vendor.charges) == (
        [("4.00 USD", "4.00 USD", "0.00 USD")],
        4,
    )


def test_a_new_budget_counts_from_nothing_and_leaves_the_old_batch_held(direct):
    first, _ = run(priced(direct, "1 USD"), "a", "red", budget=["2 USD"])
    for options, charges in (
        ({"new_budget": True}, 4),
        ({}, 4),
        ({"new_budget": True, "budget": ["1 USD"]}, 5),
    ):
        assert run(direct, "b", "blue", **options)[1].stalled
        assert (direct.settle(first).stalled, direct.vendor.charges) == (True, charges)
    with pytest.raises(BadInput, match="no budget to start afresh"):
        run(direct, "c", "green", folder="other", new_budget=True)


def test_a_budget_outlives_one_of_its_batches_and_ends_with_the_last(direct):
    first, _ = run(priced(direct, "1 USD"), "a", "red", budget=["6 USD"])
    second, _ = run(direct, "b", "blue", [0])
    direct.client.remove(batch=first.name)
    assert figures(direct.settle(second)) == [("6.00 USD", "5.00 USD", "1.00 USD")]
    direct.client.remove(batch=second.name)
    shutil.rmtree(direct.out)
    _, status = run(direct, "a", "green", budget=["4 USD"])
    assert (status.finished, [line.charges for line in status.spent]) == (True, [4])


def test_resubmitting_by_id_spends_from_the_budget_of_the_batch_that_wants_it(direct):
    priced(direct, "1 USD").vendor.failing = True
    first, _ = run(direct, "a", "red", [0])
    second, _ = run(direct, "b", "red", [0], folder="other", budget=["1 USD"])
    (job,) = direct.client.resubmit(direct.client.quote_resubmit(batch=first.name).ids).jobs
    assert (direct.wait(job).paused.code, direct.settle(second).stalled) == ("BUDGET_REACHED", True)


@pytest.mark.parametrize("price", ["1.01 USD", "0.01 EUR"])
def test_a_raised_price_pauses_a_batch_until_a_run_has_shown_it(direct, price):
    priced(direct, "1 USD").client.pause(direct.name)
    plan = direct.batch("ab")
    priced(direct, price).client.resume(direct.name)
    for _ in range(2):
        assert [reason.code for reason in direct.settle(plan).paused] == ["PRICE_RAISED"]
        assert direct.client.resume(plan.name) == []
    with pytest.raises(BadInput, match="price has risen"):
        direct.batch("ab", approved=2, approved_price=plan.price)
    assert direct.vendor.charges == 0
    assert direct.run_batch("ab")[1].states == {"completed": 2}


def test_a_lower_price_needs_no_approval_and_a_single_painting_fails_on_a_higher_one(direct):
    priced(direct, "1 USD").client.pause(direct.name)
    dear = direct.start("dear")
    cheap = priced(direct, "0.10 USD").start("cheap")
    priced(direct, "0.50 USD").client.resume(direct.name)
    assert (direct.wait(dear).state, direct.wait(cheap).error.code) == ("completed", "PRICE_RAISED")
    quote = direct.client.quote_resubmit([cheap.id])
    with pytest.raises(BadInput, match="price has risen"):
        priced(direct, "0.60 USD").client.resubmit(quote.ids, approved_price=quote.price)
    assert direct.wait(direct.client.resubmit(quote.ids).jobs[0]).state == "completed"
    assert direct.prompts == ["dear", "cheap"]


def test_an_overrun_is_measured_against_the_list_and_forgotten_with_it(open_shop):
    with BflSimulator() as vendor:
        shop = priced(open_shop(vendor), "0.01 USD")
        for vendor.credits in 2, 4:
            shop.paint()
        assert str(shop.client.estimate("a", model=shop.model).price.worst[0]) == "0.04 USD"
        priced(shop, "0.04 USD")
        assert str(shop.client.estimate("a", model=shop.model).price.worst[0]) == "0.04 USD"


def test_the_day_is_the_same_in_whichever_zone_the_daemon_was_started(tmp_path, direct_vendor):
    with Daemon(tmp_path) as daemon:
        shop = Shop(daemon, direct_vendor, tmp_path)
        for daemon.environ["TZ"] in "AAA+12", "BBB-12":
            daemon.restart()
            shop.paint()
        assert [line.charges for line in daemon.client.spend(by=["day"])] == [2]

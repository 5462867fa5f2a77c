"""A stop reaches a batch from the moment that it is asked for, and no other batch's rows."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from paintonce import BadInput
from paintonce.ipc.batches import BATCH_PROGRESS, Ticket
from paintonce.testing import until
from tests.painting.conftest import Shop
from tests.terminal import Terminal

MANY = [str(number) for number in range(4000)]
STOPS = {
    "cancel": lambda shop, name: shop.client.cancel_many(batch=name),
    "cancel the provider": lambda shop, name: shop.client.cancel_many(queue=shop.name),
    "pause": lambda shop, name: shop.client.pause(name),
}


def step_of(shop):
    return shop.client.call(BATCH_PROGRESS, Ticket(ticket=shop.name)).step


@pytest.mark.parametrize("stop", STOPS)
@pytest.mark.parametrize("step", ["", "writing rows"])
def test_a_stop_during_admission_holds(direct, stop, step):
    name = f"{direct.name}-batch"
    # With the provider paused, a run that wins the race has sent nothing either.
    direct.client.pause(direct.name)
    with ThreadPoolExecutor(1) as aside:
        admitting = aside.submit(direct.batch, MANY, ticket=direct.name)
        until(lambda: admitting.done() or ((now := step_of(direct)) and now.startswith(step)))
        STOPS[stop](direct, name)
        direct.client.resume(direct.name)
        assert not admitting.exception() or admitting.exception().code == "BATCH_STOPPED"
    if admitting.exception():
        with pytest.raises(BadInput, match="was stopped"):
            direct.batch("ab", ticket=direct.name)
    assert direct.paint("later").state == "completed"
    assert all(job.paused for job in direct.client.jobs(batch=name, state="pending", limit=5))
    assert direct.prompts == ["later"]


def test_a_call_that_is_repeated_after_a_cancel_buys_nothing(direct):
    direct.client.pause(direct.name)
    direct.client.cancel_many(batch=direct.batch("ab", ticket=direct.name).name)
    direct.client.resume(direct.name)
    assert direct.run_batch("ab", ticket=direct.name)[1].states == {"cancelled": 2}


def test_ctrl_c_during_a_long_admission_shows_progress_and_leaves_nothing_to_spend(direct):
    (sheet := direct.folder / "many.txt").write_text("".join(f"{number}\n" for number in range(100_000)))
    words = "batch", sheet, "-m", direct.model, "--name", direct.name + "-many", "-o", direct.out, "--yes"
    with Terminal(direct.daemon, *words) as terminal:
        terminal.expect("checking rows")
        terminal.type("\x03")
        assert (terminal.wait(), "This run buys nothing" in terminal.screen) == (130, True)
    until(lambda: direct.name + "-many" not in direct.client.batch_names())
    assert (direct.client.jobs(queue=direct.name), direct.vendor.calls) == ([], [])


def overlapping(shop):
    shop.client.pause(shop.name)
    first = shop.batch("abc", name=f"{shop.name}-first", out=shop.out / "first")
    return first, shop.batch("bcd", name=f"{shop.name}-second", out=shop.out / "second")


@pytest.mark.parametrize(("cancelled", "bought"), [([0], "bcd"), ([1], "abc"), ([0, 0, 1], ""), ([1, 0], "")])
def test_cancelling_a_batch_leaves_the_rows_that_another_wants(direct, cancelled, bought):
    plans = overlapping(direct)
    notes = [direct.client.cancel_many(batch=plans[which].name).skipped for which in cancelled]
    assert "wants 2 of these pictures too" in notes[0][0].message
    direct.client.resume(direct.name)
    assert all(direct.settle(plan).finished for plan in plans)
    assert sorted(direct.prompts) == list(bought)


def test_rows_that_leave_one_sheet_stay_in_the_other(direct):
    first, second = overlapping(direct)
    assert direct.batch("e", name=second.name, out=direct.out / "second").dropped == 1
    direct.client.resume(direct.name)
    assert direct.settle(first).states == {"completed": 3}
    assert direct.settle(second).finished
    assert sorted(direct.prompts) == list("abce")


@pytest.mark.parametrize("cancelled", ["old", "new"])
def test_a_renamed_batch_stops_under_either_name(direct, cancelled):
    direct.client.pause(direct.name)
    plans = {name: direct.batch("abc", name=f"{direct.name}-{name}") for name in ("old", "new")}
    assert direct.client.cancel_many(batch=plans[cancelled].name).count == 3


def test_a_plan_says_that_another_batch_will_buy_other_pictures_for_its_files(direct):
    direct.client.pause(direct.name)
    old = direct.batch("abc", out=direct.out / "{row}.png")
    plan = direct.batch("aby", name=f"{direct.name}-new", out=direct.out / "{row}.png", dry_run=True)
    assert (
        f"The batch {old.name} has other pictures queued or at the vendor for 1 of these files"
        in " ".join(plan.notes)
    )


def test_a_paused_batch_holds_the_rows_that_it_shares(direct):
    first, second = overlapping(direct)
    for plan in first, second:
        direct.client.pause(plan.name)
    for name in direct.name, second.name:
        direct.client.resume(name)
    assert (direct.settle(second).stalled, direct.prompts) == (True, ["d"])


def test_a_name_that_is_both_a_provider_and_a_batch_is_refused(direct):
    direct.run_batch("a", name=direct.name)
    for verb in "pause", "cancel":
        refused = direct.cli(verb, direct.name)
        assert (refused.returncode, "--provider or --batch" in refused.stderr) == (2, True)
    with pytest.raises(BadInput, match="both a provider and a batch"):
        direct.client.resume(direct.name)
    assert f"resume --provider {direct.name}" in direct.cli("pause", "--provider", direct.name).stdout
    assert direct.paint().paused.code == "PAUSED"


def test_a_backup_of_an_idle_daemon_buys_nothing_until_the_user_has_been_told(
    daemon, direct_vendor, tmp_path
):
    shop = Shop(daemon, direct_vendor, tmp_path)
    daemon.client.backup(tmp_path / "saved")
    daemon.kill()
    shutil.rmtree(daemon.paths.data)
    shutil.copytree(tmp_path / "saved", daemon.paths.data)
    daemon.use(direct_vendor, shop.name)
    daemon.start()
    plan, status = shop.run_batch("ab")
    assert "restored from a backup" in " ".join(plan.notes)
    assert (status.stalled, daemon.client.resume(plan.name), direct_vendor.charges) == (True, [], 0)
    assert shop.paint(model="sketch", size="64x64").state == "completed"
    with Terminal(daemon, "resume") as terminal:
        terminal.expect("would be bought again")
        terminal.expect("Go on buying?")
        terminal.type("y\n")
        assert terminal.wait() == 0
    assert shop.settle(plan).states == {"completed": 2}

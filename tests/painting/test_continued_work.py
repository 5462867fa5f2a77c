"""Budgets and pictures stay with the work through renames, sheets of fixes, samples and late answers."""

from paintonce.ipc.jobs import UNFINISHED
from paintonce.testing import Drop, Refuse, Reply, until
from tests.painting import test_budgets
from tests.painting.conftest import Shop
from tests.painting.test_batches import priced, snapshot
from tests.painting.test_takes import redone, run
from tests.simulators.fal import FalSimulator


def rows(word, skus):
    return [{"sku": sku, "prompt": f"{word} {sku}"} for sku in skus]


def test_new_budget_on_a_sheet_of_fixes_leaves_the_main_sheets_work_limited(direct):
    priced(direct, "1 USD")
    assert test_budgets.run(direct, "main", "red", range(8), budget=["2 USD"])[1].stalled
    test_budgets.run(direct, "fixes", "blue", [0], new_budget=True, budget=["1 USD"])
    assert direct.vendor.charges == 3
    plan, _ = test_budgets.run(direct, "next-week", "red", range(2, 8))
    assert (direct.vendor.charges, bool(plan.balances)) == (3, True)


def test_a_budget_given_later_covers_a_redo_by_file(direct):
    first = run(priced(direct, "1 USD"))
    run(direct, name=f"{direct.name}-subset", skus="a")
    direct.settle(direct.client.rerun(first.name, budget=["2 USD"]))
    redone(direct, [direct.out / "a.png"])
    assert direct.vendor.charges == 2


def test_a_first_budget_counts_every_take_of_its_pictures(direct):
    run(priced(direct, "1 USD"), skus="a")
    redone(direct, direct.files)
    plan = run(direct, skus="abc", name=f"{direct.name}-renamed", budget=["3 USD"])
    assert (str(plan.balances[0].spent), direct.vendor.charges) == ("2.00 USD", 3)


def with_failed_redo_and_new_name(shop):
    old = run(priced(shop, "1 USD"), skus="a", budget=["2 USD"])
    shop.vendor.inject("submit", Drop())
    (failed,) = redone(shop, shop.files)
    assert failed.billed == "maybe"
    return old, failed, run(shop, skus="a", name=f"{shop.name}-renamed")


def test_resubmit_of_a_redo_stays_within_the_budget_after_a_rename(direct):
    old, failed, _ = with_failed_redo_and_new_name(direct)
    direct.client.remove(batch=old.name)
    direct.wait(direct.client.resubmit([failed.id]).jobs[0])
    assert direct.vendor.charges <= 2
    assert direct.latest(failed).state == "pending"


def test_resubmit_by_batch_takes_a_redo_from_before_a_rename(direct):
    _, _, new = with_failed_redo_and_new_name(direct)
    ids = direct.client.quote_resubmit(batch=new.name).ids
    assert ids
    assert [each.message for each in direct.client.resubmit(ids, batch=new.name).skipped] == []


def test_a_rerun_leaves_a_fix_whose_sheet_has_been_used_for_other_fixes(direct):
    plan = run(direct)
    run(direct, "no hands", "a", name=f"{direct.name}-fix")
    run(direct, "no hands", "b", name=f"{direct.name}-fix")
    fixed = snapshot(direct)
    direct.settle(direct.client.rerun(plan.name))
    assert [name for name, data in snapshot(direct).items() if data != fixed[name]] == []


def test_a_row_gets_its_earlier_picture_back_after_its_batch_was_renamed_and_removed(direct):
    run(direct, skus="a")
    first, old = snapshot(direct), run(direct, "jug", "a")
    name = run(direct, "jug", "a", name=f"{direct.name}-renamed").name
    run(direct, skus="a", name=f"{direct.name}-spare", out=direct.folder / "spare")
    direct.client.remove(batch=old.name)
    run(direct, skus="a", name=name)
    assert (snapshot(direct), direct.vendor.charges) == (first, 2)


def test_a_row_that_is_put_back_while_its_request_is_out_is_delivered(direct):
    out, held = direct.out / "{sku}.png", direct.vendor.hold("submit")
    direct.batch(rows("mug", "a"), out=out)
    assert held.reached.wait(20)
    direct.batch(rows("mug", "b"), out=out)
    plan = direct.batch(rows("mug", "ab"), out=out)
    held.release()
    assert (direct.settle(plan).states, sorted(snapshot(direct))) == ({"completed": 2}, ["a.png", "b.png"])


def test_rows_outside_a_sample_keep_their_verdicts_with_the_default_file_names(direct):
    skus = [{"sku": sku} for sku in "abc"]
    plan, _ = direct.run_batch(skus, prompt="mug {sku}")
    direct.client.reject(direct.files[0])
    direct.run_batch(skus, prompt="jug {sku}", sample=1)
    cells = direct.client.batch_results(plan.name)[1]
    assert (len(cells), [cell.job.verdict for cell in cells].count("rejected")) == (3, 1)


def test_rows_outside_a_sample_get_the_pictures_that_were_paid_for(tasks):
    tasks.vendor.seconds, tasks.vendor.waiting = 3600, "RUNNING"
    out = tasks.out / "{sku}.png"
    plan = tasks.batch(rows("mug", "abc"), out=out)
    until(lambda: all(job.task_id for job in tasks.client.jobs(batch=plan.name)))
    tasks.batch(rows("jug", "abc"), out=out, sample=1)
    tasks.vendor.finish()
    until(lambda: not tasks.client.jobs(queue=tasks.name, state=UNFINISHED))
    assert (tasks.vendor.charges, sorted(snapshot(tasks))) == (4, ["a.png", "b.png", "c.png"])


def unlisted(vendor):
    vendor.inject("submit", Drop())
    vendor.chaos = lambda call: Refuse(Reply({"items": []})) if "by-endpoint" in call.path else None


def collected(shop):
    until(lambda: shop.client.jobs(type="painting.collect", state=UNFINISHED))
    shop.vendor.chaos = lambda call: None
    until(lambda: not shop.client.jobs(type="painting.collect", state=UNFINISHED))


def test_a_picture_found_while_its_resubmit_waits_for_the_budget_is_delivered(daemon, tmp_path):
    with FalSimulator() as vendor:
        shop = priced(Shop(daemon, vendor, tmp_path), "1 USD")
        unlisted(vendor)
        plan, _ = shop.run_batch(["fox"], budget=["1 USD"])
        (job,) = shop.client.resubmit(shop.client.quote_resubmit(batch=plan.name).ids).jobs
        assert shop.wait(job).paused.code == "BUDGET_REACHED"
        collected(shop)
        assert shop.latest(job).files
        shop.client.recover([job.id])
        status = shop.settle(plan)
        assert (status.states, len(shop.files)) == ({"completed": 1}, 1)


def test_a_job_ends_as_the_task_did_that_its_collector_found(daemon, tmp_path):
    with FalSimulator() as vendor:
        shop = Shop(daemon, vendor, tmp_path)
        vendor.failing = True
        usual = shop.paint("owl")
        unlisted(vendor)
        job = shop.paint()
        assert job.error.code == "SUBMIT_UNCONFIRMED"
        collected(shop)
        now = shop.wait(shop.latest(job))
        assert now.error.code == usual.error.code, (now.billed, now.task_id, now.error)


def test_a_row_that_is_changed_back_gets_its_picture_as_the_plan_says(direct):
    run(direct, skus="a")
    first = snapshot(direct)["a.png"]
    run(direct, "jug", "a", name=f"{direct.name}-fix")
    run(direct, "jug", "b", name=f"{direct.name}-fix")
    run(direct, "jug", "a")  # the main sheet takes over the fix's wording
    plan = run(direct, skus="a")  # and goes back
    assert (plan.redeliver, plan.yielded, snapshot(direct)["a.png"] == first) == (1, 0, True)


def test_resubmit_of_a_passed_over_redo_fits_the_budget_of_its_file(direct):
    first = run(priced(direct, "1 USD"))
    run(direct, name=f"{direct.name}-subset", skus="a")
    direct.vendor.inject("submit", Drop())
    (failed,) = redone(direct, [direct.out / "a.png"])
    direct.settle(direct.client.rerun(first.name, budget=["3 USD"]))
    direct.client.keep(direct.out / "a.png")
    direct.wait(direct.client.resubmit([failed.id]).jobs[0])
    assert direct.vendor.charges == 3

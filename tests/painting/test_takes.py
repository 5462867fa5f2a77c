"""A picture has takes, one of which is chosen. Judging is free, and a redo buys once."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from paintonce import BadInput
from paintonce.testing import Drop, Refuse, Replace
from tests.painting.conftest import inline, picture
from tests.painting.test_batches import priced, snapshot
from tests.simulators.bfl import BflSimulator


def run(shop, word="mug", skus="ab", **options):
    rows = [{"sku": sku, "prompt": f"{word} {sku}"} for sku in skus]
    return shop.run_batch(rows, **{"out": shop.out / "{sku}.png"} | options)[0]


def redone(shop, *what, **options):
    return shop.client.wait_many(shop.client.redo(*what, **options).ids, 60, until_paused=True)


def takes_of(shop, plan):
    cells = shop.client.batch_results(plan.name)[1]
    return [(cell.job.take, [take.verdict for take in cell.takes]) for cell in cells]


def test_a_quote_buys_once_however_often_it_is_confirmed(direct):
    plan = run(direct)
    direct.client.reject([direct.out / "a.png", direct.out / "b.png"])
    quote = direct.client.quote_redo(plan.name, add="on white")
    with ThreadPoolExecutor(4) as tabs:
        confirmed = list(tabs.map(direct.client.redo, [quote] * 4))
    direct.settle(plan)
    confirmed.append(direct.client.redo(quote))
    assert len({tuple(each.ids) for each in confirmed}) == 1
    assert sorted(direct.prompts) == ["mug a", "mug a on white", "mug b", "mug b on white"]
    assert takes_of(direct, plan) == [(2, ["rejected", None])] * 2


def test_the_chosen_take_outlives_a_rename_a_new_folder_and_a_sweep(direct):
    run(direct)
    first = snapshot(direct)
    redone(direct, [direct.out / "a.png", direct.out / "b.png"])
    second = snapshot(direct)
    direct.client.keep(direct.out / "b.png", take=1)
    picks = {"a.png": second["a.png"], "b.png": first["b.png"]}
    assert snapshot(direct) == picks != second
    old = run(direct)
    direct.out = direct.folder / "elsewhere"
    renamed = run(direct, name=f"{direct.name}-renamed")
    direct.client.remove(batch=old.name)
    direct.client.gc(now=True)
    assert (snapshot(direct), direct.vendor.charges) == (picks, 4)
    assert direct.client.keep(direct.out / "a.png", take=1)[0].take == 1
    assert snapshot(direct) == first
    direct.client.remove(batch=renamed.name)
    assert direct.client.jobs(queue=direct.name) == []


def test_a_rerun_leaves_a_newer_picture_of_another_batch_and_keep_does_not(direct):
    plan = run(direct)
    original, job = snapshot(direct), direct.client.trace(direct.out / "a.png")
    run(direct, "no hands", "a", name=f"{direct.name}-fix")
    fixed = snapshot(direct)
    assert (run(direct).yielded, snapshot(direct)) == (1, fixed)
    direct.client.keep(job.id)
    assert (run(direct, "no hands", "a", name=f"{direct.name}-fix").yielded, snapshot(direct)) == (
        1,
        original,
    )
    assert direct.client.rerun(plan.name, dry_run=True).yielded == 0


def test_a_changed_row_takes_the_file_and_the_plan_counts_the_kept_picture(direct):
    run(direct)
    before = snapshot(direct)
    direct.client.keep(direct.out / "a.png")
    assert run(direct, "jug").replaces_kept == 1
    assert snapshot(direct)["a.png"] != before["a.png"]
    run(direct)
    assert (snapshot(direct), direct.client.trace(direct.out / "a.png").verdict) == (before, "kept")


def test_a_redo_spends_from_the_budget_and_a_rerun_does_not_drop_it(direct):
    plan = run(priced(direct, "1 USD"), budget=["3 USD"])
    direct.client.reject(direct.files)
    assert sorted(job.state for job in redone(direct, plan.name)) == ["completed", "pending"]
    assert direct.settle(direct.client.rerun(plan.name, budget=["4 USD"])).states == {"completed": 2}
    assert direct.vendor.charges == 4


def test_a_redo_that_fails_leaves_the_picture_and_one_in_doubt_is_not_bought_again(direct):
    plan = run(direct, skus="a")
    before = snapshot(direct)
    direct.client.reject(direct.files)
    direct.vendor.inject("submit", Refuse(direct.vendor.refusal("blocked")), Drop())
    assert [redone(direct, plan.name)[0].error.code for _ in range(2)] == [
        "CONTENT_BLOCKED",
        "SUBMIT_UNCONFIRMED",
    ]
    assert "may have been paid for" in direct.client.quote_redo(plan.name).skipped[0].message
    assert (direct.settle(direct.client.rerun(plan.name)).states, snapshot(direct)) == ({"failed": 1}, before)
    direct.client.resubmit(direct.client.quote_resubmit(batch=plan.name).ids)
    assert (direct.settle(plan).states, takes_of(direct, plan)[0][0], direct.vendor.charges) == (
        {"completed": 1},
        3,
        3,
    )


def test_a_keep_made_while_a_redo_is_on_its_way_stands(direct):
    plan = run(direct, skus="a")
    before, held = snapshot(direct), direct.vendor.hold("submit")
    (coming,) = direct.client.redo(direct.files).ids
    assert held.reached.wait(30)
    direct.client.keep(direct.files)
    held.release()
    direct.client.wait(coming, 30)
    assert (snapshot(direct), takes_of(direct, plan)) == (before, [(1, ["kept", None])])


def test_only_the_chosen_take_is_in_the_folder_and_a_retouched_one_is_not_redone(direct):
    direct.paint()
    direct.vendor.inject("submit", Replace(inline(picture("JPEG"))))
    redone(direct, direct.files)
    assert [path.suffix for path in direct.files] == [".jpg"]
    direct.files[0].write_bytes(picture("JPEG", colour="blue"))
    assert (
        "not a picture as paintonce delivered it" in direct.client.quote_redo(direct.files).skipped[0].message
    )


def test_a_wrong_name_or_take_changes_nothing(direct):
    plan = run(direct)
    shutil.copy(direct.files[0], moved := direct.folder / "moved.png")
    for pictures, take in ([moved, direct.folder / "unknown.png"], None), ([moved], 2):
        with pytest.raises(BadInput, match="nothing was done"):
            direct.client.reject(pictures, take=take)
    assert direct.client.quote_redo(plan.name).takes == []
    assert direct.client.reject(moved).jobs[0].prompt == "mug a"


def test_repeats_and_redos_get_seeds_of_their_own_and_the_first_repeat_is_the_plain_picture(open_shop):
    with BflSimulator() as vendor:
        shop = open_shop(vendor)
        run(shop, skus="a")
        plan = run(shop, skus="a", repeat=3)
        assert ([path.name for path in shop.files], plan.bought) == (["a-r2.png", "a-r3.png", "a.png"], 1)
        redone(shop, shop.paint(seed=7).id)
        seeds = [sale.request.get("seed") for sale in vendor.sales.values()]
        assert (seeds[0], seeds[3], len(set(seeds))) == (None, 7, 5)
        with pytest.raises(BadInput, match="cannot go with --seeds"):
            run(shop, repeat=2, seeds=[1])

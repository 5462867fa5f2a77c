"""Each row keeps its own picture and verdict while the sheet is sorted, edited, sampled and renamed."""

import pytest

from tests.painting.conftest import picture
from tests.painting.test_batches import priced, snapshot
from tests.painting.test_takes import redone, run


def with_photos(shop):
    for sku, colour in {"a": "red", "b": "blue"}.items():
        (shop.folder / f"{sku}.png").write_bytes(picture(colour=colour))
    return {"out": shop.out / "{sku}.png", "images": [f"{shop.folder}/{{sku}}.png"]}


def same(skus, prompt="mug"):
    return [{"sku": sku, "prompt": prompt} for sku in skus]


def exported(shop, name):
    return {each["sku"]: each for each in shop.client.export(name).records}


def by_sku(shop, name):
    """The bytes that the shop would show for each row after `export --fill`."""
    records = shop.client.export(name, fill="image", url_prefix="/x/").records
    return {r["sku"]: r["image"] and (shop.out / r["image"][3:]).read_bytes() for r in records}


def catalogue(skus):
    return [{"sku": sku, "prompt": f"mug {sku}", "image": ""} for sku in skus]


def test_a_new_out_buys_nothing_for_a_chosen_one_of_identical_rows(direct):
    direct.run_batch(same("ab"), where=["sku=b"], out=direct.out / "try/{sku}.png")
    direct.client.keep(direct.out / "try/b.png")
    direct.run_batch(same("ab"), where=["sku=b"], out=direct.out / "final/{sku}.png")
    assert (direct.vendor.charges, [p.name for p in (direct.out / "final").iterdir()]) == (1, ["b.png"])


def test_a_sampled_identical_row_keeps_its_kept_picture_in_the_full_run(direct):
    direct.run_batch(same("abc"), sample=1, out=direct.out / "try/{sku}.png")
    direct.client.keep(direct.out / "try/b.png")
    plan, _ = direct.run_batch(same("abc"), out=direct.out / "final/{sku}.png")
    assert [sku for sku, r in exported(direct, plan.name).items() if r["verdict"]] == ["b"]


def test_sorting_identical_rows_with_default_names_keeps_their_verdicts(direct):
    plan, _ = direct.run_batch(same("ab"))
    direct.client.keep(exported(direct, plan.name)["b"]["file"])
    direct.run_batch(same("ba"))
    assert exported(direct, plan.name)["b"]["verdict"] == "kept"


def test_removing_an_identical_row_leaves_the_other_its_kept_picture(direct):
    plan, _ = direct.run_batch(same("ab"))
    before = exported(direct, plan.name)
    direct.client.reject(before["a"]["file"])
    direct.client.keep(before["b"]["file"])
    direct.run_batch(same("b"))
    assert exported(direct, plan.name)["b"]["verdict"] == "kept"


def test_a_sorted_and_renamed_sheet_with_row_numbers_gives_each_row_its_picture(direct):
    out = direct.out / "{row}.png"
    old, _ = direct.run_batch(catalogue("ab"), out=out)
    before = by_sku(direct, old.name)
    new, _ = direct.run_batch(catalogue("ba"), out=out, name=f"{direct.name}-week2")
    direct.settle(direct.client.rerun(new.name))
    assert snapshot(direct) == {"1.png": before["b"], "2.png": before["a"]}


def test_a_renamed_sheet_that_swaps_two_mixed_up_prompts_swaps_the_pictures(direct):
    run(direct)
    before = snapshot(direct)
    rows = [{"sku": "a", "prompt": "mug b"}, {"sku": "b", "prompt": "mug a"}]
    direct.run_batch(rows, out=direct.out / "{sku}.png", name=f"{direct.name}-week2")
    assert snapshot(direct) == {"a.png": before["b.png"], "b.png": before["a.png"]}


def test_a_left_out_row_does_not_take_the_picture_of_the_row_that_had_its_number(direct):
    out = direct.out / "{row}.png"
    plan, _ = direct.run_batch(catalogue("abc"), out=out)
    before = by_sku(direct, plan.name)
    direct.run_batch(catalogue("zabc"), out=out, prompt="{prompt} on white", where=["sku=c"])
    after = by_sku(direct, plan.name)
    whose = {sku: [old for old in before if before[old] == after[sku]] for sku in "zab"}
    assert whose == {"z": [], "a": ["a"], "b": ["b"]}


def test_a_row_skipped_for_a_failed_formula_stays_in_the_batch(direct):
    out, rows = direct.out / "{sku}.png", catalogue("ab")
    plan, _ = direct.run_batch(rows, out=out)
    direct.client.keep(direct.out / "a.png")
    rows[0]["prompt"] = "#N/A"
    direct.run_batch(rows, out=out, skip_faults=True)
    assert by_sku(direct, plan.name)["a"]


def test_a_skipped_row_whose_photo_is_gone_stays_when_its_stock_changes(direct):
    options = with_photos(direct)
    plan, _ = direct.run_batch([r | {"stock": "5"} for r in catalogue("ab")], **options)
    (direct.folder / "a.png").unlink()
    direct.run_batch([r | {"stock": "4"} for r in catalogue("ab")], skip_faults=True, **options)
    assert sorted(exported(direct, plan.name)) == ["a", "b"]


def test_keep_holds_against_an_old_sheet_of_fixes_after_a_rename_and_a_new_fit(direct):
    main = run(direct, skus="a")
    job = exported(direct, main.name)["a"]["job"]
    fix = run(direct, "jug", "a", name=f"{direct.name}-fix")
    direct.wait(direct.client.keep(job)[0])
    run(direct, skus="a", name=f"{direct.name}-week2", fit="100x100")
    kept = snapshot(direct)
    direct.settle(direct.client.rerun(fix.name))
    assert snapshot(direct) == kept


def test_keep_holds_for_a_picture_that_is_already_in_its_file(direct):
    main = run(direct, skus="a")
    fix = run(direct, "jug", "a", name=f"{direct.name}-fix")
    (direct.out / "a.png").unlink()
    direct.settle(direct.client.rerun(main.name))
    direct.client.keep(direct.out / "a.png")
    kept = snapshot(direct)
    direct.settle(direct.client.rerun(fix.name))
    assert snapshot(direct) == kept


def test_keep_puts_back_one_of_several_images(direct):
    plan = run(direct, skus="a", n=2)
    before, job = snapshot(direct), exported(direct, plan.name)["a"]["job"]
    direct.paint("fix", out=direct.out / "a-1.png")
    direct.wait(direct.client.keep(job)[0])
    assert snapshot(direct) == before


def test_rm_of_the_chosen_take_falls_back_on_the_kept_one(direct):
    plan = run(direct, skus="a")
    direct.client.keep(direct.files)
    redone(direct, direct.files)
    (third,) = redone(direct, direct.files)
    direct.client.remove([third.id])
    assert exported(direct, plan.name)["a"]["verdict"] == "kept"


def test_a_redo_by_file_spends_from_the_batch_that_has_that_file(direct):
    run(priced(direct, "1 USD"), skus="a", out=direct.out / "{sku}-web.png", budget=["1 USD"])
    run(direct, skus="a", name=f"{direct.name}-print")
    redone(direct, [direct.out / "a-web.png"])
    assert direct.vendor.charges == 1


def test_export_names_the_retouched_file_after_a_new_fit_and_back(direct):
    out = direct.out / "{sku}.png"
    plan, _ = direct.run_batch(catalogue("a"), out=out)
    (direct.out / "a.png").write_bytes(b"retouched")
    direct.run_batch(catalogue("a"), out=out, fit="100x100")
    direct.run_batch(catalogue("a"), out=out)
    assert by_sku(direct, plan.name) == {"a": b"retouched"}


def test_a_take_survives_rm_of_the_first_while_the_row_is_away(direct):
    run(direct, skus="a")
    redone(direct, direct.files)
    (first,) = direct.client.keep(direct.files, take=1)
    direct.wait(first)
    run(direct, skus="b")
    direct.client.remove([first.id])
    (direct.out / "a.png").unlink()
    run(direct, skus="ab")
    assert direct.vendor.charges == 3


def test_removing_last_weeks_batch_spares_a_row_that_was_skipped_once(direct):
    out, rows = direct.out / "{sku}.png", catalogue("ab")
    old, _ = direct.run_batch(rows, out=out)
    new, _ = direct.run_batch(rows, out=out, name=f"{direct.name}-week2")
    direct.client.keep(direct.out / "a.png")
    direct.run_batch([rows[0] | {"prompt": "#N/A"}, rows[1]], out=out, name=new.name, skip_faults=True)
    direct.client.remove(batch=old.name)
    (direct.out / "a.png").unlink()
    direct.run_batch(rows, out=out, name=new.name)
    assert direct.vendor.charges == 2


def test_a_sample_with_repeats_and_a_new_prompt_keeps_left_out_rows(direct):
    plan, _ = direct.run_batch(catalogue("abc"))
    direct.run_batch(catalogue("abc"), prompt="{prompt} on white", repeat=2, sample=1)
    assert sorted(exported(direct, plan.name)) == ["a", "b", "c"]


def sheet(**prompts):
    return [{"sku": sku, "prompt": prompt, "image": ""} for sku, prompt in prompts.items()]


def filled(shop, name):
    return {r["sku"]: r["image"] for r in shop.client.export(name, fill="image", url_prefix="/x/").records}


def verdicts(shop, name):
    return [(r["sku"], r["verdict"]) for r in shop.client.export(name).records if r["verdict"]]


def test_a_kept_fix_stays_when_its_sheet_uses_the_old_prompt_for_another_row(direct):
    out = direct.out / "{sku}.png"
    main, _ = direct.run_batch(sheet(a="red mug"), out=out)
    direct.run_batch(sheet(a="blue mug", b="red mug"), out=out, name=f"{direct.name}-fix")
    direct.client.keep(direct.out / "a.png")
    kept = snapshot(direct)
    direct.settle(direct.client.rerun(main.name))
    assert snapshot(direct) == kept


def test_a_fix_stays_when_its_sheet_also_has_the_old_picture_under_another_name(direct):
    out = direct.out / "{sku}.png"
    main, _ = direct.run_batch(sheet(a="mug"), out=out)
    direct.run_batch(sheet(a="jug", a_old="mug"), out=out, name=f"{direct.name}-fix")
    fixed = snapshot(direct)
    direct.settle(direct.client.rerun(main.name))
    assert snapshot(direct) == fixed


def test_trying_a_fit_on_one_row_leaves_the_others_their_files(direct):
    out, rows = direct.out / "{sku}.png", sheet(a="mug", b="jug")
    plan, _ = direct.run_batch(rows, out=out)
    direct.run_batch(rows, out=direct.folder / "web/{sku}.png", name=f"{direct.name}-web")
    direct.run_batch(rows, out=out, fit="100x100", limit=1)
    assert direct.client.export(plan.name).records[1]["file"] == str(direct.out / "b.png")
    direct.run_batch(
        rows, out=direct.folder / "web/{sku}.png", name=f"{direct.name}-web", fit="50x50", limit=1
    )
    assert direct.client.export(f"{direct.name}-web").records[1]["file"] == str(direct.folder / "web/b.png")
    assert filled(direct, plan.name) == {"a": "/x/a.png", "b": "/x/b.png"}


def test_a_skipped_row_whose_prompt_changed_does_not_buy_its_old_prompt(direct):
    priced(direct, "1 USD")
    options = with_photos(direct)
    direct.run_batch(sheet(a="mug", b="wrong"), budget=["1 USD"], **options)
    assert direct.prompts == ["mug"]
    (direct.folder / "b.png").unlink()
    direct.run_batch(sheet(a="mug", b="right"), budget=["9 USD"], skip_faults=True, **options)
    assert direct.prompts == ["mug"]


@pytest.mark.parametrize("stock", ["4", "5"])
def test_a_queued_row_whose_photo_is_gone_can_be_skipped(direct, stock):
    priced(direct, "1 USD")
    options = with_photos(direct)
    rows = sheet(a="mug", b="jug")
    direct.run_batch([r | {"stock": "5"} for r in rows], budget=["1 USD"], **options)
    (direct.folder / "b.png").unlink()
    direct.run_batch([r | {"stock": stock} for r in rows], budget=["9 USD"], skip_faults=True, **options)
    assert direct.prompts == ["mug", "jug"]


def test_a_row_whose_prompt_was_emptied_and_left_out_is_not_bought(direct):
    priced(direct, "1 USD")
    out = direct.out / "{sku}.png"
    direct.run_batch(sheet(a="mug", b="wrong"), out=out, budget=["1 USD"])
    assert direct.prompts == ["mug"]
    direct.run_batch(sheet(a="mug", b=""), out=out, budget=["9 USD"], where=["prompt!="])
    assert direct.prompts == ["mug"]


def test_an_edited_row_outside_the_sample_stays_with_row_numbers(direct):
    out = direct.out / "{row}.png"
    plan, _ = direct.run_batch(sheet(a="mug", b="jug"), out=out)
    direct.client.keep(direct.out / "2.png")
    direct.run_batch(sheet(a="red mug", b="red jug"), out=out, limit=1)
    assert verdicts(direct, plan.name) == [("b", "kept")]


def test_a_new_prompt_column_tried_on_one_row_leaves_the_others_with_row_numbers(direct):
    out, rows = direct.out / "{row}-{sku}.png", sheet(a="mug", b="jug")
    plan, _ = direct.run_batch(rows, out=out)
    direct.run_batch([r | {"colour": "red"} for r in rows], out=out, prompt="{colour} {prompt}", limit=1)
    assert filled(direct, plan.name)["b"] == "/x/2-b.png"


def test_a_left_out_row_keeps_the_picture_of_the_seed_that_stays(tasks):
    out, rows = tasks.out / "{sku}-{seed}.png", sheet(a="mug", b="jug")
    plan, _ = tasks.run_batch(rows, out=out, seeds=["1", "2"])
    tasks.client.keep(tasks.out / "b-2.png")
    tasks.run_batch(rows, out=out, seeds=["2"], prompt="{prompt} on white", limit=1)
    assert filled(tasks, plan.name)["b"] == "/x/b-2.png"


def test_a_plain_rerun_does_not_swap_two_like_pictures_of_one_row(direct):
    rows = [{"sku": "a", "prompt": "mug", "model": direct.model}]
    plan, _ = direct.run_batch(rows, models=[direct.model, "{model}"])
    before = snapshot(direct)
    assert len(set(before.values())) == 2
    again = direct.client.rerun(plan.name)
    direct.settle(again)
    assert (again.redeliver, snapshot(direct) == before) == (0, True)


def test_a_variant_keeps_its_own_picture_when_its_twin_goes_and_its_stock_changes(direct):
    plan, _ = direct.run_batch([{"stock": "5", "sku": sku, "prompt": "mug"} for sku in "ab"])
    own = exported(direct, plan.name)["b"]["job"]
    direct.client.reject(own)
    direct.run_batch([{"stock": "4", "sku": "b", "prompt": "mug"}])
    assert (verdicts(direct, plan.name), direct.vendor.charges) == ([("b", "rejected")], 2)

"""A sheet is saved under a new name with its rows in another order, so two batches disagree about the files."""

import os
import random
import re
import shlex
import shutil

import pytest

from paintonce import BadInput
from paintonce.testing import until
from tests.painting.test_takes import redone


def week(shop, number, prompts, out="{row}.png", **options):
    rows = [{"sku": sku, "prompt": prompt, "image": ""} for sku, prompt in enumerate(prompts.split(), 1)]
    return shop.batch(rows, out=shop.out / out, name=f"{shop.name}-{number}", **options)


def listed(shop, name, items, **options):
    """Each item is a row, as `sku=prompt` or, in a list that has no ids, as its prompt."""
    columns = ("sku", "prompt") if "=" in items else ("prompt",)
    rows = [dict(zip(columns, item.split("="), strict=True)) for item in items.split()]
    return shop.batch(rows, name=f"{shop.name}-{name}", **{"out": shop.out / "{row}.png"} | options)


def shown(shop):
    """The prompt of the picture in each file, once every job has ended."""
    until(lambda: all(job.finished for job in shop.client.jobs(queue=shop.name)))
    return " ".join(shop.client.trace(file).prompt for file in shop.files)


@pytest.mark.parametrize("out", ["{row}.png", "{sku}"])
@pytest.mark.parametrize("later", ["owl cat dog", "dog cat", "owl cat", "dog owl"])
def test_the_later_sheet_keeps_its_files_through_redos_fits_and_reruns(direct, later, out):
    first = week(direct, 1, "cat dog", out)
    direct.settle(first)
    second = week(direct, 2, later, out)
    assert shown(direct) == later
    redone(direct, direct.files)
    assert shown(direct) == later
    for file in direct.files:
        direct.client.keep(file, take=1)
    assert shown(direct) == later
    week(direct, 2, later, out, fit="50x50")
    assert shown(direct) == later
    shutil.rmtree(direct.out)
    direct.client.rerun(second.name)
    assert shown(direct) == later
    assert (direct.client.rerun(first.name).yielded, shown(direct)) == (2, later)


@pytest.mark.parametrize("later", ["owl cat dog", "dog cat", "owl cat"])
def test_pictures_that_were_on_their_way_land_as_the_later_sheet_wants(tasks, later):
    tasks.vendor.seconds, tasks.vendor.waiting = 3600, "RUNNING"
    week(tasks, 1, "cat dog")
    until(lambda: tasks.vendor.charges == 2)
    week(tasks, 2, later)
    until(lambda: tasks.vendor.charges == len({"cat", "dog", *later.split()}))
    tasks.vendor.finish()
    assert shown(tasks) == later


def test_the_earlier_sheet_gets_its_files_back_by_keep_or_once_they_are_gone(direct):
    first = week(direct, 1, "cat dog")
    direct.settle(first)
    second = week(direct, 2, "dog cat")
    direct.settle(second)
    for command in re.findall("`paintonce (keep .*?)`", " ".join(direct.client.rerun(first.name).notes)):
        assert direct.cli(*shlex.split(command)).returncode == 0
    assert shown(direct) == "cat dog"
    for plan, order in (second, "dog cat"), (first, "cat dog"), (second, "dog cat"):
        shutil.rmtree(direct.out)
        direct.client.rerun(plan.name)
        assert shown(direct) == order
    direct.client.remove(batch=second.name)
    direct.client.rerun(first.name)
    assert (shown(direct), direct.vendor.charges) == ("cat dog", 2)


@pytest.mark.parametrize("out", ["{row}.png", "{ROW:03}.png"])
def test_a_row_is_not_filled_with_what_another_sheet_has_under_its_number(direct, out):
    first = week(direct, 1, "cat dog", out)
    direct.settle(first)
    direct.settle(week(direct, 2, "owl dog", out))
    records = direct.client.export(first.name, fill="image", url_prefix="/").records
    assert [each["image"] for each in records] == ["", f"/{direct.files[1].name}"]


def test_a_skipped_row_gives_up_a_numbered_file_to_the_row_that_moves_there(direct):
    for prompts in "cat dog fox", "cat #N/A fox", "owl cat #N/A fox":
        plan = week(direct, 1, prompts, skip_faults=True)
        direct.settle(plan)
    assert all("#N/A" in fault for fault in plan.faults)
    records = direct.client.export(plan.name).records
    assert [each["prompt"] for each in records] == ["owl", "cat", "fox"]
    assert [direct.client.trace(each["file"]).prompt for each in records] == ["owl", "cat", "fox"]


@pytest.mark.parametrize(
    "weeks",
    [
        ("cat dog", "owl cat", "cat dog"),
        ("cat dog fox", "cat fox", "cat dog fox"),
        ("a=cat b=dog c=fox", "a=cat c=fox d=owl", "a=cat b=dog"),
        ("a=cat b=dog", "c=owl d=emu", "a=cat b=dog"),
    ],
)
def test_a_row_that_comes_back_gets_its_own_picture(direct, weeks):
    for number, prompts in enumerate(weeks):
        listed(direct, number, prompts)
        assert shown(direct).startswith(re.sub(".=", "", prompts))


@pytest.mark.parametrize("seed", range(int(os.environ.get("SHEETS", 3))))
def test_numbered_files_always_follow_the_latest_sheet(direct, seed):
    chance, names = random.Random(seed), []
    for number in range(4):
        prompts = " ".join(chance.sample(["cat", "dog", "fox", "owl", "emu"], 3))
        items = " ".join(f"{prompt.upper()}={prompt}" for prompt in prompts.split())
        names.append(listed(direct, number, items).name)
        for _ in range(3):
            assert shown(direct) == prompts
            file = chance.choice(direct.files)
            match chance.choice(["redo", "redo and rm", "rerun", "fit", "restore"]):
                case "redo":
                    redone(direct, [file])
                case "redo and rm":
                    old = direct.client.trace(file).id
                    redone(direct, [file])
                    direct.client.remove([old])
                case "rerun":
                    direct.client.rerun(chance.choice(names))
                case "fit":
                    listed(direct, number, items, fit=f"{chance.randint(40, 60)}x50")
                case "restore":
                    shutil.rmtree(direct.out)
                    direct.client.rerun(names[-1])
        assert shown(direct) == prompts


def test_a_fix_of_the_same_numbered_row_outlives_next_weeks_sheet(direct):
    direct.settle(week(direct, 1, "cat dog"))
    direct.settle(week(direct, "fix", "cat dog", prompt="red-{prompt}", where=["sku=2"]))
    assert (week(direct, 2, "cat dog").yielded, shown(direct)) == (1, "cat red-dog")


@pytest.mark.parametrize("arrived", [True, False])
@pytest.mark.parametrize(
    ("sheet", "out"),
    [("cat dog", "{row}.png"), ("a=cat b=dog", "{row}.png"), ("a=cat b=dog", "{row}-{sku}.png")],
)
def test_a_fix_in_an_edited_copy_outlives_next_weeks_sheet(tasks, sheet, out, arrived):
    tasks.settle(listed(tasks, 1, sheet, out=tasks.out / out))
    tasks.vendor.seconds, tasks.vendor.waiting = 3600, "RUNNING"
    fix = listed(tasks, "fix", sheet.replace("dog", "red-dog"), out=tasks.out / out)
    until(lambda: tasks.vendor.charges == 3)
    if arrived:
        tasks.vendor.finish()
        tasks.settle(fix)
    listed(tasks, 2, sheet, out=tasks.out / out)
    tasks.vendor.finish()
    assert shown(tasks) == "cat red-dog"


@pytest.mark.parametrize("ids", [True, False])
def test_a_fix_that_was_carried_to_a_new_row_number_stays(direct, ids):
    weeks = "a=cat b=dog", "a=cat b=red", "c=owl a=cat b=dog", "c=owl a=cat b=red", "c=owl a=cat b=dog"
    for number, items in enumerate(weeks):
        direct.settle(listed(direct, number, items if ids else re.sub(".=", "", items)))
    assert shown(direct) == "owl cat red"


def test_a_fix_is_applied_again_after_a_sort_that_moved_a_kept_picture(direct):
    for number, items in enumerate(["a=cat b=dog", "a=red b=dog", "b=dog a=cat", "b=dog a=red"]):
        direct.settle(listed(direct, number, items))
        if number == 1:
            direct.client.keep(direct.files[1])
    assert (shown(direct), direct.vendor.charges) == ("dog red", 3)


@pytest.mark.parametrize(("sku", "expected"), [("b", "cat emu"), ("z", "cat dog")])
def test_the_sku_tells_a_fix_from_another_product_wherever_its_column_is(direct, sku, expected):
    columns = "prompt", "updated", "sku"
    usual = [("cat", "monday", "a"), ("dog", "tuesday", "b")]
    for number, rows in enumerate([usual, [usual[0], ("emu", "friday", sku)], usual]):
        rows = [dict(zip(columns, row, strict=True)) for row in rows]
        direct.run_batch(rows, out=direct.out / "{row}.png", name=f"{direct.name}-{number}")
    assert shown(direct) == expected


def test_a_redo_does_not_take_a_file_whose_new_picture_is_on_its_way(tasks):
    tasks.settle(first := listed(tasks, 1, "cat dog"))
    tasks.client.reject(tasks.files[0])
    tasks.vendor.seconds, tasks.vendor.waiting = 3600, "RUNNING"
    listed(tasks, 2, "owl cat dog")
    until(lambda: tasks.vendor.charges == 3)
    redo = tasks.cli("redo", first.name, "--yes", "--detach")
    assert (redo.returncode, "has gone to a newer picture" in " ".join(redo.stderr.split())) == (1, True)
    tasks.vendor.finish()
    assert (shown(tasks), tasks.vendor.charges) == ("owl cat dog", 3)


@pytest.mark.parametrize("then", ["restore", "fit", "next week"])
def test_a_fix_of_a_sorted_sheet_gets_its_file_whatever_is_run_meanwhile(tasks, then):
    tasks.settle(listed(tasks, 1, "cat dog"))
    tasks.settle(listed(tasks, 2, "dog cat"))
    tasks.vendor.seconds, tasks.vendor.waiting = 3600, "RUNNING"
    fix = listed(tasks, "fix", "dog red-cat")
    until(lambda: tasks.vendor.charges == 3)
    if then == "restore":
        shutil.rmtree(tasks.out)
    tasks.settle(
        listed(tasks, 3 if then == "next week" else 2, "dog cat", fit="50x50" if then == "fit" else None)
    )
    tasks.vendor.finish()
    assert shown(tasks) == "dog red-cat"
    shutil.rmtree(tasks.out)
    tasks.settle(listed(tasks, 2, "dog cat"))
    tasks.client.rerun(fix.name)
    assert shown(tasks) == "dog red-cat"


@pytest.mark.parametrize("how", ["removed", "sent elsewhere"])
def test_a_sorted_sheet_keeps_its_files_when_a_later_copy_of_it_goes(direct, how):
    for number, prompts in enumerate(["cat dog", "dog cat", "dog cat"]):
        direct.settle(last := listed(direct, number, prompts))
    if how == "removed":
        direct.client.remove(batch=last.name)
    else:
        listed(direct, 2, "dog cat", out=direct.folder / "other" / "{row}.png")
    direct.client.rerun(f"{direct.name}-0")
    assert shown(direct) == "dog cat"
    redone(direct, direct.files)
    assert shown(direct) == "dog cat"


def test_a_fix_that_reuses_a_picture_stays_when_the_sheet_of_fixes_moves_on(direct):
    for name, items in ("main", "a=cat b=dog c=fox"), ("fixes", "b=cat"), ("fixes", "c=owl"):
        direct.settle(listed(direct, name, items, out=direct.out / "{sku}.png"))
    direct.client.rerun(f"{direct.name}-main")
    assert shown(direct) == "cat cat owl"


def test_a_fix_that_swaps_two_products_pictures_outlives_next_weeks_sheet(direct):
    for number, items in enumerate(["a=cat b=dog", "a=dog b=cat", "a=cat b=dog"]):
        direct.settle(plan := listed(direct, number, items, out=direct.out / "{sku}.png"))
    assert (plan.yielded, shown(direct)) == (2, "dog cat")


def test_keep_does_not_take_one_file_for_another_whose_name_it_begins_with(direct):
    for name, items in (1, "1=cat 10=dog"), (2, "1=dog 10=cat"):
        direct.settle(listed(direct, name, items, out=direct.out / "{sku}.png"))
    with pytest.raises(BadInput, match="is not one of the pictures of"):
        direct.client.keep(direct.out / "10.png", batch=f"{direct.name}-1")
    assert shown(direct) == "dog cat"


def test_keep_knows_a_batchs_file_through_a_link_and_after_a_move(direct):
    direct.settle(plan := listed(direct, 1, "cat dog"))
    direct.settle(listed(direct, 2, "cat dog", out=direct.folder / "web" / "{row}.png"))
    (link := direct.folder / "link").symlink_to(direct.out)
    moved = shutil.copy(direct.files[1], direct.folder / "best.png")
    direct.client.keep([link / "1.png", moved], batch=plan.name)
    assert [direct.client.trace(file).verdict for file in direct.files] == ["kept", "kept"]


def test_a_row_that_had_failed_is_bought_only_for_the_later_sheets_file(direct):
    direct.client.pause(direct.name)
    first = week(direct, 1, "cat dog")
    direct.client.cancel_many(batch=first.name)
    direct.client.resume(direct.name)
    week(direct, 2, "dog cat")
    assert shown(direct) == "dog cat"
    redone(direct, direct.files[:1])
    assert shown(direct) == "dog cat"


def test_the_earlier_sheet_is_delivered_once_the_later_one_goes_elsewhere(tasks):
    tasks.vendor.seconds, tasks.vendor.waiting = 3600, "RUNNING"
    week(tasks, 1, "cat dog")
    until(lambda: tasks.vendor.charges == 2)
    week(tasks, 2, "dog cat")
    week(tasks, 2, "dog cat", out="../other/{row}.png")
    tasks.vendor.finish()
    assert shown(tasks) == "cat dog"


def test_a_skipped_redo_names_the_keep_that_puts_its_picture_back(direct):
    direct.settle(first := week(direct, 1, "cat dog"))
    direct.client.reject(direct.files[0])
    direct.settle(week(direct, 2, "dog cat"))
    (skipped,) = direct.client.quote_redo(first.name).skipped
    direct.cli(*shlex.split(re.search("`paintonce (.*)`", skipped.next_step)[1]))
    assert shown(direct) == "cat cat"


def test_keep_refuses_a_picture_that_is_not_the_named_batchs(direct):
    direct.settle(first := week(direct, 1, "cat dog"))
    week(direct, 2, "dog owl")
    assert shown(direct) == "dog owl"
    for picture in direct.files[0], direct.client.trace(direct.files[1]).id:
        with pytest.raises(BadInput, match="is not one of the pictures of"):
            direct.client.keep(picture, batch=first.name)


@pytest.mark.parametrize("fixed", [["b"], ["b", "c"]])
def test_a_fix_that_reuses_another_rows_picture_stays_and_is_exported(direct, fixed):
    options = {"out": direct.out / "{sku}.png"}
    prompts = {"a": "cat", "b": "dog", "c": "fox"}
    rows = [{"sku": sku, "prompt": prompt, "image": ""} for sku, prompt in prompts.items()]
    main, _ = direct.run_batch(rows, **options)
    fixes = [{"sku": sku, "prompt": {"b": "cat", "c": "fox"}[sku]} for sku in fixed]
    direct.run_batch(fixes, name=f"{direct.name}-fixes", **options)
    assert shown(direct) == "cat cat fox"
    assert (direct.client.rerun(main.name).yielded, shown(direct)) == (1, "cat cat fox")
    records = direct.client.export(main.name, fill="image", url_prefix="/").records
    assert [each["image"] for each in records] == ["/a.png", "/b.png", "/c.png"]


def test_of_two_pictures_that_arrive_together_the_newer_gets_the_file(direct):
    held = [direct.vendor.hold("submit") for _ in range(40)]
    for sheet in "old", "new":
        week(
            direct,
            sheet,
            " ".join(f"{sheet}{row}" for row in range(20)),
            fit="900x900" if sheet == "old" else None,
        )
    until(lambda: len(direct.vendor.seen("submit")) == 40)
    for each in held:
        each.release()
    assert "old" not in shown(direct)

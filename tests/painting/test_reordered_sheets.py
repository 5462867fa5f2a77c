"""A sheet is saved under a new name with its rows in another order, so two batches disagree about the files."""

import re
import shlex
import shutil

import pytest

from paintonce.testing import until
from tests.painting.test_takes import redone


def week(shop, number, prompts, out="{row}.png", **options):
    rows = [{"sku": sku, "prompt": prompt, "image": ""} for sku, prompt in enumerate(prompts.split(), 1)]
    return shop.batch(rows, out=shop.out / out, name=f"{shop.name}-{number}", **options)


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

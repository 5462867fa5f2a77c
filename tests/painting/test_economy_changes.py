"""Changing one's mind while pictures are at the vendor."""

import pytest

from paintonce.testing import until
from tests.painting.test_economy import NEVER, ROWS, at_vendor, sizes, status
from tests.simulators.gemini_batches import GeminiBatchSimulator
from tests.simulators.openai_batches import OpenAIBatchSimulator


@pytest.fixture
def shop(open_shop):
    with GeminiBatchSimulator(seconds=NEVER) as vendor:
        yield open_shop(vendor)


def with_redo_at_vendor(shop):
    shop.vendor.seconds = 0
    plan, _ = shop.run_batch(ROWS[:1], economy=True)
    shop.vendor.seconds = NEVER
    shop.client.redo(shop.files)
    at_vendor(shop, 1)
    return plan


def test_a_free_run_asks_before_it_cancels_pictures_at_the_vendor(shop):
    (rows := shop.folder / "rows.txt").write_text("\n".join(ROWS))
    words = "batch", rows, "-m", shop.model, "--name", f"{shop.name}-batch", "-o", shop.out
    sample = *words, "--prompt", "a red {prompt}", "--sample", "1"
    shop.vendor.seconds = 0
    assert shop.cli(*sample, "--yes").returncode == 0
    shop.vendor.seconds = NEVER
    shop.cli(*words, "--prompt", "a blue {prompt}", "--economy", "--yes", "--detach")
    at_vendor(shop, 6)
    refused = shop.cli(*sample)
    assert "6 at the vendor for rows that have changed" in refused.stderr
    assert (refused.returncode, shop.vendor.seen("cancel")) == (2, [])
    assert "first run `paintonce wait" in " ".join(refused.stderr.split())
    started = shop.cli(*sample, "--yes")
    assert started.returncode == 0 and "paintonce wait" not in " ".join(started.stderr.split())
    until(lambda: shop.vendor.seen("cancel"))


def test_a_plan_counts_only_what_it_would_cancel(shop):
    shop.batch(ROWS, economy=True)
    at_vendor(shop, 6)
    changes = {}, {"limit": 1}, {"take": 2}, {"prompt": "a red {prompt}"}
    assert [shop.batch(ROWS, dry_run=True, **change).cancels for change in changes] == [0, 0, 6, 6]
    shop.batch(ROWS[:2], economy=True, name=f"{shop.name}-web", out=shop.folder / "web")
    assert shop.batch(["owl"], dry_run=True).cancels == 4


def test_a_redo_at_the_vendor_is_cancelled_only_with_its_row(shop):
    with_redo_at_vendor(shop)
    assert [shop.batch(rows, dry_run=True).cancels for rows in (ROWS, ["owl"])] == [0, 1]
    shop.client.keep(shop.files)
    assert shop.batch(ROWS, dry_run=True).cancels == 0


def test_a_sheet_under_a_new_name_is_told_of_the_old_one_at_the_vendor(shop):
    out = shop.out / "{row}.png"
    plan = shop.batch(ROWS, economy=True, out=out)
    at_vendor(shop, 6)
    edited = shop.batch([f"red {row}" for row in ROWS], name=f"{shop.name}-v2", out=out, dry_run=True)
    assert f"`paintonce cancel {plan.name}`" in " ".join(edited.notes)


def test_a_redo_that_was_taken_back_is_resubmitted_at_the_full_price(shop):
    plan = with_redo_at_vendor(shop)
    shop.client.cancel_many(batch=plan.name)
    until(lambda: not status(shop).at_vendor and status(shop).finished)
    (cause,) = status(shop).failures
    assert "resubmit" in cause.problem.next_step and "`redo` tries again" not in cause.problem.next_step
    shop.client.rerun(plan.name, economy=False)
    shop.vendor.finish()
    assert shop.cli("resubmit", plan.name, "--code", "JOB_CANCELLED", "--yes").returncode == 0
    assert sizes(shop.vendor) == [1, 1]


def test_a_refused_economy_redo_of_a_paint_names_the_way_out(open_shop):
    with OpenAIBatchSimulator(seconds=0) as vendor:
        shop, vendor.refused_models = open_shop(vendor), {vendor.model}
        shop.paint()
        said = " ".join(shop.cli("redo", *shop.files, "--economy", "--yes").stderr.split())
        assert f"again with --no-economy, and then run `paintonce resume {shop.name}`" in said
        (job,) = shop.client.redo(shop.files, economy=False).jobs
        shop.client.resume(shop.name)
        assert (shop.wait(job).state, vendor.charges) == ("completed", 2)

"""A rerun buys only the difference, and a budget is hard."""

import shutil

import pytest

from paintonce import BadInput, DaemonUnavailable
from paintonce.testing import Drop, Refuse, Reply, until
from tests.daemon.harness import install, query
from tests.painting.conftest import Shop, picture
from tests.simulators.gemini import GeminiSimulator
from tests.simulators.openai import OpenAISimulator

PRODUCTS = [{"sku": f"{number:03}", "title": f"mug {number}", "stock": "1"} for number in range(30)]


def run_products(shop, rows, **options):
    return shop.run_batch(rows, **{"prompt": "Photo of {Title}", "out": shop.out / "{ SKU }.png"} | options)


def snapshot(shop):
    return {path.name: path.read_bytes() for path in shop.files}


def priced(shop, price="0.30 USD", **settings):
    shop.configure(prices={shop.vendor.model: price}, **settings)
    return shop


def test_a_rerun_buys_only_what_changed(direct):
    run_products(direct, PRODUCTS)
    before = snapshot(direct)
    rows = [row | {"stock": "0"} for row in reversed(PRODUCTS)] + [
        {"sku": "new", "title": "a jug", "stock": "1"}
    ]
    rows[0]["title"] = "a better mug"
    plan, status = run_products(direct, rows)
    assert (plan.new, plan.changed, plan.bought, status.states) == (1, 1, 29, {"completed": 31})
    assert {name for name, data in snapshot(direct).items() if data != before.get(name)} == {
        "029.png",
        "new.png",
    }
    assert before["029.png"] in [path.read_bytes() for path in direct.daemon.paths.files.iterdir()]

    plan, status = run_products(direct, rows, name=f"{direct.name}-renamed")
    assert (plan.bought, len(direct.client.jobs(batch=plan.name)), direct.vendor.charges) == (31, 31, 32)


@pytest.mark.parametrize("limit", [10, 1000])
def test_a_later_page_of_a_batch_has_its_own_and_its_shared_jobs_and_no_others(direct, limit):
    direct.paint()
    direct.run_batch("ab", name="first")
    direct.run_batch("bcd", name="second", out=direct.out / "second")
    newest, *older = direct.client.jobs(batch="second")
    page = direct.client.jobs(batch="second", limit=limit, before=newest.id)
    assert [job.prompt for job in page] == [job.prompt for job in older] == ["c", "b"]


def test_a_new_or_deleted_folder_is_served_from_the_store(direct):
    direct.run_batch("abc")
    before = snapshot(direct)
    shutil.rmtree(direct.out)
    assert direct.run_batch("abc")[0].redeliver == 3
    assert snapshot(direct) == before
    direct.out = direct.folder / "elsewhere"
    direct.run_batch("abc")
    assert (snapshot(direct), direct.vendor.charges) == (before, 3)


def test_a_sample_a_take_and_a_changed_photo_each_buy_once(direct):
    (photo := direct.folder / "a.png").write_bytes(picture())
    for options, charges in [
        ({"limit": 2}, 2),
        ({}, 3),
        ({"limit": 1}, 3),
        ({"take": 2}, 6),
        ({"take": 2}, 6),
    ]:
        _, status = direct.run_batch("abc", images=[str(photo)], **options)
        assert (direct.vendor.charges, status.paintings) == (charges, min(charges, 3))
    photo.write_bytes(picture(colour="blue"))
    assert direct.run_batch("abc", images=[str(photo)])[0].changed == 3
    assert (len(direct.files), direct.vendor.charges) == (6, 9)


def test_repeated_rows_are_each_a_picture_and_keep_it(direct):
    rows = [{"sku": sku, "title": "a mug"} for sku in "abc"]
    assert run_products(direct, rows)[0].repeated == 2
    before = snapshot(direct)
    run_products(direct, rows[:0:-1])
    assert (snapshot(direct), len(set(before.values())), direct.vendor.charges) == (before, 3, 3)


def test_a_rerun_never_rebuys_what_is_in_flight_or_in_doubt(direct):
    direct.configure(concurrency=1)
    direct.vendor.inject("submit", Drop(), Refuse(direct.vendor.refusal("blocked")))
    held = direct.vendor.hold("submit")
    direct.batch(["doubtful", "refused", "in flight", "queued", "withdrawn"])
    until(held.reached.is_set)
    direct.out = direct.folder / "elsewhere"
    plan = direct.batch(["queued", "in flight", "refused", "doubtful"])
    assert plan.unresolved == 1
    assert plan.new + plan.changed == 1
    assert plan.bought == 1
    assert plan.queued == 1
    assert plan.dropped == 1
    held.release()
    assert direct.settle(plan).states == {"completed": 3, "failed": 1}
    assert (sorted(direct.prompts), len(direct.files)) == (["doubtful", "in flight", "queued", "refused"], 3)


def test_all_faults_are_reported_by_line_before_anything_is_sent(direct):
    (direct.folder / "a.png").write_bytes(picture())
    direct.out.mkdir()
    (direct.out / "mine.png").write_text("the user's own")
    rows = [("1", "fine", "a"), ("2", " ", "a"), ("3", "x", "gone"), ("1", "clash", "a"), ("mine", "y", "a")]
    with pytest.raises(BadInput) as refusal:
        table = [dict(zip(("sku", "title", "photo"), row, strict=True)) for row in rows]
        run_products(direct, table, images=[f"{direct.folder}/{{photo}}.png"])
    lines = [line for line in refusal.value.message.splitlines() if "(line" in line]
    for line, (number, words) in zip(
        lines, enumerate(["is empty", "gone.png", "file of line 1", "exists"], 2), strict=True
    ):
        assert f"(line {number})" in line
        assert words in line
    assert (direct.vendor.calls, direct.client.jobs(queue=direct.name)) == ([], [])


def test_cells_stay_text_and_never_leave_the_folder(direct):
    long = "雪山下的狐狸，" * 100
    prompts = ["{title}", "../../etc/x", "A/B", "-rf", long + "一", long + "二", "007", "007"]
    direct.run_batch(prompts, out=direct.out / "{prompt}.png")
    assert sorted(direct.prompts) == sorted(prompts)
    assert {path.parent for path in direct.files} == {direct.out}
    assert {"{title}.png", "A_B.png", "_rf.png", "007.png", "007_2.png"} < {
        path.name for path in direct.files
    }
    assert len(direct.files) == len(prompts)


def test_a_run_of_identical_refusals_pauses_the_batch_alone(direct):
    direct.configure(concurrency=1)
    _, status = direct.run_batch(map(str, range(40)), params={"unheard_of": "1"})
    assert (status.states, direct.pauses) == ({"failed": 5, "pending": 35}, ["REPEATED_REFUSALS"])
    assert (direct.paint().state, direct.vendor.charges) == ("completed", 1)


def test_a_budget_holds_across_concurrency_restarts_reruns_and_resubmit(daemon, direct_vendor, tmp_path):
    shop, rows = priced(Shop(daemon, direct_vendor, tmp_path), concurrency=8), list(map(str, range(20)))
    held = direct_vendor.hold("submit")
    plan = shop.batch(rows, budget=["1.00 USD"])
    until(lambda: held.reached.is_set() and len(shop.files) == 2)
    daemon.restart()
    assert [reason.code for reason in shop.settle(plan).paused] == ["BUDGET_REACHED"]
    shop.client.resume(plan.name)
    shop.client.resubmit(shop.client.quote_resubmit(batch=plan.name).ids)
    assert shop.run_batch(rows)[1].stalled
    assert direct_vendor.charges == 3

    assert shop.run_batch(rows[::-1], budget=["1.50 USD"])[1].stalled
    assert direct_vendor.charges == 5


@pytest.mark.parametrize(
    ("model", "budget", "words"),
    [
        ("unpriced", "1 USD", "prices = "),
        ("", "1 CNY", "no amount in USD"),
        ("", "1,000 USD", "not an amount"),
    ],
)
def test_a_budget_that_could_not_hold_is_refused(direct, model, budget, words):
    with pytest.raises(BadInput, match=words):
        direct.batch("ab", models=[f"{direct.name}/{model}"], budget=[budget])
    assert direct.vendor.calls == []


def test_a_budget_stop_leaves_whole_rows_though_one_provider_is_slow(open_shop, direct):
    with OpenAISimulator() as vendor:
        slow, held = priced(open_shop(vendor), "0.10 USD", concurrency=1), vendor.hold("submit")
        plan = priced(direct, "0.10 USD").batch(
            "abcdefgh", models=[direct.model, slow.model], budget=["0.70 USD"]
        )
        until(lambda: len(direct.files) == 3 and direct.pauses)
        held.release()
        assert direct.settle(plan).stalled
        assert sorted(direct.prompts) == sorted(slow.prompts) == ["a", "b", "c"]


def test_a_model_added_to_a_stopped_grid_catches_up_from_the_top(open_shop, direct):
    priced(direct, "0.10 USD").run_batch("abcdef", budget=["0.20 USD"])
    with OpenAISimulator() as vendor:
        added = priced(open_shop(vendor), "0.10 USD")
        direct.run_batch("abcdef", models=[direct.model, added.model], budget=["0.60 USD"])
        assert sorted(direct.prompts) == sorted(added.prompts) == ["a", "b", "c"]


def test_what_a_cheap_picture_leaves_of_its_reservation_is_used(direct):
    worst = direct.client.estimate("a", model=direct.model).price.worst[0]
    _, status = direct.run_batch("abcde", budget=[str(worst.times(2))])
    assert (status.states, direct.vendor.charges) == ({"completed": 5}, 5)


def test_a_single_paint_does_not_wait_behind_a_batch(direct):
    direct.configure(concurrency=1)
    held = direct.vendor.hold("submit")
    plan = direct.batch("abcdef")
    until(held.reached.is_set)
    direct.start("urgent")
    held.release()
    direct.settle(plan)
    assert direct.prompts[:3] == ["a", "urgent", "b"]


def test_more_than_was_approved_is_not_bought(direct):
    with pytest.raises(BadInput, match="2 were approved"):
        direct.batch("abc", approved=2)
    assert direct.batch("abc", dry_run=True).price.paid == 3
    assert (direct.vendor.calls, direct.out.exists()) == ([], False)


def test_removing_a_batch_spares_the_pictures_that_another_wants(direct):
    first, _ = direct.run_batch("ab")
    second, _ = direct.run_batch("bc", name=f"{direct.name}-second")
    direct.client.remove(batch=first.name)
    assert first.name not in direct.client.batch_names()
    assert sorted(job.prompt for job in direct.client.jobs(queue=direct.name)) == ["b", "c"]
    assert (direct.settle(second).states, direct.vendor.charges) == ({"completed": 2}, 3)


DIES_IN_THE_SECOND_STEP = """
import os
from paintonce.plugins.painting.batches import admission
API_VERSION = 1
write = admission.write_cells
admission.write_cells = lambda *args: os._exit(9) if args[-2] else write(*args)
"""


def test_a_batch_cut_off_while_being_written_is_admitted_whole(
    idle_daemon, task_vendor, tmp_path, monkeypatch
):
    monkeypatch.setattr("paintonce.ipc.session._RECONNECT_SECONDS", 0)
    install(idle_daemon, "dies", DIES_IN_THE_SECOND_STEP)
    shop = Shop(idle_daemon.start(), task_vendor, tmp_path)
    shop.client.pause(shop.name)
    with pytest.raises(DaemonUnavailable):
        shop.batch(map(str, range(3500)), name="big")
    assert idle_daemon.process.wait(30) == 9
    assert 0 < len(query(idle_daemon, "SELECT 1 FROM cell")) < 3500
    del idle_daemon.environ["PYTHONPATH"]
    idle_daemon.restart()
    assert shop.client.batch_status("big").paintings == 3500
    assert (shop.client.status().queues[shop.name], shop.pauses) == ({"pending": 3500}, ["PAUSED"])


def test_a_limit_does_not_release_queued_rows_unpriced(direct):
    direct.client.pause(direct.name)
    direct.batch("abcdef")
    plan = direct.batch("abcdef", limit=2, dry_run=True)
    assert (plan.queued, plan.price.paid) == (6, 6)


def test_dropped_rows_do_not_go_back_to_a_cancelled_batch(direct):
    direct.client.pause(direct.name)
    direct.client.cancel_many(batch=direct.batch("abc", name=f"{direct.name}-first").name)
    direct.batch("abc")
    plan = direct.batch("z")
    assert direct.client.status().queues[direct.name]["pending"] == 1
    direct.client.resume(direct.name)
    assert (plan.dropped, direct.settle(plan).finished, direct.prompts) == (3, True, ["z"])


def test_a_renamed_sheet_keeps_its_budget_and_what_it_has_spent(direct):
    priced(direct, "1 USD").run_batch("abcdefgh", budget=["3 USD"])
    for name, budget, charges in [("second", ["3 USD"], 3), ("third", None, 3), ("third", ["4 USD"], 4)]:
        assert direct.run_batch("abcdefgh", name=f"{direct.name}-{name}", budget=budget)[1].stalled
        assert direct.vendor.charges == charges


def test_resubmitting_a_batch_is_held_to_that_batchs_budget(direct):
    priced(direct, "1 USD").vendor.inject("submit", *[Drop()] * 3)
    direct.run_batch("abc")
    plan, _ = direct.run_batch("abc", name=f"{direct.name}-capped", budget=["4 USD"])
    direct.client.resubmit(direct.client.quote_resubmit(batch=plan.name).ids, batch=plan.name)
    assert (direct.settle(plan).stalled, direct.vendor.charges) == (True, 4)


def test_a_run_of_paid_answers_with_no_picture_pauses_the_batch(direct):
    direct.configure(concurrency=1)
    direct.vendor.failing = True
    direct.run_batch(map(str, range(40)))
    assert (direct.pauses, direct.vendor.charges) == (["REPEATED_NO_IMAGE"], 10)


@pytest.mark.parametrize(
    "step,status,code", [("poll", 403, "REPEATED_FAILED_POLLS"), ("download", 503, "REPEATED_FAILED_SAVES")]
)
def test_results_that_cannot_be_fetched_stop_further_purchases_until_they_come(hasty, step, status, code):
    hasty.configure(concurrency=5)
    hasty.vendor.chaos = lambda call: Refuse(Reply(b"", status)) if call.step == step else None
    hasty.batch(map(str, range(16)))
    until(lambda: hasty.pauses == [code])
    assert hasty.vendor.charges <= 10
    hasty.vendor.chaos = lambda call: None
    until(lambda: hasty.vendor.charges > 10)


def test_the_users_own_price_beats_a_list_of_token_rates(open_shop):
    with GeminiSimulator() as vendor:
        priced(open_shop(vendor), "1 USD", concurrency=1).run_batch("abcdef", budget=["3 USD"])
        assert vendor.charges == 3


def test_a_column_named_without_braces_is_not_painted(direct):
    with pytest.raises(BadInput, match=r"--prompt '\{title\}'"):
        direct.batch(PRODUCTS, prompt="title")

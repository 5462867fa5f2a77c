"""A redo that waits, fails or loses its picture is bought only if it is still wanted, and within the budget."""

import pytest

from paintonce import BadInput
from paintonce.testing import Refuse
from tests.painting.test_batches import priced, snapshot
from tests.painting.test_takes import redone, run, takes_of


def with_waiting_redo(shop):
    plan = run(priced(shop, "1 USD"), budget=["2 USD"])
    shop.client.reject(shop.out / "a.png")
    (redo,) = redone(shop, plan.name)
    assert redo.state == "pending"
    return plan, redo


def test_keep_cancels_a_redo_that_is_not_sent(direct):
    plan, redo = with_waiting_redo(direct)
    direct.client.keep(direct.out / "a.png")
    status = direct.settle(direct.client.rerun(plan.name, budget=["9 USD"]))
    assert (direct.latest(redo).state, status.states) == ("cancelled", {"completed": 2})
    assert direct.vendor.charges == 2


def test_a_rerun_prices_and_approves_a_redo_that_waits(direct):
    plan, _ = with_waiting_redo(direct)
    plan = priced(direct, "2 USD").client.rerun(plan.name, budget=["9 USD"])
    assert (plan.queued, [*map(str, plan.price.worst)]) == (1, ["2.00 USD"])
    assert (direct.settle(plan).states, direct.vendor.charges) == ({"completed": 2}, 3)


def test_removing_a_batch_does_not_free_its_redo_from_the_budget(direct):
    plan, redo = with_waiting_redo(direct)
    direct.client.remove(batch=plan.name)
    assert (direct.settle(plan).stalled, direct.vendor.charges) == (True, 2)
    direct.client.cancel(redo.id)
    direct.client.remove(batch=plan.name)
    assert (plan.name in direct.client.batch_names(), direct.client.jobs(queue=direct.name)) == (False, [])


def test_a_picture_outlives_a_take_that_is_removed(direct):
    plan = run(direct, skus="a")
    first = snapshot(direct)
    direct.vendor.inject("submit", Refuse(direct.vendor.refusal("blocked")))
    redone(direct, direct.files)
    assert "`keep FILE` stays" in direct.settle(plan).failures[0].problem.next_step
    direct.client.remove(batch=plan.name, state=["failed"])
    assert direct.settle(plan).states == {"completed": 1}
    direct.client.remove([redone(direct, direct.files)[0].id])
    direct.files[0].unlink()
    direct.settle(direct.client.rerun(plan.name))
    assert (snapshot(direct), direct.vendor.charges, takes_of(direct, plan)[0][0]) == (first, 2, 1)


def test_a_redo_leaves_a_newer_picture_of_another_batch(direct):
    plan = run(direct, skus="a")
    direct.client.reject(direct.files)
    run(direct, "no hands", "a", name=f"{direct.name}-fix")
    quote = direct.client.quote_redo(plan.name)
    assert (quote.takes, "newer picture" in quote.skipped[0].message) == ([], True)
    for name, said in (direct.out, "is a folder"), (direct.out / "b.png", "does not exist"):
        with pytest.raises(BadInput, match=said):
            direct.client.reject(name)


def test_rows_outside_a_sample_of_a_new_prompt_keep_their_pictures_and_verdicts(direct):
    run(direct, skus="abc")
    direct.client.reject(direct.out / "a.png")
    plan = run(direct, "jug", "abc", sample=1)
    assert takes_of(direct, plan) == [(1, []), (1, []), (1, [])]
    quote = direct.client.quote_redo(plan.name)
    assert not quote.takes and "a.png has changed since it was painted" in quote.skipped[0].message
    assert "changed since they were painted: 2, such as line 1" in direct.client.export(plan.name).notes[0]
    assert (run(direct, "jug", "abc").changed, direct.vendor.charges) == (2, 6)
    assert not direct.client.export(plan.name).notes
    run(direct, skus="abc")
    assert [job.prompt for job in redone(direct, plan.name)] == ["mug a"]


def test_a_renamed_batch_takes_over_a_redo_that_waits(direct):
    old, redo = with_waiting_redo(direct)
    renamed = run(direct, name=f"{direct.name}-renamed")
    direct.client.remove(batch=old.name)
    assert (direct.settle(renamed).stalled, direct.vendor.charges) == (True, 2)
    assert direct.client.cancel_many(batch=renamed.name).ids == [redo.id]


def test_cancelling_a_batch_leaves_the_redo_of_one_that_overlaps(direct):
    _, redo = with_waiting_redo(direct)
    other = run(direct, name=f"{direct.name}-other", out=direct.folder / "other" / "{sku}.png")
    assert (direct.client.cancel_many(batch=other.name).ids, direct.latest(redo).state) == ([], "pending")


def test_a_take_whose_delivery_was_never_recorded_gives_way_to_the_next_keep(direct):
    run(direct, skus="a")
    (file,), takes = direct.files, []
    for _ in range(2):
        takes.append(file.read_bytes())
        redone(direct, [file])
    # As if `keep --take 1` had written the file, and a crash or another `keep` had come before its record.
    file.write_bytes(takes[0])
    direct.client.keep(direct.client.jobs(queue=direct.name)[0].id, take=2)
    assert (direct.files, file.read_bytes()) == ([file], takes[1])

"""A request is what the user asked for. No change of a model's facts makes a bought picture new."""

import pytest

from paintonce import BadInput, Conflict
from tests.painting.conftest import only_sale

FACTS = {
    "another size for that aspect": {"sides": [256, 1024]},
    "no size for that aspect": {"sides": [1000, 1024]},
    "a shorter prompt": {"max_prompt": 2},
    "another price": {"price": "9 CNY"},
}


@pytest.mark.parametrize("facts", FACTS.values(), ids=list(FACTS))
def test_bought_rows_and_keys_outlive_a_change_of_facts(tasks, facts):
    tasks.run_batch(["a fox", "a hen"], aspect="16:9")
    job = tasks.paint(aspect="16:9", key=tasks.name)
    tasks.configure(models={tasks.vendor.model: facts})
    plan, status = tasks.run_batch(["a fox", "a hen"], aspect="32:18")
    assert (plan.bought, plan.changed, plan.new, status.states) == (2, 0, 0, {"completed": 2})
    assert (tasks.start(aspect="16:9", key=tasks.name).id, tasks.vendor.charges) == (job.id, 3)


def test_another_shape_is_another_request(tasks):
    tasks.run_batch("a", aspect="16:9")
    tasks.paint(size="512x512", key=tasks.name)
    assert tasks.batch("a", aspect="4:3", dry_run=True).changed == 1
    with pytest.raises(Conflict):
        tasks.start(aspect="1:1", key=tasks.name)


def test_a_row_that_is_still_to_be_sent_must_suit_todays_facts(tasks):
    tasks.client.pause(tasks.name)
    tasks.batch(["a fox"])
    tasks.configure(models={tasks.vendor.model: {"max_prompt": 2}})
    with pytest.raises(BadInput, match="over the 2 characters"):
        tasks.batch(["a fox"])


def test_a_queued_row_is_sent_as_it_was_planned(tasks):
    tasks.client.pause(tasks.name)
    tasks.batch(["a fox"], aspect="16:9")
    tasks.configure(models={tasks.vendor.model: {"sides": [256, 1024]}})
    plan = tasks.batch(["a fox"], aspect="16:9")
    tasks.client.resume(tasks.name)
    tasks.settle(plan)
    assert only_sale(tasks.vendor).request["parameters"]["size"] == "1024*576"

"""A failure that reports its usage is settled at that usage."""

from decimal import Decimal

import pytest

from paintonce.contrib_transports.dashscope import DashScope
from paintonce.contrib_transports.gemini import Gemini
from paintonce.contrib_transports.openai import OpenAI
from paintonce.testing import Replace, Reply
from tests.simulators.bfl import BflSimulator
from tests.simulators.gemini import GeminiSimulator
from tests.transports.shelf import read

BLOCKED = {"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}}


def test_blocked_prompts_leave_the_budget_to_the_good_rows(open_shop):
    with GeminiSimulator() as vendor:
        shop = open_shop(vendor, concurrency=1)
        vendor.inject("submit", *[Replace(Reply(BLOCKED | {"usageMetadata": {"promptTokenCount": 12}}))] * 5)
        _, status = shop.run_batch("abcdefg", budget="5 USD")
        assert status.states == {"failed": 5, "completed": 2}


def test_a_moderated_task_costs_what_its_last_poll_says(open_shop):
    with BflSimulator() as vendor:
        vendor.inject("poll", Replace(Reply({"id": "x", "status": "Content Moderated", "cost": 0.5})))
        (cost,) = open_shop(vendor).paint().costs
        assert (cost.money.amount, cost.estimated) == (Decimal("0.005"), False)


@pytest.mark.parametrize("cost", [1e308, 10**30, -1])
def test_an_absurd_cost_is_not_believed_and_its_picture_is_delivered(open_shop, cost):
    with BflSimulator() as vendor:
        vendor.credits = cost
        job = open_shop(vendor).paint()
        assert (job.state, job.costs[0].estimated) == ("completed", True)


@pytest.mark.parametrize(("reason", "rate"), [("STOP", "text"), ("IMAGE_SAFETY", "image")])
def test_gemini_output_of_no_stated_kind_is_priced_by_why_it_ended(reason, rate):
    usage = {"promptTokenCount": 10, "candidatesTokenCount": 1000}
    body = {"candidates": [{"finishReason": reason}], "usageMetadata": usage}
    rates = Gemini.models[Gemini.default_model].wire["usd_per_million"]
    millionths = read(Gemini, Gemini.default_model, body).cost.amount * 10**6
    assert millionths == 10 * Decimal(rates["input"]) + 1000 * Decimal(rates[rate])


@pytest.mark.parametrize("body", [{"data": []}, {"error": {"code": "moderation_blocked", "message": "No."}}])
def test_openai_usage_without_an_image_is_priced(body):
    usage = {"input_tokens": 14, "output_tokens": 0}
    assert read(OpenAI, OpenAI.default_model, body | {"usage": usage}).cost.amount == Decimal("0.00007")


@pytest.mark.parametrize("tokens", [0, -5, "many", None])
def test_usage_that_counts_nothing_settles_nothing(tokens):
    usage = {"input_tokens": tokens, "output_tokens": 0, "promptTokenCount": tokens}
    assert read(OpenAI, OpenAI.default_model, {"data": [], "usage": usage}).cost is None
    assert read(Gemini, Gemini.default_model, BLOCKED | {"usageMetadata": usage}).cost is None


def test_a_dashscope_success_that_counts_no_image_is_free():
    body = {"output": {"choices": []}, "usage": {"image_count": 0}}
    assert read(DashScope, DashScope.default_model, body).billed == "no"

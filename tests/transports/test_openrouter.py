from types import SimpleNamespace

import httpx
import pytest

from paintonce.contrib_transports.gemini import Gemini
from paintonce.contrib_transports.openai import OpenAI
from paintonce.contrib_transports.openrouter import OpenRouter
from paintonce.plugins.transport import (
    BadInput,
    BadKey,
    BadRequest,
    Blocked,
    Busy,
    Lost,
    Money,
    NoCredit,
    NoImage,
    Order,
    Running,
    Task,
    TaskFailed,
    Unclear,
)
from tests.contracts import input_image, wired
from tests.simulators.openrouter import OpenRouterSimulator, error
from tests.transports.shelf import assert_every_model_sells_one_image

GPT, BANANA = "openai/gpt-image-2.6-flare", "google/gemini-3.1-flash-image"
RED = input_image()


def order(model=GPT, transport=OpenRouter, **fields):
    return Order(model=transport.models.get(model) or transport.unlisted(model), prompt="x", **fields)


async def polled(body, status=200, task=None, base_url=OpenRouter.base_url):
    """What a poll makes of that answer, and the URL that it asked."""
    asked = []

    async def send(request):
        asked.append(str(request.url))
        return httpx.Response(status, json=body)

    reading = await OpenRouter(SimpleNamespace(base_url=base_url, send=send)).poll(task or Task("j"), order())
    return reading, *asked


async def test_the_exact_request_and_every_listed_model():
    async with wired(OpenRouter, OpenRouterSimulator()) as wire:
        await assert_every_model_sells_one_image(wire)
        params = {"resolution": 512, "provider": {"only": ["google-vertex"]}}
        await wire.submit(wire.order(BANANA, aspect="16:9", images=(RED,), params=params))
    assert wire.sent.json == {
        "model": BANANA,
        "prompt": "a tin robot",
        "n": 1,
        "aspect_ratio": "16:9",
        "resolution": "512",
        "input_references": [{"type": "image_url", "image_url": {"url": RED.data_uri()}}],
        "provider": {"allow_fallbacks": False, "only": ["google-vertex"]},
    }


@pytest.mark.parametrize(
    ("model", "params", "words"),
    [
        (GPT, {"resolution": "2K"}, "no parameter 'resolution'"),
        (GPT, {"quality": "best"}, "no quality 'best'"),
        (BANANA, {"imageSize": "2K"}, "It takes: resolution"),
        (BANANA, {"provider": "google"}, "must be a table"),
        ("tencent/unlisted", {"steps": 4}, "provider.options"),
    ],
)
def test_what_openrouter_would_ignore_is_refused(model, params, words):
    with pytest.raises(BadInput, match=words):
        OpenRouter(None).check(order(model, params=params))


@pytest.mark.parametrize("name", OpenRouter.models)
def test_a_price_is_the_makers_own(name):
    maker, _, model = name.partition("/")
    transport = {"openai": OpenAI, "google": Gemini}[maker]
    quote = OpenRouter(None).quote(order(name))
    assert quote.worst and quote == transport(None).quote(order(model, transport))


@pytest.mark.parametrize(
    ("reply", "kind"),
    [
        (error(402, "Wait.", limit_source="openrouter_in_flight_budget"), Busy),
        (error(402, "Add credits."), NoCredit),
        (error(403, "No more.", limit_source="openrouter_key_limit"), NoCredit),
        (error(403, "Key limit exceeded (monthly limit)."), NoCredit),
        (error(403, "This model requires moderation.", reasons=["violence"]), Blocked),
        (error(403, "Request blocked: prompt injection patterns detected", patterns=["x"]), Blocked),
        (error(400, "Flagged.", error_type="content_policy_violation"), Blocked),
        (error(403, "This key is disabled."), BadKey),
        (error(404, "No endpoints found.", error_type="not_found"), BadRequest),
        (error(429, "Slow down."), Busy),
        *((error(status, "Provider returned error"), Unclear) for status in (500, 502, 524, 529)),
    ],
)
def test_errors_are_sorted(reply, kind):
    sorted_as = OpenRouter(None).error(httpx.Response(reply.status, json=reply.body))
    assert type(sorted_as) is kind and reply.body["error"]["message"] in str(sorted_as)


@pytest.mark.parametrize(
    ("usage", "cost"),
    [
        ({"cost": 0.0336}, "0.0336 USD"),
        ({"cost": 0.002, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.04}}, "0.042 USD"),
        ({"cost": 0, "is_byok": True}, None),
        *((usage, None) for usage in (None, {}, {"cost": None}, {"cost": -1}, {"cost": "NaN"}, "none")),
    ],
)
async def test_the_reported_cost(usage, cost):
    done, _ = await polled({"status": "completed", "urls": ["https://a.example/1"], "usage": usage})
    assert done.cost == (cost and Money.parse(cost))


@pytest.mark.parametrize(
    ("status", "job", "kind", "billed"),
    [
        (200, {"status": "failed", "error": "Timed out."}, TaskFailed, "no"),
        (200, {"status": "failed", "error": "Rejected by the safety system."}, Blocked, "no"),
        (200, {"status": "failed", "usage": {"cost": 0.01}}, TaskFailed, "yes"),
        (200, {"status": "completed", "urls": []}, NoImage, "maybe"),
        (404, error(404, "Resource not found").body, Lost, "yes"),
    ],
)
async def test_a_job_with_no_picture(status, job, kind, billed):
    failed, _ = await polled(job, status)
    assert (type(failed.error), failed.billed) == (kind, billed)


@pytest.mark.parametrize(
    ("base_url", "given", "asked"),
    [
        (OpenRouter.base_url, "https://eu.openrouter.ai/api/v1", "https://eu.openrouter.ai/api/v1"),
        (OpenRouter.base_url, "https://openrouter.ai.example/api/v1", OpenRouter.base_url),
        ("https://relay.example/v1", OpenRouter.base_url, "https://relay.example/v1"),
    ],
)
async def test_a_job_is_polled_where_the_key_may_go(base_url, given, asked):
    task = Task("j", {"polling_url": f"{given}/images/jobs/j"})
    assert await polled({"status": "settling"}, 200, task, base_url) == (Running(), f"{asked}/images/jobs/j")


@pytest.mark.parametrize("path", ["", "/", "/api", "/api/v1/", "/api/v1/images", "/api/v1/images/jobs"])
def test_the_ways_to_write_the_url(path):
    assert OpenRouter.normalize(f"https://openrouter.ai{path}") == OpenRouter.base_url

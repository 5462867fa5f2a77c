import base64

import pytest

from paintonce.contrib_transports.gemini import Gemini
from paintonce.plugins.transport import (
    BadInput,
    BadKey,
    BadRequest,
    Blocked,
    Busy,
    Money,
    NoCredit,
    NoImage,
    Unclear,
)
from paintonce.testing.faults import Refuse, Replace, Reply
from tests.contracts import input_image, wired
from tests.simulators.gemini import GeminiSimulator, error, quota_error

RED = input_image()
TEXT = {"text": "a tin robot"}
BOTH = {"responseModalities": ["TEXT", "IMAGE"]}


@pytest.fixture
async def wire():
    async with wired(Gemini, GeminiSimulator()) as wire:
        yield wire


async def test_a_bare_request(wire):
    await wire.submit(wire.order())
    assert wire.sent.path == "/v1beta/models/gemini-nano-banana-2.1:generateContent"
    assert wire.sent.json == {"contents": [{"role": "user", "parts": [TEXT]}], "generationConfig": BOTH}


async def test_a_full_request(wire):
    params = {"imageSize": 512, "temperature": 0.5, "safetySettings": []}
    await wire.submit(
        wire.order("gemini-3.1-flash-image", aspect="16:9", seed=0, images=(RED,), params=params)
    )
    image = {"inlineData": {"mimeType": "image/png", "data": RED.base64()}}
    config = {"seed": 0, "temperature": 0.5, "imageConfig": {"aspectRatio": "16:9", "imageSize": "512"}}
    assert wire.sent.json == {
        "contents": [{"role": "user", "parts": [TEXT, image]}],
        "generationConfig": BOTH | config,
        "safetySettings": [],
    }


async def test_drafts_are_skipped_and_the_cost_comes_from_the_tokens(wire):
    done = await wire.submit(wire.order())
    [sale], [picture] = wire.vendor.sales.values(), done.pictures
    assert base64.b64decode(picture.source) == wire.vendor.image(sale, 0)
    assert done.cost == Money.parse("0.034365 USD")


def candidate(reason, *parts):
    return {"candidates": [{"finishReason": reason} | ({"content": {"parts": parts}} if parts else {})]}


@pytest.mark.parametrize(
    ("reply", "kind", "words"),
    [
        ({"promptFeedback": {"blockReason": "OTHER"}}, Blocked, "OTHER"),
        (candidate("IMAGE_PROHIBITED_CONTENT"), Blocked, "IMAGE_PROHIBITED_CONTENT"),
        (
            candidate("IMAGE_SAFETY", {"inlineData": {"data": "AA=="}, "thought": True}),
            Blocked,
            "IMAGE_SAFETY",
        ),
        (candidate("STOP", {"text": "I cannot draw that."}), NoImage, "STOP: I cannot draw that."),
        (candidate("SOMETHING_NEW"), NoImage, "SOMETHING_NEW"),
        ({"candidates": []}, NoImage, "No candidates"),
    ],
)
async def test_a_200_without_an_image(wire, reply, kind, words):
    wire.vendor.inject("submit", Replace(Reply(reply)))
    failed = await wire.submit(wire.order())
    assert (type(failed.error), str(failed.error), failed.billed) == (kind, words, "maybe")


@pytest.mark.parametrize(
    ("refusal", "kind"),
    [
        ("busy", Busy),
        ("bad_key", BadKey),
        ("no_credit", NoCredit),
        ("bad_request", BadRequest),
        (quota_error("GenerateRequestsPerDayPerProjectPerModel"), NoCredit),
        (
            error(429, "RESOURCE_EXHAUSTED", "Quota exceeded for metric: requests, limit: 0, model: x"),
            NoCredit,
        ),
        (error(400, "FAILED_PRECONDITION", "User location is not supported."), BadKey),
        (error(404, "NOT_FOUND", "No such model."), BadRequest),
        (error(500, "INTERNAL", "An internal error has occurred."), Busy),
        (error(503, "UNAVAILABLE", "The model is overloaded."), Busy),
        (error(503, "UNAVAILABLE", "Deadline expired before operation could complete."), Unclear),
        (error(504, "DEADLINE_EXCEEDED", "Deadline exceeded."), Unclear),
        (Reply(b"<h1>Internal error</h1>", 500), Unclear),
    ],
)
async def test_refusals(wire, refusal, kind):
    wire.vendor.inject(
        "submit", Refuse(wire.vendor.refusal(refusal) if isinstance(refusal, str) else refusal)
    )
    with pytest.raises(kind):
        await wire.submit(wire.order())


async def test_the_wait_comes_from_the_body(wire):
    wire.vendor.inject("submit", Refuse(wire.vendor.refusal("busy")))
    with pytest.raises(Busy) as busy:
        await wire.submit(wire.order())
    assert busy.value.retry_after == 0.05


@pytest.mark.parametrize(
    ("params", "expected", "worst"),
    [
        ({}, "0.0336 USD", "0.9830565 USD"),
        ({"imageSize": "2K", "maxOutputTokens": 4000}, "0.0504 USD", "0.1200165 USD"),
        ({"tools": [{"googleSearch": {}}]}, "0.0336 USD", None),
    ],
)
async def test_the_worst_case_is_the_output_limit(wire, params, expected, worst):
    quote = wire.transport.quote(wire.order(params=params))
    assert (str(quote.expected), quote.worst and str(quote.worst)) == (expected, worst)


async def test_a_size_that_the_model_lacks_is_refused_before_paying(wire):
    with pytest.raises(BadInput, match="1K, 2K, 4K"):
        await wire.submit(wire.order(params={"imageSize": "2k"}))


@pytest.mark.parametrize(
    ("path", "version"),
    [("", "v1beta"), ("/v1/", "v1"), ("/v1beta/models/x:generateContent", "v1beta")],
)
def test_base_urls(path, version):
    assert Gemini.normalize(f"https://host.example{path}") == f"https://host.example/{version}"

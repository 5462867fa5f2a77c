from base64 import b64decode

import httpx
import pytest
from msgspec.structs import replace

from paintonce.contrib_transports.openai import OpenAI
from paintonce.plugins.transport import (
    BadKey,
    BadRequest,
    Blocked,
    Busy,
    Done,
    Money,
    NoCredit,
    NoImage,
    Order,
    Picture,
    Quote,
    Size,
    TaskFailed,
    Unclear,
)
from tests.contracts import input_image, wired
from tests.simulators.openai import OpenAISimulator

RED, BLUE = input_image(), input_image("blue")
FLARE = OpenAI.models["gpt-image-2.6-flare"]
USAGE = {"input_tokens_details": {"text_tokens": 14, "image_tokens": 0}, "output_tokens": 196}


def read(body, model=FLARE):
    return OpenAI(None).read_submit(httpx.Response(200, json=body), Order(model=model, prompt="x"))


@pytest.fixture
async def wire():
    async with wired(OpenAI, OpenAISimulator()) as wire:
        yield wire


@pytest.mark.parametrize(
    ("model", "asked", "sent"),
    [
        (FLARE.name, {}, {"n": 1}),
        (
            FLARE.name,
            {"n": 2, "size": Size(1536, 1024), "params": {"quality": "low"}},
            {"n": 2, "size": "1536x1024", "quality": "low"},
        ),
        (
            "a-gateway/model",
            {"seed": 0, "negative": "blur", "aspect": "4:5"},
            {"n": 1, "seed": 0, "negative_prompt": "blur", "aspect_ratio": "4:5"},
        ),
    ],
)
async def test_the_exact_generation(wire, model, asked, sent):
    done = await wire.submit(wire.order(model, **asked))
    assert wire.sent.path == "/v1/images/generations"
    assert wire.sent.json == {"model": model, "prompt": "a tin robot"} | sent
    assert len(done.pictures) == sent["n"]


@pytest.mark.parametrize(("images", "part"), [((RED,), "image"), ((RED, BLUE), "image[]")])
async def test_the_exact_edit(wire, images, part):
    done = await wire.submit(wire.order(images=images, mask=BLUE, params={"output_compression": 80}))
    assert wire.sent.path == "/v1/images/edits"
    assert wire.sent.form == {
        "model": [b"gpt-image-2.6-flare"],
        "prompt": [b"a tin robot"],
        "n": [b"1"],
        "output_compression": [b"80"],
        part: [image.data for image in images],
        "mask": [BLUE.data],
    }
    assert b64decode(done.pictures[0].source) == wire.vendor.image(*wire.vendor.sales.values())


@pytest.mark.parametrize(
    ("item", "source"),
    [
        ({"url": "/files/1.png", "b64_json": None}, "/files/1.png"),
        ({"url": "", "b64_json": "aGk="}, "aGk="),
        ({"url": "https://files.example/1.png", "b64_json": "aGk="}, "aGk="),
    ],
)
def test_whichever_form_arrives_is_taken(item, source):
    assert read({"data": [item]}) == Done([Picture(source)])


@pytest.mark.parametrize(
    ("body", "kind", "words"),
    [
        ({"data": []}, NoImage, "no image"),
        ({"data": [{"revised_prompt": "I cannot draw that"}]}, NoImage, "I cannot draw that"),
        ({"error": {"code": "moderation_blocked", "message": "Unsafe."}}, Blocked, "Unsafe."),
        ({"data": None, "error": "Upstream failed."}, TaskFailed, "Upstream failed."),
    ],
)
def test_a_success_without_an_image_may_have_been_billed(body, kind, words):
    failed = read(body)
    assert (type(failed.error), failed.billed) == (kind, "maybe")
    assert words in str(failed.error)


def test_a_reply_of_unknown_shape_gets_no_verdict():
    with pytest.raises(KeyError):
        read({"images": ["https://files.example/1.png"]})


@pytest.mark.parametrize(
    ("model", "usage", "cost"),
    [
        (FLARE, USAGE, Money.parse("0.00595 USD")),
        (FLARE, USAGE | {"output_tokens": 0}, None),
        (FLARE, {"input_tokens_details": None}, None),
        (replace(FLARE, price="0.30 CNY"), USAGE, None),
        (OpenAI.unlisted("other"), USAGE, None),
    ],
)
def test_the_cost_comes_from_usage_where_the_rates_are_known(model, usage, cost):
    assert read({"data": [{"b64_json": "aGk="}], "usage": usage}, model).cost == cost


@pytest.mark.parametrize(
    ("model", "size", "quality", "tokens"),
    [
        ("gpt-image-2.5-flare", Size(1024, 1024), "low", 196),
        ("gpt-image-2.5-flare", Size(1536, 1024), "high", 1372),
        ("gpt-image-2.5-flare", Size(1024, 1024), "auto", 7024),
        ("gpt-image-2.6-flare", Size(1024, 1024), "low", 823),
        ("gpt-image-2", Size(1024, 1024), "medium", 1756),
        ("gpt-image-2", None, None, 23719),
    ],
)
def test_the_worst_case_follows_the_published_token_counts(model, size, quality, tokens):
    order = Order(model=OpenAI.models[model], prompt="x", size=size, params={"quality": quality})
    quote = OpenAI(None).quote(order)
    assert quote.worst.amount * 10**6 == tokens * 30 + 17 * 5
    assert 0 < quote.expected.amount <= quote.worst.amount


@pytest.mark.parametrize(
    ("model", "params"), [(OpenAI.unlisted("new"), {}), (FLARE, {"output_format": "gif"})]
)
def test_what_has_no_known_bound_has_no_price(model, params):
    assert OpenAI(None).quote(Order(model=model, prompt="x", params=params)) == Quote()


@pytest.mark.parametrize(
    ("status", "error", "headers", "kind", "wait"),
    [
        (429, {"code": "rate_limit_exceeded", "message": "Please try again in 12s."}, {}, Busy, 12),
        (429, {"message": "Over quota for this minute"}, {"Retry-After": "3"}, Busy, 3),
        (429, {"message": "Request too large for images per min"}, {}, BadRequest, None),
        (429, {"message": "No."}, {"x-should-retry": "false"}, BadRequest, None),
        (429, {"code": None, "type": "insufficient_quota"}, {}, NoCredit, None),
        (429, {"code": "project_spend_limit_exceeded"}, {}, NoCredit, None),
        (503, {"code": "server_is_overloaded"}, {}, Busy, None),
        (503, {"code": "model_not_found"}, {}, BadRequest, None),
        (503, {"message": "Unavailable"}, {}, Unclear, None),
        (403, {"message": "Unsupported region"}, {}, BadKey, None),
        (400, {"code": "moderation_blocked"}, {}, Blocked, None),
        (
            400,
            {"code": "400", "message": "Your request was rejected by the safety system."},
            {},
            Blocked,
            None,
        ),
        (
            429,
            {"code": "429", "message": "OpenAIException - You exceeded your current quota"},
            {},
            NoCredit,
            None,
        ),
        (500, "Oops.", {}, Unclear, None),
    ],
)
def test_errors_are_sorted_by_code_first(status, error, headers, kind, wait):
    found = OpenAI(None).error(httpx.Response(status, json={"error": error}, headers=headers))
    assert (type(found), found.retry_after) == (kind, wait)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("", "/v1"),
        ("/", "/v1"),
        ("/v1", "/v1"),
        ("/v1/", "/v1"),
        ("/api/v1", "/api/v1"),
        ("/v1/images/generations", "/v1"),
        ("/api/v3/images/edits/", "/api/v3"),
        ("/images/generations", ""),
    ],
)
def test_the_base_url_may_be_written_in_any_usual_way(written, meant):
    assert OpenAI.normalize(f"https://host.example{written}") == f"https://host.example{meant}"

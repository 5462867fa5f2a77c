from types import SimpleNamespace

import httpx
import pytest

from paintonce.contrib_transports.silicon import Silicon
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
    Size,
    Unclear,
)
from tests.contracts import input_image, wired
from tests.simulators.silicon import SiliconSimulator
from tests.transports.shelf import assert_every_model_sells_one_image, read

RED, BLUE = input_image(), input_image("blue")
QWEN = "Qwen/Qwen-Image"


@pytest.fixture
async def wire():
    async with wired(Silicon, SiliconSimulator()) as wire:
        yield wire


@pytest.mark.parametrize(
    ("model", "asked", "body"),
    [
        (QWEN, {}, {"image_size": "1328x1328"}),
        ("Some/Other", {}, {"image_size": "1024x1024"}),
        (
            "Kwai-Kolors/Kolors",
            {"size": Size(960, 1280), "seed": 0, "negative": "blur"},
            {"image_size": "960x1280", "seed": 0, "negative_prompt": "blur"},
        ),
        (f"{QWEN}-Edit-2509", {"images": (RED, BLUE)}, {"image": RED.data_uri(), "image2": BLUE.data_uri()}),
        (
            "black-forest-labs/FLUX.1-Kontext-pro",
            {"images": (RED,), "aspect": "16:9"},
            {"input_image": RED.data_uri(), "aspect_ratio": "16:9"},
        ),
        (
            "black-forest-labs/FLUX.1-dev",
            {"params": {"num_inference_steps": 30}},
            {"image_size": "1024x1024", "num_inference_steps": 30},
        ),
    ],
)
async def test_the_exact_request(wire, model, asked, body):
    done = await wire.submit(order := wire.order(model, **asked))
    assert wire.sent.json == {"model": model, "prompt": "a tin robot"} | body
    assert len(done.pictures) == order.n


async def test_every_listed_model_sells_one_image(wire):
    await assert_every_model_sells_one_image(wire)


@pytest.mark.parametrize(("options", "header"), [({}, None), ({"watermark": False}, "0")])
async def test_the_watermark_stays_unless_the_user_turns_it_off(wire, options, header):
    wire.account.options = options
    await wire.submit(wire.order())
    assert wire.sent.headers.get("X-Enable-Watermark") == header


@pytest.mark.parametrize(("name", "most"), [("a/New", 0), ("a/New-Edit", 3), ("a/New-Kontext", 1)])
def test_only_editing_models_take_input_images(name, most):
    assert Silicon.unlisted(name).images == (0, most)


@pytest.mark.parametrize("field", ["images", "data"])
def test_either_list_is_read(field):
    assert read(Silicon, QWEN, {field: [{"url": "/1"}], "seed": 7}) == Done([Picture("/1", seed=7)])
    assert type(read(Silicon, QWEN, {field: []}).error) is NoImage


@pytest.mark.parametrize(
    ("status", "body", "kind"),
    [
        (429, {"code": 50604, "message": "IPM limit reached"}, Busy),
        (429, {"code": 50604, "message": "IPD limit reached"}, NoCredit),
        (503, {"code": 50505, "message": "Overloaded"}, Busy),
        (401, "Invalid token", BadKey),
        (402, {"code": 30001, "message": "Insufficient"}, NoCredit),
        (403, {"code": 30001, "message": "Insufficient"}, NoCredit),
        (403, {"code": 30003, "message": "Model disabled"}, BadRequest),
        (451, {"message": "Prohibited"}, Blocked),
        (504, "Timed out", Unclear),
    ],
)
def test_errors(status, body, kind):
    error = Silicon(None).error(httpx.Response(status, json=body))
    assert type(error) is kind
    assert (body if isinstance(body, str) else body["message"]) in str(error)


@pytest.mark.parametrize(("site", "price"), [("cn", Money.parse("0.30 CNY")), ("com", None)])
def test_prices_hold_for_the_china_site_only(site, price):
    transport = Silicon(SimpleNamespace(base_url=f"https://api.siliconflow.{site}/v1"))
    assert transport.quote(Order(model=Silicon.models[QWEN], prompt="x")).worst == price

import httpx
import pytest

from paintonce.contrib_transports.ovms import Ovms
from paintonce.plugins.transport import BadKey, BadRequest, Busy, Size, Unclear
from tests.contracts import input_image, wired
from tests.simulators.ovms import OvmsSimulator
from tests.transports.shelf import assert_every_model_sells_one_image

RED, WHITE = input_image(), input_image("white")


@pytest.fixture
async def wire():
    async with wired(Ovms, OvmsSimulator()) as wire:
        yield wire


async def test_the_exact_generation(wire):
    params = {"num_inference_steps": 20}
    await wire.submit(wire.order("mine", n=2, size=Size(512, 512), seed=0, negative="blur", params=params))
    assert wire.sent.path == "/v3/images/generations"
    assert wire.sent.json == params | {
        "model": "mine",
        "prompt": "a tin robot",
        "negative_prompt": "blur",
        "size": "512x512",
        "n": 2,
        "rng_seed": 0,
    }


async def test_the_exact_inpainting(wire):
    await wire.submit(wire.order("mine", seed=7, images=(RED,), mask=WHITE, params={"strength": 0.5}))
    assert wire.sent.form == {
        "model": [b"mine"],
        "prompt": [b"a tin robot"],
        "n": [b"1"],
        "rng_seed": [b"7"],
        "strength": [b"0.5"],
        "image": [RED.data],
        "mask": [WHITE.data],
    }


async def test_sending_an_order_again_asks_for_the_same_picture(wire):
    order = wire.order()
    seeds = [(await wire.submit(each)).pictures[0].seed for each in (order, order, wire.order())]
    assert seeds == [call.json["rng_seed"] for call in wire.vendor.seen("submit")]
    assert seeds[0] == seeds[1] != seeds[2]


async def test_every_listed_model_sells_one_image(wire):
    await assert_every_model_sells_one_image(wire)


@pytest.mark.parametrize(
    ("status", "text", "kind"),
    [
        (500, "Mediapipe is not loaded yet", Busy),
        (500, "Unauthorized request due to invalid or missing api-key", BadKey),
        (401, "Unauthorized request due to invalid or missing api-key", BadKey),
        (400, "Mediapipe execution failed. MP status - Error during images generation", BadRequest),
        (404, "Mediapipe graph definition with requested name is not found", BadRequest),
        (412, "Inpainting pipeline is not available for this model", BadRequest),
        (500, "Internal server error", Unclear),
    ],
)
def test_errors(status, text, kind):
    error = Ovms(None).error(httpx.Response(status, json={"error": text}))
    assert (type(error), str(error)) == (kind, f"HTTP {status}: {text}")


@pytest.mark.parametrize("path", ["", "/v3/", "/v3/images/generations"])
def test_the_prefix_is_added_where_it_is_missing(path):
    assert Ovms.normalize(f"http://host.example:9000{path}") == "http://host.example:9000/v3"

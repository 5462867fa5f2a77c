import httpx
import pytest

from paintonce.contrib_transports.ppio import Ppio
from paintonce.plugins.transport import (
    BadInput,
    BadKey,
    BadRequest,
    Blocked,
    Busy,
    Done,
    Lost,
    NoCredit,
    NoImage,
    Picture,
    Running,
    Size,
    Task,
    TaskFailed,
    Unclear,
)
from paintonce.testing.faults import Refuse, Reply
from tests.contracts import input_image, wired
from tests.simulators.ppio import PpioSimulator, error
from tests.transports.shelf import assert_every_model_sells_one_image, read

RED, WHITE = input_image(), input_image("white")
ASKED = {"size": Size(1280, 1024), "params": {"watermark": False}}
SINGLE = {"sequential_image_generation": "disabled"}
SAMPLING = {"steps": 20, "guidance_scale": 7, "sampler_name": "Euler a"}
SOURCE = {"image_base64": RED.base64()}


def polled(status, **fields):
    return Reply({"task": {"status": f"TASK_STATUS_{status}"} | fields.pop("task", {})} | fields)


@pytest.fixture
async def wire():
    async with wired(Ppio, PpioSimulator()) as wire:
        yield wire


@pytest.mark.parametrize(
    ("path", "asked", "body"),
    [
        ("async/qwen-image-txt2img", ASKED, {"size": "1280*1024", "watermark": False}),
        ("async/glm-image", ASKED, {"size": "1280x1024", "watermark_enabled": False}),
        (
            "async/jimeng-txt2img-v3.1",
            ASKED,
            {"width": 1280, "height": 1024, "logo_info": {"add_logo": False}},
        ),
        ("async/qwen-image-edit", {"images": (RED,), "seed": 0}, {"image": RED.data_uri(), "seed": 0}),
        (
            "async/flux-1-kontext-dev",
            {"images": (RED,), "n": 2},
            {"images": [RED.data_uri()], "num_images": 2},
        ),
        ("async/flux-1-kontext-max", {"aspect": "16:9"}, {"aspect_ratio": "16:9"}),
        ("async/z-image-turbo-2", {}, {}),
        ("seedream-4.0", {"images": (RED,)}, {"images": [RED.data_uri()]} | SINGLE),
        ("seedream-4.5", {"images": (RED,)}, {"image": [RED.base64()]} | SINGLE),
    ],
)
async def test_the_exact_request(wire, path, asked, body):
    await wire.submit(wire.order(path.removeprefix("async/"), **asked))
    assert (wire.sent.path, wire.sent.json) == (f"/v3/{path}", {"prompt": "a tin robot"} | body)


@pytest.mark.parametrize(
    ("action", "asked", "fields"),
    [
        ("txt2img", {"negative": "blur"}, {"width": 1024, "height": 1024, "negative_prompt": "blur"}),
        ("img2img", {"images": (RED,)}, SOURCE | {"width": 512, "height": 512, "strength": 0.5}),
        ("inpainting", {"images": (RED,), "mask": WHITE}, SOURCE | {"mask_image_base64": WHITE.base64()}),
    ],
)
async def test_the_exact_checkpoint_request(wire, action, asked, fields):
    extra = {"extra": {"response_image_type": "png"}}
    await wire.submit(wire.order("mine.safetensors", n=2, params=extra, **asked))
    request = {"model_name": "mine.safetensors", "prompt": "a tin robot", "image_num": 2} | SAMPLING | fields
    assert (wire.sent.path, wire.sent.json) == (f"/v3/async/{action}", {"request": request} | extra)


async def test_inpainting_refuses_a_size_that_it_would_drop(wire):
    with pytest.raises(BadInput, match="size"):
        await wire.submit(wire.order("mine.safetensors", images=(RED,), mask=WHITE, size=Size(768, 768)))


async def test_every_listed_model_sells_one_image(wire):
    await assert_every_model_sells_one_image(wire)


@pytest.mark.parametrize(
    ("body", "reading"),
    [
        ({"task_id": "t"}, Task("t")),
        ({"images": ["/1", {"url": "/2"}, {"image_url": "/3"}]}, Done([*map(Picture, ("/1", "/2", "/3"))])),
    ],
)
def test_the_reply_decides_between_task_and_result(body, reading):
    assert read(Ppio, "seedream-4.5", body) == reading


@pytest.mark.parametrize(
    ("reply", "state"),
    [
        (polled("QUEUED", task={"progress_percent": 0}), Running(None, "queued")),
        (polled("PROCESSING", task={"progress_percent": 40, "reason": "failed once"}), Running(40)),
        (
            polled("SUCCEED", images=["/1", "/2", "/3"], extra={"has_nsfw_contents": [False, True]}),
            Done([Picture("/1"), Picture("/2", flagged=True), Picture("/3")]),
        ),
    ],
)
async def test_states(wire, reply, state):
    wire.vendor.inject("poll", Refuse(reply))
    assert await wire.transport.poll(Task("t"), wire.order()) == state


@pytest.mark.parametrize(
    ("reply", "kind", "billed"),
    [
        (polled("FAILED", task={"reason": "NSFW detected"}), TaskFailed, "maybe"),
        (polled("FAILED"), TaskFailed, "maybe"),
        (polled("SUCCEED", images=[]), NoImage, "maybe"),
        (error(404, "TASK_NOT_FOUND", "No such task."), Lost, "yes"),
    ],
)
async def test_verdicts(wire, reply, kind, billed):
    wire.vendor.inject("poll", Refuse(reply))
    failed = await wire.transport.poll(Task("t"), wire.order())
    assert (type(failed.error), failed.billed) == (kind, billed)


async def test_a_failed_poll_is_no_verdict(wire):
    wire.vendor.inject("poll", Refuse(error(500, "GET_RESULT_FAILED", "Try again.")))
    with pytest.raises(Unclear):
        await wire.transport.poll(Task("t"), wire.order())


@pytest.mark.parametrize(
    ("status", "reason", "kind"),
    [
        (429, "RATE_LIMIT_EXCEEDED", Busy),
        (400, "MISSING_API_KEY", BadKey),
        (403, "NEED_REAL_NAME_VERIFY", BadKey),
        (400, "BILLING_BALANCE_NOT_ENOUGH", NoCredit),
        (403, "NOT_ENOUGH_BALANCE", NoCredit),
        (400, "ILLEGAL_IMAGE_CONTENT", Blocked),
        (404, "API_NOT_FOUND", BadRequest),
        (500, "CREATE_TASK_FAILED", Unclear),
        (503, "SERVICE_NOT_AVAILABLE", Unclear),
    ],
)
def test_errors_are_sorted_by_reason(status, reason, kind):
    found = Ppio(None).error(httpx.Response(status, json=error(status, reason, "Words.").body))
    assert (type(found), str(found)) == (kind, f"HTTP {status} {reason}: Words.")

import time

import pytest

from paintonce.contrib_transports.replicate import Replicate
from paintonce.plugins.transport import (
    BadInput,
    BadKey,
    BadRequest,
    Blocked,
    Busy,
    Done,
    Expired,
    InputImage,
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
from tests.simulators.replicate import ReplicateSimulator, problem

RED = input_image()
PROMPT = {"prompt": "a tin robot"}
VERSION = "stability-ai/sdxl:" + "ab" * 32
LINK = "https://files.example/1.webp"


@pytest.fixture
async def wire():
    async with wired(Replicate, ReplicateSimulator()) as wire:
        yield wire


async def poll_with(wire, prediction, model=None):
    wire.vendor.inject("poll", Refuse(Reply(prediction)))
    return await wire.transport.poll(Task("t"), wire.order(model))


@pytest.mark.parametrize(
    ("model", "asked", "path", "body"),
    [
        (
            "black-forest-labs/flux-schnell",
            {"n": 2, "aspect": "4:3", "seed": 0, "params": {"output_format": "png"}},
            "/v1/models/black-forest-labs/flux-schnell/predictions",
            {
                "input": PROMPT
                | {
                    "num_outputs": 2,
                    "aspect_ratio": "4:3",
                    "seed": 0,
                    "go_fast": False,
                    "output_format": "png",
                }
            },
        ),
        (
            "google/nano-banana",
            {"images": (RED,)},
            "/v1/models/google/nano-banana/predictions",
            {"input": PROMPT | {"image_input": [RED.data_uri()]}},
        ),
        (
            VERSION,
            {"size": Size(768, 512), "negative": "blur"},
            "/v1/predictions",
            {"version": VERSION, "input": PROMPT | {"width": 768, "height": 512, "negative_prompt": "blur"}},
        ),
        ("deployments/me/mine", {}, "/v1/deployments/me/mine/predictions", {"input": PROMPT}),
    ],
)
async def test_the_exact_request(wire, model, asked, path, body):
    await wire.submit(wire.order(model, **asked))
    assert (wire.sent.path, wire.sent.json) == (path, body)
    assert "Prefer" not in wire.sent.headers


async def test_a_large_input_is_uploaded_first(wire):
    large = InputImage("image/png", RED.size, RED.data.ljust(300_000))
    await wire.submit(wire.order(images=(large,)))
    assert wire.vendor.seen("other")[0].form["content"] == [large.data]
    assert wire.sent.json["input"]["image"] == f"{wire.vendor.origin}/v1/files/f1"


@pytest.mark.parametrize("asked", [{"aspect": "4:3"}, {"params": {"image": LINK}}])
async def test_what_an_input_image_would_override_is_refused(wire, asked):
    with pytest.raises(BadInput):
        await wire.submit(wire.order(images=(RED,), **asked))


async def test_a_starting_prediction_is_polled_to_its_images(wire):
    wire.vendor.seconds = 60
    task = await wire.submit(order := wire.order(n=2))
    assert await wire.transport.poll(task, order) == Running(50, "processing")
    wire.vendor.finish()
    pictures = [
        Picture(link, seed=order.certain_seed) for link in wire.vendor.links(wire.vendor.sales[task.id])
    ]
    assert await wire.transport.poll(task, order) == Done(pictures)


@pytest.mark.parametrize("output", [LINK, [LINK], {"images": [LINK], "caption": "a robot", "steps": 4}])
async def test_output_of_any_shape(wire, output):
    assert await poll_with(wire, {"status": "succeeded", "output": output}) == Done([Picture(LINK)])


async def test_partial_output_is_not_a_result(wire):
    assert await poll_with(wire, {"status": "processing", "output": [LINK]}) == Running(detail="processing")


@pytest.mark.parametrize(
    ("prediction", "model", "kind", "billed"),
    [
        ({"status": "failed", "error": "Output was flagged as sensitive. (E005)"}, None, Blocked, "no"),
        ({"status": "failed", "error": "Input validation error: width"}, None, BadRequest, "no"),
        ({"status": "failed", "error": "Interrupted (code: PA)"}, None, TaskFailed, "no"),
        ({"status": "failed", "error": "E1001"}, "deployments/me/mine", TaskFailed, "maybe"),
        ({"status": "aborted"}, None, TaskFailed, "no"),
        ({"status": "canceled"}, None, TaskFailed, "maybe"),
        ({"status": "succeeded", "output": []}, None, NoImage, "maybe"),
        ({"status": "succeeded", "output": None, "input": None, "data_removed": True}, None, Expired, "yes"),
    ],
)
async def test_final_statuses(wire, prediction, model, kind, billed):
    failed = await poll_with(wire, prediction, model)
    assert (type(failed.error), failed.billed) == (kind, billed)


async def test_an_unknown_task_is_lost(wire):
    assert isinstance((await wire.transport.poll(Task("t"), wire.order())).error, Lost)


async def test_a_cancel_claims_a_saving_only_for_a_run_that_never_began(wire):
    wire.vendor.seconds = 60
    task = await wire.submit(order := wire.order())
    assert not await wire.transport.cancel(task, order)
    assert wire.vendor.sales[task.id].cancelled
    wire.vendor.inject("cancel", Refuse(Reply({"status": "aborted"})))
    assert await wire.transport.cancel(task, order)


async def test_a_lost_reply_is_found_only_by_a_seed_of_our_own(wire):
    wire.vendor.page_size = 1
    task = await wire.submit(order := wire.order())
    doubtful = [wire.order(seed=7), wire.order("google/nano-banana"), wire.order(VERSION)]
    for other in [wire.order(), *doubtful]:
        await wire.submit(other)
    assert await wire.transport.find(order, time.time()) == task
    assert [await wire.transport.find(other, time.time()) for other in [wire.order(), *doubtful]] == [
        None
    ] * 4


@pytest.mark.parametrize(
    ("refusal", "kind", "wait"),
    [
        ("busy", Busy, 1),
        ("bad_key", BadKey, None),
        ("no_credit", NoCredit, None),
        ("bad_request", BadRequest, None),
        (problem(503, "Service unavailable"), Unclear, None),
    ],
)
async def test_refusals(wire, refusal, kind, wait):
    reply = wire.vendor.refusal(refusal) if isinstance(refusal, str) else refusal
    wire.vendor.inject("submit", Refuse(reply))
    with pytest.raises(kind, match=reply.body["detail"]) as error:
        await wire.submit(wire.order())
    assert error.value.retry_after == wait

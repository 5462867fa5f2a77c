import base64

import pytest

from paintonce.contrib_transports.sdcpp import SdCpp
from paintonce.plugins.transport import (
    BadInput,
    BadRequest,
    Busy,
    Lost,
    NoImage,
    Running,
    Size,
    Task,
    TaskFailed,
    Unclear,
)
from paintonce.testing.faults import Refuse, Reply
from tests.contracts import input_image, wired
from tests.simulators.sdcpp import SdCppSimulator

RED, MASK = input_image(), input_image("white")
EDIT = {"images": (RED,), "mask": MASK}
JOBS = "/sdcpp/v1/img_gen"


@pytest.fixture
async def wire():
    async with wired(SdCpp, SdCppSimulator()) as wire:
        yield wire


@pytest.mark.parametrize(
    ("model", "asked", "path", "fields"),
    [
        ("loaded", {}, JOBS, {"batch_count": 1}),
        (
            "loaded",
            {"n": 2, "size": Size(512, 768), "seed": 0, "negative": "blur"},
            JOBS,
            {"batch_count": 2, "width": 512, "height": 768, "seed": 0, "negative_prompt": "blur"},
        ),
        ("loaded", EDIT, JOBS, {"batch_count": 1, "init_image": RED.base64(), "mask_image": MASK.base64()}),
        ("loaded-edit", {"images": (RED,)}, JOBS, {"batch_count": 1, "ref_images": [RED.base64()]}),
        ("sdapi", {"params": {"steps": 4}}, "/sdapi/v1/txt2img", {"batch_size": 1, "steps": 4}),
        (
            "sdapi",
            EDIT,
            "/sdapi/v1/img2img",
            {"batch_size": 1, "init_images": [RED.base64()], "mask": MASK.base64()},
        ),
    ],
)
async def test_the_exact_request(wire, model, asked, path, fields):
    await wire.submit(order := wire.order(model, **asked))
    assert wire.sent.path == path
    fields = fields | (RED.size._asdict() if order.images else {})
    assert wire.sent.json == {"prompt": "a tin robot", "seed": order.certain_seed} | fields


async def test_a_job_goes_from_the_queue_to_its_images(wire):
    wire.vendor.seconds = 60
    task = await wire.submit(order := wire.order(n=2, seed=7))
    assert await wire.transport.poll(task, order) == Running(detail="number 2 in the queue")
    wire.vendor.finish()
    done, sale = await wire.transport.poll(task, order), wire.vendor.sales[task.id]
    assert [(base64.b64decode(picture.source), picture.seed) for picture in done.pictures] == [
        (wire.vendor.image(sale, 0), 7),
        (wire.vendor.image(sale, 1), 8),
    ]


async def test_the_blocking_route_drops_a_leading_grid(wire):
    wire.vendor.inject("submit", Refuse(Reply({"images": ["grid", "one", "two"]})))
    done = await wire.submit(wire.order("sdapi", n=2))
    assert [picture.source for picture in done.pictures] == ["one", "two"]


@pytest.mark.parametrize(
    ("reply", "kind", "words"),
    [
        (Reply({"error": "job not found"}, 404), Lost, "job not found"),
        (Reply({"error": "job expired"}, 410), Lost, "job expired"),
        (
            Reply({"status": "failed", "error": {"code": "generation_failed", "message": "no"}}),
            TaskFailed,
            "no",
        ),
        (Reply({"status": "cancelled", "error": None}), TaskFailed, "cancelled"),
        (Reply({"status": "completed", "result": {"images": []}}), NoImage, "The server returned no image."),
    ],
)
async def test_final_statuses(wire, reply, kind, words):
    wire.vendor.inject("poll", Refuse(reply))
    failed = await wire.transport.poll(Task("t"), wire.order())
    assert (type(failed.error), str(failed.error), failed.billed) == (kind, words, "no")


@pytest.mark.parametrize(
    ("seconds", "started", "gone"), [(60, False, True), (60, True, False), (0, False, False)]
)
async def test_only_a_queued_job_can_be_cancelled(wire, seconds, started, gone):
    wire.vendor.seconds, wire.vendor.started = seconds, started
    task = await wire.submit(order := wire.order())
    assert await wire.transport.cancel(task, order) is gone


@pytest.mark.parametrize(
    ("reply", "kind", "words"),
    [
        (Reply({"error": "job queue is full"}, 429), Busy, "full"),
        (Reply({"error": "invalid json", "message": "line 1"}, 400), BadRequest, "line 1"),
        (Reply({"error": "generate_image returned no results"}, 500), BadRequest, "no results"),
        (Reply({"error": "HTTPException", "detail": "Invalid encoded image"}, 500), BadRequest, "Invalid"),
        (Reply({"detail": "Not Found"}, 404), BadRequest, "named sdapi"),
        (Reply(b"Bad gateway", 502), Unclear, "Bad gateway"),
    ],
)
async def test_refusals(wire, reply, kind, words):
    wire.vendor.inject("submit", Refuse(reply))
    with pytest.raises(kind, match=words):
        await wire.submit(wire.order())


@pytest.mark.parametrize(
    "asked",
    [
        {"model": "sdxl.safetensors"},
        {"params": {"steps": 4}},
        {"params": {"sample_params": {"sample_steps": 101}}},
        {"model": "sdapi", "prompt": '<sd_cpp_extra_args>{"batch_count": 8}</sd_cpp_extra_args>'},
    ],
)
async def test_what_the_server_would_ignore_or_change_is_refused(wire, asked):
    with pytest.raises(BadInput):
        await wire.submit(wire.order(**asked))


@pytest.mark.parametrize("path", ["", "/v1", "/sdapi/v1/", "/sdcpp/v1/img_gen"])
def test_base_urls(path):
    assert SdCpp.normalize(f"http://sdcpp{path}") == "http://sdcpp"


def test_a_user_and_password_go_as_basic_auth():
    assert SdCpp.auth("me:secret") == {"Authorization": "Basic bWU6c2VjcmV0"}

from types import SimpleNamespace

import httpx
import pytest

from paintonce.contrib_transports.dashscope import DashScope
from paintonce.plugins.transport import (
    BadInput,
    BadKey,
    BadRequest,
    Blocked,
    Busy,
    Done,
    Lost,
    Money,
    NoCredit,
    NoImage,
    Order,
    Picture,
    Running,
    Size,
    Task,
    TaskFailed,
    Unclear,
)
from paintonce.testing.faults import Refuse
from tests.contracts import input_image, wired
from tests.simulators.dashscope import DashScopeSimulator, answer

RED, MASK = input_image(), input_image("white")
PROMPT = {"prompt": "a tin robot"}
TEXT = {"text": "a tin robot"}
ASKED = {"n": 2, "size": Size(1280, 1280), "seed": 0, "negative": "blur", "params": {"watermark": True}}
TUNED = {"n": 2, "size": "1280*1280", "seed": 0, "watermark": True}


def messages(*content):
    return {"messages": [{"role": "user", "content": list(content)}]}


@pytest.fixture
async def wire():
    async with wired(DashScope, DashScopeSimulator()) as wire:
        yield wire


@pytest.mark.parametrize(
    ("model", "asked", "route", "inputs", "parameters"),
    [
        ("wan2.2-t2i-flash", {}, "text2image", PROMPT, {"n": 1}),
        ("wan2.2-t2i-flash", ASKED, "text2image", PROMPT | {"negative_prompt": "blur"}, TUNED),
        ("wan2.6-t2i", ASKED, "image-generation", messages(TEXT), TUNED | {"negative_prompt": "blur"}),
        (
            "qwen-image-edit",
            {"images": (RED,)},
            "multimodal-generation",
            messages({"image": RED.data_uri()}, TEXT),
            {"n": 1},
        ),
        (
            "wan2.5-i2i-preview",
            {"images": (RED,)},
            "image2image",
            PROMPT | {"images": [RED.data_uri()]},
            {"n": 1},
        ),
        (
            "wanx2.1-imageedit",
            {"images": (RED,), "params": {"function": "colorization"}},
            "image2image",
            PROMPT | {"function": "colorization", "base_image_url": RED.data_uri()},
            {"n": 1},
        ),
        (
            "wanx2.1-imageedit",
            {"images": (RED,), "mask": MASK},
            "image2image",
            PROMPT
            | {"function": "description_edit_with_mask"}
            | {"base_image_url": RED.data_uri(), "mask_image_url": MASK.data_uri()},
            {"n": 1},
        ),
        ("wan2.1-t2i-turbo", {}, "text2image", PROMPT, {"n": 1}),
        ("qwen-image-2.0-2026-03-03", {}, "multimodal-generation", messages(TEXT), {"n": 1}),
        ("wan9-image", {}, "image-generation", messages(TEXT), {"n": 1}),
    ],
)
async def test_the_exact_request(wire, model, asked, route, inputs, parameters):
    await wire.submit(wire.order(model, **asked))
    assert wire.sent.path.startswith(f"/api/v1/services/aigc/{route}/")
    assert wire.sent.json == {"model": model, "input": inputs, "parameters": parameters}


async def test_every_listed_model_sells_one_image_in_the_mode_it_declares(wire):
    for model in DashScope.models.values():
        order = wire.order(model.name, images=(RED,) * model.images[0])
        reading = await wire.submit(order)
        assert isinstance(reading, Task) == model.task, model.name
        done = await wire.transport.poll(Task(reading.id), order) if model.task else reading
        [link] = wire.vendor.links(list(wire.vendor.sales.values())[-1])
        assert done == Done([Picture(link)], billed_count=1)


async def test_only_a_queued_task_can_be_cancelled(wire):
    wire.vendor.seconds = 60
    task = await wire.submit(order := wire.order())
    wire.vendor.waiting = "RUNNING"
    assert await wire.transport.poll(task, order) == Running()
    assert not await wire.transport.cancel(task, order)
    wire.vendor.waiting = "PENDING"
    assert await wire.transport.poll(task, order) == Running(detail="queued")
    assert await wire.transport.cancel(task, order)
    assert (await wire.transport.poll(task, order)).billed == "no"


async def test_partial_success_counts_only_the_good_images(wire):
    results = [{"url": "https://files.example/1.png"}, {"code": "DataInspectionFailed", "message": "No."}]
    reply = answer({"task_status": "SUCCEEDED", "results": results}, usage={"image_count": 1})
    wire.vendor.inject("poll", Refuse(reply))
    assert await wire.transport.poll(Task("t"), wire.order(n=2)) == Done(
        [Picture("https://files.example/1.png")], billed_count=1, note="DataInspectionFailed: No."
    )


@pytest.mark.parametrize(
    ("output", "kind", "billed"),
    [
        ({"task_status": "FAILED", "code": "DataInspectionFailed", "message": "No."}, Blocked, "no"),
        ({"task_status": "FAILED", "results": [{"code": "IPInfringementSuspect"}]}, Blocked, "no"),
        ({"task_status": "FAILED", "code": "InvalidParameter"}, BadRequest, "no"),
        ({"task_status": "FAILED", "code": "ModelServingError"}, TaskFailed, "no"),
        ({"task_status": "FAILED"}, TaskFailed, "no"),
        ({"task_status": "SUCCEEDED", "results": []}, NoImage, "maybe"),
        ({"task_status": "UNKNOWN"}, Lost, "yes"),
    ],
)
async def test_verdicts(wire, output, kind, billed):
    wire.vendor.inject("poll", Refuse(answer(output)))
    failed = await wire.transport.poll(Task("t"), wire.order())
    assert (type(failed.error), failed.billed) == (kind, billed)


@pytest.mark.parametrize(
    ("status", "code", "message", "kind"),
    [
        (429, "Throttling.AllocationQuota", "Allocated quota exceeded", Busy),
        (429, "Throttling.AllocationQuota", "Free allocated quota exceeded.", NoCredit),
        (429, "PrepaidBillOverdue", "Overdue.", NoCredit),
        (400, "Arrearage", "Overdue.", NoCredit),
        (403, "AllocationQuota.FreeTierOnly", "Used up.", NoCredit),
        (500, "ModelServingError", "No capacity.", Busy),
        (403, "Workspace.AccessDenied", "Denied.", BadKey),
        (403, "AccessDenied", "current user api does not support asynchronous calls", BadRequest),
        (404, "ModelNotFound", "No such model.", BadRequest),
        (400, "IPInfringementSuspect", "No.", Blocked),
        (500, "InternalError.Algo", "Oops.", Unclear),
    ],
)
def test_errors_are_sorted_by_code_first(status, code, message, kind):
    error = DashScope(None).error(httpx.Response(status, json={"code": code, "message": message}))
    assert (type(error), str(error)) == (kind, f"HTTP {status} {code}: {message}")


@pytest.mark.parametrize(
    ("host", "price"),
    [
        ("dashscope.aliyuncs.com", Money.parse("0.28 CNY")),
        ("ws-1.cn-beijing.maas.aliyuncs.com", Money.parse("0.28 CNY")),
        ("dashscope-intl.aliyuncs.com", None),
        ("cn-hongkong.dashscope.aliyuncs.com", None),
        ("ws-1.eu-central-1.maas.aliyuncs.com", None),
    ],
)
def test_beijing_prices_are_not_quoted_for_other_regions(host, price):
    transport = DashScope(SimpleNamespace(base_url=f"https://{host}"))
    assert transport.quote(Order(model=DashScope.models["wan2.2-t2i-flash"], prompt="x", n=2)).worst == price


@pytest.mark.parametrize("path", ["", "/", "/api/v1", "/api/v1/", "/compatible-mode/v1"])
def test_the_base_url_may_be_written_as_for_the_official_clients(path):
    assert DashScope.normalize(f"https://host.example{path}") == "https://host.example"


def test_a_negative_prompt_that_would_be_cut_is_refused():
    with pytest.raises(BadInput, match="500"):
        DashScope(None).check(Order(model=DashScope.unlisted("new"), prompt="x", negative="x" * 501))

import httpx
import pytest

from paintonce.contrib_transports.dmxapi import DmxApi
from paintonce.plugins.transport import (
    BadKey,
    BadRequest,
    Busy,
    Done,
    NoCredit,
    NoImage,
    Picture,
    Size,
    Task,
    TaskFailed,
    Unclear,
)
from tests.contracts import input_image, wired
from tests.simulators.dmxapi import DmxApiSimulator, completed
from tests.transports.shelf import assert_every_model_sells_one_image, buy, read

RED, BLUE = input_image(), input_image("blue")
SIZE = {"size": Size(1328, 1328)}
PROMPT = {"prompt": "a tin robot"}
MESSAGES = {"messages": [{"role": "user", "content": [{"text": "a tin robot"}]}]}
TUNED = {"parameters": {"n": 1, "size": "1328*1328"}}


@pytest.fixture
async def wire():
    async with wired(DmxApi, DmxApiSimulator()) as wire:
        yield wire


@pytest.mark.parametrize(
    ("model", "asked", "path", "body"),
    [
        ("gpt-image-2", SIZE, "images/generations", PROMPT | {"n": 1, "size": "1328x1328"}),
        ("qwen-image", SIZE, "images/generations", PROMPT | {"n": 1, "size": "1328*1328"}),
        (
            "doubao-seedream-4-5-251128",
            {"images": (RED,)},
            "images/generations",
            PROMPT | {"image": [RED.data_uri()]},
        ),
        ("doubao-seedream-5.0-lite", SIZE, "responses", {"input": "a tin robot", "size": "1328x1328"}),
        ("wan2.6-t2i", SIZE, "responses", {"input": MESSAGES} | TUNED),
        ("qwen-image-2.0", SIZE, "responses", {"input": MESSAGES | TUNED}),
        ("wan3-image", SIZE, "responses", {"input": MESSAGES} | TUNED),
        ("brand-new", {}, "images/generations", PROMPT | {"n": 1}),
    ],
)
async def test_the_exact_request(wire, model, asked, path, body):
    assert len(await buy(wire, wire.order(model, **asked))) == 1
    assert (wire.sent.path, wire.sent.json) == (f"/v1/{path}", {"model": model} | body)


async def test_flux_is_polled_at_the_gateway_and_the_makers_cost_is_ignored(wire):
    task = await wire.submit(order := wire.order(seed=7, images=(RED,), **SIZE))
    assert wire.sent.path == "/flux/v1/flux-2-pro"
    assert wire.sent.json == PROMPT | {"width": 1328, "height": 1328, "seed": 7, "input_image": RED.base64()}
    assert task == Task(*wire.vendor.sales)
    assert isinstance(await wire.transport.poll(task, order), Done)


async def test_every_part_of_an_edit_is_named_image(wire):
    await wire.submit(wire.order("gpt-image-2", images=(RED, BLUE), mask=BLUE))
    assert (wire.sent.form["image"], wire.sent.form["mask"]) == ([RED.data, BLUE.data], [BLUE.data])


async def test_every_listed_model_sells_one_image(wire):
    await assert_every_model_sells_one_image(wire)


def test_every_link_in_markdown_is_found():
    links = ["https://files.example/1.png?a=(1)", "https://files.example/2.png"]
    reply = completed({"type": "output_text", "text": "".join(f"![Image]({link})\n" for link in links)})
    assert read(DmxApi, "doubao-seedream-5.0-lite", reply.body) == Done([Picture(link) for link in links])


def test_an_image_that_comes_in_two_forms_counts_once():
    body = {"data": [{"b64_json": "aGk="}], "extra": {"output": {"results": [{"url": "/1.png"}]}}}
    assert read(DmxApi, "qwen-image", body) == Done([Picture("aGk=")])


@pytest.mark.parametrize(
    ("body", "kind", "words"),
    [
        (completed({"type": "output_text", "text": "I cannot."}).body, NoImage, "I cannot."),
        ({"data": []}, NoImage, "no image"),
        ({"error": {"message": "Upstream failed."}}, TaskFailed, "Upstream failed."),
        ({"extra": {"output": {"task_status": "FAILED", "message": "Unsafe."}}}, TaskFailed, "Unsafe."),
    ],
)
def test_a_success_without_an_image_may_have_been_billed(body, kind, words):
    failed = read(DmxApi, "qwen-image", body)
    assert (type(failed.error), failed.billed) == (kind, "maybe")
    assert words in str(failed.error)


def test_a_reply_of_unknown_shape_gets_no_verdict():
    with pytest.raises(KeyError):
        read(DmxApi, "qwen-image", {"pictures": ["/1.png"]})


@pytest.mark.parametrize(
    ("status", "message", "kind"),
    [
        (429, "上游负载已饱和", Busy),
        (401, "无效的令牌", BadKey),
        (403, "该令牌额度已用尽", NoCredit),
        (403, "The group is disabled.", BadKey),
        (503, "当前分组下对于模型 x 无可用渠道", BadRequest),
        (503, "Service Unavailable", Unclear),
        (500, "Peak load.", Unclear),
        (524, "Timed out.", Unclear),
    ],
)
def test_errors(status, message, kind):
    assert type(DmxApi(None).error(httpx.Response(status, json={"error": {"message": message}}))) is kind

import json
import time

import pytest

from paintonce.contrib_transports.comfyui import ComfyUI
from paintonce.plugins.transport import BadInput, BadRequest, Lost, NoImage, Quote, Running, Size, Task
from paintonce.testing.faults import Refuse, Replace, Reply
from tests.contracts import input_image, wired
from tests.simulators.comfyui import NODE_ERRORS, ComfyUISimulator, values

RED = input_image()
WORKFLOW = {
    "1": {"class_type": "CheckpointLoaderSimple", "inputs": {"ckpt_name": "sd15.safetensors"}},
    "2": {"class_type": "CLIPTextEncode", "inputs": {"text": "saved words", "clip": ["1", 1]}},
    "3": {"class_type": "LoadImage", "inputs": {"image": "saved.png"}},
    "4": {"class_type": "SaveImage", "inputs": {"images": ["3", 0], "filename_prefix": "mine"}},
}
INPUTS = {"prompt": ["2.text"], "image": "3.image"}


@pytest.fixture
async def wire():
    async with wired(ComfyUI, ComfyUISimulator()) as wire:
        yield wire


@pytest.fixture
def workflow(tmp_path):
    path = tmp_path / "workflow.json"
    path.write_text(json.dumps(WORKFLOW))
    return path


@pytest.fixture
async def own(workflow):
    async with wired(ComfyUI, ComfyUISimulator(), workflow=str(workflow), inputs=dict(INPUTS)) as wire:
        yield wire


@pytest.mark.parametrize(
    ("model", "asked", "inputs"),
    [
        ("auto", {}, {"ckpt_name": ["sdxl.safetensors"], "text": ["a tin robot", ""], "batch_size": [1]}),
        (
            "sd15.safetensors",
            {"n": 2, "size": Size(512, 768), "seed": 0, "negative": "blur", "params": {"steps": 4}},
            {"ckpt_name": ["sd15.safetensors"], "text": ["a tin robot", "blur"], "batch_size": [2]}
            | {"width": [512], "height": [768], "steps": [4]},
        ),
    ],
)
async def test_the_built_in_graph(wire, model, asked, inputs):
    order = wire.order(model, **asked)
    assert (await wire.submit(order)).id == order.token
    expected = inputs | {"seed": [order.certain_seed], "filename_prefix": [f"paintonce/image_{order.token}"]}
    assert {name: values(wire.sent.json["prompt"], name) for name in expected} == expected
    assert wire.transport.quote(order) == Quote(free=True)


async def test_a_workflow_keeps_all_that_was_not_asked_and_is_not_free(own):
    await own.submit(order := own.order(images=(RED,)))
    graph = json.loads(json.dumps(WORKFLOW))
    graph["2"]["inputs"]["text"] = "a tin robot"
    graph["3"]["inputs"]["image"] = "paintonce/in (1).png"
    graph["4"]["inputs"]["filename_prefix"] = f"mine_{order.token}"
    assert own.sent.json == {
        "prompt_id": order.token,
        "extra_data": {"paintonce": order.token},
        "prompt": graph,
    }
    assert own.vendor.seen("other")[0].form["image"] == [RED.data]
    assert (own.transport.quote(order), own.transport.free) == (Quote(), False)


@pytest.mark.parametrize(
    ("asked", "name"),
    [({"seed": 7}, "seed"), ({"n": 2}, "n"), ({"mask": RED}, "mask"), ({"model": "x.ckpt"}, "checkpoint")],
)
async def test_a_value_with_no_place_in_the_workflow_is_refused(own, asked, name):
    with pytest.raises(BadInput, match=f"no input for: {name}"):
        own.transport.check(own.order(**asked))


async def test_the_built_in_graph_takes_no_image(wire):
    with pytest.raises(BadInput, match="workflow"):
        wire.transport.check(wire.order(images=(RED,)))


@pytest.mark.parametrize(
    ("text", "words"),
    [('{"nodes": [], "links": []}', "API format"), ("{", "Cannot read"), ("{}", "prompt to 2.text")],
)
async def test_a_broken_workflow_is_never_sent(own, workflow, text, words):
    workflow.write_text(text)
    with pytest.raises(BadRequest, match=words):
        await own.submit(own.order())
    assert not own.vendor.seen("submit")


async def test_a_job_goes_from_the_queue_to_its_files_without_previews(wire):
    wire.vendor.seconds, wire.vendor.started = 60, True
    order = wire.order(n=2)
    first, second, _ = [await wire.submit(each) for each in (wire.order(), order, wire.order())]
    assert await wire.transport.poll(first, order) == Running(detail="running")
    assert await wire.transport.poll(second, order) == Running(detail="number 1 in the queue")
    wire.vendor.finish()
    done = await wire.transport.poll(second, order)
    files = [(await wire.account.download(picture.source)).body for picture in done.pictures]
    assert files == [wire.vendor.image(wire.vendor.sales[second.id], index) for index in range(2)]


async def test_failures(wire):
    task = await wire.submit(order := wire.order())
    wire.vendor.sales[task.id].failed = True
    assert str((await wire.transport.poll(task, order)).error) == "KSampler failed: Out of memory"
    wire.vendor.inject(
        "other", Refuse(Reply({task.id: {"outputs": {}, "status": {"status_str": "success"}}}))
    )
    assert isinstance((await wire.transport.poll(task, order)).error, NoImage)
    wire.vendor.sales.clear()
    assert isinstance((await wire.transport.poll(task, order)).error, Lost)


async def test_dropped_outputs_are_reported(wire):
    order = wire.order()
    wire.vendor.inject("submit", Replace(Reply({"prompt_id": order.token, "node_errors": NODE_ERRORS})))
    done = await wire.transport.poll(await wire.submit(order), order)
    assert done.note == "CheckpointLoaderSimple: Value not in list ckpt_name"


@pytest.mark.parametrize("honours_ids", [True, False])
@pytest.mark.parametrize("seconds", [0, 60])
async def test_a_lost_reply_is_found_by_its_token(wire, honours_ids, seconds):
    wire.vendor.honours_ids, wire.vendor.seconds = honours_ids, seconds
    task = await wire.submit(order := wire.order(seed=7))
    assert await wire.transport.find(order, time.time()) == Task(task.id)
    assert await wire.transport.find(wire.order(seed=7), time.time()) is None


@pytest.mark.parametrize(
    ("seconds", "started", "version", "confirmed", "stopped"),
    [
        (60, False, "0.3.64", True, True),
        (60, True, "0.33.0", False, True),
        (60, True, "0.3.56", False, False),
        (0, False, "0.3.64", False, False),
    ],
)
async def test_cancel(wire, seconds, started, version, confirmed, stopped):
    wire.vendor.seconds, wire.vendor.started, wire.vendor.version = seconds, started, version
    task = await wire.submit(order := wire.order())
    assert await wire.transport.cancel(task, order) is confirmed
    assert wire.vendor.sales[task.id].cancelled is stopped


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (None, "Value not in list"),
        (Reply(b"500 Internal Server Error\n\nServer got itself in trouble", 500), "500"),
    ],
)
async def test_a_graph_that_the_server_rejects_is_not_sent_again(wire, reply, words):
    wire.vendor.inject("submit", Refuse(reply or wire.vendor.refusal("bad_request")))
    with pytest.raises(BadRequest, match=words):
        await wire.submit(wire.order())


async def test_a_server_without_checkpoints_says_so(wire):
    wire.vendor.checkpoints = ()
    with pytest.raises(BadRequest, match="no checkpoint"):
        await wire.submit(wire.order())

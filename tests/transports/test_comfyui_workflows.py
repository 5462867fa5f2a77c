"""What users' own workflows need, and what is left of a job when the server restarts."""

import json
import time
from contextlib import asynccontextmanager

import pytest

from paintonce.contrib_transports.comfyui import ComfyUI
from paintonce.plugins.transport import BadInput, BadKey, BadRequest, Lost, NoImage, Task
from paintonce.testing.faults import Refuse, Reply
from tests.contracts import input_image, wired
from tests.simulators.comfyui import ComfyUISimulator, values

RED, BLUE = input_image(), input_image("blue")
LOAD = {"1": {"class_type": "LoadImage", "inputs": {"image": "saved.png"}}}
JOIN = {"2": {"class_type": "JoinImageWithAlpha", "inputs": {"image": ["1", 0], "alpha": ["1", 1]}}}
WORDS = {"3": {"class_type": "CLIPTextEncode", "inputs": {"text": "saved words", "clip": ["4", 1]}}}
PHOTO = {"image": "1.image", "mask": "1.image"}


def save(node="9", source="1", prefix="shop/mine"):
    return {node: {"class_type": "SaveImage", "inputs": {"images": [source, 0], "filename_prefix": prefix}}}


@pytest.fixture
def running(tmp_path):
    @asynccontextmanager
    async def running(graph, **options):
        (path := tmp_path / "workflow.json").write_text(json.dumps(graph))
        async with wired(ComfyUI, ComfyUISimulator(), workflow=str(path), inputs=PHOTO, **options) as wire:
            yield wire

    return running


async def test_a_mask_reaches_the_mask_output_of_the_photos_own_node(running):
    async with running(LOAD | JOIN | save(source="2")) as wire:
        await wire.submit(wire.order(images=(RED,), mask=BLUE))
    graph = wire.sent.json["prompt"]
    loaded = {name: graph[node]["inputs"]["image"] for name, (node, _) in graph["2"]["inputs"].items()}
    assert loaded == {"image": "paintonce/in (1).png", "alpha": "paintonce/in (2).png"}
    assert list(wire.vendor.uploads.values()) == [RED.data, BLUE.data]


async def test_a_mask_that_nothing_would_read_is_refused(running):
    async with running(LOAD | save()) as wire:
        with pytest.raises(BadRequest, match="would do nothing"):
            await wire.submit(wire.order(images=(RED,), mask=BLUE))
    assert not wire.vendor.charges


async def test_a_workflow_with_no_prompt_runs_and_its_jobs_share_one_upload(running):
    async with running(LOAD | save()) as wire:
        for _ in range(2):
            await wire.submit(wire.order(images=(RED,)))
    assert (wire.vendor.charges, len(wire.vendor.uploads)) == (2, 1)


async def test_a_prompt_that_was_given_no_place_is_not_dropped(running):
    async with running(LOAD | WORDS | save()) as wire:
        with pytest.raises(BadInput, match="no input for: prompt"):
            wire.transport.check(wire.order(images=(RED,)))


@pytest.mark.parametrize(
    ("saved", "taken"),
    [(["a.mp4", "b.webp", "c.png"], "c.png"), (["a.webm", "b.webp"], "b.webp"), (["a.mp4"], None)],
)
async def test_a_video_is_no_picture(running, saved, taken):
    outputs = {
        name: {
            "images": [{"filename": name, "subfolder": "", "type": "output"}],
            "animated": [name != "c.png"],
        }
        for name in saved
    }
    async with running(LOAD | save()) as wire:
        wire.vendor.inject("other", Refuse(Reply({"t": {"outputs": outputs}})))
        reading = await wire.transport.poll(Task("t"), wire.order())
    if taken:
        assert [taken in picture.source for picture in reading.pictures] == [True]
    else:
        assert isinstance(reading.error, NoImage)


async def test_finished_pictures_outlive_a_restart_of_the_server():
    async with wired(ComfyUI, ComfyUISimulator()) as wire:
        task = await wire.submit(order := wire.order(n=2))
        made = [wire.vendor.image(wire.vendor.sales[task.id], index) for index in range(2)]
        wire.vendor.restart()
        done = await wire.transport.poll(task, order)
        assert [(await wire.account.download(picture.source)).body for picture in done.pictures] == made
        assert await wire.transport.find(order, time.time()) == Task(task.id)
        assert isinstance((await wire.transport.poll(Task("other"), wire.order())).error, Lost)


def node(kind, **inputs):
    return {"8": {"class_type": kind, "inputs": {"images": ["1", 0], **inputs}}}


CUSTOM = node("Image Saver", filename="%time")
ANIMATED = node("SaveAnimatedWEBP", filename_prefix="loop", fps=6)


@pytest.mark.parametrize(
    ("savers", "spares", "found"),
    [
        (CUSTOM, 1, "spare_"),
        (save(prefix="%year%/mine"), 1, "spare_"),
        (ANIMATED, 0, ".webp"),
        (CUSTOM | save(), 0, "mine_"),
        (ANIMATED | save(), 0, "mine_"),
        (node("VHS_VideoCombine", filename_prefix="film", frame_rate=8) | save(), 0, "mine_"),
    ],
)
async def test_however_a_picture_is_saved_it_outlives_the_server_and_the_workflow(
    running, tmp_path, savers, spares, found
):
    async with running(LOAD | savers) as wire:
        task = await wire.submit(order := wire.order(images=(RED,)))
        assert len(wire.sent.json["prompt"]) == len(LOAD | savers) + spares
        wire.vendor.restart()
        (tmp_path / "workflow.json").unlink()
        (picture,) = (await wire.transport.poll(task, order)).pictures
    assert found in picture.source


@pytest.mark.parametrize(("nodes", "taken"), [(["8-spare", "8"], "8.png"), (["8-spare"], "8-spare.png")])
async def test_a_spare_copy_is_taken_only_if_the_workflow_reports_no_picture(running, nodes, taken):
    outputs = {id: {"images": [{"filename": f"{id}.png", "subfolder": "", "type": "output"}]} for id in nodes}
    async with running(LOAD | CUSTOM) as wire:
        wire.vendor.inject("other", Refuse(Reply({"t": {"outputs": outputs}})))
        (picture,) = (await wire.transport.poll(Task("t"), wire.order())).pictures
    assert f"filename={taken}&" in picture.source


async def test_a_step_on_the_way_is_not_taken_for_the_result(running):
    async with running(LOAD | save("8", prefix="draft") | save()) as wire:
        task = await wire.submit(order := wire.order(images=(RED,)))
        wire.vendor.restart()
        assert len((await wire.transport.poll(task, order)).pictures) == 2
        del wire.vendor.on_disk[f"{values(wire.sent.json['prompt'], 'filename_prefix')[1]}_00001_.png"]
        assert isinstance((await wire.transport.poll(task, order)).error, Lost)


@pytest.mark.parametrize("partner_key", [True, False])
async def test_the_key_goes_to_partner_nodes_or_to_a_reverse_proxy(running, partner_key):
    async with running(LOAD | save(), partner_key=partner_key) as wire:
        await wire.submit(order := wire.order(images=(RED,)))
        in_body = wire.sent.json["extra_data"].get("api_key_comfy_org") == wire.vendor.key
        assert (in_body, "Authorization" in wire.sent.headers) == (partner_key, not partner_key)
        if partner_key:
            wire.account.key = None
            with pytest.raises(BadKey, match="Comfy account"):
                wire.transport.submit(order)

"""The official MCP client against a real daemon. Most tests connect in process, which saves a second each."""

import asyncio
import base64
import io
import json
import os
import random
import signal
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters
from PIL import Image

from paintonce import AsyncClient, BadInput
from paintonce.mcp import server
from paintonce.mcp.server import serve
from paintonce.testing import Drop, Refuse, until
from tests.painting.conftest import picture as plain_picture

PLENTY = ("5.00 CNY", "5.00 USD")
SKETCH = {"model": "sketch", "size": "64x64"}


class Agent:
    def __init__(self, session):
        self.session = session

    async def __call__(self, tool, **arguments):
        self.result = await self.session.call_tool(tool, arguments)
        assert json.loads(self.result.content[0].text) == self.result.structured_content
        return self.result.structured_content

    async def paint(self, prompt="a fox", **arguments):
        """Paint, and wait as the answers say to."""
        job = await self("paint", prompt=prompt, **arguments)
        while job.get("state") in ("pending", "delayed", "running"):
            job = await self("wait", id=job["id"]) | {"joined": job["joined"]}
        return job

    async def refused(self, tool, **arguments):
        answer = await self(tool, **arguments)
        assert self.result.is_error and answer["billed"] == "no" and answer["next_step"]
        return answer["error"]["code"]


@asynccontextmanager
async def connect(daemon, budget=PLENTY, name="mcp", default_folder=False):
    async with (
        AsyncClient(daemon.paths.data, name=name, autostart=False, environ={}) as client,
        Client(
            server.make_server(client, list(budget), None if default_folder else str(daemon.out))
        ) as session,
    ):
        yield Agent(session)


@asynccontextmanager
async def launch(daemon, *words):
    command = StdioServerParameters(
        command=sys.executable,
        args=["-P", "-m", "paintonce", "mcp", *words],
        env=daemon.environ,
        cwd=daemon.out,
    )
    async with Client(command) as session:
        yield Agent(session)


@pytest.fixture
def shop(idle_daemon, task_vendor):
    idle_daemon.out.mkdir()
    idle_daemon.configure(default_model=idle_daemon.use(task_vendor))
    return idle_daemon.start()


async def test_every_tool_works_over_stdio_and_a_restart_keeps_the_jobs_and_the_budget(
    idle_daemon, task_vendor
):
    idle_daemon.out.mkdir()
    idle_daemon.configure(default_model=(model := idle_daemon.use(task_vendor)))
    # The server has to start the daemon itself.
    async with launch(idle_daemon, "--budget", "0.30 CNY") as agent:
        tools = (await agent.session.list_tools()).tools
        assert [tool.name for tool in tools] == ["paint", "wait", "list", "cancel", "models", "estimate"]
        assert all(tool.description and "$ref" not in str(tool.input_schema) for tool in tools)
        names = [each["name"] for each in (await agent("models"))["models"]]
        assert model in names and not any(name.startswith("fal/") for name in names)
        assert (await agent("estimate", prompt="a fox", n=2))["price"] == "0.28 CNY"
        assert task_vendor.charges == 0

        first = await agent.paint(out="art/fox.png")
        assert first["files"][0]["path"] == str(idle_daemon.out / "art/fox.png")
        assert (first["billed"], first["costs"][0]["amount"]) == ("yes", "0.14 CNY")
        assert (await agent("wait", id=first["id"]))["files"] == first["files"]
        assert (await agent("cancel", id=first["id"]))["state"] == "completed"
        assert [job["id"] for job in (await agent("list", state="completed"))["jobs"]] == [first["id"]]

    async with launch(idle_daemon, "--budget", "0.30 CNY") as agent:
        assert (await agent.paint(out="art/fox.png"))["id"] == first["id"]
        assert (await agent.paint("a hen"))["state"] == "completed"
        assert await agent.refused("paint", prompt="an owl") == "BUDGET_REACHED"
        assert (await agent("models"))["spent_today"] == [{"amount": "0.28 CNY", "billed": "yes"}]
    assert task_vendor.charges == 2


async def test_an_agent_that_gives_up_and_repeats_its_call_pays_once(shop, task_vendor):
    task_vendor.seconds = 90
    async with connect(shop) as agent:
        first = await agent("paint", prompt="a fox", wait_seconds=0)
        assert f'wait with id "{first["id"]}"' in first["next_step"] and not agent.result.is_error
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(agent("paint", prompt="a fox"), 0.1)
        again = await agent("paint", prompt="a fox", wait_seconds=0.05, preview=False, out="./")
        assert (again["id"], again["joined"]) == (first["id"], True)
        task_vendor.finish()
        assert (await agent.paint())["id"] == first["id"]

        racing = await asyncio.gather(*(agent.paint(variation=2) for _ in range(4)))
        assert len({job["id"] for job in racing} - {first["id"]}) == 1
        assert (await agent.paint(variation=2))["id"] == racing[0]["id"]
    assert task_vendor.charges == 2


async def test_a_large_picture_comes_as_a_path_with_facts_and_a_small_preview(shop, task_vendor):
    noise = io.BytesIO()
    Image.frombytes("RGB", (1400, 1000), random.Random(0).randbytes(4_200_000)).save(
        noise, "PNG", compress_level=0
    )
    task_vendor.image = lambda sale, index=0: noise.getvalue()
    async with connect(shop) as agent:
        job = await agent.paint()
        (file,) = job["files"]
        assert Path(file["path"]).read_bytes() == noise.getvalue()
        assert (file["width"], file["height"], file["media_type"]) == (1400, 1000, "image/png")
        assert len(agent.result.model_dump_json()) < 100_000
        assert Image.open(io.BytesIO(base64.b64decode(agent.result.content[1].data))).width == 400
        await agent("wait", id=job["id"], preview=False)
        assert len(agent.result.content) == 1
    assert task_vendor.charges == 1


async def test_without_a_budget_only_free_providers_serve(shop, task_vendor):
    async with connect(shop, budget=[]) as agent:
        assert await agent.refused("paint", prompt="a fox") == "NO_BUDGET"
        assert "Tell the user" in agent.result.structured_content["next_step"]
        assert await agent.refused("paint", prompt="a fox", daily_budget=["9 CNY"]) == "BAD_INPUT"
        assert await agent.refused("resubmit", id="0000") == "NOT_FOUND"
        first, again = await agent.paint(**SKETCH), await agent.paint(**SKETCH)
        assert (first["state"], first["id"]) == ("completed", again["id"])
    assert task_vendor.charges == 0


async def test_a_repeat_tries_again_only_if_nothing_was_charged(shop, task_vendor):
    async with connect(shop) as agent:
        task_vendor.inject("submit", Refuse(task_vendor.refusal("blocked")))
        refused = await agent.paint()
        assert (refused["state"], refused["billed"], agent.result.is_error) == ("failed", "no", True)
        bought = await agent.paint()
        assert bought["state"] == "completed"
        shop.client.remove([refused["id"]])
        assert (await agent.paint())["id"] == bought["id"]
        assert task_vendor.charges == 1

        task_vendor.inject("submit", Drop())
        unsure = await agent.paint("a hen")
        assert (unsure["error"]["code"], unsure["billed"]) == ("SUBMIT_UNCONFIRMED", "maybe")
        assert "resubmit" not in json.dumps(unsure)
        assert (await agent.paint("a hen"))["id"] == unsure["id"]
    assert task_vendor.charges == 2


async def test_a_repeat_fetches_a_paid_picture_that_was_cancelled_deleted_or_replaced(shop, task_vendor):
    task_vendor.seconds, task_vendor.waiting = 90, "RUNNING"
    path = shop.out / "fox.png"
    async with connect(shop) as agent:
        started = await agent("paint", prompt="a fox", out="fox.png", wait_seconds=0)
        until(lambda: shop.client.get(started["id"]).task_id)
        await agent("cancel", id=started["id"])
        task_vendor.finish()
        until(lambda: shop.client.get(started["id"]).files)
        cancelled = await agent("wait", id=started["id"])
        assert (cancelled["state"], cancelled["billed"]) == ("cancelled", "yes")
        assert cancelled["files"][0]["path"] is None and len(agent.result.content) == 1
        assert str(shop.paths.data) not in json.dumps(cancelled)

        await agent.paint(out="fox.png")
        picture = path.read_bytes()
        assert (await agent("wait", id=started["id"]))["state"] == "completed"
        path.unlink()
        await agent.paint(out="fox.png")
        assert path.read_bytes() == picture
        await agent.paint(out="fox.png", variation=2)
        assert path.read_bytes() != picture
        await agent.paint(out="fox.png")
        assert path.read_bytes() == picture
    assert task_vendor.charges == 2


async def test_an_input_image_counts_by_its_content(shop, task_vendor):
    edit = {"model": "dashscope/wanx2.1-imageedit"}
    for name in ("a.png", "b.png"):
        Image.new("RGB", (512, 512), "red").save(shop.out / name)
    async with connect(shop) as agent:
        first = await agent.paint(images=["a.png"], **edit)
        assert (await agent.paint(images=["b.png"], **edit))["id"] == first["id"]
        Image.new("RGB", (512, 512), "blue").save(shop.out / "a.png")
        second = await agent.paint(images=["a.png"], **edit)
        assert second["id"] != first["id"]
        result = second["files"][0]["path"]
        assert await agent.refused("paint", prompt="x", images=[result], out=result, **edit) == "BAD_INPUT"
    assert task_vendor.charges == 2


async def test_files_stay_inside_the_folder(shop, task_vendor):
    outside = shop.folder / "out-of-bounds"
    outside.mkdir()
    Image.new("RGB", (512, 512)).save(outside / "private.png")
    (shop.out / "door").symlink_to(outside)
    (shop.out / "link.png").symlink_to(outside / "private.png")
    (shop.out / "loop").symlink_to("loop")
    os.mkfifo(shop.out / "pipe.png")
    async with connect(shop) as agent:
        for path in (
            "../out-of-bounds/private.png",
            str(outside / "private.png"),
            "door/private.png",
            "link.png",
            "loop/../link.png",
            "~/private.png",
            "a\0.png",
        ):
            for where in ({"out": path}, {"images": [path]}, {"mask": path}):
                assert await agent.refused("paint", prompt="a fox", **where) == "OUTSIDE_FOLDER", where
            assert await agent.refused("estimate", prompt="a fox", images=[path]) == "OUTSIDE_FOLDER"
        assert await agent.refused("paint", prompt="a fox", images=["pipe.png"]) == "BAD_INPUT"

        job = await agent.paint(out="mine.png", **SKETCH)
        (shop.out / "mine.png").unlink()
        (shop.out / "mine.png").symlink_to(outside / "private.png")
        assert (await agent("wait", id=job["id"]))["files"][0]["path"] is None
        assert len(agent.result.content) == 1
    assert os.listdir(outside) == ["private.png"]
    assert task_vendor.charges == 0


async def test_an_agent_sees_and_cancels_only_its_own_jobs(shop, task_vendor):
    task_vendor.seconds = 90
    theirs = shop.client.paint("a fox")
    async with connect(shop) as agent, connect(shop, name="other") as other:
        mine = await agent("paint", prompt="a fox", wait_seconds=0)
        until(lambda: task_vendor.charges == 2)
        assert (await other("list"))["jobs"] == []
        assert [job["id"] for job in (await agent("list"))["jobs"]] == [mine["id"]]
        for tool in ("wait", "cancel"):
            assert await agent.refused(tool, id=theirs.id) == "NOT_FOUND"
            assert await other.refused(tool, id=mine["id"]) == "NOT_FOUND"
        await agent("cancel", id=mine["id"])
        assert (await agent("wait", id=mine["id"]))["state"] == "cancelled"
    assert not shop.client.get(theirs.id).cancel_requested
    assert task_vendor.charges == 2


async def test_a_pause_leaves_no_job_to_spend_later(shop, task_vendor):
    task_vendor.inject("submit", Refuse(task_vendor.refusal("no_credit")))
    async with connect(shop) as agent:
        for _ in range(2):
            assert await agent.refused("paint", prompt="a fox") == "NO_CREDIT"
        assert [job.state for job in shop.client.jobs()] == ["cancelled"]
        shop.client.resume("dashscope")
        assert (await agent.paint())["state"] == "completed"
    assert task_vendor.charges == 1


async def test_a_silent_daemon_does_not_keep_the_agent_waiting(shop, task_vendor, monkeypatch):
    async with connect(shop) as agent:
        shop.process.send_signal(signal.SIGSTOP)
        with monkeypatch.context() as patch:
            patch.setattr(server, "ANSWER_SECONDS", 0.1)
            silent = await agent("paint", prompt="a fox")
        assert silent["error"]["code"] == "DAEMON_UNAVAILABLE" and "Repeat" in silent["next_step"]
        shop.process.send_signal(signal.SIGCONT)
        assert (await agent.paint())["state"] == "completed"
    assert task_vendor.charges == 1


@pytest.mark.parametrize(("budget", "name"), [(["5"], "mcp"), (["1 USD", "2 usd"], "mcp"), ([], "review")])
def test_a_bad_budget_or_name_stops_the_server_from_starting(tmp_path, budget, name):
    with pytest.raises(BadInput):
        serve(budget, str(tmp_path), name)


@pytest.mark.parametrize("ending", ["png", "jpg"])
async def test_a_repeat_tells_a_retouched_file_from_another_picture_in_its_place(shop, task_vendor, ending):
    colours = {"a fox": "red", "a hen": "white"}
    task_vendor.image = lambda sale, index=0: plain_picture(colour=colours[sale.prompt])
    fox, hen = shop.out / f"fox.{ending}", shop.out / f"hen.{ending}"
    async with connect(shop) as agent:
        await agent.paint("a fox", out=fox.name)
        await agent.paint("a hen", out=hen.name)
        painted, other = fox.read_bytes(), hen.read_bytes()

        fox.write_bytes(retouched := painted + b"retouched")
        (file,) = (await agent.paint("a fox", out=fox.name))["files"]
        assert (file["path"], fox.read_bytes()) == (str(fox), retouched)

        hen.replace(fox)
        for _ in range(2):
            (file,) = (await agent.paint("a fox", out=fox.name))["files"]
            assert (file["path"], fox.read_bytes()) == (str(fox.with_stem("fox~2")), other)
        assert fox.with_stem("fox~2").read_bytes() == painted
    assert task_vendor.charges == 2

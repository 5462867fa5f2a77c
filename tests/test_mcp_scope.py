"""What an agent can reach, and which of its calls are one request."""

import hashlib

import msgspec
import pytest
from PIL import Image

from paintonce import BadInput, Client
from paintonce.ipc.paths import Paths
from paintonce.mcp.folder import Folder
from tests.test_mcp import SKETCH, connect
from tests.test_mcp import shop as shop


def test_a_server_started_among_private_files_works_in_a_folder_of_its_own(tmp_path, monkeypatch):
    home = tmp_path / "users/me"
    paths = Paths.find(home / "project/data")
    for folder in (home / ".config/host", paths.files):
        folder.mkdir(parents=True)
    monkeypatch.setenv("HOME", str(home))
    for start in (home, home.parent, "/", home / ".config/host", paths.data):
        monkeypatch.chdir(start)
        assert Folder(None, paths).root == str(home / "Pictures/paintonce")
    monkeypatch.chdir(home / "project")
    assert Folder(None, paths).root == str(home / "project")
    assert Folder(str(home / ".config/host"), paths).resolve("a.png") == str(home / ".config/host/a.png")
    for own in (paths.data, paths.files):
        with pytest.raises(BadInput, match="own files"):
            Folder(str(own), paths)

    (home / "door").symlink_to(".config")
    for path in ("~/.config/a.png", "art/.git/a.png", ".a.png", "door/a.png", "project/data/a.png"):
        with pytest.raises(BadInput, match="private"):
            Folder(str(home), paths).resolve(path)


def paint_as_0_1_did(shop, root, prompt, **given):
    options = dict.fromkeys(("model", "size", "aspect", "seed", "negative", "mask"))
    options |= {"n": 1, "images": [], "params": {}} | given
    facts = msgspec.json.encode(["mcp", str(root), prompt, options, str(root), 1], order="sorted")
    call = hashlib.sha256(facts).hexdigest()
    with Client(shop.paths.data, name="mcp", autostart=False, environ={}) as client:
        metadata = {"call": call, "variation": 1}
        return client.paint(prompt, out=f"{root}/", key=f"mcp-{call}-first", metadata=metadata, **options).id


async def test_spellings_are_one_request_and_others_pictures_stay(shop, task_vendor, monkeypatch):
    model = shop.config["default_model"]
    shop.config["providers"]["dashscope"]["models"] = {task_vendor.model: {"aliases": ["quick"]}}
    shop.configure()
    spellings = [None, "dashscope", model, "dashscope/quick"]
    old = paint_as_0_1_did(shop, shop.out, "a hen", model="dashscope/quick", aspect="1:1")
    at_home = paint_as_0_1_did(shop, shop.folder, "an owl")
    async with connect(shop) as agent:

        async def job(prompt, **arguments):
            return (await agent("paint", prompt=prompt, wait_seconds=0, **arguments))["id"]

        foxes = {await job("a fox", model=name, aspect=a) for name in spellings for a in ("1:1", " 2:2")}
        assert len(foxes) == 1
        assert {await job("a hen", model=name, aspect="3:3") for name in spellings} == {old}
        assert await job("a hen", model="sketch", aspect="1:1") != old
        assert await job("a cat", size="1024x1024") == await job("a cat", size="1024 * 1024")
        shop.configure(default_model="sketch")
        assert await job("a fox", aspect="1:1") in foxes

        logo = shop.client.wait(shop.client.paint("a logo", out=shop.out / "logo.png", **SKETCH).id)
        assert await agent.refused("paint", prompt="x", out=logo.files[0].path, **SKETCH) == "BAD_DESTINATION"
        (shop.out / ".private").mkdir()
        Image.new("RGB", (512, 512)).save(shop.out / ".private/a.png")
        assert await agent.refused("paint", prompt="x", images=[".private/a.png"]) == "OUTSIDE_FOLDER"

    monkeypatch.setenv("HOME", str(shop.folder))
    monkeypatch.chdir(shop.folder)
    async with connect(shop, default_folder=True) as agent:
        assert await job("an owl") == at_home
        assert (await agent.paint(**SKETCH))["files"][0]["path"].startswith(
            f"{shop.folder}/Pictures/paintonce/"
        )
    shop.client.wait_many([each.id for each in shop.client.jobs()], 60)
    assert task_vendor.charges == 4
    assert sum(line.charges for line in shop.client.spend(since="today")) == 4

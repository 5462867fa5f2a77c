"""What a peer does for one painting, whichever queue runs it."""

import asyncio
import hashlib
import json
import os
import time
import uuid
from pathlib import Path
from types import SimpleNamespace

SETTINGS = SimpleNamespace(**json.loads(os.environ["BENCH"]))
FOLDER = Path(SETTINGS.folder)


def submit_request(prompt):
    return {
        "url": f"{SETTINGS.base_url}/api/v1/services/aigc/text2image/image-synthesis",
        "headers": {"Authorization": f"Bearer {SETTINGS.key}", "X-DashScope-Async": "enable"},
        "json": {"model": SETTINGS.model, "input": {"prompt": prompt}, "parameters": {"n": 1}},
    }


def poll_request(task):
    return {
        "url": f"{SETTINGS.base_url}/api/v1/tasks/{task}",
        "headers": {"Authorization": f"Bearer {SETTINGS.key}"},
    }


def link_in(reply):
    return reply["output"]["results"][0]["url"] if reply["output"]["task_status"] == "SUCCEEDED" else None


def keep_and_deliver(prompt, image):
    _write_durably(FOLDER / "store" / f"{hashlib.sha256(image).hexdigest()}.png", image)
    _write_durably(delivered := FOLDER / "out" / f"{prompt}.png", image)
    return str(delivered)


def _write_durably(path, data):
    draft = path.with_name(f".{uuid.uuid4().hex}")
    with draft.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    folder = os.open(path.parent, os.O_RDONLY)
    os.fsync(folder)
    os.close(folder)


class AsyncPainter:
    def __init__(self):
        import aiohttp  # huey must not pay for this import
        from yarl import URL

        self._session = aiohttp.ClientSession(raise_for_status=True)
        self._signed = lambda link: URL(link, encoded=True)

    async def submit(self, prompt):
        """The task, and when to poll it first."""
        async with self._session.post(**submit_request(prompt)) as response:
            return (await response.json())["output"]["task_id"], time.time() + SETTINGS.poll_seconds

    async def collect(self, prompt, task, due):
        await asyncio.sleep(due - time.time())
        while not (link := await self._poll(task)):
            await asyncio.sleep(SETTINGS.poll_seconds)
        async with self._session.get(self._signed(link)) as response:
            image = await response.read()
        return await asyncio.to_thread(keep_and_deliver, prompt, image)

    async def _poll(self, task):
        async with self._session.get(**poll_request(task)) as response:
            return link_in(await response.json())

"""What a peer does for one painting, whichever queue runs it."""

import asyncio
import base64
import hashlib
import json
import os
import time
from pathlib import Path
from types import SimpleNamespace

from benchmarks.apps.files import write_durably

SETTINGS = SimpleNamespace(**json.loads(os.environ["BENCH"]))
FOLDER = Path(SETTINGS.folder)
INLINE = getattr(SETTINGS, "transport", "") == "openai"


def submit_request(prompt):
    return {
        "url": f"{SETTINGS.base_url}/api/v1/services/aigc/text2image/image-synthesis",
        "headers": {"Authorization": f"Bearer {SETTINGS.key}", "X-DashScope-Async": "enable"},
        "json": {"model": SETTINGS.model, "input": {"prompt": prompt}, "parameters": {"n": 1}},
    }


def direct_request(prompt):
    return {
        "url": f"{SETTINGS.base_url}/images/generations",
        "headers": {"Authorization": f"Bearer {SETTINGS.key}"},
        "json": {"model": SETTINGS.model, "prompt": prompt},
    }


def keep_inline(prompt, reply):
    return keep_and_deliver(prompt, base64.b64decode(json.loads(reply)["data"][0]["b64_json"]))


def poll_request(task):
    return {
        "url": f"{SETTINGS.base_url}/api/v1/tasks/{task}",
        "headers": {"Authorization": f"Bearer {SETTINGS.key}"},
    }


def link_in(reply):
    return reply["output"]["results"][0]["url"] if reply["output"]["task_status"] == "SUCCEEDED" else None


def keep_and_deliver(prompt, image):
    write_durably(FOLDER / "store" / f"{hashlib.sha256(image).hexdigest()}.png", image)
    write_durably(delivered := FOLDER / "out" / f"{prompt}.png", image)
    return str(delivered)


class AsyncPainter:
    def __init__(self):
        import aiohttp  # huey must not pay for this import
        from yarl import URL

        self._session = aiohttp.ClientSession(
            raise_for_status=True, connector=aiohttp.TCPConnector(limit=SETTINGS.slots if INLINE else 100)
        )
        self._signed = lambda link: URL(link, encoded=True)

    async def direct(self, prompt):
        async with self._session.post(**direct_request(prompt)) as response:
            return await asyncio.to_thread(keep_inline, prompt, await response.read())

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

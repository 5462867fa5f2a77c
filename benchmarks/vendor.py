"""A simulated vendor in a process of its own, with limits that it does not state."""

import asyncio
import heapq
import io
import math
import multiprocessing
import random
import ssl
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from multiprocessing.managers import BaseManager
from pathlib import Path
from types import SimpleNamespace

import uvloop
from PIL import Image, PngImagePlugin

from paintonce.testing import Hold, Refuse, route
from tests.simulators.dashscope import DashScopeSimulator
from tests.simulators.gemini_batches import GeminiBatchSimulator
from tests.simulators.openai import OpenAISimulator, sell
from tests.simulators.openai_batches import OpenAIBatchSimulator

BATCH_SIMULATORS = {"openai": OpenAIBatchSimulator, "gemini": GeminiBatchSimulator}


@dataclass(frozen=True)
class Terms:
    """Of each pair, the second holds from sale number `change_at` on."""

    seconds: tuple[float, float] = (3, 3)
    spread: float = 0  # sigma of the log-normal factor on `seconds`
    limit: tuple[int, int] | None = None
    limit_is_rate: bool = False  # submits in any one second, rather than running tasks
    change_at: int = 0
    hold_submits: float = 0
    image_bytes: int = 200_000
    inline: bool = False  # OpenAI's format rather than DashScope's
    real: bool = False  # HTTPS, and a PNG of that many bytes of pixels rather than of padding
    batches: str = ""  # or that of a vendor with a batch API, by its name

    def limit_at(self, sale_number):
        return self.limit[sale_number >= self.change_at]

    def slot_seconds(self, duration):
        return 1 if self.limit_is_rate else duration

    def time_allowed(self, durations):
        """How long these tasks take if each is submitted at the first instant that the limit allows."""
        now, end, slots = 0, 0, []
        for number, duration in enumerate(durations):
            while len(slots) >= self.limit_at(number):
                now = max(now, heapq.heappop(slots))
            heapq.heappush(slots, now + self.slot_seconds(duration))
            end = max(end, now + duration)
        return end


class InlineSimulator(OpenAISimulator):
    @route("POST", "/v1/images/edits", "submit")
    def edit(self, call):
        # The strict simulator takes longer to parse a large form than the daemon takes to send it.
        return sell(self, {"model": self.model, "prompt": "an edit"})


def _certified(folder):
    make = "req -x509 -newkey rsa:2048 -nodes -subj /CN=vendor -keyout key -out certificate"
    words = ["openssl", *make.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(words, cwd=folder, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "certificate", folder / "key")
    return str(folder / "certificate"), context


def _noise(size):
    side = math.isqrt(size // 3)
    Image.frombytes("RGB", (side, side), random.Random(0).randbytes(3 * side * side)).save(
        png := io.BytesIO(), "PNG"
    )
    return png.getvalue()


def _marked(png, sale, index=0):
    PngImagePlugin.putchunk(mark := io.BytesIO(), b"tEXt", f"sale\0{sale.id}/{index}".encode())
    return b"".join((memoryview(png)[:-12], mark.getvalue(), png[-12:]))


class Vendor:
    def __init__(self, terms):
        asyncio.set_event_loop_policy(uvloop.EventLoopPolicy())
        self._terms, self._random = terms, random.Random(0)
        self._durations, self._slots, self._requests, self._times = [], [], Counter(), {}
        kind = BATCH_SIMULATORS.get(terms.batches, InlineSimulator if terms.inline else DashScopeSimulator)
        self._folder = tempfile.TemporaryDirectory()
        self._certificate, tls = _certified(Path(self._folder.name)) if terms.real else (None, None)
        self._simulator = simulator = kind(image_bytes=terms.image_bytes, tls=tls)
        if terms.real:
            simulator.image = partial(_marked, _noise(terms.image_bytes))
        simulator.seconds, simulator.chaos = self._begin_task, self._meet
        simulator.__enter__()

    def address(self):
        names = ("transport", "base_url", "key", "model")
        return SimpleNamespace(
            options={},
            certificate=self._certificate,
            **{name: getattr(self._simulator, name) for name in names},
        )

    def spare_link(self):
        """To a picture that is sold to nobody who is audited later."""
        return self._simulator.links(self._simulator.charge("floor"))[0]

    def requests(self):
        return self._requests

    def times(self):
        """Since `forget_times`, when the first request of each step came, and the last of any."""
        return self._times

    def forget_times(self):
        self._times.clear()

    def finish(self):
        self._simulator.finish()

    def takings(self):
        return self._simulator.takings

    def cpu_seconds(self):
        return time.process_time()

    def sales(self):
        return [
            SimpleNamespace(prompt=sale.prompt, at=sale.created, seconds=seconds)
            for sale, seconds in zip(list(self._simulator.sales.values()), self._durations, strict=False)
        ]

    def delivered(self, folder):
        """The prompts whose file in the folder is, byte for byte, an image that was sold for them."""
        return {
            sale.prompt
            for sale in list(self._simulator.sales.values())
            if (path := folder / f"{sale.prompt}.png").exists()
            and path.read_bytes() == self._simulator.image(sale)
        }

    def _begin_task(self):
        terms = self._terms
        typical = terms.seconds[len(self._durations) >= terms.change_at]
        self._durations.append(seconds := typical * self._random.lognormvariate(0, terms.spread))
        heapq.heappush(self._slots, time.monotonic() + terms.slot_seconds(seconds))
        return seconds

    def _meet(self, call):
        terms = self._terms
        self._requests[call.step] += 1
        self._times["last"] = time.time()
        self._times.setdefault(call.step, time.time())
        self._simulator.calls.clear()  # they would hold every request's body
        if call.step != "submit":
            return None
        while self._slots and self._slots[0] <= call.at:
            heapq.heappop(self._slots)
        if terms.limit and len(self._slots) >= terms.limit_at(len(self._durations)):
            self._requests["refused"] += 1
            return Refuse(self._simulator.refusal("busy"))
        return Hold(terms.hold_submits) if terms.hold_submits else None


class _Process(BaseManager):
    pass


_Process.register("Vendor", Vendor)


@contextmanager
def selling(terms):
    with _Process(ctx=multiprocessing.get_context("spawn")) as process:
        yield process.Vendor(terms)

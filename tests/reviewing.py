"""`paintonce review` as a child process, and a vendor whose prompts say what becomes of them."""

import subprocess
import sys
import time
from contextlib import contextmanager

from paintonce.testing import route
from tests.simulators.fal import REQUEST, FalSimulator


class Studio(FalSimulator):
    """A prompt with `broken` in it fails, one with `rude` is flagged, and one with `slow` waits for `finish`."""

    def charge(self, prompt, *facts, **more):
        sale = super().charge(prompt, *facts, **more)
        sale.failed = "broken" in prompt
        sale.ready_at = time.monotonic() + 3600 * ("slow" in prompt)
        return sale

    @route("GET", REQUEST, "other")
    def result(self, call):
        reply = super().result(call)
        if "images" in reply.body and "rude" in self._sale(call).prompt:
            reply.body["has_nsfw_concepts"] = [True] * len(reply.body["images"])
        return reply


@contextmanager
def reviewing(daemon, *words, environ=None):
    """Gives the process, with the link that it printed as `link`."""
    command = [sys.executable, "-P", "-m", "paintonce", "review", *words]
    options = {"env": daemon.environ | (environ or {}), "cwd": daemon.folder, "text": True}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options) as process:
        try:
            process.link = process.stdout.readline().strip()
            assert process.link, process.stderr.read()
            yield process
        finally:
            process.terminate()
        assert "Traceback" not in (complaints := process.stderr.read()), complaints

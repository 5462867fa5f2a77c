"""Real clients against `serve`, with their own retries. As a control, the same clients call the vendor itself."""

import json
import shutil
import subprocess
from base64 import b64decode
from contextlib import contextmanager
from pathlib import Path

import pytest
from PIL import Image

from paintonce.testing import Daemon, Hold
from tests.interop.relay import Relay
from tests.interop.test_litellm import OFFLINE
from tests.serve.harness import Serve

pytestmark = pytest.mark.slow

APPS = Path(__file__).with_name("apps")
PYTHONS = {"openai-python": ".venv-interop", "litellm": ".venv-litellm", "litellm-router": ".venv-litellm"}
CLIENTS = [*PYTHONS, "openai-node", "ai-sdk", "ai-sdk-compatible"]
MODEL = "gpt-image-2"  # the vendor's name, and the app's alias for whatever is behind `serve`
TIMEOUT = 4

every_client = pytest.mark.parametrize("client", CLIENTS)
with_control = pytest.mark.parametrize("target", ["serve", "control"])


@pytest.fixture
def serve(tmp_path):
    with Daemon(tmp_path) as daemon, Serve(daemon.start()) as serve:
        yield serve


def place(serve, vendor, target="serve"):
    """The base URL and the key."""
    if target == "control":
        return vendor.base_url, vendor.key
    return serve.base_url, serve.add_app("shop", aliases={MODEL: serve.daemon.use(vendor)}).token


@pytest.fixture
def running(client, program, bare_environment, tmp_path):
    """Starts the app, and gives a function that waits for its pictures. There are none if it failed."""

    @contextmanager
    def running(base_url, key, action="generate", count=1, timeout=120):
        if client in PYTHONS:
            command = [program(PYTHONS[client], "python"), APPS / "app.py"]
        else:
            command = [shutil.which("node"), APPS / "app.js"]
        settings = {"BASE_URL": base_url, "KEY": key, "MODEL": MODEL, "COUNT": count, "TIMEOUT": timeout}
        environment = bare_environment | OFFLINE | {name: str(value) for name, value in settings.items()}

        def pictures():
            printed, _ = app.communicate(timeout=180)
            return [] if app.returncode else [*map(b64decode, json.loads(printed.splitlines()[-1]))]

        with subprocess.Popen(
            [*command, client, action], cwd=tmp_path, env=environment, stdout=subprocess.PIPE
        ) as app:
            try:
                yield pictures
            finally:
                app.kill()

    return running


@pytest.fixture
def charged(request, capsys):
    def report(vendor, pictures):
        with capsys.disabled():
            print(f"\n{request.node.name}: {vendor.charges} charged, {len(pictures)} received", end=" ")
        return vendor.charges

    return report


def sold(vendor):
    return [vendor.image(sale, index) for sale in vendor.sales.values() for index in range(sale.n)]


@every_client
def test_several_pictures_an_edit_and_a_stream(client, serve, direct_vendor, running, tmp_path):
    Image.new("RGB", (64, 64), "red").save(tmp_path / "image.png")
    Image.new("RGBA", (64, 64)).save(tmp_path / "mask.png")
    actions = {"generate": 4} | ({"edit": 1} if client != "litellm-router" else {})
    where, received = place(serve, direct_vendor), []
    for action, count in (actions | ({"stream": 2} if client.startswith("openai") else {})).items():
        with running(*where, action, count) as pictures:
            new = pictures()
        assert len(new) == count, action
        received += new
    assert sorted(received) == sorted(sold(direct_vendor))


@every_client
@with_control
def test_a_timeout(target, serve, direct_vendor, running, charged):
    direct_vendor.chaos = lambda call: Hold(TIMEOUT * 1.5)
    with running(*place(serve, direct_vendor, target), timeout=TIMEOUT) as pictures:
        charges = charged(direct_vendor, received := pictures())
    assert (charges, received) == (1, sold(direct_vendor)) if target == "serve" else charges > 1


@every_client
@with_control
def test_a_dropped_connection(target, serve, direct_vendor, running, charged):
    (base_url, key), hold = place(serve, direct_vendor, target), direct_vendor.hold("submit")
    with Relay(base_url) as relay, running(relay.base_url, key) as pictures:
        assert hold.reached.wait(120)
        relay.cut()
        hold.release()
        charges = charged(direct_vendor, received := pictures())
    assert (charges, received) == (1, sold(direct_vendor)) if target == "serve" else charges > 1


@every_client
def test_a_daemon_that_is_killed_with_a_task_at_the_vendor(serve, task_vendor, running, charged):
    hold = task_vendor.hold("poll")
    with running(*place(serve, task_vendor)) as pictures:
        assert hold.reached.wait(120)
        serve.restart_daemon()
        charges = charged(task_vendor, received := pictures())
    assert (charges, received) == (1, sold(task_vendor))


@every_client
def test_a_daemon_that_is_killed_with_the_only_reply_on_its_way(serve, direct_vendor, running, charged):
    hold = direct_vendor.hold("submit")
    with running(*place(serve, direct_vendor)) as pictures:
        assert hold.reached.wait(120)
        serve.restart_daemon()
        charges = charged(direct_vendor, received := pictures())
    assert (charges, received) == (1, [])


@every_client
def test_a_killed_serve(serve, direct_vendor, running, charged):
    where, hold = place(serve, direct_vendor), direct_vendor.hold("submit")
    with running(*where) as pictures:
        assert hold.reached.wait(120)
        serve.kill()
        serve.start()
        hold.release()
        charged(direct_vendor, received := pictures())
    if not received:  # its retries ran out before `serve` was back, so its user asks again
        with running(*where) as pictures:
            charged(direct_vendor, received := pictures())
    assert (direct_vendor.charges, received) == (1, sold(direct_vendor))

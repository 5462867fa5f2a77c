"""Our `openai` transport through a real gateway, which buys from our simulator."""

import json
import socket
import subprocess
import time
from base64 import b64decode

import httpx
import pytest

from paintonce.contrib_transports.openai import OpenAI
from paintonce.plugins.painting.providers.endpoint import Account
from paintonce.plugins.painting.providers.network import Network
from paintonce.plugins.painting.providers.proxies import Proxies
from paintonce.plugins.painting.providers.settings import ProviderSettings
from paintonce.plugins.transport import BadRequest, Blocked, Busy, NoCredit, Size, Unclear
from paintonce.testing.faults import Drop, Refuse
from tests.contracts import Wire, input_image
from tests.simulators.openai import OpenAISimulator

pytestmark = pytest.mark.slow

KEY = "sk-of-the-test-gateway"
OFFLINE = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_AUTOROUTER_PRESETS": "True",
    "LITELLM_LOCAL_BLOG_POSTS": "True",
    "LITELLM_LOCAL_POLICY_TEMPLATES": "True",
    "HF_HUB_OFFLINE": "1",
}


@pytest.fixture(scope="module")
def vendor():
    with OpenAISimulator() as vendor:
        yield vendor


@pytest.fixture(scope="module")
def gateway(vendor, program, bare_environment, tmp_path_factory):
    folder = tmp_path_factory.mktemp("litellm")
    upstream = {"api_base": vendor.base_url, "api_key": vendor.key}
    config = {
        "model_list": [
            {"model_name": "painter", "litellm_params": upstream | {"model": "openai/gpt-image-2"}}
        ],
        "general_settings": {"master_key": KEY},
        "router_settings": {"num_retries": 0, "disable_cooldowns": True},
        "litellm_settings": {"telemetry": False},
    }
    (folder / "config.yaml").write_text(json.dumps(config))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    origin = f"http://127.0.0.1:{port}"
    arguments = f"--config config.yaml --host 127.0.0.1 --port {port} --telemetry False".split()
    command = [program(".venv-litellm", "litellm"), *arguments]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(
            command, cwd=folder, env=bare_environment | OFFLINE, stdout=log, stderr=log
        ) as proxy,
    ):
        try:
            deadline = time.monotonic() + 180
            while not is_up(origin):
                assert proxy.poll() is None and time.monotonic() < deadline, (folder / "log").read_text()
                time.sleep(0.5)
            yield origin
        finally:
            proxy.kill()


def is_up(origin):
    try:
        return httpx.get(f"{origin}/health/liveliness", trust_env=False).is_success
    except httpx.TransportError:
        return False


@pytest.fixture
async def wire(gateway, vendor):
    vendor.sales.clear()
    vendor.chaos = lambda call: None
    network = Network()
    yield Wire(
        Account(network, OpenAI, OpenAI.normalize(gateway), KEY, ProviderSettings(), Proxies()), vendor
    )
    await network.close()


async def test_a_generation_passes_through(wire, vendor):
    done = await wire.submit(wire.order("painter", n=2, size=Size(1536, 1024), params={"quality": "low"}))
    [sale] = vendor.sales.values()
    assert [b64decode(picture.source) for picture in done.pictures] == [vendor.image(sale, i) for i in (0, 1)]
    assert sale.request == {
        "model": "gpt-image-2",
        "prompt": "a tin robot",
        "n": 2,
        "size": "1536x1024",
        "quality": "low",
    }


async def test_an_edit_passes_through(wire, vendor):
    red, blue = input_image(), input_image("blue")
    done = await wire.submit(wire.order("painter", images=(red, blue), mask=blue))
    assert b64decode(done.pictures[0].source) == vendor.image(*vendor.sales.values())
    assert (wire.sent.form["image[]"], wire.sent.form["mask"]) == ([red.data, blue.data], [blue.data])


@pytest.mark.parametrize(
    ("refusal", "kind"),
    [("busy", Busy), ("no_credit", NoCredit), ("blocked", Blocked), ("bad_request", BadRequest)],
)
async def test_a_refusal_keeps_its_meaning(wire, vendor, refusal, kind):
    vendor.chaos = lambda call: Refuse(vendor.refusal(refusal))
    with pytest.raises(kind):
        await wire.submit(wire.order("painter"))
    assert vendor.charges == 0


async def test_a_reply_lost_behind_the_gateway_is_unclear(wire, vendor):
    vendor.chaos = lambda call: Drop()
    with pytest.raises(Unclear):
        await wire.submit(wire.order("painter"))
    # The gateway's own OpenAI client sends a generation three times, whatever `num_retries` says.
    assert vendor.charges == 3


async def test_an_unknown_model_is_refused(wire, vendor):
    with pytest.raises(BadRequest, match="nobody"):
        await wire.submit(wire.order("nobody"))
    assert vendor.charges == 0

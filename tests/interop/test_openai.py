"""OpenAI's client is also the one that OVMS and the resellers tell their users to take."""

from base64 import b64decode

import pytest

from paintonce.contrib_transports.aihubmix import AiHubMix
from paintonce.contrib_transports.dmxapi import DmxApi
from paintonce.contrib_transports.openai import OpenAI
from paintonce.contrib_transports.ovms import Ovms
from paintonce.plugins.transport import Size
from tests.contracts import input_image, wired
from tests.simulators.aihubmix import AiHubMixSimulator
from tests.simulators.dmxapi import DmxApiSimulator
from tests.simulators.openai import AzureSimulator, OpenAISimulator
from tests.simulators.ovms import OvmsSimulator

pytestmark = pytest.mark.slow

RED, BLUE = input_image(), input_image("blue")
SCRIPT = """
    from pathlib import Path
    import openai

    red, blue = Path("red.png"), Path("blue.png")
    client = openai.OpenAI(api_key=KEY, base_url=ORIGIN + {prefix!r}, max_retries=0)
    reply = client.images.with_raw_response.{call}(
        model={model!r}, prompt="a tin robot", n=2, size="1536x1024", {arguments}
    )
    result = [item.b64_json for item in reply.parse().data]
    if {prefix!r} == "/v1":  # OVMS leaves out `created`, which OpenAI's schema requires.
        openai.types.ImagesResponse.model_validate_json(reply.content)
"""
LOW = ("generate", "quality='low'", {"params": {"quality": "low"}})
MASKED = ("edit", "image=red, mask=blue", {"images": (RED,), "mask": BLUE})
SEVERAL = ("edit", "image=[red, blue]", {"images": (RED, BLUE)})
SEEDED = ("generate", "extra_body={'rng_seed': 7}", {"seed": 7})


@pytest.mark.parametrize(
    ("transport", "simulator", "prefix", "model", "painting"),
    [
        (OpenAI, OpenAISimulator, "/v1", "gpt-image-2.6-flare", LOW),
        (OpenAI, OpenAISimulator, "/v1", "gpt-image-2.6-flare", MASKED),
        (OpenAI, OpenAISimulator, "/v1", "gpt-image-2.6-flare", SEVERAL),
        (AiHubMix, AiHubMixSimulator, "/v1", "gpt-image-2", LOW),
        (DmxApi, DmxApiSimulator, "/v1", "gpt-image-2", MASKED),
        (Ovms, OvmsSimulator, "/v3", "mine", SEEDED),
    ],
)
async def test_openai_buys_the_same_painting(
    official, tmp_path, transport, simulator, prefix, model, painting
):
    call, arguments, asked = painting
    (tmp_path / "red.png").write_bytes(RED.data)
    (tmp_path / "blue.png").write_bytes(BLUE.data)
    async with wired(transport, simulator(), direct=True) as wire:
        images = official(
            SCRIPT.format(prefix=prefix, call=call, model=model, arguments=arguments), wire.vendor
        )
        [sale] = wire.vendor.sales.values()
        await wire.submit(wire.order(model, n=2, size=Size(1536, 1024), **asked))
    assert [b64decode(image) for image in images] == [wire.vendor.image(sale, index) for index in range(2)]
    theirs, ours = (
        (sent.path, sent.form if call == "edit" else sent.json) for sent in wire.vendor.seen("submit")
    )
    assert theirs == ours


@pytest.mark.parametrize("painting", [LOW, MASKED])
async def test_azure_gets_the_same_request(official, tmp_path, painting):
    call, arguments, asked = painting
    (tmp_path / "red.png").write_bytes(RED.data)
    (tmp_path / "blue.png").write_bytes(BLUE.data)
    client = (
        f"AzureOpenAI(azure_endpoint=ORIGIN, azure_deployment='pics', api_version={AzureSimulator.version!r},"
    )
    script = SCRIPT.format(prefix="/v1", call=call, model=AzureSimulator.model, arguments=arguments)
    script = script.replace("OpenAI(api_key=KEY, base_url=ORIGIN + '/v1',", f"{client} api_key=KEY,")
    async with wired(OpenAI, AzureSimulator()) as wire:
        official(script, wire.vendor)
        await wire.submit(wire.order(n=2, size=Size(1536, 1024), **asked))
    theirs, ours = (
        (sent.path, sent.headers["api-key"], sent.form if call == "edit" else sent.json)
        for sent in wire.vendor.seen("submit")
    )
    assert theirs == ours

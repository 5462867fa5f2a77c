"""Novita's client knows the checkpoint routes and the poll, but none of the flat bodies."""

import pytest

from paintonce.contrib_transports.ppio import Ppio
from tests.contracts import input_image, wired
from tests.simulators.ppio import PpioSimulator

pytestmark = pytest.mark.slow

RED, WHITE = input_image(), input_image("white")
MODEL = "sd_xl_base_1.0.safetensors"
SCRIPT = """
    import novita_client

    client = novita_client.NovitaClient(KEY, base_url=BASE_URL)
    request = novita_client.{request}(
        model_name={model!r}, prompt="a tin robot", negative_prompt="blur", image_num=2, seed=7,
        steps=20, guidance_scale=7, sampler_name="Euler a", **{fields!r}
    )
    task = client.{call}(request, novita_client.CommonV3Extra())
    result = [image.image_url for image in client.async_task_result(task.task_id).images]
"""


@pytest.mark.parametrize(
    ("call", "request_class", "fields", "asked"),
    [
        ("raw_txt2img_v3", "Txt2ImgV3Request", {"width": 1024, "height": 1024}, {}),
        ("raw_img2img_v3", "Img2ImgV3Request", {"image_base64": RED.base64()}, {"images": (RED,)}),
        (
            "raw_inpainting",
            "InpaintingRequest",
            {
                "image_base64": RED.base64(),
                "mask_image_base64": WHITE.base64(),
                "sd_vae": None,
                "clip_skip": None,
            },
            {"images": (RED,), "mask": WHITE},
        ),
    ],
)
async def test_novita_buys_the_same_painting(official, call, request_class, fields, asked):
    async with wired(Ppio, PpioSimulator()) as wire:
        links = official(
            SCRIPT.format(call=call, request=request_class, model=MODEL, fields=fields), wire.vendor
        )
        [sale] = wire.vendor.sales.values()
        await wire.submit(wire.order(MODEL, n=2, seed=7, negative="blur", **asked))
    assert links == wire.vendor.links(sale)
    theirs, ours = wire.vendor.seen("submit")
    assert theirs.path == ours.path
    # The client also spells out defaults. The simulator has checked that we send all that is required.
    assert ours.json["request"].items() <= theirs.json["request"].items()

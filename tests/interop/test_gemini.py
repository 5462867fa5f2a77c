import base64

import pytest

from paintonce.contrib_transports.gemini import Gemini
from paintonce.testing.faults import Refuse
from tests.contracts import input_image, wired
from tests.simulators.gemini import GeminiSimulator, camel_case

pytestmark = pytest.mark.slow

SCRIPT = """
    from pathlib import Path
    from google import genai
    from google.genai import errors, types

    client = genai.Client(api_key=KEY, http_options={"base_url": ORIGIN, "api_version": "v1beta"})
    image = types.Part.from_bytes(data=Path("input.png").read_bytes(), mime_type="image/png")
    config = types.GenerateContentConfig(
        response_modalities=["TEXT", "IMAGE"],
        seed=7,
        image_config=types.ImageConfig(aspect_ratio="16:9", image_size="2K"),
    )

    def paint():
        return client.models.generate_content(
            model="gemini-nano-banana-2.1", contents=["a tin robot", image], config=config
        )

    try:
        paint()
    except errors.ClientError as error:
        parts = [part for part in paint().parts if part.inline_data and not part.thought]
        result = [error.status, *(part.inline_data.data.hex() for part in parts)]
"""


def decoded(call):
    """The client mixes spellings, and uses the URL-safe alphabet."""
    body = camel_case(call.json)
    blob = body["contents"][0]["parts"][1]["inlineData"]
    blob["data"] = base64.urlsafe_b64decode(blob["data"])
    return call.path, body


async def test_google_genai_buys_the_same_painting(official, tmp_path):
    image = input_image()
    (tmp_path / "input.png").write_bytes(image.data)
    async with wired(Gemini, GeminiSimulator()) as wire:
        wire.vendor.inject("submit", Refuse(wire.vendor.refusal("bad_key")))
        result = official(SCRIPT, wire.vendor)
        theirs, [sale] = wire.sent, wire.vendor.sales.values()
        await wire.submit(wire.order(seed=7, aspect="16:9", images=(image,), params={"imageSize": "2K"}))
    assert result == ["INVALID_ARGUMENT", wire.vendor.image(sale).hex()]
    assert decoded(theirs) == decoded(wire.sent)

import pytest

from paintonce.contrib_transports.bfl import Bfl
from paintonce.plugins.transport import Size
from tests.contracts import wired
from tests.simulators.bfl import BflSimulator

pytestmark = pytest.mark.slow

SCRIPT = """
    from blackforest import BFLClient
    from blackforest.types.general.client_config import ClientConfig

    inputs = {"prompt": "a tin robot", "width": 1024, "height": 768, "seed": 7}
    client = BFLClient(KEY, base_url=BASE_URL)
    result = client.generate("flux-pro-1.1", inputs, ClientConfig(sync=True)).result["sample"]
"""


async def test_blackforest_buys_the_same_painting(official):
    async with wired(Bfl, BflSimulator()) as wire:
        link = official(SCRIPT, wire.vendor)
        theirs, [sale] = wire.sent, wire.vendor.sales.values()
        await wire.submit(wire.order("flux-pro-1.1", size=Size(1024, 768), seed=7))
    assert [link] == wire.vendor.links(sale)
    assert theirs.path == wire.sent.path
    # The client spells out the API's defaults.
    defaults = {"safety_tolerance", "output_format", "prompt_upsampling"}
    assert {name: value for name, value in theirs.json.items() if name not in defaults} == wire.sent.json

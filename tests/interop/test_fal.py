import pytest

from paintonce.contrib_transports.fal import Fal
from paintonce.plugins.transport import Size, Task
from tests.contracts import wired
from tests.simulators.fal import FalSimulator

pytestmark = pytest.mark.slow

CLIENT = """
    import fal_client

    fal_client.client.QUEUE_URL_FORMAT = BASE_URL + "/"
    client = fal_client.SyncClient(key=KEY)
    size = {"width": 1024, "height": 768}
    inputs = {"prompt": "a tin robot", "image_size": size, "num_images": 2, "seed": 7}
    handle = client.submit("fal-ai/flux/dev", inputs)
"""


async def test_fal_client_buys_the_same_painting(official):
    async with wired(Fal, FalSimulator(seconds=0.3)) as wire:
        links = official(
            CLIENT + "    result = [image['url'] for image in handle.get()['images']]", wire.vendor
        )
        theirs, [sale] = wire.sent, wire.vendor.sales.values()
        await wire.submit(wire.order(n=2, size=Size(1024, 768), seed=7))
    assert links == wire.vendor.links(sale)
    assert (theirs.path, theirs.json) == (wire.sent.path, wire.sent.json)


async def test_fal_client_builds_the_same_urls_from_an_id(official):
    script = """
    again = client.get_handle("fal-ai/flux/dev", handle.request_id)
    result = [handle.request_id, again.status().position]
    again.cancel()
    """
    async with wired(Fal, FalSimulator(seconds=60)) as wire:
        id, position = official(CLIENT + script, wire.vendor)
        await wire.transport.poll(Task(id), wire.order())
        await wire.transport.cancel(Task(id), wire.order())
    assert (position, wire.vendor.sales[id].cancelled) == (2, True)
    for step in ("poll", "cancel"):
        theirs, ours = ((call.method, call.path.partition("?")[0]) for call in wire.vendor.seen(step))
        assert theirs == ours

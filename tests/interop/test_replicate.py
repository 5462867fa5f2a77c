import pytest

from paintonce.contrib_transports.replicate import Replicate
from paintonce.plugins.transport import Task
from tests.contracts import wired
from tests.simulators.replicate import ReplicateSimulator

pytestmark = pytest.mark.slow

CLIENT = """
    import replicate

    client = replicate.Client(KEY, base_url=BASE_URL)
    inputs = {"prompt": "a tin robot", "aspect_ratio": "4:3", "num_outputs": 2, "seed": 7, "go_fast": False}
    prediction = client.predictions.create(model="black-forest-labs/flux-dev", input=inputs)
"""


async def test_replicate_buys_the_same_painting(official):
    async with wired(Replicate, ReplicateSimulator()) as wire:
        links = official(CLIENT + "    prediction.wait(); result = prediction.output", wire.vendor)
        theirs, [sale] = wire.sent, wire.vendor.sales.values()
        await wire.submit(wire.order(n=2, aspect="4:3", seed=7))
    assert links == wire.vendor.links(sale)
    assert (theirs.path, theirs.json) == (wire.sent.path, wire.sent.json)


async def test_replicate_reads_the_same_progress_and_cancels_at_the_same_url(official):
    script = """
    prediction.reload()
    result = [prediction.id, prediction.progress.percentage * 100]
    prediction.cancel()
    """
    async with wired(Replicate, ReplicateSimulator(seconds=60)) as wire:
        id, percent = official(CLIENT + script, wire.vendor)
        wire.vendor.sales[id].cancelled = False
        assert (await wire.transport.poll(Task(id), wire.order())).percent == percent
        await wire.transport.cancel(Task(id), wire.order())
    theirs, ours = wire.vendor.seen("cancel")
    assert (theirs.method, theirs.path) == (ours.method, ours.path)

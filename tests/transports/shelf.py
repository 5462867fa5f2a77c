"""Checks that the contract tests of several vendors share."""

from base64 import b64decode

import httpx

from paintonce.plugins.transport import Order, Task
from tests.contracts import input_image


async def buy(wire, order):
    """Submit, poll by the id alone, and give the bytes of each picture."""
    reading = await wire.submit(order)
    if isinstance(reading, Task):
        reading = await wire.transport.poll(Task(reading.id), order)
    sources = [picture.source for picture in reading.pictures]
    return [(await wire.account.download(s)).body if s.startswith("http") else b64decode(s) for s in sources]


async def assert_every_model_sells_one_image(wire):
    vendor = wire.vendor
    for bought, model in enumerate(wire.transport.models.values(), 1):
        polls = len(vendor.seen("poll"))
        images = await buy(wire, wire.order(model.name, images=(input_image(),) * model.images[0]))
        sale = list(vendor.sales.values())[-1]
        assert (images, sale.n, vendor.charges) == ([vendor.image(sale)], 1, bought), model.name
        assert len(vendor.seen("poll")) - polls == model.task, model.name


def read(transport, model, body):
    order = Order(model=transport.models[model], prompt="x")
    return transport(None).read_submit(httpx.Response(200, json=body), order)

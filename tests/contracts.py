"""Drive one transport against its simulator over loopback, with no daemon in between."""

import io
import uuid
from contextlib import asynccontextmanager

from PIL import Image

from paintonce.plugins.painting.providers.endpoint import Account
from paintonce.plugins.painting.providers.network import Network
from paintonce.plugins.painting.providers.proxies import Proxies
from paintonce.plugins.painting.providers.settings import ProviderSettings
from paintonce.plugins.transport import InputImage, Order, Size


def input_image(colour="red", size=(512, 512)):
    buffer = io.BytesIO()
    Image.new("RGB", size, colour).save(buffer, "PNG")
    return InputImage("image/png", Size(*size), buffer.getvalue())


class Wire:
    def __init__(self, account, vendor):
        self.account = account
        self.transport = account.transport
        self.vendor = vendor

    def order(self, model=None, prompt="a tin robot", **fields):
        name = model or self.vendor.model
        facts = self.transport.models.get(name) or self.transport.unlisted(name)
        return Order(model=facts, prompt=prompt, token=str(uuid.uuid4()), **fields)

    async def submit(self, order):
        """Send the order as the painting plugin would: give the reading, or raise the sorted error."""
        self.transport.check(order)
        response = await self.account.send(self.transport.submit(await self.transport.prepare(order)))
        assert "X-Complaint" not in response.headers, response.headers["X-Complaint"]
        if not response.is_success:
            raise self.transport.error(response)
        return self.transport.read_submit(response, order)

    @property
    def sent(self):
        return self.vendor.seen("submit")[-1]


@asynccontextmanager
async def wired(transport, simulator, **options):
    network = Network()
    with simulator as vendor:
        base_url = transport.normalize(vendor.base_url)
        try:
            yield Wire(
                Account(
                    network,
                    transport,
                    base_url,
                    vendor.key,
                    ProviderSettings(options=options or vendor.options),
                    Proxies(),
                ),
                vendor,
            )
        finally:
            await network.close()


async def upload_lines(wire, orders, label):
    economy = wire.transport.economy()
    data = b"".join(economy.line(key, order).data + b"\n" for key, order in orders.items())
    return await economy.upload(io.BytesIO(data), len(data), label)


async def create_batch(wire, orders, label="a-label"):
    """Send the orders, which are by key, as one batch at the vendor, and give its task."""
    economy, upload = wire.transport.economy(), await upload_lines(wire, orders, label)
    response = await wire.account.send(economy.create(upload, label, next(iter(orders.values()))))
    assert response.is_success, response.headers.get("X-Complaint")
    return economy.read_created(response)

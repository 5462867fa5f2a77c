from paintonce.client import batch
from paintonce.ipc.async_client import BaseAsyncClient
from paintonce.ipc.operations import Operation


class AsyncClient(BaseAsyncClient):
    """`Client` for asyncio, with the same methods."""

    batch = Operation(batch)

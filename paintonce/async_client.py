from paintonce.client import FileOperations
from paintonce.ipc.async_client import BaseAsyncClient


class AsyncClient(BaseAsyncClient, FileOperations):
    """`Client` for asyncio, with the same methods."""

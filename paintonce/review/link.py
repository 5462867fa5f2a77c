"""The connection to the daemon, and the WebSocket on which a page hears that something has changed."""

import asyncio
from contextlib import suppress
from typing import Self

from aiohttp import web

from paintonce import AsyncClient, PaintonceError
from paintonce.ipc import launch
from paintonce.ipc.gallery import REVISION
from paintonce.ipc.wire import Nothing

_POLL_SECONDS = 0.1
_SILENT_SECONDS = 10  # after which a daemon that still runs counts as lost


class DaemonLink:
    def __init__(self) -> None:
        # A forgotten tab must not start a daemon that the user has stopped.
        self.client = AsyncClient(name="review", autostart=False)
        self._sockets: set[web.WebSocketResponse] = set()

    @property
    def is_running(self) -> bool:
        return launch.is_running(self.client.paths)

    async def start(self) -> None:
        async with AsyncClient(name=self.client.name) as starter:
            await starter.call(REVISION, Nothing())

    async def changes(self, request: web.Request) -> web.WebSocketResponse:
        """Sends the daemon's revision whenever it changes, and an empty one while the daemon is lost.

        Not an event stream: six of those, in any tabs, would block the browser's other requests.
        """
        socket = web.WebSocketResponse(max_msg_size=1024, compress=False, timeout=1)
        await socket.prepare(request)
        telling = asyncio.create_task(self._tell(socket))
        self._sockets.add(socket)
        try:
            async for _ in socket:
                pass
        finally:
            telling.cancel()
            self._sockets.discard(socket)
        return socket

    async def hang_up(self) -> None:
        """Otherwise Ctrl-C would wait for the open pages."""
        await asyncio.gather(*(socket.close() for socket in self._sockets))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.client.close()

    async def _tell(self, socket: web.WebSocketResponse) -> None:
        told = None
        with suppress(ConnectionError):
            while True:
                if (revision := await self._revision()) != told:
                    await socket.send_str(told := revision)
                await asyncio.sleep(_POLL_SECONDS)

    async def _revision(self) -> str:
        if not self.is_running:
            return ""
        # The client would wait quietly for half a minute for the daemon to come back.
        call = asyncio.create_task(self._ask_revision())
        try:
            for _ in range(round(_SILENT_SECONDS / _POLL_SECONDS)):
                await asyncio.wait([call], timeout=_POLL_SECONDS)
                if call.done() or not self.is_running:
                    break
            return call.result() if call.done() else ""
        finally:
            call.cancel()

    async def _ask_revision(self) -> str:
        try:
            return await self.client.call(REVISION, Nothing())
        except PaintonceError:
            return ""

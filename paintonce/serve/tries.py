"""Tells the daemon of each HTTP request's coming and going, by which it knows a retry from a new request."""

import asyncio
import secrets
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from paintonce import AsyncClient, PaintonceError
from paintonce.ipc.apps import APP_LEAVE, APP_PAINT, AppPaint, Leave, digest
from paintonce.serve.receipts import Receipt
from paintonce.web import Refusal

MAX_WAITING = 256  # for each app
_RECEIPT_SECONDS = 0.05


class Try:
    def __init__(self) -> None:
        self.secret = secrets.token_urlsafe(24)  # in the links to its pictures
        self.id = digest(self.secret)
        self.painting: asyncio.Task[object] | None = None
        self.receipt: Receipt | None = None


class Tries:
    def __init__(self, client: AsyncClient) -> None:
        self.server = secrets.token_hex(8)
        self._client = client
        self._waiting = Counter[str]()
        self._on_their_way: dict[Try, Receipt] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._leaving: dict[asyncio.Task[None], bool] = {}  # to whether it was answered

    @contextmanager
    def open(self, app: str) -> Iterator[Try]:
        if self._waiting[app] >= MAX_WAITING:
            raise Refusal(
                429, "too_many_requests", f"{app} has {MAX_WAITING} requests waiting. Try again later."
            )
        self._waiting[app] += 1
        try:
            yield (one := Try())
        finally:
            self._waiting[app] -= 1
            if one.receipt:
                self._on_their_way[one] = one.receipt
                self._check_receipts()
            elif one.painting:
                self._leave(one, answered=False)

    async def paint(self, one: Try, request: AppPaint) -> None:
        # This may be the retry of a request that has just left, and the daemon must hear of that first.
        self._check_receipts()
        if unanswered := [task for task, answered in self._leaving.items() if not answered]:
            await asyncio.wait(unanswered)
        one.painting = asyncio.create_task(self._client.call(APP_PAINT, request))
        await asyncio.shield(one.painting)

    async def close(self) -> None:
        self._check_receipts()
        if self._leaving:
            await asyncio.wait(self._leaving, timeout=2)

    def _check_receipts(self) -> None:
        for one, receipt in list(self._on_their_way.items()):
            if (arrived := receipt.check()) is not None:
                self._on_their_way.pop(one).close()
                self._leave(one, answered=arrived)
        if self._timer:
            self._timer.cancel()
        if self._on_their_way:
            self._timer = asyncio.get_running_loop().call_later(_RECEIPT_SECONDS, self._check_receipts)

    def _leave(self, one: Try, *, answered: bool) -> None:
        async def tell() -> None:
            assert one.painting
            with suppress(PaintonceError):
                await one.painting
            # If this were lost, the try would seem to wait for ever, and its retry would buy again.
            while True:
                with suppress(PaintonceError):
                    await self._client.call(APP_LEAVE, Leave(try_id=one.id, answered=answered))
                    return
                await asyncio.sleep(1)

        self._leaving[task := asyncio.create_task(tell())] = answered
        task.add_done_callback(self._leaving.pop)

"""The asyncio client. Concurrent calls are pipelined on one connection."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import closing
from typing import Any, Self, TypeVar, Unpack, cast

from paintonce.ipc.arguments import SubscribeOptions
from paintonce.ipc.errors import BadInput, DaemonUnavailable, PaintonceError
from paintonce.ipc.jobs import Job
from paintonce.ipc.methods import ClientMethods
from paintonce.ipc.session import Call, Outage, Session, Steps, Subscription, result
from paintonce.ipc.upkeep import CANCEL_CALL, CallRef
from paintonce.ipc.wire import MAX_CALLS_IN_FLIGHT, Reply

R = TypeVar("R")


class _Inbox(asyncio.Queue[Reply | Exception]):
    def __init__(self, number: int, call: Call) -> None:
        super().__init__()
        self.number = number
        self.call = call


class _Connection(asyncio.Protocol):
    def __init__(self, session: Session) -> None:
        self._session = session
        self._inboxes: dict[int, _Inbox] = {}
        self._refusal: PaintonceError | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        try:
            for reply in self._session.receive(data):
                inbox = self._inboxes.get(reply.id) if reply.event else self._inboxes.pop(reply.id, None)
                if inbox is None:
                    continue  # nobody waits for it any more
                inbox.put_nowait(reply)
                # A subscriber that falls behind leaves the backlog to the daemon, which bounds it.
                if inbox.qsize() > 100:
                    self.transport.pause_reading()
        except PaintonceError as error:
            self.end(error)

    def connection_lost(self, exc: Exception | None) -> None:
        for inbox in self._inboxes.values():
            inbox.put_nowait(self._refusal or self._session.closed(inbox.call))

    def send(self, call: Call) -> _Inbox:
        number, request = self._session.request(call)
        if self.transport.is_closing():
            raise self._refusal or self._session.closed(call)
        self._inboxes[number] = _Inbox(number, call)
        self.transport.write(request)
        return self._inboxes[number]

    def abandon(self, inbox: _Inbox) -> None:
        """Free a call that has not been answered. One that changes something still runs to its end."""
        if (
            self._inboxes.pop(inbox.number, None)
            and inbox.call.method.read_only
            and not self.transport.is_closing()
        ):
            self.transport.write(self._session.request(Call(CANCEL_CALL, CallRef(inbox.number)))[1])

    async def next_reply(self, inbox: _Inbox) -> Reply:
        if inbox.empty() and not self.transport.is_closing():
            self.transport.resume_reading()
        if isinstance(reply := await inbox.get(), Exception):
            raise reply
        return reply

    def end(self, error: PaintonceError) -> None:
        """Have the calls in flight raise this, in place of connecting again."""
        self._refusal = error
        self.close()

    def close(self) -> None:
        self.transport.close()


class BaseAsyncClient(ClientMethods):
    def _prepare(self) -> None:
        self._shared: _Connection | None = None
        self._connecting = asyncio.Lock()
        # At its limit the daemon stops reading, and would never see a cancel.
        self._in_flight = asyncio.Semaphore(MAX_CALLS_IN_FLIGHT - 1)

    async def subscribe(
        self, ids: Iterable[str] | None = None, **options: Unpack[SubscribeOptions]
    ) -> AsyncIterator[Job]:
        """The matching jobs as they are, then each change. With ids, it ends when those jobs have."""
        subscription, outage = Subscription(ids, options), Outage()
        while not subscription.ended:
            try:
                with closing(await self._connect(outage)) as connection:
                    inbox = connection.send(subscription.call())
                    while not subscription.ended:
                        for job in subscription.read(await connection.next_reply(inbox)):
                            yield job
            except ConnectionError as error:
                await asyncio.sleep(outage.lost(error))

    async def close(self) -> None:
        if self._shared:
            self._shared.end(DaemonUnavailable("The client was closed during the call.", "Its jobs go on."))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _run(self, steps: Steps[R]) -> R:
        outage = Outage()
        try:
            call = next(steps)
            while True:
                try:
                    call = steps.send(await self._ask(call, outage))
                except ConnectionError as error:
                    await asyncio.sleep(outage.lost(error, call.deadline))
                except BadInput as error:
                    call = steps.throw(error)  # the operation may ask in another way
        except StopIteration as done:
            return cast(R, done.value)

    async def _ask(self, call: Call, outage: Outage) -> Any:
        async with self._connecting:
            if not self._shared or self._shared.transport.is_closing():
                self._shared = await self._connect(outage)
        connection = self._shared
        try:
            async with asyncio.timeout(call.reply_timeout), self._in_flight:
                inbox = connection.send(call)
                try:
                    return result(call, await connection.next_reply(inbox))
                finally:
                    connection.abandon(inbox)
        except TimeoutError:
            raise ConnectionAbortedError("it is not answering") from None

    async def _connect(self, outage: Outage) -> _Connection:
        channel = await asyncio.to_thread(self._dial, outage)
        _, connection = await asyncio.get_running_loop().create_unix_connection(
            lambda: _Connection(Session(self.name, self._environ)), sock=channel
        )
        return connection

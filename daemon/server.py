"""The socket. Whatever a peer sends, or fails to read, costs only its own connection."""

import asyncio
import os
import select
import socket
import struct
from collections.abc import Callable, Container
from functools import partial
from typing import Any, cast
from weakref import WeakValueDictionary

import structlog

from paintonce.daemon.files import FileStore
from paintonce.daemon.subscriptions import Subscriptions
from paintonce.ipc import PROTOCOL, VERSION
from paintonce.ipc.errors import BadInput, DaemonUnavailable, NotFound, PaintonceError
from paintonce.ipc.jobs import SUBSCRIBE
from paintonce.ipc.upkeep import CANCEL_CALL, HELLO, STOP, Greeting
from paintonce.ipc.wire import (
    MAX_CALLS_IN_FLIGHT,
    MAX_FRAME_BYTES,
    Failure,
    Frames,
    Nothing,
    Request,
    decode,
    frame,
)
from paintonce.plugins import Caller, Methods

HELLO_SECONDS = 10
HANG_UP_CHECK_SECONDS = 1
MAX_HELLO_BYTES = 4 << 20
MAX_BACKLOG_BYTES = 8 << 20  # of events that a subscriber has not read

log = structlog.get_logger()


class Server:
    def __init__(
        self,
        methods: Methods,
        subscriptions: Subscriptions,
        files: FileStore,
        refresh: Callable[[Caller | None], asyncio.Future[None] | None],
        reserved_clients: Container[str],
    ) -> None:
        self.reserved_clients = reserved_clients
        self.methods = {method.name: (method, serve) for method, serve in methods.items()}
        self.subscriptions = subscriptions
        self.files = files
        self.refresh = refresh  # called before calls, and with each new client
        self._refreshed = self.closing = False
        self.connections: set[Connection] = set()
        self.tasks: set[asyncio.Task[None]] = set()

    def refresh_once(self) -> None:
        """Calls that start in one turn of the loop were all sent before the first of them looked."""
        if not self._refreshed:
            self._refreshed = True
            asyncio.get_running_loop().call_soon(setattr, self, "_refreshed", False)
            self.refresh(None)

    async def listen(self, listener: socket.socket) -> None:
        # Not create_unix_server, which on closing unlinks the socket, even one inherited from systemd.
        self._server = await asyncio.get_running_loop().create_server(
            partial(Connection, self), sock=listener, backlog=4096
        )

    async def close(self) -> None:
        self.closing = True
        self._server.close()
        # Calls that change something get to answer. A client that was waiting asks the next daemon.
        if changing := self.tasks.difference(*(connection.readers for connection in self.connections)):
            await asyncio.wait(changing, timeout=2)
        for connection in list(self.connections):
            connection.transport.close()
        await asyncio.sleep(0)


class Connection(asyncio.Protocol):
    def __init__(self, server: Server) -> None:
        self._server = server
        self._frames = Frames(MAX_HELLO_BYTES)
        self._caller: Caller | None = None
        self._welcomed: asyncio.Future[None] | None = None  # done once what its hello changed is on disk
        self.readers: set[asyncio.Task[None]] = set()
        self._reader_of: WeakValueDictionary[int, asyncio.Task[None]] = WeakValueDictionary()  # by request id
        self._in_flight = 0
        self._writable = asyncio.Event()
        self._writable.set()
        self._reading = True
        self._hang_up_check: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self._server.connections.add(self)
        self._hello_timer = asyncio.get_running_loop().call_later(HELLO_SECONDS, self.transport.abort)
        credentials = transport.get_extra_info("socket").getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        if (uid := struct.unpack("iII", credentials)[1]) != os.geteuid():
            log.warning("peer_refused", uid=uid)
            self._hang_up(
                DaemonUnavailable(
                    "This daemon belongs to another user.", "Run paintonce as that user.", code="WRONG_USER"
                )
            )

    def connection_lost(self, exc: Exception | None) -> None:
        self._server.connections.discard(self)
        self._hello_timer.cancel()
        for task in self.readers:
            task.cancel()

    def data_received(self, data: bytes) -> None:
        try:
            for body in self._frames.feed(data):
                self._dispatch(decode(body, Request, "The frame"))
        except BadInput as error:
            self._hang_up(error)
        self._throttle()

    def pause_writing(self) -> None:
        self._writable.clear()

    def resume_writing(self) -> None:
        self._writable.set()
        self._throttle()

    def send(self, message: object) -> None:
        if not self.transport.is_closing():
            self.transport.write(frame(message))

    def _send_event(self, request_id: int, event: object) -> None:
        if self.transport.get_write_buffer_size() > MAX_BACKLOG_BYTES:
            # It loses nothing: it resumes from its cursor when it reads again.
            self.transport.abort()
        self.send({"id": request_id, "event": event})

    async def drain(self) -> None:
        await asyncio.sleep(0)
        await self._writable.wait()

    def _throttle(self) -> None:
        reading = self._writable.is_set() and self._in_flight < MAX_CALLS_IN_FLIGHT
        if reading != self._reading and not self.transport.is_closing():
            self._reading = reading
            (self.transport.resume_reading if reading else self.transport.pause_reading)()
            if not self._hang_up_check:
                self._watch_for_hang_up()

    def _watch_for_hang_up(self) -> None:
        """A socket that is not being read never shows its end."""
        self._hang_up_check = None
        if self._reading or self.transport.is_closing():
            return
        poll = select.poll()
        poll.register(self.transport.get_extra_info("socket"), select.POLLHUP)
        if poll.poll(0):
            self.transport.abort()
        else:
            self._hang_up_check = asyncio.get_running_loop().call_later(
                HANG_UP_CHECK_SECONDS, self._watch_for_hang_up
            )

    def _dispatch(self, request: Request) -> None:
        if request.method == HELLO.name:
            return self._greet(request)
        # Any version may stop the daemon: that is the way out of a mismatch.
        if not self._caller and request.method != STOP.name:
            return self._fail(request.id, BadInput("The first request must be hello.", code="BAD_MESSAGE"))
        if request.method == CANCEL_CALL.name:
            return self._cancel(request)
        self._in_flight += 1
        self._server.tasks.add(task := asyncio.Task(self._answer(request)))
        known = self._server.methods.get(request.method)
        if not known or known[0].read_only:
            self.readers.add(task)
            self._reader_of[request.id] = task
        task.add_done_callback(self._done)
        return None

    def _cancel(self, request: Request) -> None:
        call = decode(request.params, CANCEL_CALL.params, "The cancel")
        if (task := self._reader_of.pop(call.id, None)) and task.cancel():
            self._fail(call.id, PaintonceError("The call was cancelled.", code="CALL_CANCELLED"))
        self.send({"id": request.id, "result": Nothing()})

    def _greet(self, request: Request) -> None:
        hello = decode(request.params, HELLO.params, "The hello")
        if hello.protocol != PROTOCOL:
            error = DaemonUnavailable(
                f"The running daemon (paintonce {VERSION}) speaks protocol {PROTOCOL}, not {hello.protocol}.",
                "Upgrade the older side. Then run `paintonce daemon stop`; the next command starts a new one.",
                code="VERSION_MISMATCH",
            )
            return self._fail(request.id, error)
        self._caller = Caller(
            hello.client, hello.environ, lambda: self.transport.is_closing() and not self._server.closing
        )
        self._welcomed = self._server.refresh(self._caller)
        self._frames.limit = MAX_FRAME_BYTES
        self._hello_timer.cancel()
        return self.send({"id": request.id, "result": Greeting(PROTOCOL, VERSION, os.getpid())})

    async def _answer(self, request: Request) -> None:
        try:
            self.send({"id": request.id, "result": await self._call(request)})
        except PaintonceError as error:
            self._fail(request.id, error)
        except MemoryError:
            log.error("out_of_memory", method=request.method)
            said = f"The daemon ran out of memory on {request.method}."
            step = "Ask for less at once, or raise the daemon's memory limit."
            self._fail(request.id, PaintonceError(said, step, code="OUT_OF_MEMORY"))
        except Exception as error:
            log.exception("call_failed", method=request.method)
            said = f"The daemon failed on {request.method} with {type(error).__name__}."
            self._fail(
                request.id,
                PaintonceError(said, "Run `paintonce doctor`; the log has the details.", code="INTERNAL"),
            )

    async def _call(self, request: Request) -> Any:
        server = self._server
        server.refresh_once()
        if self._caller and self._caller.client in server.reserved_clients:
            said = f"The client name {self._caller.client!r} belongs to an app."
            raise BadInput(said, "Give this client another name.", code="NAME_TAKEN")
        if self._welcomed and not self._welcomed.done():
            await asyncio.wait([self._welcomed], timeout=1)  # a full disk must not hold up `status`
        if request.method == SUBSCRIBE.name:
            params = decode(request.params, SUBSCRIBE.params, "The subscription")
            await server.subscriptions.serve(params, partial(self._send_event, request.id), self.drain)
            return Nothing()
        if request.method not in server.methods:
            raise NotFound.among(request.method, server.methods, "method")
        method, serve = server.methods[request.method]
        if method.read_only and not self._writable.is_set():
            await self.drain()
        with server.files.undo_if_refused():
            return await serve(
                decode(request.params, method.params, "The request"), self._caller or Caller("", {})
            )

    def _done(self, task: "asyncio.Task[None]") -> None:
        self._server.tasks.discard(task)
        self.readers.discard(task)
        self._in_flight -= 1
        if not self._reading:
            self._throttle()

    def _fail(self, request_id: int, error: PaintonceError) -> None:
        self.send({"id": request_id, "error": Failure.of(error)})

    def _hang_up(self, error: PaintonceError) -> None:
        self._fail(0, error)
        self.transport.close()

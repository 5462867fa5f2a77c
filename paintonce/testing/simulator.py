"""A vendor on loopback that counts its charges. A subclass adds one vendor's wire format."""

import asyncio
import email.parser
import email.policy
import io
import socket
import ssl
import struct
import threading
import time
import uuid
from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from typing import Any, ClassVar, Literal, Self, TypeVar

import msgspec
from aiohttp import web
from PIL import Image, PngImagePlugin

from paintonce.testing.faults import Cut, Drip, Drop, Fault, Hold, Pieces, Refuse, Replace, Reply, Reset

Step = Literal["submit", "poll", "download", "cancel", "other"]
Refusal = Literal["busy", "bad_key", "no_credit", "blocked", "bad_request"]
Marking = Literal["white", "black", "alpha"]
_Handler = TypeVar("_Handler", bound=Callable[..., Reply])


@dataclass
class Call:
    """One request, as it arrived."""

    step: Step
    method: str
    path: str
    match: Mapping[str, str]
    query: Mapping[str, str]
    headers: Mapping[str, str]
    body: bytes
    at: float = field(default_factory=time.monotonic)

    @cached_property
    def json(self) -> Any:
        return msgspec.json.decode(self.body)

    @cached_property
    def form(self) -> dict[str, list[bytes]]:
        """The parts of a multipart body, by name."""
        head = f"Content-Type: {self.headers['Content-Type']}\r\n\r\n".encode()
        parts: dict[str, list[Any]] = defaultdict(list)
        for part in (
            email.parser.BytesParser(policy=email.policy.HTTP).parsebytes(head + self.body).iter_parts()
        ):
            parts[str(part.get_param("name", header="content-disposition"))].append(
                part.get_payload(decode=True)
            )
        return dict(parts)


@dataclass
class Sale:
    """One charge."""

    id: str
    prompt: str
    n: int
    request: Any
    ready_at: float
    created: float = field(default_factory=time.time)
    cancelled: bool = False
    failed: bool = False  # the run ends in the vendor's failure status
    link_version: int = 0  # raise it to expire the links given so far
    cost: Decimal | None = None  # where the simulator knows its prices

    @property
    def ready(self) -> bool:
        return time.monotonic() >= self.ready_at


class Rejected(Exception):
    """Raised by a route to answer at once."""

    def __init__(self, reply: Reply) -> None:
        self.reply = reply


def route(method: str, path: str, step: Step) -> Callable[[_Handler], _Handler]:
    """Mark a method as serving a path, written as aiohttp writes them. It may be stacked."""

    def mark(handler: _Handler) -> _Handler:
        vars(handler).setdefault("routes", []).append((method, path, step))
        return handler

    return mark


class Simulator:
    transport: ClassVar[str]  # the transport's registered name
    model: ClassVar[str]  # the model that the conformance suite asks for
    tasks: ClassVar[bool] = True  # whether that model answers with a task
    finds_tasks: ClassVar[bool] = False  # whether a task can be adopted after a lost reply
    free: ClassVar[bool] = False
    prefix: ClassVar[str] = ""  # the path in the provider's base_url
    options: ClassVar[Mapping[str, Any]] = {}  # the provider's `options` in the config
    masks: ClassVar[Mapping[str, Marking]] = {}  # by model: what the vendor itself says is repainted
    mask_options: ClassVar[Mapping[str, Any]] = {}  # further `options`, if a mask needs any

    def __init__(
        self, *, seconds: float = 0, image_bytes: int = 0, tls: ssl.SSLContext | None = None
    ) -> None:
        self.key = f"sk-{uuid.uuid4().hex}"
        self.seconds: float | Callable[[], float] = seconds  # until a sale is ready
        self.image_bytes = image_bytes  # pad each image to about this size
        self.failing = False  # whether new sales end in the vendor's failure status
        self.sales: dict[str, Sale] = {}
        self.calls: list[Call] = []
        self.chaos: Callable[[Call], Fault | None] = lambda call: None
        self._forgotten = 0
        self._tls = tls
        self._silent: set[web.RequestHandler] = set()
        self._faults: dict[Step, deque[Fault]] = defaultdict(deque)
        self._api, self._files = (socket.create_server(("127.0.0.1", 0), backlog=4096) for _ in range(2))
        self.origin, self.files_origin = (
            f"http{'s' * bool(tls)}://127.0.0.1:{listener.getsockname()[1]}"
            for listener in (self._api, self._files)
        )
        self.base_url = self.origin + self.prefix

    def refusal(self, kind: Refusal) -> Reply | None:
        """This vendor's way to refuse a submit for that reason, or None if it has none."""
        raise NotImplementedError

    def authorized(self, call: Call) -> bool:
        return call.headers.get("Authorization") == f"Bearer {self.key}"

    def charge(self, prompt: str, n: int = 1, request: Any = None, id: str | None = None) -> Sale:
        seconds = self.seconds() if callable(self.seconds) else self.seconds
        sale = Sale(
            id or str(uuid.uuid4()), prompt, n, request, time.monotonic() + seconds, failed=self.failing
        )
        # A vendor that lets the client choose the id still charges for a repeat.
        if sale.id in self.sales:
            self.sales[f"{sale.id}#{len(self.sales)}"] = self.sales[sale.id]
        self.sales[sale.id] = sale
        return sale

    def image(self, sale: Sale, index: int = 0) -> bytes:
        """A valid PNG that no other sale or index shares."""
        Image.new("RGB", (64, 64), "teal").save(png := io.BytesIO(), "PNG")
        text = f"sale\0{sale.id}/{index}".encode().ljust(self.image_bytes - png.tell(), b".")
        png.seek(-12, io.SEEK_END)  # to before the closing chunk
        PngImagePlugin.putchunk(png, b"tEXt", text)
        PngImagePlugin.putchunk(png, b"IEND")
        return png.getvalue()

    def links(self, sale: Sale) -> list[str]:
        """Signed links on a second port, which refuses any request that carries the key."""
        return [f"{self.files_origin}/{sale.id}/{i}.png?{_signature(sale)}" for i in range(sale.n)]

    def require(self, condition: object, complaint: str) -> None:
        """Be strict: refuse the request as malformed unless the condition holds."""
        if not condition:
            reply = self.refusal("bad_request") or Reply(status=400)
            raise Rejected(Reply(reply.body, reply.status, {"X-Complaint": ascii(complaint)}))

    def only(self, fields: Mapping[str, Any], allowed: str) -> None:
        """Refuse any field that is not among the space-separated `allowed`."""
        unknown = fields.keys() - set(allowed.split())
        self.require(not unknown, f"unknown fields {sorted(unknown)}")

    @property
    def charges(self) -> int:
        return len(self.sales) + self._forgotten

    @property
    def silent_connections(self) -> int:
        """Connections to the API on which no whole request has arrived."""
        return len(self._silent)

    def seen(self, step: Step) -> list[Call]:
        return [call for call in self.calls if call.step == step]

    def inject(self, step: Step, *faults: Fault) -> None:
        """Have the next requests of that step meet these faults, one each."""
        self._faults[step].extend(faults)

    def hold(self, step: Step) -> Hold:
        self.inject(step, hold := Hold())
        return hold

    def finish(self) -> None:
        """Make every sale ready, and later ones ready at once."""
        self.seconds = 0
        for sale in list(self.sales.values()):
            sale.ready_at = min(sale.ready_at, time.monotonic())

    def forget(self) -> None:
        """Lose every task, as a vendor can. Their charges stand."""
        self._forgotten += len(self.sales)
        self.sales = {}

    def __enter__(self) -> Self:
        self._loop = asyncio.new_event_loop()
        self._stop = asyncio.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve())

    async def _serve(self) -> None:
        api, files = web.Application(client_max_size=1 << 30), web.Application()
        for name in dir(type(self)):
            for method, path, step in getattr(getattr(type(self), name), "routes", ()):
                api.router.add_route(method, path, self._serving(step, getattr(self, name), keyed=True))
        files.router.add_get("/{id}/{index}.png", self._serving("download", self._file, keyed=False))
        runners = [web.AppRunner(app, access_log=None, shutdown_timeout=0.01) for app in (api, files)]
        for runner in runners:
            await runner.setup()
        await web.SockSite(runners[1], self._files, backlog=4096, ssl_context=self._tls).start()

        def connect() -> web.RequestHandler:
            assert runners[0].server
            self._silent.add(connection := runners[0].server())
            return connection

        server = await self._loop.create_server(connect, sock=self._api, backlog=4096, ssl=self._tls)
        await self._stop.wait()
        server.close()
        for runner in runners:
            await runner.cleanup()

    def _file(self, call: Call) -> Reply:
        sale = self.sales[call.match["id"]]
        leaked = any(self.key in value for value in call.headers.values())
        if leaked or "Authorization" in call.headers or "Content-Type" in call.headers:
            return Reply(b"Unexpected header", 400)
        if call.path.partition("?")[2] != _signature(sale):
            return Reply(b"<Error>Request has expired</Error>", 403)
        return Reply(self.image(sale, int(call.match["index"])), headers={"Content-Type": "image/png"})

    def _serving(self, step: Step, handler: Callable[[Call], Reply], *, keyed: bool) -> Any:
        async def serve(request: web.Request) -> web.StreamResponse:
            try:
                body = await request.read()
            except ConnectionError:
                return web.Response(status=400)
            call = Call(
                step,
                request.method,
                request.raw_path,
                request.match_info,
                request.query,
                request.headers,
                body,
            )
            self.calls.append(call)
            self._silent.discard(request.protocol)
            fault = self._faults[step].popleft() if self._faults[step] else self.chaos(call)
            try:
                if isinstance(fault, Refuse):
                    reply = fault.reply
                elif keyed and not self.authorized(call):
                    reply = self.refusal("bad_key") or Reply(status=401)
                else:
                    reply = handler(call)
            except Rejected as rejected:
                reply = rejected.reply
            return await _answer(request, fault.reply if isinstance(fault, Replace) else reply, fault)

        return serve


async def _answer(request: web.Request, reply: Reply, fault: Fault | None) -> web.StreamResponse:
    if isinstance(fault, Hold):
        fault.reached.set()
        deadline = time.monotonic() + fault.seconds
        while not fault.released.is_set() and (left := deadline - time.monotonic()) > 0:
            await asyncio.sleep(min(left, 0.02))
    if isinstance(reply.body, Pieces) and not isinstance(fault, Drop):
        return await _stream(request, reply, fault)
    raw = isinstance(reply.body, bytes)
    body = reply.body if raw else b"" if isinstance(reply.body, Pieces) else msgspec.json.encode(reply.body)
    headers = {"Content-Type": "text/html" if raw else "application/json"} | reply.headers
    response = web.Response(body=body, status=reply.status, headers=headers)
    if isinstance(fault, Drop | Cut | Drip) and (connection := request.transport):
        if isinstance(fault, Reset):
            no_linger = struct.pack("ii", 1, 0)
            connection.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, no_linger)
        if not isinstance(fault, Drop):
            connection.write(
                f"HTTP/1.1 {reply.status} OK\r\nContent-Length: {len(body) + 10**6}\r\n\r\n".encode()
            )
            connection.write(body[: len(body) // 2])
        while isinstance(fault, Drip) and not connection.is_closing():
            connection.write(b" ")
            await asyncio.sleep(0.05)
        connection.close()
    return response


async def _stream(request: web.Request, reply: Reply, fault: Fault | None) -> web.StreamResponse:
    response, makers = web.StreamResponse(status=reply.status, headers=reply.headers), reply.body.makers
    with suppress(ConnectionError):
        await response.prepare(request)
        for number, make in enumerate(makers):
            if isinstance(fault, Cut | Drip) and number == len(makers) // 2 and request.transport:
                await response.write((piece := make())[: len(piece) // 2])
                while isinstance(fault, Drip):
                    await response.write(b" ")
                    await asyncio.sleep(0.05)
                request.transport.close()
                break
            await response.write(make())
    return response


def _signature(sale: Sale) -> str:
    # Escapes that a careless client would decode or encode again.
    return f"Expires={sale.link_version}&Signature=a%2Bb%2Fc%3D%7E"

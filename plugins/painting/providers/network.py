"""Connections. httpx types are what transports see; aiohttp carries them, for a fraction of the CPU."""

import asyncio
import ipaddress
import re
import socket
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple

import aiohttp
from aiohttp.abc import AbstractResolver
from aiohttp.connector import Connection
from yarl import URL

from paintonce.plugins import VERSION
from paintonce.plugins.painting.providers import outages
from paintonce.plugins.painting.providers.spool import Body, Spool
from paintonce.plugins.painting.providers.trust import SYSTEM, Trust

BeforeSend = Callable[[], Awaitable[None]]
Sink = Callable[[bytes], Awaitable[None]]

CUT_SHORT = "a file of results was cut short"

_before_send: ContextVar[BeforeSend] = ContextVar("before_send")
_NAT64 = ipaddress.ip_network("64:ff9b::/96")
# A direct vendor can be silent for minutes, and routers forget a connection that carries nothing.
_KEEPALIVE = (
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    (socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 30),
    (socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 30),
    (socket.IPPROTO_TCP, socket.TCP_KEEPCNT, 20),
)
_BUFFER_BYTES = 1 << 15
_FAST_CONNECTIONS = 32
_TICKS = 10  # in a deadline
_LATE_SECONDS = 0.1


class NetworkError(Exception):
    """No whole answer came. This says nothing about whether the request arrived."""


class OverLimit(NetworkError):
    """Asking again would meet the same limit."""


class Untrusted(NetworkError):
    """A certificate failed, so nothing was sent. Waiting will hardly mend it."""


class Forbidden(Exception):
    """A vendor's reply points somewhere that the daemon must not go."""


class Answer(NamedTuple):
    status: int
    headers: Mapping[str, str]
    raw_headers: Sequence[tuple[bytes, bytes]]
    body: bytes

    @property
    def is_framed(self) -> bool:
        """Without a length or chunks, a broken connection looks like the end of the body."""
        return "content-length" in self.headers or "transfer-encoding" in self.headers


class _Announcing(aiohttp.TCPConnector):
    """Awaits a callback between connecting and sending: if it never ran, no byte of the request has left."""

    async def connect(self, *args: Any, **kwargs: Any) -> Connection:
        connection = await super().connect(*args, **kwargs)
        try:
            if connection.transport and (channel := connection.transport.get_extra_info("socket")):
                for option in _KEEPALIVE:
                    channel.setsockopt(*option)
                if len(self._acquired) > _FAST_CONNECTIONS:
                    _keep_buffers_small(connection.transport)
            await _before_send.get()()
        except BaseException:
            connection.close()
            raise
        return connection


def _keep_buffers_small(transport: asyncio.BaseTransport) -> None:
    """TLS holds about a megabyte of each reply before the spool sees it. So many replies fill the line anyway."""
    transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2 * _BUFFER_BYTES)
    if set_limit := getattr(transport, "set_read_buffer_limits", None):
        set_limit(_BUFFER_BYTES)


@asynccontextmanager
async def _deadline(seconds: float) -> AsyncIterator[None]:
    """A timeout that hardly counts the time for which the process stood still. The answer may have come meanwhile."""
    loop, step = asyncio.get_running_loop(), seconds / _TICKS
    timer: asyncio.TimerHandle

    def tick(due: float, left: float) -> None:
        nonlocal timer
        left -= 1 if loop.time() < due + _LATE_SECONDS else 0.125
        if left > 0:
            timer = loop.call_later(step, tick, loop.time() + step, left)
        else:
            timeout.reschedule(loop.time())

    timer = loop.call_later(step, tick, loop.time() + step, _TICKS)
    try:
        async with asyncio.timeout(None) as timeout:
            yield
    finally:
        timer.cancel()


def _require_public(address: str) -> None:
    ip = ipaddress.ip_address(address)
    if isinstance(ip, ipaddress.IPv6Address) and (ip.ipv4_mapped or ip in _NAT64):
        ip = ipaddress.IPv4Address(ip.packed[-4:])
    if not ip.is_global or ip.is_multicast:
        raise Forbidden(f"it leads to the private or reserved address {address}")


def _public_socket(target: aiohttp.AddrInfoType) -> socket.socket:
    # Checking the address being dialled, not the name, leaves no room for a second DNS answer.
    family, kind, protocol, _, address = target
    _require_public(str(address[0]))
    return socket.socket(family, kind, protocol)


class Network:
    def __init__(self, resolver: AbstractResolver | None = None, *, spool_folder: Path | None = None) -> None:
        self.spool = Spool(spool_folder)
        self._resolver = resolver
        self._sessions: dict[tuple[str | None, bool, bool], aiohttp.ClientSession] = {}

    async def exchange(
        self,
        method: str,
        url: URL,
        headers: Mapping[str, str],
        body: bytes | AsyncIterable[bytes],
        *,
        proxy: str | None,
        public_only: bool,
        seconds: float,
        max_bytes: int,
        before_send: BeforeSend | None = None,
        sink: Sink | None = None,
        trust: Trust = SYSTEM,
    ) -> Answer:
        """Send one request and read the whole answer, within a total deadline. Redirects are not followed.

        The body of a success goes to any `sink` as it arrives, and the deadline is then for each piece of it.
        """
        if public_only and proxy:
            await self._check_name(url)
        if before_send:
            _before_send.set(before_send)
        session = self._session(proxy, public_only and not proxy, before_send is not None)
        try:
            with self.spool.receive() as received:
                request = session.request(
                    method,
                    url,
                    headers=headers,
                    data=body or None,
                    allow_redirects=False,
                    ssl=trust.context(url, proxy),
                )
                async with AsyncExitStack() as stack:
                    async with _deadline(seconds):
                        response = await stack.enter_async_context(request)
                        if sink and response.status in (200, 206):
                            _require_range(response, headers.get("Range", ""))
                        else:
                            await _receive(response, received, max_bytes)
                    while sink and (chunk := await _next_chunk(response, seconds)):
                        await sink(chunk)
                if response.status == 200:
                    received.keep()
                # Outside the deadline, as this may wait for memory.
                return Answer(response.status, response.headers, response.raw_headers, await received.read())
        except Exception as error:
            if fault := outages.certificate_fault(error, url):
                raise Untrusted(fault) from None
            if type(error) is TimeoutError and not error.args:
                raise NetworkError(f"no whole answer within {seconds:g} s") from None
            if isinstance(error, aiohttp.ClientError | OSError) or "socks" in type(error).__module__:
                raise NetworkError(outages.plain_cause(error, url, proxy)) from None
            raise

    async def close(self) -> None:
        for session in self._sessions.values():
            await session.close()

    async def _check_name(self, url: URL) -> None:
        # Behind a proxy this machine may be unable to resolve public names at all.
        with suppress(OSError):
            resolver = self._resolver or aiohttp.ThreadedResolver()
            for found in await resolver.resolve(url.raw_host or "", 0, socket.AF_UNSPEC):
                _require_public(found["host"])

    def _session(self, proxy: str | None, public_only: bool, paid: bool) -> aiohttp.ClientSession:
        key = proxy, public_only, paid
        if key not in self._sessions:
            # A paid request gets a connection of its own: a kept one may be closing just as it is used.
            options: dict[str, Any] = {"limit": 0, "force_close": paid, "resolver": self._resolver}
            connector: Callable[..., aiohttp.TCPConnector] = _Announcing if paid else aiohttp.TCPConnector
            if public_only:
                options["socket_factory"] = _public_socket
            if proxy and proxy.startswith("socks"):
                made = _through_socks(URL(proxy), paid, options)
                proxy = None
            else:
                made = connector(**options)
            self._sessions[key] = aiohttp.ClientSession(
                connector=made,
                proxy=proxy,
                cookie_jar=aiohttp.DummyCookieJar(),
                headers={"User-Agent": f"paintonce/{VERSION}"},
                skip_auto_headers=["Content-Type"],
                timeout=aiohttp.ClientTimeout(sock_connect=20),
                read_bufsize=_BUFFER_BYTES,  # each connection may buffer twice this, outside the spool
            )
        return self._sessions[key]


def _require_range(response: aiohttp.ClientResponse, asked: str) -> None:
    """A server may ignore `Range`. Only the very bytes that were asked for can go on the end of the earlier ones."""
    given = response.headers.get("Content-Range", "") if response.status == 206 else ""
    is_plain = response.headers.get("Content-Encoding", "identity") == "identity"
    part = re.fullmatch(r"bytes (\d+)-(\d{1,18})/(\d{1,18})", given)
    is_the_rest = part and asked == f"bytes={part[1]}-" and int(part[2]) + 1 == int(part[3])
    if asked and not (is_plain and is_the_rest):
        raise NetworkError(CUT_SHORT)


async def _next_chunk(response: aiohttp.ClientResponse, seconds: float) -> bytes:
    async with _deadline(seconds):
        return await response.content.readany()


class _Latin1(str):
    """SOCKS takes any bytes for a name or password, but python-socks asks the text for ASCII."""

    def encode(self, encoding: str = "", errors: str = "strict") -> bytes:
        return super().encode("latin-1")


def _through_socks(proxy: URL, paid: bool, options: Mapping[str, Any]) -> aiohttp.TCPConnector:
    from aiohttp_socks import ProxyConnector, ProxyType

    class Socks(_Announcing, ProxyConnector): ...

    user, password = _Latin1(proxy.user or ""), _Latin1(proxy.password or "")
    return (Socks if paid else ProxyConnector)(
        proxy.host or "",
        proxy.port or 0,
        ProxyType[proxy.scheme.upper()],
        user,
        password,
        rdns=True,
        **options,
    )


async def _receive(response: aiohttp.ClientResponse, body: Body, max_bytes: int) -> None:
    while (response.content_length or 0) <= max_bytes and body.size <= max_bytes:
        if not (chunk := await response.content.readany()):
            return
        await body.add(chunk)
    raise OverLimit(f"the answer is larger than the limit of {max_bytes // 10**6} MB")

"""An `Account` is one key at one host, and the `Endpoint` that a transport is given.

It decides where the key may go, and where a vendor's reply may send us.
"""

import hashlib
import re
from collections.abc import AsyncIterable, AsyncIterator, Mapping
from fnmatch import fnmatchcase
from string import punctuation
from urllib.parse import quote

import httpx
from yarl import URL

from paintonce.plugins.painting.providers import spool
from paintonce.plugins.painting.providers.key_record import KeyRecord
from paintonce.plugins.painting.providers.network import (
    CUT_SHORT,
    Answer,
    BeforeSend,
    Forbidden,
    Network,
    NetworkError,
    OverLimit,
    Sink,
)
from paintonce.plugins.painting.providers.proxies import Proxies
from paintonce.plugins.painting.providers.settings import ProviderSettings
from paintonce.plugins.painting.providers.trust import SYSTEM, Trust
from paintonce.plugins.transport import Transport
from paintonce.plugins.transport.words import without_data

MAX_REPLY_BYTES = 400_000_000
MAX_IMAGE_BYTES = 100_000_000
CALL_SECONDS = 60
MAX_REDIRECTS = 5
_STREAMED_BYTES = 1_000_000  # a larger upload is never read whole
_SLOWEST_UPLOAD = 50_000  # bytes a second
_LOOPBACK = {"localhost", "127.0.0.1", "::1"}
_MASK = "[key]"
_ORIGIN_AND_REST = re.compile(r"((?:[a-zA-Z]+:)?//[^/?#]*|)(.*)", re.DOTALL)
_SECRET_HEADER = re.compile("auth|key|token|secret|cookie|password", re.IGNORECASE)


def is_vendor_host(transport: type[Transport], url: URL) -> bool:
    own = URL(transport.base_url)
    if _origin(url) == _origin(own):
        return True
    return url.scheme == "https" and any(fnmatchcase(url.host or "", host) for host in transport.hosts)


def fingerprint(key: str | None) -> str:
    """Enough to notice that a key changed, and too little to learn it from."""
    return hashlib.sha256(key.encode()).hexdigest()[:8] if key else ""


class Account:
    def __init__(
        self,
        network: Network,
        transport: type[Transport],
        base_url: str,
        key: str | None,
        settings: ProviderSettings,
        proxies: Proxies,
        trust: Trust = SYSTEM,
        record: KeyRecord | None = None,
    ) -> None:
        self.base_url = base_url
        self.options = settings.options
        self.key = key
        self.fingerprint = fingerprint(key)
        self.timeout = settings.timeout
        self.transport = transport(self)
        self.spool = network.spool
        self._network = network
        hidden = [value for name, value in settings.headers.items() if _SECRET_HEADER.search(name)]
        self._secrets = [secret for secret in (key, *hidden) if secret]
        self._base = URL(base_url)
        self._folder = URL(base_url.partition("?")[0] + "/")
        self._origin = _origin(self._base)
        self._at_vendor = is_vendor_host(transport, self._base)
        self._credentials = {**settings.headers, **(self.transport.credentials(key) if key else {})}
        self._proxies = proxies
        self._trust = trust
        self._record = record
        self._allow_private = settings.allow_private_results

    async def send(self, request: httpx.Request, before_send: BeforeSend | None = None) -> httpx.Response:
        """Send a request for the vendor's API. One with `before_send` costs money, and is sent once only."""
        seconds = self.timeout if before_send else min(self.timeout, CALL_SECONDS)
        size = int(request.headers.get("Content-Length", 0))
        if before_send or size <= _STREAMED_BYTES:
            content: bytes | AsyncIterable[bytes] = request.read()
        else:
            content, seconds = _pieces(request), seconds + size / _SLOWEST_UPLOAD
        answer = await self._exchange(*_head(request), content, seconds, MAX_REPLY_BYTES, before_send)
        response = self._response(request, answer)
        # Nothing that could raise may stand between a paid request's answer and the disk.
        if self._record and not before_send:
            self._record.hear(self.fingerprint, self.transport, response)
        return response

    async def stream(self, request: httpx.Request, sink: Sink) -> Answer:
        """Fetch a file of any size from the vendor's API, piece by piece, or raise the vendor's error.

        After a break it asks for the rest, as a connection may never last long enough to carry the whole file.
        """
        (method, url, headers), received = _head(request), 0
        seconds = min(self.timeout, CALL_SECONDS)

        async def count(chunk: bytes) -> None:
            nonlocal received
            # If the sink fails with part of a piece taken, there is no place to go on from.
            total, received = received + len(chunk), start
            await sink(chunk)
            received = total

        while True:
            start = received
            rest = {"Range": f"bytes={start}-", "Accept-Encoding": "identity"} if start else {}
            try:
                answer = await self._exchange(
                    method, url, headers | rest, b"", seconds, MAX_REPLY_BYTES, sink=count
                )
                break
            except NetworkError:
                if received == start:
                    raise
        if answer.status == (206 if start else 200):
            return answer
        raise NetworkError(CUT_SHORT) if start else self.transport.error(self._response(request, answer))

    def masked(self, body: bytes) -> bytes:
        # A short secret could also stand in the reply by chance, inside base64. `scrub` covers messages.
        for secret in self._secrets:
            if len(secret) >= 12:
                body = body.replace(secret.encode(), _MASK.encode())
        return body

    def _response(self, request: httpx.Request, answer: Answer) -> httpx.Response:
        body = self.masked(answer.body)
        # The body is already decoded.
        kept = [header for header in answer.raw_headers if header[0].lower() != b"content-encoding"]
        response = httpx.Response(answer.status, headers=kept, stream=httpx.ByteStream(body), request=request)
        response.read()
        spool.note_response(response)
        return response

    async def download(self, link: str) -> Answer:
        return await self._exchange(
            "GET", resolve_link(self._folder, link), {}, b"", self.timeout, MAX_IMAGE_BYTES
        )

    def scrub(self, text: object) -> str:
        """A vendor's words, fit to store: without the key, base64 or binary, and of bounded length."""
        words = str(text)
        for secret in self._secrets:
            words = words.replace(secret, _MASK) if len(secret) >= 4 else words
        return without_data(words[:4000])[:1000].encode(errors="replace").decode()

    async def _exchange(
        self,
        method: str,
        url: URL,
        headers: Mapping[str, str],
        body: bytes | AsyncIterable[bytes],
        seconds: float,
        max_bytes: int,
        before_send: BeforeSend | None = None,
        sink: Sink | None = None,
    ) -> Answer:
        for _ in range(MAX_REDIRECTS + 1):
            if url.scheme not in ("http", "https") or not url.host:
                raise Forbidden("it is not an http or https link")
            ours = self._may_have_key(url)
            answer = await self._network.exchange(
                method,
                url,
                {**headers, **self._credentials} if ours else headers,
                body,
                proxy=self._proxies.for_url(url),
                trust=self._trust,
                public_only=not (ours or self._allow_private or self._is_own_machine(url)),
                seconds=seconds,
                max_bytes=max_bytes,
                before_send=before_send,
                sink=sink,
            )
            redirected = answer.status in (301, 302, 303, 307, 308) and "location" in answer.headers
            if method != "GET" or before_send or not redirected:
                return answer
            url = resolve_link(url, answer.headers["location"])
        raise OverLimit(f"more than {MAX_REDIRECTS} redirects")

    def _may_have_key(self, url: URL) -> bool:
        return _origin(url) == self._origin or (self._at_vendor and is_vendor_host(type(self.transport), url))

    def _is_own_machine(self, url: URL) -> bool:
        return url.host == self._base.host or {url.host, self._base.host} <= _LOOPBACK


def _head(request: httpx.Request) -> tuple[str, URL, dict[str, str]]:
    headers = {name.decode(): value.decode() for name, value in request.headers.raw if name != b"Host"}
    return request.method, URL(str(request.url), encoded=True), headers


async def _pieces(request: httpx.Request) -> AsyncIterator[bytes]:
    assert isinstance(request.stream, httpx.SyncByteStream)
    for piece in request.stream:
        yield piece


def _origin(url: URL) -> tuple[str, str | None, int | None]:
    return url.scheme, url.host, url.port


def resolve_link(base: URL, link: str) -> URL:
    try:
        # A signature covers the path and query byte for byte, so only what HTTP cannot carry is escaped.
        origin, rest = _ORIGIN_AND_REST.findall(link.strip())[0]
        rest = quote(rest, safe=punctuation, errors="surrogateescape")
        url = URL(f"{URL(origin)}{rest}", encoded=True)
        return url if url.scheme else base.join(url)
    except ValueError as error:
        raise Forbidden(f"it is not a valid link ({error})") from error

"""Decides whether a request is answered, from its headers alone.

Loopback is not private. Other users of the machine can connect to it, which only a secret stops. A web page can
send requests to it, which the Origin check stops, or give its own name that address, which the Host list stops.
"""

import re
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass, field

from aiohttp import hdrs, web

LOOPBACK_NAMES = ("127.0.0.1", "localhost", "[::1]")

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


class Refusal(Exception):
    """Raised by the guard, a secret's check or a handler. `Guard.word` turns it into the response."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status, self.code, self.message = status, code, message


def too_large(limit: int) -> Refusal:
    return Refusal(413, "too_large", f"The request is larger than the limit of {limit:,} bytes.")


@dataclass(frozen=True)
class Guard:
    check_secret: Callable[[web.Request], Awaitable[None]]
    """Raises a Refusal unless the request has the secret. It must not read the body. It may note who is
    calling on the request. The route is not known yet."""
    word: Callable[[web.Request, Refusal], web.StreamResponse]
    max_body: int
    """In bytes. A body of unstated length is cut off by `request.read()` and `request.post()`. A handler that
    streams one must count for itself, and raise `too_large`."""
    own_origin: bool = False
    """Whether the server's own pages may call it. Any other Origin is always refused."""
    hosts: Collection[str] = ()
    """Names allowed in Host besides loopback's and the address that is listened on."""
    headers: Mapping[str, str] = field(default_factory=dict)
    """Added to every response that the application sends, and to every refusal."""

    async def answer(self, request: web.Request, application: Handler) -> web.StreamResponse:
        try:
            self._check_host(request)
            self._check_origin(request)
            await self.check_secret(request)
            self._check_body(request)
            return await application(request)
        except Refusal as refusal:
            return self._refuse(request, refusal)
        except web.HTTPRequestEntityTooLarge:
            return self._refuse(request, too_large(self.max_body))
        except web.HTTPClientError as error:  # The router's, such as for an unknown path.
            code = error.reason.lower().replace(" ", "_")
            message = f"{error.reason}: {request.method} {request.rel_url.raw_path[:100]}"
            return self._refuse(request, Refusal(error.status, code, message))

    def _check_host(self, request: web.Request) -> None:
        # The port is not compared, because a tunnel or a container may forward from another.
        name = re.sub(r":\d{1,5}$", "", request.headers.get(hdrs.HOST, "")).lower()
        allowed = [*LOOPBACK_NAMES, *(host.lower() for host in self.hosts)]
        if name not in allowed:
            raise Refusal(403, "host_not_allowed", f"This server answers only as {', '.join(allowed)}.")

    def _check_origin(self, request: web.Request) -> None:
        origin = request.headers.get(hdrs.ORIGIN)
        if origin is not None and not (self.own_origin and origin == f"http://{request.host}"):
            raise Refusal(403, "origin_not_allowed", "Requests from other web pages are refused.")

    def _check_body(self, request: web.Request) -> None:
        if (request.content_length or 0) > self.max_body:
            raise too_large(self.max_body)
        if request.headers.get(hdrs.CONTENT_ENCODING, "identity").lower() != "identity":
            raise Refusal(415, "compressed_body", "Send the request without compressing it.")

    def _refuse(self, request: web.Request, refusal: Refusal) -> web.StreamResponse:
        response = self.word(request, refusal)
        response.headers.update(self.headers)
        if request.can_read_body:
            response.force_close()  # The rest of the body must not be taken for the next request.
        return response

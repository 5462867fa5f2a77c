"""Downloading a photo from the URL that the user named. No account is involved, so there is no key to send."""

import asyncio
import os
import re
import time
from collections import Counter

from yarl import URL

from paintonce.plugins import BadInput, Caller
from paintonce.plugins.painting.providers import proxies, trust
from paintonce.plugins.painting.providers.endpoint import MAX_REDIRECTS, resolve_link
from paintonce.plugins.painting.providers.network import (
    Answer,
    Forbidden,
    Network,
    NetworkError,
    OverLimit,
    Untrusted,
)
from paintonce.plugins.painting.requests.photos import MAX_INPUT_BYTES

_SECONDS = 120  # for one answer
_PAUSES = (0.2, 1)  # before the second and third try
_PATIENCE_SECONDS = 30  # no further try begins later than this
_MOST_SILENCES = 12  # photos in a row, after which a host counts as down
_REDIRECTS = (301, 302, 303, 307, 308)
_BUSY = (408, 429, 500, 502, 503, 504)
_SECOND_URL = re.compile(r"[\s,;|]https?://", re.IGNORECASE)


def shown(url: str) -> str:
    """For a message: on one line, short, and without a password."""
    text = " ".join(re.sub(r"(?<=://)[^/]*@", "", url).split())
    return text if len(text) <= 200 else f"{text[:120]}...{text[-77:]}"


class PhotoHosts:
    """Serves one call, with its caller's proxies and certificates."""

    def __init__(self, network: Network, proxy_setting: str | None, caller: Caller) -> None:
        # As for a vendor, the daemon's own variables serve a caller that has none.
        has_proxies = any(name in caller.environ for name in proxies.VARIABLES)
        self._proxies = proxies.Proxies.choose(proxy_setting, caller.environ if has_proxies else os.environ)
        self._trust = trust.Trust.of(trust.read(caller.environ) or trust.read(os.environ))
        self._trust.check()
        self._network = network
        self._silences: Counter[str] = Counter()

    async def download(self, text: str) -> bytes:
        url = _parse(text)
        host = str(url.host_port_subcomponent)
        if self._silences[host] >= _MOST_SILENCES:
            said = f"The photo was not fetched, as {host} has stopped answering."
            raise BadInput(said, "Try again later.", code="FETCH_FAILED")
        try:
            answer = await self._try_a_few_times(url)
        except Forbidden as error:
            step = "If you trust the address that it leads to, give that one."
            raise _failed(text, f"its redirect was not followed, as {error}", step) from None
        except OverLimit as error:
            raise _failed(text, error, "Give the URL of the picture itself, within the limits.") from None
        except NetworkError as error:
            self._silences[host] += 1
            step = "" if isinstance(error, Untrusted) else "Check the URL and the network."
            raise _failed(text, error, step) from None
        self._silences[host] = 0
        if answer.status != 200:
            step = (
                "Try again later."
                if answer.status in _BUSY
                else "Check that the URL opens without signing in."
            )
            raise _failed(text, f"the host answered HTTP {answer.status}", step)
        if answer.body[:1000].lstrip().lower().startswith((b"<!doctype html", b"<html")):
            raise _failed(text, "it is a web page", "Give the URL of the picture itself.")
        return answer.body

    async def _try_a_few_times(self, url: URL) -> Answer:
        give_up_at = time.monotonic() + _PATIENCE_SECONDS
        for pause in _PAUSES:
            try:
                answer = await self._follow(url)
            except NetworkError as error:
                if isinstance(error, OverLimit | Untrusted) or time.monotonic() > give_up_at:
                    raise
            else:
                asked = answer.headers.get("retry-after", "")
                pause = float(asked) if asked.isdecimal() else pause
                if answer.status not in _BUSY or time.monotonic() + pause > give_up_at:
                    return answer
            await asyncio.sleep(pause)
        return await self._follow(url)

    async def _follow(self, named: URL) -> Answer:
        url = named
        for _ in range(MAX_REDIRECTS + 1):
            answer = await self._network.exchange(
                "GET",
                url,
                {},
                b"",
                proxy=self._proxies.for_url(url),
                trust=self._trust,
                public_only=not _is_same_server(url, named),
                seconds=_SECONDS,
                max_bytes=MAX_INPUT_BYTES,
            )
            if answer.status not in _REDIRECTS or "location" not in answer.headers:
                return answer
            url = resolve_link(url, answer.headers["location"])
            if not _is_web_address(url):
                raise Forbidden("it is not an http or https link")
        raise OverLimit(f"it has more than {MAX_REDIRECTS} redirects")


def _parse(text: str) -> URL:
    if _SECOND_URL.search(text):
        raise _failed(text, "it is several URLs", "Give each its own column and --image.")
    try:
        url = resolve_link(URL(), text)
    except Forbidden:
        url = URL()
    if not _is_web_address(url):
        raise _failed(text, "it is not a valid http or https URL", "Correct it, or give a file's path.")
    return url


def _is_web_address(url: URL) -> bool:
    try:
        # As the resolver and aiohttp will encode them.
        (url.raw_host or "").encode("idna")
        f"{url.user}{url.password}".encode("latin-1")
        has_place = url.scheme in ("http", "https") and url.host and url.port
        return bool(has_place) and str(url).isprintable() and ":" not in (url.user or "")
    except ValueError:
        return False


def _is_same_server(url: URL, named: URL) -> bool:
    """Usual ports count as one, since a server may send http on to https."""
    usual_ports = url.is_default_port() and named.is_default_port()
    return str(url.host).lower() == str(named.host).lower() and (usual_ports or url.port == named.port)


def _failed(url: str, cause: object, next_step: str) -> BadInput:
    return BadInput(f"The photo {shown(url)} cannot be fetched: {cause}.", next_step, code="FETCH_FAILED")

"""Which proxy, if any, a request goes through."""

import ipaddress
import re
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import unquote

from msgspec import Struct
from yarl import URL

from paintonce.plugins import BadInput
from paintonce.plugins.painting.providers.settings import STRAY, BadVariable, has_stray

VARIABLES = tuple(
    spelling
    for name in ("http", "https", "all", "no")
    for spelling in (f"{name}_proxy", f"{name.upper()}_PROXY")
)
# Desktops write socks:// for SOCKS5. Names are always resolved by the proxy, as socks5h:// asks.
_SCHEMES = {"socks": "socks5", "socks5h": "socks5", "socks4a": "socks4"}
_LONGEST_IN_SOCKS = 255


class Proxies(Struct, frozen=True):
    http: str | None = None
    https: str | None = None
    bypass: tuple[str, ...] = ()

    @classmethod
    def choose(cls, setting: str | None, environ: Mapping[str, str]) -> "Proxies":
        """The config's setting beats the variables, and an empty one means no proxy."""
        if setting is not None:
            try:
                return cls(_normalize(setting), _normalize(setting))
            except ValueError as error:
                raise BadInput(f"`proxy` in the config {error}.", "Correct it.", code="BAD_CONFIG") from None
        http, https, fallback, bypass = (
            next((name for name in spellings if environ.get(name)), "")
            for spellings in zip(VARIABLES[::2], VARIABLES[1::2], strict=True)
        )
        entries = tuple(environ.get(bypass, "").lower().replace(",", " ").split())
        proxies = cls(_read(environ, http or fallback), _read(environ, https or fallback), entries)
        if (proxies.http or proxies.https) and any(map(has_stray, entries)):
            raise BadVariable(bypass, STRAY)
        return proxies

    def for_url(self, url: URL) -> str | None:
        proxy = self.https if url.scheme == "https" else self.http
        return None if proxy and any(_covers(entry, url) for entry in self.bypass) else proxy


def without_password(text: str) -> str:
    return re.sub(r"^((?:\w+://)?[^:]*):.*@", r"\1@", text, flags=re.DOTALL)


def _read(environ: Mapping[str, str], name: str) -> str | None:
    try:
        return _normalize(environ.get(name, ""))
    except ValueError as error:
        raise BadVariable(name, str(error)) from None


def _normalize(text: str) -> str | None:
    """Raises `ValueError`, without the value: that may hold a password."""
    if not (text := text.strip()):
        return None
    if has_stray(text) or not text.rpartition("@")[2].isascii():
        raise ValueError(STRAY)
    try:
        url = URL(text if "://" in text else f"http://{text}")
    except ValueError:
        url = URL()
    scheme = _SCHEMES.get(url.scheme, url.scheme)
    if not url.host or scheme not in ("http", "https", "socks4", "socks5"):
        raise ValueError("is not the http:// or socks5:// URL of a proxy")
    # These are sent as Latin-1. Read so, their bytes go out as they were written, which is what curl does.
    user, password = (part and unquote(part, "latin-1") for part in (url.raw_user, url.raw_password))
    if scheme.startswith("socks") and max(len(user or ""), len(password or "")) > _LONGEST_IN_SOCKS:
        raise ValueError(
            f"has a user name or password of over {_LONGEST_IN_SOCKS} bytes, which SOCKS cannot send"
        )
    if not f"{user}{password}".isascii():
        url = url.with_user(user).with_password(password)
    return str(url.with_scheme(scheme).with_port(url.port or 1080))


def _covers(entry: str, url: URL) -> bool:
    host = url.host or ""
    with suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip("[]"), strict=False)
    suffix = entry.lstrip("*.")
    return entry == "*" or suffix in (host, f"{host}:{url.port}") or host.endswith(f".{suffix}")

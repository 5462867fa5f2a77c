"""Which proxy, if any, a request goes through."""

import ipaddress
from collections.abc import Mapping
from contextlib import suppress

from msgspec import Struct
from yarl import URL

from paintonce.plugins import BadInput

VARIABLES = tuple(
    spelling
    for name in ("http", "https", "all", "no")
    for spelling in (f"{name}_proxy", f"{name.upper()}_PROXY")
)
# Desktops write socks:// for SOCKS5. Names are always resolved by the proxy, as socks5h:// asks.
_SCHEMES = {"socks": "socks5", "socks5h": "socks5", "socks4a": "socks4"}


class Proxies(Struct, frozen=True):
    http: str | None = None
    https: str | None = None
    bypass: tuple[str, ...] = ()

    @classmethod
    def choose(cls, setting: str | None, environ: Mapping[str, str]) -> "Proxies":
        """The config's setting beats the variables, and an empty one means no proxy."""
        if setting is not None:
            return cls(_normalize(setting), _normalize(setting))
        http, https, fallback, bypass = (
            environ.get(lower) or environ.get(upper, "")
            for lower, upper in zip(VARIABLES[::2], VARIABLES[1::2], strict=True)
        )
        return cls(
            _normalize(http or fallback),
            _normalize(https or fallback),
            tuple(bypass.lower().replace(",", " ").split()),
        )

    def for_url(self, url: URL) -> str | None:
        proxy = self.https if url.scheme == "https" else self.http
        return None if proxy and any(_covers(entry, url) for entry in self.bypass) else proxy


def _normalize(text: str) -> str | None:
    if not (text := text.strip()):
        return None
    with suppress(ValueError):
        url = URL(text if "://" in text else f"http://{text}")
        scheme = _SCHEMES.get(url.scheme, url.scheme)
        if url.host and scheme in ("http", "https", "socks4", "socks5"):
            return str(url.with_scheme(scheme).with_port(url.port or 1080))
    # The value may hold a password, so it is not repeated.
    raise BadInput(
        "The proxy address is not an http:// or socks5:// URL.",
        "Correct `proxy` in the config, or HTTP_PROXY, HTTPS_PROXY or ALL_PROXY.",
        code="BAD_CONFIG",
    )


def _covers(entry: str, url: URL) -> bool:
    host = url.host or ""
    with suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip("[]"), strict=False)
    suffix = entry.lstrip("*.")
    return entry == "*" or suffix in (host, f"{host}:{url.port}") or host.endswith(f".{suffix}")

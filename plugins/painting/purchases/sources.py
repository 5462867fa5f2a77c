"""The ways in which a picture is written in a reply: as a link, or inline in some encoding."""

import re
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import unquote, unquote_to_bytes

import pybase64

from paintonce.plugins.painting.requests import images

_LONGEST_RELATIVE_LINK = 8192
# Relays add a prefix to what already has one.
_PREFIXES = re.compile(r"\s*(?:(?:data:[^,]{0,200}|base64),\s*){0,10}", re.IGNORECASE)


def web_link(source: object) -> str | None:
    if not isinstance(source, str):
        return None
    start = _after_prefixes(source)
    return (
        source[start:].rstrip()
        if source[start : start + 8].lower().startswith(("http://", "https://"))
        else None
    )


def may_be_link(source: str) -> bool:
    """A relative link, or one with a scheme that will be refused by name."""
    if len(source) >= _LONGEST_RELATIVE_LINK or source.startswith("data:"):
        return False
    return bool(re.match(r"/|[\w.~%-]*[.:?/]\S", source) and re.search(r"^/|[.:?]", source))


def inline(source: object) -> bytes | None:
    """The bytes, if they begin as a picture does."""
    readings = _decodings(source) if isinstance(source, str) else [source]
    return next((data for data in readings if isinstance(data, bytes) and images.identify(data)), None)


def _decodings(source: str) -> Iterator[bytes]:
    """The likeliest first."""
    text = source[_after_prefixes(source) :]
    yield (decoded := _from_base64(text))
    if decoded and decoded.isascii():  # encoded twice
        yield from _decodings(decoded.decode())
    with suppress(ValueError):
        yield bytes.fromhex(text)
    if text.startswith(("<", "%")):  # SVG, or a data URI that is not base64
        plain = text.encode(errors="replace")
        yield unquote_to_bytes(plain) if source.startswith("data:") else plain


def _after_prefixes(source: str) -> int:
    return prefixes.end() if (prefixes := _PREFIXES.match(source)) else 0


def _from_base64(text: str) -> bytes:
    """Takes both alphabets, line breaks, escapes and missing padding."""
    with suppress(ValueError):
        return pybase64.b64decode(text, validate=True)  # the usual form, read with vector instructions
    text = re.sub(r"\\[rn]", "", unquote(text)).replace("-", "+").replace("_", "/")
    for padding in ("==", "A=="):  # the second is for a text that was cut
        with suppress(ValueError):
            return pybase64.b64decode(text + padding)
    return b""

"""Take a reply of unknown framing apart: JSON, a stream of events or lines, multipart, an archive, or plain text."""

import io
import json
import re
import zlib
from collections.abc import Iterator
from typing import Any

from paintonce.plugins.painting.providers.endpoint import MAX_IMAGE_BYTES
from paintonce.plugins.painting.requests import images

_MOST_FALSE_STARTS = 20  # each can cost a pass over the whole text
_LABEL_LENGTH = 200
_JSON_START = re.compile(r'\{\s*"|\[\s*[{"]')
_BOUNDARY = re.compile(rb"\s*(--[^\r\n]{1,200})\r?\n")
_PAGE = re.compile(r"<(?:!doctype html|html|head|body)\b", re.IGNORECASE)

# What the framing calls a part, such as an event's name, and the part: an image's bytes, a JSON value or text.
Part = tuple[str, Any]


def parts(body: bytes) -> Iterator[Part]:
    if body.startswith(b"\x1f\x8b"):
        body = zlib.decompressobj(wbits=31).decompress(body, MAX_IMAGE_BYTES)
    if body.startswith(b"PK\x03\x04"):
        pieces = _members(body)
    elif boundary := _BOUNDARY.match(body):
        pieces = _sections(body, boundary[1])
    else:
        pieces = iter([("", body)])
    for name, piece in pieces:
        # Relays send blanks to keep the connection open.
        if images.identify(piece := piece.lstrip()):
            yield name, piece
        else:
            text = piece.decode(json.detect_encoding(piece), errors="replace")
            yield from ((f"{name} {label}", value) for label, value in in_text(text))


def is_page(text: str) -> bool:
    return text.lstrip().startswith("<") and bool(_PAGE.search(text, 0, 1000))


def in_text(text: str) -> Iterator[Part]:
    """Each JSON value, labelled with the text before it, and then what text is left. A web page gives nothing."""
    if is_page(text):
        return
    decoder, at, end, false_starts = json.JSONDecoder(strict=False), 0, 0, 0
    while false_starts < _MOST_FALSE_STARTS and (start := _JSON_START.search(text, at)):
        try:
            value, at = decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError):
            at, false_starts = start.start() + 1, false_starts + 1
            continue
        before, end = text[end : start.start()], at
        yield from _paragraphs(before)
        yield before.rpartition("\n\n")[2][-_LABEL_LENGTH:], value
    yield from _paragraphs(text[end:])


def _paragraphs(text: str) -> Iterator[Part]:
    """An event is labelled with its name, and JSON that broke off with its start."""
    for paragraph in re.split(r"\r?\n\r?\n(?=event:|data:)", text):
        if paragraph.strip():
            start = re.match(r"\s*(event:.{0,200}|[{\[,].{0,200})", paragraph)
            yield start[1] if start else "", paragraph


def _members(body: bytes) -> Iterator[tuple[str, bytes]]:
    import zipfile

    left = MAX_IMAGE_BYTES
    with zipfile.ZipFile(io.BytesIO(body)) as archive:
        for member in archive.infolist():
            if member.file_size <= left and member.compress_type in (
                zipfile.ZIP_STORED,
                zipfile.ZIP_DEFLATED,
            ):
                left -= member.file_size
                with archive.open(member) as file:
                    yield member.filename, file.read(member.file_size)


def _sections(body: bytes, boundary: bytes) -> Iterator[tuple[str, bytes]]:
    for section in re.split(rb"(?:^\s*|\r?\n)" + re.escape(boundary), body):
        headers, *content = re.split(rb"\r?\n\r?\n", section, maxsplit=1)
        if content:
            yield headers.decode(errors="replace"), content[0]


def words(label: object) -> set[str]:
    """The words of a name in any spelling: `imageURL`, `image_url` and `Image-Url` are the same."""
    return {word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", str(label)[:1000])}


def objects(value: Any) -> Iterator[dict[str, Any]]:
    """Every object in a JSON value, the outer ones first."""
    queue = [value]
    for item in queue:
        if isinstance(item, dict):
            yield item
            queue += item.values()
        elif isinstance(item, list):
            queue += item

"""Whether a picture's file reaches its own end. Only its structure is walked: no pixel is decoded.

Bytes after the end are allowed, as viewers allow them.
"""

import re
import struct
from collections.abc import Callable
from xml.parsers import expat

from paintonce.plugins.painting.requests import images

# In a JPEG's compressed data, 0xFF is followed only by a zero, a restart marker or more padding.
_JPEG_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
_TIFF_TYPE_BYTES = {3: 2, 4: 4, 5: 8, 8: 2, 9: 4, 10: 8, 11: 4, 12: 8}  # the other types take one
_TIFF_PIXEL_TAGS = ((273, 279), (324, 325))  # the offsets and lengths of strips, and of tiles


def is_whole(data: bytes) -> bool:
    """False if it is not a picture at all. A rare format that has no check here is taken to be whole."""
    if not (kind := images.identify(data)):
        return False
    try:
        return kind[0] not in _CHECKS or _CHECKS[kind[0]](data)
    except (IndexError, struct.error):  # the walk ran off the end
        return False


def _png(data: bytes) -> bool:
    at, has_pixels = 8, False
    while True:
        length, name = struct.unpack_from(">I4s", data, at)
        at += 12 + length
        has_pixels |= name == b"IDAT"
        if name == b"IEND" or not name.isalpha():
            return bool(name == b"IEND" and has_pixels and at <= len(data))


def _jpeg(data: bytes) -> bool:
    # Segments are skipped by their length, because a thumbnail inside one has an end marker of its own.
    at, has_pixels = 2, False
    while marker := _JPEG_MARKER.search(data, at):
        at, code = marker.end(), marker[0][1]
        has_pixels |= code == 0xDA
        if code == 0xD9 or code < 0xC0:
            return code == 0xD9 and has_pixels
        at += struct.unpack_from(">H", data, at)[0]
    return False


def _gif(data: bytes) -> bool:
    def palette_bytes(flags: int) -> int:
        return 6 << (flags & 7) if flags & 0x80 else 0

    at = 13 + palette_bytes(data[10])
    while data[at] in b",!":  # a frame, or an extension
        at += 11 + palette_bytes(data[at + 9]) if data[at] == ord(",") else 2
        while data[at]:
            at += data[at] + 1
        at += 1
    return data[at] == ord(";")


def _webp(data: bytes) -> bool:
    return int.from_bytes(data[4:8], "little") + 8 <= len(data)


def _bmp(data: bytes) -> bool:
    size, _, pixels_at = struct.unpack_from("<III", data, 2)
    return bool(len(data) >= max(size, pixels_at + 1))


def _boxes(data: bytes) -> bool:
    """AVIF, HEIC and JPEG 2000: a box that describes the picture, and one that holds it."""
    at, described, filled = 0, False, False
    while not (described and filled) or data[at + 4 : at + 8] == b"mdat":
        size, name = struct.unpack_from(">I4s", data, at)
        if size == 1:
            (size,) = struct.unpack_from(">Q", data, at + 8)
        start, at = at, at + size if size else len(data)
        if 0 < size < 8 or at > len(data):
            return False
        described |= name in (b"meta", b"moov", b"jp2h")
        filled |= name in (b"mdat", b"jp2c")
        # A tiny picture can lie inside its description.
        filled |= name == b"meta" and b"idat" in data[start:at] and b"grid" not in data[start:at]
    return True


def _tiff(data: bytes) -> bool:
    order = "<" if data.startswith(b"II") else ">"

    def numbers(kind: str, at: int, count: int = 1) -> tuple[int, ...]:
        return struct.unpack_from(f"{order}{count}{kind}", data, at)

    (directory,) = numbers("I", 4)
    last = directory + 2 + 12 * numbers("H", directory)[0]
    ends, tags = [last + 4], {}
    for entry in range(directory + 2, last, 12):
        tag, kind, count, offset = struct.unpack_from(f"{order}HHII", data, entry)
        size = count * _TIFF_TYPE_BYTES.get(kind, 1)
        at = offset if size > 4 else entry + 8
        ends.append(at + size)
        if any(tag in pair for pair in _TIFF_PIXEL_TAGS):
            tags[tag] = numbers("H" if kind == 3 else "I", at, count)
    for offsets, lengths in _TIFF_PIXEL_TAGS:
        ends += map(sum, zip(tags.get(offsets, ()), tags.get(lengths, ()), strict=False))
    return max(ends) <= len(data)


def _svg(data: bytes) -> bool:
    parser = expat.ParserCreate()
    try:
        parser.Parse(data, False)
    except (expat.ExpatError, LookupError, ValueError):
        return b"</svg>" in data[-256:]  # it is badly formed, which says nothing about its end
    try:
        parser.Parse(b"", True)
    except expat.ExpatError:
        return False
    return True


_CHECKS: dict[str, Callable[[bytes], bool]] = {
    "png": _png,
    "jpg": _jpeg,
    "gif": _gif,
    "webp": _webp,
    "bmp": _bmp,
    "tif": _tiff,
    "svg": _svg,
    **dict.fromkeys(("avif", "heic", "jpx"), _boxes),
}

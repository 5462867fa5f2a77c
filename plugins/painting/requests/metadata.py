"""Taking everything but the picture out of a JPEG, PNG or WebP file, without touching its pixels.

Each format has a list of the parts that are needed to show it. Whatever else is there goes: EXIF, XMP, IPTC,
comments, thumbnails, makers' own blocks, and anything after the picture's end, such as a motion photo's video.
"""

import re
import struct
import zlib
from collections.abc import Iterator

_PNG_CHUNKS = b"IHDR PLTE tRNS IDAT IEND iCCP sRGB gAMA cHRM cICP sBIT".split()
_WEBP_CHUNKS = (b"VP8X", b"ICCP", b"ALPH", b"VP8 ", b"VP8L")
_WEBP_EXIF_AND_XMP_FLAGS = 0b1100
# 0xFF also occurs as padding, and inside a scan before a zero or a restart marker.
_JPEG_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
_END_OF_IMAGE, _START_OF_SCAN, _COMMENT, _APP0, _APP2, _APP14 = 0xD9, 0xDA, 0xFE, 0xE0, 0xE2, 0xEE
_CUT_SHORT = "it is cut short"


def stripped(data: bytes, media_type: str) -> bytes | None:
    """None for other formats, whose pixels must be encoded afresh. Raises ValueError for a broken file."""
    match media_type:
        case "image/jpeg":
            return b"".join(_jpeg_parts(data))
        case "image/png":
            return b"".join(_png_parts(data))
        case "image/webp":
            body = b"".join(_webp_chunks(data))
            return struct.pack("<4sI4s", b"RIFF", len(body) + 4, b"WEBP") + body
    return None


def _jpeg_parts(data: bytes) -> Iterator[bytes]:
    yield data[:2]
    end, in_scan = 2, False
    while found := _JPEG_MARKER.search(data, end):
        start, marker = found.start(), found[0][1]
        if in_scan:
            yield data[end:start]
        if marker == _END_OF_IMAGE:
            yield found[0]
            return
        end = start + 2 + int.from_bytes(data[start + 2 : start + 4])
        in_scan = marker == _START_OF_SCAN
        yield _jpeg_segment(marker, data[start:end])
    raise ValueError(_CUT_SHORT)


def _jpeg_segment(marker: int, segment: bytes) -> bytes:
    if marker == _APP0 and segment.startswith(b"JFIF\0", 4) and len(segment) >= 16:
        return b"\xff\xe0\x00\x10" + segment[4:16] + b"\0\0"  # with a thumbnail of 0x0
    if marker == _APP14 and segment.startswith(b"Adobe", 4) and len(segment) >= 16:
        return b"\xff\xee\x00\x0e" + segment[4:16]  # it says how the colours are coded
    is_profile = marker == _APP2 and segment.startswith(b"ICC_PROFILE\0", 4)
    return segment if is_profile or not _APP0 <= marker <= _COMMENT else b""


def _png_parts(data: bytes) -> Iterator[bytes]:
    yield data[:8]
    start, name = 8, b""
    while name != b"IEND":
        name, end = data[start + 4 : start + 8], start + 12 + int.from_bytes(data[start : start + 4])
        if end > len(data):
            raise ValueError(_CUT_SHORT)
        if name in _PNG_CHUNKS:
            chunk = data[start:end]
            # Pillow does not check these sums for the pixels.
            if zlib.crc32(chunk[4:-4]) != int.from_bytes(chunk[-4:]):
                raise ValueError("a checksum is wrong")
            yield chunk
        start = end


def _webp_chunks(data: bytes) -> Iterator[bytes]:
    start, last = 12, 8 + int.from_bytes(data[4:8], "little")
    if last > len(data):
        raise ValueError(_CUT_SHORT)
    while start < last:
        name, length = data[start : start + 4], int.from_bytes(data[start + 4 : start + 8], "little")
        chunk = bytearray(data[start : start + 8 + length + length % 2])
        if name == b"VP8X":
            chunk[8] &= ~_WEBP_EXIF_AND_XMP_FLAGS
        if name in _WEBP_CHUNKS:
            yield bytes(chunk)
        start += len(chunk)

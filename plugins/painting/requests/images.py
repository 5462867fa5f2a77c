"""What image bytes are, as far as their header says."""

import io
import re
from contextlib import suppress
from typing import TYPE_CHECKING

import filetype

from paintonce.plugins.transport import Size

if TYPE_CHECKING:
    import PIL.Image

WRITABLE = {"png": "PNG", "jpg": "JPEG", "jpeg": "JPEG", "webp": "WEBP"}
_SVG = re.compile(rb"(\xef\xbb\xbf)?\s*(<\?xml[^>]*>\s*|<!--[^>]*-->\s*|<!DOCTYPE svg[^>]*>\s*)*<svg[\s>]")


def identify(data: bytes) -> tuple[str, str] | None:
    """The extension and media type, from the bytes alone. None if they are not an image."""
    if kind := filetype.image_match(data[:512]):
        return ("png", "image/png") if kind.extension == "apng" else (kind.extension, kind.mime)
    return ("svg", "image/svg+xml") if _SVG.match(data[:4096]) else None


def measure(data: bytes) -> Size | None:
    """The size as stored, before any orientation. A request's identity holds it, so it must stay that."""
    # A paid image is kept even if Pillow cannot read it.
    with suppress(Exception):
        return Size(*open_picture(data).size)
    return None


def is_cut_short(data: bytes) -> bool:
    """For a download that ended only with its connection, the picture itself must show that it is whole."""
    try:
        open_picture(data).load()
    except Exception:
        return measure(data) is not None
    return False


def open_picture(data: bytes) -> "PIL.Image.Image":
    """Reads the header only. `pixels.py` decodes."""
    import PIL.Image

    # Pillow's other decoders are rarely used, and one of them starts Ghostscript.
    formats = ["PNG", "JPEG", "WEBP", "GIF", "AVIF", "BMP", "TIFF"]
    if data[4:8] == b"ftyp":
        import pillow_heif

        pillow_heif.register_heif_opener()
        formats.append("HEIF")
    return PIL.Image.open(io.BytesIO(data), formats=formats)

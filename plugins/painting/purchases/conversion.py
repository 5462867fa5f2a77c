"""Saving a result in another format, so that it still shows the same picture and still says that AI made it."""

import asyncio
import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any
from xml.sax.saxutils import escape

from paintonce.plugins import BadInput
from paintonce.plugins.painting.requests import images, pixels, sizes
from paintonce.plugins.transport import Size

if TYPE_CHECKING:
    from PIL.Image import Image as Picture

MAX_PIXELS = 40_000_000
_LONGEST_SIDE = 16_383  # WebP's
_MOST_IN_A_JPEG_SEGMENT = 65_000
_XMP_ORIENTATION = re.compile(rb"""tiff:Orientation=["']\d["']|<tiff:Orientation>\d</tiff:Orientation>""")
_END_OF_XMP = b"</rdf:RDF>"
_EMPTY_XMP = (
    b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    b"</rdf:RDF></x:xmpmeta>"
)
# IPTC's label, which signed credentials use too, and China's, which a PNG holds as a text chunk.
_SOURCE_TYPE = re.compile(rb"(compositeWithT|t)rainedAlgorithmicMedia")
_IPTC = "Iptc4xmpExt", "http://iptc.org/std/Iptc4xmpExt/2008-02-29/", "DigitalSourceType"
_TC260 = "TC260", "http://www.tc260.org.cn/ns/AIGC/1.0/", "AIGC"


def check_fit(text: str | None) -> str:
    """As WxH, or empty for none."""
    size = None if text is None else sizes.parse_size(text)
    if size and (size.width * size.height > MAX_PIXELS or max(size) > _LONGEST_SIDE):
        said = (
            f"--fit {size.text()} is over the limit of {MAX_PIXELS:,} pixels, or {_LONGEST_SIDE:,} on a side."
        )
        raise BadInput(said, "Choose a smaller size.")
    return size.text() if size else ""


async def convert(stored: Path, extension: str, size: Size | None = None) -> tuple[bytes | None, str]:
    """The picture in that format, or None if it must stay as it came, and a note for the user."""
    return await asyncio.wrap_future(
        pixels.DECODER.submit(_try_converting, stored, images.WRITABLE[extension], size)
    )


def _try_converting(stored: Path, format: str, size: Size | None) -> tuple[bytes | None, str]:
    from PIL.Image import DecompressionBombError

    sent = f"The vendor sent {stored.suffix[1:].upper()}"
    try:
        data = stored.read_bytes()
        picture = images.open_picture(data)
        if pixels.is_within(picture, MAX_PIXELS):
            converted, losses = _convert(picture, data, format, size)
            done = f"fitted to {size.text()}" if size else "converted"
            return converted, " ".join([f"{sent}, which was {done}. The original is in the store.", *losses])
    except DecompressionBombError:
        pass
    except MemoryError:
        return None, f"{sent}, and there was too little memory to convert it, so the file has that ending."
    # It is paid for, so it is delivered whatever Pillow makes of it.
    except Exception:
        return None, f"{sent}, so the file has that ending."
    return (
        None,
        f"{sent}, too large to convert (the limit is {MAX_PIXELS:,} pixels), so the file has that ending.",
    )


def _convert(picture: "Picture", data: bytes, format: str, size: Size | None) -> tuple[bytes, list[str]]:
    picture.load()  # a PNG's labels may come after its pixels
    labels, losses = _labels(picture, data, format), []
    if getattr(picture, "is_animated", False) and picture.format != "MPO":
        losses.append("Only its first frame was kept.")
    picture = pixels.as_shown(picture)
    if size:
        picture = _fitted(picture, size)
    if format == "JPEG" and picture.mode == "RGBA":
        if picture.getchannel("A").getextrema()[0] != 255:
            losses.append("JPEG has no transparency, so the background is white.")
        picture = pixels.on_white(picture)
    if b"jumb" in data and b"c2pa" in data:
        losses.append("Signed content credentials (C2PA) cannot survive that, so only the original has them.")
    return pixels.encode(picture, format, **labels), losses


def _fitted(picture: "Picture", size: Size) -> "Picture":
    """Scaled to fit, never stretched or cut. Any room that is left is white, or clear if the picture has alpha."""
    from PIL import Image, ImageOps

    blank = (255, 255, 255, 0) if picture.mode == "RGBA" else "white"
    fitted = ImageOps.pad(picture, size, Image.Resampling.LANCZOS, blank)
    fitted.info = picture.info
    return fitted


def _labels(picture: "Picture", data: bytes, format: str) -> dict[str, Any]:
    """EXIF and XMP as options for saving, less the orientation, which is applied."""
    from PIL.Image import Exif
    from PIL.PngImagePlugin import PngInfo

    room = _MOST_IN_A_JPEG_SEGMENT if format == "JPEG" else 2**31
    labels: dict[str, Any] = {}
    with suppress(Exception):  # broken EXIF is no reason to withhold the picture
        if "exif" in picture.info or "Raw profile type exif" in picture.info:
            (exif := Exif()).load(picture.getexif().tobytes())  # a copy, as the picture is not turned yet
            exif.pop(pixels.ORIENTATION, None)
            if exif and len(encoded := exif.tobytes()) <= room:
                labels["exif"] = encoded
    own = picture.info.get("xmp") or picture.info.get("XML:com.adobe.xmp") or b""
    xmp = _with_ai_labels(
        _XMP_ORIENTATION.sub(b"", own.encode() if isinstance(own, str) else own), picture, data
    )
    if len(xmp) > room:
        xmp = _with_ai_labels(b"", picture, data)
    if xmp and format == "PNG":
        labels["pnginfo"] = PngInfo()
        labels["pnginfo"].add_itxt("XML:com.adobe.xmp", xmp)
    elif xmp:
        labels["xmp"] = xmp
    return labels


def _with_ai_labels(xmp: bytes, picture: "Picture", data: bytes) -> bytes:
    """Add to the XMP those labels that stand only where the new format has no place."""
    found = {}
    if (source_type := _SOURCE_TYPE.search(data)) and not _SOURCE_TYPE.search(xmp):
        found[_IPTC] = f"http://cv.iptc.org/newscodes/digitalsourcetype/{source_type[0].decode()}"
    if "AIGC" in picture.info and b"AIGC" not in xmp:
        found[_TC260] = escape(picture.info["AIGC"])
    for (prefix, namespace, name), value in found.items():
        label = f'<rdf:Description rdf:about="" xmlns:{prefix}="{namespace}"><{prefix}:{name}>{value}</{prefix}:{name}>'
        packet = xmp if _END_OF_XMP in xmp else _EMPTY_XMP
        xmp = packet.replace(_END_OF_XMP, f"{label}</rdf:Description>".encode() + _END_OF_XMP)
    return xmp

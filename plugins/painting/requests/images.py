"""Image bytes: what they are, and turning them into another form."""

import hashlib
import io
import os
import re
import stat
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import filetype
from msgspec.structs import replace

from paintonce.plugins import BadInput, Files
from paintonce.plugins.painting.requests.spec import Image, Spec
from paintonce.plugins.transport import InputImage, Order, Size

if TYPE_CHECKING:
    import PIL.Image

MAX_INPUT_BYTES = 50_000_000
MAX_INPUT_PIXELS = 50_000_000
WRITABLE = {"png": "PNG", "jpg": "JPEG", "jpeg": "JPEG", "webp": "WEBP"}
_SVG = re.compile(rb"(\xef\xbb\xbf)?\s*(<\?xml[^>]*>\s*|<!--[^>]*-->\s*|<!DOCTYPE svg[^>]*>\s*)*<svg[\s>]")


def identify(data: bytes) -> tuple[str, str] | None:
    """The extension and media type, from the bytes alone. None if they are not an image."""
    if kind := filetype.image_match(data[:512]):
        return ("png", "image/png") if kind.extension == "apng" else (kind.extension, kind.mime)
    return ("svg", "image/svg+xml") if _SVG.match(data[:4096]) else None


def measure(data: bytes) -> Size | None:
    # A paid image is kept even if Pillow cannot read it.
    with suppress(Exception):
        return Size(*_open(data).size)
    return None


def is_cut_short(data: bytes) -> bool:
    """For a download that ended only with its connection, the picture itself must show that it is whole."""
    try:
        _open(data).load()
    except Exception:
        return measure(data) is not None
    return False


def convert(source: Path, extension: str) -> bytes | None:
    with suppress(Exception):
        picture = _open(source.read_bytes())
        if WRITABLE[extension] == "JPEG" or picture.mode == "CMYK":
            picture = picture.convert("RGB")
        return _save(picture, WRITABLE[extension], quality=95)
    return None


def read_input(path: str) -> tuple[Image, bytes]:
    """An input image, named as the store will name it."""
    file = Path(path)
    try:
        facts = file.stat()
        if not file.is_absolute() or not stat.S_ISREG(facts.st_mode):
            raise BadInput(
                f"The input image {path} is not a file.", "Give the whole path of a PNG, JPEG or WebP file."
            )
        if facts.st_size > MAX_INPUT_BYTES:
            raise BadInput(
                f"The input image {path} is over {MAX_INPUT_BYTES // 10**6} MB.", "Make it smaller."
            )
        data = file.read_bytes()
    except (OSError, ValueError) as error:
        # Said of the folder, so that a whole batch's rows share one message.
        if not os.access(file.parent, os.X_OK):
            raise BadInput(
                f"The folder {file.parent} of the input image is missing or closed.", "Check the path."
            ) from None
        cause = getattr(error, "strerror", error)
        raise BadInput(f"The input image {path} cannot be read: {cause}.", "Check the path.") from None
    kind, size = identify(data), measure(data)
    if not kind or kind[0] not in WRITABLE:
        raise BadInput(
            f"The input image {path} is not a PNG, JPEG or WebP picture.", "Save it as one of those."
        )
    if not size or size.width * size.height > MAX_INPUT_PIXELS:
        said = f"The input image {path} is damaged, or has over {MAX_INPUT_PIXELS:,} pixels."
        raise BadInput(said, "Save it again, smaller if need be.")
    return Image(f"{hashlib.sha256(data).hexdigest()}.{kind[0]}", kind[1], size), data


def with_bytes(order: Order, spec: Spec, files: Files) -> Order:
    """The order with its input images read from the store, and its mask in the vendor's convention."""
    pictures = tuple(
        replace(blank, data=files.path(image.name).read_bytes())
        for blank, image in zip(order.images, spec.images, strict=True)
    )
    if not (spec.mask and order.mask):
        return replace(order, images=pictures)
    mask = convert_mask(files.path(spec.mask.name).read_bytes(), order.model.mask or "white")
    return replace(order, images=pictures, mask=InputImage("image/png", order.mask.size, mask))


def convert_mask(data: bytes, convention: Literal["white", "alpha"]) -> bytes:
    """Users mark the area to repaint in white, or by erasing it. Each vendor takes only one of the two."""
    from PIL import ImageChops

    try:
        mask = _open(data).convert("RGBA")
    except Exception as error:
        raise BadInput(f"The mask cannot be read: {error}.", "Save it again as a PNG.") from None
    half = [0] * 128 + [255] * 128
    white, opaque = mask.convert("L").point(half), mask.getchannel("A").point(half)
    erased = ImageChops.invert(opaque)
    if erased.getbbox() and not ImageChops.subtract(opaque, white).getbbox():
        raise BadInput(
            "The mask has only white and transparent areas, and either could be the one to repaint.",
            "Make the area to keep black.",
        )
    repaint = erased if erased.getbbox() else white
    if not repaint.getbbox():
        raise BadInput("The mask marks nothing to repaint.", "Paint that area white, and the rest black.")
    result = repaint.convert("RGB")
    if convention == "alpha":
        result.putalpha(ImageChops.invert(repaint))
    return _save(result, "PNG")


def _open(data: bytes) -> "PIL.Image.Image":
    import PIL.Image

    # Pillow's other decoders are rarely used, and one of them starts Ghostscript.
    return PIL.Image.open(io.BytesIO(data), formats=("PNG", "JPEG", "WEBP", "GIF", "AVIF", "BMP", "TIFF"))


def _save(picture: "PIL.Image.Image", format: str, **options: int) -> bytes:
    buffer = io.BytesIO()
    picture.save(buffer, format, **options)
    return buffer.getvalue()

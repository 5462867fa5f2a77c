"""One of the user's image files: reading it, naming it, and finding out whether it is sound."""

import hashlib
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from paintonce.plugins import BadInput
from paintonce.plugins.painting.requests import images, metadata, pixels
from paintonce.plugins.painting.requests.spec import Image
from paintonce.plugins.transport import Size

MAX_INPUT_BYTES = 150_000_000
MAX_INPUT_PIXELS = 70_000_000
# By Pillow's name. MPO is a phone's JPEG with a preview, depth map or gain map behind it.
_KINDS = {
    "PNG": ("png", "image/png"),
    "JPEG": ("jpg", "image/jpeg"),
    "MPO": ("jpg", "image/jpeg"),
    "WEBP": ("webp", "image/webp"),
    "HEIF": ("heic", "image/heic"),
    "AVIF": ("avif", "image/avif"),
    "TIFF": ("tif", "image/tiff"),
    "GIF": ("gif", "image/gif"),
    "BMP": ("bmp", "image/bmp"),
}
_TIFF_SUBFILE_TYPE = 254
_PNG_DEPTH_AT = 24
_MOST_REMEMBERED = 20_000


class Photo(NamedTuple):
    """What decoding an input image showed."""

    size: Size  # as a viewer shows it
    length: int  # in bytes, without its metadata
    changes: tuple[str, ...]  # what it needs whatever the model, in words


# By name in the store, which is a digest. A plan, its run and the submit all ask about the same files.
_examined: dict[str, Photo] = {}


def read(path: str) -> tuple[Image, bytes]:
    data = _read_file(path)
    return identify(data, path), data


def identify(data: bytes, path: str) -> Image:
    """An input image, named as the store will name it. This is part of a request's identity, and decodes nothing."""
    from PIL.Image import DecompressionBombError

    too_large = BadInput(f"The input image {path} has over {MAX_INPUT_PIXELS:,} pixels.", "Make it smaller.")
    try:
        picture = images.open_picture(data)
    except DecompressionBombError:
        raise too_large from None
    except Exception:
        kind = images.identify(data)
        if kind in _KINDS.values():
            raise BadInput(f"The input image {path} is damaged.", "Copy or save it again.") from None
        said = f"The input image {path} is not a PNG, JPEG, WebP, HEIC, AVIF, TIFF, GIF or BMP picture."
        raise BadInput(said, "Save it as one of those.") from None
    if not pixels.is_within(picture, MAX_INPUT_PIXELS):
        raise too_large
    # A raw file is a TIFF in which Pillow sees only the small preview.
    if getattr(picture, "tag_v2", {}).get(_TIFF_SUBFILE_TYPE) == 1:
        raise BadInput(f"The input image {path} is a camera's raw file.", "Export it as a JPEG.")
    extension, media_type = _KINDS[str(picture.format)]
    return Image(f"{hashlib.sha256(data).hexdigest()}.{extension}", media_type, Size(*picture.size))


def examine(image: Image, data: bytes, name: str) -> Photo:
    """Decode it once, to refuse a damaged one. Call it on `pixels.DECODER`."""
    if image.name not in _examined:
        if len(_examined) >= _MOST_REMEMBERED:
            _examined.clear()
        with refusing_damage(name):
            _examined[image.name] = _examine(image, data)
    return _examined[image.name]


@contextmanager
def refusing_damage(name: str) -> Iterator[None]:
    try:
        yield
    except BadInput:
        raise
    except MemoryError:
        said = f"The daemon has too little memory to read {name}."
        raise BadInput(said, "Make the image smaller, or give the daemon more memory.") from None
    # Pillow's decoders raise errors of many kinds.
    except Exception as error:
        cause = " ".join(str(error).split()).rstrip(".")
        raise BadInput(f"The image {name} is damaged: {cause}.", "Copy or save it again.") from None


def _examine(image: Image, data: bytes) -> Photo:
    bare, picture = metadata.stripped(data, image.media_type), images.open_picture(data)
    width, height = picture.size
    if image.media_type == "image/jpeg":
        picture.draft(None, (1, 1))  # every byte is still read, into a sixty-fourth of the memory
    turn, changes = pixels.orientation(picture), []
    if turn != 1:
        changes.append("turned upright")
    if getattr(picture, "is_animated", False) and picture.format != "MPO":
        changes.append("cut to one frame")
    if bare is None:
        changes.append(f"converted from {image.media_type.removeprefix('image/').upper()}")
    elif picture.format == "PNG" and data[_PNG_DEPTH_AT] == 16:
        changes.append("converted from 16 bits")
    elif picture.mode in ("CMYK", "P", "1"):
        changes.append(f"converted from {'CMYK' if picture.mode == 'CMYK' else 'a palette'}")
    size = Size(height, width) if turn >= 5 else Size(width, height)
    return Photo(size, len(bare or data), tuple(changes))


def _read_file(path: str) -> bytes:
    file = Path(path)
    try:
        facts = file.stat()
        if not file.is_absolute() or not stat.S_ISREG(facts.st_mode):
            raise BadInput(f"The input image {path} is not a file.", "Give the whole path of a picture.")
        if facts.st_size > MAX_INPUT_BYTES:
            raise BadInput(
                f"The input image {path} is over {MAX_INPUT_BYTES // 10**6} MB.", "Make it smaller."
            )
        return file.read_bytes()
    except (OSError, ValueError) as error:
        # Said of the folder, so that a whole batch's rows share one message.
        if not os.access(file.parent, os.X_OK):
            raise BadInput(
                f"The folder {file.parent} of the input image is missing or cannot be opened.",
                "Check the path.",
            ) from None
        cause = getattr(error, "strerror", error)
        raise BadInput(f"The input image {path} cannot be read: {cause}.", "Check the path.") from None

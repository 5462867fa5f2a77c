"""Whether a picture in a reply is a copy of one that we sent. A relay may have encoded it anew, or shrunk it."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from paintonce.plugins import BadInput, Files
from paintonce.plugins.painting.providers import spool
from paintonce.plugins.painting.providers.accounts import Vendor
from paintonce.plugins.painting.requests import images, outgoing, photos, pixels

if TYPE_CHECKING:
    from PIL.Image import Image as Picture

# A lossy encoder moves every pixel a little, and the average of a block hardly at all. An edit moves some block a
# lot, or all the detail. Both are in levels out of 255.
_MOST_IN_A_BLOCK = 16
_MOST_IN_DETAIL = 6
_BLOCK_SIDE = 16
_COMPARED_SIDE = 1024


async def inputs(files: Files, vendor: Vendor) -> list[bytes]:
    """The input images and the mask, both as they were sent and as the user gave them."""
    spec, own = vendor.painting.spec, []
    with suppress(BadInput, OSError):
        own += [await spool.in_reader(files.path(image.name).read_bytes) for image in spec.inputs]
        if own:
            order, _ = await outgoing.with_bytes(vendor.order, spec, files)
            own += [image.data for image in (*order.images, order.mask) if image]
    return list(dict.fromkeys(own))


async def is_copy(data: bytes, own: Sequence[bytes]) -> bool:
    if data in own or not own:
        return data in own
    return await asyncio.wrap_future(pixels.DECODER.submit(_looks_like_any, data, own))


def _looks_like_any(data: bytes, own: Sequence[bytes]) -> bool:
    # What cannot be decoded is no copy of what could.
    with suppress(Exception):
        size, small = _reduced(data)
        for each in own:
            own_size, own_small = _reduced(each)
            if _could_be_shrunk_to(own_size, size) and _look_alike(own_small, small):
                return True
    return False


def _reduced(data: bytes) -> "tuple[tuple[int, int], Picture]":
    """Its size as shown, and a small version, so that only one whole picture is in memory at a time."""
    from PIL.Image import Resampling

    if not pixels.is_within(picture := images.open_picture(data), photos.MAX_INPUT_PIXELS):
        raise ValueError("it is too large to compare")
    picture = pixels.on_white(pixels.as_shown(picture))
    size = picture.size
    picture.thumbnail((_COMPARED_SIDE, _COMPARED_SIDE), Resampling.LANCZOS)
    return size, picture.convert("RGB")


def _could_be_shrunk_to(size: tuple[int, int], other: tuple[int, int]) -> bool:
    """A larger one is an upscaler's result."""
    return other[0] <= size[0] and abs(size[1] * other[0] / size[0] - other[1]) <= 2


def _look_alike(own: "Picture", other: "Picture") -> bool:
    from PIL import ImageChops, ImageStat
    from PIL.Image import Resampling

    own = own.resize(other.size, Resampling.LANCZOS)
    detail = ImageChops.difference(own.convert("L"), other.convert("L"))
    blocks = ImageChops.difference(own.reduce(_BLOCK_SIDE), other.reduce(_BLOCK_SIDE))
    return ImageStat.Stat(detail).mean[0] <= _MOST_IN_DETAIL and max(blocks.tobytes()) <= _MOST_IN_A_BLOCK

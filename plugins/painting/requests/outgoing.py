"""Input images as they leave the machine: with no personal metadata, and otherwise changed only as the model needs."""

import asyncio
import math
from collections.abc import Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from paintonce.plugins import Files
from paintonce.plugins.painting.providers.spool import Spool
from paintonce.plugins.painting.requests import images, masks, metadata, photos, pixels
from paintonce.plugins.painting.requests.photos import Photo
from paintonce.plugins.painting.requests.spec import Image, Spec
from paintonce.plugins.transport import InputImage, Model, Order, Size

_USUAL_MAX_BYTES = 50_000_000  # for a model that states no limit
_LOSSY = ("image/jpeg", "image/heic", "image/avif")


class Fit(NamedTuple):
    """How one photo is to be sent. The plan and the submit both work it out here, so they agree."""

    size: Size
    max_bytes: int
    changes: tuple[str, ...]  # in words; with none, the pixels go as they are

    def in_words(self) -> str:
        *first, last = self.changes
        return f"{', '.join(first)} and {last}" if first else last


def fit(given: Sequence[Photo], model: Model) -> list[Fit]:
    """For the input images of one request."""
    each = model.max_image_bytes or _USUAL_MAX_BYTES
    fits = [_fit(photo, model, each) for photo in given]
    if left := model.max_total_image_bytes:
        # Max-min fair shares: the smallest goes first, and leaves what it does not need to the others.
        needs = [
            _most_bytes(one.size) if one.changes else photo.length
            for one, photo in zip(fits, given, strict=True)
        ]
        for done, index in enumerate(sorted(range(len(given)), key=needs.__getitem__)):
            share = min(each, left // (len(given) - done))
            fits[index] = _fit(given[index], model, share)
            left -= min(share, needs[index])
    return fits


def _most_bytes(size: Size) -> int:
    return 4 * size.width * size.height


def _fit(photo: Photo, model: Model, max_bytes: int) -> Fit:
    width, height = photo.size
    scale = min(
        (model.max_image_side or math.inf) / max(width, height),
        math.sqrt((model.max_image_pixels or math.inf) / (width * height)),
    )
    size = _scaled(photo.size, scale) if scale < 1 else photo.size
    changes = [*photo.changes, f"shrunk to fit in {size.text()}"] if scale < 1 else [*photo.changes]
    limit = f"{max_bytes / 1e6:.3g} MB"
    if photo.length > max_bytes and not changes:
        changes.append(f"compressed or shrunk to fit in {limit}")
    elif changes and _most_bytes(size) > max_bytes:
        changes.append(f"kept within {limit}")
    return Fit(size, max_bytes, tuple(changes))


async def in_turn(spool: Spool, order: Order, spec: Spec, files: Files) -> tuple[Order, tuple[str, ...]]:
    """`with_bytes`, once the photos of other requests leave memory for it."""
    return await spool.load_photos(partial(with_bytes, order, spec, files), lambda made: _length(made[0]))


def _length(order: Order) -> int:
    return sum(len(image.data) for image in (*order.images, order.mask) if image)


async def with_bytes(order: Order, spec: Spec, files: Files) -> tuple[Order, tuple[str, ...]]:
    """The order with its input images and mask, and notes on what was done to them."""
    return await asyncio.wrap_future(pixels.DECODER.submit(_with_bytes, order, spec, files))


def _with_bytes(order: Order, spec: Spec, files: Files) -> tuple[Order, tuple[str, ...]]:
    paths = [files.path(image.name) for image in spec.images]
    given = [
        photos.examine(image, path.read_bytes(), str(path))
        for image, path in zip(spec.images, paths, strict=True)
    ]
    fits = fit(given, order.model)
    sent = tuple(map(_to_send, spec.images, paths, fits))
    notes = [
        f"Input image {number} was {one.in_words()}. It was sent at {image.size.text()}."
        for number, (one, image) in enumerate(zip(fits, sent, strict=True), 1)
        if one.changes
    ]
    mask = None
    if spec.mask:
        path = files.path(spec.mask.name)
        area = masks.marked_area(path.read_bytes(), str(path))
        # 0.1.0 let a mask through that lay across its photo.
        masks.require_same_size(Size(*area.size), given[0].size, str(path))
        with photos.refusing_damage(str(path)):
            mask = masks.for_vendor(area, sent[0].size, order.model)
    return replace(order, images=sent, mask=mask), tuple(notes)


def _to_send(image: Image, path: Path, fit: Fit) -> InputImage:
    if not fit.changes and (bare := metadata.stripped(path.read_bytes(), image.media_type)):
        return InputImage(image.media_type, fit.size, bare)
    with photos.refusing_damage(str(path)):
        return _encoded_afresh(path, image.media_type in _LOSSY, fit)


# The rows of a batch often share their photos, and a busy vendor is asked again.
@lru_cache(3)
def _encoded_afresh(path: Path, lossy: bool, fit: Fit) -> InputImage:
    """Over the limit of bytes, a PNG first becomes a JPEG, unless it has transparency. Only then is it shrunk."""
    from PIL.Image import Resampling

    picture = pixels.as_shown(images.open_picture(path.read_bytes()))
    opaque = picture.mode != "RGBA" or picture.getchannel("A").getextrema()[0] == 255
    if opaque:
        picture = pixels.on_white(picture)
    format, size = "JPEG" if lossy and opaque else "PNG", fit.size
    while True:
        data = pixels.encode(
            picture if size == picture.size else picture.resize(size, Resampling.LANCZOS), format
        )
        if len(data) <= fit.max_bytes or size == (1, 1):
            return InputImage(f"image/{format.lower()}", size, data)
        if format == "PNG" and opaque:
            format = "JPEG"
        else:
            size = _scaled(size, 0.95 * math.sqrt(fit.max_bytes / len(data)))


def _scaled(size: Size, scale: float) -> Size:
    # Rounded down to stay within a limit, with a hair's breadth for a product that should be whole.
    return Size(*(max(int(side * scale + 1e-6), 1) for side in size))

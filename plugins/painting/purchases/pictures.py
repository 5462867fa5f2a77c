"""The usable pictures of a paid reply: those that the transport found or, failing that, the shared reader."""

import re
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import httpx
from msgspec.structs import replace

from paintonce.plugins import BadInput, Files
from paintonce.plugins.painting.providers import spool
from paintonce.plugins.painting.providers.accounts import Vendor
from paintonce.plugins.painting.purchases import salvage, sources, wholeness
from paintonce.plugins.painting.requests import outgoing
from paintonce.plugins.transport import Blocked, Done, Failed, NoImage, Picture


class Found(NamedTuple):
    done: Done  # each picture's source is a link, or the bytes of a whole image
    is_complete: bool = False  # there are some, and none that the transport gave was left out
    cut: int = 0  # how many were left out because they are cut short
    guess: str = ""  # where the shared reader found them, for the user

    @property
    def failure(self) -> Failed:
        """What it comes to, if there are no pictures."""
        error = NoImage(self.done.note or "the reply holds nothing that is an image")
        return Failed(error, "yes" if self.cut else "maybe", self.done.cost)


async def from_transport(reading: Done | Failed | None) -> Found:
    if not isinstance(reading, Done):
        return Found(Done([]))
    size = sum(len(p.source) for p in reading.pictures if isinstance(p.source, str | bytes))
    try:
        return await spool.in_reader(partial(_usable, reading), size)
    except MemoryError:  # the reply is then kept, or the task polled again, for `recover`
        return Found(Done([], reading.cost, note="there was too little memory to read it: try `recover`"))


async def from_poll(
    files: Files, vendor: Vendor, reading: Done | Failed | None, response: httpx.Response | None
) -> Found:
    found = await from_transport(reading)
    # What a task that failed has left behind is not its result.
    if found.is_complete or (isinstance(reading, Failed) and not isinstance(reading.error, NoImage)):
        return found
    return await with_guess(files, vendor, reading, found, response)


async def with_guess(
    files: Files, vendor: Vendor, reading: Done | Failed | None, found: Found, response: httpx.Response | None
) -> Found:
    """What the shared reader finds, if that is more than the transport did."""
    refused = isinstance(reading, Failed) and isinstance(reading.error, Blocked)
    flagged = isinstance(reading, Done) and any(picture.flagged for picture in reading.pictures)
    if refused or flagged or not response or not response.is_success:
        return found
    order = vendor.order
    # A prompt or a parameter can name a picture too.
    own: list[bytes | str] = re.findall(
        r"""https?://[^\s'"<>]*[^\s'"<>.,)]""", f"{order.prompt} {order.params}"
    )
    finds = await _search(response.content, order.n, own)
    if order.images and any(isinstance(find.source, bytes) for find in finds):
        finds = await _search(response.content, order.n, [*own, *await _inputs(files, vendor)])
    if len(finds) <= len(found.done.pictures):
        return found
    place = f"the field {'.'.join(finds[0].path)[:80]!a}" if finds[0].path else "its body"
    guess = f"The reply had an unusual form, so the picture was taken from {place}. Check that it is the right one."
    return Found(Done([Picture(find.source) for find in finds], found.done.cost), True, guess=guess)


def _usable(done: Done) -> Found:
    pictures, cut = [], 0
    for picture in done.pictures:
        source = picture.source
        if link := sources.web_link(source):
            pictures.append(replace(picture, source=link))
        elif data := sources.inline(source):
            if wholeness.is_whole(data):
                pictures.append(replace(picture, source=data))
            else:
                cut += 1
        elif isinstance(source, str) and sources.may_be_link(source):
            pictures.append(picture)
    note = f"A picture in the reply is cut short. {done.note}".strip() if cut else done.note
    return Found(replace(done, pictures=pictures, note=note), 0 < len(pictures) == len(done.pictures), cut)


async def _search(body: bytes, wanted: int, own: list[bytes | str]) -> list[salvage.Find]:
    # A reply can be anything, such as a broken archive, and must still get its verdict.
    with suppress(Exception):
        return await spool.in_reader(partial(salvage.search, body, wanted, own))
    return []


async def _inputs(files: Files, vendor: Vendor) -> list[bytes]:
    """The input images and the mask, both as they were sent and as the user gave them."""
    spec, own = vendor.painting.spec, []
    with suppress(BadInput, OSError):
        own += [await spool.in_reader(files.path(i.name).read_bytes) for i in (*spec.images, spec.mask) if i]
        order, _ = await outgoing.with_bytes(vendor.order, spec, files)
        own += [image.data for image in (*order.images, order.mask) if image]
    return own

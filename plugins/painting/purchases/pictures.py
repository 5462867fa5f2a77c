"""The usable pictures of a paid reply: those that the transport found or, failing that, the shared reader."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import anyio
import httpx
from msgspec.structs import replace

from paintonce.plugins import Files
from paintonce.plugins.painting.providers import spool
from paintonce.plugins.painting.providers.accounts import Vendor
from paintonce.plugins.painting.providers.network import Forbidden, NetworkError
from paintonce.plugins.painting.purchases import echoes, salvage, sources, wholeness
from paintonce.plugins.transport import (
    BadKey,
    Blocked,
    Done,
    Failed,
    Money,
    NoCredit,
    NoImage,
    Picture,
    VendorError,
)

_LOOK_SECONDS = 20  # for a link that may lead to our own input. A stop waits for this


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


def decoded(done: Done) -> Done:
    """Call it straight after parsing, or the base64 of every reply in the reader's queue is in memory at once."""
    return replace(
        done, pictures=[replace(p, source=sources.inline(p.source) or p.source) for p in done.pictures]
    )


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
    finds = await _results_in(files, vendor, response.content)
    return _guessed(finds, found.done.cost) if len(finds) > len(found.done.pictures) else found


async def from_error(files: Files, vendor: Vendor, response: httpx.Response, error: VendorError) -> Found:
    """A relay can fail after the picture was made, and send it all the same."""
    if isinstance(error, Blocked):
        return Found(Done([]))

    def is_credible(link: str) -> bool:
        # A refusal's links lead to help, or to a code to pay with.
        is_about_account = isinstance(error, BadKey | NoCredit)
        return not is_about_account and (response.is_server_error or salvage.has_image_ending(link))

    finds = await _results_in(files, vendor, response.content, is_credible)
    said = f"came with an error ({str(error)[:200]})"
    return _guessed(finds, None, said) if finds else Found(Done([]))


def _guessed(finds: list[salvage.Find], cost: Money | None, oddity: str = "had an unusual form") -> Found:
    place = f"the field {'.'.join(finds[0].path)[:80]!a}" if finds[0].path else "its body"
    guess = f"The reply {oddity}, so the picture was taken from {place}. Check that it is the right one."
    return Found(Done([Picture(find.source) for find in finds], cost), True, guess=guess)


async def _results_in(
    files: Files, vendor: Vendor, body: bytes, is_credible: Callable[[str], bool] = bool
) -> list[salvage.Find]:
    """What the shared reader finds, less what the request itself held."""
    order = vendor.order
    # A prompt or a parameter can name a picture too.
    asked = f"{order.prompt} {order.params}"
    own: list[bytes | str] = re.findall(r"""https?://[^\s'"<>]*[^\s'"<>.,)]""", asked)
    own += filter(None, map(sources.inline, re.findall(rf"(?:{salvage.BASE64_START})[\w+/-]+", asked)))

    async def search() -> list[salvage.Find]:
        finds = await _search(body, order.n, own)
        return [find for find in finds if isinstance(find.source, bytes) or is_credible(find.source)]

    if not (finds := await search()) or not (inputs := await echoes.inputs(files, vendor)):
        return finds
    # A copy can stand in the place of a result, so the search is repeated without it.
    for _ in range(2 * len(inputs) + 1):
        results = [await _unless_copy(vendor, find, inputs) for find in finds]
        if all(results):
            break
        own += [find.source for find, result in zip(finds, results, strict=True) if not result]
        finds = await search()
    return list(filter(None, results))


async def _unless_copy(vendor: Vendor, find: salvage.Find, inputs: list[bytes]) -> salvage.Find | None:
    """A link that gives no picture yet is judged when it is downloaded."""
    if isinstance(find.source, str):
        with anyio.move_on_after(_LOOK_SECONDS), suppress(NetworkError, Forbidden):
            answer = await vendor.account.download(find.source)
            if answer.status == 200 and await spool.in_reader(partial(wholeness.is_whole, answer.body)):
                find = find._replace(source=answer.body)
    return None if isinstance(find.source, bytes) and await echoes.is_copy(find.source, inputs) else find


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

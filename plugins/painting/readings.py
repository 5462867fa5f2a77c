"""Step 3: record what the vendor said, before anything else is done about it."""

import asyncio
import base64
import binascii
import re
import time
from contextlib import suppress
from decimal import Decimal
from urllib.parse import unquote_to_bytes

import httpx

from paintonce.plugins import Fail, StoredFile
from paintonce.plugins.painting import advice, images
from paintonce.plugins.painting.painter import Painter
from paintonce.plugins.painting.records import Image, Purchase, Result
from paintonce.plugins.transport import BadRequest, Done, Failed, NoImage, Task, TaskFailed

REFUSALS = "REPEATED_REFUSALS"
UNCONFIRMED = "REPEATED_UNCONFIRMED"
_LARGE_REPLY_BYTES = 256 << 10
_LONGEST_LINK = 8192


async def read_reply(painter: Painter, purchase: Purchase, response: httpx.Response) -> None:
    """Read a 2xx answer to the submit. Unless it yields a task or images, it is kept and the job fails."""
    transport, order = painter.account.transport, painter.order
    cause = "the reply could not be read"
    try:
        if len(response.content) > _LARGE_REPLY_BYTES:
            reading = await asyncio.to_thread(transport.read_submit, response, order)
        else:
            reading = transport.read_submit(response, order)
    except Exception as error:
        painter.context.log.warning("reply_unreadable", cause=painter.account.scrub(repr(error))[:200])
        reading, cause = None, f"{cause}: {painter.account.scrub(transport.error(response))}"
    if isinstance(reading, Task):
        return await record_task(painter, purchase, reading)
    if isinstance(reading, Done) and await record_done(painter, purchase, reading):
        return None
    kept = await painter.host.files.put(response.content, "reply", patient=True)
    purchase.reply = kept.name
    if reading:
        raise await record_failure(painter, purchase, reading, [kept])
    await painter.save(purchase, [kept])
    raise await unconfirmed(painter, cause, kept=True)


async def record_task(painter: Painter, purchase: Purchase, task: Task) -> None:
    purchase.task, purchase.cost = Task(str(task.id), task.data), task.cost
    purchase.billed = "no" if purchase.quote.free else "yes"
    await painter.save(purchase)
    painter.went_well(UNCONFIRMED)


async def record_done(painter: Painter, purchase: Purchase, done: Done) -> bool:
    """Store inline images and note links. False if there is neither."""
    results, files = [], []
    for position, picture in enumerate(done.pictures):
        result = Result(flagged=picture.flagged, seed=picture.seed)
        source = picture.source
        if position < len(purchase.results) and purchase.results[position].image:
            result = purchase.results[position]
        elif isinstance(source, str) and source.startswith(("https://", "http://")):
            result.link = source
        elif stored := await store(painter, await asyncio.to_thread(_inline, source)):
            result.image, file = stored
            files.append(file)
        elif isinstance(source, str) and _may_be_link(source):
            result.link = source
        else:
            continue
        results.append(result)
    if not results:
        return False
    purchase.results, purchase.note = results, painter.account.scrub(done.note)
    purchase.seconds = purchase.seconds or round(max(time.time() - purchase.sent_at, 0), 3)
    purchase.cost = done.cost or purchase.cost
    if done.billed_count is not None:
        purchase.share = Decimal(done.billed_count) / painter.order.n
    purchase.billed = "no" if purchase.quote.free else "yes"
    await painter.save(purchase, files)
    painter.went_well(UNCONFIRMED, f"{REFUSALS} {painter.order.model.name}")
    return True


async def record_failure(
    painter: Painter, purchase: Purchase, reading: Failed | Done, files: list[StoredFile]
) -> Fail:
    if isinstance(reading, Done):
        reading = Failed(
            NoImage(reading.note or "the reply holds nothing that is an image"),
            "maybe",
        )
    # An accepted task stays billed unless its vendor says that this failure is free.
    if not purchase.quote.free and (reading.billed == "no" or not purchase.task):
        purchase.billed = reading.billed
    await painter.save(purchase, files)
    return await refused(painter, reading, key_changed=purchase.origin.key != painter.account.fingerprint)


async def refused(painter: Painter, reading: Failed, *, key_changed: bool = False) -> Fail:
    words = painter.account.scrub(reading.error)
    # Moderation is about one prompt. A refusal that keeps coming back is about them all.
    if isinstance(reading.error, BadRequest | TaskFailed) and painter.context.input.buy:
        topic = f"{REFUSALS} {painter.order.model.name}"
        await painter.went_badly(topic, advice.gist(words), words, of_batch=True)
    return advice.verdict(
        painter.id, painter.painting.provider, reading.error, words, key_changed=key_changed
    )


async def unconfirmed(painter: Painter, cause: str, *, kept: bool = False, our_fault: bool = False) -> Fail:
    if not our_fault and painter.context.input.buy:
        await painter.went_badly(
            UNCONFIRMED, "", f"no clear answer to a paid request ({cause}).", of_batch=False
        )
    return advice.unconfirmed(
        painter.id, painter.painting.provider, cause, has_tasks=painter.order.model.task, kept=kept
    )


async def store(painter: Painter, data: bytes) -> tuple[Image, StoredFile] | None:
    """Put the bytes in the store, untouched, if they are an image."""
    if not (kind := images.identify(data)):
        return None
    file = await painter.host.files.put(data, kind[0], patient=True)
    return Image(file.name, kind[1], images.measure(data)), file


def _inline(source: str | bytes) -> bytes:
    if isinstance(source, bytes):
        return source
    if source.startswith("data:"):
        head, _, source = source.partition(",")
        if "base64" not in head:
            return unquote_to_bytes(source)
    with suppress(binascii.Error, ValueError):
        # Takes both alphabets, line breaks and missing padding.
        return base64.urlsafe_b64decode(source + "==")
    return b""


def _may_be_link(source: str) -> bool:
    return (
        len(source) < _LONGEST_LINK
        and not source.startswith("data:")
        and bool(re.search(r"^/|[.:?]", source))
    )

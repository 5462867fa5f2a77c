"""Step 3: record what the vendor said, before anything else is done about it."""

import asyncio
import base64
import binascii
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from urllib.parse import unquote_to_bytes

import httpx

from paintonce.plugins import Fail, StoredFile
from paintonce.plugins.painting import advice, images, streaks
from paintonce.plugins.painting.records import Image, Purchase, Result
from paintonce.plugins.painting.work.painter import Painter
from paintonce.plugins.transport import BadRequest, Done, Failed, Lost, NoImage, Task, TaskFailed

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
        await record_task(painter, purchase, reading)
        return
    if isinstance(reading, Done) and await record_done(painter, purchase, reading):
        return
    kept = await painter.host.files.put(response.content, "reply", patient=True)
    purchase.reply = kept.name
    if reading:
        raise await record_failure(painter, purchase, reading, [kept])
    await painter.save(purchase, [kept])
    raise await unconfirmed(painter, cause, kept=True)


async def record_task(painter: Painter, purchase: Purchase, task: Task) -> None:
    # Transports pass on what vendors say, and a value of the wrong type would make the record unreadable.
    data = {name: value for name, value in task.data.items() if isinstance(value, str)}
    purchase.task, purchase.cost = Task(str(task.id), data), task.cost
    purchase.billed = "no" if purchase.quote.free else "yes"
    await painter.save(purchase)
    painter.went_well("submit")


async def record_done(painter: Painter, purchase: Purchase, done: Done) -> bool:
    """Store inline images and note links. False if there is neither."""
    results, files = [], []
    for position, picture in enumerate(done.pictures):
        result = Result(flagged=bool(picture.flagged), seed=_whole_number(picture.seed))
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
    if billed_count := _whole_number(done.billed_count):
        purchase.share = Decimal(billed_count) / painter.order.n
    purchase.billed = "no" if purchase.quote.free else "yes"
    await painter.save(purchase, files)
    painter.went_well("submit", "poll", "verdict")
    return True


async def record_failure(
    painter: Painter, purchase: Purchase, reading: Failed | Done, files: Sequence[StoredFile] = ()
) -> Fail:
    if isinstance(reading, Done):
        reading = Failed(NoImage(reading.note or "the reply holds nothing that is an image"), "maybe")
    # An accepted task stays billed unless its vendor says that this failure is free.
    if not (purchase.quote.free or purchase.attached) and (reading.billed == "no" or not purchase.task):
        purchase.billed = reading.billed
    await painter.save(purchase, files)
    key_changed = purchase.origin.key != painter.account.fingerprint
    return await refused(painter, Failed(reading.error, purchase.billed), key_changed=key_changed)


async def refused(painter: Painter, reading: Failed, *, key_changed: bool = False) -> Fail:
    words = painter.account.scrub(reading.error)
    if isinstance(reading.error, BadRequest | TaskFailed):
        await painter.went_badly(streaks.REFUSALS, words, advice.gist(words))
    if reading.billed != "no":
        await painter.went_badly(streaks.PAID_FOR_NOTHING, words, reading.error.code)
    hint = ""
    if isinstance(reading.error, BadRequest):
        hint = painter.provider.unlisted_note(painter.painting.spec.model)
    elif isinstance(reading.error, Lost) and key_changed:
        hint = "The key has changed since it was bought: put the earlier one back."
    return advice.verdict(painter.id, painter.painting.provider, reading.error, words, hint)


async def unconfirmed(painter: Painter, cause: str, *, kept: bool = False, our_fault: bool = False) -> Fail:
    if not our_fault:
        await painter.went_badly(streaks.UNCONFIRMED, f"no clear answer to a paid request ({cause}).")
    name, has_tasks = painter.painting.provider, painter.order.model.task
    return advice.unconfirmed(painter.id, name, cause, has_tasks=has_tasks, kept=kept)


async def store(painter: Painter, data: bytes) -> tuple[Image, StoredFile] | None:
    """Put the bytes in the store, untouched, if they are an image."""
    if not (kind := images.identify(data)):
        return None
    extension, media_type = kind
    painter.report("saving the result")
    file = await painter.host.files.put(data, extension, patient=True)
    return Image(file.name, media_type, images.measure(data)), file


def _whole_number(value: object) -> int | None:
    return int(str(value)) if re.fullmatch(r"[0-9]{1,19}", str(value)) else None


def _inline(source: object) -> bytes:
    if not isinstance(source, str):
        return source if isinstance(source, bytes) else b""
    if source.startswith("data:"):
        head, _, source = source.partition(",")
        if "base64" not in head:
            return unquote_to_bytes(source)
    with suppress(binascii.Error, ValueError):
        # Takes both alphabets, line breaks and missing padding.
        return base64.urlsafe_b64decode(source + "==")
    return b""


def _may_be_link(source: str) -> bool:
    if len(source) >= _LONGEST_LINK or source.startswith("data:"):
        return False
    return bool(re.search(r"^/|[.:?]", source))

"""Record what the vendor said, before anything else is done about it."""

import base64
import binascii
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from functools import partial
from pathlib import Path
from urllib.parse import unquote_to_bytes

import anyio
import httpx
from msgspec.structs import replace

from paintonce.plugins import Fail, Files, StoredFile
from paintonce.plugins.painting.providers import spool
from paintonce.plugins.painting.providers.accounts import Vendor
from paintonce.plugins.painting.purchases import failures
from paintonce.plugins.painting.purchases.records import Purchase, Result
from paintonce.plugins.painting.purchases.stages import Stage
from paintonce.plugins.painting.purchases.store import PurchaseStore
from paintonce.plugins.painting.requests import images
from paintonce.plugins.painting.requests.spec import Image
from paintonce.plugins.transport import Done, Failed, Lost, NoImage, Task

_LARGE_REPLY_BYTES = 256 << 10
_LONGEST_LINK = 8192


async def read_reply(
    purchases: PurchaseStore, vendor: Vendor, purchase: Purchase, response: httpx.Response
) -> Purchase:
    """Read a 2xx answer to the submit. Unless it yields a task or images, it is kept for another reading."""
    transport, order = vendor.account.transport, vendor.order
    try:
        if len(response.content) > _LARGE_REPLY_BYTES:
            reading = await spool.in_reader(partial(transport.read_submit, response, order))
        else:
            reading = transport.read_submit(response, order)
    except Exception:
        reading = None
    if isinstance(reading, Task):
        return await record_task(purchases, purchase, reading)
    if isinstance(reading, Done) and (done := await record_done(purchases, vendor, purchase, reading)):
        return done
    kept = await purchases.files.name(response.content, "reply")
    note = f"the reply could not be read, and was kept: {vendor.account.scrub(transport.error(response))}"
    submission = replace(purchase.submission, reply=kept.name)
    purchase = await purchases.save_files(
        purchase, {kept: response.content}, submission=submission, note=note
    )
    if reading and purchase.stage is Stage.INTENDED:
        raise await record_failure(purchases, vendor, purchase, reading)
    return purchase


async def find(
    purchases: PurchaseStore, vendor: Vendor, purchase: Purchase, delays: Sequence[float], *, reread: bool
) -> Purchase:
    """After a submit with no usable answer: read the kept reply again, then ask the vendor for the task."""
    transport, submission = vendor.account.transport, purchase.submission
    if reread and submission.reply and (kept := purchases.files.path(submission.reply)).exists():
        purchase = await _reread(purchases, vendor, purchase, kept)
        if purchase.stage is not Stage.INTENDED:
            return purchase
    if not transport.can_find(vendor.order):
        return await purchases.save(purchase, stage=Stage.LOST)
    for delay in delays:
        await anyio.sleep(delay)
        with suppress(Exception):
            if task := await transport.find(vendor.order, submission.sent_at):
                return await record_task(purchases, purchase, task)
    raise failures.unconfirmed(vendor.name, purchase.note)


async def _reread(purchases: PurchaseStore, vendor: Vendor, purchase: Purchase, kept: Path) -> Purchase:
    with spool.holding():
        request = httpx.Request("POST", vendor.account.base_url)
        response = httpx.Response(200, content=await vendor.account.spool.load(kept), request=request)
        return await read_reply(purchases, vendor, purchase, response)


async def record_task(purchases: PurchaseStore, purchase: Purchase, task: Task) -> Purchase:
    # Transports pass on what vendors say, and a value of the wrong type would make the record unreadable.
    data = {name: value for name, value in task.data.items() if isinstance(value, str)}
    submission = replace(purchase.submission, task=Task(str(task.id), data))
    return await purchases.save(
        purchase,
        stage=Stage.ACCEPTED,
        submission=submission,
        cost=task.cost,
        billed=purchase.billed_if_taken,
        note="",
    )


async def record_done(
    purchases: PurchaseStore, vendor: Vendor, purchase: Purchase, done: Done
) -> Purchase | None:
    """Store inline images and note links. None if there is neither."""
    results, inline = [], {}
    for position, picture in enumerate(done.pictures):
        result = Result(flagged=bool(picture.flagged), seed=_whole_number(picture.seed))
        source = picture.source
        if position < len(purchase.results) and purchase.results[position].image:
            results.append(purchase.results[position])
        elif isinstance(source, str) and source.startswith(("https://", "http://")):
            results.append(replace(result, link=source))
        elif named := await name_image(
            purchases.files, data := await spool.in_reader(partial(_inline, source))
        ):
            image, file = named
            results.append(replace(result, image=image))
            inline[file] = data
        elif isinstance(source, str) and _may_be_link(source):
            results.append(replace(result, link=source))
    if not results:
        return None
    billed_count = _whole_number(done.billed_count)
    return await purchases.save_results(
        purchase,
        results,
        inline,
        note=vendor.account.scrub(done.note),
        seconds=purchase.seconds or round(max(time.time() - purchase.submission.sent_at, 0), 3),
        cost=done.cost or purchase.cost,
        share=Decimal(billed_count) / vendor.order.n if billed_count else purchase.share,
    )


async def record_failure(
    purchases: PurchaseStore, vendor: Vendor, purchase: Purchase, reading: Failed | Done
) -> Fail:
    if isinstance(reading, Done):
        reading = Failed(
            NoImage(reading.note or "the reply holds nothing that is an image"), "maybe", reading.cost
        )
    error, submission = reading.error, purchase.submission
    if submission.attached:
        # The id may have been wrong, and the real task may still be found.
        await purchases.save(
            purchase, stage=Stage.INTENDED, submission=replace(submission, task=None, attached=False)
        )
        return Fail(Lost.code, f"The task that was attached gave no picture: {vendor.account.scrub(error)}")
    # An accepted task stays billed unless its vendor says that this failure is free.
    trusted = not purchase.quote.free and (reading.billed == "no" or not submission.task)
    stage = purchase.stage if failures.lookup(error.code).fetchable else Stage.FAILED
    billed = reading.billed if trusted else purchase.billed
    cost = reading.cost or purchase.cost
    await purchases.save(purchase, stage=stage, billed=billed, cost=cost, note=vendor.account.scrub(error))
    return failures.verdict(vendor, error, key_changed=submission.origin != vendor.origin)


async def name_image(files: Files, data: bytes) -> tuple[Image, StoredFile] | None:
    """What the bytes will be in the store, if they are an image."""
    if not (kind := images.identify(data)):
        return None
    extension, media_type = kind
    file = await files.name(data, extension)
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
        if "-" not in source and "_" not in source:
            return binascii.a2b_base64(source)  # the usual form, read without a copy
    with suppress(binascii.Error, ValueError):
        # Takes both alphabets, line breaks and missing padding.
        return base64.urlsafe_b64decode(source + "==")
    return b""


def _may_be_link(source: str) -> bool:
    if len(source) >= _LONGEST_LINK or source.startswith("data:"):
        return False
    return bool(re.search(r"^/|[.:?]", source))

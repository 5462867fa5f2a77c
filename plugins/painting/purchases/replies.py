"""Record what the vendor said, before anything else is done about it."""

import re
import time
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from functools import partial
from pathlib import Path

import anyio
import httpx
from msgspec.structs import replace

from paintonce.plugins import Fail, Files, StoredFile
from paintonce.plugins.painting.providers import spool
from paintonce.plugins.painting.providers.accounts import Vendor
from paintonce.plugins.painting.purchases import empty_replies, failures, pictures
from paintonce.plugins.painting.purchases.pictures import Found
from paintonce.plugins.painting.purchases.records import Purchase, Result
from paintonce.plugins.painting.purchases.stages import Stage
from paintonce.plugins.painting.purchases.store import PurchaseStore
from paintonce.plugins.painting.requests import images
from paintonce.plugins.painting.requests.spec import Image
from paintonce.plugins.transport import Blocked, Done, Failed, Lost, Task, TaskFailed, VendorError


async def read_reply(
    purchases: PurchaseStore, vendor: Vendor, purchase: Purchase, response: httpx.Response
) -> Purchase:
    """Read a 2xx answer to the submit. If it is a refusal that cost nothing, that is raised like any other."""
    try:
        return await _read(purchases, vendor, purchase, response)
    except VendorError:
        await purchases.withdraw(purchase)
        raise


async def read_error(
    purchases: PurchaseStore, vendor: Vendor, purchase: Purchase, response: httpx.Response, error: VendorError
) -> Purchase | None:
    """Look for a picture in an answer that is not 2xx. None if it has no sign of one, and is only that error."""
    found = await pictures.from_error(purchases.files, vendor, response, error)
    if found.done.pictures:
        return await record_done(purchases, vendor, purchase, found)
    if empty_replies.shows_work(response, error, vendor.order):
        note = vendor.account.scrub(f"the reply has traces of a picture, and was kept: {error}")
        return await purchases.save(await _keep(purchases, purchase, response.content), note=note)
    return None


async def _keep(purchases: PurchaseStore, purchase: Purchase, body: bytes) -> Purchase:
    kept = await purchases.files.name(body, "reply")
    submission = replace(purchase.submission, reply=kept.name)
    return await purchases.save_files(purchase, {kept: body}, submission=submission)


async def _read(
    purchases: PurchaseStore, vendor: Vendor, purchase: Purchase, response: httpx.Response
) -> Purchase:
    transport, body = vendor.account.transport, response.content

    def read() -> Task | Done | Failed:
        reading = transport.read_submit(response, vendor.order)
        return pictures.decoded(reading) if isinstance(reading, Done) else reading

    reading = None
    with suppress(Exception):
        reading = await spool.in_reader(read, len(body))
    if isinstance(reading, Task):
        if reading.id:
            return await record_task(purchases, purchase, reading)
        reading = None  # relays leave the field empty beside an error or a picture
    found = await pictures.from_transport(reading)
    if found.is_complete:
        return await record_done(purchases, vendor, purchase, found)

    # Anything unusual is kept first, for another reading.
    purchase = await _keep(purchases, purchase, body)
    if purchase.stage is not Stage.INTENDED:
        return purchase
    found = await pictures.with_guess(purchases.files, vendor, reading, found, response)
    if found.done.pictures:
        return await record_done(purchases, vendor, purchase, found)
    failed = found.failure if isinstance(reading, Done) else reading
    meaning = await spool.in_reader(partial(empty_replies.interpret, transport, response, failed), len(body))
    if meaning.refusal:
        raise meaning.refusal
    if meaning.failed:
        raise await record_failure(purchases, vendor, purchase, meaning.failed)
    note = vendor.account.scrub(meaning.words)
    return await purchases.save(purchase, note=note, unknown_shape=meaning.unknown_shape)


def unread_reply(purchases: PurchaseStore, purchase: Purchase) -> Path:
    """Where a large reply waits for its turn. It is in the store, whose sweep removes one that a crash has left."""
    return purchases.files.path(f"{purchase.submission.token}.reply")


async def find(
    purchases: PurchaseStore, vendor: Vendor, purchase: Purchase, delays: Sequence[float], *, reread: bool
) -> Purchase:
    """After a submit with no usable answer: read the kept reply again, then ask the vendor for the task."""
    transport, submission = vendor.account.transport, purchase.submission
    kept = purchases.files.path(submission.reply) if submission.reply else unread_reply(purchases, purchase)
    if (reread or not submission.reply) and kept.exists():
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
    raise failures.unconfirmed(vendor.name, purchase.note, free=purchase.quote.free)


async def _reread(purchases: PurchaseStore, vendor: Vendor, purchase: Purchase, kept: Path) -> Purchase:
    with spool.holding():
        request = httpx.Request("POST", vendor.account.base_url)
        body = vendor.account.masked(await vendor.account.spool.load(kept))
        response = httpx.Response(200, content=body, request=request)
        try:
            return await _read(purchases, vendor, purchase, response)
        except VendorError as refusal:
            # This job may be one that never buys, so it ends here.
            error = refusal if isinstance(refusal, Blocked) else TaskFailed(str(refusal))
            raise await record_failure(purchases, vendor, purchase, Failed(error, "no")) from None


async def record_task(purchases: PurchaseStore, purchase: Purchase, task: Task) -> Purchase:
    # Transports pass on what vendors say, and a value of the wrong type would make the record unreadable.
    data = {name: value for name, value in task.data.items() if isinstance(value, str)}
    submission = replace(purchase.submission, task=Task(str(task.id), data))
    return await purchases.save(
        purchase,
        stage=Stage.ACCEPTED,
        submission=submission,
        cost=task.cost,
        # A batch at the vendor is billed only for the lines that run.
        billed=purchase.billed if submission.upload else purchase.billed_if_taken,
        note="",
    )


async def record_done(purchases: PurchaseStore, vendor: Vendor, purchase: Purchase, found: Found) -> Purchase:
    """Store inline images and note links."""
    done, results, inline = found.done, [], {}
    for position, picture in enumerate(done.pictures):
        result = Result(flagged=bool(picture.flagged), seed=_whole_number(picture.seed))
        if position < len(purchase.results) and purchase.results[position].image:
            results.append(purchase.results[position])
        elif isinstance(picture.source, str):
            results.append(replace(result, link=picture.source))
        else:
            image, file = await name_image(purchases.files, picture.source)
            results.append(replace(result, image=image))
            inline[file] = picture.source
    billed_count = _whole_number(done.billed_count)
    return await purchases.save_results(
        purchase,
        results,
        inline,
        note=vendor.account.scrub(done.note),
        guess=vendor.account.scrub(found.guess),
        failure=None,
        seconds=purchase.seconds or round(max(time.time() - purchase.submission.sent_at, 0), 3),
        cost=done.cost or purchase.cost,
        share=Decimal(billed_count) / vendor.order.n if billed_count else purchase.share,
    )


async def record_failure(
    purchases: PurchaseStore, vendor: Vendor, purchase: Purchase, reading: Failed
) -> Fail:
    error, submission = reading.error, purchase.submission
    if submission.attached:
        # The id may have been wrong, and the real task may still be found.
        await purchases.save(
            purchase, stage=Stage.INTENDED, submission=replace(submission, task=None, attached=False)
        )
        return Fail(Lost.code, f"The task that was attached gave no picture: {vendor.account.scrub(error)}")
    # An accepted task stays billed unless its vendor says that this failure is free.
    trusted = not purchase.quote.free and (reading.billed == "no" or not submission.task)
    verdict = failures.verdict(vendor, error, key_changed=submission.origin != vendor.origin)
    stage, failure = (
        (purchase.stage, None) if failures.lookup(error.code).fetchable else (Stage.FAILED, verdict.problem)
    )
    billed = reading.billed if trusted else purchase.billed
    cost = reading.cost or purchase.cost
    await purchases.save(
        purchase, stage=stage, failure=failure, billed=billed, cost=cost, note=vendor.account.scrub(error)
    )
    return verdict


async def name_image(files: Files, data: bytes) -> tuple[Image, StoredFile]:
    """What a whole image will be in the store."""
    kind = images.identify(data)
    assert kind
    extension, media_type = kind
    file = await files.name(data, extension)
    return Image(file.name, media_type, images.measure(data)), file


def _whole_number(value: object) -> int | None:
    return int(str(value)) if re.fullmatch(r"[0-9]{1,19}", str(value)) else None

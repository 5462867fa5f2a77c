"""Fetch a purchase's links into the store."""

import itertools
import time
from functools import partial
from typing import Any

import anyio
from msgspec.structs import replace

from paintonce.plugins import Fail, JobContext
from paintonce.plugins.painting.providers import spool
from paintonce.plugins.painting.providers.accounts import Vendor
from paintonce.plugins.painting.providers.network import Forbidden, NetworkError, OverLimit, Untrusted
from paintonce.plugins.painting.purchases import echoes, replies, wholeness
from paintonce.plugins.painting.purchases.pictures import Found
from paintonce.plugins.painting.purchases.poll import look
from paintonce.plugins.painting.purchases.records import Purchase, Result
from paintonce.plugins.painting.purchases.stages import Stage
from paintonce.plugins.painting.purchases.store import PurchaseStore
from paintonce.plugins.painting.requests import images
from paintonce.plugins.transport import Expired, Task
from paintonce.plugins.transport.words import excerpt

_MOST_REFUSALS = 5
_NEW_LINK_SECONDS = 30  # a file host can lag behind the vendor, and a link this young has not expired


class _Refused(Exception):
    """The file host answered, and not with the image."""


class _Gone(_Refused):
    """The link has expired, or is not there yet."""


async def download(
    purchases: PurchaseStore, context: JobContext[Any], vendor: Vendor, purchase: Purchase, seconds: float
) -> Purchase:
    """Return once every image is in the store. Failures are repeated for up to `seconds`, and twice at least."""
    deadline, refusals, task = time.monotonic() + seconds, 0, purchase.submission.task
    ready_at = purchase.submission.sent_at + (purchase.seconds or 0)
    for tries in itertools.count():
        context.report_progress(None, "downloading")
        purchase, error = await _download_missing(purchases, vendor, purchase)
        if purchase.stage is not Stage.READY:
            return purchase
        refusals += not isinstance(error, NetworkError)
        is_early = isinstance(error, _Gone) and abs(time.time() - ready_at) < _NEW_LINK_SECONDS
        hopeless = isinstance(error, Forbidden | Untrusted) or (refusals >= _MOST_REFUSALS and not is_early)
        if hopeless or (tries and time.monotonic() > deadline):
            break
        said = f"a download failed, and will be repeated: {vendor.account.scrub(error or 'it has no link')}"
        context.report_progress(None, said, trouble=True)
        if isinstance(error, NetworkError):
            vendor.traffic.outages.unreachable(vendor.account.scrub(error))
        # Some vendors sign a fresh link at every poll.
        if task and (refusals or tries % 4 == 3 or not seconds):
            purchase = await _renew_links(purchases, context, vendor, purchase, task)
        await anyio.sleep(min(0.1 * 2 ** min(tries, 12), 3 if is_early else 15))
    if error is None:
        await purchases.save(purchase, stage=Stage.LOST)
    raise _failure(vendor, error)


async def _renew_links(
    purchases: PurchaseStore, context: JobContext[Any], vendor: Vendor, purchase: Purchase, task: Task
) -> Purchase:
    with spool.holding():
        found = await look(purchases, context, vendor, task)
        if isinstance(found, Found) and not found.cut:
            return await replies.record_done(purchases, vendor, purchase, found)
    return purchase


async def _download_missing(
    purchases: PurchaseStore, vendor: Vendor, purchase: Purchase
) -> tuple[Purchase, Exception | None]:
    """Also gives the error that is most likely to pass, if there was any."""
    errors: list[Exception] = []
    for position, result in enumerate(purchase.results):
        if purchase.stage is not Stage.READY or result.image or not result.link:
            continue
        try:
            async with vendor.traffic.downloads:
                with spool.holding():
                    purchase = await _download_one(purchases, vendor, purchase, position, result.link)
        except (NetworkError, Forbidden, _Refused) as error:
            if result.flagged:
                purchase = await purchases.save_results(purchase, _amended(purchase, position, link=None), {})
            else:
                # Its traceback would keep the bytes in memory until the next try.
                errors.append(error.with_traceback(None))
    return purchase, max(errors, key=lambda error: isinstance(error, NetworkError), default=None)


async def _download_one(
    purchases: PurchaseStore, vendor: Vendor, purchase: Purchase, position: int, link: str
) -> Purchase:
    data = await _fetch(vendor, link)
    vendor.traffic.outages.answered()
    if purchase.guess and await echoes.is_copy(data, await echoes.inputs(purchases.files, vendor)):
        raise _Refused("the link leads to a copy of the input image")
    image, file = await replies.name_image(purchases.files, data)
    return await purchases.save_results(purchase, _amended(purchase, position, image=image), {file: data})


def _amended(purchase: Purchase, position: int, **changes: Any) -> list[Result]:
    results = list(purchase.results)
    results[position] = replace(results[position], **changes)
    return results


async def _fetch(vendor: Vendor, link: str) -> bytes:
    try:
        status, _, _, data = answer = await vendor.account.download(link)
    except OverLimit as error:
        raise _Refused(str(error)) from None
    if status >= 500 or status in (408, 409, 425, 429):
        raise NetworkError(f"the file host answered HTTP {status}")
    if status != 200:
        raise (_Gone if status in (403, 404, 410) else _Refused)(f"the file host answered HTTP {status}")
    if not images.identify(data):
        raise _Refused(
            f"the file host sent something that is not an image: {excerpt(data) or 'an empty body'}"
        )
    if not await spool.in_reader(partial(wholeness.is_whole, data), len(data)):
        raise (_Refused if answer.is_framed else NetworkError)("the image was cut short")
    return data


def _failure(vendor: Vendor, error: Exception | None) -> Fail:
    if error is None:
        said = "The picture was made, but the store has no whole copy, and there is no link to fetch it from."
        return Fail("PICTURE_MISSING", said)
    words = vendor.account.scrub(error)
    if isinstance(error, Forbidden):
        return Fail("LINK_REFUSED", f"The picture was made, but its link was not followed because {words}.")
    if isinstance(error, _Gone):
        return Fail(Expired.code, f"The picture was made, but its link has expired: {words}.")
    return Fail("DOWNLOAD_FAILED", f"The picture was made, but cannot be downloaded: {words}.")

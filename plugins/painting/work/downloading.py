"""Step 5: fetch a purchase's links into the store."""

import asyncio
import itertools
import time
from contextlib import ExitStack

import anyio

from paintonce.plugins import Fail, StoredFile
from paintonce.plugins.painting import advice, images, streaks
from paintonce.plugins.painting.records import Purchase, Result
from paintonce.plugins.painting.vendors.network import Forbidden, NetworkError, OverLimit
from paintonce.plugins.painting.work import polling, readings
from paintonce.plugins.painting.work.painter import Painter
from paintonce.plugins.transport import Done, Expired

_MOST_REFUSALS = 5


class _Refused(Exception):
    """The file host answered, and asking again for the same link will not help."""

    def __init__(self, message: str, *, expired: bool = False) -> None:
        super().__init__(message)
        self.expired = expired


async def download_all(painter: Painter, purchase: Purchase, first_look: ExitStack, *, patient: bool) -> None:
    patience = painter.account.transport.task_lifetime if patient else painter.account.timeout
    deadline = time.monotonic() + patience
    longest_delay = 300 if patient else 15
    refusals = 0
    for tries in itertools.count():
        errors = await _download_missing(painter, purchase)
        if not errors:
            painter.went_well("download")
            return
        first_look.close()
        if passing := [error for error in errors if isinstance(error, NetworkError)]:
            error: Exception = passing[0]
        else:
            error = errors[0]
            refusals += 1
        if refusals >= _MOST_REFUSALS or time.monotonic() > deadline or isinstance(error, Forbidden):
            failure = _failure(painter, error)
            await painter.went_badly(streaks.DOWNLOADS, failure.problem.message)
            raise failure
        painter.report_trouble(f"a download failed, and will be repeated: {painter.account.scrub(error)}")
        # Some vendors sign a fresh link at every poll.
        if purchase.task and (refusals or tries % 4 == 3):
            reading = await polling.poll(painter, purchase, purchase.task)
            if isinstance(reading, Done):
                await readings.record_done(painter, purchase, reading)
        await anyio.sleep(min(0.1 * 2 ** min(tries, 12), longest_delay))


async def _download_missing(painter: Painter, purchase: Purchase) -> list[Exception]:
    errors: list[Exception] = []
    for result in purchase.results:
        if result.image:
            continue
        try:
            file = await _download(painter, result)
        except (NetworkError, Forbidden, _Refused) as error:
            # A flagged image is not wanted enough to fail the job for.
            if not result.flagged:
                errors.append(error)
        else:
            await painter.save(purchase, [file])
    return errors


async def _download(painter: Painter, result: Result) -> StoredFile:
    painter.report("downloading")
    async with painter.provider.downloads:
        try:
            status, headers, _, data = await painter.account.download(result.link or "")
        except OverLimit as error:
            raise _Refused(str(error)) from None
        if status >= 500 or status in (408, 409, 425, 429):
            raise NetworkError(f"the file host answered HTTP {status}")
        if status != 200:
            raise _Refused(f"the file host answered HTTP {status}", expired=status in (403, 404, 410))
        framed = "content-length" in headers or "transfer-encoding" in headers
        if not framed and await asyncio.to_thread(images.is_cut_short, data):
            raise NetworkError("the image was cut short")
        if not (stored := await readings.store(painter, data)):
            raise _Refused(f"the file host sent something that is not an image: {data[:60]!r}")
    result.image, file = stored
    result.link = None
    return file


def _failure(painter: Painter, error: Exception) -> Fail:
    words = painter.account.scrub(error)
    if isinstance(error, Forbidden):
        said = f"The picture was made, but its link was not followed because {words}"
        remedy = (
            "If you trust it, as behind a VPN or proxy with made-up addresses, set allow_private_results = true "
            f"under [providers.{painter.provider_name}] in the config."
        )
        return advice.recoverable(painter.id, "LINK_REFUSED", said, remedy)
    if isinstance(error, _Refused) and error.expired:
        said = f"The picture was made and paid for, but its link has expired: {words}."
        return Fail(Expired.code, said, advice.either(painter.id))
    said = f"The picture was made, but cannot be downloaded: {words}"
    return advice.recoverable(painter.id, "DOWNLOAD_FAILED", said)

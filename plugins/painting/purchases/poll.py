"""Poll a task until the vendor has its result, or cancel it there. A failed poll never fails the task."""

import time
from contextlib import suppress
from typing import Any

from paintonce.plugins import BadInput, Fail, JobContext
from paintonce.plugins.painting.providers import spool
from paintonce.plugins.painting.providers.accounts import Vendor
from paintonce.plugins.painting.providers.network import NetworkError
from paintonce.plugins.painting.purchases import pictures, records, replies
from paintonce.plugins.painting.purchases.pictures import Found
from paintonce.plugins.painting.purchases.records import Purchase
from paintonce.plugins.painting.purchases.stages import Stage
from paintonce.plugins.painting.purchases.store import PurchaseStore
from paintonce.plugins.painting.requests.paintings import Painting
from paintonce.plugins.painting.services import Services
from paintonce.plugins.transport import Busy, Done, Failed, Lost, Running, Task

AGREEING_POLLS = 3  # a new task can be unknown for a moment, and one poll can be wrong


class Overdue(Exception):
    def __init__(self, vendor: Vendor, purchase: Purchase, task: Task, reading: Running | None) -> None:
        words = vendor.account.scrub(reading.detail) if reading else ""
        state = "is still not ready" if reading else "cannot be polled"
        super().__init__(f"task {task.id} {state}{f' ({words})' if words else ''}")
        self.vendor, self.purchase, self.answered = vendor, purchase, reading is not None


async def poll(
    services: Services, context: JobContext[Any], vendor: Vendor, purchase: Purchase, seconds: float, *, resumed: bool
) -> Purchase:  # fmt: skip
    """Return once the result's links or images are on disk. Raises `Overdue` after `seconds`."""
    purchases, submission, order = services.purchases, purchase.submission, vendor.order
    assert submission.task
    # By the monotonic clock, which neither a suspend nor a change of the time advances.
    deadline, doubts = time.monotonic() + seconds, 0
    age = max(time.time() - submission.sent_at, 1) if resumed else 0
    context.report_progress(None, f"{vendor.name} is painting")
    watch = vendor.traffic.schedules[order.model.name, order.size, order.n].watch(age)
    while True:
        await watch.due()
        with spool.holding():
            reading = await look(purchases, context, vendor, submission.task)
            doubts = doubts + 1 if _is_doubtful(reading) else 0
            believed = not 0 < doubts < AGREEING_POLLS
            if isinstance(reading, Found) and believed:
                if not reading.done.pictures:
                    raise Fail(
                        "DOWNLOAD_FAILED", f"The picture was made, but {vendor.name} sends it cut short."
                    )
                watch.done()
                return await replies.record_done(purchases, vendor, purchase, reading)
        if isinstance(reading, Failed) and believed:
            raise await replies.record_failure(purchases, vendor, purchase, reading)
        if isinstance(reading, Running):
            watch.running()
        else:
            watch.failed()
            # The user may have replaced a key that no longer works.
            with suppress(BadInput):
                vendor = services.accounts.reopen(vendor.painting, submission.origin, submission.token)
        # Only ever just after a poll, so that no verdict rests on the clock alone.
        if not isinstance(reading, Found | Failed) and time.monotonic() >= deadline:
            raise Overdue(vendor, purchase, submission.task, reading)
        del reading  # its pictures must not stay in memory until the next poll


def _is_doubtful(reading: Running | Found | Failed | None) -> bool:
    if isinstance(reading, Failed):
        return isinstance(reading.error, Lost)
    return isinstance(reading, Found) and reading.cut > 0


async def look(
    purchases: PurchaseStore, context: JobContext[Any], vendor: Vendor, task: Task
) -> Running | Found | Failed | None:
    """Poll once, inside `spool.holding`. `Found` has a picture, if only a cut one. None if the poll itself failed."""
    reading = await _poll_once(context, vendor, task)
    if isinstance(reading, Running):
        return reading
    found = await pictures.from_poll(purchases.files, vendor, reading, spool.latest_response())
    if found.done.pictures or found.cut:
        return found
    return found.failure if isinstance(reading, Done) else reading


async def _poll_once(context: JobContext[Any], vendor: Vendor, task: Task) -> Running | Done | Failed | None:
    account, traffic = vendor.account, vendor.traffic
    try:
        async with traffic.polls:
            await traffic.poll_limiter.wait(vendor.provider.polls_per_second)
            reading = await account.transport.poll(task, vendor.order)
    except Exception as error:
        if isinstance(error, Busy):
            traffic.poll_limiter.refused(error.retry_after)
            traffic.pacer.hold(error.retry_after)
            traffic.outages.busy(account.scrub(error))
        elif isinstance(error, NetworkError):
            traffic.outages.unreachable(account.scrub(error))
        outage = f"cannot reach {vendor.name}: " * isinstance(error, NetworkError)
        said = f"a poll failed, and will be repeated: {outage}{account.scrub(error)}"
        context.report_progress(None, said, trouble=True)
        return None
    traffic.outages.answered()
    if isinstance(reading, Running):
        context.report_progress(
            reading.percent, account.scrub(reading.detail) or f"{vendor.name} is painting"
        )
    return reading


async def cancel(services: Services, painting: Painting, *, buying: bool) -> None:
    """Ask the vendor to drop the task of a job that was cancelled."""
    purchase = records.for_job(services.host.db, painting.number, painting.job, buying=buying)
    if not purchase or purchase.stage is not Stage.ACCEPTED or not (task := purchase.submission.task):
        return
    if (
        purchase.submission.attached or purchase.is_at_vendor
    ):  # it may be someone else's, or other paintings' too
        return
    # Whatever goes wrong here, the result is still collected.
    with suppress(Exception):
        vendor = services.accounts.reopen(painting, purchase.submission.origin, purchase.submission.token)
        if await vendor.account.transport.cancel(task, vendor.order):
            await services.purchases.save(purchase, stage=Stage.CANCELLED, billed="no")

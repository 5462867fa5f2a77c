"""After a job was cancelled or has failed: tell the vendor, and go on fetching what was paid for."""

from contextlib import suppress

import anyio

from paintonce.plugins import Fail, Job, State, Transaction
from paintonce.plugins.painting import advice, jobs
from paintonce.plugins.painting.records import Painting, Purchase
from paintonce.plugins.painting.work import collecting
from paintonce.plugins.painting.work.painter import Painter

_LATER_LOOKS = (2, 5, 15, 60, 240, 600)  # seconds apart, after a vendor has said that a result is gone


async def cancel_task(painter: Painter) -> None:
    purchase = painter.purchase
    replaced = painter.painting.job != painter.context.number
    if replaced or not purchase or not purchase.task or purchase.results:
        return
    # Whatever goes wrong here, the result is still collected.
    with suppress(Exception):
        painter.reopen(purchase)
        if await painter.account.transport.cancel(purchase.task, painter.order):
            purchase.billed = "no"
            await painter.save(purchase)


async def collect_late(painter: Painter, job: Job) -> None:
    """Go on fetching what was paid for. It is delivered too, unless the user cancelled."""
    purchase, number = painter.purchase, painter.painting.number
    if not purchase or purchase.billed == "no" or purchase.collected or job.replaced_by:
        return
    painter.counts = False
    delays = (0, *_LATER_LOOKS) if job.state is State.CANCELLED else _LATER_LOOKS
    with painter.studio.collector(number):
        try:
            await _keep_looking(painter, purchase, delays)
        finally:
            painter.leave_vendor()

    def deliver(tx: Transaction) -> None:
        painting = Painting.load(tx, number)
        if painting and painting.job == painter.context.number:
            jobs.follow_up(painter.host, tx, number, painting.job, buy=False)

    if purchase.has_picture and job.state is State.FAILED:
        await painter.host.db.write(deliver, patient=True)


async def _keep_looking(painter: Painter, purchase: Purchase, delays: tuple[int, ...]) -> None:
    for delay in delays:
        await anyio.sleep(delay)
        try:
            await collecting.find_account(painter, purchase, patient=True)
            if await collecting.find_lead(painter, purchase):
                await collecting.collect(painter, purchase, resumed=True, patient=True)
            return
        except Fail as failure:
            if failure.problem.code not in advice.STILL_FETCHABLE:
                return

"""One attempt at a painting's job: buy, collect, deliver. Each step starts from what is on disk."""

from contextlib import suppress

from paintonce.plugins import Fail
from paintonce.plugins.painting import advice
from paintonce.plugins.painting.records import Purchase
from paintonce.plugins.painting.work import buying, collecting, delivery, polling, readings
from paintonce.plugins.painting.work.painter import Painter
from paintonce.plugins.transport import Blocked

_FREE_TRIES = 3


async def paint(painter: Painter) -> None:
    painter.studio.stop_collector(painter.painting.number)
    try:
        purchase = await _obtain(painter)
    except Fail:
        # Three images of four are delivered, though the job fails for the fourth.
        if painter.purchase and painter.purchase.good:
            await delivery.deliver(painter, painter.purchase)
        raise
    finally:
        painter.leave_vendor()
    if not purchase.good:
        raise advice.verdict(painter.id, painter.provider_name, Blocked(""), "its filter flagged every image")
    await delivery.deliver(painter, purchase)


async def _obtain(painter: Painter) -> Purchase:
    """Get the images into the store, buying them only if this job has provably not done so yet."""
    for _ in range(_FREE_TRIES):
        purchase, cause = painter.purchase, ""
        resumed = purchase is not None
        if purchase is None:
            assert painter.may_buy  # a job that only collects must never spend
            try:
                purchase = await buying.buy(painter)
            except buying.Unanswered as unanswered:
                purchase, cause = unanswered.purchase, str(unanswered)
        if purchase.collected:
            return purchase
        if resumed:
            await collecting.find_account(painter, purchase)
        if await collecting.find_lead(painter, purchase):
            with suppress(polling.Gone):
                await collecting.collect(painter, purchase, resumed=resumed)
                return purchase
            cause = "it lost the task"
        # Nothing shows what became of the request, so only a free provider is asked again.
        if not (purchase.quote.free and painter.may_buy):
            raise await readings.unconfirmed(painter, cause or "no reply was recorded", our_fault=not cause)
        painter.leave_vendor()
        await buying.unbuy(painter)
    said = f"{painter.provider_name} gave no picture in {_FREE_TRIES} tries: {cause}"
    raise advice.recoverable(painter.id, "VENDOR_FAILED", said)

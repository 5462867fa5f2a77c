"""The last word on whether to spend: the transaction that reserves the price and records the intent."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from paintonce.plugins import Fail, JobRow, Snooze, State, Transaction
from paintonce.plugins.painting.money import overruns
from paintonce.plugins.painting.money.overruns import Listed
from paintonce.plugins.painting.money.spending import is_for_money
from paintonce.plugins.painting.providers.accounts import Vendor
from paintonce.plugins.painting.purchases.records import Purchase, Submission
from paintonce.plugins.painting.purchases.stages import Stage
from paintonce.plugins.painting.requests.paintings import Painting
from paintonce.plugins.painting.services import Services


class Intent(NamedTuple):
    """A purchase that is not recorded yet."""

    vendor: Vendor
    purchase: Purchase


class OnlySome(Snooze):
    """Only the first lines of a submission may be bought. Raising it rolls them back."""

    def __init__(self, count: int) -> None:
        super().__init__(0)
        self.count = count


def intent(job: int, vendor: Vendor) -> Intent:
    painting, quote = vendor.painting, vendor.provider.quote(vendor.account.transport, vendor.order)
    purchase = Purchase(
        quote,
        listed=Listed(quote.worst, overruns.price_list(vendor.order.model)),
        own_seed=vendor.order.seed if painting.spec.own_seed else None,
        job=job,
        painting=painting.number,
        model=painting.model,
        stage=Stage.INTENDED,
        billed="no" if quote.free else "maybe",
        submission=Submission(0, vendor.order.token, time.time(), vendor.origin),
    )
    return Intent(vendor, purchase)


def reserve(services: Services, intents: Sequence[Intent], tx: Transaction) -> list[Purchase] | Snooze:
    """Record them all, as the lines of one submission, or none."""
    lines: list[Purchase] = []
    for vendor, purchase in intents:
        try:
            outcome = _reserve_one(services, vendor, purchase, lines, tx)
        except Fail:
            if not lines:
                raise
            raise OnlySome(len(lines)) from None  # that job fails when its own turn comes
        if isinstance(outcome, Snooze):
            if not lines:
                return outcome
            raise OnlySome(len(lines))
        lines.append(outcome)
    return lines


def is_stopped(services: Services, provider: str, job: JobRow) -> bool:
    # A pause for money keeps later rows from starting. This row may be one that the money still covers.
    pauses = services.host.jobs.paused(provider, job.batch)
    return job.cancel_requested or not all(map(is_for_money, pauses))


def _reserve_one(
    services: Services, vendor: Vendor, purchase: Purchase, earlier: Sequence[Purchase], tx: Transaction
) -> Purchase | Snooze:
    job = services.host.jobs.rows(tx, [purchase.job]).get(purchase.job)
    painting = Painting.load(tx, purchase.painting)  # a rerun may have approved another price or route by now
    if not (job and painting) or is_stopped(services, vendor.name, job):
        return Snooze(0)
    if (painting.spec, painting.credentials_id) != (vendor.painting.spec, vendor.painting.credentials_id):
        return Snooze(0)
    if earlier and (job.state is not State.PENDING or job.underway):
        return Snooze(0)
    quote = overruns.applied(tx, vendor.name, vendor.order.model, purchase.quote)
    budgets = services.limits.covering(tx, painting, job.batch, job.client)
    objection = services.limits.objection(tx, painting, job, quote, budgets)
    return objection or services.purchases.add(tx, replace(purchase, quote=quote), job, budgets, earlier)

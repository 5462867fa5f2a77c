"""An approval is the price that the user was shown. Nothing is bought for more without showing the new one."""

import shlex

from paintonce.ipc.paintings import Price
from paintonce.plugins import BadInput, Fail, Problem
from paintonce.plugins.painting.requests.paintings import Painting
from paintonce.plugins.transport import Money, Quote

PRICE_RAISED = "PRICE_RAISED"


def objection(painting: Painting, quote: Quote, batch: str) -> Problem | None:
    """Why a batch must pause before it buys this. A painting outside a batch has nothing to pause, and fails."""
    approved = painting.approved
    if approved.free and not quote.free:
        said = f"{painting.provider} was free when this was asked for, and now costs money. Nothing was sent."
        raise Fail("NO_LONGER_FREE", said)
    was, now = (approved.worst, quote.worst) if approved.worst else (approved.expected, quote.expected)
    if quote.free or not was or (now and _covers([was], now)):
        return None
    said = f"{painting.model} was approved at {was} a picture, and "
    said += f"may now cost {now}." if now else "its price is no longer known."
    if not batch:
        raise Fail(PRICE_RAISED, f"{said} Nothing was sent.")
    step = f"Rerun it to see and approve the new price, or drop the rest: `paintonce cancel {shlex.quote(batch)}`."
    return Problem(PRICE_RAISED, said, step)


def require(price: Price, approved: Price | None) -> None:
    """Refuse a run that costs more than the quote which the user has just agreed to."""
    if approved and not (
        price.unknown <= approved.unknown
        and price.unbounded <= approved.unbounded
        and all(_covers(approved.expected, amount) for amount in price.expected)
        and all(_covers(approved.worst, amount) for amount in price.worst)
    ):
        raise BadInput(
            "The price has risen since it was approved.",
            "Nothing was sent. Run it again to see the new price.",
            code="NOT_APPROVED",
        )


def _covers(approved: list[Money], amount: Money) -> bool:
    return any(each.currency == amount.currency and each.amount >= amount.amount for each in approved)

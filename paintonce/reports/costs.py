"""How charges are put into words, on the review page, the contact sheet and the command line."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from decimal import ROUND_UP, Decimal

from paintonce.ipc.jobs import Cost
from paintonce.ipc.money import Money
from paintonce.ipc.paintings import Spent


def rounded(money: Money, rounding: str = ROUND_UP) -> str:
    """To the cent or, for a small amount, to three digits. A price by the token has seven decimals."""
    step = Decimal(1).scaleb(min(money.amount.adjusted() - 2, -2))
    return str(Money(money.amount.quantize(step, rounding), money.currency))


def describe_cost(
    costs: Sequence[Cost | Spent], none: str = "no charge", show: Callable[[Money], str] = str
) -> str:
    """Sure and possible charges stay apart, and so do currencies."""
    sums: dict[tuple[bool, str], Decimal] = defaultdict(Decimal)
    estimated = {
        cost.money.currency for cost in costs if cost.money and cost.estimated and cost.billed != "maybe"
    }
    for cost in costs:
        if cost.money:
            sums[cost.billed == "maybe", cost.money.currency] += cost.money.amount
    parts = []
    for (perhaps, currency), amount in sorted(sums.items()):
        money = show(Money(amount, currency))
        if perhaps:
            parts.append(f"perhaps {money}")
        else:
            parts.append(f"about {money}" if currency in estimated else money)
    if unknown := sum(cost.charges if isinstance(cost, Spent) else 1 for cost in costs if not cost.money):
        parts.append("an unknown amount" + (f" for {unknown:,} requests" if unknown > 1 else ""))
    return " + ".join(parts) or none

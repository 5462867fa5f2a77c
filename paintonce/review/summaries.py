"""A batch's progress and a redo's price, as the page shows them. Costs are rounded up, and what is left down."""

from collections.abc import Sequence
from decimal import ROUND_DOWN

from msgspec.structs import replace

from paintonce import BatchStatus, Money, Pause, Price, Redo
from paintonce.ipc.batches import Balance
from paintonce.ipc.paintings import Routes
from paintonce.reports.costs import describe_cost, rounded


def progress(status: BatchStatus | None, pauses: Sequence[Pause]) -> dict[str, object]:
    """With no status, that of the single paintings, which only a provider's pause holds."""
    # A batch's status gives a pause's reason with more advice.
    reasons = {reason.message: reason for reason in (status.paused if status else (p.reason for p in pauses))}
    holding = {
        reason: replace(pause, reason=reason)
        for pause in pauses
        if (reason := reasons.get(pause.reason.message)) and pause.batch in ("", status and status.name)
    }
    facts: dict[str, object] = {"pauses": list(holding.values())}
    if status:
        timeline = status.timeline
        facts |= {
            "finished": status.finished,
            "stalled": status.stalled,
            "spent": describe_cost(status.spent, "nothing", rounded),
            "left": _left(status.balances),
            "at_vendor": status.at_vendor,
            "trouble": status.trouble,
            "seconds_left": timeline.seconds_left if timeline else None,
            "ended_at": timeline.ended_at if timeline else None,
        }
    return facts


def offer(quote: Redo) -> dict[str, object]:
    price = quote.price
    may_run_out = any(
        worst.currency == balance.left.currency and worst.amount > balance.left.amount
        for worst in price.worst
        for balance in quote.balances
    )
    return {
        "quote": quote,
        "count": len(quote.takes),
        "paid": bool(price.paid),
        "price": _expected(price),
        "worst": "unknown" if price.unbounded else _sum(price.worst) if price.paid else "free",
        "left": _left(quote.balances),
        "economy": bool(quote.economy),
        "routes": _routes(quote.routes) if quote.routes else None,
        "may_run_out": may_run_out,
        "skipped": [str(problem) for problem in quote.skipped],
    }


def _expected(price: Price) -> str:
    if not price.paid:
        return "free"
    unknown = f"an unknown price for {price.unknown:,}" if price.expected else "unknown"
    return " + ".join([*map(rounded, price.expected), *[unknown] * bool(price.unknown)])


def _routes(both: Routes) -> dict[str, str]:
    return {
        "direct": f"At once: {_expected(both.direct)}",
        "economy": f"Economy, within {both.wait / 3600:g} hours: {_expected(both.economy)}",
    }


def _left(balances: Sequence[Balance]) -> str:
    """In each currency, the budget that runs out first."""
    tightest = {each.left.currency: each for each in sorted(balances, key=lambda each: -each.left.amount)}
    return ", ".join(f"{rounded(each.left, ROUND_DOWN)} of {each.limit}" for each in tightest.values())


def _sum(amounts: Sequence[Money]) -> str:
    return " + ".join(map(rounded, amounts))

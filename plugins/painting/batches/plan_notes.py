"""What a plan says about its providers, its budgets and the pauses that it will meet."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import product

from paintonce.ipc.batches import Balance
from paintonce.ipc.jobs import SPENDING
from paintonce.ipc.paintings import Price
from paintonce.plugins import Caller, Jobs
from paintonce.plugins.painting.batches.cells import PlannedCell
from paintonce.plugins.painting.money import ledger, stated_prices
from paintonce.plugins.painting.money.spending import is_for_money
from paintonce.plugins.painting.providers.providers import Provider
from paintonce.plugins.painting.services import Services

_ROUNDS = (
    "Each picture counts at its worst case until it comes, so they are sent in about {:,} rounds, and each round "
    "can take a day. A higher {} needs fewer rounds."
)


def vendor_notes(
    services: Services, caller: Caller, providers: Mapping[str, Provider], unsent: Sequence[PlannedCell]
) -> Iterator[str]:
    for name, model in sorted({(cell.provider, cell.spec.model) for cell in unsent}):
        provider = providers[name]
        yield from filter(
            None, [provider.unlisted_note(model), provider.retirement_note(provider.model(model))]
        )
    for provider in providers.values():
        if provider.transport_name == "sketch":
            yield "sketch draws offline and is no AI model. Choose a vendor with -m."
        elif not services.accounts.is_set_up(provider, caller) and provider.needs_key:
            variables = services.accounts.brought(provider, caller)
            yield f"{provider.name} has no key yet. {services.accounts.keys.advice(provider, variables)}"


def price_notes(price: str | None, unsent: Sequence[PlannedCell]) -> Iterator[str]:
    return stated_prices.notes(price, ((f"{cell.provider}/{cell.spec.model}", cell.quote) for cell in unsent))


def budget_notes(balances: Sequence[Balance], price: Price, economy: bool) -> Iterator[str]:
    for worst in price.worst:
        lefts = [each.left for each in balances if each.left.currency == worst.currency]
        if (left := min(lefts, key=ledger.units, default=worst)).amount < worst.amount:
            share = left.amount / worst.amount
            yield f"The budget has {left} left, {share:.0%} of what this could cost. The batch pauses when it runs out."
            usual = next((each.amount for each in price.expected if each.currency == worst.currency), None)
            if economy and usual and (rounds := _rounds(left.amount, usual, worst.amount, price.paid)) > 1:
                yield _ROUNDS.format(rounds, "--budget")


def daily_notes(balances: Sequence[Balance], price: Price, economy: bool) -> Iterator[str]:
    for worst, today in product(price.worst, balances):
        if today.left.currency == worst.currency and (short := worst.amount - today.left.amount) > 0:
            yield (
                f"daily_budget has {today.left} left today, {today.left.amount / worst.amount:.0%} of what this "
                "could cost. When it runs out, the batch waits for midnight."
            )
            if economy and today.limit.amount:
                yield _ROUNDS.format(1 + math.ceil(short / today.limit.amount), "daily_budget")


def _rounds(left: Decimal, usual: Decimal, worst: Decimal, count: int) -> int:
    """How many waits it takes until the pictures or the money run out. The prices are of them all."""
    rounds, unsent = 0, count
    while sent := min(int(left * count / worst), unsent):
        rounds, unsent, left = rounds + 1, unsent - sent, max(left - usual * sent / count, Decimal(0))
    return rounds


def pause_notes(jobs: Jobs, providers: Iterable[str], price: Price) -> Iterator[str]:
    queues = [*providers] + [SPENDING] * bool(price.paid)
    held = {pause.reason for queue in queues for pause in jobs.paused(queue, "") if not is_for_money(pause)}
    yield from sorted(f"It will wait behind a pause. {reason}" for reason in held)

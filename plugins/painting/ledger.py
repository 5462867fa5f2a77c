"""What was spent, or may have been."""

import math
import time
from collections import Counter
from collections.abc import Iterable
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache

import msgspec

from paintonce.ipc.paintings import Price, Spend, Spent
from paintonce.plugins import Reader, Transaction
from paintonce.plugins.painting.records import Painting, Purchase
from paintonce.plugins.painting.sql import first
from paintonce.plugins.transport import Money, Quote

_DIGITS = 9


@lru_cache(256)
def units(money: Money | None) -> int:
    return math.ceil(money.amount.scaleb(_DIGITS)) if money else 0


def money(amount: int, currency: str) -> Money:
    exact = Decimal(amount).scaleb(-_DIGITS)
    return Money(Decimal(str(Money(exact, currency)).split()[0]), currency)


def today() -> str:
    return time.strftime("%Y-%m-%d")


def open_entry(tx: Transaction, painting: Painting, purchase: Purchase, batch: str, client: str) -> None:
    heading = purchase.job, painting.number, today(), painting.provider, painting.spec.model, batch, client
    tx.execute(
        "INSERT INTO purchase VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        heading + _columns(purchase),
    )


def update(tx: Transaction, purchase: Purchase) -> bool:
    """False if the painting has been removed meanwhile."""
    tx.execute(
        """UPDATE purchase SET billed = ?, currency = ?, amount = ?, reserved = ?, estimated = ?, stored = ?,
            task = ?, trail = ? WHERE job = ? AND trail IS NOT NULL""",
        (*_columns(purchase), purchase.job),
    )
    (found,) = next(tx.execute("SELECT changes()"))
    if purchase.cost and (cost := units(purchase.reported)) > (worst := units(purchase.quote.worst)) > 0:
        tx.execute(
            """INSERT INTO overrun SELECT provider, model, ?2, ?3 FROM purchase WHERE job = ?1
            ON CONFLICT DO UPDATE SET cost = ?2, worst = ?3 WHERE 1.0 * ?2 / ?3 > 1.0 * cost / worst""",
            (purchase.job, cost, worst),
        )
    return bool(found)


def strike(tx: Transaction, job: int) -> None:
    """Take out a purchase that provably did not happen."""
    tx.execute("DELETE FROM purchase WHERE job = ?", (job,))


def with_overrun(db: Reader, provider: str, model: str, quote: Quote) -> Quote:
    """The quote, with its worst case raised by as much as this model's reported costs have passed it."""
    overrun = first(db, "SELECT cost, worst FROM overrun WHERE provider = ? AND model = ?", (provider, model))
    if not overrun or not quote.worst:
        return quote
    cost, worst = overrun
    raised = math.ceil(Fraction(cost, worst) * units(quote.worst))
    return Quote(quote.expected, money(raised, quote.worst.currency))


def report(db: Reader, query: Spend) -> list[Spent]:
    by = list(dict.fromkeys(query.by))
    columns = [name if name != "model" else "provider || '/' || model" for name in by]
    groups = ", ".join([*columns, "billed", "currency", "estimated"])
    filters = {
        name: value for name in ("provider", "batch", "client") if (value := getattr(query, name)) is not None
    }
    conditions = "".join(f"AND {name} = :{name} " for name in filters)
    rows = db.execute(
        f"""SELECT {groups}, sum(charges), sum(amount) FROM spent
        WHERE charges > 0 AND billed != 'no' AND day >= :since {conditions}
        GROUP BY {groups} ORDER BY {groups}""",
        filters | {"since": query.since or ""},
    )
    return [
        Spent(
            group=dict(zip(by, group, strict=True)),
            billed=billed,
            charges=charges,
            money=money(amount, currency) if currency else None,
            estimated=bool(estimated),
        )
        for *group, billed, currency, estimated, charges, amount in rows
    ]


def total(quotes: Iterable[Quote]) -> Price:
    price = Price()
    expected: Counter[str] = Counter()
    worst: Counter[str] = Counter()
    for quote, count in Counter(quotes).items():
        if quote.free:
            continue
        price.paid += count
        if quote.expected:
            expected[quote.expected.currency] += units(quote.expected) * count
        else:
            price.unknown += count
        if quote.worst:
            worst[quote.worst.currency] += units(quote.worst) * count
        else:
            price.unbounded += count
    price.expected = [money(amount, currency) for currency, amount in sorted(expected.items())]
    price.worst = [money(amount, currency) for currency, amount in sorted(worst.items())]
    return price


def _columns(purchase: Purchase) -> tuple[object, ...]:
    price = purchase.price
    currency = price.currency if price else ""
    amount, reserved, estimated = units(price), units(purchase.reserved), not purchase.reported
    task = purchase.task.id if purchase.task else None
    trail = msgspec.msgpack.encode(purchase)
    return purchase.billed, currency, amount, reserved, estimated, len(purchase.good), task, trail

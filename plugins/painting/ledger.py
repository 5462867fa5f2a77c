"""What was spent, or may have been."""

import math
import time
from collections import Counter
from collections.abc import Iterable
from decimal import Decimal
from functools import lru_cache

import msgspec

from paintonce.ipc.paintings import Price, Spend, Spent
from paintonce.plugins import Reader, Transaction
from paintonce.plugins.painting.records import Painting, Purchase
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
    rows = db.execute("SELECT cost, worst FROM overrun WHERE provider = ? AND model = ?", (provider, model))
    for cost, worst in list(rows):
        if quote.worst:
            return Quote(quote.expected, money(-(-units(quote.worst) * cost // worst), quote.worst.currency))
    return quote


def report(db: Reader, query: Spend) -> list[Spent]:
    by = list(dict.fromkeys(query.by))
    columns = [name if name != "model" else "provider || '/' || model" for name in by]
    groups = ", ".join([*columns, "billed", "currency", "estimated"])
    filters = {
        name: value for name in ("provider", "batch", "client") if (value := getattr(query, name)) is not None
    }
    rows = db.execute(
        f"""SELECT {groups}, sum(charges), sum(amount) FROM spent
        WHERE charges > 0 AND billed != 'no' AND day >= :since {"".join(f"AND {name} = :{name} " for name in filters)}
        GROUP BY {groups} ORDER BY {groups}""",
        filters | {"since": query.since or ""},
    )
    return [
        Spent(
            dict(zip(by, group, strict=True)),
            billed,
            charges,
            money(amount, currency) if currency else None,
            bool(estimated),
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
        price.unknown += 0 if quote.expected else count
        price.unbounded += 0 if quote.worst else count
        for sums, amount in ((expected, quote.expected), (worst, quote.worst)):
            if amount:
                sums[amount.currency] += units(amount) * count
    price.expected = [money(amount, currency) for currency, amount in sorted(expected.items())]
    price.worst = [money(amount, currency) for currency, amount in sorted(worst.items())]
    return price


def _columns(purchase: Purchase) -> tuple[object, ...]:
    price, trail = purchase.price, msgspec.msgpack.encode(purchase)
    amounts = price.currency if price else "", units(price), units(purchase.reserved), not purchase.reported
    return purchase.billed, *amounts, len(purchase.good), purchase.task and purchase.task.id, trail

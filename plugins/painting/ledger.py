"""What was spent, or may have been."""

import math
import time
from collections import Counter
from collections.abc import Iterable
from decimal import Decimal

import msgspec

from paintonce.ipc.paintings import Price, Spend, Spent
from paintonce.plugins import Reader, Transaction
from paintonce.plugins.painting.records import Painting, Purchase
from paintonce.plugins.transport import Money, Quote

_DIGITS = 9


def units(money: Money | None) -> int:
    return math.ceil(money.amount.scaleb(_DIGITS)) if money else 0


def money(amount: int, currency: str) -> Money:
    exact = Decimal(amount).scaleb(-_DIGITS)
    return Money(Decimal(str(Money(exact, currency)).split()[0]), currency)


def today() -> str:
    return time.strftime("%Y-%m-%d")


def open_entry(tx: Transaction, painting: Painting, purchase: Purchase, batch: str, client: str) -> None:
    _insert(tx, (painting.number, today(), painting.provider, painting.spec.model, batch, client), purchase)


def update(tx: Transaction, purchase: Purchase) -> bool:
    """False if the painting has been removed meanwhile."""
    # A delete and an insert, so that two triggers keep the totals in every case.
    replaced = """DELETE FROM purchase WHERE job = ? AND trail IS NOT NULL
        RETURNING painting, day, provider, model, batch, client"""
    for heading in list(tx.execute(replaced, (purchase.job,))):
        _insert(tx, heading, purchase)
        cost, worst = units(purchase.reported), units(purchase.quote.worst)
        if cost > worst > 0:
            tx.execute(
                """INSERT INTO overrun VALUES (?1, ?2, ?3, ?4)
                ON CONFLICT DO UPDATE SET cost = ?3, worst = ?4 WHERE 1.0 * ?3 / ?4 > 1.0 * cost / worst""",
                (heading[2], heading[3], cost, worst),
            )
        return True
    return False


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


def _insert(tx: Transaction, heading: tuple[object, ...], purchase: Purchase) -> None:
    price = purchase.price
    tx.execute(
        "INSERT INTO purchase VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (
            purchase.job,
            *heading,
            purchase.billed,
            price.currency if price else "",
            units(price),
            units(purchase.reserved),
            not purchase.reported,
            len(purchase.good),
            msgspec.msgpack.encode(purchase),
        ),
    )

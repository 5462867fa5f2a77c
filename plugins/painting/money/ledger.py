"""What was spent, or may have been."""

import math
import time
from collections import Counter
from collections.abc import Iterable
from decimal import Decimal
from functools import lru_cache

from paintonce.ipc.paintings import Price, Spend, Spent
from paintonce.plugins import Reader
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


def of_batch(db: Reader, batch: str) -> list[Spent]:
    """Unlike a report by name, this leaves out an earlier batch that had the same one."""
    own = """(SELECT *, 1 AS charges FROM purchase
        WHERE batch_number = (SELECT number FROM batch WHERE name = :batch))"""
    return report(db, Spend(batch=batch), own)


def report(db: Reader, query: Spend, source: str = "spent") -> list[Spent]:
    by = list(dict.fromkeys(query.by))
    columns = [name if name != "model" else "provider || '/' || model" for name in by]
    groups = ", ".join([*columns, "billed", "currency", "estimated"])
    filters = {
        name: value for name in ("provider", "batch", "client") if (value := getattr(query, name)) is not None
    }
    conditions = "".join(f"AND {name} = :{name} " for name in filters)
    rows = db.execute(
        f"""SELECT {groups}, sum(charges), sum(amount) FROM {source}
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

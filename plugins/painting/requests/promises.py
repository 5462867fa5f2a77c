"""Whether a client's daily budget covers one more picture, besides those that it has waiting.

Adding them all up for each new one would be quadratic, so a running total is kept. It only rises, which makes it an
upper bound: it is enough to accept a picture, and only a fresh count refuses one.
"""

from collections.abc import Iterable

from paintonce.ipc.jobs import UNFINISHED
from paintonce.plugins import Host, Selection, Transaction, as_json
from paintonce.plugins.painting.money import ledger
from paintonce.plugins.painting.money.budgets import Budget
from paintonce.plugins.painting.requests.paintings import decode_quote, paintings_of
from paintonce.plugins.painting.sql import AMONG, column, first
from paintonce.plugins.transport import Money

# A temporary table lasts as long as the daemon, and is rolled back with the paintings that it counts.
# A painting that is queued again or approved at another price makes the totals too low, so they are dropped.
_TOTALS = """CREATE TEMP TABLE IF NOT EXISTS promised (
        client TEXT, currency TEXT, last_painting INTEGER, units INTEGER, PRIMARY KEY (client, currency));
    CREATE TEMP TRIGGER IF NOT EXISTS promise_changed AFTER UPDATE OF job, approved ON main.painting
        BEGIN DELETE FROM promised; END"""
_TOTAL = "SELECT last_painting, units FROM promised WHERE client = ? AND currency = ? AND last_painting >= ?"
_QUOTES = f"SELECT approved, count(*) FROM painting WHERE number {AMONG} GROUP BY approved"
_MOST_BEHIND = 1000  # after another client's large batch, a fresh count is quicker than catching up


def has_room(host: Host, tx: Transaction, budget: Budget, worst: Money) -> bool:
    client, currency = budget.name, worst.currency
    room = budget.left(tx, currency) - ledger.units(worst)
    (newest,) = column(tx, "SELECT coalesce(max(number), 0) FROM painting")
    tx.execute(_TOTALS)
    total = None
    if kept := first(tx, _TOTAL, (client, currency, newest - _MOST_BEHIND)):
        added = host.jobs.rows(tx, column(tx, "SELECT job FROM painting WHERE number > ?", (kept[0],)))
        own = [number for number, job in added.items() if job.client == client]
        total = kept[1] + _worst_case(host, tx, own, currency)
    if total is None or total > room:
        jobs = host.jobs.rows(tx, host.jobs.select(tx, Selection(client=client, states=UNFINISHED)))
        total = _worst_case(host, tx, (number for number, job in jobs.items() if job.is_waiting), currency)
        if total > room:
            return False
        # One that has been sent counts as spent, but it waits again if the vendor is busy.
        total += _worst_case(host, tx, (number for number, job in jobs.items() if job.underway), currency)
    tx.execute("REPLACE INTO promised VALUES (?, ?, ?, ?)", (client, currency, newest, total))
    return True


def _worst_case(host: Host, tx: Transaction, jobs: Iterable[int], currency: str) -> int:
    quotes = tx.execute(_QUOTES, (as_json(paintings_of(host, tx, jobs).values()),))
    prices = [(decode_quote(approved).worst, count) for approved, count in quotes]
    return sum(count * ledger.units(worst) for worst, count in prices if worst and worst.currency == currency)

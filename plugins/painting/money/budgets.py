"""Hard limits on spending. They are checked in the transaction that records the intent to buy."""

import asyncio
import datetime
import shlex
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

import msgspec

from paintonce.plugins import BadInput, Host, JobRow, Pause, Problem, Reader, Snooze, Transaction
from paintonce.plugins.painting.money import ledger
from paintonce.plugins.painting.providers.settings import Settings
from paintonce.plugins.painting.requests.paintings import Painting
from paintonce.plugins.painting.sql import first
from paintonce.plugins.transport import Money, Quote

_CLIENT_BUDGET_SECONDS = 60
_PAUSE_TOKEN = "budget"
_SCOPES = {"day": "day = :day", "batch": "batch = :name", "client": "day = :day AND client = :name"}
_CELLS = "SELECT job, row, currency, worst FROM cell JOIN painting ON number = painting WHERE batch = ?"


def is_for_budget(pause: Pause) -> bool:
    return pause.token == _PAUSE_TOKEN


class Budget(NamedTuple):
    kind: Literal["day", "batch", "client"]
    name: str
    amounts: dict[str, Money]
    carried: dict[str, int] = {}  # what other batches had paid for this one's cells

    @classmethod
    def parse(cls, kind: Literal["day", "batch", "client"], name: str, texts: Iterable[str]) -> "Budget":
        amounts = [Money.parse(text) for text in texts]
        by_currency = {amount.currency: amount for amount in amounts}
        if len(by_currency) < len(amounts):
            raise BadInput("A budget names one currency twice.", "Give one amount per currency.")
        return cls(kind, name, by_currency)

    @classmethod
    def load(cls, db: Reader, kind: Literal["batch", "client"], name: str) -> "Budget | None":
        row = first(db, "SELECT amounts, carried FROM budget WHERE kind = ? AND name = ?", (kind, name))
        if not row:
            return None
        amounts, carried = map(msgspec.json.decode, row)
        return cls.parse(kind, name, amounts)._replace(carried=carried)

    def save(self, tx: Transaction) -> None:
        amounts = msgspec.json.encode([str(amount) for amount in self.amounts.values()]).decode()
        carried = msgspec.json.encode(self.carried).decode()
        tx.execute("REPLACE INTO budget VALUES (?, ?, ?, ?)", (self.kind, self.name, amounts, carried))

    def left(self, db: Reader, currency: str) -> int:
        total = f"""SELECT coalesce(sum(reserved), 0) FROM spent
            WHERE {_SCOPES[self.kind]} AND billed != 'no' AND currency = :currency"""
        (spent,) = next(db.execute(total, {"day": ledger.today(), "name": self.name, "currency": currency}))
        return ledger.units(self.amounts.get(currency)) - int(spent) - self.carried.get(currency, 0)

    @property
    def title(self) -> str:
        if self.kind == "client":
            return f"the daily budget of {self.name}"
        return "daily_budget in the config" if self.kind == "day" else "the batch's budget"

    def require_cover(self, provider: str, model: str, quote: Quote) -> None:
        """Refuse a purchase that this budget could not count."""
        if quote.free:
            return
        if not self.amounts:
            raise BadInput(
                f"{provider} costs money, and {self.name} has no budget, so only free providers serve.",
                'The user can allow spending with --budget "5.00 USD".',
                code="NO_BUDGET",
            )
        if not quote.worst:
            raise BadInput(
                f"{provider}/{model} has no known worst-case price, so {self.title} cannot hold it.",
                f'Give one under [providers.{provider}] in the config: prices = {{ "{model}" = "0.05 USD" }}.',
                code="PRICE_UNKNOWN",
            )
        if (currency := quote.worst.currency) not in self.amounts:
            where = "daily_budget" if self.kind == "day" else "--budget"
            raise BadInput(
                f"{provider}/{model} is priced in {currency}, and {self.title} has no amount in {currency}.",
                f'Add one to {where}, such as "10.00 {currency}". Currencies are never converted.',
                code="BUDGET_CURRENCY",
            )

    def reached(self, currency: str) -> Problem:
        next_step = {
            "day": "Work goes on after midnight, or when you raise daily_budget.",
            "batch": f"Rerun it with a higher --budget, or drop the rest: `paintonce cancel {shlex.quote(self.name)}`.",
            "client": "It starts afresh at midnight. Only the user can raise it.",
        }[self.kind]
        return Problem(
            "BUDGET_REACHED", f"Buying more could pass {self.title}, {self.amounts[currency]}.", next_step
        )


class Budgets:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._affordable: dict[str, tuple[set[int], str]] = {}
        self._midnight: asyncio.TimerHandle | None = None

    def daily(self) -> list[Budget]:
        amounts = self._host.settings(Settings).daily_amounts
        return [Budget.parse("day", "", amounts)] if amounts else []

    def covering(self, db: Reader, batch: str, client: str) -> Iterator[Budget]:
        yield from self.daily()
        if batch and (budget := Budget.load(db, "batch", batch)):
            yield budget
        if budget := Budget.load(db, "client", client):
            yield budget

    def objection(self, tx: Transaction, painting: Painting, job: JobRow, quote: Quote) -> Snooze | None:
        for budget in self.covering(tx, job.batch, job.client):
            try:
                budget.require_cover(painting.provider, painting.spec.model, quote)
                problem = self._shortfall(tx, budget, painting.number, quote.worst)
            except BadInput as error:
                problem = error.problem
            if problem and budget.kind == "client":
                return Snooze(_CLIENT_BUDGET_SECONDS, str(problem))
            if problem:
                self._hold(tx, budget, painting.provider, problem)
                return Snooze(0)
        return None

    def _shortfall(
        self, tx: Transaction, budget: Budget, painting: int, worst: Money | None
    ) -> Problem | None:
        if not worst:
            return None
        if ledger.units(worst) > budget.left(tx, worst.currency):
            return budget.reached(worst.currency)
        if budget.kind != "batch":
            return None
        place = "SELECT min(row) FROM cell INDEXED BY cell_painting WHERE painting = ? AND batch = ?"
        (row,) = next(tx.execute(place, (painting, budget.name)))
        if row is None:
            return None
        # Rows that were affordable stay so. They are worked out afresh only when this one would be stopped.
        rows, short = self._affordable.get(budget.name, (set(), ""))
        if row not in rows and not (short and self._holding(budget.name)):
            rows, short = self._affordable[budget.name] = _affordable_rows(self._host, tx, budget)
        return budget.reached(short) if short and row not in rows else None

    def _hold(self, tx: Transaction, budget: Budget, provider: str, problem: Problem) -> None:
        # Only this provider's part of the batch stops, so that the others can finish their rows.
        batch = budget.name if budget.kind == "batch" else ""
        self._host.jobs.pause(tx, Pause(provider, batch, problem, _PAUSE_TOKEN))
        if budget.kind == "day" and not self._midnight:
            self._watch_for_midnight(ledger.today())

    def reconsider(self, tx: Transaction, batch: str | None = None) -> None:
        """There may be room again. Lifting a pause costs nothing, as every purchase is checked anyway."""
        if held := self._holding(batch):
            self._host.jobs.resume(tx, held)

    def changed(self, tx: Transaction, batch: str) -> None:
        """The batch has other rows to buy, or another budget."""
        self._affordable.pop(batch, None)
        self.reconsider(tx, batch)

    def _holding(self, batch: str | None) -> list[Pause]:
        held = [pause for pause in self._host.jobs.pauses if is_for_budget(pause)]
        return held if batch is None else [pause for pause in held if pause.batch in ("", batch)]

    def _watch_for_midnight(self, day: str) -> None:
        if ledger.today() == day:
            midnight = datetime.datetime.combine(datetime.date.today(), datetime.time.max).timestamp()
            # In short sleeps, because the loop's clock stands still during a suspend.
            delay = min(max(midnight - datetime.datetime.now().timestamp(), 1), 300)
            self._midnight = asyncio.get_running_loop().call_later(delay, self._watch_for_midnight, day)
        else:
            self._midnight = None
            self._host.db.write(self.reconsider, patient=True)


def _affordable_rows(host: Host, db: Reader, budget: Budget) -> tuple[set[int], str]:
    """The rows that the money covers whole, and the currency that then runs out, if any does.

    Providers run at their own pace, so without this a fast one would spend what a slow one needs to finish
    the same rows. Rows are taken in the order in which their jobs start.
    """
    left = {currency: budget.left(db, currency) for currency in budget.amounts}
    unsent: dict[int, list[tuple[str, int]]] = {}
    cells = {job: cell for job, *cell in db.execute(_CELLS, (budget.name,))}
    jobs = host.jobs.rows(db, cells).items()
    waiting = [(-job.priority, number) for number, job in jobs if job.is_waiting and job.batch == budget.name]
    for _, number in sorted(waiting):
        row, currency, worst = cells[number]
        # A row stands where its last cell does: a model added later starts from the top of the sheet again.
        unsent[row] = [*unsent.pop(row, ()), (currency, worst)]
    rows: set[int] = set()
    for row, prices in unsent.items():
        for currency, worst in prices:
            if currency in left:
                left[currency] -= worst
                if left[currency] < 0:
                    return rows, currency
        rows.add(row)
    return rows, ""

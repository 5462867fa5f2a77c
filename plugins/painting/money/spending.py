"""Whether a purchase is within its approval and its budgets, as decided in the transaction that records it."""

import asyncio
import datetime
from collections.abc import Sequence

from msgspec.structs import replace

from paintonce.ipc.jobs import SPENDING
from paintonce.plugins import BadInput, Host, JobRow, Pause, Problem, Reader, Snooze, Transaction
from paintonce.plugins.painting.money import approvals, budgets, ledger
from paintonce.plugins.painting.money.budgets import Budget
from paintonce.plugins.painting.providers.settings import Settings
from paintonce.plugins.painting.requests.paintings import Painting, decode_quote
from paintonce.plugins.transport import Money, Quote

_CLIENT_BUDGET_SECONDS = 60
_PAUSE_TOKEN = "budget"
_CELLS = "SELECT job, row, approved FROM cell JOIN painting ON number = painting WHERE batch = ?"
_ROW = "SELECT min(row) FROM cell INDEXED BY cell_painting WHERE painting = ? AND batch = ?"


def is_for_money(pause: Pause) -> bool:
    return pause.token.startswith(_PAUSE_TOKEN)


class SpendingLimits:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._affordable: dict[tuple[str, int], tuple[set[int], str]] = {}  # by batch and budget
        self._midnight: asyncio.TimerHandle | None = None

    def daily(self) -> list[Budget]:
        amounts = self._host.settings(Settings).daily_amounts
        return [Budget.parse("day", "", amounts)] if amounts else []

    def covering(self, db: Reader, painting: Painting, batch: str, client: str) -> list[Budget]:
        of_batch = budgets.of_batch(db, batch, painting.number, painting.job)
        return self.daily() + of_batch + budgets.of_client(db, client)

    def objection(
        self, tx: Transaction, painting: Painting, job: JobRow, quote: Quote, covering: Sequence[Budget]
    ) -> Snooze | None:
        """It is returned, not raised, so that its pause is kept."""
        for restored in () if quote.free else self._host.jobs.paused(SPENDING, ""):
            self._host.jobs.pause(tx, Pause(painting.provider, "", restored.reason))
            return Snooze(0)
        if problem := approvals.objection(painting, quote, job.batch):
            return self._hold(tx, painting, job.batch, problem, _PAUSE_TOKEN)
        for budget in covering:
            try:
                budget.require_cover(painting.provider, painting.spec.model, quote)
                if not (currency := self._shortfall(tx, budget, painting.number, quote.worst)):
                    continue
                problem, token = budget.reached(tx, currency), _token(budget, currency)
            except BadInput as error:
                problem, token = error.problem, _PAUSE_TOKEN
            if budget.kind == "client":
                return Snooze(_CLIENT_BUDGET_SECONDS, str(problem))
            if budget.kind == "day" and not self._midnight:
                self._watch_for_midnight(ledger.today())
            return self._hold(tx, painting, budget.name, problem, token)
        return None

    def reconsider(self, tx: Transaction, batch: str | None = None) -> None:
        """There may be room again. Lifting a pause costs nothing, as every purchase is checked anyway."""
        if held := self._holding(batch):
            self._host.jobs.resume(tx, held)

    def restate(self, tx: Transaction, charged: Sequence[Budget]) -> None:
        """Cheaper purchases go on after a budget has paused some, and the pause's figures must follow."""
        for pause in self._holding(None):
            for budget in charged:
                for currency in budget.amounts:
                    if budget.kind != "client" and pause.token == _token(budget, currency):
                        reason = budget._replace(name=pause.batch).reached(tx, currency)
                        self._host.jobs.pause(tx, replace(pause, reason=reason))

    def changed(self, tx: Transaction) -> None:
        """Some batch has other rows to buy, or another budget, which others may share."""
        self._affordable.clear()
        self.reconsider(tx)

    def _shortfall(self, tx: Transaction, budget: Budget, painting: int, worst: Money | None) -> str:
        """The currency in which the budget has too little left, if any."""
        if not worst:
            return ""
        if ledger.units(worst) > budget.left(tx, worst.currency):
            return worst.currency
        if budget.kind != "batch" or (row := next(tx.execute(_ROW, (painting, budget.name)))[0]) is None:
            return ""
        # Rows that were affordable stay so. They are worked out afresh only when this one would be stopped.
        rows, short = self._affordable.get(key := (budget.name, budget.number), (set(), ""))
        if row not in rows and not (short and self._holding(budget.name)):
            rows, short = self._affordable[key] = _affordable_rows(self._host, tx, budget)
        return "" if row in rows else short

    def _hold(self, tx: Transaction, painting: Painting, batch: str, problem: Problem, token: str) -> Snooze:
        # Only this provider's part of the batch stops, so that the others can finish their rows.
        self._host.jobs.pause(tx, Pause(painting.provider, batch, problem, token, resumable=False))
        return Snooze(0)

    def _holding(self, batch: str | None) -> list[Pause]:
        held = [pause for pause in self._host.jobs.pauses if is_for_money(pause)]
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


def _token(budget: Budget, currency: str) -> str:
    return f"{_PAUSE_TOKEN} {budget.number} {currency}"


def _affordable_rows(host: Host, db: Reader, budget: Budget) -> tuple[set[int], str]:
    """The rows that the money covers whole, and the currency that then runs out, if any does.

    Providers run at their own pace, so without this a fast one would spend what a slow one needs to finish
    the same rows. Rows are taken in the order in which their jobs start.
    """
    left = {currency: budget.left(db, currency) for currency in budget.amounts}
    unsent: dict[int, list[Money | None]] = {}
    cells = {job: cell for job, *cell in db.execute(_CELLS, (budget.name,))}
    jobs = host.jobs.rows(db, cells).items()
    waiting = [(-job.priority, number) for number, job in jobs if job.is_waiting and job.batch == budget.name]
    for _, number in sorted(waiting):
        row, approved = cells[number]
        # A row stands where its last cell does: a model added later starts from the top of the sheet again.
        unsent[row] = [*unsent.pop(row, ()), decode_quote(approved).worst]
    rows: set[int] = set()
    for row, prices in unsent.items():
        for worst in prices:
            if worst and worst.currency in left:
                left[worst.currency] -= ledger.units(worst)
                if left[worst.currency] < 0:
                    return rows, worst.currency
        rows.add(row)
    return rows, ""

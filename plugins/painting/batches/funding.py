"""Which budgets a run spends from. Work that continues a batch continues its budget."""

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import cache

from msgspec import Struct

from paintonce.ipc.batches import Batch
from paintonce.plugins import BadInput, Reader, Transaction, as_json
from paintonce.plugins.painting.batches import sharing
from paintonce.plugins.painting.batches.cells import PlannedCell
from paintonce.plugins.painting.batches.lookup import Known, Progress, common_folder
from paintonce.plugins.painting.money import budgets, ledger
from paintonce.plugins.painting.money.budgets import Budget
from paintonce.plugins.painting.requests import destinations
from paintonce.plugins.painting.sql import AMONG, column, first, insert

_MEMBERS = "SELECT batch, budget FROM budget_member"
_FILES = "SELECT destination FROM cell WHERE batch = ?2 AND substr(destination, 1, length(?1)) = ?1"
_PAID_FILES = """SELECT destination, budget FROM delivery CROSS JOIN purchase USING (painting)
    CROSS JOIN budget_charge ON purchase = job WHERE path >= ?1 AND path < ?1 || char(1114111)"""
_HAS_ANY = f"SELECT 1 FROM cell INDEXED BY cell_painting WHERE painting {AMONG} AND batch = ? LIMIT 1"
# A batch's first budget counts all that the batch has spent, and what any take of its pictures cost elsewhere.
_PAST = """FROM purchase WHERE (batch_number = (SELECT number FROM batch WHERE name = ?1)
    OR painting IN (SELECT value FROM json_each(?2) UNION ALL SELECT other.painting
        FROM json_each(?2) CROSS JOIN take ON take.painting = value JOIN take AS other USING (picture)))"""


class Terms(Struct, frozen=True):
    """What a run does to budgets once it is admitted. It is stored with the plan."""

    continued: list[int] = []
    amounts: str | None = None
    afresh: bool = False
    tightens: bool = False  # it sets a first limit, or raises none


class Funding:
    def __init__(
        self, db: Reader, name: str, request: Batch, cells: Sequence[PlannedCell], known: Mapping[str, Known]
    ) -> None:
        self._own = budgets.of_batch(db, name)
        self._continued = continued = _continued(db, name, self._own, cells, list(known.values()))
        self._earlier = budgets.balances(db, continued)
        amounts = request.budget
        if request.new_budget and not (
            amounts := amounts or [*map(str, budgets.lowest_limits(self._earlier))]
        ):
            raise BadInput("This batch has no budget to start afresh.", 'Give one, as in --budget "20 USD".')
        self._given = given = Budget.parse("batch", name, amounts) if amounts else None
        tightens = given is not None and all(
            _is_within(db, given, old, request.new_budget) for old in continued
        )
        numbers = [each.number for each in continued]
        self.terms = Terms(numbers, given and given.encode(), request.new_budget, tightens)
        if given and (request.new_budget or not continued):
            past = {} if request.new_budget else _past_spending(db, name, known)
            self.budgets = [given]
            self.balances = [given.balance(db, currency, past.get(currency, 0)) for currency in given.amounts]
        else:
            self.budgets = (
                [each._replace(amounts=given.amounts) for each in continued] if given else continued
            )
            self.balances = budgets.balances(db, self.budgets)

    def notes(self) -> Iterator[str]:
        if self.terms.afresh:
            yield from (f"--new-budget ends the budget of {balance}." for balance in self._earlier)
            return
        for budget in self._continued:
            was = " + ".join(map(str, budget.amounts.values()))
            if budget not in self._own:
                yield f"It continues earlier work, and spends from that budget of {was}. --new-budget starts another."
            if self._given and self._given.amounts != budget.amounts:
                now = " + ".join(map(str, self._given.amounts.values()))
                yield f"--budget changes the limit from {was} to {now}."
        for balance in [] if self._continued else self.balances:
            if balance.spent.amount:
                yield f"The budget counts the {balance.spent} that this batch and its pictures have cost so far."


def join(tx: Transaction, name: str, terms: Terms) -> None:
    """At the first commit, so that no budget ends with the removal of its other batches meanwhile."""
    joining = f"INSERT OR IGNORE INTO budget_member SELECT ?, number FROM batch_budget WHERE number {AMONG}"
    tx.execute(joining, (name, as_json(terms.continued)))


def apply(tx: Transaction, name: str, terms: Terms) -> None:
    """At the last commit. A run that is stopped raises no limit, so it gets here only if it `tightens`."""
    continued = as_json(terms.continued)
    if terms.afresh:
        tx.execute(f"UPDATE batch_budget SET ended = 1 WHERE number {AMONG}", (continued,))
        tx.execute("DELETE FROM budget_member WHERE batch = ?", (name,))
    elif terms.continued:
        tx.execute(f"DELETE FROM budget_member WHERE batch = ? AND budget NOT {AMONG}", (name, continued))
    if not terms.amounts:
        return
    if own := [budget.number for budget in budgets.of_batch(tx, name)]:
        tx.execute(f"UPDATE batch_budget SET amounts = ? WHERE number {AMONG}", (terms.amounts, as_json(own)))
        return
    number = insert(tx, "batch_budget", amounts=terms.amounts)
    tx.execute("INSERT INTO budget_member VALUES (?, ?)", (name, number))
    if not terms.afresh:
        paintings = as_json(column(tx, "SELECT painting FROM cell WHERE batch = ?", (name,)))
        tx.execute(f"INSERT INTO budget_charge SELECT job, ?3 {_PAST}", (name, paintings, number))


def _is_within(db: Reader, new: Budget, old: Budget, afresh: bool) -> bool:
    return all(
        ledger.units(limit) <= (old.left(db, currency) if afresh else ledger.units(old.amounts.get(currency)))
        for currency, limit in new.amounts.items()
    )


def _continued(
    db: Reader, name: str, own: list[Budget], cells: Sequence[PlannedCell], known: Sequence[Known]
) -> list[Budget]:
    """The batch's own budgets, and those of the work with which it shares a file or an unsent painting.

    One that `--new-budget` has ended counts only for want of another, as the work would then have no limit at all.
    """
    numbers = {budget.number for budget in own}
    if others := [(batch, budget) for batch, budget in db.execute(_MEMBERS) if budget not in numbers]:
        stems = _spellings(db, cells, {batch for batch, _ in others})
        prefix = destinations.common_start(stems)
        every = as_json(each.painting for each in known)
        unsent = as_json(
            each.painting for each in known if each.progress in (Progress.QUEUED, Progress.UNBOUGHT)
        )
        for batch, budget in others:
            files = (destinations.split(path)[0] for (path,) in db.execute(_FILES, (prefix, batch)))
            paintings = every if sharing.was_renamed(db, batch) else unsent
            if not stems.isdisjoint(files) or first(db, _HAS_ANY, (paintings, batch)):
                numbers.add(budget)
        # A file stays where it is after its row has left the sheet that paid for it.
        numbers.update(
            b for path, b in db.execute(_PAID_FILES, (prefix,)) if destinations.split(path)[0] in stems
        )
    query = f"SELECT amounts, number FROM batch_budget WHERE number {AMONG} AND ended = ?"
    live, ended = (
        [Budget.decode("batch", name, *row) for row in db.execute(query, (as_json(numbers), is_ended))]
        for is_ended in (False, True)
    )
    return live or own or ended


def _spellings(db: Reader, cells: Sequence[PlannedCell], others: set[str]) -> set[str]:
    """The cells' files without their endings, also as the other batches would reach them through a link."""
    real_folder = cache(os.path.realpath)
    stems = {destinations.split(cell.destination)[0] for cell in cells}
    real = {f"{real_folder(folder)}/{name}" for folder, _, name in (stem.rpartition("/") for stem in stems)}
    for batch in others:
        folder = common_folder(db, batch)
        if folder and (target := real_folder(folder)) != folder:
            stems |= {folder + stem.removeprefix(target) for stem in real if stem.startswith(f"{target}/")}
    return stems | real


def _past_spending(db: Reader, name: str, known: Mapping[str, Known]) -> dict[str, int]:
    query = f"SELECT currency, sum(reserved) {_PAST} AND billed != 'no' GROUP BY currency"
    return dict(db.execute(query, (name, as_json(each.painting for each in known.values()))))

"""What a run would buy: the sheet's cells, less what any batch has bought. It changes nothing."""

import os
from collections import Counter
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import msgspec

from paintonce.ipc.batches import Batch, Plan, Sample
from paintonce.ipc.paintings import Price
from paintonce.plugins import BadInput, Caller, Reader, as_json
from paintonce.plugins.painting.batches.cells import Expander, PlannedCell
from paintonce.plugins.painting.batches.faults import Faults
from paintonce.plugins.painting.batches.lookup import Progress, look_up
from paintonce.plugins.painting.batches.outputs import Outputs
from paintonce.plugins.painting.batches.picture_notes import picture_notes
from paintonce.plugins.painting.batches.reboot_note import reboot_note
from paintonce.plugins.painting.money import ledger
from paintonce.plugins.painting.money.budgets import Budget
from paintonce.plugins.painting.requests import destinations
from paintonce.plugins.painting.services import Services
from paintonce.plugins.painting.sql import AMONG, column
from paintonce.plugins.transport import Quote

_SAMPLES = 3
_EARLIER = "SELECT destination, identity FROM cell JOIN painting ON number = painting WHERE batch = ?"


class Planner:
    """Runs in a thread, on one snapshot."""

    def __init__(self, services: Services, request: Batch, caller: Caller, db: Reader) -> None:
        if not os.path.isabs(request.folder):
            raise BadInput("`folder` must be an absolute path.")
        self.request = request
        self.caller = caller
        self.name = request.name or _name(db, request)
        given = Budget.parse("batch", self.name, request.budget) if request.budget else None
        self.buying: set[int] = set()  # positions
        self.missing: set[int] = set()  # bought, and not in their place
        self._services, self._db = services, db
        earlier: dict[str, str] = dict(db.execute(_EARLIER, (self.name,)))
        earlier_identities = set(earlier.values())
        self.expander = Expander(
            services, db, request, caller, destinations.safe(self.name), earlier_identities
        )

        faults = Faults()
        rows = len(request.table.rows)
        limit = min(request.limit or rows, rows)
        cells = self.expander.expand(range(limit), faults)
        repeated = len(cells) - len({cell.identity for cell in cells})
        # Rows beyond the limit have not left the sheet: those that the batch already has stay in it.
        beyond = self.expander.expand(range(limit, rows), Faults()) if earlier else []
        self._outputs = Outputs(services.host, db, cells + beyond, earlier)
        self._outputs.number_repeats(cells + beyond)
        self.cells = cells + [cell for cell in beyond if cell.identity in earlier_identities]
        self._known = look_up(services.host, db, [cell.identity for cell in self.cells])

        counts = Counter(self._classify(cell) for cell in cells)
        self._require_writable(cells)
        # Running the batch lets all its queued work go on, so what waits beyond the limit is priced too.
        unsent = [c for c in self.cells if c.position in self.buying or self._progress(c) is Progress.QUEUED]
        self._outputs.check(cells, {cell.position for cell in unsent}, request.table.lines, faults)
        for cell in unsent:
            if cell.position in self.expander.outdated:
                faults.add(request.table.lines[cell.row], self.expander.outdated[cell.position])
        faults.raise_any()

        self.providers = [self.expander.providers[name] for name in {cell.provider for cell in unsent}]
        self.budget = self._budget(given)
        price = self._price(unsent)
        self.plan = Plan(
            name=self.name,
            rows=limit,
            paintings=len(cells),
            new=counts["new"],
            changed=counts["changed"],
            queued=len(unsent) - len(self.buying),
            bought=counts["bought"],
            redeliver=len(self.missing),
            unresolved=counts["unresolved"],
            dropped=self._count_dropped(earlier_identities),
            repeated=repeated,
            price=price,
            budget=list(self.budget.amounts.values()) if self.budget else [],
            samples=[_sample(cell) for cell in (unsent or cells)[:_SAMPLES]],
            notes=[*request.table.notes, *self._vendor_notes(unsent), *self._budget_notes(price)],
        )
        self.plan.notes += services.accounts.notes(self.providers, caller)
        self.plan.notes += picture_notes(unsent, self.expander.providers, self.expander.inputs)
        self.plan.notes += reboot_note(services, caller, self.providers, price)

    def _progress(self, cell: PlannedCell) -> Progress:
        found = self._known.get(cell.identity)
        return found.progress if found else Progress.UNBOUGHT

    def _classify(self, cell: PlannedCell) -> str:
        match self._progress(cell):
            case Progress.UNBOUGHT:
                self.buying.add(cell.position)
                return "changed" if self._outputs.had_another(cell) else "new"
            case Progress.QUEUED:
                return "queued"
            case Progress.UNRESOLVED:
                return "unresolved"
            case Progress.STORED if self._outputs.count_present(cell) < self._known[cell.identity].stored:
                self.missing.add(cell.position)
        return "bought"

    def _count_dropped(self, earlier_identities: set[str]) -> int:
        """The queued paintings whose rows have left the sheet."""
        left = earlier_identities - {cell.identity for cell in self.cells}
        return sum(
            found.progress is Progress.QUEUED
            for found in look_up(self._services.host, self._db, list(left)).values()
        )

    def _require_writable(self, cells: list[PlannedCell]) -> None:
        due = [cell for cell in cells if cell.position in self.buying or cell.position in self.missing]
        folders = {cell.destination.rpartition("/")[0] or "/" for cell in due}
        for folder in {destinations.nearest_existing(folder) for folder in folders}:
            destinations.require_writable(folder)

    def _budget(self, given: Budget | None) -> Budget | None:
        """A sheet under a new name keeps the budget of the work that it takes over, and what that has cost."""
        others = Counter(found.batch for found in self._known.values() if found.progress is Progress.QUEUED)
        saved = (Budget.load(self._db, "batch", name) for name in [self.name, *dict(others.most_common())])
        if not (budget := given or next(filter(None, saved), None)):
            return None
        carried = self._db.execute(
            f"""SELECT currency, sum(reserved) FROM purchase WHERE painting {AMONG}
            AND batch != ? AND billed != 'no' AND currency != '' GROUP BY currency""",
            (as_json(found.painting for found in self._known.values()), self.name),
        )
        return budget._replace(name=self.name, carried=dict(carried))

    def _price(self, unsent: list[PlannedCell]) -> Price:
        """Also raises each cell's quote by past overruns, and refuses one that a budget could not count."""
        budgets = self._services.budgets.daily()
        if self.budget:
            budgets.insert(0, self.budget)

        @cache
        def settle(provider: str, model: str, quote: Quote) -> Quote:
            raised = ledger.with_overrun(self._db, provider, model, quote)
            for budget in budgets:
                budget.require_cover(provider, model, raised)
            return raised

        for cell in unsent:
            cell.quote = settle(cell.provider, cell.spec.model, cell.quote)
        return ledger.total(cell.quote for cell in unsent)

    def _vendor_notes(self, unsent: list[PlannedCell]) -> Iterator[str]:
        for name, model in sorted({(cell.provider, cell.spec.model) for cell in unsent}):
            if note := self.expander.providers[name].unlisted_note(model):
                yield note
        for provider in self.providers:
            if provider.transport_name == "sketch":
                yield "sketch draws offline and is no AI model. Choose a vendor with -m."
            elif not self._services.accounts.is_set_up(provider, self.caller) and provider.needs_key:
                variables = self._services.accounts.brought(provider, self.caller)
                yield f"{provider.name} has no key yet. {self._services.accounts.keys.advice(provider, variables)}"

    def _budget_notes(self, price: Price) -> Iterator[str]:
        if not self.budget:
            return
        for currency, amount in self.budget.carried.items():
            yield f"The budget counts the {ledger.money(amount, currency)} that these pictures cost in other batches."
        for worst in price.worst:
            left, needed = self.budget.left(self._db, worst.currency), ledger.units(worst)
            if left < needed:
                left = max(left, 0)
                room, share = ledger.money(left, worst.currency), left / needed
                yield f"The budget has {room} left, {share:.0%} of the worst case. Past that, the batch pauses."


def _sample(cell: PlannedCell) -> Sample:
    return Sample(cell.spec.prompt, f"{cell.provider}/{cell.spec.model}", cell.destination)


def _name(db: Reader, request: Batch) -> str:
    if not request.source:
        return f"rows-{destinations.digest(msgspec.json.encode(request.table.rows).decode())}"
    same_file = "SELECT name FROM batch WHERE source = ? ORDER BY rowid DESC"
    if names := column(db, same_file, (request.source,)):
        return str(names[0])
    stem = destinations.safe(Path(request.source).stem)[:100] or "batch"
    taken = set(column(db, "SELECT name FROM batch"))
    name, number = stem, 1
    while name in taken:
        number += 1
        name = f"{stem}-{number}"
    return name

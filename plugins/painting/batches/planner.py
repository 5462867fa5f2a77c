"""What a run would buy: the sheet's cells, less what any batch has bought. It changes nothing."""

import os
from collections import Counter
from collections.abc import Iterator
from functools import cache, partial

from paintonce.ipc.batches import Batch, Plan, Sample
from paintonce.ipc.jobs import SPENDING
from paintonce.ipc.paintings import Price
from paintonce.plugins import BadInput, Reader
from paintonce.plugins.painting.batches import sharing
from paintonce.plugins.painting.batches.cells import Expander, PlannedCell
from paintonce.plugins.painting.batches.faults import Faults
from paintonce.plugins.painting.batches.funding import Funding
from paintonce.plugins.painting.batches.lookup import Progress, look_up
from paintonce.plugins.painting.batches.outputs import Outputs
from paintonce.plugins.painting.batches.picture_notes import picture_notes
from paintonce.plugins.painting.batches.reboot_note import reboot_note
from paintonce.plugins.painting.batches.tickets import Ticket
from paintonce.plugins.painting.money import budgets, ledger, overruns
from paintonce.plugins.painting.money.spending import is_for_money
from paintonce.plugins.painting.requests import destinations
from paintonce.plugins.painting.services import Services
from paintonce.plugins.transport import Quote

_SAMPLES = 3
_EARLIER = "SELECT destination, identity FROM cell JOIN painting ON number = painting WHERE batch = ?"


class Planner:
    """Runs in a thread, on one snapshot."""

    def __init__(self, services: Services, request: Batch, ticket: Ticket, db: Reader) -> None:
        if not os.path.isabs(request.folder):
            raise BadInput("`folder` must be an absolute path.")
        self.request = request
        self.caller = caller = ticket.caller
        self.name = ticket.name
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
        cells = self.expander.expand(
            range(limit), faults, partial(ticket.report, "checking rows", total=limit)
        )
        repeated = len(cells) - len({cell.identity for cell in cells})
        # Rows beyond the limit have not left the sheet: those that the batch already has stay in it.
        beyond = self.expander.expand(range(limit, rows), Faults(), lambda row: None) if earlier else []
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
        self.priced = {cell.position for cell in unsent}
        self.funding = funding = Funding(db, self.name, request, self.cells, self._known)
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
            budget=budgets.lowest_limits(funding.balances),
            balances=funding.balances,
            samples=[_sample(cell) for cell in (unsent or cells)[:_SAMPLES]],
            notes=[
                *request.table.notes,
                *self._vendor_notes(unsent),
                *funding.notes(),
                *self._budget_notes(price),
                *self._pause_notes(price),
            ],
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
        known = look_up(host := self._services.host, self._db, list(left)).values()
        jobs = [each.job for each in known if each.progress is Progress.QUEUED and each.batch == self.name]
        return len(jobs) - len(sharing.wanted_elsewhere(host, self._db, self.name, jobs))

    def _require_writable(self, cells: list[PlannedCell]) -> None:
        due = [cell for cell in cells if cell.position in self.buying or cell.position in self.missing]
        folders = {cell.destination.rpartition("/")[0] or "/" for cell in due}
        for folder in {destinations.nearest_existing(folder) for folder in folders}:
            destinations.require_writable(folder)

    def _price(self, unsent: list[PlannedCell]) -> Price:
        """Also raises each cell's quote by past overruns, and refuses one that a budget could not count."""
        covering = self.funding.budgets + self._services.limits.daily()

        @cache
        def settle(provider: str, model: str, quote: Quote) -> Quote:
            raised = overruns.applied(
                self._db, provider, self.expander.providers[provider].model(model), quote
            )
            for budget in covering:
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
        for worst in price.worst:
            lefts = [each.left for each in self.funding.balances if each.left.currency == worst.currency]
            if (left := min(lefts, key=ledger.units, default=worst)).amount < worst.amount:
                share = left.amount / worst.amount
                yield f"The budget has {left} left, {share:.0%} of the worst case. Past that, the batch pauses."

    def _pause_notes(self, price: Price) -> Iterator[str]:
        jobs = self._services.host.jobs
        queues = [provider.name for provider in self.providers] + [SPENDING] * bool(price.paid)
        held = {
            pause.reason for queue in queues for pause in jobs.paused(queue, "") if not is_for_money(pause)
        }
        yield from sorted(f"It will wait behind a pause. {reason}" for reason in held)


def _sample(cell: PlannedCell) -> Sample:
    return Sample(cell.spec.prompt, f"{cell.provider}/{cell.spec.model}", cell.destination)

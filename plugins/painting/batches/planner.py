"""What a run would buy: the sheet's cells, less what any batch has bought. It changes nothing."""

import os
from collections import Counter
from collections.abc import Iterator
from functools import cache, partial
from itertools import chain, islice

from msgspec.structs import replace

from paintonce.ipc.batches import Batch, Plan, Sample
from paintonce.ipc.paintings import Price
from paintonce.plugins import BadInput, Reader, job_id
from paintonce.plugins.painting.batches import (
    cut_pictures,
    default_models,
    plan_notes,
    recipes,
    redo,
    sharing,
    takes,
    verdicts,
)
from paintonce.plugins.painting.batches.cells import Expander, PlannedCell
from paintonce.plugins.painting.batches.faults import Faults
from paintonce.plugins.painting.batches.funding import Funding
from paintonce.plugins.painting.batches.last_run import LastRun
from paintonce.plugins.painting.batches.lookup import Progress, look_up
from paintonce.plugins.painting.batches.outputs import Outputs
from paintonce.plugins.painting.batches.picture_notes import picture_notes
from paintonce.plugins.painting.batches.reboot_note import reboot_note
from paintonce.plugins.painting.batches.reordering import Reordering
from paintonce.plugins.painting.batches.rows import Rows
from paintonce.plugins.painting.batches.tickets import Ticket
from paintonce.plugins.painting.economy import at_vendor, routes
from paintonce.plugins.painting.money import budgets, ledger, overruns
from paintonce.plugins.painting.purchases import claims, conversion
from paintonce.plugins.painting.requests import destinations
from paintonce.plugins.painting.requests.url_copies import UrlCopies
from paintonce.plugins.painting.services import Services
from paintonce.plugins.transport import Quote

_SAMPLES = 3
_UNSENT = (Progress.UNBOUGHT, Progress.QUEUED)
_EARLIER = "SELECT destination, identity FROM cell JOIN painting ON number = painting WHERE batch = ?"
_PAST_HTML = "--html strip sends only its text, and --html keep sends it as it is."


class Planner:
    """Runs in a thread, on one snapshot."""

    def __init__(
        self, services: Services, request: Batch, ticket: Ticket, copies: UrlCopies, db: Reader
    ) -> None:
        if not os.path.isabs(request.folder):
            raise BadInput("`folder` must be an absolute path.")
        if request.economy is None:  # so that leaving the option out never doubles a price
            request = replace(request, economy=recipes.is_economy(db, ticket.name))
        self.request, self.caller, self.name = request, ticket.caller, ticket.name
        self.fit = conversion.check_fit(request.fit)
        self._services, self._db = services, db
        earlier: dict[str, str] = dict(db.execute(_EARLIER, (self.name,)))
        self._earlier = set(earlier.values())
        rows, faults = Rows(request), Faults()
        filled, default_out = replace(request, table=rows.table), destinations.safe(self.name)
        kept = default_models.kept(db, self.name, request)
        self.expander = Expander(services, db, filled, self.caller, default_out, self._earlier, copies, kept)

        every, chosen = self._expand(rows, faults, ticket), set(rows.chosen)
        repeated = _count_repeated([cell for cell in every if cell.row in chosen])
        self._outputs = Outputs(services.host, db, every, earlier)
        last_run = partial(LastRun, services.host, db, request, self.expander)
        self._last_run = last_run(self.name)
        self._outputs.number_repeats(every, self._last_run)
        every += self._cells_of_faulty_rows(every, len(rows.table.rows))
        every.sort(key=lambda cell: cell.position)
        # Rows that are left out have not left the sheet: those that the batch already has stay in it.
        self.cells = [cell for cell in every if cell.row in chosen or cell.identity in self._earlier]
        self._known = look_up(services.host, db, [cell.identity for cell in self.cells])
        unsent = self._unsent(chosen)
        self._check(chosen, unsent, faults)
        if faulty := faults.lines:
            chosen = {number for number in chosen if rows.table.lines[number] not in faulty}
            if not (request.skip_faults and chosen):
                raise faults.refusal(len(rows.chosen))
            self.cells = [cell for cell in self.cells if cell.row in chosen or cell.identity in self._earlier]
            self._known = {
                cell.identity: self._known[cell.identity]
                for cell in self.cells
                if cell.identity in self._known
            }
            unsent = self._unsent(chosen)

        self.outdated: set[int] = set()  # left out, and with the picture of an earlier request
        self._keep_changed_rows_left_out(every, set(range(len(rows.table.rows))) - chosen)
        cells = [cell for cell in self.cells if cell.row in chosen]
        self.buying: set[int] = set()  # positions
        self.missing: set[int] = set()  # bought, and not in their place
        self.yielded: set[int] = set()  # bought, and their place has a newer picture
        self.held: list[
            tuple[str, int]
        ] = []  # the files that it takes from other batches, and the claims to beat
        self._reordering = Reordering(db, self.name, request, earlier, self._known, last_run)
        found = (self._known.get(cell.identity) for cell in cells)
        stored = (each.painting for each in found if each and each.progress is Progress.STORED)
        self._cut = cut_pictures.among(db, services.host.files, stored)
        counts = Counter(self._classify(cell) for cell in cells)
        self._require_writable(cells)
        claiming = [cell for cell in self.cells if cell.position not in self.yielded]
        self.held += self._reordering.holds(claiming, self.buying | self.missing).items()
        self.priced = {cell.position for cell in unsent}
        # Redos that wait go on with the batch too, so they are priced and approved with it.
        chosen_takes = [each.painting for each in self._known.values()]
        self.redos = redos = redo.unsent(
            services, db, chosen_takes, self.caller, bool(request.economy), request.price
        )
        paid_to = {cell.provider for cell in unsent}.union(each.provider for each in redos)
        self.providers = [services.providers.get(name) for name in paid_to]
        self.funding = funding = Funding(db, self.name, request, self.cells, self._known)
        self.recipe = recipes.of(request, self.expander)
        price = self._price(unsent)
        wanted = chain(
            ((cell.provider, cell.spec, cell.quote) for cell in unsent),
            ((each.provider, each.spec, each.approved) for each in redos),
        )
        displaced = (self._outputs.displaced(cell) for cell in cells if cell.position not in self.yielded)
        self.plan = Plan(
            name=self.name,
            rows=len(chosen),
            paintings=len(cells),
            new=counts["new"],
            changed=counts["changed"],
            queued=len(unsent) - len(self.buying) + len(redos),
            bought=counts["bought"],
            redeliver=len(self.missing),
            unresolved=counts["unresolved"],
            dropped=self._count_dropped(),
            repeated=repeated,
            price=price,
            budget=budgets.lowest_limits(funding.balances),
            balances=funding.balances,
            samples=[self._sample(cell) for cell in (unsent or cells)[:_SAMPLES]],
            notes=list(self._notes(unsent, price)),
            left_out=len(rows.table.rows) - len(chosen),
            faults=faults.in_words(),
            replaces_kept=takes.count_kept(db, filter(None, displaced)),
            yielded=len(self.yielded),
            cancels=at_vendor.count_unwanted(services.host, db, self.name, chosen_takes),
            economy=bool(request.economy),
            routes=routes.compare(services, self.caller, wanted),
            refusal=services.accounts.refusal(paid_to, self.caller),
        )

    def _expand(self, rows: Rows, faults: Faults, ticket: Ticket) -> list[PlannedCell]:
        """In the sheet's order, so that identical rows are numbered alike whichever of them are chosen."""
        total, chosen = len(rows.table.rows), set(rows.chosen)
        others = [number for number in range(total) if number not in chosen]
        if others and not self._earlier:
            others = self.expander.alike(others, rows.chosen)
        cells = self.expander.expand(
            sorted([*chosen, *others]), faults, lambda done: ticket.report("checking rows", done, total)
        )
        faults.keep_only(rows.table.lines[number] for number in chosen)
        return cells

    def _cells_of_faulty_rows(self, every: list[PlannedCell], rows: int) -> list[PlannedCell]:
        """A row that cannot be checked now, as its photo has gone, keeps what it had if it asks for the same."""
        unchecked = set(range(rows)).difference(cell.row for cell in every) if self._earlier else set()
        if not unchecked or self._earlier <= (placed := {cell.identity for cell in every}):
            return []
        kept: dict[int, PlannedCell] = {}
        # A name that is made from the row's number can have gone to another row.
        _, by_number = self.expander.namer.key() or ([], False)
        renumbered = {cell.destination for cell in every if by_number}
        for cell in self._last_run.cells(unchecked, edited=False):
            is_free = cell.identity not in placed and cell.destination not in renumbered
            if is_free and cell.provider in self.expander.providers:
                kept.setdefault(cell.position, cell)
        return list(kept.values())

    def _keep_changed_rows_left_out(self, every: list[PlannedCell], left_out: set[int]) -> None:
        """A row that now asks for something else, but is left out, keeps what it has bought until its turn."""
        if not left_out or not (gone := self._earlier - {cell.identity for cell in self.cells}):
            return
        positions, files = {cell.position for cell in self.cells}, {cell.destination for cell in self.cells}
        today = {cell.position: cell for cell in every}
        known = look_up(self._services.host, self._db, list(gone))
        unpainted = at_vendor.paintings(self._db)
        for cell in self._last_run.cells(left_out, edited=True):
            found = known.get(cell.identity)
            if not found or found.progress in _UNSENT or cell.position in positions:
                continue
            # Its file's name can have gone to another row, if it is made from the row's number.
            names = cell.destination, today.get(cell.position, cell).destination
            free = [name for name in names if name not in files]
            if free and (found.stored or found.painting not in unpainted):
                positions.add(cell.position)
                files.add(free[0])
                self._known[cell.identity] = found
                self.outdated.add(cell.position)
                self.cells.append(replace(cell, destination=free[0]))
        self.cells.sort(key=lambda cell: cell.position)

    def _unsent(self, chosen: set[int]) -> list[PlannedCell]:
        """Running the batch lets all its queued work go on, so what waits in rows that are left out counts too."""
        wanted = {True: _UNSENT, False: (Progress.QUEUED,)}
        return [cell for cell in self.cells if self._progress(cell) in wanted[cell.row in chosen]]

    def _check(self, chosen: set[int], unsent: list[PlannedCell], faults: Faults) -> None:
        lines = self.request.table.lines
        # A row that is left out and has a picture still has its file, and comes first to it.
        cells = sorted(self.cells, key=lambda cell: cell.row in chosen)
        self._outputs.check(cells, {cell.position for cell in unsent if cell.row in chosen}, lines, faults)
        faults.keep_only(lines[number] for number in chosen)
        for cell in unsent:
            if cell.position in self.expander.outdated:
                faults.add(lines[cell.row], self.expander.outdated[cell.position])
            elif cell.row in chosen and (name := self.expander.html_column(cell)):
                faults.add(lines[cell.row], f"The {name!r} cell holds HTML.", _PAST_HTML)

    def _progress(self, cell: PlannedCell) -> Progress:
        found = self._known.get(cell.identity)
        return found.progress if found else Progress.UNBOUGHT

    def _classify(self, cell: PlannedCell) -> str:
        match self._progress(cell):
            case Progress.UNBOUGHT:
                self.buying.add(cell.position)
                return "new" if self._outputs.displaced(cell) is None else "changed"
            case Progress.QUEUED:
                return "queued"
            case Progress.UNRESOLVED:
                return "unresolved"
            case Progress.STORED:
                found = self._known[cell.identity]
                painting, stored = found.painting, found.stored
                if self._outputs.count_present(cell, painting, self.fit) < stored or painting in self._cut:
                    self._put_back(cell, painting)
        return "bought"

    def _put_back(self, cell: PlannedCell, painting: int) -> None:
        place = claims.Place(self.name, cell.destination, self.fit)
        if self._outputs.has_picture_at(cell) and (
            newer := claims.newer_at(self._db, painting, place, cell.spec.n)
        ):
            if not self._reordering.overrules(cell, newer):
                self.yielded.add(cell.position)
                return
            self.held.append((cell.destination, claims.strongest(self._db, newer)))
        self.missing.add(cell.position)

    def _count_dropped(self) -> int:
        """The queued paintings whose rows have left the sheet."""
        left = self._earlier - {cell.identity for cell in self.cells}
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
        return ledger.total([*(cell.quote for cell in unsent), *(each.approved for each in self.redos)])

    def _sample(self, cell: PlannedCell) -> Sample:
        spec, model = cell.spec, self.expander.providers[cell.provider].model(cell.spec.model)
        comes_as = str(spec.params.get("output_format") or model.output_format)
        path = destinations.expected_path(cell.destination, spec.n, comes_as)
        return Sample(spec.prompt, f"{cell.provider}/{spec.model}", path)

    def _notes(self, unsent: list[PlannedCell], price: Price) -> Iterator[str]:
        services, expander = self._services, self.expander
        providers = {provider.name: provider for provider in self.providers}
        yield from self.request.table.notes
        if count := len(expander.read_differently):
            yield (
                f"paintonce 0.1.0 read this workbook without its number formats. What it bought stays bought: "
                f"{count:,} of these pictures. Their prompts had the plain numbers."
            )
        yield from cut_pictures.note(len(self._cut))
        yield from recipes.differences(recipes.load(self._db, self.name), self.recipe)
        yield from expander.models.notes
        yield from plan_notes.price_notes(self.request.price, unsent)
        yield from plan_notes.vendor_notes(services, self.caller, providers, unsent)
        for cell in islice((cell for cell in self.cells if cell.position in self.yielded), _SAMPLES):
            keep = verdicts.keep_command(job_id(self._known[cell.identity].job), self.name)
            yield f"{cell.destination} has another picture. To put this batch's there: {keep}."
        due = self.priced | self.missing
        files = {cell.destination for cell in self.cells if cell.position in due}
        own = {each.painting for each in self._known.values()}
        yield from sharing.rival_notes(
            services.host, self._db, self.name, files, own, at_vendor.paintings(self._db)
        )
        yield from at_vendor.vendor_wait_notes(self._db, own, bool(self.request.economy))
        yield from self.funding.notes()
        yield from plan_notes.budget_notes(self.funding.balances, price, bool(self.request.economy))
        today = budgets.balances(self._db, services.limits.daily())
        yield from plan_notes.daily_notes(today, price, bool(self.request.economy))
        yield from plan_notes.pause_notes(services.host.jobs, providers, price)
        yield from services.accounts.notes(self.providers, self.caller)
        yield from picture_notes(unsent, expander.providers, expander.inputs, self.fit)
        yield from reboot_note(services, self.caller, self.providers, price)


def _count_repeated(cells: list[PlannedCell]) -> int:
    return len(cells) - len({cell.identity for cell in cells})

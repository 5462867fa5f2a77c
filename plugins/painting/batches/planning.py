"""What a run would buy: the sheet's cells, less what any batch has bought. It changes nothing."""

import itertools
import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import msgspec

from paintonce.ipc.batches import Batch, Plan, Sample
from paintonce.plugins import BadInput, Caller, Reader, as_json
from paintonce.plugins.painting import destinations, ledger
from paintonce.plugins.painting.batches.expanding import Expander, Faults, Wanted
from paintonce.plugins.painting.batches.standing import Stage, Standing, look_up
from paintonce.plugins.painting.budgets import Budget
from paintonce.plugins.painting.studio import Studio
from paintonce.plugins.transport import Quote

_SAMPLES = 3


class Planner:
    """Runs in a thread, on one snapshot."""

    def __init__(self, studio: Studio, request: Batch, caller: Caller, db: Reader) -> None:
        if not os.path.isabs(request.folder):
            raise BadInput("`folder` must be an absolute path.")
        self.request = request
        self.caller = caller
        self.name = request.name or _name(db, request)
        given = Budget.parse("batch", self.name, request.budget) if request.budget else None
        self.buying: set[int] = set()  # positions
        self.missing: set[int] = set()  # bought, and not in their place
        self._studio, self._db = studio, db
        self._faults = Faults()
        self._listing = cache(_names_in)
        self.expander = Expander(studio, request, caller, destinations.safe(self.name))
        earlier = "SELECT destination, identity FROM cell JOIN painting ON number = painting WHERE batch = ?"
        self._earlier: dict[str, str] = dict(db.execute(earlier, (self.name,)))

        rows = len(request.table.rows)
        limit = min(request.limit or rows, rows)
        cells = self.expander.expand(range(limit), self._faults)
        # Rows beyond the limit have not left the sheet: those that the batch already has stay in it.
        beyond = self.expander.expand(range(limit, rows), Faults()) if self._earlier else []
        self._read_deliveries(cells + beyond)
        repeated = self._number_repeats(cells + beyond, limit)
        kept = set(self._earlier.values())
        self.cells = cells + [cell for cell in beyond if cell.identity in kept]
        self._known = look_up(db, [cell.identity for cell in self.cells])

        counts = Counter(self._classify(cell) for cell in cells)
        # Running the batch lets all its queued work go on, so what waits beyond the limit is priced too.
        unsent = [c for c in self.cells if c.position in self.buying or self._stage(c) is Stage.QUEUED]
        self._check_places(cells)
        self._faults.raise_any()
        self.providers = [self.expander.providers[name] for name in {cell.provider for cell in unsent}]
        self.budget = budget = self._budget(given)
        self._price(unsent, [*filter(None, [budget]), *studio.budgets.daily()])
        left = look_up(db, list(kept - {cell.identity for cell in self.cells}))
        self.plan = Plan(
            self.name,
            limit,
            len(cells),
            counts["new"],
            counts["changed"],
            len(unsent) - len(self.buying),
            counts["bought"],
            len(self.missing),
            counts["unresolved"],
            sum(standing.stage is Stage.QUEUED for standing in left.values()),
            repeated,
            ledger.total(cell.quote for cell in unsent),
            list(budget.amounts.values()) if budget else [],
            [
                Sample(c.spec.prompt, f"{c.provider}/{c.spec.model}", c.destination)
                for c in (unsent or cells)[:_SAMPLES]
            ],
            [*request.table.notes, *self._notes(unsent, budget)],
        )

    def _read_deliveries(self, cells: list[Wanted]) -> None:
        prefix = os.path.commonprefix([destinations.split(cell.destination)[0] for cell in cells] or ["?"])
        rows = self._db.execute(
            """SELECT path, sha256, destination, identity FROM delivery JOIN painting ON number = painting
            WHERE path >= ?1 AND path < ?1 || char(1114111)""",
            (prefix,),
        )
        self._ours: dict[str, str] = {}
        self._occupant = dict(self._earlier)
        self._delivered: dict[tuple[str, str], list[str]] = defaultdict(list)
        for path, sha, destination, identity in rows:
            self._ours[path] = sha
            self._delivered[identity, destination].append(path)
            self._occupant.setdefault(destination, identity or "")

    def _number_repeats(self, cells: list[Wanted], limit: int) -> int:
        """Rows that ask for the same picture each get their own. Each keeps the one that it had before."""
        taken: set[str] = set()
        fresh = []
        within = [cell.identity for cell in cells if cell.row < limit]
        for cell in cells:
            before = self._occupant.get(cell.destination, "")
            if before.startswith(cell.identity) and before not in taken:
                cell.identity = before
                taken.add(before)
            else:
                fresh.append(cell)
        repeats: Counter[str] = Counter()
        for cell in fresh:
            digest = cell.identity
            while cell.identity is digest or cell.identity in taken:
                cell.identity = f"{digest}.{repeats[digest]}"
                repeats[digest] += 1
        return len(within) - len(set(within))

    def _stage(self, cell: Wanted) -> Stage:
        return standing.stage if (standing := self._known.get(cell.identity)) else Stage.UNBOUGHT

    def _classify(self, cell: Wanted) -> str:
        match self._stage(cell):
            case Stage.UNBOUGHT:
                self.buying.add(cell.position)
                return (
                    "new"
                    if self._occupant.get(cell.destination, cell.identity) == cell.identity
                    else "changed"
                )
            case Stage.QUEUED:
                return "queued"
            case Stage.UNRESOLVED:
                return "unresolved"
            case Stage.STORED if not self._in_place(cell, self._known[cell.identity]):
                self.missing.add(cell.position)
        return "bought"

    def _in_place(self, cell: Wanted, standing: Standing) -> bool:
        return (
            sum(map(self._exists, self._delivered.get((cell.identity, cell.destination), ())))
            >= standing.stored
        )

    def _exists(self, path: str) -> bool:
        folder, _, name = path.rpartition("/")
        return name in self._listing(folder)

    def _check_places(self, cells: list[Wanted]) -> None:
        lines = self.request.table.lines
        claimed: dict[str, Wanted] = {}
        folders = set()
        for cell in cells:
            for index in range(cell.spec.n):
                path = destinations.numbered(cell.destination, index, cell.spec.n)
                if (first := claimed.setdefault(path, cell)) is not cell:
                    clash = "Every model or seed gets the same file name. Put {model} and {seed} in --out."
                    if first.row != cell.row:
                        clash = (
                            f"{path} is also the file of line {lines[first.row]}. Make --out differ by row."
                        )
                    self._faults.add(lines[cell.row], clash)
                elif cell.position in self.buying and self._exists(path):
                    try:
                        destinations.require_vacant(path, self._ours.get(path))
                    except BadInput as fault:
                        self._faults.add(lines[cell.row], fault)
            if cell.position in self.buying or cell.position in self.missing:
                folders.add(cell.destination.rpartition("/")[0] or "/")
        for folder in {destinations.nearest_existing(folder) for folder in folders}:
            destinations.require_writable(folder)

    def _budget(self, given: Budget | None) -> Budget | None:
        """A sheet under a new name keeps the budget of the work that it takes over, and what that has cost."""
        others = Counter(
            standing.batch for standing in self._known.values() if standing.stage is Stage.QUEUED
        )
        saved = (Budget.load(self._db, "batch", name) for name in [self.name, *dict(others.most_common())])
        if not (budget := given or next(filter(None, saved), None)):
            return None
        carried = self._db.execute(
            """SELECT currency, sum(reserved) FROM purchase WHERE painting IN (SELECT value FROM json_each(?))
            AND batch != ? AND billed != 'no' AND currency != '' GROUP BY currency""",
            (as_json(standing.painting for standing in self._known.values()), self.name),
        )
        return budget._replace(name=self.name, carried=dict(carried))

    def _price(self, unsent: list[Wanted], budgets: list[Budget]) -> None:
        @cache
        def settle(provider: str, model: str, quote: Quote) -> Quote:
            raised = ledger.with_overrun(self._db, provider, model, quote)
            for budget in budgets:
                budget.require_cover(provider, model, raised)
            return raised

        for cell in unsent:
            cell.quote = settle(cell.provider, cell.spec.model, cell.quote)

    def _notes(self, unsent: list[Wanted], budget: Budget | None) -> Iterator[str]:
        for name, model in sorted({(cell.provider, cell.spec.model) for cell in unsent}):
            yield from filter(None, [self.expander.providers[name].unlisted_note(model)])
        for provider in self.providers:
            if provider.transport_name == "sketch":
                yield "sketch draws offline and is no AI model. Choose a vendor with -m."
            elif not self._studio.is_set_up(provider, self.caller) and provider.needs_key:
                variables = self._studio.accounts.brought(provider, self.caller)
                yield f"{provider.name} has no key yet. {self._studio.accounts.keys.advice(provider, variables)}"
        for currency, amount in budget.carried.items() if budget else ():
            yield f"The budget counts the {ledger.money(amount, currency)} that these pictures cost in other batches."
        for worst in ledger.total(cell.quote for cell in unsent).worst if budget else ():
            if budget and (left := budget.left(self._db, worst.currency)) < ledger.units(worst):
                room, share = ledger.money(max(left, 0), worst.currency), max(left, 0) / ledger.units(worst)
                yield f"The budget has {room} left, {share:.0%} of the worst case. Past that, the batch pauses."


def _name(db: Reader, request: Batch) -> str:
    if not request.source:
        return f"rows-{destinations.digest(msgspec.json.encode(request.table.rows).decode())}"
    for (name,) in list(
        db.execute("SELECT name FROM batch WHERE source = ? ORDER BY rowid DESC", (request.source,))
    ):
        return str(name)
    stem = destinations.safe(Path(request.source).stem)[:100] or "batch"
    taken = {name for (name,) in db.execute("SELECT name FROM batch")}
    return next(
        name
        for name in itertools.chain([stem], (f"{stem}-{n}" for n in itertools.count(2)))
        if name not in taken
    )


def _names_in(folder: str) -> set[str]:
    with suppress(OSError):
        return set(os.listdir(folder or "/"))
    return set()

"""Rows and templates in, checked requests and file names out. Every fault is gathered before any is raised."""

import itertools
import shlex
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from paintonce.ipc.batches import MAX_PAINTINGS, Batch
from paintonce.plugins import BadInput, Caller, Reader
from paintonce.plugins.painting.batches import lookup, markup
from paintonce.plugins.painting.batches.default_models import BatchModels
from paintonce.plugins.painting.batches.faults import Faults
from paintonce.plugins.painting.batches.file_names import Namer
from paintonce.plugins.painting.batches.templates import RowTemplates
from paintonce.plugins.painting.economy import routes
from paintonce.plugins.painting.money import stated_prices
from paintonce.plugins.painting.providers.providers import Provider
from paintonce.plugins.painting.requests import checks
from paintonce.plugins.painting.requests.identity import as_sent_by_0_1, identity
from paintonce.plugins.painting.requests.spec import Spec
from paintonce.plugins.painting.requests.url_copies import UrlCopies
from paintonce.plugins.painting.services import Services
from paintonce.plugins.transport import Model, Quote, Transport

_FORMULA_ERRORS = {"#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"}


class PlannedCell(Struct, gc=False):
    """One cell of the grid."""

    position: int
    row: int
    provider: str
    spec: Spec
    quote: Quote
    destination: str
    identity: str  # a digest of the request; `outputs` adds which repeat it is


class _Choice(NamedTuple):
    provider: Provider
    model: Model
    transport: Transport


class _Options(NamedTuple):
    """What a row asks for, besides its prompt."""

    choice: _Choice
    asked: Spec
    to_send: Spec
    fault: BadInput | None  # why the model would not take them today
    earlier_forms: list[Spec]  # how 0.1.0 may have known them


class Expander:
    def __init__(
        self,
        services: Services,
        db: Reader,
        batch: Batch,
        caller: Caller,
        default_out: str,
        own: set[str],
        copies: UrlCopies,
        defaults: dict[str, str],
    ) -> None:
        """`own` has the identities of the batch's cells in its last run."""
        self._own = {each.partition(".")[0] for each in own}
        self.inputs = checks.Inputs(copies, db)
        stated_prices.check(batch.price)
        self.models = BatchModels(services, caller, defaults)
        self.providers: dict[str, Provider] = {}
        # By position: cells that their model would not take today. That is a fault only if they are to be sent.
        self.outdated: dict[int, BadInput] = {}
        self.read_differently: set[int] = set()  # positions that stay bought as 0.1.0 read their rows
        self._services = services
        self._db = db
        self._batch = batch
        self._caller = caller
        self.form = RowTemplates(batch, default_out)
        self.namer = Namer(batch, self.form)
        if batch.repeat > 1 and batch.templates.seeds:
            raise BadInput(
                "--repeat chooses the seeds itself, so it cannot go with --seeds.", "Give one of them."
            )
        models: Sequence[str | None] = batch.templates.models or [None]
        seeds: Sequence[str | None] = batch.templates.seeds or [None]
        _check_count(len(models) * len(seeds) * batch.repeat)
        self._variants = list(itertools.product(models, seeds, range(1, batch.repeat + 1)))
        self._chosen: dict[str | None, _Choice] = {}
        # Most rows share their options, which are then checked once.
        self._checked: dict[object, _Options] = {}

    def expand(self, rows: Sequence[int], faults: Faults, on_row: Callable[[int], None]) -> list[PlannedCell]:
        table, form = self._batch.table, self.form
        _check_count(len(rows) * len(self._variants))
        form.check_size([table.rows[number] for number in rows] * self._batch.repeat)
        # A model that no row can use is the command's fault, and is said once.
        for model, *_ in self._variants:
            if model is None or not form.columns_in([model]):
                self._choose(form.fill(model, ()))
        cells = []
        for number in rows:
            on_row(number)
            row, line = table.rows[number], table.lines[number]
            if not self._has_its_cells(row, line, faults):
                continue
            for_options = form.with_plain_numbers(row, table.as_read_by_0_1.get(number))
            for variant in range(len(self._variants)):
                options = None
                try:
                    cells.append(
                        self._cell(number, row, variant, options := self._options(for_options, variant))
                    )
                except BadInput as fault:
                    # With no column in them, the options are at fault, not the row.
                    if not form.option_columns and (not options or fault is options.fault):
                        raise
                    faults.add(line, fault)
        return cells

    def alike(self, rows: Iterable[int], chosen: Iterable[int]) -> list[int]:
        """Those of the rows that ask for the same as a chosen one, and so count in its numbering."""
        table, used = self._batch.table, self.form.used_columns
        asked = {tuple(table.rows[number][index] for index in used) for number in chosen}
        return [number for number in rows if tuple(table.rows[number][index] for index in used) in asked]

    def html_column(self, cell: PlannedCell) -> str | None:
        """The column whose HTML the cell's prompt would carry, unless the user has said what to do about that."""
        if self._batch.html or not markup.has_html(cell.spec.prompt):
            return None
        table = self._batch.table
        return next(
            (table.columns[i] for i in self.form.prompt.indexes if markup.has_html(table.rows[cell.row][i])),
            None,
        )

    def labels(self) -> list[str]:
        """The headings of the grid's columns."""
        labels = []
        for model, seed, repeat in self._variants:
            name = model or self.resolved(None)
            labels.append(
                f"{name} seed {seed}"
                if seed
                else f"{name} repeat {repeat}"
                if self._batch.repeat > 1
                else name
            )
        return labels

    def resolved(self, model: str | None) -> str:
        """A model as it was named, in its one true spelling. One that names a column stays as it is."""
        if model and self.form.columns_in([model]):
            return model
        provider, chosen, _ = self._choose(self.form.fill(model, ()))
        return f"{provider.name}/{chosen.name}"

    def _has_its_cells(self, row: Sequence[str], line: int, faults: Faults) -> bool:
        columns, is_whole = self._batch.table.columns, True
        for index in self.form.read_columns:
            name, cell = columns[index], row[index]
            if cell in _FORMULA_ERRORS:
                said = f"The {name!r} cell holds {cell}, from a failed formula."
                faults.add(line, said, "Correct the formula, and save the file again.")
                is_whole = False
            elif not cell.strip() and index in self.form.required_columns:
                faults.add(line, f"The {name!r} cell is empty.", _ways_past_empty(name))
                is_whole = False
        return is_whole

    def _cell(self, number: int, row: Sequence[str], variant: int, options: _Options) -> PlannedCell:
        provider, model, transport = options.choice
        position, repeat = number * len(self._variants) + variant, self._variants[variant][2]
        prompt = self._prompt(row)
        kept_as = self._identity(prompt, options, repeat)
        if earlier_row := self._batch.table.as_read_by_0_1.get(number):
            kept_as = self._bought_as_read_then(position, earlier_row, variant, kept_as)
        spec = replace(options.to_send, prompt=prompt)
        try:
            if options.fault:
                raise options.fault.with_traceback(None)
            checks.check_prompt(prompt, provider, model)
            transport.check(order := spec.order(model, price=self._batch.price))
            quote = provider.quote(transport, order)
        except BadInput as fault:
            if not lookup.is_known(self._db, kept_as):
                raise
            self.outdated[position], quote = fault, Quote()
        destination = self.namer.name(number, row, provider.name, spec, kept_as, repeat)
        return PlannedCell(position, number, provider.name, spec, quote, destination, kept_as)

    def _prompt(self, row: Sequence[str]) -> str:
        return self.form.prompt.fill(row, markup.without_html if self._batch.html == "strip" else str)

    def _identity(self, prompt: str, options: _Options, repeat: int) -> str:
        provider, take = options.choice.provider.name, self._batch.take
        today = identity(provider, replace(options.asked, prompt=prompt), take, repeat)
        if not options.earlier_forms or repeat > 1 or lookup.is_known(self._db, today):
            return today
        earlier = (identity(provider, replace(form, prompt=prompt), take) for form in options.earlier_forms)
        known = [each for each in earlier if lookup.is_known(self._db, each)]
        return next((each for each in known if each in self._own), known[0] if known else today)

    def _bought_as_read_then(self, position: int, row: Sequence[str], variant: int, today: str) -> str:
        """0.1.0 read a workbook's numbers without their formats. What it bought for the row stands for it still."""
        with suppress(BadInput, IndexError):
            then = self._identity(self._prompt(row), self._options(row, variant), self._variants[variant][2])
            if (
                then != today
                and lookup.was_bought_by_0_1(self._db, then)
                and not lookup.is_known(self._db, today)
            ):
                self.read_differently.add(position)
                return then
        return today

    def _options(self, row: Sequence[str], variant: int) -> _Options:
        key = variant, *[row[index] for index in self.form.option_columns]
        if key not in self._checked:
            model, seed, _ = self._variants[variant]
            choice, request = self._choose(self.form.fill(model, row)), self.form.options(row, seed)
            checked = fault = None
            try:
                if self._batch.economy:
                    routes.require(*choice)
                checked = checks.check_options(request, choice.provider, choice.model, self.inputs)
            except BadInput as error:
                fault = error
            try:
                asked = checks.as_asked(request, choice.model.name, self.inputs)
            except BadInput as error:
                raise fault or error from None  # the first names every fault at once
            checked = checked or asked
            earlier = (
                [checked, *as_sent_by_0_1(self._db, choice.provider.name, asked)] if asked.aspect else []
            )
            own_seed, economy = self._batch.repeat > 1, bool(self._batch.economy)
            to_send = asked if fault else replace(checked, own_seed=own_seed, economy=economy)
            self._checked[key] = _Options(choice, asked, to_send, fault, earlier)
        return self._checked[key]

    def _choose(self, wanted: str | None) -> _Choice:
        if wanted not in self._chosen:
            provider, model = self.models.choose(wanted)
            self._chosen[wanted] = _Choice(
                provider, model, self._services.accounts.checker(provider, self._caller)
            )
            self.providers[provider.name] = provider
        return self._chosen[wanted]


def _check_count(paintings: int) -> None:
    if paintings > MAX_PAINTINGS:
        raise BadInput(
            f"The batch is over the limit of {MAX_PAINTINGS:,} pictures.", "Split the file, or use --limit."
        )


def _ways_past_empty(column: str) -> str:
    return (
        f"--fill-down {shlex.quote(column)} takes the value above, and --where {shlex.quote(f'{column}!=')} "
        "leaves such rows out."
    )

"""Rows and templates in, checked requests and file names out. Every fault is gathered before any is raised."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from paintonce.ipc.batches import MAX_PAINTINGS, Batch
from paintonce.plugins import BadInput, Caller, Reader
from paintonce.plugins.painting.batches import lookup
from paintonce.plugins.painting.batches.faults import Faults
from paintonce.plugins.painting.batches.file_names import Namer
from paintonce.plugins.painting.batches.templates import RowTemplates
from paintonce.plugins.painting.providers.providers import Provider
from paintonce.plugins.painting.requests import checks
from paintonce.plugins.painting.requests.identity import as_sent_by_0_1, identity
from paintonce.plugins.painting.requests.models import choose_model
from paintonce.plugins.painting.requests.spec import Spec
from paintonce.plugins.painting.services import Services
from paintonce.plugins.transport import Model, Quote, Transport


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
    checked: Spec
    fault: BadInput | None  # why the model would not take them today
    earlier_forms: list[Spec]  # how 0.1.0 may have known them


class Expander:
    def __init__(
        self, services: Services, db: Reader, batch: Batch, caller: Caller, default_out: str, own: set[str]
    ) -> None:
        """`own` has the identities of the batch's cells in its last run."""
        self._own = {each.partition(".")[0] for each in own}
        self.inputs = checks.Inputs()
        self.providers: dict[str, Provider] = {}
        # By position: cells that their model would not take today. That is a fault only if they are to be sent.
        self.outdated: dict[int, BadInput] = {}
        self._services = services
        self._db = db
        self._batch = batch
        self._caller = caller
        self._form = RowTemplates(batch, default_out)
        self._namer = Namer(batch, self._form)
        models: Sequence[str | None] = batch.templates.models or [None]
        seeds: Sequence[str | None] = batch.templates.seeds or [None]
        _check_count(len(models) * len(seeds))
        self._variants = list(itertools.product(models, seeds))
        self._chosen: dict[str | None, _Choice] = {}
        # Most rows share their options, which are then checked once.
        self._checked: dict[object, _Options] = {}

    def expand(self, rows: range, faults: Faults, on_row: Callable[[int], None]) -> list[PlannedCell]:
        table, form = self._batch.table, self._form
        _check_count(len(rows) * len(self._variants))
        form.check_size([table.rows[number] for number in rows])
        # A model that no row can use is the command's fault, and is said once.
        for model, _ in self._variants:
            if model is None or not form.columns_in([model]):
                self._choose(form.fill(model, ()))
        cells = []
        for number in rows:
            on_row(number)
            row, line = table.rows[number], table.lines[number]
            if empty := [index for index in form.required_columns if not row[index].strip()]:
                for index in empty:
                    faults.add(line, f"The {table.columns[index]!r} cell is empty.")
                continue
            for variant in range(len(self._variants)):
                options = None
                try:
                    cells.append(self._cell(number, row, variant, options := self._options(row, variant)))
                except BadInput as fault:
                    # With no column in them, the options are at fault, not the row.
                    if not form.option_columns and (not options or fault is options.fault):
                        raise
                    faults.add(line, fault)
        return cells

    def labels(self) -> list[str]:
        """The headings of the grid's columns."""
        usual = self._chosen.get(None)
        default = f"{usual.provider.name}/{usual.model.name}" if usual else ""
        labels = []
        for model, seed in self._variants:
            name = model or default
            labels.append(f"{name} seed {seed}" if seed else name)
        return labels

    def _cell(self, number: int, row: Sequence[str], variant: int, options: _Options) -> PlannedCell:
        (provider, model, transport), take = options.choice, self._batch.take
        position = number * len(self._variants) + variant
        prompt = self._form.prompt.fill(row)
        spec = replace(options.asked, prompt=prompt)
        kept_as = identity(provider.name, spec, take)
        if options.earlier_forms and not lookup.is_known(self._db, kept_as):
            earlier = (
                identity(provider.name, replace(form, prompt=prompt), take) for form in options.earlier_forms
            )
            known = [each for each in earlier if lookup.is_known(self._db, each)]
            kept_as = next((each for each in known if each in self._own), known[0] if known else kept_as)
        try:
            if options.fault:
                raise options.fault.with_traceback(None)
            spec = replace(options.checked, prompt=prompt)
            checks.check_prompt(prompt, provider, model)
            transport.check(order := spec.order(model))
            quote = provider.quote(transport, order)
        except BadInput as fault:
            if not lookup.is_known(self._db, kept_as):
                raise
            self.outdated[position], quote = fault, Quote()
        destination = self._namer.name(number, row, provider.name, spec, kept_as)
        return PlannedCell(position, number, provider.name, spec, quote, destination, kept_as)

    def _options(self, row: Sequence[str], variant: int) -> _Options:
        key = variant, *[row[index] for index in self._form.option_columns]
        if key not in self._checked:
            model, seed = self._variants[variant]
            choice, request = self._choose(self._form.fill(model, row)), self._form.options(row, seed)
            checked = fault = None
            try:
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
            self._checked[key] = _Options(choice, asked, checked, fault, earlier)
        return self._checked[key]

    def _choose(self, wanted: str | None) -> _Choice:
        if wanted not in self._chosen:
            provider, model = choose_model(self._services.host, self._services.accounts, wanted, self._caller)
            self._chosen[wanted] = _Choice(
                provider, model, self._services.accounts.checker(provider, self._caller)
            )
            self.providers[provider.name] = provider
        return self._chosen[wanted]


def _check_count(paintings: int) -> None:
    if paintings > MAX_PAINTINGS:
        raise BadInput(
            f"The batch is over the limit of {MAX_PAINTINGS:,} paintings.", "Split the file, or use --limit."
        )

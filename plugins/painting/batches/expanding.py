"""Rows and templates in, checked requests and file names out. Every fault is gathered before any is raised."""

import hashlib
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from msgspec import Struct

from paintonce.ipc.batches import MAX_PAINTINGS, Batch
from paintonce.plugins import BadInput, Caller
from paintonce.plugins.painting import checks
from paintonce.plugins.painting.batches.faults import Faults
from paintonce.plugins.painting.batches.naming import Namer
from paintonce.plugins.painting.batches.templates import Form
from paintonce.plugins.painting.records import Spec
from paintonce.plugins.painting.studio import Studio
from paintonce.plugins.painting.vendors.providers import Provider
from paintonce.plugins.transport import Model, Quote, Transport


class Wanted(Struct, gc=False):
    """One cell of the grid."""

    position: int
    row: int
    provider: str
    spec: Spec
    quote: Quote
    destination: str
    identity: str  # a digest of the request; `places` adds which repeat it is


class _Choice(NamedTuple):
    provider: Provider
    model: Model
    transport: Transport


class Expander:
    def __init__(self, studio: Studio, batch: Batch, caller: Caller, default_out: str) -> None:
        self.inputs = checks.Inputs()
        self.providers: dict[str, Provider] = {}
        self._studio = studio
        self._batch = batch
        self._caller = caller
        self._form = Form(batch, default_out)
        self._namer = Namer(batch, self._form)
        models: Sequence[str | None] = batch.templates.models or [None]
        seeds: Sequence[str | None] = batch.templates.seeds or [None]
        self._variants = list(itertools.product(models, seeds))
        self._chosen: dict[str | None, _Choice] = {}
        # Most rows share their options, which are then checked once.
        self._checked: dict[object, tuple[_Choice, Spec] | BadInput] = {}

    def expand(self, rows: range, faults: Faults) -> list[Wanted]:
        table, form = self._batch.table, self._form
        if len(rows) * len(self._variants) > MAX_PAINTINGS:
            raise BadInput(
                f"The batch is over the limit of {MAX_PAINTINGS:,} paintings.",
                "Split the file, or use --limit.",
            )
        # A model that no row can use is the command's fault, and is said once.
        for model, _ in self._variants:
            if model is None or not form.columns_in([model]):
                self._choose(form.fill(model, ()))
        cells = []
        for number in rows:
            row, line = table.rows[number], table.lines[number]
            if empty := [index for index in form.required_columns if not row[index].strip()]:
                for index in empty:
                    faults.add(line, f"The {table.columns[index]!r} cell is empty.")
                continue
            for variant in range(len(self._variants)):
                options = self._options(row, variant)
                if isinstance(options, BadInput):
                    # With no column in them, the options are at fault, not the row.
                    if not form.option_columns:
                        raise options
                    faults.add(line, options)
                    continue
                try:
                    cells.append(self._cell(number, row, variant, *options))
                except BadInput as fault:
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

    def _cell(self, number: int, row: Sequence[str], variant: int, choice: _Choice, options: Spec) -> Wanted:
        provider, model, transport = choice
        spec = msgspec.structs.replace(options, prompt=self._form.prompt.fill(row))
        checks.check_prompt(spec.prompt, provider, model)
        order = spec.order(model)
        transport.check(order)
        request = f"{provider.name} {self._batch.take} ".encode() + spec.encode()
        identity = hashlib.sha256(request).hexdigest()[:32]
        destination = self._namer.name(number, row, provider.name, spec, identity)
        return Wanted(
            position=number * len(self._variants) + variant,
            row=number,
            provider=provider.name,
            spec=spec,
            quote=provider.quote(transport, order),
            destination=destination,
            identity=identity,
        )

    def _options(self, row: Sequence[str], variant: int) -> tuple[_Choice, Spec] | BadInput:
        key = variant, *[row[index] for index in self._form.option_columns]
        if key not in self._checked:
            model, seed = self._variants[variant]
            try:
                choice = self._choose(self._form.fill(model, row))
                request = self._form.options(row, seed)
                spec = checks.check_options(request, choice.provider, choice.model, self.inputs)
                self._checked[key] = choice, spec
            except BadInput as fault:
                self._checked[key] = fault.with_traceback(None)
        return self._checked[key]

    def _choose(self, wanted: str | None) -> _Choice:
        if wanted not in self._chosen:
            provider, model = self._studio.choose(wanted, self._caller)
            self._chosen[wanted] = _Choice(provider, model, self._studio.checker(provider, self._caller))
            self.providers[provider.name] = provider
        return self._chosen[wanted]

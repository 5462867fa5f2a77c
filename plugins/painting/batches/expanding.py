"""Rows and templates in, checked requests and file names out. Every fault is gathered before any is raised."""

import hashlib
import itertools
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

import msgspec
from msgspec import Struct

from paintonce.ipc.batches import MAX_PAINTINGS, OUT_FIELDS, Batch, parse_value, split_template
from paintonce.ipc.paintings import Painting as Request
from paintonce.ipc.tables import column_key
from paintonce.plugins import BadInput, Caller, suggest
from paintonce.plugins.painting import checks, destinations
from paintonce.plugins.painting.providers import Provider
from paintonce.plugins.painting.records import Spec
from paintonce.plugins.painting.studio import Studio
from paintonce.plugins.transport import Model, Quote, Transport

_MOST_FAULTS = 200


class Wanted(Struct, gc=False):
    """One cell of the grid."""

    position: int
    row: int
    provider: str
    spec: Spec
    quote: Quote
    destination: str
    identity: str  # a digest of the request; `planning` adds which repeat it is


class Faults:
    def __init__(self) -> None:
        self._lines: dict[str, dict[int, None]] = defaultdict(dict)

    def add(self, line: int, fault: object) -> None:
        for message in str(fault).splitlines():
            self._lines[message][line] = None

    def raise_any(self) -> None:
        if not self._lines:
            return
        found = sorted(self._lines.items(), key=lambda item: min(item[1]))
        listed = [f"{_span(sorted(lines))}: {message}" for message, lines in found[:_MOST_FAULTS]]
        if len(found) > _MOST_FAULTS:
            listed.append(f"and {len(found) - _MOST_FAULTS:,} more")
        rows = len(set().union(*self._lines.values()))
        head = (
            f"Nothing was sent. Mend {'this row' if rows == 1 else f'these {rows:,} rows'} and run it again:"
        )
        raise BadInput("\n  ".join([head, *listed]), code="BAD_ROWS")


class _Template:
    def __init__(self, text: str, columns: Mapping[str, int]) -> None:
        self._parts = split_template(text)
        self.names = self._parts[1::2]
        self.indexes = [columns[column_key(name)] for name in self.names]

    def fill(self, row: Sequence[str], clean: Callable[[str], str] = str) -> str:
        if not self.indexes:
            return self._parts[0]
        parts = self._parts.copy()
        parts[1::2] = [clean(row[index]) for index in self.indexes]
        return "".join(parts)


class Expander:
    def __init__(self, studio: Studio, batch: Batch, caller: Caller, default_out: str) -> None:
        self.inputs = checks.Inputs()
        self.providers: dict[str, Provider] = {}
        self._studio, self._batch, self._caller = studio, batch, caller
        table, templates = batch.table, batch.templates
        if len(table.lines) != len(table.rows) or any(len(row) != len(table.columns) for row in table.rows):
            raise BadInput(
                "The table's rows, lines and columns do not agree.",
                "Give each row one cell per column, and a line.",
            )
        columns = {column_key(name): index for index, name in enumerate(table.columns)}
        extras = {name: len(table.columns) + index for index, name in enumerate(OUT_FIELDS)}
        out = batch.out or default_out.replace("{", "{{").replace("}", "}}")
        self._require_columns(templates.texts(), columns)
        if column_key(templates.prompt) in columns:
            said = f"--prompt {templates.prompt!r} would paint that very word for every row."
            raise BadInput(said, f"To use the column, write --prompt '{{{templates.prompt}}}'.")
        self._require_columns([out], extras | columns)
        self._templates = {text: _Template(text, columns) for text in templates.texts()}
        self._out = _Template(out, extras | columns)
        self._used = sorted({index for template in self._templates.values() for index in template.indexes})
        # Only a negative prompt can sensibly be empty.
        needed = [
            t for text, t in self._templates.items() if text != templates.negative or text == templates.prompt
        ]
        self._needed = {i for t in (*needed, self._out) for i in t.indexes if i < len(table.columns)}
        self._varying = sorted({i for text in templates.texts()[1:] for i in self._templates[text].indexes})
        unset: list[str | None] = [None]
        self.variants = list(itertools.product([*templates.models] or unset, [*templates.seeds] or unset))
        last = out.rpartition("/")[2]
        named = len(split_template(last)) > 1
        self._into_folder = not named and destinations.is_folder(os.path.join(batch.folder, out))
        if named and not last.endswith("}"):
            destinations.is_folder(f"/name{last.rpartition('}')[2]}")
        self._options: dict[object, tuple[Provider, Model, Transport, Spec] | BadInput] = {}
        self._chosen: dict[str | None, tuple[Provider, Model, Transport]] = {}
        self._repeats: Counter[tuple[str, str]] = Counter()

    def expand(self, rows: range, faults: Faults) -> list[Wanted]:
        table = self._batch.table
        if len(rows) * len(self.variants) > MAX_PAINTINGS:
            raise BadInput(
                f"The batch is over the limit of {MAX_PAINTINGS:,} paintings.",
                "Split the file, or use --limit.",
            )
        # A model that no row can use is the command's fault, and is said once.
        for model, _ in self.variants:
            if model is None or not self._templates[model].indexes:
                self._choose(model and self._templates[model].fill(()))
        cells = []
        for number in rows:
            row, line = table.rows[number], table.lines[number]
            if empty := [index for index in self._needed if not row[index].strip()]:
                for index in empty:
                    faults.add(line, f"The {table.columns[index]!r} cell is empty.")
                continue
            for variant in range(len(self.variants)):
                try:
                    cells.append(self._cell(number, row, variant))
                except BadInput as fault:
                    # With no column in them, the options are at fault, not the row.
                    if not self._varying and isinstance(self._options[variant,], BadInput):
                        raise
                    faults.add(line, fault)
        return cells

    def labels(self) -> list[str]:
        default = (
            "/".join((self._chosen[None][0].name, self._chosen[None][1].name)) if None in self._chosen else ""
        )
        return [f"{model or default}{f' seed {seed}' if seed else ''}" for model, seed in self.variants]

    def _cell(self, number: int, row: Sequence[str], variant: int) -> Wanted:
        batch = self._batch
        key = variant, *(row[index] for index in self._varying)
        if key not in self._options:
            try:
                self._options[key] = self._check_options(row, *self.variants[variant])
            except BadInput as fault:
                self._options[key] = fault
        if isinstance(options := self._options[key], BadInput):
            raise options.with_traceback(None)
        provider, model, transport, spec = options
        spec = msgspec.structs.replace(spec, prompt=self._templates[batch.templates.prompt].fill(row))
        checks.check_prompt(spec.prompt, provider, model)
        transport.check(order := spec.order(model))
        identity = hashlib.sha256(f"{provider.name} {batch.take} ".encode() + spec.encode()).hexdigest()[:32]
        destination = self._destination(number, row, provider, spec)
        self._repeats[destination, identity] += 1
        if (repeat := self._repeats[destination, identity]) > 1:
            stem, ending = destinations.split(destination)
            destination = f"{stem}_{repeat}{ending}"
        position = number * len(self.variants) + variant
        return Wanted(
            position, number, provider.name, spec, provider.quote(transport, order), destination, identity
        )

    def _check_options(
        self, row: Sequence[str], model: str | None, seed: str | None
    ) -> tuple[Provider, Model, Transport, Spec]:
        templates = self._batch.templates

        def fill(text: str | None) -> str | None:
            return text and self._templates[text].fill(row)

        def path(text: str) -> str:
            return os.path.join(
                self._batch.folder, os.path.expanduser(self._templates[text].fill(row, str.strip))
            )

        provider, facts, transport = self._choose(fill(model))
        request = Request(
            prompt="",
            n=_whole_number(fill(templates.n), "count"),
            size=fill(templates.size),
            aspect=fill(templates.aspect),
            seed=None if seed is None else _whole_number(fill(seed), "seed"),
            negative=fill(templates.negative),
            images=[path(text) for text in templates.images],
            mask=templates.mask and path(templates.mask),
            params={name: parse_value(fill(text) or "") for name, text in templates.params.items()},
        )
        return provider, facts, transport, checks.check_options(request, provider, facts, self.inputs)

    def _choose(self, wanted: str | None) -> tuple[Provider, Model, Transport]:
        if wanted not in self._chosen:
            provider, model = self._studio.choose(wanted, self._caller)
            self._chosen[wanted] = provider, model, self._studio.checker(provider, self._caller)
            self.providers[provider.name] = provider
        return self._chosen[wanted]

    def _destination(self, number: int, row: Sequence[str], provider: Provider, spec: Spec) -> str:
        batch, templates = self._batch, self._batch.templates
        model, seed = (
            f"{provider.name}-{spec.model.rpartition('/')[2]}",
            "" if spec.seed is None else str(spec.seed),
        )
        path = self._out.fill(
            [*row, spec.prompt, model, seed, str(batch.take), str(number + 1)], destinations.safe
        )
        if self._into_folder:
            # From the row's own cells, so that sorting the sheet or changing an option keeps the name.
            name = [
                destinations.slug(spec.prompt),
                destinations.digest("\0".join(sorted(row[i] for i in self._used)) or spec.prompt),
            ]
            name += [destinations.slug(model)] * (len(templates.models) > 1) + [f"s{seed}"] * (
                len(templates.seeds) > 1
            )
            path = f"{path}/{'-'.join(name)}"
        if batch.take > 1 and "take" not in self._out.names:
            stem, ending = destinations.split(path)
            path = f"{stem}-take{batch.take}{ending}"
        if len(path) * 4 > destinations.MAX_NAME_BYTES:
            path = "/".join(map(destinations.shorten, path.split("/")))
        return os.path.normpath(os.path.join(batch.folder, path))

    def _require_columns(self, texts: Iterable[str], known: Mapping[str, int]) -> None:
        table = self._batch.table
        for name in (
            name for text in texts for name in split_template(text)[1::2] if column_key(name) not in known
        ):
            advice = suggest(name, table.columns)
            if column_key(name) == "prompt":
                likely = next((column for column in table.columns if "prompt" in column.lower()), "COLUMN")
                advice += (
                    f" Say which to use with --prompt '{{{likely}}}', or add --format lines for plain text."
                )
            raise BadInput(f"The file has no column called {name!r}.", advice, code="NO_COLUMN")


def _whole_number(text: str | None, what: str) -> int:
    if not (text and text.strip().isascii() and text.strip().isdigit() and len(text) < 20):
        raise BadInput(f"The {what} {str(text)[:40]!r} is not a whole number.")
    return int(text)


def _span(lines: list[int]) -> str:
    runs = [
        [line for _, line in run]
        for _, run in itertools.groupby(enumerate(lines), lambda pair: pair[1] - pair[0])
    ]
    shown = [str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs[:50]]
    return f"line{'s' * (len(lines) > 1)} {', '.join(shown)}{', ...' * (len(runs) > 50)}"

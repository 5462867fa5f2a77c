"""Filling a batch's {column} templates from its rows."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence

from msgspec.structs import replace

from paintonce.ipc.arguments import is_url
from paintonce.ipc.batches import OUT_FIELDS, Batch, parse_value, split_padding, split_template
from paintonce.ipc.paintings import Painting as Request
from paintonce.ipc.tables import Table, column_key
from paintonce.plugins import BadInput, suggest
from paintonce.plugins.painting.batches.photo_names import PhotoNames

MAX_TEMPLATE_CHARACTERS = 200_000  # as written, and as filled in for one row
MAX_FILLED_CHARACTERS = 100_000_000  # for the whole batch
_SHORT_FIELD = 20  # about the length of a model's name, a seed, a take or a row's number


class Template:
    def __init__(self, text: str, columns: Mapping[str, int]) -> None:
        self.text = text
        parts = split_template(text)
        self._literals = parts[::2]
        self._pattern = "%s".join(literal.replace("%", "%%") for literal in self._literals)
        fields = [_field(each, columns) for each in parts[1::2]]
        self.names = [name for name, _ in fields]
        self._paddings = [(place, digits) for place, (_, digits) in enumerate(fields) if digits]
        self.indexes = [columns[column_key(name)] for name in self.names]

    def fill(self, row: Sequence[str], clean: Callable[[str], str] = str) -> str:
        if not self.indexes:
            return self._literals[0]
        cells: Iterable[str] = map(row.__getitem__, self.indexes)
        if self._paddings:
            cells = padded = list(cells)
            for place, digits in self._paddings:
                padded[place] = _padded(padded[place], digits, self.names[place])
        if len(text := self._pattern % tuple(map(clean, cells))) > MAX_TEMPLATE_CHARACTERS:
            raise _too_long(self.text, "comes to")
        return text

    def length(self, rows: int, totals: Mapping[int, int]) -> int:
        """Filled in for all rows together. `totals` has each column's characters."""
        return rows * sum(map(len, self._literals)) + sum(totals[index] for index in self.indexes)


class RowTemplates:
    """All the templates of one batch, checked against its table."""

    def __init__(self, batch: Batch, default_out: str) -> None:
        self._batch = batch
        self._photo_names = PhotoNames()
        table, templates, texts = batch.table, batch.templates, batch.templates.texts()
        for text in (*texts, batch.out or ""):
            if len(text) > MAX_TEMPLATE_CHARACTERS:
                raise _too_long(text, "has")
        columns = _columns(table)
        _require_columns(table, texts, columns)
        if column_key(templates.prompt) in columns:
            said = f"--prompt {templates.prompt!r} would paint that very word for every row."
            raise BadInput(said, f"To use the column, write --prompt '{{{templates.prompt}}}'.")
        self._by_text = {text: Template(text, columns) for text in texts}
        self.prompt = self._by_text[templates.prompt]

        out = batch.out or default_out.replace("{", "{{").replace("}", "}}")
        extras = {name: len(table.columns) + index for index, name in enumerate(OUT_FIELDS)}
        out_columns = extras | columns
        _require_columns(table, [out], out_columns)
        self.out = Template(out, out_columns)

        self.used_columns = sorted(self.columns_in(texts))
        self.prompt_columns = self.columns_in(texts[:1])
        self.option_columns = sorted(self.columns_in(texts[1:]))
        # Only a negative prompt can sensibly be empty.
        required = [text for text in texts if text != templates.negative or text == templates.prompt]
        in_out = {index for index in self.out.indexes if index < len(table.columns)}
        self.required_columns = self.columns_in(required) | in_out
        self.read_columns = sorted({*self.used_columns, *in_out})

    def check_size(self, rows: Sequence[Sequence[str]]) -> None:
        """By arithmetic, as a small sheet and a long template can come to more than the machine holds."""
        templates, width = self._batch.templates, len(self._batch.table.columns)
        totals = {index: sum(len(row[index]) for row in rows) for index in self.read_columns}

        def length(texts: Iterable[str]) -> int:
            return sum(self._by_text[text].length(len(rows), totals) for text in texts)

        for index, name in enumerate(OUT_FIELDS, width):
            totals[index] = length([templates.prompt]) if name == "prompt" else len(rows) * _SHORT_FIELD
        # Each picture has one model and one seed, and all the rest.
        models, seeds = len(templates.models) or 1, len(templates.seeds) or 1
        rest = length(replace(templates, models=[], seeds=[]).texts()) + self.out.length(len(rows), totals)
        rest += len(rows) * len(self._batch.folder)
        total = rest * models * seeds + length(templates.models) * seeds + length(templates.seeds) * models
        if total > MAX_FILLED_CHARACTERS:
            raise BadInput(
                f"Filled in, the batch's prompts, options and file names come to {total:,} characters, "
                f"over the limit of {MAX_FILLED_CHARACTERS:,}.",
                "Nothing was sent. Shorten the templates, or split the file.",
            )

    def with_plain_numbers(self, row: list[str], plain: Sequence[str] | None) -> list[str]:
        """A workbook may show a seed as 1,234 or a strength as 15%. An option that takes a number needs its value."""
        if not plain:
            return row
        templates = self._batch.templates
        numeric = self.columns_in([templates.n, *templates.seeds, *templates.params.values()])
        numeric -= self.columns_in([*templates.images, *filter(None, [templates.mask])])
        return [
            (index in numeric and value) or shown
            for index, (shown, value) in enumerate(zip(row, plain, strict=False))
        ]

    def columns_in(self, texts: Iterable[str]) -> set[int]:
        return {index for text in texts for index in self._by_text[text].indexes}

    def fill(self, text: str | None, row: Sequence[str]) -> str | None:
        return self._by_text[text].fill(row) if text else text

    def options(self, row: Sequence[str], seed: str | None) -> Request:
        """What a row asks for, besides its prompt and model."""
        templates = self._batch.templates
        return Request(
            prompt="",
            n=_whole_number(self.fill(templates.n, row), "count"),
            size=self.fill(templates.size, row),
            aspect=self.fill(templates.aspect, row),
            seed=None if seed is None else _whole_number(self.fill(seed, row), "seed"),
            negative=self.fill(templates.negative, row),
            images=[self._photo(text, row) for text in templates.images],
            mask=self._photo(templates.mask, row) if templates.mask else None,
            params={name: parse_value(self.fill(text, row) or "") for name, text in templates.params.items()},
        )

    def urls(self, row: Sequence[str]) -> list[str]:
        """Those of the row's photos. A row that cannot be filled in has none; the plan says what is wrong."""
        templates = self._batch.templates
        if not all(row[index].strip() for index in self.required_columns):
            return []
        try:
            filled = [self._source(text, row) for text in (*templates.images, templates.mask) if text]
        except BadInput:
            return []
        return [*filter(is_url, filled)]

    def _source(self, text: str, row: Sequence[str]) -> str:
        return self._by_text[text].fill(row, str.strip)

    def _photo(self, text: str, row: Sequence[str]) -> str:
        if is_url(source := self._source(text, row)):
            return source
        path = os.path.join(self._batch.folder, os.path.expanduser(source))
        return self._photo_names.find(path) if self._by_text[text].indexes else path


def _field(field: str, columns: Mapping[str, int]) -> tuple[str, int]:
    """Its column, and how many digits it is padded to. A column's own name may look like a padding."""
    return (field, 0) if column_key(field) in columns else split_padding(field)


def _padded(cell: str, digits: int, name: str) -> str:
    if not (number := cell.strip()):
        return cell
    if not (number.isascii() and number.isdigit()):
        said = f"The {name!r} cell {number[:40]!r} is not a whole number, so it cannot be padded."
        raise BadInput(said, f"Correct it, or write {{{name}}}.")
    return number.zfill(digits)


def _columns(table: Table) -> dict[str, int]:
    return {column_key(name): index for index, name in enumerate(table.columns)}


def _require_columns(table: Table, texts: Iterable[str], known: Mapping[str, int]) -> None:
    for text in texts:
        for field in split_template(text)[1::2]:
            if column_key(name := _field(field, known)[0]) not in known:
                raise _no_column(table, name)


def _too_long(template: str, verb: str) -> BadInput:
    said = f"The template {template[:40]!r} {verb} over {MAX_TEMPLATE_CHARACTERS:,} characters."
    return BadInput(said, "Shorten it.")


def _no_column(table: Table, name: str) -> BadInput:
    advice = suggest(name, table.columns, "Its columns")
    if ":" in name:
        advice += f" To pad a number with zeros, write {{{name.rpartition(':')[0]}:05}}."
    if column_key(name) == "prompt":
        likely = next((column for column in table.columns if "prompt" in column.lower()), "COLUMN")
        advice += f" Say which to use with --prompt '{{{likely}}}', or add --format lines for plain text."
    return BadInput(f"The file has no column called {name!r}.", advice, code="NO_COLUMN")


def _whole_number(text: str | None, what: str) -> int:
    if not (text and text.strip().isascii() and text.strip().isdigit() and len(text) < 20):
        raise BadInput(f"The {what} {str(text)[:40]!r} is not a whole number.")
    return int(text)

"""Reads JSON Lines: an object, or a bare string that is the prompt, on each line."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

import msgspec
from msgspec import Raw

from paintonce.ipc.tables import PROMPT_COLUMN, Table, column_key
from paintonce.tables import grid, text
from paintonce.tables.refusals import refuse_lines

# Raw keeps a number as it was written: 1.50 stays 1.50.
_RECORD: msgspec.json.Decoder[dict[str, Raw] | str] = msgspec.json.Decoder(dict[str, Raw] | str)
_OBJECT_OR_ARRAY = re.compile(r'\s*(\[\s*)?\{\s*"|\s*\[\s*"')
_STRING = re.compile(r'\s*"([^"\\\t]|\\["\\/bfnrtu])*+"\s*')
_HOW_TO_WRITE = (
    "JSONL has one whole object or string on each line; `jq -c '.[]'` makes that from a JSON array. "
    "If the file is something else, say so with --format."
)


def fits(content: str, wanted: set[str]) -> bool:
    """Whether text of no declared format is JSON. A prompt may start with a brace or a quote too."""
    if _OBJECT_OR_ARRAY.match(content):
        return True
    sample = [line for _, line in islice(text.filled_lines(content), grid.HEADER_SEARCH)]
    # A one-column CSV with every cell quoted differs from JSON strings by its header alone.
    has_header = any(column_key(line.strip('"')) in wanted for line in sample)
    return len(sample) > 1 and all(map(_STRING.fullmatch, sample)) and not has_header


def read(content: str, wanted: set[str]) -> Table:
    names: list[str] = []
    places: dict[str, int] = {}
    problems: list[tuple[int, str]] = []

    @lru_cache(maxsize=256)
    def places_of(keys: tuple[str, ...]) -> list[int]:
        if clashes := grid.clashes(keys, wanted):
            raise ValueError(clashes[0])
        own_names = grid.distinct(key.strip() for key in keys)
        for name in own_names:
            if places.setdefault(column_key(name), len(names)) == len(names):
                names.append(name)
        return [places[column_key(name)] for name in own_names]

    def records() -> Iterator[grid.Row]:
        for count, (number, line) in enumerate(text.filled_lines(content), 1):
            grid.check_limits(count, len(names))
            try:
                record = _record(line)
                own_places = places_of(tuple(record))
            except (ValueError, RecursionError) as error:
                problems.append((number, str(error)))
                continue
            cells = [""] * len(names)
            for place, cell in zip(own_places, record.values(), strict=True):
                cells[place] = cell
            yield number, cells
        refuse_lines(problems, _HOW_TO_WRITE)

    rows = grid.collect(records())
    return Table(names, [grid.padded(cells, len(names)) for _, cells in rows], [number for number, _ in rows])


def _record(line: str) -> dict[str, str]:
    record = _RECORD.decode(line)
    if isinstance(record, str):
        return {PROMPT_COLUMN: text.with_lf(record)}
    return {key: _cell(value) for key, value in record.items()}


def _cell(value: Raw) -> str:
    written = str(value, "utf-8")
    if written.startswith('"'):
        return text.with_lf(msgspec.json.decode(value, type=str)) if "\\" in written else written[1:-1]
    if "\\u" in written:
        # Python escapes all but ASCII by default, and a model would take the escapes literally.
        return msgspec.json.format(msgspec.json.encode(msgspec.json.decode(value)), indent=0).decode()
    return "" if written == "null" else written

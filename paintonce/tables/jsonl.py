"""Reads JSON Lines and JSON arrays. Each line or item is an object, or a bare string that is the prompt."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

import msgspec
from msgspec import Raw

from paintonce.ipc.errors import BadInput
from paintonce.ipc.tables import MAX_CELLS, PROMPT_COLUMN, Kind, Table, column_key
from paintonce.tables import grid, text
from paintonce.tables.refusals import refuse_lines, too_large

# Raw keeps a number as it was written: 1.50 stays 1.50.
_RECORD: msgspec.json.Decoder[dict[str, Raw] | str] = msgspec.json.Decoder(dict[str, Raw] | str)
_OBJECT_OR_ARRAY = re.compile(r'\s*(\[\s*)?\{\s*"|\s*\[\s*"')
_STRING = re.compile(r'\s*"([^"\\\t]|\\["\\/bfnrtu])*+"\s*')
_ANY_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?')
_HOW_TO_WRITE = (
    "The file must be one array of objects or strings, or have a whole object or string on each line. "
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
    if content.lstrip().startswith("["):
        items = _array_items(content)
    else:
        text.refuse_long_lines(content)
        items = text.filled_lines(content)
    names: list[str] = []
    kinds: dict[int, str] = {}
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
        for count, (number, item) in enumerate(items, 1):
            grid.check_limits(count, len(names))
            try:
                record = _record(item)
                own_places = places_of(tuple(record))
            except (ValueError, RecursionError) as error:
                problems.append((number, str(error)))
                continue
            cells, own_kinds = [""] * len(names), [Kind.ABSENT] * len(names)
            for place, value in zip(own_places, record.values(), strict=True):
                cells[place], own_kinds[place] = value
            kinds[number] = "".join(own_kinds)
            yield number, cells
        refuse_lines(problems, _HOW_TO_WRITE)

    rows = grid.collect(records())
    return Table(
        names,
        [grid.padded(cells, len(names)) for _, cells in rows],
        [number for number, _ in rows],
        kinds=[kinds[number].ljust(len(names), Kind.ABSENT) for number, _ in rows],
    )


def _array_items(content: str) -> Iterator[tuple[int, str]]:
    """Each item as one line of JSON, with the line that it starts on. If items share lines, they are counted."""
    # The decoder would hold every item before they could be counted.
    if content.count(",") > MAX_CELLS and _ANY_STRING.sub("", content).count(",") > MAX_CELLS:
        raise too_large(MAX_CELLS, "cells")
    data = content.encode()
    try:
        items = msgspec.json.decode(data, type=list[Raw])
    except (ValueError, RecursionError) as error:
        byte = re.search(r" \(byte (\d+)\)", str(error))
        line = data.count(b"\n", 0, int(byte[1]) if byte else len(data.rstrip())) + 1
        raise BadInput(f"The JSON array cannot be read, at line {line}: {error}.", _HOW_TO_WRITE) from None
    grid.check_limits(len(items), 1)
    lines, line, start, end = [], 1, 0, data.index(b"[") + 1
    for item in items:
        if len(item) > text.MAX_LINE_LENGTH:
            raise too_large(text.MAX_LINE_LENGTH, "bytes in an item")
        found = data.index(bytes(item), end)
        line += data.count(b"\n", start, found)
        lines.append(line)
        start, end = found, found + len(item)
    numbers = lines if len(set(lines)) == len(lines) else range(1, len(items) + 1)
    # Indenting the file anew must not change a prompt that quotes a list.
    return zip(numbers, (msgspec.json.format(item, indent=0).decode() for item in items), strict=True)


def _record(line: str) -> dict[str, tuple[str, Kind]]:
    record = _RECORD.decode(line)
    if isinstance(record, str):
        return {PROMPT_COLUMN: (text.with_lf(record), Kind.TEXT)}
    return {key: _cell(value) for key, value in record.items()}


def _cell(value: Raw) -> tuple[str, Kind]:
    written = str(value, "utf-8")
    if written.startswith('"'):
        return text.with_lf(msgspec.json.decode(value, type=str)) if "\\" in written else written[
            1:-1
        ], Kind.TEXT
    if "\\u" in written:
        # Python escapes all but ASCII by default, and a model would take the escapes literally.
        written = msgspec.json.format(msgspec.json.encode(msgspec.json.decode(value)), indent=0).decode()
    return ("", Kind.NULL) if written == "null" else (written, Kind.JSON)

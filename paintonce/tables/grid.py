"""Makes a table of a grid of cells: finds the header, names the columns and drops what is empty."""

from collections import Counter
from collections.abc import Container, Iterable, Mapping
from typing import NamedTuple

from paintonce.ipc.errors import BadInput
from paintonce.ipc.tables import MAX_BYTES, MAX_CELLS, MAX_ROWS, Table, column_key
from paintonce.tables.refusals import refuse_lines, too_large

Row = tuple[int, list[str]]  # a line number and its cells

HEADER_SEARCH = 50  # how many filled rows may hold the header

_TOTALS = {"total", "totals", "grand total", "合计", "总计"}


class Header(NamedTuple):
    line: int
    cells: list[str]
    matches: int  # how many of the wanted columns it names

    @property
    def rank(self) -> tuple[int, bool]:
        # A title is one cell, and may well be the word "Prompt".
        return self.matches, _filled(self.cells) > 1


def collect(rows: Iterable[Row], spare_rows: int = 0) -> list[Row]:
    """The rows that are not blank. Reading stops as soon as they pass a limit."""
    kept: list[Row] = []
    width = size = 0
    for row in rows:
        joined = "".join(row[1])
        if joined.strip():
            kept.append(row)
            width = max(width, len(row[1]))
            size += len(joined.encode())
            check_limits(len(kept) - spare_rows, width, size)
    return kept


def check_limits(rows: int, width: int, size: int = 0) -> None:
    if rows > MAX_ROWS:
        raise too_large(MAX_ROWS, "rows")
    if rows * width > MAX_CELLS:
        raise too_large(MAX_CELLS, "cells")
    if size > MAX_BYTES:
        raise too_large(MAX_BYTES, "bytes of text")


def find_header(sample: list[Row], wanted: set[str]) -> Header:
    """The first row that names the most wanted columns or, if none does, the first that is no title."""
    rows = [Header(line, cells, len(wanted.intersection(map(column_key, cells)))) for line, cells in sample]
    best = max(rows, key=lambda row: row.rank)
    if best.matches:
        return best
    [(usual, _)] = Counter(_filled(row.cells) for row in rows).most_common(1)
    return next(row for row in rows if _filled(row.cells) > usual / 2)


def tabulate(
    rows: list[Row],
    header: Header,
    wanted: set[str],
    hidden: Container[int] = (),
    stored: Mapping[int, list[str]] | None = None,
) -> Table:
    """A workbook also gives its `hidden` lines and, by line, the `stored` values that 0.1.0 read."""
    notes = []
    if not header.matches:
        notes.append(
            f"Line {header.line} was taken for the header. If every line is a prompt, use --format lines."
        )
    elif rows[0][0] < header.line:
        notes.append(f"The header is on line {header.line}; what is above it was left out.")
    if repeats := [line for line, cells in rows if line > header.line and cells == header.cells]:
        notes.append(f"Repeats of the header were left out, the first on line {repeats[0]}.")
    body = [row for row in rows if row[0] > header.line and row[1] != header.cells]
    if not body:
        raise BadInput(
            f"The file has no rows under its header on line {header.line}.",
            "" if header.matches else "If that line is a prompt, add a header or use --format lines.",
        )
    last_line, last_cells = body[-1]
    if last_line not in hidden and any(column_key(cell).rstrip(":：") in _TOTALS for cell in last_cells):
        notes.append(f"Line {last_line} looks like a row of totals. It counts as a row unless you delete it.")

    width = max(len(header.cells), *(len(cells) for _, cells in body))
    titles = [cell.strip() for cell in padded(header.cells, width)]
    grid = [padded(cells, width) for _, cells in body]
    used = [index for index in range(width) if titles[index] or any(row[index].strip() for row in grid)]
    check_limits(len(grid), len(used))
    if len(used) < width:
        grid = [[row[index] for index in used] for row in grid]
    names = [titles[index] or f"column {place}" for place, index in enumerate(used, 1)]
    table = Table(distinct(names), grid, [line for line, _ in body], notes)
    if names != table.columns or not all(titles[index] for index in used):
        table.headings = [titles[index] for index in used]
    table.hidden = [place for place, line in enumerate(table.lines) if line in hidden]
    if table.hidden:
        notes.append(
            f"Hidden or filtered rows are left out: {len(table.hidden):,} of {len(grid):,}, the first on line "
            f"{table.lines[table.hidden[0]]}. Show them in the worksheet to have them painted."
        )
    if stored:
        earlier = ([stored[line][index] for index in used] for line in table.lines)
        table.as_read_by_0_1 = {place: row for place, row in enumerate(earlier) if row != grid[place]}
    refuse_lines(
        [(header.line, problem) for problem in clashes(names, wanted)], "Correct it and save it again."
    )
    return table


def clashes(names: Iterable[str], wanted: set[str]) -> list[str]:
    counts = Counter(map(column_key, names))
    return [
        f"{counts[key]} columns are called {key!r}; rename all but one" for key in wanted if counts[key] > 1
    ]


def distinct(names: Iterable[str]) -> list[str]:
    """Number the repeats, so that an export keeps every column."""
    counts: Counter[str] = Counter()
    result = []
    for name in names:
        while count := counts[column_key(name)]:
            counts[column_key(name)] += 1
            name = f"{name} ({count + 1})"
        counts[column_key(name)] = 1
        result.append(name)
    return result


def _filled(cells: list[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def padded(cells: list[str], width: int) -> list[str]:
    return cells if len(cells) == width else cells + [""] * (width - len(cells))

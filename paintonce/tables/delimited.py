"""Reads CSV and TSV, whichever separator the file turns out to have."""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from paintonce.ipc.errors import BadInput
from paintonce.ipc.tables import MAX_ROWS, Table
from paintonce.tables import grid, text
from paintonce.tables.grid import Header, Row
from paintonce.tables.refusals import refuse_lines, too_large

Problems = list[tuple[int, str]]

_SEPARATORS = {"csv": ",;\t|", "tsv": "\t,;", None: "\t,;"}  # the first one wins a tie
_SAMPLE_LENGTH = 300_000
_EXCEL_HINT = re.compile(r'"?sep=(?P<separator>[^"\n])"?[,;\t]*\n', re.IGNORECASE)
_TSV_CELL = re.compile(r'(?:"(?P<quoted>(?:[^"]++|"")*+)"|(?P<bare>[^\t\n]*+))(?P<end>\t|\n|\Z)')
_HOW_TO_QUOTE = (
    'Put "quotes" around a cell that holds a separator or a quote, and double the quotes inside it. '
    "If the file is one prompt a line, use --format lines."
)


class Dialect(NamedTuple):
    separator: str
    is_tsv: bool  # a stray quote is text in TSV, and an error in CSV
    is_spaced: bool = False  # typed by hand, with a space after each separator


class Layout(NamedTuple):
    dialect: Dialect
    header: Header
    agreement: float  # the share of the sampled rows that are as wide as the header


def find_layout(content: str, format: str | None, wanted: set[str]) -> Layout:
    hint = _EXCEL_HINT.match(content)
    layouts = []
    for separator in hint["separator"] if hint else _SEPARATORS[format]:
        dialect = Dialect(separator, is_tsv=separator == "\t")
        rows = (row for row in _rows(content[:_SAMPLE_LENGTH], dialect, []) if "".join(row[1]).strip())
        if sample := list(islice(rows, grid.HEADER_SEARCH)):
            header = grid.find_header(sample, wanted)
            fits = [len(cells) == len(header.cells) for line, cells in sample if line > header.line]
            layouts.append(Layout(dialect, header, sum(fits) / max(len(fits), 1)))
    if not layouts:
        raise BadInput("The file is empty.")
    # A separator that splits off the wanted names is the right one, however many rows are broken.
    best = max(layouts, key=lambda layout: (layout.header.rank, -layout.header.line, layout.agreement))
    if len(best.header.cells) == 1:
        # Excel leaves commas unquoted wherever its own separator is the semicolon, and one column has
        # no separator to show that. So the whole line is the cell.
        return best._replace(dialect=Dialect("\t", is_tsv=format != "csv"))
    is_spaced = all(name.startswith(" ") for name in best.header.cells[1:] if name)
    return best._replace(dialect=best.dialect._replace(is_spaced=is_spaced and any(best.header.cells[1:])))


def is_table(content: str, layout: Layout) -> bool:
    """Whether text of no declared format is a table, rather than one prompt a line."""
    header = layout.header
    # Prose has commas too, but it has a space after them.
    is_prose = len(header.cells) == 1 or any(name.startswith(" ") for name in header.cells)
    if not header.matches:
        return layout.agreement > 0.7 and not is_prose
    if is_prose and next(text.filled_lines(content))[0] < header.line:
        raise BadInput(
            f"Line {header.line} could be a prompt, or a header under a title.",
            "Say which with --format lines or --format csv.",
        )
    return True


def read(content: str, layout: Layout, wanted: set[str]) -> Table:
    problems: Problems = []
    rows = grid.collect(_rows(content, layout.dialect, problems), spare_rows=grid.HEADER_SEARCH)
    header = layout.header._replace(cells=dict(rows).get(layout.header.line, layout.header.cells))
    body = [row for row in rows if row[0] > header.line]
    width = len(header.cells)
    problems += [
        (line, f"{len(cells)} cells, but the header has {width}")
        for line, cells in _too_wide(body, width, layout.dialect)
    ]
    # A title may quote as it likes, but with no header found, the broken line may be the header itself.
    first = header.line if header.matches else 0
    refuse_lines([problem for problem in problems if problem[0] >= first], _HOW_TO_QUOTE)
    table = grid.tabulate(rows, header, wanted)
    if short := [line for line, cells in body if len(cells) < width]:
        table.notes.append(
            f"Short rows were filled with empty cells: {len(short):,}, the first on line {short[0]}."
        )
    return table


def _too_wide(body: list[Row], width: int, dialect: Dialect) -> list[Row]:
    wide = [row for row in body if len(row[1]) > width]
    # An unquoted comma in a prompt can push an empty cell over the edge, so empty extra cells are harmless
    # only after tabs, or when every row has them and none looks like a sentence cut at its comma.
    is_padding = dialect.separator == "\t" or (
        len({len(cells) for _, cells in body}) == 1
        and not any(cell.startswith(" ") for _, cells in wide for cell in cells[1:width])
    )
    return [row for row in wide if not is_padding or "".join(row[1][width:]).strip()]


def _rows(content: str, dialect: Dialect, problems: Problems) -> Iterator[Row]:
    rows = _tsv_rows(content, problems) if dialect.is_tsv else _csv_rows(content, dialect, problems)
    return (row for row in rows if row[0] > 1) if _EXCEL_HINT.match(content) else rows


def _csv_rows(content: str, dialect: Dialect, problems: Problems) -> Iterator[Row]:
    reader = csv.reader(
        text.lines(content), delimiter=dialect.separator, skipinitialspace=dialect.is_spaced, strict=True
    )
    while len(problems) <= MAX_ROWS:
        line = reader.line_num + 1
        try:
            yield line, next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            if "field limit" in str(error):
                problem = f"a quote is not closed, or a cell is over {csv.field_size_limit():,} characters"
            else:
                problem = "a cell starts with a quote but does not end with the matching one"
            problems.append((line, problem))
    raise too_large(MAX_ROWS, "rows")


def _tsv_rows(content: str, problems: Problems) -> Iterator[Row]:
    """Each of the csv module's modes is wrong here: they drop a prompt's own quotes, or keep Excel's."""
    start, line = 0, 1
    while start < len(content):
        end = content.find("\n", start) + 1 or len(content)
        cells = content[start:end].removesuffix("\n").split("\t")
        if content.find('"', start, end) >= 0:
            cells = []
            for cell in _TSV_CELL.finditer(content, start):
                cells.append(cell["bare"] if cell["quoted"] is None else cell["quoted"].replace('""', '"'))
                if cell["end"] != "\t":
                    end = cell.end()
                    break
            if any("\n" in cell and "\t" in cell for cell in cells):
                problems.append((line, "a quote opens here and takes in the cells of the next line"))
        yield line, cells
        line += content.count("\n", start, end)
        start = end

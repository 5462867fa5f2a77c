"""The child process of `workbook`: picks a worksheet and turns its cells into text."""

import datetime
import io
import resource
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from xml.etree.ElementTree import ParseError
from xml.parsers.expat import ExpatError
from zipfile import BadZipFile

import msgspec
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from paintonce.ipc.errors import BadInput
from paintonce.ipc.tables import Table, column_key
from paintonce.tables import grid, markup, text
from paintonce.tables.appearance import Appearance
from paintonce.tables.workbook import MAX_MEMORY, ZIP, Reply, Request


def main() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY, MAX_MEMORY))
    reply: Reply
    try:
        reply = _read(*msgspec.msgpack.decode(sys.stdin.buffer.read(), type=Request)), None
    except CalamineError as error:
        if "Cell limit" in str(error):
            raise MemoryError from error
        next_step = "Save it again as XLSX with no password or, if it is text, name its --format."
        reply = None, BadInput(f"The file cannot be read as a workbook: {error}.", next_step).problem
    except BadInput as error:
        reply = None, error.problem
    sys.stdout.buffer.write(msgspec.msgpack.encode(reply))


def _read(data: bytes, wanted: set[str], asked: str | None) -> Table:
    book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    names = _candidates(book, asked)
    best: tuple[CalamineSheet, grid.Header] | None = None
    for name in names:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        if sample := list(islice(_rows(sheet), grid.HEADER_SEARCH)):
            header = grid.find_header(sample, wanted)
            if best is None or header.matches > best[1].matches:
                best = sheet, header
            if header.matches == len(wanted):
                break
    if best is None:
        raise BadInput(f"The worksheet {asked!r} is empty." if asked else "The workbook is empty.")
    sheet = best[0]
    choice = f"Read the worksheet {sheet.name!r}, out of {_listed(names)}; --worksheet picks another."
    notes = [choice] if len(names) > 1 else []
    try:
        table = _as_shown(data, sheet, wanted)
    except BadInput as error:
        raise BadInput(error.message, " ".join([error.next_step, *notes]).strip()) from None
    table.notes[:0] = notes
    return table


def _as_shown(data: bytes, sheet: CalamineSheet, wanted: set[str]) -> Table:
    assert sheet.start
    cells = Appearance(grid.collect(_rows(sheet), spare_rows=grid.HEADER_SEARCH), first_column=sheet.start[1])
    notes = []
    try:
        if data.startswith(ZIP) and (book := markup.Workbook(data)).has(sheet.name):
            cells.apply_formats(book, sheet.name)
        else:
            notes.append(
                "Number formats, merged cells and hidden rows count only in XLSX, so every row is read with "
                "its plain values. Save the workbook as XLSX to have it read as it is shown."
            )
    except (BadZipFile, ParseError, ExpatError, LookupError, ValueError, ArithmeticError) as error:
        raise BadInput(f"The workbook is damaged: {error}.", "Open it and save it again as XLSX.") from None
    header = cells.find_header(wanted)
    cells.spread_merges(header)
    rows = grid.collect(cells.shown.items(), spare_rows=grid.HEADER_SEARCH)
    table = grid.tabulate(rows, header, wanted, cells.hidden, cells.stored)
    table.notes += notes + cells.notes(header, wanted)
    return table


def _candidates(book: CalamineWorkbook, asked: str | None) -> list[str]:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if asked is None:
        return [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    names = [sheet.name for sheet in sheets]
    if found := [name for name in names if column_key(name) == column_key(asked)]:
        return [asked] if asked in found else found
    raise BadInput(f"The workbook has no worksheet {asked!r}.", f"--worksheet takes {_listed(names)}.")


def _rows(sheet: CalamineSheet) -> Iterator[grid.Row]:
    if sheet.start is None:
        return
    rows: Iterable[Sequence[object]] = sheet.iter_rows(preserve_errors=True)
    for number, values in enumerate(rows, 1):
        if values.count("") < len(values):
            yield number, [_cell(value) for value in values]


def _cell(value: object) -> str:
    """The value with no format. 0.1.0 bought pictures under this reading, so it must not change."""
    match value:
        case str():
            return text.with_lf(value)
        case bool():
            return str(value).upper()
        case float():
            # Excel shows 15 digits, which hides the binary noise in 0.1 + 0.2.
            return str(int(value)) if value.is_integer() and abs(value) < 2**53 else f"{value:.15g}"
        case datetime.date() | datetime.time():
            return value.isoformat()
        case datetime.timedelta():
            minutes, seconds = divmod(round(value.total_seconds()), 60)
            return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
        case CellError():
            return value.value
    return str(value)


def _listed(names: list[str]) -> str:
    return ", ".join(map(repr, names))


if __name__ == "__main__":
    main()

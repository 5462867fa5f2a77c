"""Turns a worksheet's stored values into what a person sees there."""

from bisect import bisect_left, bisect_right

from paintonce.ipc.tables import column_key
from paintonce.tables import grid, markup, number_formats
from paintonce.tables.markup import Merge

_MOST_NAMED = 5
_MOST_NOTED = 5


class Appearance:
    def __init__(self, stored: list[grid.Row], first_column: int) -> None:
        self.stored = dict(stored)
        self.shown = self.stored.copy()  # a row is copied when it first differs
        self.hidden: set[int] = set()
        self._first_column = first_column
        self._merges: list[Merge] = []
        self._doubts: dict[int, list[tuple[int, str]]] = {}  # by column: lines, and what is wrong there
        self._headings: list[int] = []

    def apply_formats(self, book: markup.Workbook, worksheet: str) -> None:
        def visit(line: int, column: int, code: str, number: str | None) -> None:
            cells, column = self.stored.get(line, ()), column - self._first_column
            if not (0 <= column < len(cells) and cells[column]):
                return
            if number is None:
                self._set(line, column, number_formats.show_text(cells[column], code))
                return
            if (
                code == number_formats.GENERAL
                and number == cells[column]
                and len(number) < 16
                and "e" not in number
            ):
                return  # as most numbers are, and not worth the time
            shown, doubt = number_formats.show_number(number, code, cells[column], book.is_1904)
            self._set(line, column, shown)
            if doubt:
                self._doubts.setdefault(column, []).append((line, reasons.setdefault(doubt, doubt)))

        reasons: dict[str, str] = {}  # one copy of each, as a whole sheet may have the same
        self.hidden, merges = book.scan(worksheet, visit)
        self._merges = [
            merge._replace(left=merge.left - self._first_column, right=merge.right - self._first_column)
            for merge in merges
        ]

    def find_header(self, wanted: set[str]) -> grid.Header:
        """In a header of two tiers, a name that is merged downwards belongs to both."""
        sample = {line: self.shown[line].copy() for line in list(self.shown)[: grid.HEADER_SEARCH]}
        plain = grid.find_header([(line, self.shown[line]) for line in sample], wanted)
        for merge in self._merges:
            if merge.top in sample and (value := self._value(merge)):
                for line in sample:
                    if merge.top < line <= merge.bottom:
                        sample[line][merge.left] = value
        tiered = grid.find_header(list(sample.items()), wanted)
        return tiered if tiered.matches > plain.matches else plain

    def spread_merges(self, header: grid.Header) -> None:
        """Give a merged cell's value to each cell that it covers, under the header."""
        merges = [(merge, self._value(merge)) for merge in self._merges if merge.top > header.line]
        lines = list(self.shown)
        for merge, _ in merges:
            self._cover(merge, lines, "")  # LibreOffice keeps what the covered cells held
        # A line with nothing of its own only makes the row above taller. Filling it would buy that row twice.
        lines = [line for line in lines if any(map(str.strip, self.shown[line]))]
        named = [column for column, name in enumerate(header.cells) if name.strip()]
        for merge, value in merges:
            if value and len(named) > 1 and merge.left <= named[0] and named[-1] <= merge.right:
                self._headings.append(merge.top)
            else:
                self._cover(merge, lines, value)

    def notes(self, header: grid.Header, wanted: set[str]) -> list[str]:
        notes = []
        for column in sorted(self._doubts, key=lambda column: column_key(header.cells[column]) not in wanted):
            if cells := [
                cell for cell in self._doubts[column] if cell[0] > header.line and cell[0] not in self.hidden
            ]:
                line, doubt = cells[0]
                first, *others = (markup.cell_name(each, column + self._first_column) for each, _ in cells)
                rest = len(others) - _MOST_NAMED
                named = ", ".join(others[:_MOST_NAMED]) + f" and {rest:,} more" * (rest > 0)
                more = f" Check {named} too." if others else ""
                notes.append(
                    f"Cell {first} {doubt}. It reads "
                    f"{self.shown[line][column]!r}; if that is wrong, store the cell as text.{more}"
                )
        del notes[max(_MOST_NOTED, len(wanted)) :]
        if headings := sorted(set(self._headings) - self.hidden):
            notes.append(
                f"Line {headings[0]} is merged across the table, like a heading. Such a line fills only its "
                "first column, and counts as a row unless you hide or delete it."
            )
        return notes

    def _value(self, merge: Merge) -> str:
        cells = self.shown.get(merge.top, ())
        return cells[merge.left] if 0 <= merge.left < len(cells) else ""

    def _cover(self, merge: Merge, lines: list[int], value: str) -> None:
        """Set the merge's cells on these lines, other than its first, which holds the value."""
        for line in lines[bisect_left(lines, merge.top) : bisect_right(lines, merge.bottom)]:
            for column in range(max(merge.left, 0), min(merge.right + 1, len(self.shown[line]))):
                if (line, column) != (merge.top, merge.left):
                    self._set(line, column, value)

    def _set(self, line: int, column: int, value: str) -> None:
        if self.shown[line][column] != value:
            if self.shown[line] is self.stored[line]:
                self.shown[line] = self.stored[line].copy()
            self.shown[line][column] = value

"""Which rows of a sheet a run paints, and what they hold once their gaps are filled."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from paintonce.ipc.batches import Batch
from paintonce.ipc.tables import Table, column_key, find_column
from paintonce.plugins import BadInput

_VALUES_SHOWN = 8


class Rows:
    def __init__(self, request: Batch) -> None:
        table = request.table
        if len(table.lines) != len(table.rows) or any(len(row) != len(table.columns) for row in table.rows):
            raise BadInput(
                "The table's rows, lines and columns do not agree.",
                "Give each row one cell per column, and a line.",
            )
        self.table = table = filled_down(
            table, [find_column(table, name, "--fill-down") for name in request.fill_down]
        )
        hidden = set(table.hidden)
        chosen = [number for number in range(len(table.rows)) if number not in hidden]
        if hidden and not chosen:
            raise BadInput("Every row of the worksheet is hidden.", "Clear its filter, and save it again.")
        for index, values, wanted in _conditions(table, request.where):
            before = chosen
            if not (chosen := [n for n in before if (column_key(table.rows[n][index]) in values) == wanted]):
                raise _nothing_matches(table, index, before)
        chosen = chosen[: request.limit]
        if (sample := request.sample) and sample < len(chosen):
            chosen = [chosen[(2 * step + 1) * len(chosen) // (2 * sample)] for step in range(sample)]
        self.chosen = chosen


def filled_down(table: Table, indexes: Sequence[int]) -> Table:
    if not indexes:
        return table
    rows = [row.copy() for row in table.rows]
    for index in indexes:
        above = ""
        for row in rows:
            row[index] = above = row[index] if row[index].strip() else above
    return replace(table, rows=rows)


def _conditions(table: Table, where: Sequence[str]) -> Iterator[tuple[int, set[str], bool]]:
    """Each column with its values, and whether they are wanted. Several values for one column mean any of them."""
    known = set(map(column_key, table.columns))
    values: dict[tuple[int, bool], set[str]] = defaultdict(set)
    for condition in where:
        if not (signs := list(re.finditer("!?=", condition))):
            raise BadInput(
                f"--where {condition[:80]!r} is not a condition.", "Write COLUMN=VALUE or COLUMN!=VALUE."
            )
        # A column's own name may hold an equals sign.
        sign = next((each for each in signs if column_key(condition[: each.start()]) in known), signs[0])
        index = find_column(table, condition[: sign.start()], "--where")
        values[index, sign[0] == "="].add(column_key(condition[sign.end() :]))
    return ((index, these, wanted) for (index, wanted), these in values.items())


def _nothing_matches(table: Table, index: int, rows: Sequence[int]) -> BadInput:
    usual = Counter(table.rows[number][index].strip()[:40] for number in rows).most_common(_VALUES_SHOWN)
    return BadInput(
        f"No row is left by --where on {table.columns[index]!r}.",
        f"Its commonest values are {', '.join(repr(value) for value, _ in usual)}.",
    )

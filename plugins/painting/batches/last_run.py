"""Which row of a batch's last run each row of today's sheet is, after sorting, editing and inserting."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property

from paintonce.ipc.batches import Batch, Layout
from paintonce.ipc.tables import Table, column_key
from paintonce.plugins import Host, Reader
from paintonce.plugins.painting.batches import recipes
from paintonce.plugins.painting.batches.cells import Expander, PlannedCell
from paintonce.plugins.painting.batches.rows import filled_down
from paintonce.plugins.painting.requests.paintings import decode_quote
from paintonce.plugins.painting.requests.spec import decode_spec

_CELLS = """SELECT position, row, provider, spec, approved, destination, identity
    FROM cell JOIN painting ON number = painting WHERE batch = ? ORDER BY position"""


class LastRun:
    def __init__(self, host: Host, db: Reader, name: str, request: Batch, expander: Expander) -> None:
        self._host, self._db, self._name, self._request = host, db, name, request
        self._width, self._keys = len(expander.labels()), expander.key_columns()

    def cells(self, rows: Collection[int]) -> Iterator[PlannedCell]:
        """Those that these rows had, at today's positions. If a row now has fewer, some share its last."""
        if not rows:
            return
        for position, old, provider, spec, approved, destination, identity in self._db.execute(
            _CELLS, (self._name,)
        ):
            if (row := self._today.get(old)) is not None and row in rows:
                place = row * self._width + min(position % len(self._layout.variants), self._width - 1)
                request = provider, decode_spec(spec), decode_quote(approved)
                yield PlannedCell(place, row, *request, destination, identity)

    @cached_property
    def _layout(self) -> Layout:
        return recipes.layout(self._host, self._db, self._name)

    @cached_property
    def _today(self) -> dict[int, int]:
        """By its whole text or, failing that, by the cells that name its file. Equal rows keep their order."""
        tables = old, new = self._layout.table, self._request.table
        found = _pair(enumerate(map(tuple, old.rows)), enumerate(map(tuple, new.rows)))
        if len(found) < min(len(old.rows), len(new.rows)):
            before, now = map(self._key_cells, tables)
            for was, is_now in found.items():
                before.pop(was, None)
                now.pop(is_now, None)
            found |= _pair(before.items(), now.items())
        return found

    def _key_cells(self, table: Table) -> dict[int, tuple[str, ...]]:
        places = {column_key(name): index for index, name in enumerate(table.columns)}
        if not self._keys or not places.keys() >= set(self._keys):
            return {}
        filling = [places[key] for key in map(column_key, self._request.fill_down) if key in places]
        indexes = [places[key] for key in self._keys]
        rows = filled_down(table, filling).rows
        return {number: tuple(row[index] for index in indexes) for number, row in enumerate(rows)}


def _pair(
    old: Iterable[tuple[int, Sequence[str]]], new: Iterable[tuple[int, Sequence[str]]]
) -> dict[int, int]:
    unpaired = defaultdict(list)
    for number, key in reversed(list(new)):
        unpaired[key].append(number)
    return {number: unpaired[key].pop() for number, key in old if unpaired.get(key)}

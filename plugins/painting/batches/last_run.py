"""Which row of a batch's last run each row of today's sheet is, after sorting, editing and inserting."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice

from paintonce.ipc.batches import Batch, Layout
from paintonce.ipc.tables import Table, column_key
from paintonce.plugins import Host, Reader, as_json
from paintonce.plugins.painting.batches import recipes
from paintonce.plugins.painting.batches.cells import Expander, PlannedCell
from paintonce.plugins.painting.batches.rows import filled_down
from paintonce.plugins.painting.requests.paintings import decode_quote
from paintonce.plugins.painting.requests.spec import decode_spec
from paintonce.plugins.painting.sql import AMONG

_CELLS = f"""SELECT position, row, provider, spec, approved, destination, identity
    FROM cell JOIN painting ON number = painting WHERE batch = ? AND +row {AMONG} ORDER BY position"""


class LastRun:
    def __init__(self, host: Host, db: Reader, request: Batch, expander: Expander, name: str) -> None:
        self._host, self._db, self._name, self._request, self._expander = host, db, name, request, expander

    def cells(self, rows: Collection[int], *, edited: bool) -> list[PlannedCell]:
        """Those that these rows had, at today's positions. Without `edited`, only rows that ask for the same."""
        if not rows:
            return []
        today = self._unedited | self._edited if edited else self._unedited
        before, now = self._layout.variants, self._expander.labels()
        # A model or seed that has gone takes the nearest place, but comes after any that has that place by name.
        places = _pair(dict(enumerate(before)), dict(enumerate(now)))
        wanted, found = as_json(old for old, row in today.items() if row in rows), []
        for position, old, provider, spec, approved, *rest in self._db.execute(_CELLS, (self._name, wanted)):
            variant, row = position % len(before), today[old]
            place = row * len(now) + places.get(variant, min(variant, len(now) - 1))
            request = provider, decode_spec(spec), decode_quote(approved)
            found.append((variant not in places, PlannedCell(place, row, *request, *rest)))
        return [cell for _, cell in sorted(found, key=lambda each: each[0])]

    def has_other_row(self, number: int) -> bool:
        """Whether the row that had this number is known not to be today's, even in other words."""
        old, new = self._layout.table, self._request.table
        if number in self._unedited or number in self._found_again or number >= len(old.rows):
            return self._unedited.get(number) != number
        ids = {now: (old.rows[number][before], new.rows[number][now]) for now, before in self._ids.items()}
        differ = {now: was != value for now, (was, value) in ids.items() if was and value}
        # A fix can change any column but the real id, and those that the prompt reads prove nothing.
        return all(differ.values()) and bool(differ.keys() - self._expander.form.prompt_columns)

    @cached_property
    def _found_again(self) -> set[int]:
        return set(self._unedited.values())

    @cached_property
    def _ids(self) -> dict[int, int]:
        return dict(_id_columns(self._request.table, self._layout.table))

    @cached_property
    def _layout(self) -> Layout:
        return recipes.layout(self._host, self._db, self._name)

    @cached_property
    def _unedited(self) -> dict[int, int]:
        """By their whole text, and then by the cells that the templates read, first with the row's id."""
        old, new = self._layout.table.rows, self._request.table.rows
        if old == new:
            return {number: number for number in range(len(new))}
        found = _pair(dict(enumerate(map(tuple, old))), dict(enumerate(map(tuple, new))))
        read = self._expander.form.read_columns
        first_id = dict(islice(_id_columns(self._request.table, self._layout.table), 1))
        found |= self._pair_the_rest(found, [*read, *first_id])
        return found | self._pair_the_rest(found, read)

    @cached_property
    def _edited(self) -> dict[int, int]:
        """By what names their files."""
        key = self._expander.namer.key()
        return self._pair_the_rest(self._unedited, *key) if key else {}

    def _pair_the_rest(
        self, found: Mapping[int, int], columns: Sequence[int], by_number: bool = False
    ) -> dict[int, int]:
        old, new = self._layout.table, self._request.table
        if len(found) in (len(old.rows), len(new.rows)):
            return {}
        names = [column_key(new.columns[index]) for index in columns]

        def keys(table: Table, paired: Collection[int]) -> dict[int, Hashable]:
            places = {column_key(name): index for index, name in enumerate(table.columns)}
            if not places.keys() >= set(names):
                return {}
            filling = [places[name] for name in map(column_key, self._request.fill_down) if name in places]
            return {
                number: (by_number and number, *(row[places[name]] for name in names))
                for number, row in enumerate(filled_down(table, filling).rows)
                if number not in paired
            }

        return _pair(keys(old, found.keys()), keys(new, set(found.values())))


def _id_columns(new: Table, old: Table) -> Iterator[tuple[int, int]]:
    """The places in `new` and in `old` of each column that tells the old rows apart, such as a SKU."""
    places = {column_key(name): index for index, name in enumerate(new.columns)}
    for index, name in enumerate(map(column_key, old.columns)):
        values = [row[index] for row in old.rows if row[index]]  # it may have blanks
        if name in places and 1 < len(values) == len(set(values)):
            yield places[name], index


def _pair(old: Mapping[int, Hashable], new: Mapping[int, Hashable]) -> dict[int, int]:
    """Old row numbers to new. Rows with equal keys keep their order."""
    unpaired = defaultdict(list)
    for number, key in reversed([*new.items()]):
        unpaired[key].append(number)
    return {number: unpaired[key].pop() for number, key in old.items() if unpaired.get(key)}

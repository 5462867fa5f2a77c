"""The files that a run takes from other batches, as a sorted copy of a sheet does when they are named by `{row}`.

Such a run puts older pictures in the place of newer ones. And since every job delivers for all the batches that
have its picture, one of them has to give up each file that they disagree about.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache

from paintonce.ipc.batches import Recipe
from paintonce.plugins import Reader
from paintonce.plugins.painting.batches import recipes
from paintonce.plugins.painting.batches.cells import PlannedCell
from paintonce.plugins.painting.batches.last_run import LastRun
from paintonce.plugins.painting.batches.lookup import Known
from paintonce.plugins.painting.purchases import claims
from paintonce.plugins.painting.purchases.claims import Occupant
from paintonce.plugins.painting.requests import destinations
from paintonce.plugins.painting.sql import first

_OTHERS = """SELECT painting, destination, batch FROM batch CROSS JOIN cell ON batch = name
    WHERE name != ?2 AND substr(destination, 1, length(?1)) = ?1"""
_HAS = "SELECT 1 FROM cell INDEXED BY cell_painting WHERE painting = ? AND batch = ?"
_WANTED_AT = "SELECT 1 FROM cell INDEXED BY cell_painting WHERE painting = ? AND destination = ?"


class Reordering:
    def __init__(
        self,
        db: Reader,
        batch: str,
        recipe: Recipe,
        earlier: Mapping[str, str],
        known: Mapping[str, Known],
        last_run: Callable[[str], LastRun],
    ) -> None:
        """`earlier` gives the identity that each destination had in the batch's last run."""
        self._db, self._batch, self._earlier, self._known = db, batch, earlier, known
        self._own = {each.painting for each in known.values()}
        self._last_run = cache(last_run)

        @cache
        def both_by_row(other: str) -> bool:
            theirs = recipes.load(db, other)
            return bool(theirs and theirs.names_files_by_row() and recipe.names_files_by_row())

        self._both_by_row = both_by_row

    def overrules(self, cell: PlannedCell, rival: Occupant, is_due: bool = False) -> bool:
        """Whether the other batch's picture in the cell's file is not a fix, but another row's or an older one.

        A mere rerun overrules nothing: the cell must be new to its file, or due to be written there.
        """
        if not rival.batch or (self._earlier.get(cell.destination) == cell.identity and not is_due):
            return False
        if is_due and rival.painting in self._own:
            return True
        by_row = self._both_by_row(rival.batch)
        if found := self._known.get(cell.identity):
            is_new_there = not first(self._db, _WANTED_AT, (found.painting, cell.destination))
            # It can itself be a fix, which was bought when its row had another file.
            if is_new_there and found.painting > rival.painting:
                return True
            if (is_new_there or by_row) and first(self._db, _HAS, (found.painting, rival.batch)):
                return True
        return by_row and self._last_run(rival.batch).has_other_row(cell.row)

    def holds(self, cells: Sequence[PlannedCell], due: Collection[int]) -> dict[str, int]:
        """The files that the run must hold, each with the claim to beat. `due` is what it buys or puts back."""
        if not cells:
            return {}
        wanted = {cell.destination: cell for cell in cells}
        prefix = destinations.common_start(wanted)
        taken = claims.held_by_others(self._db, self._batch, prefix)
        held = {file: 0 for file in taken if file in wanted and wanted[file].position in due}
        for painting, file, batch in self._db.execute(_OTHERS, (prefix, self._batch)) if self._own else ():
            if not (cell := wanted.get(file)):
                continue
            if (found := self._known.get(cell.identity)) and found.painting == painting:
                continue
            if self.overrules(cell, rival := Occupant(painting, file, batch), cell.position in due):
                held[file] = max(held.get(file, 0), claims.strongest(self._db, rival))
        return held

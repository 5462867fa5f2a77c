"""The files that a run takes from other batches, as a sorted copy of a sheet does when they are named by `{row}`.

Such a run puts older pictures in the place of newer ones. And since every job delivers for all the batches that
have its picture, one of them has to give up each file that they disagree about.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cache

from paintonce.ipc.batches import Recipe
from paintonce.plugins import Reader
from paintonce.plugins.painting.batches import recipes
from paintonce.plugins.painting.batches.cells import PlannedCell
from paintonce.plugins.painting.batches.last_run import LastRun
from paintonce.plugins.painting.batches.lookup import Known
from paintonce.plugins.painting.purchases import claims
from paintonce.plugins.painting.requests import destinations
from paintonce.plugins.painting.sql import first

_OTHERS = """SELECT batch, painting, destination FROM batch CROSS JOIN cell ON batch = name
    WHERE name != ?2 AND substr(destination, 1, length(?1)) = ?1"""
_HAS = "SELECT 1 FROM cell INDEXED BY cell_painting WHERE painting = ? AND batch = ?"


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
        self._last_run = cache(last_run)

        @cache
        def both_by_row(other: str) -> bool:
            theirs = recipes.load(db, other)
            return bool(theirs and theirs.names_files_by_row() and recipe.names_files_by_row())

        self._both_by_row = both_by_row

    def overrules(self, cell: PlannedCell, other: str) -> bool:
        """Whether the cell is new to its file, and the other batch has another row there rather than a fix."""
        if self._earlier.get(cell.destination) == cell.identity or not other:
            return False
        found = self._known.get(cell.identity)
        if found and first(self._db, _HAS, (found.painting, other)):
            return True
        return self._both_by_row(other) and not self._last_run(other).has_same_row(cell.row)

    def files(self, cells: Sequence[PlannedCell], due: Collection[int]) -> Iterator[str]:
        """Those of the cells' files that the run must hold. `due` has the positions that it buys or puts back."""
        if not cells:
            return
        wanted = {cell.destination: cell for cell in cells}
        prefix, own = destinations.common_start(wanted), {each.painting for each in self._known.values()}
        for file in claims.held_by_others(self._db, self._batch, prefix):
            if file in wanted and wanted[file].position in due:
                yield wanted.pop(file).destination
        for other, painting, file in self._db.execute(_OTHERS, (prefix, self._batch)) if own else ():
            if not (cell := wanted.get(file)):
                continue
            if (found := self._known.get(cell.identity)) and found.painting == painting:
                continue
            if (painting in own and cell.position in due) or self.overrules(cell, other):
                yield wanted.pop(file).destination

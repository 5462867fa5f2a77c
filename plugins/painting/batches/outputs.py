"""What already stands where a batch's pictures are to go: earlier cells, our own files and other people's."""

import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache

from paintonce.plugins import BadInput, Reader
from paintonce.plugins.painting.batches.cells import PlannedCell
from paintonce.plugins.painting.batches.faults import Faults
from paintonce.plugins.painting.requests import destinations

_DELIVERIES_UNDER = """SELECT path, sha256, destination, identity FROM delivery JOIN painting ON number = painting
    WHERE path >= ?1 AND path < ?1 || char(1114111)"""


class Outputs:
    def __init__(self, db: Reader, cells: Sequence[PlannedCell], earlier: Mapping[str, str]) -> None:
        """`earlier` gives the identity that each destination had in the batch's last run."""
        self._occupant = dict(earlier)
        self._ours: dict[str, str] = {}  # path to SHA-256
        self._delivered: dict[tuple[str, str], list[str]] = defaultdict(list)
        self._listing = cache(_names_in)
        if not cells:
            return
        prefix = os.path.commonprefix([destinations.split(cell.destination)[0] for cell in cells])
        for path, sha, destination, identity in db.execute(_DELIVERIES_UNDER, (prefix,)):
            self._ours[path] = sha
            self._delivered[identity, destination].append(path)
            self._occupant.setdefault(destination, identity or "")

    def number_repeats(self, cells: Sequence[PlannedCell]) -> None:
        """Rows that ask for the same picture each get their own. Each keeps the one that it had before."""
        taken: set[str] = set()
        fresh = []
        for cell in cells:
            before = self._occupant.get(cell.destination, "")
            if before.startswith(cell.identity) and before not in taken:
                cell.identity = before
                taken.add(before)
            else:
                fresh.append(cell)
        repeats: Counter[str] = Counter()
        for cell in fresh:
            digest = cell.identity
            repeat = repeats[digest]
            while (identity := f"{digest}.{repeat}") in taken:
                repeat += 1
            cell.identity = identity
            repeats[digest] = repeat + 1

    def had_another(self, cell: PlannedCell) -> bool:
        return self._occupant.get(cell.destination, cell.identity) != cell.identity

    def count_present(self, cell: PlannedCell) -> int:
        """How many of the files that were delivered for this cell are still there."""
        paths = self._delivered.get((cell.identity, cell.destination), ())
        return sum(map(self._exists, paths))

    def check(
        self, cells: Sequence[PlannedCell], buying: set[int], lines: Sequence[int], faults: Faults
    ) -> None:
        """No two cells may share a file, and none to be bought may land on someone else's."""
        claimed: dict[str, PlannedCell] = {}
        for cell in cells:
            for index in range(cell.spec.n):
                path = destinations.numbered(cell.destination, index, cell.spec.n)
                first = claimed.setdefault(path, cell)
                if first.row != cell.row:
                    clash = f"{path} is also the file of line {lines[first.row]}. Make --out differ by row."
                    faults.add(lines[cell.row], clash)
                elif first is not cell:
                    clash = "Every model or seed gets the same file name. Put {model} and {seed} in --out."
                    faults.add(lines[cell.row], clash)
                elif cell.position in buying and self._exists(path):
                    try:
                        destinations.require_vacant(path, self._ours.get(path))
                    except BadInput as fault:
                        faults.add(lines[cell.row], fault)

    def _exists(self, path: str) -> bool:
        folder, _, name = path.rpartition("/")
        return name in self._listing(folder)


def _names_in(folder: str) -> set[str]:
    with suppress(OSError):
        return set(os.listdir(folder or "/"))
    return set()

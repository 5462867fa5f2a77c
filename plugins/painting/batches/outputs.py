"""What already stands where a batch's pictures are to go: earlier cells, our own files and other people's."""

import asyncio
import os
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial

from paintonce.plugins import Host, Reader, as_json
from paintonce.plugins.painting.batches.cells import PlannedCell
from paintonce.plugins.painting.batches.faults import Faults
from paintonce.plugins.painting.batches.last_run import LastRun
from paintonce.plugins.painting.batches.lookup import Progress, look_up
from paintonce.plugins.painting.requests import destinations, ownership
from paintonce.plugins.painting.sql import column

_DELIVERIES_UNDER = """SELECT path, sha256, destination, identity, number, fit
    FROM delivery JOIN painting ON number = painting WHERE path >= ?1 AND path < ?1 || char(1114111)"""
_LATER_REPEATS = """SELECT identity FROM json_each(?) CROSS JOIN known
    ON identity > value || '.0' AND identity < value || '/'"""
_SHARED = "{} is also the file of line {}. Make --out differ by row."
_HAS_PICTURE_COMING = (Progress.STORED, Progress.IN_FLIGHT, Progress.ABANDONED)


class Outputs:
    def __init__(
        self, host: Host, db: Reader, cells: Sequence[PlannedCell], earlier: Mapping[str, str]
    ) -> None:
        """`earlier` gives the identity that each destination had in the batch's last run."""
        self._host, self._db = host, db
        self._earlier = earlier.values()
        self._occupant = dict(earlier)
        self._ours: dict[str, str] = {}  # path to SHA-256
        self._delivered: dict[tuple[int, str, str], list[str]] = defaultdict(list)
        self._listing = cache(_names_in)
        if not cells:
            return
        prefix = destinations.common_start([destinations.split(cell.destination)[0] for cell in cells])
        for path, sha, destination, identity, painting, fit in db.execute(_DELIVERIES_UNDER, (prefix,)):
            self._ours[path] = sha
            self._delivered[painting, destination, fit].append(path)
            self._occupant.setdefault(destination, identity or "")

    def number_repeats(self, cells: Sequence[PlannedCell], last_run: LastRun) -> None:
        """Rows that ask for the same picture each get their own: the one that the row had, or else its file."""
        asked = Counter(cell.identity for cell in cells)
        asked.update(each.partition(".")[0] for each in self._earlier if not each.endswith(".0"))
        alike = {cell.row for cell in cells if asked[cell.identity] > 1} if self._earlier else set()
        had = defaultdict(list)
        for old in last_run.cells(alike, edited=True):
            had[old.row, old.identity.partition(".")[0]].append(old.identity)
        owned = {cell.position: own.pop(0) for cell in cells if (own := had.get((cell.row, cell.identity)))}
        taken = set(owned.values())
        fresh = []
        for cell in cells:
            before = self._occupant.get(cell.destination, "")
            if cell.position in owned:
                cell.identity = owned[cell.position]
            elif before.startswith(cell.identity) and before not in taken:
                cell.identity = before
                taken.add(before)
            else:
                fresh.append(cell)
        spare = self._spare_repeats(Counter(cell.identity for cell in fresh), taken)
        repeats: dict[str, int] = {}
        for cell in fresh:
            digest = cell.identity
            if spare.get(digest):
                cell.identity = spare[digest].pop()
                taken.add(cell.identity)
                continue
            repeat = repeats.get(digest, 0)
            while (identity := f"{digest}.{repeat}") in taken:
                repeat += 1
            cell.identity = identity
            repeats[digest] = repeat + 1

    def _spare_repeats(self, wanted: Counter[str], taken: set[str]) -> dict[str, list[str]]:
        """For each request, the known repeats to use before any new one, the last to be used first.

        A request that only ever had its first repeat is left out, as counting from 0 finds that one.
        """
        later = column(self._db, _LATER_REPEATS, (as_json(wanted),))
        if not later:
            return {}
        firsts = {f"{identity.partition('.')[0]}.0" for identity in later}
        known = look_up(self._host, self._db, [each for each in (*firsts, *later) if each not in taken])
        own = {identity: place for place, identity in enumerate(self._earlier)}

        def preference(identity: str) -> tuple[bool, bool, bool, int]:
            progress, repeat = known[identity].progress, int(identity.partition(".")[2])
            return (
                progress not in _HAS_PICTURE_COMING,
                identity not in own,
                progress is Progress.UNBOUGHT,
                repeat,
            )

        spare: dict[str, list[str]] = defaultdict(list)
        for identity in sorted(known, key=preference):
            digest = identity.partition(".")[0]
            if len(spare[digest]) < wanted[digest]:
                spare[digest].append(identity)
        # In the order of the last run, so that rows do not swap pictures.
        return {
            digest: sorted(chosen, key=lambda identity: own.get(identity, len(own)))[::-1]
            for digest, chosen in spare.items()
        }

    def displaced(self, cell: PlannedCell) -> str | None:
        """The identity of another picture that had this cell's file."""
        before = self._occupant.get(cell.destination, cell.identity)
        return None if before == cell.identity else before

    def has_picture_at(self, cell: PlannedCell) -> bool:
        return any(path in self._ours for path in destinations.possible_paths(cell.destination, cell.spec.n))

    def count_present(self, cell: PlannedCell, painting: int, fit: str) -> int:
        """How many of the files that were delivered for this cell are still there."""
        paths = self._delivered.get((painting, cell.destination, fit), ())
        return sum(map(self._exists, paths))

    def check(
        self, cells: Sequence[PlannedCell], unsent: Collection[int], lines: Sequence[int], faults: Faults
    ) -> None:
        """No two cells may share a file, and none that is yet to be bought may land on someone else's."""
        claimed: dict[str, PlannedCell] = {}
        doubtful: list[tuple[int, str, str | None]] = []
        for cell in cells:
            for index in range(cell.spec.n):
                name = destinations.numbered(cell.destination, index, cell.spec.n)
                first = claimed.setdefault(name, cell)
                if first.row != cell.row:
                    faults.add(lines[cell.row], _SHARED.format(name, lines[first.row]))
                elif first is not cell:
                    clash = "Every model or seed gets the same file name. Put {model} and {seed} in --out."
                    faults.add(lines[cell.row], clash)
                elif cell.position in unsent and self._listing(name.rpartition("/")[0]):
                    doubtful += [(lines[cell.row], *file) for file in self._unrecorded(name)]
        for name, cell in claimed.items():
            # "a" may yet become "a.png".
            stem, dot, ending = name.rpartition(".")
            if (other := claimed.get(stem)) and dot + ending in destinations.endings(stem):
                faults.add(lines[other.row], _SHARED.format(name, lines[cell.row]))
        if doubtful:
            # Jobs have gone on delivering since this thread took its snapshot, so a new one decides.
            asyncio.run(self._host.db.scan(partial(self._judge, doubtful, faults)))

    def _unrecorded(self, name: str) -> Iterator[tuple[str, str | None]]:
        """The files that a picture of this name could meet, with their SHA-256, but for our recorded ones."""
        folder, _, base = name.rpartition("/")
        present = self._listing(folder)
        for path in (name + ending for ending in destinations.endings(name) if base + ending in present):
            if (sha := destinations.content_of(path)) is None or sha != self._ours.get(path):
                yield path, sha

    def _judge(self, files: Sequence[tuple[int, str, str | None]], faults: Faults, db: Reader) -> None:
        for line, path, sha in files:
            if fault := ownership.objection(self._host, db, path, sha):
                faults.add(line, fault)

    def _exists(self, path: str) -> bool:
        folder, _, name = path.rpartition("/")
        return name in self._listing(folder)


def _names_in(folder: str) -> set[str]:
    with suppress(OSError):
        return set(os.listdir(folder or "/"))
    return set()

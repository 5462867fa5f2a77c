"""Which of two pictures gets a file that both want: the newer, or the one that was last redone or kept there.

A claim is a job's number, so a later one is larger. Of two that are equal, the picture in the file stays.
A batch that has taken a file from another one *holds* it, and older pictures have no claim to that file.
"""

import os
from collections.abc import Iterable
from typing import NamedTuple

from paintonce.plugins import Reader, Transaction
from paintonce.plugins.painting.requests import destinations
from paintonce.plugins.painting.sql import column, first

# When it was asked for in this place, and its claim, which is later if it was bought again.
_CLAIM = """SELECT coalesce(own, ?1), coalesce(own, (SELECT max(job) FROM purchase WHERE painting = ?1), ?1) FROM (
    SELECT (SELECT iif(batch = ?2, claim, picture) FROM take WHERE painting = ?1 AND claim IS NOT NULL) AS own)"""
_HOLD = """SELECT since, batch = ?2 OR EXISTS (SELECT 1 FROM cell INDEXED BY cell_painting
        WHERE painting = ?1 AND cell.batch = hold.batch AND cell.destination = ?3)
    FROM hold WHERE destination = ?3"""
# Its occupant is another picture, which another batch or a `paint` wants there, or has left there.
_NEWER = """SELECT painting, destination, other FROM (
        SELECT painting, destination, claim,
            coalesce(cell.batch, (SELECT name FROM batch WHERE name = delivery.batch)) AS other
        FROM delivery LEFT JOIN cell INDEXED BY cell_painting USING (painting, destination) WHERE path = ?1)
    WHERE coalesce(claim, painting) >= ?2 AND other != ?3 AND painting != ?4
        AND painting NOT IN (SELECT take.painting FROM take AS own JOIN take USING (picture) WHERE own.painting = ?4)"""
_LATEST = (
    """SELECT max((SELECT coalesce(max(job), 0) FROM purchase), (SELECT coalesce(max(claim), 0) FROM take))"""
)
_PLACES = "SELECT batch, destination, fit FROM cell INDEXED BY cell_painting WHERE painting = ?"
_HELD = "SELECT destination FROM hold WHERE batch != ?1 AND destination >= ?2 AND destination < ?2 || char(1114111)"
_UNUSED = (
    "DELETE FROM hold WHERE batch = ?1 AND destination NOT IN (SELECT destination FROM cell WHERE batch = ?1)"
)


class Place(NamedTuple):
    batch: str
    destination: str
    fit: str


class Occupant(NamedTuple):
    painting: int
    destination: str
    batch: str


def places(db: Reader, painting: int, batch: str) -> list[Place]:
    """Where the painting is wanted. Of batches that name one file, the one that the job is in has its way."""
    every = (Place(*row) for row in db.execute(_PLACES, (painting,)))
    wanted = [place for place in every if not place.batch or claim(db, painting, place)]
    wanted.sort(key=lambda place: place.batch == batch)
    return list({place.destination: place for place in wanted}.values())


def claim(db: Reader, painting: int, place: Place) -> int:
    """It is 0 if the file is held against this picture."""
    since, is_own = _hold(db, painting, place)
    asked, bought = next(db.execute(_CLAIM, (painting, place.batch)))
    return int(bought) if is_own or asked > since else 0


def _hold(db: Reader, painting: int, place: Place) -> tuple[int, bool]:
    """Since when the file has been held, and whether it is held for this picture."""
    since, is_own = first(db, _HOLD, (painting, place.batch, place.destination)) or (0, False)
    return since, is_own


def hold(batch: str, files: Iterable[str], tx: Transaction) -> None:
    since = max(latest(tx), *column(tx, "SELECT coalesce(max(number), 0) FROM painting"))
    tx.executemany("REPLACE INTO hold VALUES (?, ?, ?)", [(file, batch, since) for file in files])


def held_by_others(db: Reader, batch: str, prefix: str) -> list[str]:
    return column(db, _HELD, (batch, prefix))


def release_others(tx: Transaction, batch: str, file: str) -> None:
    tx.execute("DELETE FROM hold WHERE destination = ? AND batch != ?", (file, batch))


def release_unused(tx: Transaction, batch: str) -> None:
    tx.execute(_UNUSED, (batch,))


def latest(db: Reader) -> int:
    """A claim that beats every picture that has been bought or kept so far."""
    return int(next(db.execute(_LATEST))[0])


def newer_at(
    db: Reader, painting: int, place: Place, count: int, other_names: Iterable[str] = ()
) -> Occupant | None:
    """The newer picture to which a batch's own must leave its file. `paint` always gets the file that it names."""
    if not place.batch:
        return None
    taken = [*filter(os.path.lexists, destinations.possible_paths(place.destination, count)), *other_names]
    for path in taken:
        since, is_own = _hold(db, painting, place)
        least = max(claim(db, painting, place), since + 1 if is_own else 0)
        if row := first(db, _NEWER, (path, least, place.batch, painting)):
            return Occupant(*row)
    return None

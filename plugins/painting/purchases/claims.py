"""Which of two pictures gets a file that both want: the newer, or the one that was last redone or kept there.

A claim is a job's number, so a later one is larger. Of two that are equal, the picture in the file stays.
A batch that takes a file from another batch's picture *holds* it. That picture and older ones then have no claim to
the file, and a newer one, such as a fix, still has.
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
_HOLD = """SELECT beats, batch = ?2 OR EXISTS (SELECT 1 FROM cell INDEXED BY cell_painting
        WHERE painting = ?1 AND cell.batch = hold.batch AND cell.destination = ?3)
    FROM hold WHERE destination = ?3 ORDER BY number DESC LIMIT 1"""
_ADD_HOLD = """REPLACE INTO hold (destination, batch, beats)
    SELECT ?2, ?1, max(?3, coalesce(max(beats), 0)) FROM hold WHERE destination = ?2"""
_STRONGEST = """SELECT max(claim) FROM (
    SELECT coalesce((SELECT picture FROM take WHERE painting = ?1), ?1) AS claim
    UNION ALL SELECT take.claim FROM take AS own JOIN take USING (picture) WHERE own.painting = ?1 AND take.batch = ?3
    UNION ALL SELECT claim FROM delivery WHERE painting = ?1 AND destination = ?2)"""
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
    wanted = [place for place in every if not is_shut_out(db, painting, place)]
    wanted.sort(key=lambda place: place.batch == batch)
    return list({place.destination: place for place in wanted}.values())


def claim(db: Reader, painting: int, place: Place) -> int:
    """It is 0 if the file is held against this picture."""
    beats, is_own = _hold(db, painting, place)
    asked, bought = next(db.execute(_CLAIM, (painting, place.batch)))
    return int(max(bought, beats)) if is_own or asked > beats else 0


def is_shut_out(db: Reader, painting: int, place: Place) -> bool:
    """Whether the file is held against a batch's picture."""
    return bool(place.batch) and not claim(db, painting, place)


def _hold(db: Reader, painting: int, place: Place) -> tuple[int, bool]:
    """The claim that the file is held against, and whether it is held for this picture."""
    beats, is_own = first(db, _HOLD, (painting, place.batch, place.destination)) or (0, False)
    return beats, is_own


def strongest(db: Reader, rival: Occupant) -> int:
    """What a hold must beat to keep every take of this picture from the file, even a redo that is on its way."""
    return int(column(db, _STRONGEST, rival)[0])


def hold(batch: str, files: Iterable[tuple[str, int]], tx: Transaction) -> None:
    """Each file comes with the claim to beat. What earlier holds have beaten stays beaten."""
    tx.executemany(_ADD_HOLD, [(batch, *file) for file in files])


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
        beats, is_own = _hold(db, painting, place)
        least = max(claim(db, painting, place), beats + 1 if is_own else 0)
        if row := first(db, _NEWER, (path, least, place.batch, painting)):
            return Occupant(*row)
    return None

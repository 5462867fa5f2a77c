"""Which of two pictures gets a file that both want: the newer, or the one that was last redone or kept there.

A claim is a job's number, so a later one is larger. Of two that are equal, the picture in the file stays.
A picture that a reordered sheet or a `keep` has displaced from a file has a claim of 0 there.
"""

import os
from collections.abc import Iterable
from typing import NamedTuple

from paintonce.plugins import Reader, Transaction
from paintonce.plugins.painting.requests import destinations
from paintonce.plugins.painting.sql import first

_PICTURE = "coalesce((SELECT picture FROM take WHERE painting = ?1), ?1)"
_DISPLACED = f"FROM displaced WHERE picture = {_PICTURE} AND destination = ?2"
_CLAIM = f"""SELECT coalesce(
    (SELECT 0 {_DISPLACED}),
    (SELECT iif(batch = ?3, claim, picture) FROM take WHERE painting = ?1 AND claim IS NOT NULL),
    (SELECT max(job) FROM purchase WHERE painting = ?1),
    ?1)"""
# Its occupant is another picture, which another batch or a `paint` wants there, or has left there.
# An older batch that has both pictures is this one under its former name, with its rows in another order.
_NEWER = """SELECT painting, destination FROM (
        SELECT painting, destination, claim,
            coalesce(cell.batch, (SELECT name FROM batch WHERE name = delivery.batch)) AS other
        FROM delivery LEFT JOIN cell INDEXED BY cell_painting USING (painting, destination) WHERE path = ?1)
    WHERE coalesce(claim, painting) >= ?2 AND other != ?3 AND painting != ?4
        AND painting NOT IN (SELECT take.painting FROM take AS own JOIN take USING (picture) WHERE own.painting = ?4)
        AND other NOT IN (SELECT name FROM cell INDEXED BY cell_painting JOIN batch ON name = cell.batch
            WHERE painting = ?4 AND number < coalesce((SELECT number FROM batch WHERE name = ?3), number + 1))"""
_LATEST = (
    """SELECT max((SELECT coalesce(max(job), 0) FROM purchase), (SELECT coalesce(max(claim), 0) FROM take))"""
)
_PLACES = "SELECT batch, destination, fit FROM cell INDEXED BY cell_painting WHERE painting = ?"


class Place(NamedTuple):
    batch: str
    destination: str
    fit: str


class Occupant(NamedTuple):
    painting: int
    destination: str


def places(db: Reader, painting: int, batch: str) -> list[Place]:
    """Where the painting is wanted. Of batches that name one file, the one that the job is in has its way."""
    every = (Place(*row) for row in db.execute(_PLACES, (painting,)))
    wanted = [place for place in every if place.batch == batch or claim(db, painting, place)]
    wanted.sort(key=lambda place: place.batch == batch)
    return list({place.destination: place for place in wanted}.values())


def claim(db: Reader, painting: int, place: Place) -> int:
    return int(next(db.execute(_CLAIM, (painting, place.destination, place.batch)))[0])


def displace(files: Iterable[tuple[int, str]], tx: Transaction) -> None:
    """Each is a painting and the destination that it loses."""
    tx.executemany(f"INSERT OR IGNORE INTO displaced VALUES ({_PICTURE}, ?2)", files)


def reinstate(tx: Transaction, painting: int, destination: str) -> None:
    tx.execute(f"DELETE {_DISPLACED}", (painting, destination))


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
        if row := first(db, _NEWER, (path, claim(db, painting, place), place.batch, painting)):
            return Occupant(*row)
    return None

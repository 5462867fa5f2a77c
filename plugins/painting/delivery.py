"""Step 6: copy a painting's images from the store to each place where it is wanted."""

import asyncio
import hashlib
import itertools
import os
from pathlib import Path
from typing import NamedTuple

from paintonce.plugins import Reader, Transaction, write_durably
from paintonce.plugins.painting import destinations, images
from paintonce.plugins.painting.painter import Painter
from paintonce.plugins.painting.records import Image, Purchase

_WANTED = "SELECT DISTINCT destination FROM cell WHERE painting = ?"
_DELIVERED = "SELECT path FROM delivery WHERE painting = ? AND destination = ? AND position = ?"


class Delivery(NamedTuple):
    path: str
    sha256: str
    painting: int
    destination: str
    position: int
    note: str


class Courier:
    def __init__(self, painter: Painter, purchase: Purchase) -> None:
        self._painter = painter
        self._purchase = purchase
        self.at = ""  # the destination being served
        self._made: list[Delivery] = []
        self._served: set[str] = set()

    async def deliver(self) -> None:
        """Raises `OSError`. What was delivered by then is still there for `record`."""
        db, painting = self._painter.host.db, self._painter.painting
        count = max(painting.spec.n, len(self._purchase.results))
        for destination in self.unserved(db):
            self.at = destination
            for position, image in self._purchase.good.items():
                earlier = db.execute(_DELIVERED, (painting.number, destination, position))
                # A picture that the user has retouched since is theirs now, and is left as it is.
                if not any(os.path.lexists(path) for (path,) in earlier):
                    wanted = destinations.numbered(destination, position, count)
                    ours = {path: destinations.delivered_as(db, path) for path in _names(wanted, image)}
                    source = self._painter.host.files.path(image.name)
                    path, sha, note = await asyncio.to_thread(_write, source, ours)
                    self._made.append(Delivery(path, sha, painting.number, destination, position, note))
            self._served.add(destination)

    def unserved(self, db: Reader) -> list[str]:
        rows = db.execute(_WANTED, (self._painter.painting.number,))
        return [destination for (destination,) in rows if destination not in self._served]

    def record(self, tx: Transaction) -> None:
        tx.executemany("REPLACE INTO delivery VALUES (?, ?, ?, ?, ?, ?)", self._made)


def _names(wanted: str, image: Image) -> list[str]:
    """The name to use and, if the user asked for another format, the name to fall back on."""
    stem, ending = destinations.split(wanted)
    real = image.name.rpartition(".")[2]
    if ending and images.WRITABLE[ending[1:].lower()] == images.WRITABLE.get(real):
        return [wanted]
    return [wanted, f"{stem}.{real}"] if ending else [f"{stem}.{real}"]


def _write(source: Path, ours: dict[str, str | None]) -> tuple[str, str, str]:
    data, sha, note = source.read_bytes(), source.stem, ""
    wanted, *fallback = ours
    if fallback:
        real = source.suffix[1:].upper()
        if converted := images.convert(data, wanted.rpartition(".")[2].lower()):
            data, sha = converted, hashlib.sha256(converted).hexdigest()
            note = (
                f"The vendor sent {real}, which was converted to suit the name. The original is in the store."
            )
        else:
            wanted, note = fallback[0], f"The vendor sent {real}, so the file has that ending."
    stem, ending = os.path.splitext(wanted)
    for path in itertools.chain([wanted], (f"{stem}~{number}{ending}" for number in itertools.count(2))):
        try:
            write_durably(Path(path), data)
        except FileExistsError:
            # The same bytes are this very delivery, made just before a crash.
            if (found := destinations.content_of(path)) != sha:
                if not found or found != ours.get(path):
                    note = f"{wanted} is someone else's file, so the picture went beside it."
                    continue
                write_durably(Path(path), data, replace=True)
                note = f"{note} It took the place of an earlier picture, which is still in the store.".strip()
        break
    return path, sha, note

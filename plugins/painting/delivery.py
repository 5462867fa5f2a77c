"""Step 6: copy a painting's images from the store to each place where it is wanted."""

import asyncio
import hashlib
import itertools
import os
from pathlib import Path
from typing import NamedTuple

from paintonce.plugins import Reader, Transaction
from paintonce.plugins.painting import destinations, images
from paintonce.plugins.painting.painter import Painter
from paintonce.plugins.painting.records import Image, Purchase

_WANTED = "SELECT DISTINCT destination FROM cell WHERE painting = ?"
_DELIVERED = (
    "SELECT path FROM delivery WHERE painting = ? AND destination = ? AND source = ? AND position = ?"
)


class Delivery(NamedTuple):
    path: str
    sha256: str
    painting: int
    destination: str
    position: int
    source: str
    note: str


class Courier:
    def __init__(self, painter: Painter, purchase: Purchase) -> None:
        self._host = painter.host
        self._painting = painter.painting
        self._purchase = purchase
        self.at = ""  # the destination being served
        self._made: list[Delivery] = []
        self._served: set[str] = set()

    async def deliver(self) -> None:
        """Raises `OSError`. What was delivered by then is still there for `record`."""
        db, painting = self._host.db, self._painting
        count = max(painting.spec.n, len(self._purchase.results))
        for destination in self.unserved(db):
            self.at = destination
            for position, image in self._purchase.good.items():
                earlier = db.execute(_DELIVERED, (painting.number, destination, image.name, position))
                # A picture that the user has retouched since is theirs now, and is left as it is.
                if not any(os.path.lexists(path) for (path,) in earlier):
                    path, sha, note = await self._place(
                        image, destinations.numbered(destination, position, count)
                    )
                    self._made.append(
                        Delivery(path, sha, painting.number, destination, position, image.name, note)
                    )
            self._served.add(destination)

    def unserved(self, db: Reader) -> list[str]:
        rows = db.execute(_WANTED, (self._painting.number,))
        return [destination for (destination,) in rows if destination not in self._served]

    def record(self, tx: Transaction) -> None:
        tx.executemany("REPLACE INTO delivery VALUES (?, ?, ?, ?, ?, ?, ?)", self._made)

    async def _place(self, image: Image, wanted: str) -> tuple[str, str, str]:
        """Write one file, and give its path, its SHA-256 and anything that the user should know."""
        files = self._host.files
        source: bytes | Path = (stored := files.path(image.name))
        sha, _, real = image.name.partition(".")
        (stem, ending), notes = destinations.split(wanted), []
        if not ending:
            ending = f".{real}"
        elif images.WRITABLE[ending[1:].lower()] != images.WRITABLE.get(real):
            if converted := await asyncio.to_thread(images.convert, stored, ending[1:].lower()):
                source, sha = converted, hashlib.sha256(converted).hexdigest()
                notes.append(
                    f"The vendor sent {real.upper()}, which was converted. The original is in the store."
                )
            else:
                ending = f".{real}"
                notes.append(f"The vendor sent {real.upper()}, so the file has that ending.")
        for number in itertools.count(1):
            path = f"{stem}~{number}{ending}" if number > 1 else stem + ending
            try:
                await files.write(path, source)
            except FileExistsError:
                # The same bytes are this very delivery, made just before a crash.
                if (found := await asyncio.to_thread(destinations.content_of, path)) != sha:
                    if not found or found != destinations.delivered_as(self._host.db, path):
                        continue
                    await files.write(path, source, replace=True)
                    notes.append("It took the place of an earlier picture, which is still in the store.")
            break
        if number > 1:
            notes.append(f"{stem}{ending} is someone else's file, so the picture went beside it.")
        return path, sha, " ".join(notes)

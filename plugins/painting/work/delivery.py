"""Step 6: copy a painting's images from the store to each place where it is wanted."""

import asyncio
import hashlib
import itertools
import os
from pathlib import Path
from typing import NamedTuple

import anyio
import anyio.lowlevel

from paintonce.plugins import Reader, Transaction
from paintonce.plugins.painting import advice, destinations, images, jobs, streaks
from paintonce.plugins.painting.records import Image, Purchase
from paintonce.plugins.painting.sql import column
from paintonce.plugins.painting.work.painter import Painter

_WANTED = "SELECT DISTINCT destination FROM cell WHERE painting = ?"
_DELIVERED = (
    "SELECT path FROM delivery WHERE painting = ? AND destination = ? AND source = ? AND position = ?"
)


class _Delivery(NamedTuple):
    path: str
    sha256: str
    painting: int
    destination: str
    position: int
    source: str
    note: str


class _Content(NamedTuple):
    source: bytes | Path
    sha256: str
    ending: str
    note: str = ""


async def deliver(painter: Painter, purchase: Purchase) -> None:
    """Write the files. The transaction that ends the job records where they are."""
    await anyio.lowlevel.checkpoint_if_cancelled()
    courier = _Courier(painter, purchase)
    painter.context.on_finish(courier.record)
    with anyio.CancelScope(shield=True):
        try:
            await courier.deliver()
        except OSError as error:
            said = f"The picture is safe in the store, but cannot be saved at {courier.at}: {error.strerror}."
            await painter.went_badly(streaks.BATCH_DELIVERIES if painter.batch else streaks.DELIVERIES, said)
            remedy = "Make that folder writable, or make room."
            raise advice.recoverable(painter.id, "DELIVERY_FAILED", said, remedy) from None
    painter.went_well("delivery")

    def serve_latecomers(tx: Transaction) -> None:
        # A rerun can ask for the painting in a new place between its delivery and this commit.
        if courier.unserved(tx):
            jobs.follow_up(painter.host, tx, painter.painting.number, painter.context.number, buy=False)

    painter.context.on_finish(serve_latecomers)


class _Courier:
    def __init__(self, painter: Painter, purchase: Purchase) -> None:
        self._host = painter.host
        self._painting = painter.painting
        self._purchase = purchase
        self.at = ""  # the destination being served
        self._made: list[_Delivery] = []
        self._served: set[str] = set()

    async def deliver(self) -> None:
        """Raises `OSError`. What was delivered by then is still there for `record`."""
        db, painting = self._host.db, self._painting
        count = max(painting.spec.n, len(self._purchase.results))
        for destination in self.unserved(db):
            self.at = destination
            for position, image in self._purchase.good.items():
                earlier = column(db, _DELIVERED, (painting.number, destination, image.name, position))
                # A picture that the user has retouched since is theirs now, and is left as it is.
                if any(os.path.lexists(path) for path in earlier):
                    continue
                path, sha, note = await self._place(
                    image, destinations.numbered(destination, position, count)
                )
                self._made.append(
                    _Delivery(path, sha, painting.number, destination, position, image.name, note)
                )
            self._served.add(destination)

    def unserved(self, db: Reader) -> list[str]:
        wanted = column(db, _WANTED, (self._painting.number,))
        return [destination for destination in wanted if destination not in self._served]

    def record(self, tx: Transaction) -> None:
        tx.executemany("REPLACE INTO delivery VALUES (?, ?, ?, ?, ?, ?, ?)", self._made)

    async def _place(self, image: Image, wanted: str) -> tuple[str, str, str]:
        """Write one file, and give its path, its SHA-256 and anything that the user should know."""
        stem, ending = destinations.split(wanted)
        content = await _in_format(self._host.files.path(image.name), ending)
        notes = [content.note]
        for number in itertools.count(1):
            path = f"{stem}~{number}{content.ending}" if number > 1 else stem + content.ending
            if await self._write(path, content, notes):
                break
        if number > 1:
            notes.append(f"{stem}{content.ending} is someone else's file, so the picture went beside it.")
        return path, content.sha256, " ".join(note for note in notes if note)

    async def _write(self, path: str, content: _Content, notes: list[str]) -> bool:
        """False if the name is taken by a file that is not ours."""
        try:
            await self._host.files.write(path, content.source)
        except FileExistsError:
            found = await asyncio.to_thread(destinations.content_of, path)
            # The same bytes are this very delivery, made just before a crash.
            if found == content.sha256:
                return True
            if not found or found != destinations.delivered_as(self._host.db, path):
                return False
            await self._host.files.write(path, content.source, replace=True)
            notes.append("It took the place of an earlier picture, which is still in the store.")
        return True


async def _in_format(stored: Path, ending: str) -> _Content:
    """The stored image, converted if the ending names another format and that can be done."""
    sha, _, real = stored.name.partition(".")
    wanted = ending[1:].lower()
    if not wanted or images.WRITABLE[wanted] == images.WRITABLE.get(real):
        return _Content(stored, sha, ending or f".{real}")
    if converted := await asyncio.to_thread(images.convert, stored, wanted):
        note = f"The vendor sent {real.upper()}, which was converted. The original is in the store."
        return _Content(converted, hashlib.sha256(converted).hexdigest(), ending, note)
    return _Content(stored, sha, f".{real}", f"The vendor sent {real.upper()}, so the file has that ending.")

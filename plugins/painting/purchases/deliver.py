"""Copy a painting's images from the store to each place where it is wanted."""

import asyncio
import hashlib
import itertools
import os
from functools import partial
from pathlib import Path
from typing import NamedTuple

import anyio
import anyio.lowlevel
from msgspec.structs import replace

from paintonce.plugins import Fail, Host, JobContext, Transaction
from paintonce.plugins.painting.purchases import conversion, shortfalls
from paintonce.plugins.painting.purchases.records import Purchase
from paintonce.plugins.painting.purchases.stages import Stage
from paintonce.plugins.painting.purchases.store import PurchaseStore
from paintonce.plugins.painting.requests import destinations, images, ownership, paintings
from paintonce.plugins.painting.requests.paintings import Painting, Work
from paintonce.plugins.painting.sql import column

_WANTED = "SELECT DISTINCT destination FROM cell WHERE painting = ?"
_DELIVERED = (
    "SELECT path FROM delivery WHERE painting = ? AND destination = ? AND position = ? AND source = ?"
)
_RECORD = """REPLACE INTO delivery (painting, destination, position, source, path, sha256, note)
    VALUES (?, ?, ?, ?, ?, ?, ?)"""


class _Content(NamedTuple):
    source: bytes | Path
    sha256: str
    ending: str
    note: str = ""


async def deliver(
    host: Host, purchases: PurchaseStore, context: JobContext[Work], painting: Painting, purchase: Purchase
) -> None:
    """Write the files. The transaction that ends the job records where they are, also if one of them fails."""
    await anyio.lowlevel.checkpoint_if_cancelled()
    wanted = column(host.db, _WANTED, (painting.number,))
    count = max(painting.spec.n, len(purchase.results))
    written: list[tuple[object, ...]] = []
    context.on_finish(lambda tx: tx.executemany(_RECORD, written))
    context.on_finish(partial(shortfalls.record, painting.number, painting.spec, purchase))
    with anyio.CancelScope(shield=True):
        for destination, (position, image) in itertools.product(wanted, purchase.good.items()):
            delivery = painting.number, destination, position, image.name
            # A picture that the user has retouched since is theirs now, and is left as it is.
            if any(os.path.lexists(path) for path in column(host.db, _DELIVERED, delivery)):
                continue
            try:
                path = destinations.numbered(destination, position, count)
                place = await _place(host, painting.number, image.name, path)
            except OSError as error:
                said = f"The picture is safe in the store, but cannot be saved at {destination}"
                raise Fail("DELIVERY_FAILED", f"{said}: {error.strerror}.") from None
            written.append(delivery + place)

    def finish(tx: Transaction) -> None:
        if wanted and purchase.stage is Stage.STORED:
            purchases.advance(tx, purchase, replace(purchase, stage=Stage.DELIVERED))
        # A rerun can ask for the painting in a new place between its delivery and this commit.
        if set(column(tx, _WANTED, (painting.number,))) - set(wanted):
            paintings.follow_up(host, tx, painting.number, context.number, buy=False)

    context.on_finish(finish)


async def _place(host: Host, painting: int, image: str, wanted: str) -> tuple[str, str, str]:
    """Write one file, and give its path, its SHA-256 and anything that the user should know."""
    stem, ending = destinations.split(wanted)
    content = await _in_format(host.files.path(image), ending)
    if isinstance(content.source, bytes):
        await host.db.write(partial(ownership.note_conversion, painting, content.sha256), patient=True)
    for number in itertools.count(1):
        path = f"{stem}~{number}{content.ending}" if number > 1 else stem + content.ending
        if (replaced := await _write(host, painting, path, content)) is not None:
            break
    notes = [content.note]
    if replaced:
        notes.append("It took the place of an earlier picture, which is still in the store.")
    if number > 1:
        notes.append(f"{stem}{content.ending} is someone else's file, so the picture went beside it.")
    return path, content.sha256, " ".join(note for note in notes if note)


async def _write(host: Host, painting: int, path: str, content: _Content) -> bool | None:
    """Whether an earlier picture was replaced. None if the name is taken by a file that is not ours."""
    try:
        await host.files.write(path, content.source)
    except FileExistsError:
        found = await asyncio.to_thread(destinations.content_of, path)
        only_of = ownership.kept_to(host.db, painting)
        if ownership.objection(host, host.db, path, found, only_of):
            # The user's copy of this very picture will do. Another client's must not change hands.
            return False if found == content.sha256 and only_of is None else None
        # The same bytes are this very delivery, made just before a crash.
        if found == content.sha256:
            return False
        await host.files.write(path, content.source, replace=True)
        return True
    return False


async def _in_format(stored: Path, ending: str) -> _Content:
    """The stored image, converted if the ending names another format and that can be done."""
    sha, _, real = stored.name.partition(".")
    wanted = ending[1:].lower()
    if not wanted or images.WRITABLE[wanted] == images.WRITABLE.get(real):
        return _Content(stored, sha, ending or f".{real}")
    converted, note = await conversion.convert(stored, wanted)
    if converted:
        return _Content(converted, hashlib.sha256(converted).hexdigest(), ending, note)
    return _Content(stored, sha, f".{real}", note)

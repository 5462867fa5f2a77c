"""Copy a painting's images from the store to each place where it is wanted."""

import asyncio
import hashlib
import itertools
import os
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import anyio
import anyio.lowlevel
from msgspec.structs import replace

from paintonce.ipc.jobs import TERMINAL
from paintonce.plugins import Fail, Host, JobContext, State, Transaction
from paintonce.plugins.painting.batches import takes
from paintonce.plugins.painting.purchases import claims, conversion, news, shortfalls
from paintonce.plugins.painting.purchases.records import Purchase
from paintonce.plugins.painting.purchases.stages import Stage
from paintonce.plugins.painting.requests import destinations, images, ownership, sizes
from paintonce.plugins.painting.requests.paintings import Painting, Work
from paintonce.plugins.painting.requests.spec import Image
from paintonce.plugins.painting.services import Services
from paintonce.plugins.painting.sql import column
from paintonce.plugins.transport import Size

_DELIVERED = """SELECT path FROM delivery
    WHERE painting = ? AND destination = ? AND position = ? AND source = ? AND fit = ?"""
_RECORD = """REPLACE INTO delivery (painting, destination, position, source, fit, claim, path, sha256, note)
    VALUES (?1, ?2, ?3, ?4, ?5, max(?6, coalesce((SELECT claim FROM delivery WHERE path = ?7 AND painting = ?1), 0)),
        ?7, ?8, ?9)"""
_FORGET = "DELETE FROM delivery WHERE path = ? AND sha256 != ?"
_OTHER_TAKES = """SELECT path, sha256 FROM take AS own JOIN take USING (picture)
    JOIN delivery ON delivery.painting = take.painting
    WHERE own.painting = ?1 AND take.painting != ?1 AND destination = ?2"""
_SUCCESSORS = "SELECT painting FROM cell WHERE destination = ?"


class _Content(NamedTuple):
    source: bytes | Path
    sha256: str
    ending: str
    note: str = ""


async def deliver(
    services: Services, context: JobContext[Work], painting: Painting, purchase: Purchase
) -> None:
    """Write the files. The transaction that ends the job records where they are, also if one of them fails."""
    host = services.host
    await anyio.lowlevel.checkpoint_if_cancelled()
    db, number, batch = (
        host.db,
        painting.number,
        host.jobs.rows(host.db, [context.number])[context.number].batch,
    )
    with anyio.CancelScope(shield=True):
        if takes.is_awaited(db, number):
            await db.write(partial(takes.choose_if_awaited, number), patient=True)
    wanted = claims.places(db, number, batch)
    services.file_locks.acquire(context, [place.destination for place in wanted])
    count = max(painting.spec.n, len(purchase.results))
    written: list[tuple[object, ...]] = []
    outdated: list[tuple[str, str]] = []  # records of the same files under other names
    context.on_finish(lambda tx: tx.executemany(_RECORD, written))
    context.on_finish(lambda tx: tx.executemany(_FORGET, outdated))
    context.on_finish(partial(shortfalls.record, number, painting.spec, purchase))
    with anyio.CancelScope(shield=True):
        for place in wanted:
            others = await ownership.other_names(host, destinations.possible_paths(place.destination, count))
            if claims.newer_at(db, number, place, count, others):
                continue
            for position, image in purchase.good.items():
                delivery = number, place.destination, position, image.name, place.fit
                # A picture that the user has retouched since is theirs now, and is left as it is.
                if any(os.path.lexists(path) for path in column(db, _DELIVERED, delivery)):
                    continue
                try:
                    path = destinations.numbered(place.destination, position, count)
                    file = await _place(host, number, image, path, place.fit)
                except OSError as error:
                    said = f"The picture is safe in the store, but cannot be saved at {place.destination}"
                    raise Fail("DELIVERY_FAILED", f"{said}: {error.strerror}.") from None
                written.append((*delivery, claims.claim(db, number, place), *file))
                outdated += [(name, file[1]) for name, path in others.items() if path == file[0]]
            await _clear_other_takes(host, number, place.destination, [each[-3] for each in written])

    def finish(tx: Transaction) -> None:
        if wanted and purchase.stage is Stage.STORED:
            services.purchases.advance(tx, purchase, replace(purchase, stage=Stage.DELIVERED))
        # Between the delivery and this commit, a rerun can ask for the painting in a new place.
        now = claims.places(tx, number, batch)
        if {place[1:] for place in now} - {place[1:] for place in wanted}:
            news.take_up_again(host, tx, number, *TERMINAL)
        # Or a rerun or `keep` can give its place to another painting, whose file this one may have replaced.
        for place in set(wanted) - set(now) if written else ():
            for other in set(column(tx, _SUCCESSORS, (place.destination,))) - {number}:
                news.take_up_again(host, tx, other, State.COMPLETED)

    context.on_finish(finish)


async def _clear_other_takes(host: Host, painting: int, destination: str, ours: list[object]) -> None:
    """A take that came in another format has another file name, and only the chosen one is to be in the folder."""
    for path, sha in host.db.execute(_OTHER_TAKES, (painting, destination)):
        if ours and path not in ours and await asyncio.to_thread(destinations.content_of, path) == sha:
            with suppress(OSError):
                os.unlink(path)


async def _place(host: Host, painting: int, image: Image, wanted: str, fit: str) -> tuple[str, str, str]:
    """Write one file, and give its path, its SHA-256 and anything that the user should know."""
    stem, ending = destinations.split(wanted)
    size = sizes.parse_size(fit) if fit else None
    content = await _in_format(host.files.path(image.name), ending, None if size == image.size else size)
    if isinstance(content.source, bytes):
        await host.db.write(partial(ownership.note_conversion, painting, content.sha256), patient=True)
    for number in itertools.count(1):
        path = f"{stem}~{number}{content.ending}" if number > 1 else stem + content.ending
        if (replaced := await _write(host, painting, path, content)) is not None:
            break
    notes = [content.note]
    if replaced:
        notes.append("It replaced an earlier picture, which is still in the store.")
    if number > 1:
        notes.append(
            f"{stem}{content.ending} is not a picture that paintonce put there, so the picture went beside it."
        )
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


async def _in_format(stored: Path, ending: str, size: Size | None) -> _Content:
    """The stored image, converted if the ending names another format or it is to be resized, and that can be done."""
    sha, _, real = stored.name.partition(".")
    wanted = ending[1:].lower() or real
    if images.WRITABLE.get(wanted) == images.WRITABLE.get(real) and not size:
        return _Content(stored, sha, ending or f".{real}")
    wanted = wanted if wanted in images.WRITABLE else "png"
    converted, note = await conversion.convert(stored, wanted, size)
    if converted:
        return _Content(converted, hashlib.sha256(converted).hexdigest(), ending or f".{wanted}", note)
    return _Content(stored, sha, f".{real}", note + " It was not resized." * bool(size))

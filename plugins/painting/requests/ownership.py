"""Whose a file in a user's folder is. It is paintonce's to replace only while it has the bytes that we wrote."""

import asyncio
import os
from collections.abc import Iterable, Iterator

from paintonce.ipc.paintings import Paint
from paintonce.plugins import BadInput, Caller, Host, Reader, Transaction, as_json
from paintonce.plugins.painting.purchases.stages import Stage
from paintonce.plugins.painting.requests import destinations
from paintonce.plugins.painting.requests.paintings import SOURCE, Painting
from paintonce.plugins.painting.sql import column, first

_AT_PATH = "SELECT path, painting FROM delivery WHERE sha256 = ? AND path = ?"
_OF_PAINTINGS = """SELECT path, painting FROM delivery
    WHERE sha256 = ? AND (path = ? OR painting IN (SELECT value FROM json_each(?)))"""
# Those of any take of its picture, as a `keep` or a redo may have given the cell to another take since.
_DESTINATIONS = """SELECT destination FROM cell INDEXED BY cell_painting WHERE painting IN (
    SELECT ?1 UNION SELECT take.painting FROM take AS own JOIN take USING (picture) WHERE own.painting = ?1)"""
# A batch's painting whose delivery may be going on, or was cut off and never recorded.
_UNRECORDED = """SELECT 1 FROM painting JOIN purchase ON purchase.painting = number
    WHERE number = ? AND identity IS NOT NULL AND (stage = ? OR ?)"""


async def check_destination(host: Host, request: Paint, caller: Caller) -> bool:
    """Refuse a place where the pictures could not be saved. Says whether it is a folder."""
    if (out := request.out) is None:
        return False
    if destinations.is_folder(out):
        await asyncio.to_thread(destinations.require_writable, out)
        return True
    if len(os.path.basename(out).encode()) > destinations.MAX_NAME_BYTES:
        raise BadInput(f"The file name is over {destinations.MAX_NAME_BYTES} bytes.", "Choose a shorter one.")

    def probe() -> dict[str, str | None]:
        destinations.require_writable(os.path.dirname(out))
        paths = destinations.possible_paths(os.path.normpath(out), request.n)
        return {path: destinations.content_of(path) for path in paths if os.path.lexists(path)}

    for path, sha in (await asyncio.to_thread(probe)).items():
        if fault := objection(host, host.db, path, sha, caller.client if request.replace_own_only else None):
            raise fault
    return False


def objection(
    host: Host, db: Reader, path: str, sha: str | None, only_of: str | None = None
) -> BadInput | None:
    """Why the file at `path`, which has this SHA-256, must stay. `only_of` spares other clients' pictures.

    Hash the file before `db` is read: whatever we write is recorded first, so a later reading knows it.
    """
    if not sha and os.path.islink(path):
        said = "is a symbolic link, which paintonce never follows or replaces"
    elif not (sha and (painting := _writer(host, db, path, sha))):
        said = "is not a picture as paintonce delivered it"
    elif only_of is not None and host.jobs.rows(db, [painting.job])[painting.job].client != only_of:
        said = "is another client's picture"
    else:
        return None
    step = "Move it away, or choose another name." if only_of is None else "Choose another name."
    return BadInput(f"{path} exists, and {said}.", step, code="BAD_DESTINATION")


def keep_to_own(tx: Transaction, painting: int, client: str) -> None:
    tx.execute("INSERT INTO own_only VALUES (?, ?)", (painting, client))


def kept_to(db: Reader, painting: int) -> str | None:
    """The client whose pictures alone this painting may replace, if it was limited so."""
    return next(iter(column(db, "SELECT client FROM own_only WHERE painting = ?", (painting,))), None)


def note_conversion(painting: int, sha: str, tx: Transaction) -> None:
    tx.execute("INSERT OR IGNORE INTO conversion VALUES (?, ?)", (sha, painting))


async def other_names(host: Host, paths: Iterable[str]) -> dict[str, str]:
    """Recorded paths that reach one of these files by another way, through a link to a folder. Each with that file."""
    found: dict[str, str] = {}
    for path in filter(os.path.lexists, paths):
        if sha := await asyncio.to_thread(destinations.content_of, path):
            found |= {name: path for name, _ in _deliveries(host, host.db, path, sha) if name != path}
    return found


def _writer(host: Host, db: Reader, path: str, sha: str) -> Painting | None:
    for _, number in _deliveries(host, db, path, sha):
        return Painting.load(db, number)
    # A file is written before its delivery is recorded, and a crash can come in between.
    for number in makers(host, db, sha):
        if (painting := Painting.load(db, number)) and _was_bound_for(host, db, painting, path):
            return painting
    return None


def _deliveries(host: Host, db: Reader, path: str, sha: str) -> Iterator[tuple[str, int]]:
    """The recorded path and the painting of each delivery of this very file, under whichever name."""
    yield from db.execute(_AT_PATH, (sha, path))
    real = _real(path)
    for name, painting in db.execute(_OF_PAINTINGS, (sha, real, as_json(makers(host, db, sha)))):
        if name != path and os.path.basename(name) == os.path.basename(path) and _real(name) == real:
            yield name, painting


def makers(host: Host, db: Reader, sha: str) -> list[int]:
    stored = host.jobs.resolve(db, host.files.sources(db, sha, SOURCE, "result"))
    return stored + column(db, "SELECT painting FROM conversion WHERE sha256 = ?", (sha,))


def _real(path: str) -> str:
    folder, name = os.path.split(path)
    return os.path.join(os.path.realpath(folder), name)


def _was_bound_for(host: Host, db: Reader, painting: Painting, path: str) -> bool:
    """Tells a delivery that is not recorded yet from a copy that the user made."""
    for destination in column(db, _DESTINATIONS, (painting.number,)):
        if _real(path) in destinations.possible_paths(_real(destination), painting.spec.n):
            return True
    # An edit of its batch may have taken its cell away since.
    is_running = not host.jobs.rows(db, [painting.job])[painting.job].finished
    return bool(first(db, _UNRECORDED, (painting.number, Stage.STORED, is_running)))

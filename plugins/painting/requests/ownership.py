"""Whose a file in a user's folder is. It is paintonce's to replace only while it has the bytes that we wrote."""

import asyncio
import os

from paintonce.ipc.paintings import Paint
from paintonce.plugins import BadInput, Caller, Host, Reader, Transaction
from paintonce.plugins.painting.purchases.stages import Stage
from paintonce.plugins.painting.requests import destinations
from paintonce.plugins.painting.requests.paintings import SOURCE, Painting
from paintonce.plugins.painting.sql import column, first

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
    if not (sha and (painting := _writer(host, db, path, sha))):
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


def _writer(host: Host, db: Reader, path: str, sha: str) -> Painting | None:
    if row := first(db, "SELECT painting FROM delivery WHERE path = ? AND sha256 = ?", (path, sha)):
        return Painting.load(db, row[0])
    # A file is written before its delivery is recorded, and a crash can come in between.
    stored = host.jobs.resolve(db, host.files.sources(db, sha, SOURCE, "result"))
    for number in stored + column(db, "SELECT painting FROM conversion WHERE sha256 = ?", (sha,)):
        if (painting := Painting.load(db, number)) and _was_bound_for(host, db, painting, path):
            return painting
    return None


def _was_bound_for(host: Host, db: Reader, painting: Painting, path: str) -> bool:
    """Tells a delivery that is not recorded yet from a copy that the user made."""
    for destination in column(db, "SELECT destination FROM cell WHERE painting = ?", (painting.number,)):
        if path in destinations.possible_paths(destination, painting.spec.n):
            return True
    # An edit of its batch may have taken its cell away since.
    is_running = not host.jobs.rows(db, [painting.job])[painting.job].finished
    return bool(first(db, _UNRECORDED, (painting.number, Stage.STORED, is_running)))

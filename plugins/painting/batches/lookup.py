"""How far a cell's painting has come, whichever batch asked for it first."""

import os
from collections.abc import Sequence
from enum import Enum, auto

from msgspec import Struct

from paintonce.plugins import Host, Reader, State, as_json
from paintonce.plugins.painting.purchases.stages import OPEN
from paintonce.plugins.painting.requests import destinations
from paintonce.plugins.painting.sql import first

_PAINTINGS = f"""SELECT value, painting.number, painting.job, coalesce(max(stored), 0), max(billed != 'no'),
        max(billed != 'no' AND stage IN ({", ".join(f"'{stage}'" for stage in OPEN)}))
    FROM json_each(?) CROSS JOIN known ON known.identity = value CROSS JOIN painting ON number = known.painting
        LEFT JOIN purchase ON purchase.painting = painting.number GROUP BY json_each.rowid"""


class Progress(Enum):
    UNBOUGHT = auto()  # its job ended, and certainly cost nothing
    QUEUED = auto()
    IN_FLIGHT = auto()
    ABANDONED = auto()  # its job was cancelled, and the vendor is still at it
    STORED = auto()
    UNRESOLVED = auto()


class Known(Struct, frozen=True, gc=False):
    painting: int
    job: int
    batch: str
    progress: Progress
    stored: int
    is_stopping: bool  # it was cancelled with its request out, and ends when that is answered


def look_up(host: Host, db: Reader, identities: Sequence[str]) -> dict[str, Known]:
    rows = list(db.execute(_PAINTINGS, (as_json(identities),)))
    jobs, found = host.jobs.rows(db, [row[2] for row in rows]), {}
    for identity, painting, number, stored, charged, owed in rows:
        job = jobs[number]
        if not job.finished:
            progress = Progress.IN_FLIGHT if job.underway else Progress.QUEUED
        elif owed and job.state is State.CANCELLED:
            progress = Progress.ABANDONED
        elif stored:
            progress = Progress.STORED
        else:
            progress = Progress.UNRESOLVED if charged else Progress.UNBOUGHT
        is_stopping = progress is Progress.IN_FLIGHT and job.cancel_requested
        found[identity] = Known(painting, number, job.batch, progress, stored, is_stopping)
    return found


def is_known(db: Reader, identity: str) -> bool:
    """Whether any batch has a painting for this request, as whichever repeat."""
    return bool(
        first(
            db, "SELECT 1 FROM known WHERE identity > ?1 || '.' AND identity < ?1 || '/' LIMIT 1", (identity,)
        )
    )


def was_bought_by_0_1(db: Reader, identity: str) -> bool:
    query = """SELECT 1 FROM known JOIN purchase USING (painting) LEFT JOIN take USING (painting)
        WHERE identity > ?1 || '.' AND identity < ?1 || '/' AND (billed != 'no' OR stored)
            AND coalesce(picture, painting) <= (SELECT last_painting FROM upgrade)"""
    return bool(first(db, query, (identity,)))


def common_folder(db: Reader, batch: str) -> str:
    """The folder that holds all of a batch's files. Empty if it has none."""
    ends = next(db.execute("SELECT min(destination), max(destination) FROM cell WHERE batch = ?", (batch,)))
    return os.path.dirname(destinations.common_start(ends)) if ends[0] else ""

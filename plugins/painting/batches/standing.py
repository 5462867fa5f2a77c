"""How far a cell's painting has come, whichever batch asked for it first."""

from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from paintonce.plugins import Reader, as_json


class Stage(Enum):
    UNBOUGHT = auto()  # its job ended, and certainly cost nothing
    QUEUED = auto()
    IN_FLIGHT = auto()
    STORED = auto()
    UNRESOLVED = auto()


class Standing(NamedTuple):
    painting: int
    job: int
    batch: str
    stage: Stage
    stored: int


def look_up(db: Reader, identities: Sequence[str]) -> dict[str, Standing]:
    rows = db.execute(
        """SELECT value, painting.number, painting.job, job.batch, job.ended IS NOT NULL, job.underway,
            (SELECT max(stored) FROM purchase WHERE painting = painting.number),
            EXISTS (SELECT 1 FROM purchase WHERE painting = painting.number AND billed != 'no')
        FROM json_each(?) CROSS JOIN known ON known.identity = value
            CROSS JOIN painting ON painting.number = known.painting CROSS JOIN job ON job.number = painting.job""",
        (as_json(identities),),
    )
    found = {}
    for identity, painting, job, batch, ended, underway, stored, charged in rows:
        if not ended:
            stage = Stage.IN_FLIGHT if underway else Stage.QUEUED
        elif stored:
            stage = Stage.STORED
        else:
            stage = Stage.UNRESOLVED if charged else Stage.UNBOUGHT
        found[identity] = Standing(painting, job, batch, stage, stored or 0)
    return found

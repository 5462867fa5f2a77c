"""Choosing ended paintings, and acting on each in short transactions."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import msgspec

from paintonce.ipc.jobs import Affected
from paintonce.plugins import (
    BadInput,
    Host,
    Problem,
    Reader,
    Selection,
    State,
    Transaction,
    as_json,
    job_id,
    steps,
)
from paintonce.plugins.painting import jobs, records
from paintonce.plugins.painting.records import Painting, Purchase
from paintonce.plugins.painting.sql import AMONG, column

MOST_SHOWN = 100
_JOB = "SELECT state, ended IS NOT NULL, hooks_due, batch, client, error ->> 'code' FROM job WHERE number = ?"


@dataclass
class Case:
    """One painting, as its latest job left it."""

    painting: Painting
    purchases: list[Purchase]
    state: str
    ended: bool
    collecting: bool
    batch: str
    client: str
    code: str | None

    @classmethod
    def load(cls, db: Reader, number: int) -> Self | None:
        if not (painting := Painting.load(db, number)):
            return None
        return cls(painting, records.purchases(db, number), *next(db.execute(_JOB, (painting.job,))))

    @property
    def id(self) -> str:
        return job_id(self.painting.job)

    @property
    def latest(self) -> Purchase | None:
        return records.foremost(self.purchases)

    def skip(self, reason: str, next_step: str = "") -> Problem:
        return Problem("SKIPPED", f"Job {self.id} {reason}.", next_step)


def select(host: Host, selection: Selection, usual: list[State], db: Reader) -> list[int]:
    """The selected paintings. Without ids or states, those in the usual states."""
    if selection == Selection():
        raise BadInput("No jobs were named.", "Give ids, a batch or a filter.")
    if selection.ids is None and selection.states is None:
        selection = msgspec.structs.replace(selection, states=usual)
    selected = host.jobs.select(db, selection)
    paintings = list(jobs.paintings_of(db, selected).values())
    if selection.ids and len(paintings) < len(selected):
        raise BadInput("Only paintings can be recovered or resubmitted.", "Enqueue other jobs again.")
    if selection.batch and not selection.ids:
        # Rows that have left the sheet are no longer wanted.
        wanted = set(column(db, "SELECT painting FROM cell WHERE batch = ?", (selection.batch,)))
        return [number for number in paintings if number in wanted]
    return paintings


def providers_of(db: Reader, paintings: Iterable[int]) -> list[str]:
    return column(db, f"SELECT DISTINCT provider FROM painting WHERE number {AMONG}", (as_json(paintings),))


async def act_on(
    host: Host, paintings: Sequence[int], act: Callable[[Transaction, Case], int | Problem]
) -> Affected:
    """`act` gives the job that now stands for the painting, or why it was left alone."""

    def step(numbers: Sequence[int], tx: Transaction) -> list[int | Problem]:
        return [act(tx, case) for number in numbers if (case := Case.load(tx, number))]

    outcomes: list[int | Problem] = []
    for numbers in steps(paintings, 100):
        outcomes += await host.db.write(partial(step, numbers))
    affected = [each for each in outcomes if isinstance(each, int)]
    skipped = [each for each in outcomes if isinstance(each, Problem)]
    return Affected(
        ids=[job_id(number) for number in affected],
        jobs=host.jobs.view(host.db, affected[:MOST_SHOWN]),
        skipped=skipped[:MOST_SHOWN],
    )

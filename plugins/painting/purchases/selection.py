"""Choosing paintings for `recover` and `resubmit`, and acting on each in short transactions."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

import msgspec

from paintonce.ipc.jobs import Affected
from paintonce.plugins import (
    BadInput,
    Host,
    JobRow,
    Problem,
    Reader,
    Selection,
    State,
    Transaction,
    as_json,
    job_id,
    steps,
)
from paintonce.plugins.painting.providers.providers import Providers
from paintonce.plugins.painting.purchases import failures, records
from paintonce.plugins.painting.purchases.records import Purchase
from paintonce.plugins.painting.requests.paintings import Painting, paintings_of
from paintonce.plugins.painting.sql import AMONG, column

MOST_SHOWN = 100


class Selected(NamedTuple):
    """One painting, with its latest job."""

    painting: Painting
    job: JobRow
    purchases: list[Purchase]

    @classmethod
    def load(cls, host: Host, db: Reader, number: int) -> "Selected | None":
        if not (painting := Painting.load(db, number)):
            return None
        return cls(
            painting, host.jobs.rows(db, [painting.job])[painting.job], records.of_painting(db, number)
        )

    @property
    def id(self) -> str:
        return job_id(self.painting.job)

    @property
    def best(self) -> Purchase | None:
        return records.best(self.purchases)

    @property
    def is_free(self) -> bool:
        return failures.is_free(self.painting.approved, self.job.code)

    def skip(self, reason: str, *verbs: failures.Verb, has_tasks: bool = False) -> Problem:
        next_steps = failures.next_steps(verbs, self.id, self.best, has_tasks=has_tasks, free=self.is_free)
        return Problem("SKIPPED", f"Job {self.id} {reason}.", failures.in_words(next_steps))


def select(host: Host, selection: Selection, usual: list[State], db: Reader) -> list[int]:
    """The selected paintings. Without ids or states, those in the usual states."""
    if selection == Selection():
        raise BadInput("No jobs were named.", "Give ids, a batch or a filter.")
    if selection.ids is None and selection.states is None:
        selection = msgspec.structs.replace(selection, states=usual)
    selected = host.jobs.select(db, selection)
    paintings = list(paintings_of(host, db, selected).values())
    if selection.ids and len(paintings) < len(selected):
        raise BadInput(
            "Only jobs that make pictures can be recovered or resubmitted.", "Enqueue other jobs again."
        )
    if selection.batch and not selection.ids:
        # Rows that have left the sheet are no longer wanted.
        wanted = set(column(db, "SELECT painting FROM cell_standing WHERE batch = ?", (selection.batch,)))
        return [number for number in paintings if number in wanted]
    return paintings


def off_sale(providers: Providers, one: Selected) -> Problem | None:
    """Why its model can no longer be bought. That is no reason to refuse the others that were selected."""
    try:
        provider = providers.get(one.painting.provider)
        provider.require_on_sale(provider.model(one.painting.spec.model))
    except BadInput as error:
        return Problem(error.code, f"Job {one.id} cannot be bought: {error.message}", error.next_step)
    return None


def providers_of(db: Reader, paintings: Iterable[int]) -> list[str]:
    return column(db, f"SELECT DISTINCT provider FROM painting WHERE number {AMONG}", (as_json(paintings),))


async def act_on(
    host: Host, paintings: Sequence[int], act: Callable[[Transaction, Selected], int | Problem]
) -> Affected:
    """`act` gives the job that now stands for the painting, or why it was left alone."""

    def step(numbers: Sequence[int], tx: Transaction) -> list[int | Problem]:
        return [act(tx, one) for number in numbers if (one := Selected.load(host, tx, number))]

    outcomes: list[int | Problem] = []
    for numbers in steps(paintings, 100):
        outcomes += await host.db.write(partial(step, numbers))
    jobs = [each for each in outcomes if isinstance(each, int)]
    return affected(host, jobs, [each for each in outcomes if isinstance(each, Problem)])


def affected(host: Host, jobs: Sequence[int], skipped: Sequence[Problem] = ()) -> Affected:
    shown = host.jobs.view(host.db, jobs[:MOST_SHOWN])
    return Affected([*map(job_id, jobs)], shown, list(skipped[:MOST_SHOWN]))

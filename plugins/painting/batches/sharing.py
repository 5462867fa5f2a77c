"""Batches that wait for the same jobs. One that no longer wants a job leaves it to the other."""

import os
import shlex
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache, partial

from msgspec.structs import replace

from paintonce.plugins import Host, Reader, Transaction, as_json, steps
from paintonce.plugins.painting.batches import recipes
from paintonce.plugins.painting.requests import destinations
from paintonce.plugins.painting.requests.paintings import Painting, change_spec, paintings_of
from paintonce.plugins.painting.sql import first

# Two cells with one file are one piece of work under two names.
_OTHERS = """SELECT awaited, batch FROM json_each(?1) CROSS JOIN cell INDEXED BY cell_painting ON painting = value
    WHERE batch != ?2 AND awaited IS NOT NULL AND destination NOT IN (
        SELECT destination FROM cell INDEXED BY cell_painting WHERE painting = value AND batch = ?2)"""
# A redo is wanted by the batch that asked for it.
_REDOS = """SELECT job, new.batch FROM json_each(?1) CROSS JOIN painting ON painting.number = value
    CROSS JOIN take AS new ON new.painting = value CROSS JOIN take AS chosen ON chosen.redo = value
    CROSS JOIN cell INDEXED BY cell_painting ON cell.painting = chosen.painting AND cell.batch = new.batch
    WHERE new.batch != ?2 AND destination NOT IN (
        SELECT destination FROM cell INDEXED BY cell_painting WHERE painting = chosen.painting AND batch = ?2)"""


def was_renamed(db: Reader, batch: str) -> bool:
    """Whether its file has gone, so that a batch with the same rows is probably the same one."""
    (source,) = first(db, "SELECT source FROM batch WHERE name = ?", (batch,)) or (None,)
    return bool(source) and not os.path.exists(str(source))


def wanted_elsewhere(host: Host, db: Reader, batch: str, jobs: Collection[int]) -> dict[int, str]:
    """Those of the batch's jobs that other work is waiting for too, each with the name of that batch."""
    renamed = cache(partial(was_renamed, db))
    if renamed(batch):
        return {}
    owners = paintings_of(host, db, jobs)
    # Of several such batches, one that is paused comes last and so gets the job, which must stay held.
    paused = {pause.batch for pause in host.jobs.pauses if pause.resumable}
    others = sorted(
        db.execute(f"{_OTHERS} UNION ALL {_REDOS}", (as_json(set(owners.values())), batch)),
        key=lambda row: row[1] in paused,
    )
    return {job: other for job, other in others if job in owners and not renamed(other)}


async def hand_over(host: Host, jobs: Mapping[int, str]) -> None:
    by_batch = defaultdict(list)
    for job, batch in jobs.items():
        by_batch[batch].append(job)
    for batch, numbers in by_batch.items():
        for step in steps(numbers):
            await host.db.write(partial(_move, host, step, batch), patient=True)


def _move(host: Host, jobs: Sequence[int], batch: str, tx: Transaction) -> None:
    """The batch that lets go may have chosen the full price, which an economy batch has not agreed to."""
    if recipes.is_economy(tx, batch):
        unsent = [
            number
            for number, job in host.jobs.rows(tx, jobs).items()
            if job.is_waiting and job.batch != batch
        ]
        for number in paintings_of(host, tx, unsent).values():
            if painting := Painting.load(tx, number):
                change_spec(host, tx, painting, replace(painting.spec, economy=True))
    host.jobs.move(tx, jobs, batch)


def rival_notes(
    host: Host, db: Reader, batch: str, files: Collection[str], own: Collection[int], away: Collection[int]
) -> Iterator[str]:
    """A sheet that was edited and saved under a new name leaves its earlier wording queued under the old one.

    `away` are the paintings in economy batches at the vendor, which can still be stopped.
    """
    query = """SELECT awaited, batch, destination, painting FROM cell
        WHERE batch != ?2 AND awaited IS NOT NULL AND substr(destination, 1, length(?1)) = ?1"""
    rows = db.execute(query, (destinations.common_start(files), batch)) if files else ()
    rivals = [
        (job, other, painting) for job, other, file, painting in rows if file in files and painting not in own
    ]
    jobs = host.jobs.rows(db, [job for job, *_ in rivals])
    waiting = Counter(
        other
        for job, other, painting in rivals
        if job in jobs and (jobs[job].is_waiting or (painting in away and not jobs[job].finished))
    )
    for other, count in waiting.items():
        yield (
            f"The batch {other} has other pictures queued or at the vendor for {count:,} of these files, and will "
            f"buy them too. If this run replaces it, first run `paintonce cancel {shlex.quote(other)}`."
        )

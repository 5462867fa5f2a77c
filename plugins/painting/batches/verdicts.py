"""`keep`, `reject` and `unmark`. All are free, and none deletes anything."""

import os
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from paintonce.ipc.jobs import Affected
from paintonce.ipc.takes import Judge
from paintonce.plugins import BadInput, Caller, Host, NotFound, Reader, Selection, Transaction, job_id, steps
from paintonce.plugins.painting.batches import takes
from paintonce.plugins.painting.batches.takes import Verdict
from paintonce.plugins.painting.purchases.reports import paintings_behind
from paintonce.plugins.painting.purchases.selection import MOST_SHOWN, Selected
from paintonce.plugins.painting.requests import destinations, paintings
from paintonce.plugins.painting.services import Services
from paintonce.plugins.painting.sql import column

_CELLS = """SELECT batch, destination FROM cell INDEXED BY cell_painting LEFT JOIN batch ON name = batch
    WHERE painting = ? ORDER BY batch.number DESC"""
_FILES = "SELECT path FROM delivery WHERE painting = ? AND destination = ?"


class Named(NamedTuple):
    """A take that the user named, with the batch and the place that they meant."""

    painting: int
    batch: str
    destination: str | None


async def find(services: Services, names: Sequence[str], batch: str | None = None) -> list[Named]:
    """All of them or, if any is unknown, an error before anything is done."""
    host, found = services.host, []
    for name in names:
        if os.path.isabs(name):
            numbers = await paintings_behind(services, name)
        else:
            jobs = host.jobs.select(host.db, Selection(ids=[name]))
            numbers = list(paintings.paintings_of(host, host.db, jobs).values())
        if not numbers:
            raise _unknown(name)
        found.append(_in_context(host.db, numbers[0], name, batch))
    return found


async def judge(services: Services, verdict: Verdict | None, request: Judge, caller: Caller) -> Affected:
    host = services.host
    if not request.pictures:
        raise BadInput("No pictures were named.", "Give their files or their jobs.")
    named = await find(services, request.pictures, request.batch)
    named = await host.db.scan(lambda db: [_take(host, db, each, request.take) for each in named])

    def mark(some: Sequence[Named], tx: Transaction) -> list[int]:
        return [_mark(host, tx, each, verdict) for each in some]

    jobs = [
        job
        for some in steps(list(dict.fromkeys(named)), 200)
        for job in await host.db.write(partial(mark, some))
    ]
    return Affected([*map(job_id, jobs)], host.jobs.view(host.db, jobs[:MOST_SHOWN]))


def _unknown(name: str) -> NotFound:
    said, step = "is not a picture that paintonce knows", "`paintonce ls` lists what it has made."
    if os.path.isdir(name):
        said, step = "is a folder", "Name the pictures in it."
    elif os.path.isabs(name) and not os.path.lexists(name):
        said, step = "does not exist", "Name a picture's file or its job. `redo` also takes a batch."
    return NotFound(f"{name} {said}, so nothing was done.", step)


def _in_context(db: Reader, painting: int, name: str, batch: str | None) -> Named:
    """A picture can be in several batches. The file says which is meant, and otherwise it is the newest."""
    cells = list(db.execute(_CELLS, (takes.chosen(takes.of_picture(db, painting)).painting,)))
    cells.sort(key=lambda cell: (cell[0] != batch, not name.startswith(destinations.split(cell[1])[0])))
    return Named(painting, *cells[0]) if cells else Named(painting, "", None)


def _take(host: Host, db: Reader, named: Named, number: int | None) -> Named:
    every = takes.of_picture(db, named.painting)
    if not (
        wanted := [take.painting for take in every if take.number == number] if number else [named.painting]
    ):
        have = ", ".join(str(take.number) for take in every)
        said = f"{named.destination or job_id(named.painting)} has no take {number}, so nothing was done."
        raise NotFound(said, f"Its takes are: {have}.")
    one = Selected.load(host, db, wanted[0])
    if not (one and one.best and one.best.has_picture):
        said = f"Job {one.id if one else job_id(wanted[0])} has no picture to judge, so nothing was done."
        raise BadInput(said, "`paintonce show` says how it stands.")
    return named._replace(painting=wanted[0])


def _mark(host: Host, tx: Transaction, named: Named, verdict: Verdict | None) -> int:
    """Gives the job that stands for the take, which for a `keep` may be a new one that delivers it."""
    if not (one := Selected.load(host, tx, named.painting)):
        raise NotFound("A picture was removed meanwhile.")
    job, before = one.painting.job, takes.chosen(takes.of_picture(tx, named.painting))
    takes.mark(tx, named.painting, verdict=verdict)
    if verdict == "kept":
        files = column(tx, _FILES, (named.painting, named.destination))
        in_place = before.painting == named.painting and files and all(map(os.path.lexists, files))
        if named.destination and not in_place and one.job.finished:
            job = paintings.follow_up(host, tx, named.painting, job, buy=False, batch=named.batch)
            takes.mark(tx, named.painting, batch=named.batch, claim=job)
        takes.choose(tx, named.painting)
        # Nothing waits for that redo now, so it must not be bought.
        if (redo := Selected.load(host, tx, before.redo or 0)) and redo.job.is_waiting:
            host.jobs.cancel(tx, [redo.painting.job])
    host.jobs.announce(tx, job)
    return job

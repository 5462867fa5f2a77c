"""`keep`, `reject` and `unmark`. All are free, and none deletes anything."""

import asyncio
import os
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from paintonce.ipc.jobs import Affected
from paintonce.ipc.takes import Judge
from paintonce.plugins import BadInput, Caller, Host, NotFound, Reader, Transaction, as_json, job_id, steps
from paintonce.plugins.painting.batches import takes
from paintonce.plugins.painting.batches.takes import Verdict
from paintonce.plugins.painting.purchases import claims, records
from paintonce.plugins.painting.purchases.reports import paintings_behind
from paintonce.plugins.painting.purchases.selection import Selected, affected
from paintonce.plugins.painting.requests import destinations, paintings
from paintonce.plugins.painting.services import Services
from paintonce.plugins.painting.sql import AMONG, column

_STEP = 200
_AFTER_STEM = re.compile(r"(-\d+)?(~\d+)?\.\w+")  # as `deliver` names files
_CELLS = f"""SELECT painting, batch, destination FROM cell INDEXED BY cell_painting LEFT JOIN batch ON name = batch
    WHERE painting {AMONG} ORDER BY batch.number DESC"""
_JOBS = f"SELECT number, job FROM painting WHERE number {AMONG}"
_FILES = "SELECT position, path FROM delivery WHERE painting = ? AND destination = ?"
_STORED = "SELECT max(stored) FROM purchase WHERE painting = ?"
_CLAIM = "UPDATE delivery SET claim = max(coalesce(claim, 0), ?) WHERE painting = ? AND destination = ?"


class Named(NamedTuple):
    """A take that the user named, with the batch and the place that they meant."""

    painting: int
    batch: str
    destination: str | None


async def find(services: Services, names: Sequence[str], batch: str | None = None) -> list[Named]:
    """All of them or, if any is unknown, an error before anything is done."""
    if batch and batch not in (known := services.tickets.batch_names()):
        raise NotFound.among(batch, known, "batch")
    found: list[Named] = []
    for some in steps(names, _STEP):
        found += _in_context(services.host.db, await _paintings_named(services, some), batch)
        await asyncio.sleep(0)
    return found


async def judge(services: Services, verdict: Verdict | None, request: Judge, caller: Caller) -> Affected:
    host = services.host
    if not request.pictures:
        raise BadInput("No pictures were named.", "Give their files or their jobs.")
    named = await find(services, request.pictures, request.batch)
    if request.batch and verdict == "kept":
        _require_in(request.batch, request.pictures, named)
    named = await host.db.scan(partial(_with_pictures, host, named, request.take))
    jobs = []
    for some in steps(list(dict.fromkeys(named)), _STEP):
        jobs += await host.db.write(partial(_mark, host, some, verdict))
    return affected(host, jobs)


def keep_command(job: str, batch: str) -> str:
    return f"`paintonce keep {job} --batch {shlex.quote(batch)}`"


def _require_in(batch: str, names: Sequence[str], named: Sequence[Named]) -> None:
    """Or else `keep` would write a file that the user did not mean."""
    for name, each in zip(names, named, strict=True):
        if each.batch != batch:
            raise BadInput(
                f"{name} is not one of the pictures of {batch}, so nothing was done.",
                f"`paintonce export {shlex.quote(batch)}` lists them with their jobs.",
            )


async def _paintings_named(services: Services, names: Sequence[str]) -> list[tuple[str, int]]:
    host, ids = services.host, [name for name in names if not os.path.isabs(name)]
    jobs = dict(zip(ids, host.jobs.resolve(host.db, ids), strict=True))
    owners, found = paintings.paintings_of(host, host.db, jobs.values()), []
    for name in names:
        behind = [owners.get(jobs[name])] if name in jobs else await paintings_behind(services, name)
        if not (behind and behind[0]):
            raise _unknown(name)
        found.append((name, behind[0]))
    return found


def _unknown(name: str) -> NotFound:
    said, step = "is not a picture that paintonce knows", "`paintonce ls` lists what it has made."
    if os.path.isdir(name):
        said, step = "is a folder", "Name the pictures in it."
    elif os.path.isabs(name) and not os.path.lexists(name):
        said, step = "does not exist", "Name a picture's file or its job. `redo` also takes a batch."
    return NotFound(f"{name} {said}, so nothing was done.", step)


def _in_context(db: Reader, named: Sequence[tuple[str, int]], batch: str | None) -> Iterator[Named]:
    """A picture can be in several batches. The file says which is meant, and otherwise it is the newest."""
    pictures = takes.of_pictures(db, [painting for _, painting in named])
    chosen = {painting: takes.chosen(every).painting for painting, every in pictures.items()}
    cells = defaultdict(list)
    for painting, *cell in db.execute(_CELLS, (as_json(chosen.values()),)):
        cells[painting].append(cell)
    for name, painting in named:
        meant = min(
            cells[chosen[painting]],
            key=lambda cell: (-_shared_stem(name, cell[1]), cell[0] != batch),
            default=("", None),
        )
        yield Named(painting, *meant)


def _shared_stem(file: str, destination: str) -> int:
    """0 unless the file can be the destination's. It is a length, as `a-1.png` can also be one of `a.png`'s."""
    (folder, name), (own_folder, stem) = (
        os.path.split(file),
        os.path.split(destinations.split(destination)[0]),
    )
    if not (name.startswith(stem) and _AFTER_STEM.fullmatch(name, len(stem))):
        return 0
    return (
        len(stem) if folder == own_folder or os.path.realpath(folder) == os.path.realpath(own_folder) else 0
    )


def _with_pictures(host: Host, named: list[Named], number: int | None, db: Reader) -> list[Named]:
    """The takes that are meant. Each must have a picture."""
    if number:
        named = [_take(db, each, number) for each in named]
    purchases = records.of_paintings(db, (each.painting for each in named))
    painted = {purchase.painting for purchase in purchases if purchase.has_picture}
    for each in named:
        if each.painting not in painted:
            one = Selected.load(host, db, each.painting)
            said = f"Job {one.id if one else job_id(each.painting)} has no picture to judge, so nothing was done."
            raise BadInput(said, "`paintonce show` says how it stands.")
    return named


def _take(db: Reader, named: Named, number: int) -> Named:
    every = {take.number: take.painting for take in takes.of_picture(db, named.painting)}
    if number not in every:
        said = f"{named.destination or job_id(named.painting)} has no take {number}, so nothing was done."
        raise NotFound(said, f"Its takes are: {', '.join(map(str, every))}.")
    return named._replace(painting=every[number])


def _mark(host: Host, named: Sequence[Named], verdict: Verdict | None, tx: Transaction) -> list[int]:
    """Gives the job that stands for each take."""
    numbers = {each.painting for each in named}
    jobs: dict[int, int] = dict(tx.execute(_JOBS, (as_json(numbers),)))
    if len(jobs) < len(numbers):
        raise NotFound("A picture was removed meanwhile.")
    takes.set_verdict(tx, numbers, verdict)
    if verdict == "kept":
        claim = claims.latest(tx)
        tx.executemany(_CLAIM, [(claim, each.painting, each.destination) for each in named])
    for each in named:
        if verdict == "kept":
            jobs[each.painting] = _keep(host, tx, each, jobs[each.painting])
        host.jobs.announce(tx, jobs[each.painting])
    return [jobs[each.painting] for each in named]


def _keep(host: Host, tx: Transaction, named: Named, job: int) -> int:
    """Choose the take. Gives its job, which is a new one if its files have to be delivered."""
    every = takes.of_picture(tx, named.painting)
    before, files = takes.chosen(every), tx.execute(_FILES, (named.painting, named.destination))
    present = {position for position, path in files if os.path.lexists(path)}
    in_place = before.painting == named.painting and len(present) >= column(tx, _STORED, (named.painting,))[0]
    if named.destination:
        claims.release_others(tx, named.batch, named.destination)
    if named.destination and not in_place and host.jobs.rows(tx, [job])[job].finished:
        job = paintings.follow_up(host, tx, named.painting, job, buy=False, batch=named.batch)
        takes.mark(tx, named.painting, batch=named.batch, claim=job)
    if len(every) > 1:
        takes.choose(tx, named.painting)
    # Nothing waits for that redo now, so it must not be bought.
    if before.redo and (redo := Selected.load(host, tx, before.redo)) and redo.job.is_waiting:
        host.jobs.cancel(tx, [redo.painting.job])
    return job

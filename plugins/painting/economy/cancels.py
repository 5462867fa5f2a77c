"""What `cancel` does about economy submissions, which the vendor goes on painting and billing until it is told."""

import asyncio
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import NamedTuple

from paintonce.plugins import Host, Reader, Selection, State, StorageError, Transaction
from paintonce.plugins.painting.batches import sharing
from paintonce.plugins.painting.economy import tracker
from paintonce.plugins.painting.economy.at_vendor import TRACKED_LINES
from paintonce.plugins.painting.purchases.selection import Selected
from paintonce.plugins.painting.requests.paintings import follow_up

_LONGEST_WAIT = 10  # seconds
_LINES = f"""SELECT submission.number, painting, (SELECT job FROM painting WHERE number = purchase.painting)
    FROM {TRACKED_LINES}"""


class Line(NamedTuple):
    submission: int
    painting: int
    job: int  # the painting's latest


def selected_lines(host: Host, selection: Selection, db: Reader) -> list[Line]:
    """Those at the vendor that the cancel is meant for."""
    if not (lines := [Line(*row) for row in db.execute(_LINES)]):
        return []
    jobs = {line.job for line in lines}.intersection(host.jobs.select(db, selection))
    if selection.batch and selection.ids is None:
        jobs.difference_update(sharing.wanted_elsewhere(host, db, selection.batch, jobs))
    return [line for line in lines if line.job in jobs]


@asynccontextmanager
async def including_failed(host: Host, lines: Sequence[Line]) -> AsyncIterator[None]:
    """A job that gave up on its submission has ended, but the vendor may be painting it. It gets one to cancel."""

    def renew(tx: Transaction) -> list[int]:
        selected = filter(None, (Selected.load(host, tx, painting) for painting in failed))
        jobs = [
            follow_up(host, tx, one.painting.number, one.painting.job, buy=False)
            for one in selected
            if one.job.state is State.FAILED
        ]
        host.jobs.snooze(tx, jobs, _LONGEST_WAIT)
        return jobs

    rows = host.jobs.rows(host.db, [line.job for line in lines])
    failed = {line.painting for line in lines if line.job in rows and rows[line.job].state is State.FAILED}
    renewed = await host.db.write(renew, use_spare=True) if failed else []
    yield
    if renewed:  # a selection by state or code does not take the new jobs
        await host.db.write(partial(host.jobs.cancel, numbers=renewed), use_spare=True)


async def wait_for_vendors(host: Host, lines: Sequence[Line]) -> None:
    """Have each tracker look once before `cancel` answers, as the user may then stop the daemon or the computer."""

    def follow(tx: Transaction) -> list[int]:
        submissions = {line.submission for line in lines}
        return [*filter(None, (tracker.follow(host, submission, tx) for submission in submissions))]

    with suppress(TimeoutError, StorageError):
        async with asyncio.timeout(_LONGEST_WAIT):
            if lines:
                await _until_at_rest(host, [line.job for line in lines], {State.RUNNING})
                trackers = await host.db.write(follow, use_spare=True)
                await _until_at_rest(host, trackers, {State.PENDING, State.RUNNING})


async def _until_at_rest(host: Host, jobs: Sequence[int], busy: Collection[State]) -> None:
    while jobs := [number for number, job in host.jobs.rows(host.db, jobs).items() if job.state in busy]:
        await host.jobs.changed()

"""What `cancel` does about economy submissions, which the vendor goes on painting and billing until it is told."""

import asyncio
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import NamedTuple

from paintonce.plugins import Host, Reader, Selection, State, StorageError, Transaction
from paintonce.plugins.painting.batches import sharing
from paintonce.plugins.painting.economy import tracker, unwanted
from paintonce.plugins.painting.economy.at_vendor import TRACKED_LINES
from paintonce.plugins.painting.purchases import news, records
from paintonce.plugins.painting.purchases.stages import Stage
from paintonce.plugins.painting.requests.paintings import follow_up
from paintonce.plugins.painting.services import Services

_LONGEST_WAIT = 10  # seconds
_LINES = f"""SELECT submission.number, painting, (SELECT job FROM painting WHERE number = purchase.painting)
    FROM {TRACKED_LINES}"""


class Line(NamedTuple):
    submission: int
    painting: int
    job: int  # the painting's latest


def selected_lines(host: Host, selection: Selection, db: Reader) -> list[Line]:
    """Those at the vendor that the cancel is meant for."""
    if not (lines := _at_vendor(db)):
        return []
    jobs = {line.job for line in lines}.intersection(host.jobs.select(db, selection))
    if selection.batch and selection.ids is None:
        jobs.difference_update(sharing.wanted_elsewhere(host, db, selection.batch, jobs))
    return [line for line in lines if line.job in jobs]


@asynccontextmanager
async def including_failed(host: Host, lines: Sequence[Line]) -> AsyncIterator[None]:
    """For a cancel that is meant for these lines. The renewal comes first so that the cancel counts those jobs."""
    if lines:
        await host.db.write(partial(_renew, host, lines), use_spare=True)
    yield
    if lines:  # a selection by state or code does not take the new jobs, and others may have failed meanwhile
        await host.db.write(partial(cancel, host, lines), use_spare=True)


def cancel(host: Host, lines: Sequence[Line], tx: Transaction) -> None:
    host.jobs.cancel(tx, _renew(host, lines, tx))


def _renew(host: Host, lines: Sequence[Line], tx: Transaction) -> list[int]:
    """A job that gave up on its submission has ended, but the vendor may be painting it. It gets one to cancel."""
    paintings = {line.painting for line in lines}
    latest = {line.painting: line.job for line in _at_vendor(tx) if line.painting in paintings}
    jobs = host.jobs.rows(tx, latest.values())
    renewed = {
        painting: follow_up(host, tx, painting, job, buy=False)
        for painting, job in latest.items()
        if jobs[job].state is State.FAILED
    }
    host.jobs.snooze(tx, list(renewed.values()), _LONGEST_WAIT)
    return list((latest | renewed).values())


def _at_vendor(db: Reader) -> list[Line]:
    return [Line(*row) for row in db.execute(_LINES)]


async def after_cancel(services: Services, painting: int) -> None:
    """Its picture may have been the last that was wanted, or have come just before the cancel."""
    host = services.host
    for line in records.of_painting(host.db, painting):
        if line.is_at_vendor:
            await host.db.write(partial(unwanted.decide, services, line.job), patient=True)
        elif line.submission.upload and line.stage in (Stage.READY, Stage.STORED):
            await host.db.write(partial(news.line_changed, host, line), patient=True)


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

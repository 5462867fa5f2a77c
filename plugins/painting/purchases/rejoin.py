"""A repeated request joins the job that it repeats, and fetches for free whatever of it is missing."""

import asyncio
from functools import partial

from paintonce.ipc.paintings import Recover
from paintonce.ipc.repeats import Rejoin, Rejoined, came_to_nothing, is_fetchable
from paintonce.plugins import Caller, Host, Job, PaintonceError, Reader, Selection, Transaction
from paintonce.plugins.painting.purchases.recover import recover
from paintonce.plugins.painting.requests.destinations import content_of
from paintonce.plugins.painting.requests.ownership import makers
from paintonce.plugins.painting.services import Services
from paintonce.plugins.painting.sql import first

_REPLACED = "FROM delivery WHERE path = ? AND sha256 != ?"


async def rejoin(services: Services, request: Rejoin, caller: Caller) -> Rejoined:
    jobs = services.host.jobs

    def find(db: Reader) -> list[Job]:
        selections = (Selection(client=caller.client, metadata=label) for label in request.labels)
        found = jobs.view(db, [number for each in selections for number in jobs.select(db, each)[::-1]])
        return [job for job in found if request.model in (None, job.model)]

    tries = await services.host.db.scan(find)
    for job in tries:
        if not came_to_nothing(job):
            current = await _forget_replaced_files(services.host, job)
            return Rejoined(await fetch_if_missing(services, current, caller))
    return Rejoined(None, tries[0].id if tries else None)


async def fetch_if_missing(services: Services, job: Job, caller: Caller, *, delivered: bool = True) -> Job:
    """The job that now stands for this one."""
    if not is_fetchable(job, delivered=delivered):
        return job
    try:
        recovered = await recover(services, Recover(select=Selection(ids=[job.id])), caller)
    except PaintonceError as error:
        error.billed = job.billed or "no"
        raise
    return recovered.jobs[0] if recovered.jobs else job


async def _forget_replaced_files(host: Host, job: Job) -> Job:
    """A file that has become another of our pictures no longer counts as delivered. A retouched one still does."""

    def forget(path: str, sha: str, tx: Transaction) -> None:
        tx.execute(f"DELETE {_REPLACED}", (path, sha))

    for path in [file.path for file in job.files if file.delivered]:
        sha = await asyncio.to_thread(content_of, path)
        if sha and first(host.db, f"SELECT 1 {_REPLACED}", (path, sha)) and makers(host, host.db, sha):
            await host.db.write(partial(forget, path, sha))
            (job,) = host.jobs.view(host.db, host.jobs.resolve(host.db, [job.id]))
    return job

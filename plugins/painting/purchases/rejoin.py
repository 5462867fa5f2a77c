"""A repeated request joins the job that it repeats, and fetches for free whatever of it is missing."""

from paintonce.ipc.paintings import Recover
from paintonce.ipc.repeats import Rejoin, Rejoined, came_to_nothing, is_fetchable
from paintonce.plugins import Caller, Job, Reader, Selection
from paintonce.plugins.painting.purchases.recover import recover
from paintonce.plugins.painting.services import Services


async def rejoin(services: Services, request: Rejoin, caller: Caller) -> Rejoined:
    jobs = services.host.jobs

    def find(db: Reader) -> list[Job]:
        selections = (Selection(client=caller.client, metadata=label) for label in request.labels)
        found = jobs.view(db, [number for each in selections for number in jobs.select(db, each)[::-1]])
        return [job for job in found if request.model in (None, job.model)]

    tries = await services.host.db.scan(find)
    for job in tries:
        if not came_to_nothing(job):
            return Rejoined(await fetch_if_missing(services, job, caller))
    return Rejoined(None, tries[0].id if tries else None)


async def fetch_if_missing(services: Services, job: Job, caller: Caller, *, delivered: bool = True) -> Job:
    """The job that now stands for this one."""
    if not is_fetchable(job, delivered=delivered):
        return job
    recovered = await recover(services, Recover(select=Selection(ids=[job.id])), caller)
    return recovered.jobs[0] if recovered.jobs else job

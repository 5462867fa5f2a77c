"""The calls that look back: what was spent, and which painting a file came from."""

import asyncio
import datetime
import os

from paintonce.ipc.paintings import FileRef, Spend, Spent
from paintonce.plugins import BadInput, Caller, Job, NotFound
from paintonce.plugins.painting.money import ledger
from paintonce.plugins.painting.requests import destinations
from paintonce.plugins.painting.requests.paintings import SOURCE, Painting
from paintonce.plugins.painting.services import Services
from paintonce.plugins.painting.sql import column


async def spend(services: Services, query: Spend, caller: Caller) -> list[Spent]:
    if query.since == "today":
        query.since = ledger.today()
    elif query.since:
        try:
            query.since = datetime.date.fromisoformat(query.since).isoformat()
        except ValueError:
            raise BadInput(
                f"{query.since!r} is not a date.", "Write it as 2027-01-31, or as today."
            ) from None
    return await services.host.db.scan(lambda db: ledger.report(db, query))


async def trace(services: Services, file: FileRef, caller: Caller) -> Job:
    db = services.host.db
    for number in await paintings_behind(services, file.path):
        if painting := Painting.load(db, number):
            return services.host.jobs.view(db, [painting.job])[0]
    raise NotFound(
        f"{file.path} is not a picture that paintonce knows.", "`paintonce ls` lists what it has made."
    )


async def paintings_behind(services: Services, path: str) -> list[int]:
    """By content first, so that a picture is found after it was moved or renamed."""
    db = services.host.db
    sha = await asyncio.to_thread(destinations.content_of, os.path.realpath(path)) or "-"
    if in_place := column(db, "SELECT painting FROM delivery WHERE path = ? AND sha256 = ?", (path, sha)):
        return in_place
    if stored := services.host.jobs.resolve(db, services.host.files.sources(db, sha, SOURCE, "result")):
        return stored
    if converted := column(db, "SELECT painting FROM conversion WHERE sha256 = ?", (sha,)):
        return converted
    # 0.1.0 recorded a converted picture only with its delivery. Failing that, the file was edited in its place.
    by_delivery = "SELECT painting FROM delivery WHERE sha256 = ?1 OR path = ?2 ORDER BY sha256 != ?1"
    return await db.scan(lambda db: column(db, by_delivery, (sha, path)))

"""The calls that look back: what was spent, and which painting a file came from."""

import asyncio
import datetime
import os

from paintonce.ipc import paintings as calls
from paintonce.ipc.paintings import FileRef, Spend, Spent
from paintonce.plugins import BadInput, Caller, Host, Job, Methods, NotFound
from paintonce.plugins.painting.money import ledger
from paintonce.plugins.painting.requests import destinations
from paintonce.plugins.painting.requests.paintings import SOURCE, Painting
from paintonce.plugins.painting.sql import column


class Reports:
    def __init__(self, host: Host) -> None:
        self._host = host

    def methods(self) -> Methods:
        return {calls.SPEND: self.spend, calls.TRACE: self.trace}

    async def spend(self, query: Spend, caller: Caller) -> list[Spent]:
        if query.since:
            try:
                query.since = datetime.date.fromisoformat(query.since).isoformat()
            except ValueError:
                raise BadInput(f"{query.since!r} is not a date.", "Write it as 2027-01-31.") from None
        return await self._host.db.scan(lambda db: ledger.report(db, query))

    async def trace(self, file: FileRef, caller: Caller) -> Job:
        db = self._host.db
        for number in await self._paintings_behind(file.path):
            if painting := Painting.load(db, number):
                return self._host.jobs.view(db, [painting.job])[0]
        raise NotFound(
            f"{file.path} is not a picture that paintonce knows.", "`paintonce ls` lists what it has made."
        )

    async def _paintings_behind(self, path: str) -> list[int]:
        """By content first, so that a picture is found after it was moved or renamed."""
        db = self._host.db
        sha = await asyncio.to_thread(destinations.content_of, os.path.realpath(path)) or "-"
        if in_place := column(db, "SELECT painting FROM delivery WHERE path = ? AND sha256 = ?", (path, sha)):
            return in_place
        if stored := self._host.jobs.resolve(db, self._host.files.sources(db, sha, SOURCE, "result")):
            return stored
        converted_or_edited = "SELECT painting FROM delivery WHERE sha256 = ? OR path = ?"
        return await db.scan(lambda db: column(db, converted_or_edited, (sha, path)))

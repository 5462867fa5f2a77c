"""A request that nobody waits for any more is not sent. One that has been sent is never cancelled."""

import asyncio
import time
from functools import partial

from paintonce.ipc.jobs import UNFINISHED
from paintonce.plugins import Host, Selection, Transaction, as_json
from paintonce.plugins.painting.apps.outcomes import cancel_if_unsent
from paintonce.plugins.painting.apps.tries import Servers
from paintonce.plugins.painting.sql import AMONG

GRACE_SECONDS = 30.0  # for the retry to come, or for `serve` to connect again
_HELD_SECONDS = 86_400  # the watch ends each hold itself, so this only has to be long


class OrphanWatch:
    """It runs only while some app has a job that has not ended, so an idle daemon stays idle."""

    def __init__(self, host: Host, servers: Servers) -> None:
        self._host, self._servers = host, servers
        self._task: asyncio.Task[None] | None = None
        self._held: list[int] = []

    async def start(self) -> None:
        """Hold unsent jobs until their `serve` is back. Their apps may have gone while the daemon was down."""
        jobs, unfinished = self._host.jobs, self._unfinished()
        self._held = [
            number for number, job in jobs.rows(self._host.db, unfinished).items() if job.is_waiting
        ]

        def hold(tx: Transaction) -> None:
            jobs.release(tx, self._held)  # a shorter snooze would stay as it is
            jobs.snooze(tx, self._held, _HELD_SECONDS)

        if self._held:
            await self._host.db.write(hold, use_spare=True)
        self.wake()

    def wake(self) -> None:
        if not self._task or self._task.done():
            self._task = asyncio.create_task(self._watch())

    def close(self) -> None:
        if self._task:
            self._task.cancel()

    async def _watch(self) -> None:
        db = self._host.db
        alone_since: dict[int, float] = {}
        while True:
            await asyncio.sleep(GRACE_SECONDS / 15)
            now = time.monotonic()
            if not (unfinished := self._unfinished()):
                return
            awaited = self._servers.awaited(db)
            alone = [job for job, request in unfinished.items() if request not in awaited]
            alone_since = {job: alone_since.get(job, now) for job in alone}
            if wanted := [job for job in self._held if job not in alone_since]:
                self._held = [job for job in self._held if job in alone_since]
                db.write(partial(self._host.jobs.release, numbers=wanted), patient=True)
            if due := {job: unfinished[job] for job in alone if now - alone_since[job] >= GRACE_SECONDS}:
                db.write(partial(self._cancel, due), patient=True)

    def _cancel(self, due: dict[int, int], tx: Transaction) -> None:
        awaited = self._servers.awaited(tx)  # a retry may have come since
        cancel_if_unsent(self._host, [job for job, request in due.items() if request not in awaited], tx)

    def _unfinished(self) -> dict[int, int]:
        """Job to request. A painting has the number of its first job, so one that the user resubmitted is left out."""
        db, jobs = self._host.db, self._host.jobs
        selections = (Selection(client=app, states=UNFINISHED) for app in self._host.reserved_clients)
        numbers = as_json(number for selection in selections for number in jobs.select(db, selection))
        return dict(
            db.execute(f"SELECT painting, request FROM app_painting WHERE painting {AMONG}", (numbers,))
        )

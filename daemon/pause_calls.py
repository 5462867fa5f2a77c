"""`pause` and `resume`."""

import shlex
import time
from functools import partial

from paintonce.daemon.database import Database
from paintonce.daemon.jobs import queries
from paintonce.daemon.jobs.manager import JobManager
from paintonce.daemon.jobs.queries import OPEN
from paintonce.ipc import jobs as calls
from paintonce.ipc.jobs import SPENDING, Scope
from paintonce.plugins import BadInput, Caller, Methods, NotFound, Pause, Problem, Reader, Selection, steps

_ON_REQUEST = "PAUSED"


class PauseCalls:
    def __init__(self, db: Database, jobs: JobManager) -> None:
        self._db = db
        self._jobs = jobs

    def methods(self) -> Methods:
        return {calls.PAUSE: self.pause, calls.RESUME: self.resume}

    async def pause(self, scope: Scope, caller: Caller) -> Pause:
        if not (name := scope.name):
            raise BadInput("Nothing was named.", "Name the provider or batch to pause.")
        queue, batch = self._resolve(name, scope.kind)
        option = "" if not scope.kind else "--batch " if batch else "--provider "
        reason = Problem(
            _ON_REQUEST,
            f"{name} was paused on request (client: {caller.client}).",
            f"Run `paintonce resume {option}{shlex.quote(name)}`.",
        )
        # The time sets it apart from an earlier pause, which a run that is already under way may lift.
        pause = Pause(queue, batch, reason, token=str(time.time_ns()))
        await self._db.write(partial(self._jobs.pause, pause=pause), use_spare=True)
        if batch:
            await self._gather(batch)
        return pause

    async def resume(self, scope: Scope, caller: Caller) -> list[Pause]:
        queue, batch = self._resolve(scope.name, scope.kind) if scope.name else ("", "")
        if batch:
            own = [pause for pause in self._jobs.pauses if pause.batch == batch]
            for other in self._jobs.pauses:
                if other.reason.code == _ON_REQUEST and other.batch not in ("", batch):
                    await self._gather(other.batch, only_from=batch)
        elif queue:
            own = [pause for pause in self._jobs.pauses if pause.queue in (queue, SPENDING)]
        else:
            own = [pause for pause in self._jobs.pauses if pause.reason.code == "RESTORED"]
        lifted = [pause for pause in own if pause.resumable]
        await self._db.write(partial(self._jobs.resume, pauses=lifted))
        return lifted

    async def _gather(self, batch: str, only_from: str | None = None) -> None:
        """A job can count as part of several batches, but a pause holds it only in the one where it waits."""

        def elsewhere(db: Reader) -> list[int]:
            condition, values = self._jobs.where(Selection(batch=batch))
            query = f"""SELECT number FROM job WHERE {condition} AND {OPEN}
                AND batch != :batch AND batch = coalesce(:other, batch)"""
            return [number for (number,) in db.execute(query, values | {"other": only_from})]

        for numbers in steps(await self._db.scan(elsewhere)):
            await self._db.write(partial(self._jobs.move, numbers=numbers, batch=batch))

    def _resolve(self, name: str, kind: str | None) -> tuple[str, str]:
        """The queue or the batch that the name means, with the other empty."""
        handlers, pauses = self._jobs.handlers.values(), self._jobs.pauses
        queues = {*queries.counts(self._db), *(pause.queue for pause in pauses if pause.queue)}
        queues.update(*(handler.queues() for handler in handlers))
        batches = {pause.batch for pause in pauses if pause.batch}.union(
            *(each.batches() for each in handlers)
        )
        if list(self._db.execute("SELECT 1 FROM job WHERE batch = ? AND batch != '' LIMIT 1", (name,))):
            batches.add(name)
        queues, batches = (set() if kind == "batch" else queues), (set() if kind == "queue" else batches)
        if name in queues and name in batches:
            raise BadInput.ambiguous(name)
        if name not in queues | batches:
            raise NotFound.among(name, queues | batches, kind or "provider, queue or batch")
        return ("", name) if name in batches else (name, "")

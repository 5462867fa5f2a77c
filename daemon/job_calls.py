"""The calls that act on jobs of any type."""

import asyncio
import shlex
import time
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import Any

import msgspec

from paintonce.daemon.database import Database
from paintonce.daemon.files import FileStore
from paintonce.daemon.jobs import queries
from paintonce.daemon.jobs.manager import JobManager, encode_input
from paintonce.daemon.jobs.queries import AMONG, OPEN
from paintonce.daemon.jobs.reader import check_reply_size
from paintonce.daemon.pause_calls import PauseCalls
from paintonce.ipc import jobs as calls
from paintonce.ipc.jobs import Affected, Enqueue, History, JobRef, Listing, Wait
from paintonce.plugins import (
    BadInput,
    Caller,
    Conflict,
    Job,
    Methods,
    NotFound,
    Problem,
    Reader,
    Selection,
    State,
    Transaction,
    as_json,
    job_id,
    steps,
)

# Long enough to report how most cancels end, short enough that a shielded step does not hold the caller.
_CANCEL_SECONDS = 2
_SHOWN = 100
_LARGE_PAGE = 1000


class JobCalls:
    def __init__(self, db: Database, jobs: JobManager, files: FileStore) -> None:
        self._db = db
        self._jobs = jobs
        self._files = files

    def methods(self) -> Methods:
        return {
            calls.ENQUEUE: self.enqueue,
            calls.GET: self.get,
            calls.HISTORY: self.history,
            calls.LIST: self.listing,
            calls.WAIT: self.wait,
            calls.CANCEL: self.cancel,
            calls.REMOVE: self.remove,
            **PauseCalls(self._db, self._jobs).methods(),
        }

    async def enqueue(self, params: Enqueue, caller: Caller) -> list[Job]:
        inputs = self._validated(params)
        check_reply_size(len(inputs) * len(queries.labels(params.metadata) or ""))

        def add(tx: Transaction) -> tuple[range, bool]:
            if earlier := list(tx.execute("SELECT number FROM job WHERE key = ?", (params.key,))):
                [(first,)] = earlier
                return self._repeated(tx, first, params, inputs), False
            return self._jobs.add(tx, params.type, inputs, params, client=caller.client), True

        numbers, new = await self._db.write(add)
        if not new:
            return list(self._jobs.view_reply(self._db, numbers))
        # As they were accepted. Reading them back would cost as much as writing them.
        now, queue = time.time(), self._jobs.handlers[params.type].queue
        state = State.DELAYED if (params.start_at or 0) > now else State.PENDING
        jobs = [
            Job(job_id(number), params.type, params.queue or queue(value), state, now, params.priority,
                client=caller.client, start_at=params.start_at, metadata=params.metadata)
            for number, value in zip(numbers, inputs, strict=True)
        ]  # fmt: skip
        jobs[0].key = params.key
        if self._jobs.pauses:
            for job in jobs:
                job.paused = next((pause.reason for pause in self._jobs.paused(job.queue, "")), None)
        return jobs

    async def get(self, params: JobRef, caller: Caller) -> Job:
        return self._jobs.view(self._db, queries.resolve(self._db, [params.id]))[0]

    async def history(self, params: JobRef, caller: Caller) -> History:
        return queries.history(self._db, queries.resolve(self._db, [params.id])[0])

    async def listing(self, params: Listing, caller: Caller) -> list[Job]:
        def page(db: Reader) -> list[Job]:
            # Listing a whole batch for each of its pages would be quadratic.
            is_long = bool(params.before) and params.limit >= _LARGE_PAGE
            condition, values = self._jobs.where(params.select, probing=is_long)
            if params.select.ids is not None:
                condition += f" AND number IN ({', '.join(map(str, self._jobs.select(db, params.select)))})"
            values |= {"before": queries.position(params.before), "limit": params.limit}
            rows = db.execute(
                f"""SELECT number FROM job WHERE {condition} AND +replaced_by IS NULL AND number < :before
                ORDER BY number DESC LIMIT :limit""",
                values,
            )
            return list(self._jobs.view_reply(db, [number for (number,) in rows]))

        return await self._db.scan(page)

    async def wait(self, params: Wait, caller: Caller) -> list[Job]:
        numbers = queries.resolve(self._db, params.ids)
        with suppress(TimeoutError):
            async with asyncio.timeout(params.timeout):
                await self._jobs.ended(numbers, until_paused=params.until_paused)
        jobs = []
        for job in self._jobs.view_reply(self._db, numbers):
            jobs.append(job)
            if len(jobs) % 1000 == 0:
                await asyncio.sleep(0)
        if len(jobs) < len(numbers):
            raise NotFound("A job was removed while you waited for it.")
        return jobs

    async def cancel(self, selection: Selection, caller: Caller) -> Affected:
        _require_named(selection)
        spared: set[int] = set()
        skipped: list[Problem] = []
        async with AsyncExitStack() as handlers:
            for handler in self._jobs.handlers.values():
                going_on, notes = await handlers.enter_async_context(handler.cancelling(selection))
                spared.update(going_on)
                skipped += notes
            unfinished, ended = await self._choose(selection)
            unfinished = [number for number in unfinished if number not in spared]
            # Waiting jobs go first, so that none of them takes the place that a cancelled one frees.
            for step in steps(sorted(unfinished, key=self._jobs.runs.__contains__)):
                await self._db.write(partial(self._jobs.cancel, numbers=step), use_spare=True)
        shown = unfinished[:_SHOWN]
        with suppress(TimeoutError):
            async with asyncio.timeout(_CANCEL_SECONDS):
                await self._jobs.ended(shown)
                if hooks := [hook for number in shown if (hook := self._jobs.hooks.cancel_hooks.get(number))]:
                    await asyncio.wait(hooks)
        late = self._jobs.view(self._db, ended[:_SHOWN] if selection.ids else [])
        skipped += [Problem("JOB_ENDED", f"Job {job.id} is already {job.state}.") for job in late]
        return Affected([*map(job_id, unfinished)], self._jobs.view(self._db, shown), skipped)

    async def remove(self, selection: Selection, caller: Caller) -> Affected:
        _require_named(selection)
        unfinished, ended = await self._choose(selection)
        for step in steps(ended):
            await self._db.write(
                partial(self._jobs.delete, files=self._files, numbers=step, batch=selection.batch),
                use_spare=True,
            )
        batch = shlex.quote(selection.batch) if selection.batch and not selection.ids else ""
        skipped = [
            Problem(
                "JOB_NOT_ENDED",
                f"Job {name} has not ended.",
                f"Cancel it first: `paintonce cancel {batch or name}`.",
            )
            for name in map(job_id, unfinished[:_SHOWN])
        ]
        return Affected([*map(job_id, ended)], skipped=skipped)

    async def _choose(self, selection: Selection) -> tuple[list[int], list[int]]:
        """The selected jobs that have not ended, and those that have."""

        def split(db: Reader) -> tuple[list[int], list[int]]:
            numbers = self._jobs.select(db, selection)
            rows = db.execute(
                f"SELECT number FROM job NOT INDEXED WHERE {AMONG} AND {OPEN}", (as_json(numbers),)
            )
            unfinished = {number for (number,) in rows}
            return sorted(unfinished), [number for number in numbers if number not in unfinished]

        return await self._db.scan(split)

    def _validated(self, params: Enqueue) -> list[Any]:
        handler = self._jobs.handlers.get(params.type)
        if not handler:
            error = NotFound.among(params.type, self._jobs.handlers, "job type")
            raise BadInput(error.message, error.next_step, code="JOB_UNKNOWN_TYPE")
        if handler.enqueue_with:
            raise BadInput(
                f"{params.type} jobs cannot be enqueued directly.", f"Call {handler.enqueue_with}."
            )
        try:
            return [msgspec.convert(value, handler.input) for value in params.inputs]
        except (msgspec.ValidationError, RecursionError) as error:
            raise BadInput(
                f"The input does not suit {params.type}: {error}.", "Nothing was enqueued."
            ) from None

    def _repeated(self, tx: Transaction, first: int, params: Enqueue, inputs: list[Any]) -> range:
        # The jobs of one call have consecutive numbers and one creation time, and the first holds the key.
        stored = tx.execute(
            """SELECT type, input FROM job WHERE number BETWEEN ?1 AND ?1 + ?2
            AND created_at = (SELECT created_at FROM job WHERE number = ?1) ORDER BY number""",
            (first, len(inputs)),
        )
        if list(stored) != [(params.type, encode_input(value)) for value in inputs]:
            raise Conflict.of(str(params.key), job_id(first))
        return range(first, first + len(inputs))


def _require_named(selection: Selection) -> None:
    if selection == Selection():
        raise BadInput("No jobs were named.", "Give ids, a batch or a filter.")

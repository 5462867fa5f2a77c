"""Operations on jobs of any type."""

import time
from collections.abc import Callable, Iterable
from typing import Any, Literal, TypeVar, Unpack

from paintonce.ipc import jobs
from paintonce.ipc.arguments import Filter, JobOptions, new_key, select
from paintonce.ipc.errors import BadInput, WaitTimeout
from paintonce.ipc.jobs import MAX_JOBS_PER_CALL, Affected, History, Job, Pause
from paintonce.ipc.operations import Operation
from paintonce.ipc.session import Steps, ask, deadline_after
from paintonce.ipc.wire import Method

R = TypeVar("R")


class JobOperations:
    @Operation
    def call(self, method: Method[Any, R], params: object) -> Steps[R]:
        """Call a method that a plugin added."""
        return ask(method, params)

    @Operation
    def enqueue(self, type: str, input: object, **options: Unpack[JobOptions]) -> Steps[Job]:
        """Add a job. It is on disk when this returns. The same `key` and input give the same job."""
        return (yield from JobOperations.enqueue_many(self, type, [input], **options))[0]

    @Operation
    def enqueue_many(
        self, type: str, inputs: Iterable[object], **options: Unpack[JobOptions]
    ) -> Steps[list[Job]]:
        """Add many jobs, 10,000 to a transaction. A `key` names the whole call."""
        key, inputs = options.pop("key", None) or new_key(), list(inputs)
        made: list[Job] = []
        for start in range(0, len(inputs), MAX_JOBS_PER_CALL):
            part = inputs[start : start + MAX_JOBS_PER_CALL]
            options["key"] = f"{key}/{start}" if start else key
            made += yield from ask(jobs.ENQUEUE, jobs.Enqueue(type=type, inputs=part, **options))
        return made

    @Operation
    def get(self, id: str) -> Steps[Job]:
        """The job as it is now. Four or more characters of an id are enough, if they are unique."""
        return ask(jobs.GET, jobs.JobRef(id))

    @Operation
    def history(self, id: str) -> Steps[History]:
        """A job's input and its attempts."""
        return ask(jobs.HISTORY, jobs.JobRef(id))

    @Operation
    def jobs(
        self,
        ids: Iterable[str] | None = None,
        *,
        limit: int | None = 100,
        before: str | None = None,
        **filter: Unpack[Filter],
    ) -> Steps[list[Job]]:
        """The matching jobs, newest first. `before` is the last id of the previous page."""
        found: list[Job] = []
        selection, page = select(ids, filter), MAX_JOBS_PER_CALL
        while len(found) != limit:
            page = page if limit is None else min(limit - len(found), page)
            try:
                part = yield from ask(jobs.LIST, jobs.Listing(select=selection, limit=page, before=before))
            except BadInput as error:
                page = _fewer(page, error)
                continue
            found += part
            if len(part) < page:
                break
            before = part[-1].id
        return found

    @Operation
    def wait(self, id: str, timeout: float | None = None, *, until_paused: bool = False) -> Steps[Job]:
        """The job once it has ended, in any way. It outlives a daemon restart. Raises `WaitTimeout`."""
        return (yield from JobOperations.wait_many(self, [id], timeout, until_paused=until_paused))[0]

    @Operation
    def wait_many(
        self, ids: Iterable[str], timeout: float | None = None, *, until_paused: bool = False
    ) -> Steps[list[Job]]:
        """The jobs, in the order given, once all have ended or, with `until_paused`, cannot go on."""
        deadline = deadline_after(timeout)

        def wait_for(part: list[str]) -> Steps[list[Job]]:
            ended = yield from ask(jobs.WAIT, jobs.Wait(ids=part, until_paused=until_paused), deadline)
            for job in ended:
                if not job.finished and not (until_paused and job.paused):
                    raise WaitTimeout(
                        f"Job {job.id} is still {job.state} after {timeout or 0:g} s.",
                        f"It goes on; wait again with `paintonce wait {job.id}`.",
                        billed=job.billed or "no",
                    )
            return ended

        return _in_parts(list(ids), wait_for)

    @Operation
    def get_many(self, ids: Iterable[str], wait: float = 0) -> Steps[list[Job]]:
        """The jobs as they are, in the order given, after up to `wait` seconds for all to end or be paused."""
        end = time.monotonic() + wait

        def look_at(part: list[str]) -> Steps[list[Job]]:
            left = max(end - time.monotonic(), 0)
            return ask(jobs.WAIT, jobs.Wait(ids=part, timeout=left, until_paused=True))

        return _in_parts(list(ids), look_at)

    @Operation
    def cancel(self, id: str) -> Steps[Job]:
        """Cancel a job, and give it as it then stands. A request that was sent gets its answer first."""
        affected = yield from JobOperations.cancel_many(self, [id])
        return affected.jobs[0] if affected.jobs else (yield from JobOperations.get(self, id))

    @Operation
    def cancel_many(self, ids: Iterable[str] | None = None, **filter: Unpack[Filter]) -> Steps[Affected]:
        return ask(jobs.CANCEL, select(ids, filter))

    @Operation
    def remove(self, ids: Iterable[str] | None = None, **filter: Unpack[Filter]) -> Steps[Affected]:
        """Forget ended jobs, and let their stored images go. Delivered files and the record of spending stay."""
        return ask(jobs.REMOVE, select(ids, filter))

    @Operation
    def pause(self, name: str, kind: Literal["queue", "batch"] | None = None) -> Steps[Pause]:
        """Start no more jobs of a provider, queue or batch. Paid tasks are still collected."""
        return ask(jobs.PAUSE, jobs.Scope(name=name, kind=kind))

    @Operation
    def resume(
        self, name: str | None = None, kind: Literal["queue", "batch"] | None = None
    ) -> Steps[list[Pause]]:
        """Lift the pauses on a provider, queue or batch, and give them. A spent budget's pause stays."""
        return ask(jobs.RESUME, jobs.Scope(name=name, kind=kind))


def _in_parts(ids: list[str], ask_for: Callable[[list[str]], Steps[list[Job]]]) -> Steps[list[Job]]:
    """One job for each id, in as many calls as the daemon's limits need."""
    found: list[Job] = []
    count = MAX_JOBS_PER_CALL
    while part := ids[len(found) : len(found) + count]:
        try:
            found += yield from ask_for(part)
        except BadInput as error:
            count = _fewer(len(part), error)
    return found


def _fewer(count: int, error: BadInput) -> int:
    """How many jobs to ask for after a reply would have been too large. Any other error is raised."""
    if error.code != "REPLY_TOO_LARGE" or count == 1:
        raise error
    return max(count // 4, 1)

"""Operations on jobs of any type."""

from collections.abc import Iterable
from typing import Any, Literal, TypeVar, Unpack

from paintonce.ipc import jobs
from paintonce.ipc.arguments import Filter, JobOptions, new_key, select
from paintonce.ipc.errors import WaitTimeout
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
        while len(found) != limit:
            page = MAX_JOBS_PER_CALL if limit is None else min(limit - len(found), MAX_JOBS_PER_CALL)
            part = yield from ask(
                jobs.LIST, jobs.Listing(select=select(ids, filter), limit=page, before=before)
            )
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
        deadline, ids = deadline_after(timeout), list(ids)
        ended: list[Job] = []
        for start in range(0, len(ids), MAX_JOBS_PER_CALL):
            params = jobs.Wait(ids=ids[start : start + MAX_JOBS_PER_CALL], until_paused=until_paused)
            part = yield from ask(jobs.WAIT, params, deadline)
            for job in part:
                if not job.finished and not (until_paused and job.paused):
                    raise WaitTimeout(
                        f"Job {job.id} is still {job.state} after {timeout or 0:g} s.",
                        f"It goes on; wait again with `paintonce wait {job.id}`.",
                        billed=job.billed or "no",
                    )
            ended += part
        return ended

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

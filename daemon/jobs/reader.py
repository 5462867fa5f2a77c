"""The half of the JobManager that answers questions and changes nothing."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import apsw
import msgspec
import structlog

from paintonce.daemon.database import Database
from paintonce.daemon.jobs import dispatch, interruptions, pauses, queries
from paintonce.daemon.jobs.notifier import Notifier
from paintonce.daemon.jobs.queries import AMONG, AMONG_NAMED
from paintonce.daemon.jobs.run import Run
from paintonce.ipc.jobs import MAX_REPLY_BYTES, TERMINAL, Progress
from paintonce.plugins import (
    BadInput,
    Handler,
    Job,
    Pause,
    Problem,
    Reader,
    Selection,
    State,
    StorageError,
    as_json,
)

PAGE_BYTES = 2 << 20  # a page ends with the job that takes it past this
_FEW_JOBS, _MANY_JOBS = 16, 128

log = structlog.get_logger()


class JobReader:
    behind = staticmethod(dispatch.behind)
    rows = staticmethod(queries.rows)
    groups = staticmethod(queries.groups)
    spans = staticmethod(queries.spans)
    interruptions = staticmethod(interruptions.since)
    resolve = staticmethod(queries.resolve)

    def __init__(self, db: Database, handlers: Mapping[str, Handler[Any, Any]]) -> None:
        self.handlers = handlers
        self.runs: dict[int, Run] = {}
        self.trouble: Mapping[str, str] = {}  # by queue: why its handler is keeping pending jobs waiting
        (last,) = next(db.execute("SELECT max(ended) FROM job WHERE ended IS NOT NULL"))
        self.notifier = Notifier(last or 0)
        self._db = db
        self.pauses = pauses.load(db)  # they are few, so the table is mirrored in memory

    def paused(self, queue: str, batch: str, tag: str = "") -> list[Pause]:
        return [
            pause
            for pause in self.pauses
            if pause.queue in ("", queue) and pause.batch in ("", batch) and pause.tag in ("", tag)
        ]

    def where(self, selection: Selection, *, probing: bool = False) -> tuple[str, dict[str, Any]]:
        return queries.where(selection, self.handlers.values(), probing=probing)

    def select(self, db: Reader, selection: Selection) -> list[int]:
        condition, values = self.where(selection)
        if selection.ids is not None:
            values["numbers"] = as_json(queries.latest(db, queries.resolve(db, selection.ids)))
            condition += f" AND {AMONG_NAMED}"
        rows = db.execute(
            f"SELECT number FROM job WHERE {condition} AND +replaced_by IS NULL ORDER BY 1", values
        )
        return [number for (number,) in rows]

    def view(self, db: Reader, numbers: Sequence[int]) -> list[Job]:
        by_type: dict[str, dict[int, Job]] = {}
        jobs = queries.load(db, numbers)
        tags = self._tags_of_pausable(db, numbers) if self.pauses else {}
        holding = cache(self.paused) if self.pauses else self.paused
        for number, job in jobs.items():
            by_type.setdefault(job.type, {})[number] = job
            if job.state is State.RUNNING:
                job.progress = run.context.progress if (run := self.runs.get(number)) else None
            elif job.state not in TERMINAL and job.type not in self.handlers:
                job.paused = _unknown_type(job.type)
            elif job.state not in TERMINAL and number in tags:
                job.paused = next(
                    (pause.reason for pause in holding(job.queue, job.batch, tags[number])), None
                )
            if job.state is State.PENDING and not job.paused and (trouble := self.trouble.get(job.queue)):
                job.progress = Progress(None, trouble, trouble=True)
        for kind, group in by_type.items():
            if handler := self.handlers.get(kind):
                _describe(handler, db, group)
        return [jobs[number] for number in numbers if number in jobs]

    def view_page(self, db: Reader, numbers: Sequence[int]) -> list[Job]:
        page = []
        for job, filled in self._view_gradually(db, numbers):
            page.append(job)
            if filled > PAGE_BYTES:
                break
        return page

    def view_reply(self, db: Reader, numbers: Sequence[int]) -> Iterator[Job]:
        """All of the jobs or an error, as a client would take a short list for the end of its listing."""
        for job, filled in self._view_gradually(db, numbers):
            check_reply_size(filled)
            yield job

    def _view_gradually(self, db: Reader, numbers: Sequence[int]) -> Iterator[tuple[Job, int]]:
        """Each job, and the bytes so far. Only reading a job shows its size, so large ones are read few at a time."""
        start, count, filled = 0, _FEW_JOBS, 0
        while step := numbers[start : start + count]:
            before = filled
            for job in self.view(db, step):
                filled += len(msgspec.msgpack.encode(job))
                yield job, filled
            start += count
            count = _MANY_JOBS if (filled - before) / count < PAGE_BYTES / _MANY_JOBS else _FEW_JOBS

    def running(self, batch: str) -> bool:
        return any(run.lane.batch == batch for run in self.runs.values())

    async def changed(self) -> None:
        await self.notifier.activity.wait()

    async def ended(self, numbers: Collection[int], *, until_paused: bool = False) -> None:
        """Wait until the jobs have ended or, if asked, until all that have not are paused."""
        # A commit can be readable a moment before it is announced, and subscribers must hear of it first.
        still_open = f"SELECT json_group_array(number) FROM job WHERE {AMONG} AND coalesce(ended > ?, 1)"
        (found,) = next(self._db.execute(still_open, (as_json(numbers), self.notifier.revision)))
        remaining = set(msgspec.json.decode(found))
        with self.notifier.watching(remaining) as all_ended:
            while remaining and until_paused and not self._all_paused(remaining):
                await self.notifier.committed.wait()
            if remaining and not until_paused:
                await all_ended.wait()

    def _all_paused(self, numbers: Collection[int]) -> bool:
        # One job that can go on settles it, and the first is nearly always that one.
        return all(job.paused for number in numbers for job in self.view(self._db, [number]))

    def _tags_of_pausable(self, db: Reader, numbers: Sequence[int]) -> dict[int, str]:
        query = f"SELECT number, tag FROM job NOT INDEXED WHERE {AMONG} AND NOT underway"
        return dict(db.execute(query, (as_json(numbers),)))


def _unknown_type(name: str) -> Problem:
    advice = "`paintonce plugins` shows what is broken. Mend it, then run `paintonce daemon stop`."
    return Problem("JOB_UNKNOWN_TYPE", f"No working plugin handles {name}, so the job waits.", advice)


def check_reply_size(size: int) -> None:
    if size > MAX_REPLY_BYTES:
        raise BadInput(
            f"These jobs come to over {MAX_REPLY_BYTES >> 20} MiB, the limit for one reply.",
            "Put fewer jobs in each call.",
            code="REPLY_TOO_LARGE",
        )


def _describe(handler: Handler[Any, Any], db: Reader, jobs: Mapping[int, Job]) -> None:
    try:
        handler.describe(db, jobs)
    except (apsw.CorruptError, StorageError):
        raise
    except Exception:
        # Every listing and subscription that holds one of its jobs would fail with it.
        log.exception("handler_threw", type=handler.name)

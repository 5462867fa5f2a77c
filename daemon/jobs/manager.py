"""The JobManager. Every change is made in a transaction, and acted on or announced only after its commit."""

import asyncio
import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec
import structlog

from paintonce.daemon.config import Config, DaemonSettings
from paintonce.daemon.database import Database
from paintonce.daemon.jobs import interruptions, queries, states
from paintonce.daemon.jobs import pauses as pause_table
from paintonce.daemon.jobs.attempt import (
    MAX_PAYLOAD_BYTES,
    Completed,
    Failed,
    Outcome,
    Policy,
    Postponed,
    Retry,
    threw,
)
from paintonce.daemon.jobs.context import Context
from paintonce.daemon.jobs.dispatch import LANE, Dispatcher, Lane
from paintonce.daemon.jobs.hooks import HookRunner
from paintonce.daemon.jobs.notifier import pulse
from paintonce.daemon.jobs.queries import AMONG, IN_LIST
from paintonce.daemon.jobs.reader import JobReader
from paintonce.daemon.jobs.run import Run
from paintonce.daemon.jobs.scheduler import Scheduler
from paintonce.plugins import (
    BadInput,
    Capacity,
    Files,
    Handler,
    Options,
    Pause,
    Problem,
    Reader,
    State,
    StorageError,
    Transaction,
    as_json,
    job_id,
)

CANCELLED = Problem("JOB_CANCELLED", "The job was cancelled.")
_MAX_LABEL_BYTES = 64 << 10
_encode_input = msgspec.msgpack.Encoder(order="deterministic").encode

log = structlog.get_logger()


class JobManager(JobReader):
    def __init__(self, db: Database, config: Config, handlers: Mapping[str, Handler[Any, Any]]) -> None:
        super().__init__(db, handlers)
        self.hooks = HookRunner()
        self._config = config
        self._dispatcher = Dispatcher(db, self._limit, self._capacity)
        self._retry: asyncio.TimerHandle | None = None
        self._scheduler = Scheduler(db, self._ready)
        self._dispatching = False
        self._changed: set[int] = set()
        self._released: set[int] = set()  # running jobs that are not to snooze
        self._ended: list[int] = []
        self._published_pauses = set(self.pauses)
        db.before_commit = self._before_commit
        db.after_rollback = self._load_pauses

    def start(self) -> None:
        self._dispatching = True
        for (number,) in self._db.execute("SELECT number FROM job WHERE hooks_due"):
            self._run_hooks(number)
        self._scheduler.start()

    def wake(self) -> None:
        """Look again for jobs to start."""
        self._db.write(lambda tx: None, patient=True)

    async def stop(self) -> None:
        """Interrupt every job, leaving it resumable, and wait for the steps that they shield."""
        self._dispatching = False
        await self._flush(interruptions.daemon_stops)  # claims already made are launched by now
        for run in self.runs.values():
            run.stop()
        if self.runs:
            await asyncio.wait([run.task for run in self.runs.values()])
        await self._flush()
        await self.hooks.close()

    async def _flush(self, change: Callable[[Transaction], None] = lambda tx: None) -> None:
        # What a full disk keeps out is left to recovery, as after a crash.
        with suppress(StorageError):
            await self._db.write(change)

    # Changes

    def add(
        self,
        tx: Transaction,
        type: str,
        inputs: Sequence[Any],
        options: Options,
        *,
        client: str = "",
        batch: str = "",
        subqueue: str = "",
        underway: bool = False,
    ) -> range:
        handler = self.handlers[type]
        payloads = [encode_input(value) for value in inputs]
        labels = queries.labels(options.metadata)
        if labels and len(labels) > _MAX_LABEL_BYTES:
            raise BadInput(
                "The metadata is over 64 KiB.", "Keep only an id there.", code="JOB_PAYLOAD_TOO_LARGE"
            )
        queues = [options.queue or handler.queue(value) for value in inputs]
        now, start_at = time.time(), options.start_at
        delayed = start_at is not None and start_at > now
        shared = (type, "delayed" if delayed else "pending", now, options.priority, batch, client, start_at, underway,
                  options.attempts, options.timeout, labels, subqueue)  # fmt: skip
        keys = [options.key] + [None] * (len(inputs) - 1)
        tx.executemany(
            """INSERT INTO job (key, queue, input, type, state, created_at, priority, batch, client, start_at,
                underway, max_attempts, timeout, labels, subqueue)
                VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)""",
            [own + shared for own in zip(keys, queues, payloads, strict=True)],
        )
        (last,) = next(tx.execute("SELECT last_insert_rowid()"))
        numbers = range(last + 1 - len(inputs), last + 1)
        if delayed and start_at:
            tx.after_commit(partial(self._scheduler.schedule, start_at))
        for queue in set(queues):
            self._dispatcher.offer(Lane(queue, subqueue, type, underway, batch))
        self._changed.update(numbers)
        return numbers

    def replace(
        self, tx: Transaction, old: int, input: Any, *, underway: bool, batch: str | None = None
    ) -> int:
        job = queries.load(tx, [old])[old]
        if not job.finished or job.replaced_by:
            raise ValueError(f"job {job.id} cannot be replaced")
        [(subqueue,)] = tx.execute("UPDATE job SET key = NULL WHERE number = ? RETURNING subqueue", (old,))
        options = Options(queue=job.queue, priority=job.priority, key=job.key, metadata=job.metadata)
        batch = job.batch if batch is None else batch
        (new,) = self.add(
            tx,
            job.type,
            [input],
            options,
            client=job.client,
            batch=batch,
            subqueue=subqueue,
            underway=underway,
        )
        tx.execute("UPDATE job SET replaced_by = ? WHERE number = ?", (new, old))
        return new

    def cancel(self, tx: Transaction, numbers: Sequence[int]) -> None:
        """A waiting job ends here. A running one is asked to stop, and its runner ends it."""
        rows = tx.execute(
            f"UPDATE job SET cancel_requested = 1 WHERE {AMONG} AND +ended IS NULL RETURNING number, state, type",
            (as_json(numbers),),
        )
        for number, state, kind in list(rows):
            if state == State.RUNNING:
                tx.after_commit(partial(self._interrupt, number))
                self._changed.add(number)
            else:
                self.end(tx, number, kind, State.CANCELLED, CANCELLED)

    def amend(self, tx: Transaction, number: int, input: Any) -> None:
        change = "UPDATE job SET input = ?, cancel_requested = 0 WHERE number = ? AND ended IS NULL"
        tx.execute(change, (encode_input(input), number))
        self._changed.add(number)

    def move(
        self,
        tx: Transaction,
        numbers: Sequence[int],
        batch: str | None = None,
        *,
        subqueue: str | None = None,
    ) -> None:
        wanted = "(coalesce(?1, batch), coalesce(?2, subqueue))"
        moved = f"""UPDATE job SET (batch, subqueue) = {wanted}
            WHERE (batch, subqueue) != {wanted} AND {AMONG} RETURNING number, {LANE}"""
        for number, *lane in list(tx.execute(moved, (batch, subqueue, as_json(numbers)))):
            self._ready(number, Lane(*lane))

    def snooze(self, tx: Transaction, numbers: Sequence[int], seconds: float) -> None:
        for number, job in self.rows(tx, numbers).items():
            if job.state is State.PENDING:
                self.requeue(tx, number, seconds, None, refund=False)

    def release(self, tx: Transaction, numbers: Sequence[int]) -> None:
        for number, job in self.rows(tx, numbers).items():
            if job.state is State.RUNNING:
                self._released.add(number)
            elif not job.finished:
                self.requeue(tx, number, 0, None, refund=False)

    def delete(self, tx: Transaction, files: Files, numbers: Sequence[int], batch: str | None = None) -> None:
        """Delete ended jobs, with the jobs that they replaced."""
        current = f"SELECT type, json_group_array(number) FROM job WHERE {AMONG} AND +replaced_by IS NULL GROUP BY 1"
        for kind, listed in list(tx.execute(current, (as_json(numbers),))):
            going = msgspec.json.decode(listed)
            if handler := self.handlers.get(kind):
                going = handler.forget(tx, going, batch)
            while going:
                self.notifier.removing(tx, going)
                tx.execute(f"DELETE FROM job WHERE {AMONG}", (as_json(going),))
                files.release(tx, "job", map(job_id, going))
                earlier = f"SELECT number FROM job WHERE replaced_by {IN_LIST}"
                going = [number for (number,) in tx.execute(earlier, (as_json(going),))]

    def set_underway(self, tx: Transaction, number: int, underway: bool) -> None:
        tx.execute("UPDATE job SET underway = ? WHERE number = ? AND ended IS NULL", (underway, number))
        self._changed.add(number)

    def announce(self, tx: Transaction, number: int) -> None:
        self._changed.add(number)

    def end(
        self,
        tx: Transaction,
        number: int,
        kind: str,
        state: State,
        problem: Problem | None,
        output: bytes | None = None,
    ) -> None:
        handler = self.handlers.get(kind)
        underway = False
        if problem is not None:
            (underway,) = next(tx.execute("SELECT underway FROM job WHERE number = ?", (number,)))
        try:
            # Without its plugin, nobody can say that a job has no hooks.
            hooks = handler is None or bool(handler.wants_hooks(state, bool(underway), problem))
        except Exception:
            log.exception("handler_threw", type=kind)
            hooks = True
        states.end(tx, number, state, self.notifier.next_revision, output, problem, hooks)
        self._changed.add(number)
        tx.after_commit(partial(self._ended.append, number))
        if hooks:
            tx.after_commit(partial(self._run_hooks, number))

    def requeue(
        self, tx: Transaction, number: int, delay: float, problem: Problem | None, *, refund: bool
    ) -> None:
        if delay > 0:
            self._scheduler.follow_clock(tx)
        states.requeue(tx, number, delay, problem, refund=refund)
        lane = next(tx.execute(f"SELECT {LANE} FROM job WHERE number = ?", (number,)))
        self._ready(number, Lane(*lane))
        tx.after_commit(partial(pulse, self.notifier.activity))
        if delay > 0:
            tx.after_commit(partial(self._scheduler.schedule, time.time() + delay))

    def set_tag(self, tx: Transaction, number: int, tag: str) -> None:
        tx.execute("UPDATE job SET tag = ? WHERE number = ? AND state = 'running'", (tag, number))

    def pause(self, tx: Transaction, pause: Pause) -> None:
        pause_table.add(tx, pause)
        others = [each for each in self.pauses if pause_table.key(each) != pause_table.key(pause)]
        if len(others) == len(self.pauses):
            log.info("paused", queue=pause.queue, batch=pause.batch, code=pause.reason.code)
        # In force at once, so that no job starts in this very transaction.
        self.pauses = [pause, *others]

    def resume(self, tx: Transaction, pauses: Iterable[Pause]) -> None:
        pause_table.remove(tx, pauses)
        tx.after_commit(partial(self._load_pauses, self._db))
        tx.after_commit(self.wake)

    def begin_outage(self, tx: Transaction, queue: str, reason: Problem, at: float) -> None:
        interruptions.begin(tx, "outage", queue, "", reason, at)
        tx.after_commit(partial(log.warning, "outage_began", queue=queue, cause=reason.message))

    def end_outage(self, tx: Transaction, queue: str, at: float) -> None:
        interruptions.end(tx, "outage", queue, "", None, at)

    def _load_pauses(self, db: Reader) -> None:
        self.pauses = pause_table.load(db)

    # Running

    def _ready(self, number: int, lane: Lane) -> None:
        self._dispatcher.offer(lane)
        self._changed.add(number)

    def _limit(self, lane: Lane) -> int:
        handler = self.handlers.get(lane.type)
        if not handler or (not lane.underway and self.paused(lane.queue, lane.batch, lane.tag)):
            return 0
        try:
            configured = self._config.get(DaemonSettings).jobs.queues.get(lane.queue)
            return configured or int(handler.concurrency(lane.queue))
        except Exception:
            log.exception("handler_threw", type=lane.type)
            return 0

    def _capacity(self, lane: Lane, subqueue: str | None) -> Capacity:
        try:
            jobs, retry_in, trouble = self.handlers[lane.type].capacity(lane.queue, subqueue)
            return Capacity(int(jobs), float(retry_in), str(trouble))
        except Exception:
            log.exception("handler_threw", type=lane.type)
            return Capacity(0)

    def _wake_in(self, seconds: float) -> None:
        if self._retry:
            self._retry.cancel()
        if seconds < math.inf:
            # uvloop rounds to the millisecond, and a timer that fires early would spin.
            self._retry = asyncio.get_running_loop().call_later(max(seconds, 0.001), self.wake)

    def _before_commit(self, tx: Transaction) -> None:
        # Claims ride in the transaction that made room or work for them, and cost no fsync of their own.
        if self._dispatching:
            most = self._config.get(DaemonSettings).jobs.max_concurrency
            if picked := self._dispatcher.pick(tx, most):
                numbers = [row[2] for _, row in picked]
                states.start(tx, numbers)
                self._changed.update(numbers)
                tx.after_commit(partial(self._launch, picked))
            self.trouble = self._dispatcher.trouble
            self._wake_in(self._dispatcher.retry_in)
        tx.after_commit(self._publish)

    def _publish(self) -> None:
        changed, self._changed = self._changed, set()
        before, self._published_pauses = self._published_pauses, set(self.pauses)
        self.notifier.publish(changed, self._ended, before ^ self._published_pauses)
        self._ended.clear()

    def _launch(self, picked: list[tuple[Lane, Any]]) -> None:
        for lane, (_, _, number, attempt, attempts, timeout, metadata, payload) in picked:
            handler = self.handlers[lane.type]
            context = Context(handler, number, attempt + 1, payload, metadata, self.notifier.progressed)
            policy = Policy(handler.retry, attempts or handler.retry.attempts, timeout or handler.timeout)
            self.runs[number] = Run(context, lane, policy, self._report)
            self._dispatcher.running[lane.queue].add(number)
        if len(picked) == Dispatcher.MOST_PER_COMMIT:
            self.wake()

    def _interrupt(self, number: int) -> None:
        if run := self.runs.get(number):
            run.stop()

    def _report(self, run: Run, outcome: Outcome) -> None:
        saved = self._db.write(partial(self._record, run, outcome), patient=True)
        if not isinstance(outcome, Completed) or run.context.finishers:
            saved.add_done_callback(partial(self._rescue, run))

    def _rescue(self, run: Run, saved: "asyncio.Future[None]") -> None:
        """A handler's own code threw inside the ending transaction. The job must still end."""
        if error := saved.exception():
            run.context.log.error("handler_threw", exc_info=error)
            run.context.finishers = ()
            self._db.write(partial(self._record, run, Failed(threw(error))), patient=True)

    def _record(self, run: Run, outcome: Outcome, tx: Transaction) -> None:
        context, number, kind = run.context, run.context.number, run.lane.type
        context.closed = True
        self._dispatcher.running[run.lane.queue].discard(number)
        tx.after_commit(partial(self.runs.pop, number, None))
        released = number in self._released
        if released:
            tx.after_commit(partial(self._released.discard, number))
        match outcome:
            case Completed(output):
                self.end(tx, number, kind, State.COMPLETED, None, output)
            case _ if next(tx.execute("SELECT cancel_requested FROM job WHERE number = ?", (number,)))[0]:
                self.end(tx, number, kind, State.CANCELLED, CANCELLED)
            case Failed(problem):
                context.log.warning("job_failed", code=problem.code)
                self.end(tx, number, kind, State.FAILED, problem)
            case Retry(problem, delay):
                states.note_attempt(tx, number, "failed", problem)
                self.requeue(tx, number, delay, problem, refund=False)
                return
            case Postponed(delay, reason, interrupted):
                if interrupted:
                    states.note_attempt(tx, number, "interrupted by a stop", None)
                waiting = Problem("JOB_WAITING", reason) if reason else None
                self.requeue(tx, number, 0 if released else delay, waiting, refund=True)
                return
        for finisher in context.finishers:
            finisher(tx)

    def _run_hooks(self, number: int) -> None:
        kind, attempt, payload, metadata = next(
            self._db.execute("SELECT type, attempt, input, metadata FROM job WHERE number = ?", (number,))
        )
        if self._dispatching and (handler := self.handlers.get(kind)):
            context = Context(handler, number, attempt, payload, metadata, self.notifier.progressed)
            self.hooks.start(context, self.view(self._db, [number])[0])


def encode_input(value: Any) -> bytes:
    payload = _encode_input(value)
    if len(payload) > MAX_PAYLOAD_BYTES:
        raise BadInput(
            "A job's input is over 1 MiB.", "Pass the path of a file.", code="JOB_PAYLOAD_TOO_LARGE"
        )
    return payload

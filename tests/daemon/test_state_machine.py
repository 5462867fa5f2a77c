"""Random histories of one data folder, checked against a model of what was promised."""

import asyncio
import shutil
import tempfile
from collections import Counter
from pathlib import Path

from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from paintonce import NotFound
from paintonce.ipc.jobs import PAUSE, RESUME, TERMINAL, Enqueue, Scope
from paintonce.ipc.paths import Paths
from paintonce.plugins import Caller, Fail, Handler, RetryPolicy, Selection, Snooze, hookimpl, job_id
from tests.daemon.harness import Engine

API_VERSION = 1
LIMITS, CAP = {"a": 1, "b": 3}, 3
CALLER = Caller("model", {})
queues, picks = st.sampled_from(sorted(LIMITS)), st.integers(0, 20)


class Puppet(Handler[str, str]):
    """Stores its input as a file, then waits to be told how to end."""

    name = "puppet"
    input = output = str
    retry = RetryPolicy(attempts=2, first_delay=0)

    def __init__(self, host):
        super().__init__(host)
        self.waiting = {}
        self.most = Counter()
        self._inside = Counter()

    def queue(self, input):
        return input[0]

    def concurrency(self, queue):
        return LIMITS[queue]

    async def execute(self, context):
        places = Counter([context.input[0], "all"])
        self._inside += places
        self.most |= self._inside
        try:
            file = await context.files.put(context.input.encode(), "txt")
            self.waiting[context.id] = asyncio.get_running_loop().create_future()
            if error := await self.waiting[context.id]:
                raise error
        finally:
            self.waiting.pop(context.id, None)
            self._inside -= places
        context.on_finish(lambda tx: context.files.refer(tx, file, "job", context.id, "result"))
        return file.name


@hookimpl
def register_handlers(register):
    register(Puppet)


@seed(20270102)
class Machine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.paths = Paths.find(Path(tempfile.mkdtemp()))
        self.paths.config.write_text(f"[jobs]\nmax_concurrency = {CAP}")
        self.acknowledged = set()
        self.ended = {}
        self.cancelled = set()
        self.paused = set()
        self.keys = {}
        self._start()

    def _start(self):
        self.engine = Engine(self.paths, [__name__])
        self.host = self.engine.host
        self.puppet = self.host.jobs.handlers["puppet"]

    def _jobs(self):
        numbers = [number for (number,) in self.host.db.execute("SELECT number FROM job")]
        return {job.id: job for job in self.host.jobs.view(self.host.db, numbers)}

    def _enqueue(self, queue, content, **options):
        return self.host.calls.enqueue(
            Enqueue(type="puppet", inputs=[f"{queue}{content}"], **options), CALLER
        )

    def _run_hooks(self):
        """Run until every job that can start is waiting for its cue."""

        async def settle():
            while True:
                await self.host.db.write(lambda tx: None)
                waiting = {id for id, cue in self.puppet.waiting.items() if not cue.done()}
                if waiting == {*map(job_id, self.host.jobs.runs)} and not self.host.db._busy:
                    return

        self.engine.run(settle())

    @rule(queue=queues, content=st.integers(0, 3), priority=st.integers(0, 1), keyed=st.booleans())
    def enqueue(self, queue, content, priority, keyed):
        key = f"{queue}{content}" if keyed else None
        (job,) = self.engine.run(self._enqueue(queue, content, priority=priority, key=key))
        self.acknowledged.add(job.id)
        assert not key or self.keys.setdefault(key, job.id) == job.id

    @rule()
    def claim(self):
        self._run_hooks()
        jobs = self._jobs().values()
        running = Counter(job.queue for job in jobs if job.state == "running")
        for job in jobs:
            if job.state == "pending" and job.queue not in self.paused:
                assert running[job.queue] == LIMITS[job.queue] or running.total() == CAP, (
                    "a place stays empty"
                )

    @precondition(lambda self: self.acknowledged)
    @rule(
        pick=picks,
        error=st.sampled_from([None, None, OSError(), Fail("NO", "No."), Snooze(0)]),
        saved=st.booleans(),
    )
    def finish(self, pick, error, saved):
        self._run_hooks()
        if cues := list(self.puppet.waiting.values()):
            cues[pick % len(cues)].set_result(error)
        if saved:
            self._run_hooks()

    @precondition(lambda self: self.acknowledged)
    @rule(pick=picks)
    def cancel(self, pick):
        id = self._pick(pick)
        self.engine.run(self.host.calls.cancel(Selection(ids=[id]), CALLER))
        self.cancelled.add(id)

    @precondition(lambda self: self.acknowledged)
    @rule(pick=picks)
    def remove(self, pick):
        for id in self.engine.run(self.host.calls.remove(Selection(ids=[self._pick(pick)]), CALLER)).ids:
            self.acknowledged.remove(id)
            self.ended.pop(id, None)
            self.keys = {key: owner for key, owner in self.keys.items() if owner != id}

    @rule(queue=queues)
    def pause_or_resume(self, queue):
        call = self.host.calls.methods()[RESUME if queue in self.paused else PAUSE]
        try:
            self.engine.run(call(Scope(name=queue), CALLER))
        except NotFound:
            return
        self.paused ^= {queue}

    @rule(queue=queues, turns=st.integers(0, 4))
    def crash(self, queue, turns):
        """In the middle of an enqueue, and of whatever else is going on."""

        async def begin():
            call = asyncio.ensure_future(self._enqueue(queue, 0))
            for _ in range(turns):
                await asyncio.sleep(0)
            if not call.cancel():
                self.acknowledged.add(call.result()[0].id)

        self.engine.run(begin())
        self.engine.crash()
        self._start()

    @rule()
    def restart(self):
        self.engine.run(self.host.jobs.stop())
        assert not any(job.state == "running" for job in self._jobs().values())
        self.engine.crash()
        self._start()

    @rule()
    def sweep(self):
        self.engine.run(self.host.files.sweep(grace=0))

    def _pick(self, pick):
        ids = [id for id in self._jobs() if id in self.acknowledged]
        return ids[pick % len(ids)]

    @invariant()
    def nothing_acknowledged_is_lost(self):
        jobs = self._jobs()
        assert self.acknowledged <= jobs.keys()
        assert all(jobs[id].finished or jobs[id].cancel_requested for id in self.cancelled & jobs.keys())
        assert {pause.queue for pause in self.host.jobs.pauses} == self.paused

    @invariant()
    def no_limit_is_exceeded(self):
        running = [job.queue for job in self._jobs().values() if job.state == "running"]
        for counts in (self.puppet.most, Counter(running, all=len(running))):
            assert counts <= Counter(LIMITS, all=CAP)

    @invariant()
    def no_ended_job_reopens(self):
        now = {id: (job.state, job.finished_at) for id, job in self._jobs().items() if job.state in TERMINAL}
        assert self.ended.items() <= now.items()
        self.ended = now

    @invariant()
    def no_referenced_file_is_swept(self):
        assert all(self.host.files.path(job.output).exists() for job in self._jobs().values() if job.output)

    def teardown(self):
        self.engine.crash()
        shutil.rmtree(self.paths.data)


TestMachine = Machine.TestCase
TestMachine.settings = settings(
    max_examples=25,
    stateful_step_count=50,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)

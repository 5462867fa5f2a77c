import asyncio
import time

import uvloop
from redis.asyncio import Redis
from saq import Worker
from saq.queue.redis import RedisQueue

from benchmarks.apps.work import INLINE, SETTINGS, AsyncPainter


class Queue(RedisQueue):
    async def sweep(self, lock):
        """It can take a job that was just dequeued for an orphan, and so pay twice with no crash at all."""
        return []


def connect():
    # Each free slot of a worker blocks on a connection of its own.
    redis = Redis(host="127.0.0.1", port=SETTINGS.port, max_connections=5000, socket_timeout=None)
    return Queue(redis, max_concurrent_ops=100)


async def noop(context):
    return time.time()


async def paint(context, prompt):
    job, painter = context["job"], context["painter"]
    if INLINE:
        return await painter.direct(prompt)
    if not job.meta:
        await job.update(meta={"task": await painter.submit(prompt)})
    return await painter.collect(prompt, *job.meta["task"])


async def take_up_interrupted_jobs(context):
    """The only worker knows that every active job is an orphan. saq's sweep would take 5 s over each."""
    context["painter"], queue = AsyncPainter(), context["worker"].queue
    active = await queue.redis.lrange(queue.namespace("active"), 0, -1)
    jobs = await queue.jobs(queue.job_key_from_id(id.decode()) for id in active)
    await asyncio.gather(*(job.retry("restarted") for job in jobs))


def work(ready):
    async def announce(context):
        ready()

    startup = [take_up_interrupted_jobs, announce]
    worker = Worker(
        connect(), [noop, paint], concurrency=SETTINGS.slots, startup=startup, timers={"abort": 60}
    )
    uvloop.run(worker.start())


class Producer:
    def __init__(self):
        self._run = uvloop.new_event_loop().run_until_complete
        self._queue = connect()

    def paint(self, prompts):
        self._all(self._queue.enqueue("paint", prompt=prompt, timeout=0, retries=100) for prompt in prompts)

    def enqueue(self):
        return self._run(self._queue.enqueue("noop"))

    def enqueue_many(self, count):
        # Concurrent calls share Redis's fsync.
        return self._all(self._queue.enqueue("noop") for _ in range(count))

    def ran_at(self, jobs):
        while self._run(self._queue.count("incomplete")):
            time.sleep(0.02)
        return [job.result for job in self._run(self._queue.jobs(job.key for job in jobs))]

    def queued(self):
        return self._run(self._queue.count("queued"))

    def _all(self, calls):
        async def gather():
            return await asyncio.gather(*calls)

        return self._run(gather())

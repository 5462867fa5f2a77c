import asyncio
import time

import sqlalchemy
import uvloop
from dbos import DBOS, DBOSClient

from benchmarks.apps.work import INLINE, SETTINGS, AsyncPainter

URL = f"postgresql+psycopg://bench@127.0.0.1:{SETTINGS.port}/postgres"
painter = None


@DBOS.workflow(name="noop")
def noop():
    return time.time()


@DBOS.step()
async def submit(prompt):
    return await painter.submit(prompt)


# One step for all the polls: they are safe to repeat, so a checkpoint for each would be waste.
@DBOS.step()
async def collect(prompt, task, due):
    return await painter.collect(prompt, task, due)


@DBOS.step()
async def direct(prompt):
    return await painter.direct(prompt)


@DBOS.workflow(name="paint")
async def paint(prompt):
    return await (direct(prompt) if INLINE else collect(prompt, *await submit(prompt)))


def work(ready):
    async def serve():
        global painter
        painter = AsyncPainter()
        DBOS(config={"name": "bench", "system_database_url": URL, "log_level": "WARNING"})
        DBOS.launch()
        for name, slots in ("paint", SETTINGS.slots), ("noop", None):
            await DBOS.register_queue_async(name, worker_concurrency=slots, polling_interval_sec=0.05)
        ready()
        await asyncio.Event().wait()

    uvloop.run(serve())


class Producer:
    def __init__(self):
        self._engine = sqlalchemy.create_engine(URL)
        self._client = DBOSClient(system_database_engine=self._engine)

    def paint(self, prompts):
        self._in_one_transaction("paint", [(prompt,) for prompt in prompts])

    def enqueue(self):
        return self._client.enqueue({"workflow_name": "noop", "queue_name": "noop"})

    def enqueue_many(self, count):
        return self._in_one_transaction("noop", [()] * count)

    def ran_at(self, jobs):
        while self._client.list_workflows(status=["ENQUEUED", "PENDING"], limit=1):
            time.sleep(0.02)
        ids = [job.workflow_id for job in jobs]
        return [job.output for job in self._client.list_workflows(workflow_ids=ids, load_input=False)]

    def queued(self):
        return len(self._client.list_workflows(status="ENQUEUED", load_input=False, load_output=False))

    def _in_one_transaction(self, name, arguments):
        options = {"workflow_name": name, "queue_name": name}
        with self._engine.begin() as connection:
            return [self._client.enqueue_in_transaction(connection, options, *each) for each in arguments]

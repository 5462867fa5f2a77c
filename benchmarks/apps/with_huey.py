import time

from huey import SqliteHuey

from benchmarks.apps.work import (
    FOLDER,
    INLINE,
    SETTINGS,
    direct_request,
    keep_and_deliver,
    keep_inline,
    link_in,
    poll_request,
    submit_request,
)

huey = SqliteHuey(filename=str(FOLDER / "huey.db"), journal_mode="wal", fsync=True, timeout=60)
http = None


@huey.task()
def noop():
    return time.time()


@huey.task(retries=3)
def direct(prompt):
    return keep_inline(prompt, http.post(**direct_request(prompt)).raise_for_status().content)


@huey.task(retries=3)
def submit(prompt):
    task = http.post(**submit_request(prompt)).raise_for_status().json()["output"]["task_id"]
    collect.schedule((prompt, task), delay=SETTINGS.poll_seconds)


# Ahead of new submits. It waits in the schedule, and so holds no thread.
@huey.task(retries=3, priority=1)
def collect(prompt, task):
    if link := link_in(http.get(**poll_request(task)).raise_for_status().json()):
        return keep_and_deliver(prompt, http.get(link).raise_for_status().content)
    collect.schedule((prompt, task), delay=SETTINGS.poll_seconds)
    return None


def work(ready):
    import httpx

    global http
    http = httpx.Client(timeout=60, limits=httpx.Limits(max_connections=None, max_keepalive_connections=None))
    workers = SETTINGS.slots if INLINE else 8  # a direct request holds its thread
    consumer = huey.create_consumer(workers=workers, periodic=False, initial_delay=0.01, max_delay=0.1)
    ready()
    consumer.run()


class Producer:
    def paint(self, prompts):
        (direct if INLINE else submit).map(prompts)

    def enqueue(self):
        return noop()

    def enqueue_many(self, count):
        # All that huey's own `map` does: it has no call that shares a transaction.
        return [noop() for _ in range(count)]

    def ran_at(self, jobs):
        # Newest first, so that one job is polled. Without `preserve`, each read would be a synced delete.
        return [job.get(blocking=True, backoff=1, preserve=True) for job in reversed(jobs)]

    def queued(self):
        return huey.pending_count()

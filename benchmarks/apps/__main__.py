"""`python -m benchmarks.apps SYSTEM COMMAND JSON_ARGUMENTS` acts as a user's program and prints JSON."""

import importlib
import json
import multiprocessing
import random
import sys
import time

app = importlib.import_module(f"benchmarks.apps.with_{sys.argv[1]}")


def work():
    app.work(ready=lambda: print("ready", flush=True))


def paint(prompts, gap):
    """Hand over all the prompts at once, or one every `gap` seconds."""
    producer = app.Producer()
    began, cpu = time.time(), time.process_time()
    for number, group in enumerate([[prompt] for prompt in prompts] if gap else [prompts]):
        time.sleep(max(0, began + number * gap - time.time()))
        producer.paint(group)
    return began, time.process_time() - cpu


def throughput(count):
    producer = app.Producer()
    began = time.time()
    times = producer.ran_at(producer.enqueue_many(count))
    assert len(times) == count and min(times) >= began
    return count / (time.time() - began)


def latencies(count):
    producer, gaps, delays = app.Producer(), random.Random(0), []
    for _ in range(count + 1):
        # Uneven, so that the jobs do not fall in step with a polling worker.
        time.sleep(gaps.uniform(0.05, 0.15))
        began = time.time()
        job = producer.enqueue()
        time.sleep(0.05)  # asking for the result must not compete with the start
        delays.append(producer.ran_at([job])[0] - began)
    return delays[1:]


def enqueue_rate(clients, batch, seconds):
    """Acknowledged jobs a second, and how many jobs that made."""
    context = multiprocessing.get_context("fork")
    with context.Manager() as manager, context.Pool(clients) as pool:
        shares = [(manager.Barrier(clients), batch, seconds)] * clients
        counts, starts, ends = zip(*pool.starmap(_enqueue_for, shares, 1), strict=True)
    return sum(counts) / (max(ends) - min(starts)), sum(counts) + clients


def _enqueue_for(barrier, batch, seconds):
    producer, count = app.Producer(), 0
    producer.enqueue()  # connects
    barrier.wait(60)
    began = time.time()
    while time.time() < began + seconds:
        producer.enqueue_many(batch) if batch > 1 else producer.enqueue()
        count += batch
    return count, began, time.time()


def queued():
    return app.Producer().queued()


print(json.dumps(globals()[sys.argv[2]](*json.loads(sys.argv[3]))))

"""What happens with many tasks, a long past and large batches."""

import os
from contextlib import closing

import apsw

from benchmarks import usage
from benchmarks.report import Figure
from benchmarks.rows import Row, milliseconds, prompt_file, prompts, scaled
from benchmarks.rows.paintings import audit, watch
from benchmarks.systems import running
from benchmarks.vendor import Terms, selling
from paintonce.testing import until


def in_flight(name, scale):
    count = scaled(10_000, scale)
    with selling(Terms((3600, 3600), image_bytes=0)) as vendor, running(name, vendor, slots=count) as system:
        system.client.batch(
            prompt_file(system.folder, count), models=[system.model], out=system.out / "{prompt}.png"
        )
        until(lambda: vendor.requests()["submit"] >= count <= vendor.requests()["poll"], 300)
        yield Figure(f"{count:,} tasks in flight, peak MB", usage.peak_megabytes(system.pids()), "< 200")
        vendor.finish()
        watch(system, vendor, count)
        audit(system, vendor, count)
        yield Figure("and once all are ready together, peak MB", usage.peak_megabytes(system.pids()))


def multiply_past(database, copies):
    """Copy the ended jobs in SQL, which is far quicker than running as many."""
    with closing(apsw.Connection(str(database))) as db:
        db.execute("PRAGMA synchronous = OFF; PRAGMA cache_size = -200000")
        changed = {"number": "NULL", "key": "key || '-' || copy", "ended": "ended + copy * :revision"}
        columns = ", ".join(
            changed.get(column[1], column[1]) for column in db.execute("PRAGMA table_info(job)")
        )
        db.execute(
            "WITH RECURSIVE copies(copy) AS (SELECT 1 UNION ALL SELECT copy + 1 FROM copies LIMIT :copies - 1) "
            f"INSERT INTO job SELECT {columns} FROM copies CROSS JOIN job; UPDATE tally SET jobs = jobs * :copies",
            {"copies": copies, "revision": db.execute("SELECT max(ended) FROM job").get},
        )
        return db.execute("SELECT count(*) FROM job").get


def time_basics(system):
    def enqueue():
        system.client.enqueue("dummy.echo", {"message": ""})

    def start():
        system.kill()
        return milliseconds(lambda: (system.start(), system.client.status()))

    return {
        "start-up": [start() for _ in range(3)],
        "enqueue": [milliseconds(enqueue) for _ in range(50)],
        "`status`": [milliseconds(system.command, "status") for _ in range(5)],
        "`ls`": [milliseconds(system.command, "ls") for _ in range(5)],
    }


def past(name, scale):
    copies = scaled(1000, scale)
    with running(name) as few, running(name) as many:
        for system in few, many:
            jobs = [system.client.enqueue("dummy.echo", {"message": prompt}) for prompt in prompts(1000)]
            system.client.wait_many(job.id for job in jobs)
        many.kill()
        assert multiply_past(many.daemon.paths.database, copies) == copies * 1000
        os.sync()
        baselines = time_basics(few)
        for label, times in time_basics(many).items():
            baseline = "with 1,000", baselines[label]
            yield Figure(f"{label} with {copies * 1000:,} past jobs, ms", times, "<= 2x", baseline)


def time_batch(name, count):
    with selling(Terms()) as vendor, running(name, vendor) as system:
        client, rows = system.client, prompt_file(system.folder, count)
        client.pause("dashscope")
        times = {
            label: milliseconds(client.batch, rows, models=[system.model], out=system.out, dry_run=dry_run)
            / 1000
            for label, dry_run in [("planned", True), ("admitted", False)]
        }
        assert client.batch_status(rows.stem).paintings == count and not vendor.sales()
        return times


def batch(name, scale):
    count = scaled(10_000, scale)
    baselines = time_batch(name, count)
    for label, seconds in time_batch(name, 10 * count).items():
        yield Figure(
            f"{10 * count:,} rows {label}, s", seconds, "<= 11x", (f"{count:,} rows", baselines[label])
        )


ROWS = {"growth-tasks": Row(in_flight), "growth-past": Row(past), "growth-batch": Row(batch)}

"""The queue by itself, with jobs that do nothing."""

import subprocess
import sys
import time

from benchmarks import usage
from benchmarks.report import Figure
from benchmarks.rows import Row, milliseconds, scaled
from benchmarks.systems import running


def noop(name, scale):
    count = scaled(2000, scale)
    with running(name) as system:
        system.ask("throughput", 20)  # warms the worker up
        yield Figure(f"{count:,} no-op jobs end to end, jobs/s", system.ask("throughput", count), ">= 4x")


def enqueue(name, scale):
    with running(name) as system:
        system.run_no_jobs()
        acknowledged = 0
        for label, clients, batch, target in [
            ("1 client", 1, 1, ""),
            ("16 clients", 16, 1, ">= 2x"),
            ("batches of 1,000", 1, 1000, ">= 10x"),
        ]:
            rate, count = system.ask("enqueue_rate", clients, batch, scale)
            acknowledged += count
            yield Figure(f"acknowledged, {label}, jobs/s", rate, target, rivals=("huey",) if target else None)
        assert system.ask("queued") == acknowledged, "acknowledged jobs are not in the queue"


def idle(name, scale):
    seconds = max(1, 5 * scale)
    with running(name) as system:
        delays = system.ask("latencies", scaled(30, scale))
        yield Figure("enqueue to start, ms", [delay * 1000 for delay in delays], "< 1x")
        time.sleep(0.5)
        pids = system.pids()
        cpu, wakeups = usage.cpu_seconds(pids), usage.wakeups(pids)
        time.sleep(seconds)
        yield Figure("idle CPU, %", (usage.cpu_seconds(pids) - cpu) / seconds * 100)
        yield Figure("idle wake-ups a second", (usage.wakeups(pids) - wakeups) / seconds, "= 0")
        yield Figure("idle memory, MB", usage.megabytes(pids))


def status(name, scale):
    with running(name) as system:
        bare = [sys.executable, "-P", "-c", "import click, msgspec"]
        for _ in range(scaled(20, scale)):
            imports = milliseconds(subprocess.run, bare, env=system.daemon.environ, check=True)
            ours = milliseconds(system.command, "status")
            yield Figure("`paintonce status`, ms", ours, "<= 1.5x", ("`import click, msgspec`", imports))


ROWS = {
    "noop": Row(noop, repeat=3, peers=True),
    "enqueue": Row(enqueue, repeat=3, peers=True),
    "idle": Row(idle, peers=True),
    "status": Row(status),
}

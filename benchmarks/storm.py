"""Buy many paintings from misbehaving vendors while the daemon is stopped again and again, then audit them."""

import argparse
import signal
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

from benchmarks import storm_audit as audit
from benchmarks.storm_weather import Weather, prompt
from paintonce.ipc.errors import WaitTimeout
from paintonce.ipc.jobs import Job, State
from paintonce.testing import Daemon, until
from tests.simulators.dashscope import DashScopeSimulator
from tests.simulators.openai import OpenAISimulator

_IMAGE_BYTES = 20_000
_BACKLOG = 100  # a longer queue would leave its paintings until after the last stop
_STALL_SECONDS = 120
_SHARE_DURING_START = 0.1


@dataclass
class Report:
    counts: Counter[str] = field(default_factory=Counter)
    violations: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def add(self, violations: audit.Violations) -> None:
        for promise, where in violations:
            self.violations[promise].append(where)

    def __str__(self) -> str:
        lines = [f"{count:8}  {name}" for name, count in self.counts.items()]
        for promise, cases in self.violations.items():
            lines += [f"{len(cases):8}  VIOLATED: {promise}", *(f"{'':12}{case}" for case in cases[:3])]
        return "\n".join(lines)


class Storm:
    def __init__(self, daemon: Daemon, weathers: Sequence[Weather], stop: signal.Signals) -> None:
        self._daemon, self._client, self._weathers, self._stop = daemon, daemon.client, weathers, stop
        self._models = [daemon.use(weather.vendor) for weather in weathers]
        self._ids: list[str] = []
        self._stopped_at: list[float] = []
        self._inspected: set[Path] = set()
        self._resumed = 0
        self._report = Report()

    def run(self, paintings: int, stops: int, random: Random) -> Report:
        self._daemon.start()
        # A client waits out a restart only once it has been connected.
        self._client.status()
        moments = sorted(random.randint(1, paintings) for _ in range(stops))
        # The stop comes from another thread, so that it can also cut a client's call.
        with ThreadPoolExecutor(1) as stopper:
            for moment in moments:
                if random.random() > _SHARE_DURING_START:
                    until(lambda: self._unfinished(State.PENDING) < _BACKLOG, _STALL_SECONDS)
                restart = stopper.submit(self._restart, random.uniform(0, 0.3))
                self._paint_up_to(moment)
                restart.result()
        self._paint_up_to(paintings)
        self._drain()
        self._audit()
        return self._report

    def _paint_up_to(self, count: int) -> None:
        for number in range(len(self._ids), count):
            model, out = self._models[number % len(self._models)], self._daemon.out / f"{number}.png"
            self._ids.append(self._client.paint(prompt(number), model=model, out=out).id)

    def _restart(self, delay: float) -> None:
        time.sleep(delay)
        self._stopped_at.append(time.time())
        self._daemon.kill(self._stop)
        # Look before the next daemon can mend anything.
        new = set(self._daemon.out.glob("*")) - self._inspected
        self._report.add(audit.whole_pictures(new))
        self._inspected |= new
        self._daemon.start()

    def _unfinished(self, *states: State) -> int:
        status = self._client.status()
        # Chance can bring enough lost replies in a row to pause a provider. A user would resume it.
        for pause in status.pauses:
            if pause.reason.code == "REPEATED_UNCONFIRMED":
                self._resumed += len(self._client.resume(pause.queue))
        return sum(queue.get(state, 0) for queue in status.queues.values() for state in states)

    def _drain(self) -> None:
        """Return when every job has ended, or when it is plain that some never will."""
        deadline = time.monotonic() + _STALL_SECONDS
        while self._unfinished(State.PENDING, State.DELAYED, State.RUNNING) and time.monotonic() < deadline:
            with suppress(WaitTimeout):
                self._client.wait_many(self._ids, 2)

    def _audit(self) -> None:
        daemon, report = self._daemon, self._report
        jobs, spent = self._client.jobs(limit=None), self._client.spend()
        daemon.kill(signal.SIGTERM)
        kills = self._stopped_at if self._stop is signal.SIGKILL else []
        for weather in self._weathers:
            own = [job for job in jobs if job.queue == weather.vendor.transport]
            report.add(audit.paintings(weather, own, kills))
        report.add(audit.jobs_are_those_asked_for(jobs, self._ids))
        report.add(audit.spending(jobs, spent))
        report.add(audit.folders(jobs, daemon.out, daemon.paths.files))
        report.add(audit.database(daemon.paths.database))
        self._count(jobs)

    def _count(self, jobs: Sequence[Job]) -> None:
        unanswered = set().union(*(weather.unanswered for weather in self._weathers))
        maybes = [job.prompt in unanswered for job in jobs if job.billed == "maybe"]
        faults = sum((weather.faults for weather in self._weathers), Counter[str]())
        self._report.counts.update(
            {
                "paintings": len(jobs),
                "stops": len(self._stopped_at),
                "charges": sum(weather.vendor.charges for weather in self._weathers),
                "delivered": sum(job.state is State.COMPLETED for job in jobs),
                "maybe, after a vendor's fault": maybes.count(True),
                "maybe, after a stop": maybes.count(False),
                "pauses resumed": self._resumed,
                **{f"fault: {name}": count for name, count in sorted(faults.items())},
            }
        )


def storm(folder: Path, paintings: int, stops: int, seed: int, stop: signal.Signals) -> Report:
    with (
        DashScopeSimulator(image_bytes=_IMAGE_BYTES) as task_vendor,
        OpenAISimulator(image_bytes=_IMAGE_BYTES) as direct_vendor,
        Daemon(folder) as daemon,
    ):
        weathers = [Weather(vendor, seed) for vendor in (task_vendor, direct_vendor)]
        return Storm(daemon, weathers, stop).run(paintings, stops, Random(seed))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--paintings", type=int, default=10_000)
    parser.add_argument("--stops", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1, help="fixes the moments and the sequence of faults")
    parser.add_argument("--signal", choices=["SIGKILL", "SIGTERM"], help="default: one storm of each")
    options = parser.parse_args()
    violations = 0
    for name in [options.signal] if options.signal else ["SIGKILL", "SIGTERM"]:
        print(f"{name}, seed {options.seed}", flush=True)
        began = time.monotonic()
        with tempfile.TemporaryDirectory(prefix="paintonce-storm-") as folder:
            report = storm(Path(folder), options.paintings, options.stops, options.seed, signal.Signals[name])
        found = sum(map(len, report.violations.values()))
        print(f"{report}\n{found:8}  violations, in {time.monotonic() - began:.0f} s\n", flush=True)
        violations += found
    return 1 if violations else 0


if __name__ == "__main__":
    raise SystemExit(main())

"""Buy many paintings from misbehaving vendors while the daemon is stopped again and again, then audit them."""

import argparse
import math
import signal
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from random import Random

from benchmarks import storm_audit as audit
from benchmarks import storm_economy
from benchmarks.storm_audit import Report
from benchmarks.storm_cases import Case, gather
from benchmarks.storm_shop import NAME as SHOP
from benchmarks.storm_shop import Shopkeeper
from benchmarks.storm_stops import Stopper
from benchmarks.storm_user import User
from benchmarks.storm_weather import Weather, prompt
from paintonce.ipc.jobs import State
from paintonce.testing import Daemon, until
from tests.simulators.dashscope import DashScopeSimulator
from tests.simulators.fal import FalSimulator
from tests.simulators.openai import OpenAISimulator

_IMAGE_BYTES = 20_000
_BACKLOG = 100  # a longer queue would leave its paintings until after the last stop
_STALL_SECONDS = 120
_SHARE_DURING_START = 0.1
_COLLECTORS = "painting.collect"  # their queue; one may rightly stay open for days
_PAUSES_BY_CHANCE = ("REPEATED_UNCONFIRMED", "REPEATED_FAILED_SAVES")


class Storm:
    def __init__(
        self,
        daemon: Daemon,
        weathers: Sequence[Weather],
        user: User,
        shopkeeper: Shopkeeper,
        stop: signal.Signals,
    ) -> None:
        self._daemon, self._client, self._weathers = daemon, daemon.client, weathers
        self._user, self._shopkeeper = user, shopkeeper
        self._models = [daemon.use(weather.vendor) for weather in weathers]
        self._ids: list[str] = []
        self._resumed = 0
        self._report = Report()
        self._stopper = Stopper(daemon, stop, self._report)

    def run(self, paintings: int, stops: int, random: Random, patience: float) -> Report:
        """`patience` is how many seconds the collectors get once every job has ended."""
        self._daemon.start()
        # A client waits out a restart only once it has been connected.
        self._client.status()
        moments = sorted(random.randint(1, paintings) for _ in range(stops))
        # The stop comes from another thread, so that it can also cut a client's call.
        with ThreadPoolExecutor(2) as stopper, closing(self._shopkeeper):
            shopkeeping = stopper.submit(self._shopkeeper.run)
            for moment in moments:
                if random.random() > _SHARE_DURING_START:
                    until(lambda: self._unfinished(State.PENDING) < _BACKLOG, _STALL_SECONDS)
                restart = stopper.submit(self._stopper.restart, random.uniform(0, 0.3))
                self._paint_up_to(moment)
                restart.result()
        shopkeeping.result()
        self._paint_up_to(paintings)
        self._user.finish()
        self._drain()
        self._collect(patience)
        audit.allow(patience, self._shopkeeper.is_settled)
        self._recover_cancelled()
        self._report.add(self._shopkeeper.audit())
        self._audit()
        return self._report

    def _paint_up_to(self, count: int) -> None:
        for number in range(len(self._ids), count):
            turn, out = number % len(self._models), self._daemon.out / f"{number}.png"
            job = self._client.paint(prompt(number), model=self._models[turn], out=out)
            self._ids.append(job.id)
            self._user.consider(job, self._weathers[turn])

    def _unfinished(self, *states: State) -> int:
        status = self._client.status()
        # Chance can bring enough lost replies or late links in a row to pause a provider. A user would resume it.
        for pause in status.pauses:
            if pause.reason.code in _PAUSES_BY_CHANCE:
                self._resumed += len(self._client.resume(pause.queue))
        queues = [counts for name, counts in status.queues.items() if name != _COLLECTORS]
        return sum(counts.get(state, 0) for counts in queues for state in states)

    def _cases(self) -> list[Case]:
        return gather(self._client, self._ids, self._weathers, self._user)

    def _drain(self) -> None:
        """Return when every job has ended, or when it is plain that some never will."""
        audit.allow(_STALL_SECONDS, lambda: not self._unfinished(State.PENDING, State.DELAYED, State.RUNNING))

    def _collect(self, patience: float) -> None:
        """With no word from the user, all that is owed must reach the store, and be delivered unless cancelled."""

        def settled(case: Case) -> bool:
            job = case.job
            return job.state is State.COMPLETED or (job.state is State.CANCELLED and bool(job.files))

        audit.allow(patience, lambda: all(settled(case) for case in self._cases() if case.owed))
        self._report.add(audit.results(self._cases(), self._daemon.paths.files))

    def _recover_cancelled(self) -> None:
        for case in self._cases():
            if case.job.state is State.CANCELLED and case.job.files:
                self._user.recover(case.job, "of what was collected after a cancel")
        self._drain()

    def _audit(self) -> None:
        daemon, report = self._daemon, self._report
        # A cancel call that is open now is not heard out.
        stops = [*self._stopper.stops, audit.Stop(time.time(), math.inf, killed=False)]
        # Collectors are still at work, so read again if the ledger moved meanwhile.
        spent = None
        while spent != (spent := self._client.spend(by=["provider"])):
            cases, jobs = self._cases(), [job for job in self._client.jobs(limit=None) if job.queue != SHOP]
        daemon.kill(signal.SIGTERM)
        report.add(audit.paintings(cases, stops))
        for weather in self._weathers:
            report.add(audit.unheard_submits(weather, jobs))
        report.add(audit.jobs_are_those_asked_for(jobs, cases))
        report.add(audit.spending(jobs, [row for row in spent if row.group["provider"] != SHOP]))
        report.add(audit.folders(jobs, daemon.out, daemon.paths.files))
        report.add(audit.database(daemon.paths.database))
        self._count(cases)

    def _count(self, cases: Sequence[Case]) -> None:
        maybes = [case.job.prompt in case.weather.unanswered for case in cases if case.job.billed == "maybe"]
        delivered = [case for case in cases if case.job.state is State.COMPLETED]
        faults = sum((weather.faults for weather in self._weathers), Counter[str]())
        self._report.counts.update(
            {
                "paintings": len(cases),
                "stops": len(self._stopper.stops),
                "charges": sum(len(case.charges) for case in cases),
                "called off at the vendor": sum(len(case.sales) - len(case.charges) for case in cases),
                "delivered": len(delivered),
                "delivered unasked after a failure": sum(
                    len(case.jobs) > 1 and not case.recovered for case in delivered
                ),
                "maybe, after a vendor's fault": maybes.count(True),
                "maybe, after a stop": maybes.count(False),
                "pauses resumed": self._resumed,
                **{f"user: {name}": count for name, count in sorted(self._user.deeds.items())},
                **{f"shop: {name}": count for name, count in sorted(self._shopkeeper.deeds.items())},
                **{f"fault: {name}": count for name, count in sorted(faults.items())},
            }
        )


def storm(folder: Path, paintings: int, stops: int, seed: int, stop: signal.Signals, late: float) -> Report:
    with (
        DashScopeSimulator(image_bytes=_IMAGE_BYTES) as task_vendor,
        OpenAISimulator(image_bytes=_IMAGE_BYTES) as direct_vendor,
        FalSimulator(image_bytes=_IMAGE_BYTES) as vendor_with_history,
        DashScopeSimulator(image_bytes=_IMAGE_BYTES) as shops_vendor,
        Daemon(folder) as daemon,
    ):
        weathers = [
            Weather(vendor, seed, late) for vendor in (task_vendor, direct_vendor, vendor_with_history)
        ]
        user = User(daemon.client, seed, late)
        shopkeeper = Shopkeeper(daemon, Weather(shops_vendor, seed, late), seed)
        # One painting can be late twice, in the queue and at its link, and the looks at it grow further apart.
        return Storm(daemon, weathers, user, shopkeeper, stop).run(
            paintings, stops, Random(seed), patience=15 + 4 * late
        )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--paintings", type=int, default=10_000)
    parser.add_argument("--stops", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1, help="fixes the moments and the sequence of faults")
    parser.add_argument(
        "--late", type=float, default=20, help="the most seconds that a task, link or list is late"
    )
    parser.add_argument("--signal", choices=["SIGKILL", "SIGTERM"], help="default: one storm of each")
    parser.add_argument("--economy", action="store_true", help="buy through OpenAI's and Gemini's batch APIs")
    options = parser.parse_args()
    run = storm_economy.storm if options.economy else storm
    violations = 0
    for name in [options.signal] if options.signal else ["SIGKILL", "SIGTERM"]:
        print(f"{name}, seed {options.seed}", flush=True)
        began = time.monotonic()
        with tempfile.TemporaryDirectory(prefix="paintonce-storm-") as folder:
            report = run(
                Path(folder),
                options.paintings,
                options.stops,
                options.seed,
                signal.Signals[name],
                options.late,
            )
        found = sum(map(len, report.violations.values()))
        print(f"{report}\n{found:8}  violations, in {time.monotonic() - began:.0f} s\n", flush=True)
        violations += found
    return 1 if violations else 0


if __name__ == "__main__":
    raise SystemExit(main())

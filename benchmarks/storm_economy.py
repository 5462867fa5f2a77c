"""The storm's economy mode: batches at OpenAI and Gemini, which lose replies, lag, fill up and expire."""

import signal
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random

from benchmarks import storm_audit as audit
from benchmarks import storm_economy_audit as economy_audit
from benchmarks.storm_stops import Stopper
from benchmarks.storm_weather import BatchWeather, draw, prompt
from paintonce.ipc.jobs import State
from paintonce.testing import Daemon, Hold
from tests.simulators.gemini_batches import GeminiBatchSimulator
from tests.simulators.openai_batches import OpenAIBatchSimulator

_IMAGE_BYTES = 20_000
_BACKLOG = 400  # a longer queue would leave its paintings until after the last stop
_TIMEOUT = 10  # the providers' setting, after which a creation that is not listed fails its jobs
_LONGEST_AIM = 2  # seconds
_STALL_SECONDS = 400  # two of the longest waits between looks at a batch
_PAUSES_BY_CHANCE = ("REPEATED_UNCONFIRMED", "REPEATED_NO_IMAGE")
_PERCENT_OF_BATCHES = {"cancel of a picture": 10, "cancel of a batch": 4, "rerun": 15}


class EconomyStorm:
    def __init__(
        self, daemon: Daemon, weathers: Sequence[BatchWeather], stop: signal.Signals, seed: int
    ) -> None:
        self._daemon, self._client, self._weathers = daemon, daemon.client, weathers
        self._models = [daemon.use(weather.vendor, timeout=_TIMEOUT) for weather in weathers]
        self._random, self._report = Random(seed), audit.Report()
        self._stopper = Stopper(daemon, stop, self._report)
        self._batches: list[list[dict[str, object]]] = []  # the rows of each
        self._cancelled: set[str] = set()  # prompts
        self._deeds: Counter[str] = Counter()

    def run(self, paintings: int, stops: int) -> audit.Report:
        self._daemon.start()
        # A client waits out a restart only once it has been connected.
        self._client.status()
        ends = sorted(self._random.randint(1, paintings) for _ in range(stops - 1))
        with ThreadPoolExecutor(1) as aside:
            for first, end in zip([0, *ends], [*ends, paintings], strict=True):
                audit.allow(_STALL_SECONDS, lambda: self._unfinished(State.PENDING) < _BACKLOG)
                weather = self._weathers[len(self._batches) % len(self._weathers)]
                restart = aside.submit(self._stop_during, self._aim(weather), self._random.uniform(0, 0.1))
                self._meddle()
                self._add_batch(range(first, end))
                restart.result()
        audit.allow(_STALL_SECONDS, self._is_settled)
        self._audit(paintings)
        return self._report

    def _aim(self, sending: BatchWeather) -> Hold:
        """Steps are brief, and stops at random would miss most. So one is held, unless its time passes first."""
        hold, step = Hold(0.05), self._random.choice(["other", "submit", "submit", "poll", "download"])
        for weather in self._weathers if step in ("poll", "download") else [sending]:
            weather.vendor.inject(step, hold)
        return hold

    def _stop_during(self, hold: Hold, delay: float) -> None:
        hold.reached.wait(_LONGEST_AIM)
        self._stopper.restart(delay)

    def _add_batch(self, numbers: range) -> None:
        if rows := [{"sku": number, "prompt": prompt(number)} for number in numbers]:
            name, model = f"batch{len(self._batches)}", self._models[len(self._batches) % len(self._models)]
            self._client.batch(
                rows, name=name, models=[model], out=self._daemon.out / "{sku}.png", economy=True
            )
            self._batches.append(rows)

    def _meddle(self) -> None:
        """A user perhaps cancels or reruns one of the latest batches."""
        if not self._batches or not (deed := draw(self._random, _PERCENT_OF_BATCHES)):
            return
        number = self._random.choice(range(len(self._batches))[-3:])
        name, rows = f"batch{number}", self._batches[number]
        if deed == "rerun":
            self._client.rerun(name, rows)
        elif deed == "cancel of a batch":
            self._cancelled |= {str(row["prompt"]) for row in rows}
            self._client.cancel_many(batch=name)
        else:
            job = self._random.choice(self._client.batch_results(name)[1]).job
            self._cancelled.add(str(job.prompt))
            self._client.cancel(job.id)
        self._deeds[deed] += 1

    def _unfinished(self, *states: State) -> int:
        status = self._client.status()
        for pause in status.pauses:
            if pause.reason.code in _PAUSES_BY_CHANCE:
                self._deeds["resume"] += len(self._client.resume(pause.batch or pause.queue))
        queues = [status.queues.get(weather.vendor.transport, {}) for weather in self._weathers]
        return sum(counts.get(state, 0) for counts in queues for state in states)

    def _is_settled(self) -> bool:
        """A job can have ended, by a cancel or a lagging list, while its batch is still to be read."""
        if self._unfinished(State.PENDING, State.DELAYED, State.RUNNING):
            return False
        if any(batch.open for weather in self._weathers for batch in list(weather.vendor.batches.values())):
            return False
        cases = economy_audit.gather(self._client.jobs(limit=None), self._weathers, self._cancelled)
        return not any(economy_audit.paintings(cases))

    def _audit(self, paintings: int) -> None:
        daemon, report = self._daemon, self._report
        jobs, spent = self._client.jobs(limit=None), self._client.spend(by=["provider"])
        daemon.kill(signal.SIGTERM)
        cases = economy_audit.gather(jobs, self._weathers, self._cancelled)
        report.add(economy_audit.one_job_each(jobs, paintings))
        report.add(economy_audit.paintings(cases))
        for weather in self._weathers:
            report.add(economy_audit.ledger(weather.vendor, spent))
        report.add(audit.spending(jobs, spent))
        report.add(audit.folders(jobs, daemon.out, daemon.paths.files))
        report.add(audit.database(daemon.paths.database))
        faults = sum((weather.faults for weather in self._weathers), Counter[str]())
        maybes = [bool(case.job.task_id) for case in cases if case.job.billed == "maybe"]
        report.counts.update(
            {
                "paintings": len(cases),
                "stops": len(self._stopper.stops),
                "submissions": sum(len(weather.vendor.batches) for weather in self._weathers),
                "charges": sum(len(case.sales) for case in cases),
                "charges that could be served": sum(bool(case.owed) for case in cases),
                "delivered": sum(case.job.state is State.COMPLETED for case in cases),
                "maybe, as the vendor gave no clear line": maybes.count(True),
                "maybe, as its creation never arrived": maybes.count(False),
                **{f"user: {name}": count for name, count in sorted(self._deeds.items())},
                **{f"fault: {name}": count for name, count in sorted(faults.items())},
            }
        )


def storm(
    folder: Path, paintings: int, stops: int, seed: int, stop: signal.Signals, late: float
) -> audit.Report:
    with (
        OpenAIBatchSimulator(image_bytes=_IMAGE_BYTES) as openai,
        GeminiBatchSimulator(image_bytes=_IMAGE_BYTES) as gemini,
        Daemon(folder) as daemon,
    ):
        weathers = [BatchWeather(vendor, seed, late) for vendor in (openai, gemini)]
        return EconomyStorm(daemon, weathers, stop, seed).run(paintings, stops)

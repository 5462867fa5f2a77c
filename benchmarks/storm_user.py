"""A user who cancels and recovers paintings at seeded moments, and the record of which ones."""

import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from random import Random

from benchmarks.storm_weather import Weather
from paintonce import Client
from paintonce.ipc.errors import WaitTimeout
from paintonce.ipc.jobs import Job
from paintonce.testing import until

_THREADS = 64
_PATIENCE = 120
_STAGES = {"no": "before the submit", "maybe": "during the submit", "yes": "after the submit"}


class User:
    def __init__(self, client: Client, seed: int, late: float) -> None:
        self.cancelled: set[str] = set()  # prompts
        self.recovered: set[str] = set()
        self._client, self._late = client, late
        self._random = Random(f"{seed} user")
        self._deeds: list[str] = []
        self._threads = ThreadPoolExecutor(_THREADS)
        self._acts: list[Future[None]] = []

    @property
    def deeds(self) -> Counter[str]:
        return Counter(self._deeds)

    def consider(self, job: Job, weather: Weather) -> None:
        """Perhaps do something to this new painting, a little later."""
        percent = {
            self._cancel: 6,
            self._cancel_then_recover: 3,
            self._recover_during_cancel: 6,
            self._recover_once_ended: 3,
        }
        (act,) = self._random.choices([*percent, None], [*percent.values(), 100 - sum(percent.values())])
        # On several scales, to meet a job in the queue, in its submit, polling, and waiting for a late link.
        delay = self._random.uniform(0, self._random.choice([0, 0.1, 1, 1, self._late / 2]))
        if act == self._recover_during_cancel:
            delay = 0
        if act:
            self._acts.append(self._threads.submit(_at, time.monotonic() + delay, lambda: act(job, weather)))

    def finish(self) -> None:
        """Wait for all that was planned, and raise any error that the daemon answered with."""
        self._threads.shutdown()
        for act in self._acts:
            act.result()

    def recover(self, job: Job, when: str) -> None:
        self.recovered.add(str(job.prompt))
        if self._client.recover([job.id]).ids:
            self._deeds.append(f"recovery {when}")

    def _cancel(self, job: Job, weather: Weather) -> None:
        self.cancelled.add(str(job.prompt))
        before = self._client.get(job.id)
        self._client.cancel(job.id)
        self._deeds.append(f"cancel {'after the end' if before.finished else _STAGES[str(before.billed)]}")

    def _cancel_then_recover(self, job: Job, weather: Weather) -> None:
        self._cancel(job, weather)
        self.recover(job, "after a cancel")

    def _recover_during_cancel(self, job: Job, weather: Weather) -> None:
        # Only a task can be called off at the vendor. Stops in quick succession can keep one from being found.
        deadline = time.monotonic() + self._late
        until(
            lambda: (now := self._client.get(job.id)).task_id or now.finished or time.monotonic() > deadline,
            _PATIENCE,
        )
        with ThreadPoolExecutor(1) as aside:
            cancel = aside.submit(self._cancel, job, weather)
            until(lambda: job.prompt in weather.cancel_calls or cancel.done(), _PATIENCE)
            self.recover(job, "after a cancel" if cancel.done() else "during a cancel")
            cancel.result()

    def _recover_once_ended(self, job: Job, weather: Weather) -> None:
        with suppress(WaitTimeout):
            ended = self._client.wait(job.id, self._late, until_paused=True)
            self.recover(job, f"of a {ended.state} job")


def _at(moment: float, act: Callable[[], None]) -> None:
    time.sleep(max(moment - time.monotonic(), 0))
    act()

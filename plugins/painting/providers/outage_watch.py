"""Tells an outage from a blip, and has the JobManager record it."""

import asyncio
import time
from functools import partial

from paintonce.plugins import Host, Problem

# How long requests must have failed, with none answered in between. Being busy for a while is ordinary.
_UNREACHABLE_SECONDS = 1
_BUSY_SECONDS = 30
_SILENCE_SECONDS = 120  # with no request for this long, its work has gone and nobody knows any more


class OutageWatch:
    """Hears how each submit, poll and download of one provider went."""

    def __init__(self, host: Host, provider: str) -> None:
        self._host, self._provider = host, provider
        self._failing_since: float | None = None
        self._recorded = False
        self._silence: asyncio.TimerHandle | None = None

    def unreachable(self, cause: str) -> None:
        self._failed(Problem("UNREACHABLE", f"Cannot reach {self._provider}: {cause}"), _UNREACHABLE_SECONDS)

    def busy(self, cause: str) -> None:
        self._failed(Problem("VENDOR_BUSY", f"{self._provider} is busy: {cause}"), _BUSY_SECONDS)

    def answered(self) -> None:
        if self._failing_since:
            self._end(time.time())

    def _failed(self, problem: Problem, patience: float) -> None:
        now = time.time()
        self._failing_since = self._failing_since or now
        if self._silence:
            self._silence.cancel()
        self._silence = asyncio.get_running_loop().call_later(_SILENCE_SECONDS, self._end, now)
        if not self._recorded and now - self._failing_since >= patience:
            self._recorded = True
            begin = partial(
                self._host.jobs.begin_outage, queue=self._provider, reason=problem, at=self._failing_since
            )
            self._host.db.write(begin, patient=True)

    def _end(self, at: float) -> None:
        if self._recorded:
            self._host.db.write(
                partial(self._host.jobs.end_outage, queue=self._provider, at=at), patient=True
            )
        self._failing_since, self._recorded = None, False

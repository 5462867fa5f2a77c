"""Stops the daemon in a storm, and starts the next."""

import signal
import time
from pathlib import Path

from benchmarks import storm_audit as audit
from paintonce.testing import Daemon


class Stopper:
    def __init__(self, daemon: Daemon, stop: signal.Signals, report: audit.Report) -> None:
        self.stops: list[audit.Stop] = []
        self._daemon, self._stop, self._report = daemon, stop, report
        self._inspected: set[Path] = set()

    def restart(self, delay: float) -> None:
        time.sleep(delay)
        began = time.time()
        self._daemon.kill(self._stop)
        self.stops.append(audit.Stop(began, time.time(), killed=self._stop is signal.SIGKILL))
        # Look before the next daemon can mend anything.
        new = set(self._daemon.out.glob("*")) - self._inspected
        self._report.add(audit.whole_pictures(new))
        self._inspected |= new
        self._daemon.start()

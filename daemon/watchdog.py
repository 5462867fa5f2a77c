"""The supervisor's watch on the daemon's heartbeat.

Silence is counted in looks, not by the clock. However long the machine sleeps or the supervisor is frozen,
that is one look.
"""

import os
import signal
from contextlib import suppress
from pathlib import Path

HANG_SECONDS = 60  # as `WatchdogSec` in the service
_LOOKS = 12
# A hang's end can lose the answer to a paid request, so the gentlest remedy comes first. A daemon that was only
# stopped goes on with SIGCONT. SIGABRT has it write where it hangs to crash.log.
_REMEDIES = {_LOOKS - 2: signal.SIGCONT, _LOOKS: signal.SIGABRT, _LOOKS + 2: signal.SIGKILL}
_EXCUSED = {"D", "t"}  # the states, in proc(5), of a thread that waits for the disk or for a debugger


class Watchdog:
    def __init__(self, pid: int, hang_seconds: float) -> None:
        self._pid = pid
        self._hang_seconds = hang_seconds
        self._silent_looks = 0
        # None until the first beat, since a start may have a long migration to make.
        self.seconds_between_looks: float | None = None
        self.found_hang = False

    def hear_beat(self) -> None:
        self.seconds_between_looks = self._hang_seconds / _LOOKS
        self._silent_looks = 0

    def look(self) -> None:
        """Nothing has been heard since the last look."""
        if _thread_states(self._pid) & _EXCUSED:
            self._silent_looks = 0
            return
        self._silent_looks += 1
        self.found_hang |= self._silent_looks >= _LOOKS
        if remedy := _REMEDIES.get(self._silent_looks):
            os.kill(self._pid, remedy)


def _thread_states(pid: int) -> set[str]:
    states = set()
    for stat in Path(f"/proc/{pid}/task").glob("*/stat"):
        with suppress(OSError):  # the thread has ended
            states.add(stat.read_text("latin-1").rpartition(")")[2].split()[0])
    return states

"""What some processes and all their descendants have used, read from /proc."""

import os
import re
from contextlib import suppress
from pathlib import Path


def cpu_seconds(roots):
    # User and system time, of each process and of the children that it has reaped.
    fields = (stat.rpartition(")")[2].split()[11:15] for stat in _read(_family(roots), "stat"))
    return sum(int(ticks) for four in fields for ticks in four) / os.sysconf("SC_CLK_TCK")


def megabytes(roots):
    """A page that several processes share counts once."""
    return _total(roots, "smaps_rollup", "Pss") * 1024 / 1e6


def peak_megabytes(roots):
    return _total(roots, "status", "VmHWM") * 1024 / 1e6


def wakeups(roots):
    return _total(roots, "task/*/status", "voluntary_ctxt_switches")


def _total(roots, pattern, field):
    texts = _read(_family(roots), pattern)
    return sum(int(value) for text in texts for value in re.findall(rf"^{field}:\s+(\d+)", text, re.M))


def _family(pids):
    children = [child for text in _read(pids, "task/*/children") for child in text.split()]
    return [*pids, *_family(children)] if children else pids


def _read(pids, pattern):
    for pid in pids:
        with suppress(OSError):  # it has just ended
            for path in Path(f"/proc/{pid}").glob(pattern):
                with suppress(OSError):
                    yield path.read_text()

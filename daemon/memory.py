"""Collecting garbage by its size.

Python collects by the count of objects. An exception keeps its frames in a cycle, and a few such frames can
hold photos of many megabytes for a long time.
"""

import gc
import mmap
import os
import time

from paintonce.ipc.allocator import reuse_freed_memory
from paintonce.ipc.linux import libc

_CHECK_SECONDS = 0.05
_SLACK_BYTES = 48 << 20


class Memory:
    def __init__(self) -> None:
        reuse_freed_memory()
        self._statm = os.open("/proc/self/statm", os.O_RDONLY)
        self._checked_at = 0.0
        self._after_collecting = self._resident()

    def collect_if_grown(self) -> None:
        """Call it whenever there is work. It sets no timer, so an idle daemon stays asleep."""
        if (now := time.monotonic()) - self._checked_at < _CHECK_SECONDS:
            return
        self._checked_at = now
        resident = self._resident()
        self._after_collecting = min(self._after_collecting, resident)
        # In proportion too, so that real growth costs only a few collections.
        if resident > self._after_collecting + max(_SLACK_BYTES, self._after_collecting // 2):
            gc.collect()
            # glibc keeps freed blocks, which would hide the next growth.
            if trim := getattr(libc, "malloc_trim", None):
                trim(0)
            self._after_collecting = self._resident()

    def _resident(self) -> int:
        return int(os.pread(self._statm, 100, 0).split()[1]) * mmap.PAGESIZE

"""Finding the job that took the daemon down.

Each time a job's code gets the processor, its number goes into a memory-mapped word, which outlives the
process. So a crash is blamed on the job that was running at that instant, not on all that were open.
"""

import faulthandler
import mmap
import os
import types
from collections.abc import Coroutine, Generator
from pathlib import Path
from typing import Any, TypeVar

from paintonce.daemon.jobs.context import Context

T = TypeVar("T")


class Blame:
    def __init__(self, folder: Path) -> None:
        file = os.open(folder / "running-job", os.O_RDWR | os.O_CREAT, 0o600)
        os.posix_fallocate(file, 0, 8)
        self._word = memoryview(mmap.mmap(file, 8)).cast("q")
        os.close(file)
        self._report = folder / "crash.log"
        # A negative word names the last job to run. After a fault in a thread, that is the best lead.
        faulted = self._report.exists() and self._report.stat().st_size > 0
        self.culprit = abs(self._word[0]) if faulted else max(self._word[0], 0)
        if faulted:
            self._report.replace(folder / "last-crash.log")
        self._word[0] = 0

    def record_faults(self) -> None:
        faulthandler.enable(os.open(self._report, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600))

    @types.coroutine
    def watch(self, context: Context, work: Coroutine[Any, Any, T]) -> Generator[Any, Any, T | None]:
        """Await the work step by step. Once its context is closed it gets no further step."""
        word, number = self._word, context.number
        resume: Any = work.send
        value = None
        while not context.closed:
            word[0] = number
            try:
                awaited = resume(value)
            except StopIteration as stop:
                return stop.value  # type: ignore[no-any-return]
            finally:
                word[0] = -number
            try:
                value, resume = (yield awaited), work.send
            except BaseException as error:
                value, resume = error, work.throw
        work.close()
        return None

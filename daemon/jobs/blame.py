"""Finding the job that took the daemon down.

Each time a job's code gets the processor, its number goes into a memory-mapped word, which outlives the
process. So a crash is blamed on the job that was running at that instant, not on all that were open. The
tasks that a job starts use the same word, and each of the loop's worker threads has one of its own.
"""

import asyncio
import faulthandler
import itertools
import mmap
import os
import re
import threading
import types
from collections.abc import Callable, Coroutine, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from paintonce.daemon.jobs.context import Context

T = TypeVar("T")

_WORKER_THREADS = 16
# The loop's word, then each worker's thread id and word.
_BYTES = 8 * (1 + 2 * _WORKER_THREADS)


class _Child(NamedTuple):
    number: int
    closed: bool = False


class Blame:
    def __init__(self, folder: Path) -> None:
        file = os.open(folder / "running-job", os.O_RDWR | os.O_CREAT, 0o600)
        os.posix_fallocate(file, 0, _BYTES)
        memory = mmap.mmap(file, _BYTES)
        os.close(file)
        self._words = memoryview(memory).cast("q")
        self._report = folder / "crash.log"
        self.culprit = max(self._words[0], 0)
        if self._report.exists() and (fault := self._report.read_text(errors="replace")):
            self.culprit = self._at_fault(fault)
            self._report.replace(folder / "last-crash.log")
        memory[:] = bytes(_BYTES)

    def install(self, loop: asyncio.AbstractEventLoop) -> None:
        faulthandler.enable(os.open(self._report, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600))
        loop.set_default_executor(_Workers(self._words))
        loop.set_task_factory(self._task)

    @types.coroutine
    def watch(self, context: Context | _Child, work: Coroutine[Any, Any, T]) -> Generator[Any, Any, T | None]:
        """Await the work step by step. Once its context is closed it gets no further step."""
        word, number = self._words, context.number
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

    def _task(self, loop: asyncio.AbstractEventLoop, work: Any, **options: Any) -> "asyncio.Task[Any]":
        if (number := self._words[0]) <= 0:
            return asyncio.Task(work, loop=loop, **options)

        async def watched() -> Any:
            return await self.watch(_Child(number), work)

        task = asyncio.Task(watched(), loop=loop, **options)
        task.add_done_callback(lambda _: work.close())  # it may be cancelled before its first step
        return task

    def _at_fault(self, report: str) -> int:
        workers = dict(zip(self._words[1::2], self._words[2::2], strict=True))
        thread = re.search(r"Current thread (0x[0-9a-f]+)", report)
        # A negative word names the last job to run. For a thread that is not ours, there is no better lead.
        return workers.get(int(thread[1], 16) if thread else -1, abs(self._words[0]))


class _Workers(ThreadPoolExecutor):
    def __init__(self, words: memoryview) -> None:
        super().__init__(_WORKER_THREADS, initializer=self._enrol)
        self._words = words
        self._places = itertools.count(2, 2)
        self._own = threading.local()

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        number = max(self._words[0], 0)

        def run() -> T:
            self._words[self._own.place] = number
            return fn(*args, **kwargs)

        return super().submit(run)

    def _enrol(self) -> None:
        self._own.place = next(self._places)
        self._words[self._own.place - 1] = threading.get_ident()

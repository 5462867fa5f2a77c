"""Finding the job that took the daemon down.

A context variable names the job that a task belongs to, and the tasks that it starts inherit it. While the
loop or one of its threads runs such a task's code, the job's number is in a memory-mapped file, which
outlives the process. So a job that is merely waiting when the daemon is killed is never suspected.
"""

import asyncio
import faulthandler
import itertools
import mmap
import os
import threading
from collections import defaultdict
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from pathlib import Path
from typing import Any, NamedTuple

import uvloop

_THREADS = 16
_BYTES = 8 * (1 + _THREADS)  # a slot for the loop, then one for each thread
_job: ContextVar[int] = ContextVar("job", default=0)


class Crash(NamedTuple):
    """How the last daemon ended."""

    jobs: frozenset[int]  # those whose code was running at that instant
    fault: bool  # a segmentation fault or an abort; SIGKILL and `os._exit` both leave no report


def job_task(number: int, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
    context = copy_context()
    context.run(_job.set, number)
    return asyncio.create_task(work, context=context)


class TrackingLoop(uvloop.Loop):
    def __init__(self, folder: Path) -> None:
        super().__init__()
        file = os.open(folder / "running-job", os.O_RDWR | os.O_CREAT, 0o600)
        os.posix_fallocate(file, 0, _BYTES)
        self._slots = memoryview(memory := mmap.mmap(file, _BYTES)).cast("q")
        self._slot_of = defaultdict(itertools.count(1).__next__, {threading.get_ident(): 0})
        self._threads = ThreadPoolExecutor(_THREADS)
        report = folder / "crash.log"
        if fault := report.exists() and report.stat().st_size > 0:
            report.replace(folder / "last-crash.log")
        # A call in a thread can be long, so a kill from outside would often find the same job there.
        self.last_crash = Crash(frozenset(filter(None, self._slots if fault else self._slots[:1])), fault)
        memory[:] = bytes(_BYTES)
        faulthandler.enable(os.open(report, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600))

    def call_soon(self, callback: Callable[..., object], *args: Any, context: Any = None) -> Any:  # type: ignore[override]
        # asyncio schedules every step of a task here, with the task's context.
        if context and (number := context.get(_job)):
            return super().call_soon(self._track, number, callback, args, context=context)
        return super().call_soon(callback, *args, context=context)

    def run_in_executor(self, executor: Any, func: Callable[..., Any], *args: Any) -> Any:  # type: ignore[override]
        if executor is None:
            return super().run_in_executor(self._threads, self._track, _job.get(), func, args)
        return super().run_in_executor(executor, func, *args)

    def _track(self, number: int, function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
        slot = self._slot_of[threading.get_ident()]
        self._slots[slot] = number
        try:
            return function(*args)
        finally:
            self._slots[slot] = 0

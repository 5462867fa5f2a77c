"""Telling those who wait what each commit changed."""

import asyncio
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager

Listener = Callable[[Collection[int]], None]

_PROGRESS_SECONDS = 0.1


class Notifier:
    def __init__(self, revision: int) -> None:
        # That of the last commit to end a job. Being on disk, it means the same to the next daemon.
        self.revision = revision
        # Time keeps revisions rising even when the newest jobs have been removed.
        self.next_revision = max(revision + 1, time.time_ns() // 1000)
        self.listeners: set[Listener] = set()
        self._waiting: dict[int, list[tuple[set[int], asyncio.Event]]] = {}
        self._progressed: set[int] = set()
        self._activity = asyncio.Event()
        self._committed = asyncio.Event()

    def publish(self, changed: Collection[int], ended: Collection[int]) -> None:
        if ended:
            self.revision = self.next_revision
            self.next_revision += 1
        self._notify(changed)
        if self._waiting:
            for number in ended:
                for remaining, all_ended in self._waiting.pop(number, ()):
                    remaining.discard(number)
                    if not remaining:
                        all_ended.set()
        if ended:
            self.signal_activity()
        _pulse(self._committed)

    def progressed(self, number: int) -> None:
        if self.listeners:
            if not self._progressed:
                asyncio.get_running_loop().call_later(_PROGRESS_SECONDS, self._notify_progress)
            self._progressed.add(number)

    def signal_activity(self) -> None:
        _pulse(self._activity)

    async def next_activity(self) -> None:
        await self._activity.wait()

    async def next_commit(self) -> None:
        await self._committed.wait()

    @contextmanager
    def watching(self, remaining: set[int]) -> Iterator[asyncio.Event]:
        """Take jobs out of the set as they end, and set the event when it is empty."""
        entry = remaining, asyncio.Event()
        for number in remaining:
            self._waiting.setdefault(number, []).append(entry)
        try:
            yield entry[1]
        finally:
            for number in remaining:
                self._waiting[number] = [other for other in self._waiting[number] if other is not entry]
                if not self._waiting[number]:
                    del self._waiting[number]

    def _notify_progress(self) -> None:
        numbers, self._progressed = self._progressed, set()
        self._notify(numbers)

    def _notify(self, numbers: Collection[int]) -> None:
        if not numbers:
            return
        for listener in list(self.listeners):
            listener(numbers)


def _pulse(event: asyncio.Event) -> None:
    event.set()
    event.clear()

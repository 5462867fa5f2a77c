"""Telling those who wait what each commit changed."""

import asyncio
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Protocol

from paintonce.plugins import Pause, Transaction

_PROGRESS_SECONDS = 0.1


class Listener(Protocol):
    def matching(self, numbers: Collection[int]) -> list[int]: ...
    def changed(self, numbers: Collection[int], pauses: Collection[Pause] = ()) -> None: ...
    def removed(self, numbers: Collection[int]) -> None: ...


class Notifier:
    def __init__(self, revision: int) -> None:
        # That of the last commit to end a job. Being on disk, it means the same to the next daemon.
        self.revision = revision
        # Time keeps revisions rising even when the newest jobs have been removed.
        self.next_revision = max(revision + 1, time.time_ns() // 1000)
        self.listeners: set[Listener] = set()
        self.activity = asyncio.Event()  # pulsed when a job stops running, and when a pause begins or ends
        self.committed = asyncio.Event()  # pulsed at every commit
        self._waiting: dict[int, dict[asyncio.Event, set[int]]] = {}
        self._progressed: set[int] = set()

    def publish(self, changed: Collection[int], ended: Collection[int], pauses: Collection[Pause]) -> None:
        """`pauses` are those that began or ended."""
        if ended:
            self.revision = self.next_revision
            self.next_revision += 1
        for listener in list(self.listeners):
            listener.changed(changed, pauses)
        for number in ended:
            for all_ended, remaining in self._waiting.pop(number, {}).items():
                remaining.discard(number)
                if not remaining:
                    all_ended.set()
        if ended or pauses:
            pulse(self.activity)
        pulse(self.committed)

    def removing(self, tx: Transaction, numbers: Collection[int]) -> None:
        # Once the rows are gone, nobody can tell whose jobs they were.
        theirs = {listener: listener.matching(numbers) for listener in self.listeners}

        def notify() -> None:
            for listener in self.listeners:
                listener.removed(theirs.get(listener, numbers))

        tx.after_commit(notify)

    def progressed(self, number: int) -> None:
        if self.listeners:
            if not self._progressed:
                asyncio.get_running_loop().call_later(_PROGRESS_SECONDS, self._notify_progress)
            self._progressed.add(number)

    @contextmanager
    def watching(self, remaining: set[int]) -> Iterator[asyncio.Event]:
        """Take jobs out of the set as they end, and set the event when it is empty."""
        all_ended = asyncio.Event()
        for number in remaining:
            self._waiting.setdefault(number, {})[all_ended] = remaining
        try:
            yield all_ended
        finally:
            for number in remaining:
                del self._waiting[number][all_ended]
                if not self._waiting[number]:
                    del self._waiting[number]

    def _notify_progress(self) -> None:
        numbers, self._progressed = self._progressed, set()
        for listener in list(self.listeners):
            listener.changed(numbers)


def pulse(event: asyncio.Event) -> None:
    event.set()
    event.clear()

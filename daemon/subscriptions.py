"""A snapshot, then changes, with no gap. Every event is read afresh, so a job is never seen to go back."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, field
from functools import partial
from itertools import islice

import msgspec

from paintonce.daemon.database import Database
from paintonce.daemon.jobs.queries import AMONG_NAMED, OPEN
from paintonce.daemon.jobs.reader import JobReader
from paintonce.ipc.jobs import Subscribe
from paintonce.plugins import Pause, Reader, Selection, as_json, job_id, steps

_PAGE_JOBS = 500
_PAUSABLE = f"{OPEN} AND state != 'running' AND NOT underway"


@dataclass(eq=False)
class _Subscriber:
    send: Callable[[object], None]
    drain: Callable[[], Awaitable[None]]
    cursor: int  # where to resume; it stands still while any job is due
    started: bool = False  # the snapshot's jobs are known
    synced: bool = False
    # Jobs that go out in pages, no faster than they are read.
    due: dict[int, None] = field(default_factory=dict)
    pauses: set[Pause] = field(default_factory=set)  # begun or ended, and their jobs not yet due
    has_work: asyncio.Event = field(default_factory=asyncio.Event)


class _Topic:
    """The subscribers with one selection share one query and one encoding per commit."""

    def __init__(self, db: Database, jobs: JobReader, selection: Selection, numbers: set[int] | None) -> None:
        self.subscribers: list[_Subscriber] = []
        self._db = db
        self._jobs = jobs
        self._selection = selection
        self._numbers = numbers
        self._condition, self._values = jobs.where(selection, probing=True)

    def matching(self, numbers: Collection[int], also: str = "1") -> list[int]:
        numbers = numbers if self._numbers is None else self._numbers.intersection(numbers)
        if not numbers:
            return []
        rows = self._db.execute(
            f"SELECT number FROM job NOT INDEXED WHERE {AMONG_NAMED} AND {self._condition} AND {also} ORDER BY 1",
            self._values | {"numbers": as_json(numbers)},
        )
        return [number for (number,) in rows]

    def search(self, db: Reader, also: str, **values: object) -> set[int]:
        condition, own = self._jobs.where(self._selection)
        return {
            n for (n,) in db.execute(f"SELECT number FROM job WHERE {condition} AND {also}", own | values)
        }

    def changed(self, numbers: Collection[int], pauses: Collection[Pause] = ()) -> None:
        for subscriber in self.subscribers if pauses else ():
            subscriber.pauses.update(pauses)
            subscriber.has_work.set()
        if not (numbers := self.matching(numbers)):
            return
        page = self._jobs.view_page(self._db, numbers)
        encoded = msgspec.Raw(msgspec.msgpack.encode(page))
        for subscriber in self.subscribers:
            if subscriber.started and len(page) == len(numbers):
                for number in numbers if subscriber.due else ():
                    subscriber.due.pop(number, None)
                self.send(subscriber, encoded)
            else:
                subscriber.due.update(dict.fromkeys(numbers))
                subscriber.has_work.set()

    async def catch_up(self, subscriber: _Subscriber) -> None:
        while subscriber.due or not subscriber.synced:
            first = list(islice(subscriber.due, _PAGE_JOBS))
            numbers = self.matching(first)
            page = self._jobs.view_page(self._db, numbers)
            for number in set(first).difference(numbers[len(page) :]):
                del subscriber.due[number]
            subscriber.synced |= not subscriber.due
            self.send(subscriber, page)
            await subscriber.drain()

    def removed(self, numbers: Collection[int]) -> None:
        if ids := [job_id(n) for n in numbers if self._numbers is None or n in self._numbers]:
            for subscriber in self.subscribers:
                self.send(subscriber, [], removed=ids)

    def send(self, subscriber: _Subscriber, jobs: object, **rest: object) -> None:
        if subscriber.synced and not subscriber.due:
            subscriber.cursor = self._jobs.notifier.revision
        subscriber.send({"jobs": jobs, "cursor": subscriber.cursor, "synced": subscriber.synced, **rest})


class Subscriptions:
    def __init__(self, db: Database, jobs: JobReader) -> None:
        self._db = db
        self._jobs = jobs
        self._topics: dict[bytes, _Topic] = {}

    async def serve(
        self, params: Subscribe, send: Callable[[object], None], drain: Callable[[], Awaitable[None]]
    ) -> None:
        """Returns once the jobs named by id have all ended. Without ids it never does."""
        select, notifier = params.select, self._jobs.notifier
        numbers = None if select.ids is None else set(self._jobs.resolve(self._db, select.ids))
        # The whole past of a broad filter is rarely wanted. `since` 0 asks for it.
        narrow = numbers is not None or select.batch or select.key or select.metadata
        since = (0 if narrow else notifier.revision) if params.since is None else params.since
        name = msgspec.msgpack.encode([select, sorted(numbers or ())])
        topic = self._topics.setdefault(name, _Topic(self._db, self._jobs, select, numbers))
        topic.subscribers.append(subscriber := _Subscriber(send, drain, since))
        notifier.listeners.add(topic)

        def snapshot(db: Reader) -> set[int]:
            return topic.search(db, OPEN) | topic.search(db, "ended > :since", since=since)

        try:
            found = await self._db.scan(snapshot) if numbers is None else numbers
            subscriber.due, subscriber.started = dict.fromkeys(sorted(found.union(subscriber.due))), True
            await topic.catch_up(subscriber)
            sending = asyncio.create_task(self._send_backlog(topic, subscriber, numbers))
            try:
                await (sending if numbers is None else self._jobs.ended(numbers))
            finally:
                sending.cancel()
            await topic.catch_up(subscriber)
        finally:
            topic.subscribers.remove(subscriber)
            if not topic.subscribers:
                notifier.listeners.discard(self._topics.pop(name))

    async def _send_backlog(self, topic: _Topic, subscriber: _Subscriber, numbers: set[int] | None) -> None:
        """What is too much for one event: a large commit's jobs, and those of a pause, which can be any number."""
        while await subscriber.has_work.wait():
            subscriber.has_work.clear()
            await topic.catch_up(subscriber)
            while subscriber.pauses:
                pause = subscriber.pauses.pop()
                covered = f"{_PAUSABLE} AND :of_queue IN ('', queue) AND :of_batch IN ('', batch)"
                search = partial(topic.search, also=covered, of_queue=pause.queue, of_batch=pause.batch)
                for step in steps(sorted(numbers or await self._db.scan(search))):
                    subscriber.due.update(dict.fromkeys(topic.matching(step, _PAUSABLE)))
                    await topic.catch_up(subscriber)
                    await subscriber.drain()

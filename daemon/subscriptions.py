"""A snapshot, then changes, with no gap. Every event is read afresh, so a job is never seen to go back."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import partial

import msgspec

from paintonce.daemon.database import Database
from paintonce.daemon.jobs.queries import AMONG, AMONG_NAMED, OPEN
from paintonce.daemon.jobs.reader import JobReader
from paintonce.ipc.jobs import Subscribe
from paintonce.plugins import Pause, Reader, Selection, as_json, job_id, steps

PAGE_BYTES = 2 << 20  # a page ends with the job that takes it past this
_PAUSABLE = f"{OPEN} AND state != 'running' AND NOT underway"


@dataclass(eq=False)
class _Subscriber:
    send: Callable[[object], None]
    drain: Callable[[], Awaitable[None]]
    cursor: int  # where to resume if the snapshot is cut short
    synced: bool = False
    held: set[int] | None = field(default_factory=set)  # changes that came before the first page
    pauses: set[Pause] = field(default_factory=set)  # begun or ended, and their jobs not yet sent
    has_pauses: asyncio.Event = field(default_factory=asyncio.Event)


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

    def read(self, numbers: list[int]) -> msgspec.Raw:
        return msgspec.Raw(msgspec.msgpack.encode(self._jobs.view(self._db, numbers)))

    def changed(self, numbers: Collection[int], pauses: Collection[Pause] = ()) -> None:
        for subscriber in self.subscribers if pauses else ():
            subscriber.pauses.update(pauses)
            subscriber.has_pauses.set()
        if numbers := self.matching(numbers):
            jobs = self.read(numbers)
            for subscriber in self.subscribers:
                if subscriber.held is None:
                    self.send(subscriber, jobs)
                else:
                    subscriber.held.update(numbers)

    def removed(self, numbers: Collection[int]) -> None:
        if ids := [job_id(n) for n in numbers if self._numbers is None or n in self._numbers]:
            for subscriber in self.subscribers:
                self.send(subscriber, [], removed=ids)

    def send(self, subscriber: _Subscriber, jobs: object, **rest: object) -> None:
        cursor = self._jobs.notifier.revision if subscriber.synced else subscriber.cursor
        subscriber.send({"jobs": jobs, "cursor": cursor, "synced": subscriber.synced, **rest})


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
            await self._send_snapshot(
                topic, subscriber, await self._db.scan(snapshot) if numbers is None else numbers
            )
            sending = asyncio.create_task(self._send_pauses(topic, subscriber, numbers))
            try:
                await (sending if numbers is None else self._jobs.ended(numbers))
            finally:
                sending.cancel()
        finally:
            topic.subscribers.remove(subscriber)
            if not topic.subscribers:
                notifier.listeners.discard(self._topics.pop(name))

    async def _send_snapshot(self, topic: _Topic, subscriber: _Subscriber, numbers: set[int]) -> None:
        pages = self._pages(sorted(numbers.union(subscriber.held or ())))
        subscriber.held = None
        page = next(pages, [])
        for following in pages:
            topic.send(subscriber, topic.read(topic.matching(page)))
            await subscriber.drain()
            page = following
        subscriber.synced = True
        topic.send(subscriber, topic.read(topic.matching(page)))

    async def _send_pauses(self, topic: _Topic, subscriber: _Subscriber, numbers: set[int] | None) -> None:
        """One pause can hold any number of jobs, so they go out in pages, no faster than they are read."""
        while await subscriber.has_pauses.wait():
            subscriber.has_pauses.clear()
            while subscriber.pauses:
                pause = subscriber.pauses.pop()
                covered = f"{_PAUSABLE} AND :of_queue IN ('', queue) AND :of_batch IN ('', batch)"
                search = partial(topic.search, also=covered, of_queue=pause.queue, of_batch=pause.batch)
                for page in self._pages(sorted(numbers or await self._db.scan(search))):
                    if waiting := topic.matching(page, _PAUSABLE):
                        topic.send(subscriber, topic.read(waiting))
                    await subscriber.drain()

    def _pages(self, numbers: list[int]) -> Iterator[list[int]]:
        sizes = f"""SELECT number, length(input) + coalesce(length(output), 0) + coalesce(length(labels), 0)
            FROM job NOT INDEXED WHERE {AMONG} ORDER BY 1"""
        for step in steps(numbers):
            page: list[int] = []
            filled = 0
            for number, size in self._db.execute(sizes, (as_json(step),)):
                if filled > PAGE_BYTES:
                    yield page
                    page, filled = [], 0
                page.append(number)
                filled += size
            yield page

"""A snapshot, then changes, with no gap. Every event is read afresh, so a job is never seen to go back."""

import asyncio
from collections.abc import Collection, Iterator
from typing import Protocol

import msgspec

from paintonce.daemon.database import Database
from paintonce.daemon.jobs.queries import AMONG, AMONG_NAMED, OPEN
from paintonce.daemon.jobs.reader import JobReader
from paintonce.ipc.jobs import Subscribe
from paintonce.plugins import Reader, Selection, as_json, steps

PAGE_BYTES = 2 << 20  # a page of a snapshot ends with the job that takes it past this


class Stream(Protocol):
    def send(self, event: object) -> None: ...
    async def drain(self) -> None: ...


class _Subscriber:
    def __init__(self, stream: Stream, cursor: int) -> None:
        self.stream = stream
        self.cursor = cursor  # where to resume if the snapshot is cut short
        self.synced = False
        self.held: set[int] | None = set()  # changes that came before the first page


class _Topic:
    """The subscribers with one selection share one query and one encoding per commit."""

    def __init__(self, db: Database, jobs: JobReader, selection: Selection, numbers: set[int] | None) -> None:
        self.subscribers: list[_Subscriber] = []
        self._db = db
        self._jobs = jobs
        self._numbers = numbers
        self._condition, self._values = jobs.where(selection, probing=True)

    def read(self, numbers: Collection[int]) -> msgspec.Raw | None:
        rows = self._db.execute(
            f"SELECT number FROM job NOT INDEXED WHERE {AMONG_NAMED} AND {self._condition} ORDER BY 1",
            self._values | {"numbers": as_json(numbers)},
        )
        jobs = self._jobs.view(self._db, [number for (number,) in rows])
        return msgspec.Raw(msgspec.msgpack.encode(jobs)) if jobs else None

    def changed(self, numbers: Collection[int]) -> None:
        numbers = numbers if self._numbers is None else self._numbers.intersection(numbers)
        if numbers and (jobs := self.read(numbers)):
            for subscriber in self.subscribers:
                if subscriber.held is None:
                    self.send(subscriber, jobs)
                else:
                    subscriber.held.update(numbers)

    def send(self, subscriber: _Subscriber, jobs: object) -> None:
        cursor = self._jobs.notifier.revision if subscriber.synced else subscriber.cursor
        subscriber.stream.send({"jobs": jobs or [], "cursor": cursor, "synced": subscriber.synced})


class Subscriptions:
    def __init__(self, db: Database, jobs: JobReader) -> None:
        self._db = db
        self._jobs = jobs
        self._topics: dict[bytes, _Topic] = {}

    async def serve(self, params: Subscribe, stream: Stream) -> None:
        """Returns once the jobs named by id have all ended. Without ids it never does."""
        select, notifier = params.select, self._jobs.notifier
        numbers = None if select.ids is None else set(self._jobs.resolve(self._db, select.ids))
        # The whole past of a broad filter is rarely wanted. `since` 0 asks for it.
        narrow = numbers is not None or select.batch or select.key or select.metadata
        subscriber = _Subscriber(
            stream, (0 if narrow else notifier.revision) if params.since is None else params.since
        )
        name = msgspec.msgpack.encode([select, sorted(numbers or ())])
        if name not in self._topics:
            self._topics[name] = _Topic(self._db, self._jobs, select, numbers)
        topic = self._topics[name]
        topic.subscribers.append(subscriber)
        notifier.listeners.add(topic.changed)
        try:
            if numbers is None:
                past = await self._db.scan(lambda db: self._snapshot(db, select, subscriber.cursor))
                await self._send_snapshot(topic, subscriber, past)
                await asyncio.Event().wait()
            else:
                await self._send_snapshot(topic, subscriber, numbers)
                await self._jobs.ended(numbers)
        finally:
            topic.subscribers.remove(subscriber)
            if not topic.subscribers:
                notifier.listeners.discard(self._topics.pop(name).changed)

    def _snapshot(self, db: Reader, select: Selection, since: int) -> set[int]:
        condition, values = self._jobs.where(select)
        rows = db.execute(
            f"""SELECT number FROM job WHERE {condition} AND {OPEN}
            UNION ALL SELECT number FROM job WHERE {condition} AND ended > :since""",
            values | {"since": since},
        )
        return {number for (number,) in rows}

    async def _send_snapshot(self, topic: _Topic, subscriber: _Subscriber, numbers: set[int]) -> None:
        pages = self._pages(sorted(numbers.union(subscriber.held or ())))
        subscriber.held = None
        page = next(pages, [])
        for following in pages:
            topic.send(subscriber, topic.read(page))
            await subscriber.stream.drain()
            page = following
        subscriber.synced = True
        topic.send(subscriber, topic.read(page))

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

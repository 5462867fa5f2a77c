"""Bounds the memory that replies and outgoing photos take, however many there are at once.

Ordinary replies arrive in memory. A large one, and any that comes while memory is taken, streams to a temporary
file instead, and is loaded in its turn. No sender is made to wait, so no paid reply can time out on our account.
"""

import asyncio
import math
import os
import tempfile
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, TypeVar

import httpx

T = TypeVar("T")

SMALL_BYTES = 64_000  # a reply of this size, such as a task's id, never goes to a file and never waits
LARGE_BYTES = 12_000_000  # one of more than this always does
# Two allowances, so that a slow sender cannot hold up a reply that has arrived.
ARRIVING_BYTES = 20_000_000
LOADED_BYTES = 12_000_000
LEAVING_BYTES = 128_000_000  # of photos in requests that are being built, sent or answered
_QUICK_BYTES = 256_000

# One thread, because malloc keeps what each thread has freed, and parsing holds the GIL anyway.
_reader = ThreadPoolExecutor(1, "replies")


async def in_reader(work: Callable[[], T], size: float = math.inf) -> T:
    """Run something that reads a reply off the event loop, unless its `size` makes it quicker than the detour."""
    if size <= _QUICK_BYTES:
        return work()
    return await asyncio.get_running_loop().run_in_executor(_reader, work)


class Allowance:
    """A weighted semaphore, first come first served. More than the whole of it can be taken, but only alone."""

    def __init__(self, limit: int) -> None:
        self.free = self._limit = limit
        self._queue = asyncio.Lock()
        self._returned = asyncio.Event()

    async def take(self, size: int) -> None:
        async with self._queue:
            await self._wait_for(size)
            self.free -= size

    async def take_for(self, make: Callable[[], Awaitable[T]], size_of: Callable[[T], int]) -> T:
        """For what must be made before its size is known. The limit is passed by one such thing at most."""
        async with self._queue:
            await self._wait_for(1)
            made = await make()
            self.free -= size_of(made)
            return made

    async def _wait_for(self, size: int) -> None:
        while self.free < min(size, self._limit):
            self._returned.clear()
            await self._returned.wait()

    def give_back(self, size: int) -> None:
        self.free += size
        self._returned.set()


class Spool:
    def __init__(self, folder: Path | None) -> None:
        self.folder = folder  # in the data folder, as the system's temporary folder may itself be memory
        self.arriving = Allowance(ARRIVING_BYTES)
        self.loaded = Allowance(LOADED_BYTES)
        self.leaving = Allowance(LEAVING_BYTES)

    @contextmanager
    def receive(self) -> Iterator["Body"]:
        """A body to fill and read. Its memory stays counted until the end of any `holding` block around this."""
        held = _open_block()
        body = Body(self, held.keep_at if held else None)
        if held:
            held.release()  # waiting for memory while holding some could deadlock
            held.body = body
        try:
            yield body
        finally:
            body.close()
            if not (held and held.body is body):
                body.release()

    async def load_photos(self, make: Callable[[], Awaitable[T]], size_of: Callable[[T], int]) -> T:
        """Make a request's photos in their turn. They stay counted until the end of the `holding` block."""
        held = _open_block()
        if not held or held.release_photos:  # waiting for memory while holding some could deadlock
            return await make()
        made = await self.leaving.take_for(make, size_of)
        held.release_photos = partial(self.leaving.give_back, size_of(made))
        return made

    async def load(self, path: Path) -> bytes:
        """Read a reply that was kept, in its turn."""
        with self.receive() as body:
            await body.wait_for_memory(path.stat().st_size)
            return await in_reader(path.read_bytes)


class Body:
    """One reply's bytes: those in the file, if there is one, and then those in memory."""

    def __init__(self, spool: Spool, keep_at: Path | None) -> None:
        self.size = 0
        self._spool, self._keep_at = spool, keep_at
        self._chunks: list[bytes] = []
        self._file: IO[bytes] | None = None
        self._in_file = 0
        self._disk_failed = False
        self._arriving = self._loaded = 0  # its shares of the two allowances

    async def add(self, chunk: bytes) -> None:
        self._chunks.append(chunk)
        self.size += len(chunk)
        fits = not self._file and self.size <= LARGE_BYTES and len(chunk) <= self._spool.arriving.free
        if self.size > SMALL_BYTES and not fits and await self._move_to_file():
            return
        self._spool.arriving.free -= len(chunk)
        self._arriving += len(chunk)

    def keep(self) -> None:
        """It is whole. If it must wait in a file for its turn, a crash meanwhile shall not lose it."""
        if self._keep_at and self._file and self._in_file == self.size:
            with suppress(OSError):
                os.link(self._file.name, self._keep_at)

    async def read(self) -> bytes:
        chunks, self._chunks = self._chunks, []
        if self._file and self._in_file:
            await self.wait_for_memory(self._in_file)
            chunks.insert(0, await in_reader(partial(os.pread, self._file.fileno(), self._in_file, 0)))
        return b"".join(chunks)

    async def wait_for_memory(self, size: int) -> None:
        await self._spool.loaded.take(size)
        self._loaded += size

    def close(self) -> None:
        self._chunks = []  # an error's traceback may keep this object for a while
        if self._file:
            with suppress(OSError):  # closing tries again to write what the disk refused
                self._file.close()

    def release(self) -> None:
        self._spool.arriving.give_back(self._arriving)
        self._spool.loaded.give_back(self._loaded)
        self._arriving = self._loaded = 0

    async def _move_to_file(self) -> bool:
        if self._disk_failed:
            return False
        try:
            self._file = self._file or self._new_file()
            await asyncio.to_thread(_append, self._file, self._chunks)
        except OSError:
            # Passing the limit is better than dropping what was paid for.
            self._disk_failed = True
            return False
        self._in_file, self._chunks = self.size, []
        self.release()
        return True

    def _new_file(self) -> IO[bytes]:
        if self._keep_at:
            return tempfile.NamedTemporaryFile(dir=self._keep_at.parent, suffix=".part")
        # It has no name, so a crash leaves nothing behind.
        return tempfile.TemporaryFile(dir=self._spool.folder)


def _append(file: IO[bytes], chunks: list[bytes]) -> None:
    file.writelines(chunks)
    file.flush()


@dataclass
class Held:
    """The latest reply in a `holding` block."""

    body: Body | None = None
    response: httpx.Response | None = None
    ended: bool = False
    keep_at: Path | None = None
    release_photos: Callable[[], None] | None = None

    def release(self) -> None:
        if self.body:
            self.body.release()
        self.body = self.response = None


# Transports make their own calls, so this cannot be passed down as an argument.
_held: ContextVar[Held] = ContextVar("held")


@contextmanager
def holding() -> Iterator[None]:
    """Put this around receiving a reply and storing its pictures, which is how long its bytes are in memory."""
    token = _held.set(held := Held())
    try:
        yield
    finally:
        _held.reset(token)
        held.ended = True
        if held.release_photos:
            held.release_photos()
        held.release()
        if held.keep_at:
            with suppress(OSError):
                held.keep_at.unlink()


def keep_reply_at(path: Path) -> None:
    """In a `holding` block, a reply that waits for memory has this name until the block ends."""
    _held.get().keep_at = path


def _open_block() -> Held | None:
    """A task that was started inside a block inherits it, and may outlive it. Nothing would free its replies."""
    held = _held.get(None)
    return held if held and not held.ended else None


def note_response(response: httpx.Response) -> None:
    if held := _open_block():
        held.response = response


def latest_response() -> httpx.Response | None:
    """In a `holding` block, the answer to the last call that a transport made."""
    return _held.get().response

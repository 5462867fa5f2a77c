"""Group commit: changes that arrive together share one transaction and one fsync.

Statements run on the event loop, where they touch only the page cache. The commit alone runs in a thread,
and the changes that arrive meanwhile form the next group. Running statements in the thread as well would
have it queue for the interpreter lock after every one.
"""

import asyncio
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import apsw
import structlog

from paintonce.daemon.schema import BUSY_MILLISECONDS, WRITE_ERRORS, connect, damaged
from paintonce.daemon.spare_room import SpareRoom
from paintonce.daemon.write_errors import unwritable
from paintonce.ipc.errors import StorageError
from paintonce.plugins import Reader, Transaction
from paintonce.plugins.host import Bindings

T = TypeVar("T")

_LONGEST_GROUP_SECONDS = 0.02
_RETRY_SECONDS = 0.5
_STORAGE_ERRORS = (*WRITE_ERRORS, apsw.CorruptError)
# A commit that changes nothing succeeds on any disk. This one is as large as a few real ones, and leaves nothing.
_TRIAL_WRITE = "CREATE TABLE trial_write AS SELECT zeroblob(256 * 1024); DROP TABLE trial_write"

log = structlog.get_logger()


class _Change(NamedTuple):
    apply: Callable[[Transaction], Any]
    patient: bool
    use_spare: bool
    result: "asyncio.Future[Any]"


class _Transaction:
    def __init__(self, connection: apsw.Connection) -> None:
        self.execute: Callable[..., Iterator[Any]] = connection.execute
        self.executemany: Callable[..., object] = connection.executemany
        self.callbacks: list[Callable[[], object]] = []

    def after_commit(self, callback: Callable[[], object]) -> None:
        self.callbacks.append(callback)


class Database:
    def __init__(self, writer: apsw.Connection, on_commit: Callable[[], None] = lambda: None) -> None:
        self._on_commit = on_commit
        self.path = Path(writer.filename)
        self.spare = SpareRoom(self.path.parent)
        self.trouble: StorageError | None = None  # why the last write failed, until one succeeds
        # Once set, only patient changes are made: they record what has happened, and the others begin things.
        self.refusal: StorageError | None = None
        self.before_begin: Callable[[], None] = lambda: None  # it may set `refusal`
        self.verify: Callable[[], None] = lambda: None  # runs after each commit, and may set `refusal`
        self.after_rollback: Callable[[Reader], None] = lambda db: None
        self.before_commit: Callable[[Transaction], None] = lambda tx: None
        self._writer = writer
        self._reader = connect(self.path, read_only=True)
        self._loop = asyncio.get_running_loop()
        self._waiting: deque[_Change] = deque()
        self._busy = False
        self._damage: StorageError | None = None
        self._commits: queue.SimpleQueue[Callable[[apsw.Error | None], None] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._commit_forever, name="commit", daemon=True)
        self._thread.start()

    def execute(self, sql: str, bindings: Bindings = (), /) -> Iterator[Any]:
        # Reading every row now ends the snapshot, so that the next read cannot see an old one.
        try:
            return iter(self._reader.execute(sql, bindings).fetchall())
        except apsw.CorruptError as error:
            raise self._damaged(error) from error

    async def scan(self, query: Callable[[Reader], T]) -> T:
        def run() -> T:
            with closing(connect(self.path, read_only=True)) as connection:
                connection.execute("BEGIN")
                try:
                    return query(connection)
                except StopIteration as error:
                    raise _raisable(error) from error

        if self.refusal:
            raise self.refusal.with_traceback(None)  # the path may lead to another database by now
        try:
            return await asyncio.to_thread(run)
        except apsw.CorruptError as error:
            raise self._damaged(error) from error

    def write(
        self, change: Callable[[Transaction], T], *, patient: bool = False, use_spare: bool = False
    ) -> "asyncio.Future[T]":
        result: asyncio.Future[T] = self._loop.create_future()
        self._waiting.append(_Change(change, patient, use_spare, result))
        if not self._busy:
            self._busy = True
            self._loop.call_soon(self._begin)
        return result

    @property
    def is_closed(self) -> bool:
        return not self._thread.is_alive()

    def close(self) -> None:
        self._commits.put(None)
        self._thread.join()
        self._waiting.clear()
        self._writer.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, int(bool(self._damage)))
        self._reader.close()
        self._writer.close()

    def _begin(self) -> None:
        if self.is_closed:
            return
        self.before_begin()
        tx = _Transaction(self._writer)
        group: list[_Change] = []
        outcomes: list[tuple[Any, Exception | None]] = []
        deadline = time.monotonic() + _LONGEST_GROUP_SECONDS
        try:
            if self._damage:
                raise self._damage.with_traceback(None)
            tx.execute("BEGIN IMMEDIATE")
            changes = self._writer.total_changes()
            while self._waiting and time.monotonic() < deadline:
                group.append(change := self._waiting.popleft())
                outcomes.append(self._apply(change, tx))
            self.before_commit(tx)
            if self.trouble and self._writer.total_changes() == changes:
                tx.execute(_TRIAL_WRITE)
        except Exception as error:
            self._abort(group, error)
        else:
            self._commits.put(
                lambda error: self._abort(group, error) if error else self._end(tx, group, outcomes)
            )

    def _apply(self, change: _Change, tx: _Transaction) -> tuple[Any, Exception | None]:
        if self.refusal and not change.patient:
            return None, self.refusal
        callbacks = len(tx.callbacks)
        tx.execute("SAVEPOINT change")
        try:
            value = change.apply(tx)
        except _STORAGE_ERRORS:
            raise
        except BaseException as error:
            tx.execute("ROLLBACK TO change; RELEASE change")
            del tx.callbacks[callbacks:]
            self.after_rollback(tx)
            return None, _raisable(error)
        tx.execute("RELEASE change")
        return value, None

    def _commit_forever(self) -> None:
        while finish := self._commits.get():
            try:
                self._writer.execute("COMMIT")
            except apsw.Error as error:
                self._loop.call_soon_threadsafe(finish, error)
            else:
                self._loop.call_soon_threadsafe(finish, None)
            del finish  # or the last changes would hold their files for as long as the daemon is idle

    def _end(
        self, tx: _Transaction, group: list[_Change], outcomes: list[tuple[Any, Exception | None]]
    ) -> None:
        if self.trouble and not self._damage:
            log.info("writing_again")
            self.trouble = None
            self._writer.set_busy_timeout(BUSY_MILLISECONDS)
        self.verify()
        if self.spare.short and not self.refusal:
            self.spare.take()
        self._on_commit()
        for callback in tx.callbacks:
            try:
                callback()
            except BaseException:
                log.exception("after_commit_failed")
        for change, (value, error) in zip(group, outcomes, strict=True):
            if change.result.cancelled():
                continue
            if self.refusal and not change.patient:
                change.result.set_exception(self.refusal.with_traceback(None))
            elif error:
                change.result.set_exception(error)
            else:
                change.result.set_result(value)
        if self._waiting:
            self._loop.call_soon(self._begin)
        else:
            self._busy = False

    def _abort(self, group: list[_Change], cause: Exception) -> None:
        if self.is_closed:
            return
        if isinstance(cause, apsw.CorruptError):
            self._damaged(cause)
        trouble = self._damage or unwritable(self.path, cause, self._writer)
        if not self.trouble:
            log.error("write_failed", code=trouble.code, cause=repr(cause))
        self.trouble = trouble
        if self._writer.in_transaction:
            self._writer.execute("ROLLBACK")
        # Waiting for another program's lock at every try would keep the loop from answering anyone.
        self._writer.set_busy_timeout(0)
        with suppress(apsw.Error, StorageError):
            self.after_rollback(self)
        changes, self._waiting = [*group, *self._waiting], deque()
        made_room = trouble.code == "DISK_FULL" and any(c.use_spare for c in changes) and self.spare.give_up()
        for change in changes:
            if change.patient or (made_room and change.use_spare):
                self._waiting.append(change)
            elif not change.result.cancelled():
                change.result.set_exception(trouble)
        # Even with nothing waiting: the claims of the lost transaction must be made again.
        self._loop.call_later(0 if made_room else _RETRY_SECONDS, self._begin)

    def _damaged(self, cause: apsw.Error) -> StorageError:
        """From here on nothing is written, so that the file stays as a repair would need it."""
        self.trouble = self._damage = damaged(self.path, cause)
        return self._damage


def _raisable(error: BaseException) -> Exception:
    # A future refuses StopIteration, which `next` raises for a missing row, and SystemExit would end the loop.
    if isinstance(error, Exception) and not isinstance(error, StopIteration):
        return error
    wrapper = RuntimeError(f"the function raised {type(error).__name__}")
    wrapper.__cause__ = error
    return wrapper

"""Bytes stored by content hash: the file first, then its row."""

import asyncio
import gc
import hashlib
import os
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import NamedTuple
from weakref import WeakValueDictionary

import structlog

from paintonce.daemon.config import Config, DaemonSettings
from paintonce.daemon.database import Database
from paintonce.daemon.disk import Disk
from paintonce.daemon.jobs.queries import IN_LIST
from paintonce.daemon.write_errors import HOW_TO_FREE, unwritable
from paintonce.plugins import Reader, StorageError, StoredFile, Transaction, as_json, steps

_RETRY_SECONDS = 1
_LARGE_BYTES = 512 << 10  # below this, hashing takes less than handing it to a thread
_BOOKKEEPING_BYTES = 1_000_000
_LARGEST_TRIAL_BYTES = 8 << 20
_REFERRED = "SELECT 1 FROM file_ref WHERE file = ? LIMIT 1"
_SOURCES = f"SELECT DISTINCT source_type, source_id FROM file_ref WHERE file {IN_LIST} LIMIT 3"
# The names of the files that the call being answered has added to the store.
_added: ContextVar[set[str] | None] = ContextVar("added", default=None)

log = structlog.get_logger()


class Inventory(NamedTuple):
    files: int
    size: int
    loose_size: int  # of the files that nothing refers to
    missing: int  # referred to, and gone or cut short
    missed_by: list[tuple[str, str]]  # the type and id of a few sources that refer to those


class FileStore:
    def __init__(self, folder: Path, db: Database, config: Config) -> None:
        folder.mkdir(mode=0o700, exist_ok=True)
        self.folder = folder
        self.frozen = asyncio.Lock()  # nothing is swept while it is held
        self.waiting_for_room = 0  # patient puts, whose bytes are only in memory
        self.trouble: StorageError | None = None  # why the last write failed, until one succeeds
        self._failed_size = 0
        self._trying: asyncio.Task[None] | None = None
        self._arriving = 0  # bytes being written, which the disk may still count as free
        # Added by a call that is not answered yet, and wanted by nobody else.
        self._unshared: set[str] = set()
        self._db, self._config = db, config
        # Files between `put` and `refer`. A grace period alone would trust the clock.
        self._in_use: WeakValueDictionary[str, StoredFile] = WeakValueDictionary()
        self.write = Disk().write

    @property
    def reserve(self) -> float:
        """The bytes that are kept free for results on their way."""
        return self._config.get(DaemonSettings).files.keep_free_mb * 1e6

    @property
    def free(self) -> int:
        # A store that the user has deleted is made again by the next write.
        return shutil.disk_usage(self.folder if self.folder.exists() else self.folder.parent).free

    @property
    def has_room(self) -> bool:
        return not (self.waiting_for_room or self.trouble) and self.free >= self.reserve

    def path(self, name: str) -> Path:
        return self.folder / name

    async def put(
        self, data: bytes, extension: str, *, patient: bool = False, bookkeeping: bool = False
    ) -> StoredFile:
        name = await _name_of(data, extension)
        is_new = not patient and not self.path(name).exists()
        if is_new and not (bookkeeping and len(data) <= _BOOKKEEPING_BYTES):
            self._respect_reserve(len(data))
        if is_new and name not in self._in_use and (added := _added.get()) is not None:
            added.add(name)
            self._unshared.add(name)
        file = self._hold(name, len(data))
        await self.fill(file, data, patient=patient)
        return file

    @contextmanager
    def undo_if_refused(self) -> Iterator[None]:
        """If the block raises, the files that only it has put go at once, and not at some later sweep."""
        token = _added.set(added := set[str]())
        try:
            yield
        except Exception:
            for name in self._unshared.intersection(added):
                self._in_use.pop(name, None)
                with suppress(OSError, StorageError):
                    self._unlink(name)
            raise
        finally:
            self._unshared.difference_update(added)
            _added.reset(token)

    async def name(self, data: bytes, extension: str) -> StoredFile:
        return self._hold(await _name_of(data, extension), len(data))

    def hold(self, name: str) -> StoredFile | None:
        try:
            size = self.path(name).stat().st_size
        except FileNotFoundError:
            return None
        self._unshared.discard(name)
        return self._hold(name, size)

    async def fill(self, file: StoredFile, data: bytes, *, patient: bool = False) -> None:
        while True:
            try:
                return await self._keep(f"{self.folder}/{file.name}", data)
            except OSError as error:
                trouble = self._note_failure(error, len(data))
                if not patient:
                    raise trouble from error
            self.waiting_for_room += 1
            try:
                await asyncio.sleep(_RETRY_SECONDS)
            finally:
                self.waiting_for_room -= 1

    def refer(self, tx: Transaction, file: StoredFile, source_type: str, source_id: str, role: str) -> None:
        tx.execute("INSERT OR IGNORE INTO file_entry VALUES (?, ?)", (file.name, file.size))
        tx.execute(
            "INSERT OR IGNORE INTO file_ref VALUES (?, ?, ?, ?)", (source_type, source_id, role, file.name)
        )

    def release(self, tx: Transaction, source_type: str, source_ids: Iterable[str]) -> None:
        tx.execute(
            f"DELETE FROM file_ref WHERE source_type = ? AND source_id {IN_LIST}",
            (source_type, as_json(source_ids)),
        )

    def sources(self, db: Reader, sha256: str, source_type: str, role: str) -> list[str]:
        referring = """SELECT source_id FROM file_ref INDEXED BY file_ref_file
            WHERE file > ?1 AND file < ?1 || '/' AND source_type = ?2 AND role = ?3"""
        return [source for (source,) in db.execute(referring, (sha256, source_type, role))]

    async def sweep(self, grace: float, *, dry_run: bool = False) -> list[int]:
        """Remove the files that nothing refers to, and give their sizes."""
        async with self.frozen:
            if self._in_use:
                gc.collect()  # in an idle daemon, an ended job's garbage could hold its files for days
            orphans = await self._db.scan(partial(self._orphans, time.time() - grace))
            if dry_run:
                return list(orphans.values())
            sizes = []
            for names in steps(list(orphans), 100):
                # Files go before rows, so that a sweep can make room on a full disk.
                gone = [name for name in names if self._unlink(name)]
                sizes += [orphans[name] for name in gone]
                await self._db.write(partial(_forget, gone), use_spare=True)
            return sizes

    async def inventory(self) -> Inventory:
        async with self.frozen:
            gc.collect()  # as for the sweep
            return await self._db.scan(partial(self._count, set(self._in_use)))

    async def try_writing(self) -> None:
        """Bring `trouble` up to date. After a failure, the trial is as large as the write that failed."""
        trial, size = self.path(".trial-write"), self._failed_size if self.trouble else 1
        try:
            await self.write(str(trial), bytes(size), replace=True)
            trial.unlink(missing_ok=True)
        except OSError as error:
            self._note_failure(error, size)
        else:
            self._note_success()

    def _hold(self, name: str, size: int) -> StoredFile:
        if name not in (_added.get() or ()):
            self._unshared.discard(name)
        return self._in_use.setdefault(name, StoredFile(name, size))

    def _respect_reserve(self, size: int) -> None:
        if self.free - self._arriving - size < self.reserve:
            raise StorageError(
                f"There is no room for this in {self.folder}: its disk must keep {self.reserve / 1e6:,.0f} MB free "
                "for results on their way (`files.keep_free_mb`).",
                f"Free some disk space, or send less at once. {HOW_TO_FREE}",
                code="DISK_FULL",
            )

    def _note_failure(self, error: OSError, size: int) -> StorageError:
        if not self.trouble:
            log.error("store_failed", cause=repr(error))
        self.trouble = unwritable(self.folder, error)
        self._failed_size = min(size, _LARGEST_TRIAL_BYTES)
        if not self._trying or self._trying.done():
            self._trying = asyncio.create_task(self._try_until_mended())
        return unwritable(self.folder, error)  # a new one, as `trouble` must not hold on to a caller's frames

    def _note_success(self) -> None:
        if self.trouble and not self.waiting_for_room:
            log.info("storing_again")
            self.trouble = None

    async def _try_until_mended(self) -> None:
        """Nothing is bought meanwhile, so no other write may come to show that the trouble is over."""
        while self.trouble:
            await asyncio.sleep(_RETRY_SECONDS)
            if self.trouble and not self.waiting_for_room:
                await self.try_writing()

    async def _keep(self, path: str, data: bytes) -> None:
        self._arriving += len(data)
        try:
            await self.write(path, data, mode=0o400)
        except FileExistsError:
            # On some file systems a crash can leave a name claimed and empty.
            if os.path.getsize(path) != len(data):
                await self.write(path, data, replace=True, mode=0o400)
        finally:
            self._arriving -= len(data)
        self._note_success()

    def _count(self, in_use: set[str], db: Reader) -> Inventory:
        wanted = dict(
            db.execute("SELECT name, size FROM file_entry WHERE name IN (SELECT file FROM file_ref)")
        )
        # A file is named before it is written.
        in_use |= {name for name in wanted if name in self._in_use}
        sizes = {}
        with suppress(FileNotFoundError), os.scandir(self.folder) as entries:
            for entry in entries:
                with suppress(FileNotFoundError):
                    sizes[entry.name] = entry.stat().st_size
        loose = sum(size for name, size in sizes.items() if name not in wanted and name not in in_use)
        missing = [name for name, size in wanted.items() if sizes.get(name) != size and name not in in_use]
        sources = list(db.execute(_SOURCES, (as_json(missing),)))
        return Inventory(len(sizes), sum(sizes.values()), loose, len(missing), sources)

    def _orphans(self, older_than: float, db: Reader) -> dict[str, int]:
        referred = {name for (name,) in db.execute("SELECT DISTINCT file FROM file_ref")}
        with os.scandir(self.folder) as entries:
            loose = (
                e for e in entries if e.name not in referred and e.name not in self._in_use and e.is_file()
            )
            return {
                entry.name: entry.stat().st_size for entry in loose if entry.stat().st_mtime <= older_than
            }

    def _unlink(self, name: str) -> bool:
        # With no await between the check and the unlink, no `put` can slip in.
        if name in self._in_use or any(self._db.execute(_REFERRED, (name,))):
            return False
        self.path(name).unlink(missing_ok=True)
        return True


async def _name_of(data: bytes, extension: str) -> str:
    if not extension.isalnum():
        raise ValueError(f"{extension!r} is not a file extension")
    large = len(data) > _LARGE_BYTES
    digest = await asyncio.to_thread(hashlib.sha256, data) if large else hashlib.sha256(data)
    return f"{digest.hexdigest()}.{extension}"


def _forget(names: list[str], tx: Transaction) -> None:
    tx.executemany(
        f"DELETE FROM file_entry WHERE name = ? AND NOT EXISTS ({_REFERRED})", [(n, n) for n in names]
    )

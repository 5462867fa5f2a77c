"""Bytes stored by content hash: the file first, then its row."""

import asyncio
import gc
import hashlib
import os
import shutil
import time
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from weakref import WeakValueDictionary

from paintonce.daemon.config import Config, DaemonSettings
from paintonce.daemon.database import Database
from paintonce.daemon.disk import Disk
from paintonce.daemon.jobs.queries import IN_LIST
from paintonce.daemon.schema import unwritable
from paintonce.plugins import Reader, StoredFile, Transaction, as_json, steps

_RETRY_SECONDS = 1
_LARGE_BYTES = 512 << 10  # below this, hashing takes less than handing it to a thread
_REFERRED = "SELECT 1 FROM file_ref WHERE file = ? LIMIT 1"


class FileStore:
    def __init__(self, folder: Path, db: Database, config: Config) -> None:
        folder.mkdir(mode=0o700, exist_ok=True)
        self.folder = folder
        self.frozen = asyncio.Lock()  # nothing is swept while it is held
        self.waiting_for_room = 0  # patient puts, whose bytes are only in memory
        self._db, self._config = db, config
        # Files between `put` and `refer`. A grace period alone would trust the clock.
        self._in_use: WeakValueDictionary[str, StoredFile] = WeakValueDictionary()
        self.write = Disk().write

    @property
    def has_room(self) -> bool:
        floor = self._config.get(DaemonSettings).files.keep_free_mb * 1e6
        return not self.waiting_for_room and shutil.disk_usage(self.folder).free >= floor

    def path(self, name: str) -> Path:
        return self.folder / name

    async def put(self, data: bytes, extension: str, *, patient: bool = False) -> StoredFile:
        file = await self.name(data, extension)
        await self.fill(file, data, patient=patient)
        return file

    async def name(self, data: bytes, extension: str) -> StoredFile:
        if not extension.isalnum():
            raise ValueError(f"{extension!r} is not a file extension")
        digest = (
            await asyncio.to_thread(hashlib.sha256, data)
            if len(data) > _LARGE_BYTES
            else hashlib.sha256(data)
        )
        name = f"{digest.hexdigest()}.{extension}"
        return self._in_use.setdefault(name, StoredFile(name, len(data)))

    async def fill(self, file: StoredFile, data: bytes, *, patient: bool = False) -> None:
        while True:
            try:
                return await self._keep(f"{self.folder}/{file.name}", data)
            except OSError as error:
                if not patient:
                    raise unwritable(self.folder, error.strerror) from error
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
                await self._db.write(partial(_forget, gone))
            return sizes

    async def _keep(self, path: str, data: bytes) -> None:
        try:
            await self.write(path, data, mode=0o400)
        except FileExistsError:
            # On some file systems a crash can leave a name claimed and empty.
            if os.path.getsize(path) != len(data):
                await self.write(path, data, replace=True, mode=0o400)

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


def _forget(names: list[str], tx: Transaction) -> None:
    tx.executemany(
        f"DELETE FROM file_entry WHERE name = ? AND NOT EXISTS ({_REFERRED})", [(n, n) for n in names]
    )

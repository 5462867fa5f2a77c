"""Stopping a daemon whose lock or database has been deleted, moved, replaced or overwritten.

No command could reach such a daemon, and the next one would not know what it had bought. The check runs after
every commit and before its callers hear of it, so it stands between an intent and its request. inotify tells
an idle daemon, which needs no timer for it.
"""

import asyncio
import os
import tempfile
from contextlib import suppress
from pathlib import Path

import structlog

from paintonce.daemon import pinned
from paintonce.daemon.host import Daemon
from paintonce.daemon.jobs.queries import OPEN
from paintonce.daemon.pinned import PinnedFile
from paintonce.plugins import Pause, StorageError

_SETTLE_SECONDS = 1  # `rm -r` takes the files one by one, and what is left decides how to stop
_DRAIN_SECONDS = 60
_UNDERWAY = f"SELECT 1 FROM job WHERE {OPEN} AND underway AND state != 'delayed' LIMIT 1"

log = structlog.get_logger()


class FolderGuard:
    def __init__(self, daemon: Daemon, lock: PinnedFile) -> None:
        self._daemon = daemon
        self._database = PinnedFile(daemon.paths.database)
        self._store = PinnedFile(daemon.paths.files)
        self._guarded = [lock, self._database]
        # The latest commits are only in the write-ahead log.
        with suppress(FileNotFoundError):
            self._guarded.append(PinnedFile(Path(f"{daemon.paths.database.resolve()}-wal")))
        self._spare_store: Path | None = None
        self._leaving: asyncio.Task[None] | None = None
        self._written_at, self._is_overwritten = self._database.written_at, False
        daemon.db.before_begin, daemon.db.verify = self._before_begin, self._after_commit
        if (events := pinned.watch(self._guarded)) is not None:
            asyncio.get_running_loop().add_reader(events, self._on_event, events)

    def check(self) -> None:
        lost = [self._database] if self._is_overwritten else [f for f in self._guarded if not f.is_in_place]
        if lost and not self._leaving:
            self._refuse_work(lost[0].path)
            self._leaving = asyncio.create_task(self._leave())
        if self._leaving:
            self._follow_store()

    def _before_begin(self) -> None:
        """Only our own commits write to the database's file, so a change between two of them is another's."""
        if self._database.written_at != self._written_at:
            self._is_overwritten = True
            self.check()

    def _after_commit(self) -> None:
        self._written_at = self._database.written_at
        self.check()

    def _on_event(self, events: int) -> None:
        os.read(events, 1 << 16)
        if not self._daemon.db.is_closed:  # closing it deletes the write-ahead log
            self.check()

    def _refuse_work(self, lost: Path) -> None:
        log.error("data_folder_changed", file=str(lost))
        refusal = StorageError(
            f"{lost} was deleted, moved, replaced or overwritten, so this daemon starts nothing more and is stopping.",
            "Try again when it has gone, within about a minute. The next command starts a new one.",
            code="DATA_FOLDER_CHANGED",
        )
        self._daemon.db.refusal = refusal
        # In memory only: if the folder was merely moved, its work goes on there under the next daemon.
        self._daemon.jobs.pauses = [Pause("", "", refusal.problem), *self._daemon.jobs.pauses]

    def _follow_store(self) -> None:
        """Late results belong beside the database that names them, and never in a folder that took its place."""
        folder = self._store.location if self._database.location else None
        if not (folder or self._spare_store):
            with suppress(OSError):
                self._spare_store = Path(tempfile.mkdtemp(prefix="paintonce-rescued-"))
                log.warning("store_moved", folder=str(self._spare_store))
        self._daemon.files.folder = folder or self._spare_store or self._daemon.files.folder

    async def _leave(self) -> None:
        try:
            await asyncio.sleep(_SETTLE_SECONDS)
            if self._is_overwritten or not self._database.location:
                await self._drain()
        finally:
            self._daemon.stopping.set()

    async def _drain(self) -> None:
        """With the database gone, no later daemon can collect what has been paid for."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_DRAIN_SECONDS):
                while any(self._daemon.db.execute(_UNDERWAY)):
                    await asyncio.sleep(0.1)

    def close(self) -> None:
        if self._spare_store:
            with suppress(OSError):
                self._spare_store.rmdir()  # unless a picture came

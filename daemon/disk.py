"""Writing files so that a crash leaves all of each or none.

As in the database, writes that arrive together form a group: the disk takes their bytes at once, and their
folder is synced once. Each folder has its own groups, so a slow one holds up no other.
"""

import asyncio
import errno
import os
import secrets
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

_LARGEST_GROUP = 64
_DESCRIPTOR_RETRY_SECONDS = 0.1


@dataclass
class _Write:
    name: str
    source: bytes | Path
    replace: bool
    mode: int
    done: "asyncio.Future[None]"
    file: int = -1
    draft: str | None = None  # its name until it is whole, where it needs one
    error: OSError | None = None


class Disk:
    def __init__(self) -> None:
        self._waiting: dict[str, deque[_Write]] = {}

    async def write(
        self, path: str, source: bytes | Path, *, replace: bool = False, mode: int = 0o644
    ) -> None:
        while True:
            try:
                return await self._join_group(path, source, replace, mode)
            except OSError as error:
                # Descriptors come free as requests end, so a lack of them says nothing about this file.
                if error.errno not in (errno.EMFILE, errno.ENFILE):
                    raise
            await asyncio.sleep(_DESCRIPTOR_RETRY_SECONDS)

    async def _join_group(self, path: str, source: bytes | Path, replace: bool, mode: int) -> None:
        folder, name = os.path.split(path)
        loop = asyncio.get_running_loop()
        if folder not in self._waiting:
            self._waiting[folder] = deque()
            loop.call_soon(self._next_group, folder)
        self._waiting[folder].append(write := _Write(name, source, replace, mode, loop.create_future()))
        await write.done

    def _next_group(self, folder: str) -> None:
        waiting = self._waiting[folder]
        if group := [waiting.popleft() for _ in range(min(len(waiting), _LARGEST_GROUP))]:
            written = asyncio.get_running_loop().run_in_executor(None, _write_group, folder, group)
            written.add_done_callback(partial(self._report, folder, group))
        else:
            del self._waiting[folder]

    def _report(self, folder: str, group: list[_Write], written: "asyncio.Future[None]") -> None:
        for write in group:
            if write.done.cancelled():
                continue
            if error := written.exception() or write.error:
                write.done.set_exception(error)
            else:
                write.done.set_result(None)
        self._next_group(folder)


def _write_group(path: str, group: list[_Write]) -> None:
    if not os.path.isdir(path):
        _make_folder(Path(path))
    with ExitStack() as cleanup:
        cleanup.callback(os.close, folder := os.open(path, os.O_RDONLY | os.O_DIRECTORY))
        steps: list[Callable[[_Write], None]] = [
            partial(_fill, folder, cleanup),
            lambda write: os.fdatasync(write.file),
            partial(_give_name, folder),
            lambda write: os.fsync(write.file),  # its count of links
        ]
        for step in steps:
            for write in group:
                try:
                    if not write.error:
                        step(write)
                except OSError as error:
                    write.error = error.with_traceback(None)
        # Also for a name that was taken: its caller may settle for that file, whose writer may have died.
        os.fsync(folder)


def _fill(folder: int, cleanup: ExitStack, write: _Write) -> None:
    try:
        # A file with no name until it is whole leaves nothing behind.
        write.file = os.open(".", os.O_WRONLY | os.O_TMPFILE, write.mode, dir_fd=folder)
    except OSError as error:
        if error.errno not in (errno.EOPNOTSUPP, errno.EISDIR):
            raise
        write.draft = _draft_name()
        write.file = os.open(write.draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, write.mode, dir_fd=folder)
    cleanup.callback(_tidy, folder, write)
    if isinstance(write.source, Path):
        cleanup.callback(os.close, source := os.open(write.source, os.O_RDONLY))
        while os.sendfile(write.file, source, None, 1 << 30):
            pass
        # Once an image is copied out, neither copy is read here again. Their pages serve the next ones.
        _uncache(source)
        cleanup.callback(_uncache, write.file)
    else:
        rest = memoryview(write.source)
        while rest:
            rest = rest[os.write(write.file, rest) :]
    _uncache(write.file)  # so that the group's syncs overlap


def _uncache(file: int) -> None:
    """Drop the pages that are on disk, and start writing the others without waiting."""
    os.posix_fadvise(file, 0, 0, os.POSIX_FADV_DONTNEED)


def _give_name(folder: int, write: _Write) -> None:
    if not write.draft:
        write.draft = _draft_name() if write.replace else None
        os.link(f"/proc/self/fd/{write.file}", write.draft or write.name, dst_dir_fd=folder)
    elif not write.replace:
        # Claims the name, on file systems that have no hard links either.
        os.close(os.open(write.name, os.O_CREAT | os.O_EXCL, write.mode, dir_fd=folder))
    if write.draft:
        os.replace(write.draft, write.name, src_dir_fd=folder, dst_dir_fd=folder)
        write.draft = None


def _tidy(folder: int, write: _Write) -> None:
    os.close(write.file)
    if write.draft:
        with suppress(OSError):
            os.unlink(write.draft, dir_fd=folder)


def _draft_name() -> str:
    return f".paintonce-{secrets.token_hex(8)}.part"


def _make_folder(path: Path) -> None:
    if not path.parent.exists():
        _make_folder(path.parent)
    with suppress(FileExistsError):
        path.mkdir()
    parent = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(parent)
    finally:
        os.close(parent)

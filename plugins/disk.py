"""Writing a file so that a crash leaves all of it or none."""

import errno
import os
import secrets
from contextlib import suppress
from pathlib import Path


def write_durably(path: Path, data: bytes, *, replace: bool = False, mode: int = 0o644) -> None:
    """On return the file is on disk. Without `replace`, an existing name raises `FileExistsError`."""
    try:
        folder = os.open(path.parent, os.O_RDONLY | os.O_DIRECTORY)
    except FileNotFoundError:
        _make_folder(path.parent)
        folder = os.open(path.parent, os.O_RDONLY | os.O_DIRECTORY)
    try:
        if replace or not _link_unnamed(folder, path.name, data, mode):
            _rename_into_place(folder, path, data, mode, replace)
        os.fsync(folder)
    except FileExistsError:
        # A caller may settle for the file that is there, whose writer may not have got this far.
        os.fsync(folder)
        raise
    finally:
        os.close(folder)


def _link_unnamed(folder: int, name: str, data: bytes, mode: int) -> bool:
    """A file with no name until it is whole leaves nothing behind. False where the file system has none."""
    try:
        file = os.open(".", os.O_WRONLY | os.O_TMPFILE, mode, dir_fd=folder)
    except OSError as error:
        if error.errno in (errno.EOPNOTSUPP, errno.EISDIR):
            return False
        raise
    try:
        _fill(file, data)
        os.link(f"/proc/self/fd/{file}", name, dst_dir_fd=folder)
    finally:
        os.close(file)
    return True


def _rename_into_place(folder: int, path: Path, data: bytes, mode: int, replace: bool) -> None:
    part = path.with_name(f".paintonce-{secrets.token_hex(8)}.part")
    try:
        if not _link_unnamed(folder, part.name, data, mode):
            file = os.open(part, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
            try:
                _fill(file, data)
            finally:
                os.close(file)
        if not replace:
            # Claims the name, on file systems that have no hard links either.
            path.touch(exist_ok=False)
        part.replace(path)
    finally:
        part.unlink(missing_ok=True)


def _fill(file: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(file, rest) :]
    os.fsync(file)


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

"""Saving a report. It replaces only what paintonce wrote and nobody has edited since."""

import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from paintonce.ipc.errors import BadInput


def require_replaceable(path: Path, what: str, is_untouched: Callable[[Path], bool]) -> None:
    if path.is_symlink():
        raise BadInput(f"{path} is a link, which is never followed.", "Give a plain file's name with --out.")
    if not path.exists():
        return
    # An empty file, as from mktemp, has nothing to lose.
    if not path.is_file() or (path.stat().st_size and not is_untouched(path)):
        raise BadInput(
            f"{path} exists, and is not {what} as paintonce wrote it. "
            "It is your own, has been edited, or dates from paintonce 0.1.0, which kept no record.",
            "Delete it or move it away, or choose another name with --out.",
        )
    if not os.access(path, os.W_OK):
        raise BadInput(f"{path} is read-only.", "Choose another name with --out.")


@contextmanager
def saving(what: str, path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise BadInput(
            f"The {what} cannot be saved as {path}: {getattr(error, 'strerror', error)}.",
            "Choose another place with --out.",
        ) from None


def write_whole(path: Path, data: bytes) -> None:
    """An interrupted write must not leave half a file, which the next run would trust."""
    part = path.with_name(f".paintonce-{secrets.token_hex(8)}.part")
    try:
        with part.open("xb") as file:
            with suppress(OSError):  # the file may be new, and some file systems have no modes
                shutil.copymode(path, part)
            file.write(data)
        part.replace(path)
    finally:
        part.unlink(missing_ok=True)

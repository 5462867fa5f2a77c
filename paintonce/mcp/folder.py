"""The one folder in which an agent may read and write."""

import hashlib
import os
from pathlib import Path

from paintonce import BadInput
from paintonce.ipc.arguments import is_url
from paintonce.ipc.paths import Paths


class Folder:
    def __init__(self, path: str | None, own: Paths) -> None:
        """Without a path it is the current folder, unless that would lay the user's private files open."""
        home = _real(Path.home())
        start = _real(path or ".")
        folders = [_real(each) for each in (own.data, own.settings)]
        is_open = home.is_relative_to(start) or _is_hidden(start) or start in folders
        root = _real(home / "Pictures/paintonce") if path is None and is_open else start
        self.root = str(root)
        self.start = str(start)  # 0.1.0 worked here in any case
        self._private = [_real(own.files), _real(own.keys), *(f for f in folders if f.is_relative_to(root))]
        if not self.holds(self.root):
            raise BadInput(f"{root} holds paintonce's own files.", "Give another folder with --folder.")

    def holds(self, path: str) -> bool:
        real = _real(path)
        return (
            real.is_relative_to(self.root)
            and not _is_hidden(real.relative_to(self.root))
            and not any(map(real.is_relative_to, self._private))
        )

    def resolve(self, given: str) -> str:
        """The real path, which is what the daemon is given, so that it follows no link that we did not."""
        if is_url(given):
            said = "An agent may not name a URL."
            raise BadInput(said, f"Give the path of a file in {self.root}.", code="OUTSIDE_FOLDER")
        if "\0" not in given:
            path = os.path.realpath(os.path.join(self.root, os.path.expanduser(given)))
            # At a loop of links, realpath gives up and leaves the rest unresolved.
            if self.holds(path) and os.path.realpath(path) == path:
                return path
        raise BadInput(
            f"{given[:200]!r} is outside {self.root}, or in a private part of it.",
            "Use a path in that folder, with no link that leads out of it, no name that begins with a dot, "
            "and none of paintonce's own folders.",
            code="OUTSIDE_FOLDER",
        )

    def destination(self, given: str) -> str:
        path = self.resolve(given)
        return os.path.join(path, "") if given.endswith("/") or path == self.root else path


def content_digest(path: str) -> str:
    try:
        # Opening a named pipe would block for ever.
        if not os.path.isfile(path):
            raise OSError(0, "there is no such file")
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise BadInput(
            f"The input image {path} cannot be read: {error.strerror}.", "Check the path."
        ) from None


def _real(path: str | Path) -> Path:
    return Path(os.path.realpath(path))


def _is_hidden(path: Path) -> bool:
    return any(part.startswith(".") for part in path.parts)

"""The one folder in which an agent may read and write."""

import hashlib
import os
from pathlib import Path

from paintonce import BadInput


class Folder:
    def __init__(self, path: str) -> None:
        self.root = os.path.realpath(path)

    def holds(self, path: str) -> bool:
        return Path(os.path.realpath(path)).is_relative_to(self.root)

    def resolve(self, given: str) -> str:
        """The real path, which is what the daemon is given, so that it follows no link that we did not."""
        if "\0" not in given:
            path = os.path.realpath(os.path.join(self.root, os.path.expanduser(given)))
            # At a loop of links, realpath gives up and leaves the rest unresolved.
            if self.holds(path) and os.path.realpath(path) == path:
                return path
        raise BadInput(
            f"{given[:200]!r} is not inside {self.root}.",
            "Use a path in that folder, and no link that leads out of it.",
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

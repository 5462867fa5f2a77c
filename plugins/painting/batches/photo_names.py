"""Finding the file that a cell names, as a person would: whatever its case, stray spaces or Unicode form."""

import os
import unicodedata
from collections import defaultdict
from contextlib import suppress

from paintonce.ipc.tables import column_key
from paintonce.plugins import BadInput

_MOST_NAMED = 5


class PhotoNames:
    """Lists each folder once, however many rows look in it."""

    def __init__(self) -> None:
        self._folders: dict[str, dict[str, list[str]]] = {}

    def find(self, path: str) -> str:
        """The path itself if it exists or if nothing is like it. Otherwise the one file that reads the same."""
        if os.path.lexists(path):
            return path
        folder, name = os.path.split(path)
        alike = [
            file
            for each in self._folders_like(folder)
            for file in self._with_stem(each, name)
            if os.path.isfile(file)
        ]
        fitting = [file for file in alike if _as_read(os.path.basename(file)) == _as_read(name)]
        if len(fitting) == 1:
            return fitting[0]
        if fitting:
            said = f"The input image {path} could be any of {len(fitting)} files: {_listed(fitting)}."
            raise BadInput(said, "Write one's name exactly, or rename the others.")
        if alike:
            raise BadInput(f"The input image {path} is not there.", f"Did you mean {_listed(alike)}?")
        return path

    def _folders_like(self, path: str) -> list[str]:
        found = ["/"]
        for name in filter(None, path.split("/")):
            found = [each for parent in found for each in self._subfolders(parent, name)]
        return found

    def _subfolders(self, parent: str, name: str) -> list[str]:
        if os.path.isdir(exact := os.path.join(parent, name)):
            return [exact]
        alike = self._with_stem(parent, name)
        return [path for path in alike if _as_read(os.path.basename(path)) == _as_read(name)]

    def _with_stem(self, folder: str, name: str) -> list[str]:
        """The paths in a folder that read like the name, whatever their endings."""
        if folder not in self._folders:
            self._folders[folder] = defaultdict(list)
            with suppress(OSError, ValueError):
                for entry in sorted(os.listdir(folder)):
                    self._folders[folder][_stem(entry)].append(os.path.join(folder, entry))
        return self._folders[folder].get(_stem(name), [])


def _as_read(name: str) -> str:
    visible = "".join(character for character in name if unicodedata.category(character) != "Cf")
    return ".".join(map(column_key, visible.split(".")))


def _stem(name: str) -> str:
    return os.path.splitext(_as_read(name))[0]


def _listed(paths: list[str]) -> str:
    # Names that differ only in their Unicode form look the same unless they are escaped.
    look_same = len({unicodedata.normalize("NFC", path) for path in paths}) < len(paths)
    named = [ascii(path) if look_same else repr(path) for path in paths[:_MOST_NAMED]]
    return " or ".join(named + ["others"] * (len(paths) > _MOST_NAMED))

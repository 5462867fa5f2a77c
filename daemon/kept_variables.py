"""Secret variables that outlive a crash, in a file that exists only in memory (a memfd).

Whoever restarts the daemon holds that file open, be it the supervisor or systemd, and hands it to the next daemon.
It is a log with one line for each change, so a kill in the middle of a write spoils no earlier line.
"""

import json
import os
from collections.abc import Mapping
from contextlib import suppress

from paintonce.ipc import linux

Label = tuple[str, ...]


def new_file() -> int:
    file = linux.memfd_create("paintonce-variables")
    os.fchmod(file, 0)  # or it could be opened by its name under /proc
    return file


class KeptVariables:
    def __init__(self, file: int | None = None) -> None:
        self._file = file
        self.by_label: dict[Label, Mapping[str, str]] = {}
        if file is not None:
            for line in os.pread(file, os.fstat(file).st_size, 0).splitlines():
                with suppress(ValueError):
                    label, variables = json.loads(line)
                    self.by_label[tuple(label)] = variables

    def keep(self, label: Label, variables: Mapping[str, str]) -> None:
        if self.by_label.get(label) != variables:
            self.by_label[label] = dict(variables)
            if self._file is not None:
                line = b"\n" + json.dumps([label, self.by_label[label]]).encode()
                with suppress(OSError):  # a limit on the size of files holds for this one too
                    os.pwrite(self._file, line, os.fstat(self._file).st_size)

    def wipe(self) -> None:
        """The next daemon gets none of them, nor any that come later."""
        if self._file is not None:
            os.ftruncate(self._file, 0)
            self._file = None

"""The note that a daemon leaves as it ends, for clients, which cannot read the database.

A daemon removes the note before it starts any job. So a note is never out of date, and after a power cut
there is none.
"""

from contextlib import suppress

import msgspec
from msgspec import Struct

from paintonce.ipc.errors import Problem
from paintonce.ipc.paths import Paths
from paintonce.ipc.upkeep import Uncollected


class LastRun(Struct):
    at: float
    uncollected: list[Uncollected] | None = None  # None: not known
    problem: Problem | None = None  # why it could not start, or could not go on


def read(paths: Paths) -> LastRun | None:
    try:
        return msgspec.json.decode(paths.last_run.read_bytes(), type=LastRun)
    except (OSError, ValueError):
        return None


def write(paths: Paths, note: LastRun) -> None:
    # A full disk must not hinder a stop, and a note that was cut short reads as none.
    with suppress(OSError, UnicodeError):
        paths.last_run.write_bytes(msgspec.json.encode(note))

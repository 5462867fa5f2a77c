"""A try is one HTTP request of an app. Who is still waiting for a picture decides whether a retry may have it."""

import time
from typing import NamedTuple

from paintonce.ipc.apps import Leave
from paintonce.plugins import Caller, Reader, Transaction, as_json
from paintonce.plugins.painting.apps.registry import bad_token
from paintonce.plugins.painting.sql import AMONG, column, first, update

_KEPT_SECONDS = 86_400
_JOBS = """SELECT job FROM app_painting AS part JOIN painting ON number = part.painting
    WHERE part.request = ? ORDER BY position"""


class Try(NamedTuple):
    app: str
    request: int
    format: str
    fit: str
    server: str
    is_open: bool
    touched_at: float

    @classmethod
    def find(cls, db: Reader, id: str) -> "Try | None":
        query = "SELECT app, request, format, fit, server, is_open, touched_at FROM app_try WHERE id = ?"
        row = first(db, query, (id,))
        return cls(*row) if row else None

    @classmethod
    def load(cls, db: Reader, id: str) -> "Try":
        if not (found := cls.find(db, id)):
            raise bad_token()  # removing an app deletes its tries
        return found


class Servers:
    """The processes of `serve` that are connected. The tries of one that was killed have no one waiting.

    After a restart of the daemon, each one that still lives is known again from its first call.
    """

    def __init__(self) -> None:
        self._callers: dict[str, Caller] = {}

    def note(self, server: str, caller: Caller) -> None:
        self._callers[server] = caller

    def is_awaited(self, one: Try) -> bool:
        return one.is_open and one.server in self._living()

    def awaited(self, db: Reader) -> set[int]:
        """The requests for which some connection is open."""
        query = f"SELECT request FROM app_try WHERE is_open AND server {AMONG}"
        return set(column(db, query, (as_json(self._living()),)))

    def forget_old_tries(self, tx: Transaction) -> None:
        old = f"touched_at < ? AND NOT (is_open AND server {AMONG})"
        tx.execute(f"DELETE FROM app_try WHERE {old}", (time.time() - _KEPT_SECONDS, as_json(self._living())))

    def _living(self) -> list[str]:
        self._callers = {server: caller for server, caller in self._callers.items() if not caller.has_left()}
        return list(self._callers)


def jobs_of(db: Reader, request: int) -> list[int]:
    """The latest job of each of its paintings."""
    return column(db, _JOBS, (request,))


def leave(leaving: Leave, tx: Transaction) -> None:
    update(tx, "app_try", {"id": leaving.try_id}, is_open=False, touched_at=time.time())
    if leaving.answered and (ended := Try.find(tx, leaving.try_id)):
        update(tx, "app_request", {"number": ended.request}, answered_at=time.time())

"""The pauses in force. They are few, so the table is mirrored in memory."""

from collections.abc import Iterable

import structlog

from paintonce.plugins import Pause, Problem, Reader, Transaction

log = structlog.get_logger()


class Pauses:
    def __init__(self, db: Reader) -> None:
        self.all = _load(db)

    def holding(self, queue: str, batch: str) -> list[Pause]:
        return [pause for pause in self.all if pause.queue in ("", queue) and pause.batch in ("", batch)]

    def add(self, tx: Transaction, pause: Pause) -> None:
        reason = pause.reason
        tx.execute(
            "REPLACE INTO pause VALUES (?, ?, ?, ?, ?, ?)",
            (pause.queue, pause.batch, reason.code, reason.message, reason.next_step, pause.token),
        )
        log.info("paused", queue=pause.queue, batch=pause.batch, code=reason.code)
        # In force at once, so that no job starts in this very transaction.
        self.all = [pause, *(other for other in self.all if _key(other) != _key(pause))]

    def remove(self, tx: Transaction, pauses: Iterable[Pause]) -> None:
        tx.executemany("DELETE FROM pause WHERE queue = ? AND batch = ? AND code = ?", map(_key, pauses))

    def reload(self, db: Reader) -> None:
        self.all = _load(db)


def _key(pause: Pause) -> tuple[str, str, str]:
    return pause.queue, pause.batch, pause.reason.code


def _load(db: Reader) -> list[Pause]:
    rows = db.execute("SELECT queue, batch, token, code, message, next_step FROM pause ORDER BY rowid DESC")
    return [Pause(queue, batch, Problem(*reason), token) for queue, batch, token, *reason in rows]

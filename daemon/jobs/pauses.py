"""The table of pauses. A queue or batch has at most one for each code."""

import time
from collections.abc import Iterable

from paintonce.daemon.jobs import interruptions
from paintonce.plugins import Pause, Problem, Reader, Transaction


def load(db: Reader) -> list[Pause]:
    rows = db.execute(
        "SELECT queue, batch, token, resumable, code, message, next_step FROM pause ORDER BY rowid DESC"
    )
    return [
        Pause(queue, batch, Problem(*reason), token, bool(resumable))
        for queue, batch, token, resumable, *reason in rows
    ]


def add(tx: Transaction, pause: Pause) -> None:
    tx.execute(
        "REPLACE INTO pause (queue, batch, code, message, next_step, token, resumable) VALUES (?, ?, ?, ?, ?, ?, ?)",
        (*key(pause), pause.reason.message, pause.reason.next_step, pause.token, pause.resumable),
    )
    interruptions.begin(tx, "pause", pause.queue, pause.batch, pause.reason, time.time())


def remove(tx: Transaction, pauses: Iterable[Pause]) -> None:
    for each in map(key, pauses):
        tx.execute("DELETE FROM pause WHERE queue = ? AND batch = ? AND code = ?", each)
        interruptions.end(tx, "pause", *each, time.time())


def key(pause: Pause) -> tuple[str, str, str]:
    return pause.queue, pause.batch, pause.reason.code

"""The table of pauses. A queue or batch has at most one for each code and tag."""

import time
from collections.abc import Iterable

from paintonce.daemon.jobs import interruptions
from paintonce.plugins import Pause, Problem, Reader, Transaction


def load(db: Reader) -> list[Pause]:
    rows = db.execute(
        "SELECT queue, batch, token, resumable, tag, code, message, next_step FROM pause ORDER BY rowid DESC"
    )
    return [
        Pause(queue, batch, Problem(*reason), token, bool(resumable), tag)
        for queue, batch, token, resumable, tag, *reason in rows
    ]


def add(tx: Transaction, pause: Pause) -> None:
    tx.execute(
        """REPLACE INTO pause (queue, batch, code, tag, message, next_step, token, resumable)
        VALUES (?, ?, ?, ?, ?, ?, ?, ?)""",
        (*key(pause), pause.reason.message, pause.reason.next_step, pause.token, pause.resumable),
    )
    # One with a tag holds up neither its whole queue nor a batch.
    if not pause.tag:
        interruptions.begin(tx, "pause", pause.queue, pause.batch, pause.reason, time.time())


def remove(tx: Transaction, pauses: Iterable[Pause]) -> None:
    for pause in pauses:
        tx.execute("DELETE FROM pause WHERE (queue, batch, code, tag) = (?, ?, ?, ?)", key(pause))
        if not pause.tag:
            interruptions.end(tx, "pause", pause.queue, pause.batch, pause.reason.code, time.time())


def key(pause: Pause) -> tuple[str, str, str, str]:
    return pause.queue, pause.batch, pause.reason.code, pause.tag

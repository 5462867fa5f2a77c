"""The record of what has held jobs up: pauses, outages, the machine's sleep, and times when no daemon ran.

A row is written when one begins and when it ends, so jobs that run undisturbed pay nothing for it.
"""

import time
from functools import partial

import structlog

from paintonce.daemon.jobs.queries import OPEN
from paintonce.ipc.jobs import Interruption
from paintonce.plugins import Problem, Reader, Transaction

MOST_KEPT = 10_000
_RELAPSE_SECONDS = 2  # what comes back this soon was never over
_FIELDS = "kind, queue, batch, code, message, began_at, ended_at"
_SAME = "kind = ? AND queue = ? AND batch = ? AND code = coalesce(?, code)"
_GO_ON = f"""UPDATE interruption SET message = ?, ended_at = NULL
    WHERE {_SAME} AND (ended_at IS NULL OR ended_at BETWEEN ? AND ?) RETURNING 1"""
_END = f"""UPDATE interruption SET ended_at = max(began_at, ?) WHERE {_SAME} AND ended_at IS NULL
    RETURNING code, ended_at - began_at"""
_TRIM = "DELETE FROM interruption WHERE number <= last_insert_rowid() - ? AND +ended_at IS NOT NULL"
_LAST_WORK = f"""SELECT max(at) FROM (
    SELECT max(coalesce(started_at, created_at)) AS at FROM job WHERE {OPEN}
    UNION ALL SELECT * FROM (SELECT finished_at FROM job WHERE ended IS NOT NULL ORDER BY ended DESC LIMIT 1)
    UNION ALL SELECT max(coalesce(ended_at, began_at)) FROM interruption)"""
_END_EVENTS = {
    "pause": "resumed",
    "outage": "outage_ended",
    "restart": "daemon_was_down",
    "sleep": "machine_slept",
}
_STOPPED = Problem("DAEMON_STOPPED", "The daemon was stopped.")
_DOWN = Problem("DAEMON_DOWN", "The daemon was down (timed from its last work).")

log = structlog.get_logger()


def begin(tx: Transaction, kind: str, queue: str, batch: str, reason: Problem, at: float) -> None:
    key = kind, queue, batch, reason.code
    if not list(tx.execute(_GO_ON, (reason.message, *key, at - _RELAPSE_SECONDS, time.time()))):
        added = f"INSERT INTO interruption ({_FIELDS}) VALUES (?, ?, ?, ?, ?, ?, NULL)"
        tx.execute(added, (*key, reason.message, at))
        tx.execute(_TRIM, (MOST_KEPT,))


def end(tx: Transaction, kind: str, queue: str, batch: str, code: str | None, at: float) -> bool:
    """Whether there was one to end. A `code` of None stands for any."""
    ended = list(tx.execute(_END, (at, kind, queue, batch, code)))
    for own_code, seconds in ended:
        facts = {"queue": queue, "batch": batch, "code": own_code, "seconds": round(seconds, 1)}
        tx.after_commit(partial(log.info, _END_EVENTS[kind], **facts))
    return bool(ended)


def since(db: Reader, at: float) -> list[Interruption]:
    query = f"SELECT {_FIELDS} FROM interruption WHERE ended_at IS NULL OR ended_at > ? ORDER BY began_at"
    return [Interruption(*row) for row in db.execute(query, (at,))]


def daemon_stops(tx: Transaction) -> None:
    if _has_work(tx):
        begin(tx, "restart", "", "", _STOPPED, time.time())


def daemon_starts(crash: str | None, crashed_at: float, tx: Transaction) -> None:
    """`crash` is how the last daemon ended, if a supervisor saw that. A power cut leaves no word at all."""
    now = time.time()
    down_at = crashed_at if crash else now
    if not crash and (_has_work(tx) or since(tx, now)):
        [(last_work,)] = tx.execute(_LAST_WORK)
        down_at = min(last_work, now)
    # Nobody has watched the vendors since. One that is still away is soon noticed again.
    for each in since(tx, now):
        if each.kind == "outage":
            end(tx, "outage", each.queue, "", None, down_at)
    if not end(tx, "restart", "", "", None, now) and _has_work(tx):
        reason = Problem("DAEMON_DIED", f"The daemon died ({crash}) and was restarted.") if crash else _DOWN
        begin(tx, "restart", "", "", reason, down_at)
        end(tx, "restart", "", "", None, now)


def _has_work(db: Reader) -> bool:
    return bool(list(db.execute(f"SELECT 1 FROM job WHERE {OPEN} LIMIT 1")))

"""What becomes of the jobs that were running when the daemon died. It runs before any job starts."""

import random

from paintonce.daemon.jobs import states
from paintonce.daemon.jobs.crashes import Crash
from paintonce.daemon.jobs.manager import CANCELLED, JobManager
from paintonce.daemon.jobs.queries import AMONG
from paintonce.plugins import Problem, State, Transaction, as_json

MAX_CRASHES = 3
# A kill from outside can land in a job's code too, and what is paid for must not be given up by bad luck.
MAX_KILLS_UNDERWAY = 20
_JITTER_SECONDS = 10
_COUNT = """UPDATE job SET crashes = crashes + 1, hooks_due = hooks_due AND crashes + 1 < ?
    WHERE number = ? AND (state = 'running' OR hooks_due) RETURNING crashes"""
_NEWER = "SELECT 1 FROM job WHERE number > ? AND type = ? AND ended IS NULL AND NOT cancel_requested LIMIT 1"
_CRASH = "interrupted by a crash"
_ABANDONED = Problem("JOB_CANCELLED", "The daemon died during this job, and its handler does not resume.")
_OUTDATED = Problem("JOB_CANCELLED", "After a crash, a newer job of the same type took this one's place.")
_POISON = Problem(
    "JOB_CRASHED_DAEMON",
    "The daemon kept dying inside this job's code, so the job was set aside.",
    "See the daemon's log and last-crash.log in the data folder, and report it to the plugin's author.",
)


def recover(jobs: JobManager, crash: Crash | None, tx: Transaction) -> None:
    running = """SELECT number, type, cancel_requested, underway FROM job
        WHERE state != 'completed' AND state = 'running'"""
    rows = list(tx.execute(running))
    suspects, fault = crash or (frozenset(), False)
    if fault and not suspects:
        suspects = frozenset(number for number, *_ in rows)  # it was in a thread that is not the loop's
    culprit = min(suspects) if len(suspects) == 1 else None
    [(crashes,)] = list(tx.execute(_COUNT, (MAX_CRASHES, culprit))) or [(0,)]
    # Only crashes in a row count, so that kills from outside do not add up over a long life.
    cleared = as_json(number for number, *_ in rows if number not in suspects)
    tx.execute(f"UPDATE job SET crashes = 0 WHERE {AMONG} AND crashes", (cleared,))
    _abandon_late(jobs, tx)
    for number, kind, cancel_requested, underway in rows:
        limit = MAX_KILLS_UNDERWAY if underway and not fault else MAX_CRASHES
        strategy = jobs.handlers[kind].recovery if kind in jobs.handlers else "retry"
        if cancel_requested:
            jobs.end(tx, number, kind, State.CANCELLED, CANCELLED)
        elif number == culprit and crashes >= limit:
            jobs.end(tx, number, kind, State.FAILED, _POISON)
        elif strategy == "abandon":
            jobs.end(tx, number, kind, State.CANCELLED, _ABANDONED)
        elif strategy == "singleton" and list(tx.execute(_NEWER, (number, kind))):
            jobs.end(tx, number, kind, State.CANCELLED, _OUTDATED)
        else:
            states.note_attempt(tx, number, _CRASH, None)
            # With jitter, several suspects come back one by one, until a crash finds the guilty one alone.
            delay = random.uniform(0, _JITTER_SECONDS) if number in suspects and not culprit else 0
            jobs.requeue(tx, number, delay, None, refund=True)


def _abandon_late(jobs: JobManager, tx: Transaction) -> None:
    """A job that was recovered while its plugin was broken has waited for its strategy to be known."""
    crashed = """SELECT number FROM job WHERE state = 'pending' AND type = ?
        AND EXISTS (SELECT 1 FROM attempt WHERE attempt.job = number AND outcome = ?)"""
    for kind, handler in jobs.handlers.items():
        if handler.recovery == "abandon":
            for (number,) in list(tx.execute(crashed, (kind, _CRASH))):
                jobs.end(tx, number, kind, State.CANCELLED, _ABANDONED)

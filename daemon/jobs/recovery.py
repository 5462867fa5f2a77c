"""What becomes of the jobs that were running when the daemon died. It runs before any job starts."""

from paintonce.daemon.jobs import states
from paintonce.daemon.jobs.manager import CANCELLED, JobManager
from paintonce.plugins import Problem, State, Transaction

MAX_CRASHES = 3
_CRASH = "interrupted by a crash"
_ABANDONED = Problem("JOB_CANCELLED", "The daemon died during this job, and its handler does not resume.")
_OUTDATED = Problem("JOB_CANCELLED", "After a crash, a newer job of the same type took this one's place.")
_POISON = Problem(
    "JOB_CRASHED_DAEMON",
    f"The daemon died {MAX_CRASHES} times inside this job's code, so the job was set aside.",
    "See the daemon's log and last-crash.log in the data folder, and report it to the plugin's author.",
)


def recover(jobs: JobManager, culprit: int, tx: Transaction) -> None:
    tx.execute(
        """UPDATE job SET crashes = crashes + 1, hooks_due = hooks_due AND crashes + 1 < ?
        WHERE number = ? AND (state = 'running' OR hooks_due)""",
        (MAX_CRASHES, culprit),
    )
    _abandon_late(jobs, tx)
    rows = tx.execute(
        "SELECT number, type, cancel_requested, crashes FROM job WHERE state != 'completed' AND state = 'running'"
    )
    for number, kind, cancel_requested, crashes in list(rows):
        strategy = jobs.handlers[kind].recovery if kind in jobs.handlers else "retry"
        if cancel_requested:
            jobs.end(tx, number, kind, State.CANCELLED, CANCELLED)
        elif crashes >= MAX_CRASHES:
            jobs.end(tx, number, kind, State.FAILED, _POISON)
        elif strategy == "abandon":
            jobs.end(tx, number, kind, State.CANCELLED, _ABANDONED)
        elif strategy == "singleton" and _has_newer(tx, number, kind):
            jobs.end(tx, number, kind, State.CANCELLED, _OUTDATED)
        else:
            states.note_attempt(tx, number, _CRASH, None)
            jobs.requeue(tx, number, 0, None, refund=True)


def _abandon_late(jobs: JobManager, tx: Transaction) -> None:
    """A job that was recovered while its plugin was broken has waited for its strategy to be known."""
    crashed = """SELECT number FROM job WHERE state = 'pending' AND type = ?
        AND EXISTS (SELECT 1 FROM attempt WHERE attempt.job = number AND outcome = ?)"""
    for kind, handler in jobs.handlers.items():
        if handler.recovery == "abandon":
            for (number,) in list(tx.execute(crashed, (kind, _CRASH))):
                jobs.end(tx, number, kind, State.CANCELLED, _ABANDONED)


def _has_newer(tx: Transaction, number: int, kind: str) -> bool:
    newer = (
        "SELECT 1 FROM job WHERE number > ? AND type = ? AND ended IS NULL AND NOT cancel_requested LIMIT 1"
    )
    return bool(list(tx.execute(newer, (number, kind))))

"""The legal moves between a job's states, and the one way in which each is written."""

import time
from collections.abc import Sequence
from typing import Final

import msgspec

from paintonce.daemon.jobs.queries import AMONG
from paintonce.ipc.errors import Problem
from paintonce.ipc.jobs import State
from paintonce.plugins import Transaction, as_json

MOVES: Final = {
    State.PENDING: {State.RUNNING, State.DELAYED, State.CANCELLED},
    State.DELAYED: {State.PENDING, State.CANCELLED},
    State.RUNNING: {State.PENDING, State.DELAYED, State.COMPLETED, State.FAILED, State.CANCELLED},
}


def _move(target: State, changes: str, where: str) -> str:
    """An update that skips any job which could not legally make the move."""
    sources = " OR ".join(f"state = '{source}'" for source, targets in MOVES.items() if target in targets)
    # The plus keeps the planner on the primary key.
    return f"UPDATE job SET state = '{target}', {changes} WHERE {where} AND +({sources})"


_START = _move(State.RUNNING, "attempt = attempt + 1, started_at = ?, error = NULL", AMONG)
_REQUEUE = {
    state: _move(state, "attempt = attempt - ?, start_at = coalesce(?, start_at), error = ?", "number = ?")
    for state in (State.PENDING, State.DELAYED)
}
_END = {
    state: _move(state, "finished_at = ?, ended = ?, output = ?, error = ?, hooks_due = ?", "number = ?")
    for state in (State.COMPLETED, State.FAILED, State.CANCELLED)
}


def start(tx: Transaction, numbers: Sequence[int]) -> None:
    tx.execute(_START, (time.time(), as_json(numbers)))


def requeue(tx: Transaction, number: int, delay: float, problem: Problem | None, *, refund: bool) -> None:
    state, start_at = (State.DELAYED, time.time() + delay) if delay > 0 else (State.PENDING, None)
    tx.execute(_REQUEUE[state], (refund, start_at, _json(problem), number))


def end(
    tx: Transaction,
    number: int,
    state: State,
    revision: int,
    output: bytes | None,
    problem: Problem | None,
    hooks: bool,
) -> None:
    tx.execute(_END[state], (time.time(), revision, output, _json(problem), hooks, number))


def note_attempt(tx: Transaction, number: int, outcome: str, problem: Problem | None) -> None:
    tx.execute(
        "INSERT INTO attempt SELECT number, started_at, ?, ?, ? FROM job WHERE number = ?",
        (time.time(), outcome, _json(problem), number),
    )


def _json(problem: Problem | None) -> str | None:
    return msgspec.json.encode(problem).decode() if problem else None

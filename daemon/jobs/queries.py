"""Reading jobs: ids to numbers, selections to SQL, rows to what clients see."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import msgspec

from paintonce.ipc.errors import BadInput, NotFound, Problem
from paintonce.ipc.jobs import Attempt, History, Job, Selection, State
from paintonce.plugins import Handler, JobGroup, JobRow, JobSpan, Reader, as_json, job_id
from paintonce.plugins.ids import job_numbers

IN_LIST = "IN (SELECT value FROM json_each(?))"  # its parameter comes from `as_json`
AMONG = f"number {IN_LIST}"
AMONG_NAMED = AMONG.replace("?", ":numbers")  # for a query whose other parameters have names
# Spelt out, because SQLite uses a partial index only when the query repeats its condition.
OPEN = "state != 'completed' AND state IN ('pending', 'delayed', 'running')"

_DEEPEST = 32
_STATES = {state.value: state for state in State}
_problem = msgspec.json.Decoder(Problem).decode


def resolve(db: Reader, ids: Sequence[str]) -> list[int]:
    bounds = "SELECT (SELECT min(number) FROM job), (SELECT max(number) FROM job)"
    lowest, highest = next(db.execute(bounds))
    candidates = [job_numbers(text.strip().lower(), lowest or 1, highest or 0) for text in ids]
    every = as_json(number for numbers in candidates for number in numbers)
    found = "SELECT json_group_array(number) FROM job WHERE " + AMONG
    existing = set(msgspec.json.decode(next(db.execute(found, (every,)))[0]))
    resolved = []
    for text, numbers in zip(ids, candidates, strict=True):
        matches = [number for number in numbers if number in existing]
        if not matches:
            raise NotFound(
                f"Job {text[:80]!r} was not found.",
                "`paintonce ls` lists jobs; an id needs four or more characters.",
            )
        if len(matches) > 1:
            raise BadInput(f"{len(matches)} job ids begin with {text!r}.", "Give more of the id.")
        resolved.append(matches[0])
    return resolved


def position(cursor: str | None) -> int:
    """Where a page of a listing begins. The job itself may be gone by now."""
    numbers = job_numbers(cursor) if cursor else [1 << 62]
    if len(numbers) != 1:
        raise BadInput(f"{cursor!r} is not a whole job id.", "Pass the last id of the previous page.")
    return numbers[0]


def latest(db: Reader, numbers: Sequence[int]) -> list[int]:
    query = f"SELECT number, replaced_by FROM job WHERE {AMONG} AND +replaced_by IS NOT NULL"
    while successors := dict(db.execute(query, (as_json(numbers),))):
        numbers = [successors.get(number, number) for number in numbers]
    return list(numbers)


def where(
    selection: Selection, handlers: Collection[Handler[Any, Any]], *, probing: bool = False
) -> tuple[str, dict[str, Any]]:
    """A condition on `job` for everything in the selection but its ids.

    `probing` suits a query that tests a few known jobs: it keeps SQLite from listing a whole batch first.
    """
    terms = ["1"]
    values: dict[str, Any] = {}
    for name in ("type", "queue", "client", "key", "code", "batch"):
        if (value := getattr(selection, name)) is not None:
            values[name] = value
            if name != "batch":
                terms.append("error ->> 'code' = upper(:code)" if name == "code" else f"{name} = :{name}")
    if selection.ids is None and selection.type is None and selection.queue is None:
        for index, name in enumerate(handler.name for handler in handlers if handler.background):
            values[f"background{index}"] = name
            terms.append(f"type != :background{index}")
    if selection.batch is not None:
        batch_members = (handler.batch_members for handler in handlers if handler.batch_members)
        sources = ["SELECT number FROM job WHERE batch = :batch AND batch != ''", *batch_members]
        if probing:
            tests = (
                f"EXISTS (SELECT 1 FROM ({sql}) AS member WHERE member.number = job.number)"
                for sql in sources
            )
            terms.append(f"({' OR '.join(tests)})")
        else:
            terms.append(f"number IN ({' UNION ALL '.join(sources)})")
    if selection.states is not None:
        terms.append(f"state IN ({', '.join(repr(state.value) for state in selection.states)})")
        if State.COMPLETED not in selection.states:
            terms.append("state != 'completed'")
    for index, (name, value) in enumerate(selection.metadata.items()):
        values[f"name{index}"], values[f"value{index}"] = name, labels({"": value})
        terms.append(
            f"EXISTS (SELECT 1 FROM json_each(labels) AS label WHERE label.key = :name{index}"
            f" AND label.value IS (SELECT value FROM json_each(:value{index})))"
        )
    return " AND ".join(terms), values


def labels(metadata: dict[str, Any]) -> str | None:
    if not metadata:
        return None
    try:
        text = msgspec.json.encode(metadata, order="sorted").decode()
        # What only just fits on our stack would not fit on a client's, and break every listing with it.
        if text.count("[") + text.count("{") > _DEEPEST and _depth(metadata) > _DEEPEST:
            raise ValueError(f"it is nested over {_DEEPEST} deep")
    except (TypeError, ValueError, RecursionError) as error:
        raise BadInput(f"The metadata cannot be stored: {error}.", "Use values that JSON can hold.") from None
    return text


def _depth(value: object) -> int:
    inside = list(value.values()) if isinstance(value, dict) else value
    return 1 + max(map(_depth, inside), default=0) if isinstance(inside, list) else 0


def load(db: Reader, numbers: Sequence[int]) -> dict[int, Job]:
    rows = db.execute(
        f"""SELECT number, type, queue, state, cancel_requested, labels, output, error, replaced_by,
            created_at, priority, attempt, key, batch, client, start_at, started_at, finished_at
        FROM job WHERE {AMONG}""",
        (as_json(numbers),),
    )
    jobs = {}
    for number, kind, queue, state, cancelling, metadata, output, error, successor, *plain in rows:
        jobs[number] = job = Job(job_id(number), kind, queue, _STATES[state], *plain)
        job.cancel_requested = bool(cancelling)
        if metadata:
            job.metadata = msgspec.json.decode(metadata)
        if output:
            job.output = msgspec.msgpack.decode(output)
        if error:
            job.error = _problem(error)
        if successor:
            job.replaced_by = job_id(successor)
    return jobs


def rows(db: Reader, numbers: Iterable[int]) -> dict[int, JobRow]:
    found = db.execute(
        f"""SELECT number, state, type, batch, client, priority, underway, cancel_requested, replaced_by,
            iif(ended, error ->> 'code', NULL), input FROM job WHERE {AMONG}""",
        (as_json(numbers),),
    )
    return {number: JobRow(_STATES[state], *rest) for number, state, *rest in found}


def groups(db: Reader, numbers: Iterable[int]) -> list[JobGroup]:
    found = db.execute(
        """SELECT state, queue, batch, underway, iif(ended, error ->> 'code', NULL), count(*), min(number)
        FROM json_each(?) CROSS JOIN job ON number = value GROUP BY 1, 2, 3, 4, 5""",
        (as_json(numbers),),
    )
    return [JobGroup(_STATES[state], *rest) for state, *rest in found]


def spans(db: Reader, numbers: Iterable[int]) -> list[JobSpan]:
    found = db.execute(
        """SELECT state, queue, subqueue, batch, iif(ended, error ->> 'code', NULL),
            count(*), min(created_at), min(started_at), max(finished_at)
        FROM json_each(?) CROSS JOIN job ON number = value
        GROUP BY CAST(finished_at / 10 AS INTEGER), CAST(created_at / 10 AS INTEGER), 1, 2, 3, 4, 5""",
        (as_json(numbers),),
    )
    return [JobSpan(_STATES[state], *rest) for state, *rest in found]


def history(db: Reader, number: int) -> History:
    rows = db.execute(
        """SELECT started_at, ended_at, outcome, error FROM attempt WHERE job = :job
        UNION ALL SELECT started_at, finished_at, state, error FROM job
            WHERE number = :job AND ended IS NOT NULL AND attempt > 0
            AND started_at NOT IN (SELECT started_at FROM attempt WHERE job = :job)""",
        {"job": number},
    )
    attempts = [
        Attempt(start, end, outcome, _problem(error) if error else None)
        for start, end, outcome, error in rows
    ]
    (payload,) = next(db.execute("SELECT input FROM job WHERE number = ?", (number,)))
    return History(msgspec.msgpack.decode(payload), attempts)


def counts(db: Reader) -> dict[str, dict[State, int]]:
    queues: dict[str, dict[State, int]] = {}
    for queue, state, jobs in db.execute(
        """SELECT queue, 'pending', count(*) FROM job INDEXED BY job_ready WHERE state = 'pending' GROUP BY queue
        UNION ALL SELECT queue, state, count(*) FROM job
            WHERE state != 'completed' AND state IN ('delayed', 'running') GROUP BY queue, state
        UNION ALL SELECT queue, state, jobs FROM tally WHERE jobs > 0"""
    ):
        queues.setdefault(queue, {})[_STATES[state]] = jobs
    return queues

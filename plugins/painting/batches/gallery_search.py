"""Counting a gallery's pictures, and finding those that match a filter. It reads every one."""

import os
from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import msgspec

from paintonce.ipc.batches import Layout
from paintonce.ipc.gallery import Found, Mark, Search, Standing, fold
from paintonce.plugins import Host, JobRow, Reader, State, as_json, job_id, steps
from paintonce.plugins.painting.requests.spec import decode_spec
from paintonce.plugins.painting.sql import AMONG, column

_EVERY = """SELECT position, destination, own.number, own.provider, own.spec, coalesce(redo.job, own.job),
        verdict, flagged
    FROM ({}) AS place CROSS JOIN painting AS own ON own.number = place.painting
        LEFT JOIN take ON take.painting = own.number LEFT JOIN painting AS redo ON redo.number = take.redo
        LEFT JOIN shortfall ON shortfall.painting = coalesce(redo.number, own.number)"""
# Such a job fails before a shortfall is recorded.
_ALL_FLAGGED = f"""SELECT painting.job FROM purchase CROSS JOIN painting ON number = purchase.painting
    WHERE purchase.job {AMONG} AND stage = 'stored' AND stored = 0"""
_FILES = """SELECT painting, path FROM ({}) CROSS JOIN delivery USING (painting, destination)"""
_ENDED: dict[State, Standing] = {
    State.COMPLETED: "done",
    State.FAILED: "failed",
    State.CANCELLED: "cancelled",
}


class _Picture(NamedTuple):
    position: int
    destination: str
    painting: int
    provider: str
    spec: bytes
    job: int  # of its redo, if one was asked for
    verdict: Mark | None
    flagged: int | None


def find(host: Host, search: Search, cells: str, layout: str, db: Reader) -> Found:
    """`cells` is the query for the gallery's places, and `layout` the name of its stored rows."""
    every = [_Picture(*row) for row in db.execute(_EVERY.format(cells), (search.name,))]
    jobs = host.jobs.rows(db, [each.job for each in every])
    failed = [number for number, job in jobs.items() if job.code]
    all_flagged = set(column(db, _ALL_FLAGGED, (as_json(failed),)))
    is_paused = cache(lambda provider, batch: bool(host.jobs.paused(provider, batch)))
    counts: Counter[tuple[Standing, Mark | None, str]] = Counter()
    matching = []
    for each in every:
        job = jobs[each.job]
        model = f"{each.provider}/{decode_spec(each.spec).model}"
        state = "flagged" if each.flagged or each.job in all_flagged else _ENDED.get(job.state)
        if not state:
            held = job.state is not State.RUNNING and job.is_waiting and is_paused(each.provider, job.batch)
            state = "paused" if held else "waiting"
        mark = each.verdict or ("unjudged" if job.state is State.COMPLETED or not job.finished else None)
        counts[state, mark, model] += 1
        if (search.state or state, search.verdict or mark, search.model or model) == (state, mark, model):
            matching.append(each)
    if words := fold(search.text).split():
        # A model that all share is not shown, and "banana" must not find all that Nano Banana painted.
        with_model = bool(search.name) and len({model for *_, model in counts}) > 1
        files = dict(db.execute(_FILES.format(cells), (search.name,)))
        errors = _errors(host, db, [each.job for each in matching if jobs[each.job].code])
        labels = _labels(host, layout, search.columns, matching, jobs)

        def shows_words(each: _Picture, label: str) -> bool:
            spec = decode_spec(each.spec)
            name = os.path.basename(files.get(each.painting, each.destination)) or job_id(each.job)
            model = f"{each.provider}/{spec.model}" * with_model
            shown = fold(f"{name} {label} {model} {spec.prompt} {errors.get(each.job, '')}")
            return all(word in shown for word in words)

        matching = [each for each, label in zip(matching, labels, strict=True) if shows_words(each, label)]
    return _found(sorted((each.position for each in matching), reverse=not search.name), counts)


def _labels(
    host: Host, stored: str, columns: list[int], pictures: list[_Picture], jobs: dict[int, JobRow]
) -> Iterator[str]:
    """For each picture, its row's cells in those columns or, for a single painting, its client."""
    if not stored:
        return (jobs[each.job].client for each in pictures)
    layout = msgspec.msgpack.decode(host.files.path(stored).read_bytes(), type=Layout)
    shown = [index for index in range(len(layout.table.columns)) if index in columns]
    rows = {number: " ".join(row[index] for index in shown) for number, row in enumerate(layout.table.rows)}
    return (rows.get(each.position // len(layout.variants), "") for each in pictures)


def _errors(host: Host, db: Reader, failed: list[int]) -> dict[int, str]:
    return {
        number: f"{job.state} {job.error.message}"
        for some in steps(failed)
        for number, job in zip(some, host.jobs.view(db, some), strict=True)
        if job.error
    }


def _found(positions: list[int], counts: Counter[tuple[Standing, Mark | None, str]]) -> Found:
    found = Found(positions, {}, {}, {}, 0)
    for (state, mark, model), count in counts.items():
        found.states[state] = found.states.get(state, 0) + count
        found.models[model] = found.models.get(model, 0) + count
        if mark:
            found.verdicts[mark] = found.verdicts.get(mark, 0) + count
        if mark == "rejected" and state in ("waiting", "paused"):
            found.redoing += count
    return found

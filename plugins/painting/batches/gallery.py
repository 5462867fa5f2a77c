"""A batch, or the recent single paintings, a screen at a time. Only `search` reads every picture."""

import os
import secrets
from collections import Counter
from collections.abc import Iterator
from functools import cache, partial
from typing import NamedTuple

import msgspec

from paintonce.ipc import gallery as calls
from paintonce.ipc.batches import Layout
from paintonce.ipc.gallery import Found, Gallery, Mark, Outline, Place, Places, Search, Standing, fold
from paintonce.ipc.wire import Nothing
from paintonce.plugins import Caller, Host, JobRow, Methods, Reader, State, as_json, job_id, steps
from paintonce.plugins.painting.batches.status import BatchReports
from paintonce.plugins.painting.requests.spec import decode_spec
from paintonce.plugins.painting.sql import AMONG, column

_OF_BATCH = "SELECT position, painting, destination FROM cell WHERE batch = ? ORDER BY position"
# One that was given no file has no cell. A later take is shown in the place of the first.
_SINGLES = f"""SELECT number AS position, coalesce(painting, number) AS painting,
        coalesce(destination, '') AS destination
    FROM painting LEFT JOIN cell ON batch = ? AND position = number
    WHERE identity IS NULL AND NOT EXISTS (SELECT 1 FROM take WHERE painting = painting.number AND picture != painting)
    ORDER BY number DESC LIMIT {calls.RECENT_PAINTINGS}"""
_PLACES = f"""SELECT position, job, number, destination
    FROM ({{}}) CROSS JOIN painting ON number = painting WHERE position {AMONG}"""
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


class GalleryCalls:
    def __init__(self, host: Host, reports: BatchReports) -> None:
        self._host, self._reports = host, reports
        self._run = secrets.token_hex(4)  # SQLite's count starts afresh with each daemon

    def methods(self) -> Methods:
        return {
            calls.OUTLINE: self.outline,
            calls.PLACES: self.places,
            calls.SEARCH: self.search,
            calls.REVISION: self.revision,
        }

    async def revision(self, params: Nothing, caller: Caller) -> str:
        return f"{self._run}.{column(self._host.db, 'PRAGMA data_version')[0]}"

    async def outline(self, gallery: Gallery, caller: Caller) -> Outline:
        layout = await self._layout(gallery)
        # As one value, since fetching 100,000 rows one by one takes several times as long.
        query = f"SELECT json_group_array(position) FROM ({_cells(gallery)})"
        (listed,) = await self._host.db.scan(lambda db: column(db, query, (gallery.name,)))
        return Outline(layout, sorted(msgspec.json.decode(listed), reverse=not gallery.name))

    async def places(self, wanted: Places, caller: Caller) -> list[Place]:
        layout = await self._layout(wanted)
        return await self._host.db.scan(lambda db: list(self._read_places(wanted, layout, db)))

    async def search(self, search: Search, caller: Caller) -> Found:
        return await self._host.db.scan(partial(self._search, search, await self._layout(search)))

    async def _layout(self, gallery: Gallery) -> str:
        return await self._reports.find(gallery.name) if gallery.name else ""

    def _read_places(self, wanted: Places, layout: str, db: Reader) -> Iterator[Place]:
        rows = list(db.execute(_PLACES.format(_cells(wanted)), (wanted.name, as_json(wanted.positions))))
        while rows:
            cells = self._reports.cells_of(db, rows)
            for cell, (*_, destination) in zip(cells, rows, strict=False):
                yield Place(cell.position, cell.job, cell.takes, destination=destination, layout=layout)
            rows = rows[len(cells) :]

    def _search(self, search: Search, layout: str, db: Reader) -> Found:
        every = [_Picture(*row) for row in db.execute(_EVERY.format(_cells(search)), (search.name,))]
        jobs = self._host.jobs.rows(db, [each.job for each in every])
        failed = [number for number, job in jobs.items() if job.code]
        all_flagged = set(column(db, _ALL_FLAGGED, (as_json(failed),)))
        is_paused = cache(lambda provider, batch: bool(self._host.jobs.paused(provider, batch)))
        counts: Counter[tuple[Standing, Mark | None, str]] = Counter()
        matching = []
        for each in every:
            job = jobs[each.job]
            model = f"{each.provider}/{decode_spec(each.spec).model}"
            state = "flagged" if each.flagged or each.job in all_flagged else _ENDED.get(job.state)
            if not state:
                held = (
                    job.state is not State.RUNNING and job.is_waiting and is_paused(each.provider, job.batch)
                )
                state = "paused" if held else "waiting"
            mark = each.verdict or ("unjudged" if job.state is State.COMPLETED or not job.finished else None)
            counts[state, mark, model] += 1
            if (search.state or state, search.verdict or mark, search.model or model) == (state, mark, model):
                matching.append(each)
        if words := fold(search.text).split():
            texts = map(fold, self._texts(db, search, layout, matching, jobs))
            matching = [
                each for each, text in zip(matching, texts, strict=True) if all(w in text for w in words)
            ]
        return _found(sorted((each.position for each in matching), reverse=not search.name), counts)

    def _texts(
        self, db: Reader, search: Search, layout: str, pictures: list[_Picture], jobs: dict[int, JobRow]
    ) -> Iterator[str]:
        """What is shown of each picture."""
        rows, width = self._row_texts(layout, search.columns)
        errors = self._errors(db, [each.job for each in pictures if jobs[each.job].code])
        files = dict(db.execute(_FILES.format(_cells(search)), (search.name,)))
        for each in pictures:
            spec, row = decode_spec(each.spec), each.position // width
            name = os.path.basename(files.get(each.painting, each.destination)) or job_id(each.job)
            label = jobs[each.job].client if not search.name else rows[row] if row < len(rows) else ""
            yield f"{name} {label} {each.provider}/{spec.model} {spec.prompt} {errors.get(each.job, '')}"

    def _row_texts(self, stored: str, columns: list[int]) -> tuple[list[str], int]:
        """What is shown of each row, and how many pictures a row has."""
        if not (stored and columns):
            return [], 1
        layout = msgspec.msgpack.decode(self._host.files.path(stored).read_bytes(), type=Layout)
        shown = [index for index in range(len(layout.table.columns)) if index in columns]
        return [" ".join(row[index] for index in shown) for row in layout.table.rows], len(layout.variants)

    def _errors(self, db: Reader, failed: list[int]) -> dict[int, str]:
        return {
            number: f"{job.state} {job.error.message}"
            for some in steps(failed)
            for number, job in zip(some, self._host.jobs.view(db, some), strict=True)
            if job.error
        }


def _cells(gallery: Gallery) -> str:
    return _OF_BATCH if gallery.name else _SINGLES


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

"""Reporting on a batch. Its cells are what counts, whichever batch paid for their paintings."""

import asyncio
import shlex
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import partial

import msgspec
from msgspec.structs import replace

from paintonce.ipc.batches import BatchRef, BatchStatus, Cause, Cell, Cells, Watch
from paintonce.ipc.jobs import UNFINISHED
from paintonce.ipc.paintings import Spent
from paintonce.ipc.wire import Nothing
from paintonce.plugins import Caller, NotFound, Pause, Problem, Reader, State, as_json
from paintonce.plugins.painting.batches import takes
from paintonce.plugins.painting.batches.admission import HELD
from paintonce.plugins.painting.batches.comparison import compare
from paintonce.plugins.painting.batches.lookup import common_folder
from paintonce.plugins.painting.batches.stopping import CANCELLING
from paintonce.plugins.painting.batches.timeline import timeline
from paintonce.plugins.painting.economy.at_vendor import at_vendor
from paintonce.plugins.painting.money import budgets, ledger
from paintonce.plugins.painting.purchases import claims, failures, shortfalls
from paintonce.plugins.painting.requests.paintings import paintings_of
from paintonce.plugins.painting.requests.spec import decode_spec
from paintonce.plugins.painting.services import Services
from paintonce.plugins.painting.sql import AMONG, column, first

_PAGE = 2000
_AFTER_REDO = (
    "A rerun does not repeat a redo: `redo` tries again, and `keep FILE` stays with the take that you have."
)
_PASSING = (HELD.code, CANCELLING)  # pauses that lift by themselves
_CELLS = "cell CROSS JOIN painting ON number = painting WHERE batch = ?"
_PAGE_OF_CELLS = (
    f"SELECT position, job, number, destination FROM {_CELLS} AND position >= ? ORDER BY position LIMIT ?"
)
_WITHOUT_FILES = f"""SELECT position, number, destination, spec FROM {_CELLS} AND position BETWEEN ? AND ?
    AND NOT EXISTS (SELECT 1 FROM delivery WHERE painting = number AND destination = cell.destination)"""
_OUTDATED = "SELECT position FROM cell WHERE batch = ? AND position BETWEEN ? AND ? AND outdated"
_DELIVERIES = f"""SELECT painting, destination, path, fit IN (SELECT fit FROM cell INDEXED BY cell_painting
        WHERE painting = delivery.painting AND destination = delivery.destination)
    FROM delivery WHERE painting {AMONG} ORDER BY position"""
_TAKES = f"""SELECT chosen.painting, job FROM take AS chosen JOIN take USING (picture)
    JOIN painting ON painting.number = take.painting WHERE chosen.painting {AMONG}
    AND EXISTS (SELECT 1 FROM take WHERE picture = chosen.picture AND painting != chosen.painting)
    ORDER BY take.number"""


class BatchReports:
    def __init__(self, services: Services) -> None:
        self._host, self._tickets = services.host, services.tickets

    async def names(self, params: Nothing, caller: Caller) -> list[str]:
        return self._tickets.batch_names()

    async def status(self, watch: Watch, caller: Caller) -> BatchStatus:
        await self.find(watch.name)
        status = None
        if watch.timeout != 0:
            with suppress(TimeoutError):
                async with asyncio.timeout(watch.timeout):
                    status = await self._wait_until_still(watch.name)
        status = status or await self._read(watch.name)
        return status if watch.brief else await self._host.db.scan(partial(self._add_story, status))

    async def layout(self, batch: BatchRef, caller: Caller) -> msgspec.Raw:
        stored = self._host.files.path(await self.find(batch.name))
        return msgspec.Raw(await asyncio.to_thread(stored.read_bytes))

    async def cells(self, page: Cells, caller: Caller) -> list[Cell]:
        await self.find(page.name)
        return await self._host.db.scan(partial(self._read_cells, page))

    async def _wait_until_still(self, name: str) -> BatchStatus:
        jobs = self._host.jobs
        while True:
            changed = asyncio.ensure_future(jobs.changed())
            try:
                await asyncio.sleep(0)  # so that it is listening before we look
                # Reading every cell is costly, and pointless while some job of the batch is running.
                if not jobs.running(name):
                    started = time.monotonic()
                    status = await self._read(name)
                    if status.finished or status.stalled:
                        return status
                    await asyncio.sleep(5 * (time.monotonic() - started))
                await changed
            finally:
                changed.cancel()

    def _read_cells(self, page: Cells, db: Reader) -> list[Cell]:
        rows = list(db.execute(_PAGE_OF_CELLS, (page.name, page.start, _PAGE)))
        span = page.name, page.start, rows[-1][0] if rows else page.start
        fixes, outdated = _fixes(db, span) if page.with_fixes else {}, set(column(db, _OUTDATED, span))
        cells = self.cells_of(db, [fixes.get(row[0], row) for row in rows])
        for cell in cells:
            cell.is_fix, cell.is_outdated = cell.position in fixes, cell.position in outdated
        return cells

    def cells_of(self, db: Reader, rows: list[tuple[int, int, int, str]]) -> list[Cell]:
        """From rows of position, job, painting and destination: the first of them, as many as make a page."""
        jobs = self._host.jobs.view_page(db, [job for _, job, _, _ in rows])
        rows = rows[: len(jobs)]
        paintings = as_json(painting for _, _, painting, _ in rows)
        delivered: dict[tuple[int, str, bool], list[str]] = defaultdict(list)
        for painting, destination, path, fits in db.execute(_DELIVERIES, (paintings,)):
            delivered[painting, destination, fits].append(path)
        takes = defaultdict(list)
        of_several = list(db.execute(_TAKES, (paintings,)))
        for (chosen, _), take in zip(
            of_several, self._host.jobs.view(db, [job for _, job in of_several]), strict=True
        ):
            takes[chosen].append(take)
        cells = []
        for (position, _, painting, destination), job in zip(rows, jobs, strict=True):
            # A painting can be in several batches. Each shows its own copy, in today's size if there is one.
            own = delivered[painting, destination, True] or delivered[painting, destination, False]
            if len(own) == len(job.files):
                files = [replace(file, path=path) for file, path in zip(job.files, own, strict=True)]
                job = job if files == job.files else replace(job, files=files)  # two cells can share a job
            cells.append(
                Cell(position, job, [job if each.id == job.id else each for each in takes.get(painting, ())])
            )
        return cells

    async def find(self, name: str) -> str:
        """The name of the batch's stored layout, once the batch is wholly written."""
        for ticket in self._tickets.admitting():
            if ticket.name == name:
                await ticket.ended.wait()
        if not (row := first(self._host.db, "SELECT layout FROM batch WHERE name = ?", (name,))):
            raise NotFound.among(name, self._tickets.batch_names(), "batch")
        return str(row[0])

    async def _read(self, name: str) -> BatchStatus:
        await self.find(name)
        return await self._host.db.scan(partial(self._summarize, name, self._host.jobs.pauses))

    def _summarize(self, name: str, earlier: Collection[Pause], db: Reader) -> BatchStatus:
        states: Counter[State] = Counter()
        examples: dict[tuple[str, bool], int] = {}
        causes: Counter[tuple[str, bool]] = Counter()
        paused: dict[Problem, None] = {}
        moving, (waiting, trouble) = False, at_vendor(self._host, db, name)
        groups = self._host.jobs.groups(db, _jobs(db, "cell_standing", name))
        for state, queue, batch, underway, code, count, example in groups:
            states[state] += count
            if code:
                # "Nothing was charged" must not speak for those that were cancelled after they had gone.
                cause = code, state == State.CANCELLED and bool(underway)
                causes[cause] += count
                examples.setdefault(cause, example)
            elif state != State.COMPLETED:
                holding = self._host.jobs.paused(queue, batch)
                trouble = trouble or self._trouble(db, example)
                paused |= dict.fromkeys(pause.reason for pause in holding)
                # A pause that began during this read is newer than the states, and some of these jobs may have started.
                held = any(pause in earlier and pause.reason.code not in _PASSING for pause in holding)
                if state == State.RUNNING or underway or not held:
                    moving = True
        finished = states.keys().isdisjoint(UNFINISHED)
        balances, spent = budgets.balances(db, budgets.of_batch(db, name)), ledger.of_batch(db, name)
        return BatchStatus(
            name=name,
            paintings=states.total(),
            states=dict(states),
            finished=finished,
            paused=[_explained(reason, bool(waiting), spent) for reason in paused],
            stalled=not finished and not moving,
            spent=spent,
            budget=budgets.lowest_limits(balances),
            balances=balances,
            failures=[self._cause(db, name, count, examples[each]) for each, count in causes.most_common()],
            shortfalls=shortfalls.of_batch(db, name),
            trouble=trouble,
            at_vendor=waiting,
            folder=common_folder(db, name),
        )

    def _add_story(self, status: BatchStatus, db: Reader) -> BatchStatus:
        jobs = self._host.jobs
        if spans := jobs.spans(db, _jobs(db, "cell_take", status.name)):
            interruptions = jobs.interruptions(db, min(span.created_at for span in spans))
            status.timeline = timeline(spans, (each for each in interruptions if each.code not in _PASSING))
            status.models = compare(db, status.name, spans)
        return status

    def _trouble(self, db: Reader, number: int) -> str:
        (job,) = self._host.jobs.view(db, [number])
        if job.progress:
            return job.progress.detail if job.progress.trouble else ""
        return job.error.message if job.error else ""

    def _cause(self, db: Reader, name: str, count: int, example: int) -> Cause:
        """One job's error, with its advice widened to all of the batch that failed in that way."""
        (job,) = self._host.jobs.view(db, [example])
        assert job.error
        alike = f"{shlex.quote(name)} --code {job.error.code}"
        remedy = job.error.next_step.removesuffix(failures.in_words(job.next_steps))
        step = remedy + failures.in_words(job.next_steps, alike)
        # `redo` skips a picture whose last redo may have been paid for.
        if job.billed != "maybe" and takes.is_awaited(db, paintings_of(self._host, db, [example])[example]):
            step = f"{step} {_AFTER_REDO}".lstrip()
        step = step or "Run the batch again to paint them."
        problem = replace(job.error, next_step=f"{step} To list them: `paintonce ls --batch {alike}`.")
        return Cause(count, problem, [replace(each, target=name) for each in job.next_steps])


def _fixes(db: Reader, span: tuple[str, int, int]) -> dict[int, tuple[int, int, int, str]]:
    """For each cell whose file holds a newer picture, the row that shows that picture in its place."""
    fixes = {}
    for position, painting, destination, spec in db.execute(_WITHOUT_FILES, span):
        place = claims.Place(span[0], destination, "")
        if newer := claims.newer_at(db, painting, place, decode_spec(spec).n):
            (job,) = column(db, "SELECT job FROM painting WHERE number = ?", (newer.painting,))
            fixes[position] = position, job, newer.painting, newer.destination
    return fixes


def _explained(reason: Problem, is_at_vendor: bool, spent: Sequence[Spent]) -> Problem:
    """A budget can be reached with little spent."""
    if reason.code != "BUDGET_REACHED":
        return reason
    said = ""
    if is_at_vendor:
        said = "Pictures at the vendor count at their worst case, so more may be sent when they arrive. "
    elif unsure := sum(each.charges for each in spent if each.billed == "maybe" and each.estimated):
        said = f"That counts the worst case for each picture that may have been billed, which is {unsure:,} of them. "
    return replace(reason, next_step=said + reason.next_step)


def _jobs(db: Reader, view: str, batch: str) -> list[int]:
    # As one value, since fetching 100,000 rows one by one takes several times as long.
    (listed,) = column(db, f"SELECT json_group_array(job) FROM {view} WHERE batch = ?", (batch,))
    return msgspec.json.decode(listed, type=list[int])

"""Writing a plan: whole or not at all, in steps short enough for other clients to be answered in between.

The first commit stores the whole plan and holds the batch. Each step that follows notes how far it
came, so a restart finishes them. The last commit releases the batch.
"""

import asyncio
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial

import msgspec
from msgspec import Struct

from paintonce.ipc.batches import Layout
from paintonce.plugins import Host, Options, Pause, Problem, StoredFile, Transaction, steps
from paintonce.plugins.painting import jobs, ledger
from paintonce.plugins.painting.batches.expanding import Wanted
from paintonce.plugins.painting.batches.planning import Planner
from paintonce.plugins.painting.batches.standing import Stage, Standing, look_up
from paintonce.plugins.painting.records import BATCH_SOURCE
from paintonce.plugins.painting.sql import column, first
from paintonce.plugins.painting.studio import Studio

# The batch's jobs that have left its sheet and are not bought yet.
_DROPPED = """WITH wanted AS (SELECT painting.job FROM cell JOIN painting ON number = painting WHERE cell.batch = ?1)
    SELECT number FROM job WHERE batch = ?1 AND batch != '' AND ended IS NULL AND number NOT IN wanted
        AND NOT EXISTS (SELECT 1 FROM purchase WHERE purchase.job = job.number AND billed = 'yes')"""
_ADDED = "SELECT identity, number FROM painting WHERE number > ? AND identity IS NOT NULL ORDER BY 1"
HELD = Problem("ADMITTING", "The batch is being written.", "It starts by itself in a moment.")


class _Staged(Struct):
    name: str
    client: str
    marks: dict[str, str]  # by provider
    priority: int
    last_job: int  # before this batch's first
    layout: StoredFile
    inputs: dict[str, StoredFile]
    buying: set[int]
    missing: set[int]
    steps: list[msgspec.Raw]  # each a list of cells, decoded only at its turn


async def admit(studio: Studio, planner: Planner, marks: dict[str, str]) -> None:
    host, name = studio.host, planner.name
    staged = await _stage(host, planner, marks)
    stored = await host.files.put(msgspec.msgpack.encode(staged), "plan")
    mended = studio.mended()

    def begin(tx: Transaction) -> None:
        tx.execute(
            """INSERT INTO batch VALUES (?1, ?2, ?3, ?4, 0)
            ON CONFLICT DO UPDATE SET source = coalesce(?2, source), layout = ?3, admitting = ?4, written = 0""",
            (name, planner.request.source, staged.layout.name, stored.name),
        )
        for file in (stored, staged.layout, *staged.inputs.values()):
            host.files.refer(tx, file, BATCH_SOURCE, name, "plan")
        if planner.budget:
            planner.budget.save(tx)
        host.jobs.resume(tx, mended)
        host.jobs.pause(tx, Pause("", name, HELD))

    await host.db.write(begin)
    await _write(studio, staged)


async def finish_interrupted(studio: Studio) -> None:
    host = studio.host
    for plan in column(host.db, "SELECT admitting FROM batch WHERE admitting IS NOT NULL"):
        await _write(studio, msgspec.msgpack.decode(host.files.path(plan).read_bytes(), type=_Staged))


async def _stage(host: Host, planner: Planner, marks: dict[str, str]) -> _Staged:
    buying = (cell for cell in planner.cells if cell.position in planner.buying)
    needed = {image.name for cell in buying for image in cell.spec.inputs}
    inputs = await planner.expander.inputs.store(host.files, needed)
    layout = Layout(planner.request.table, planner.expander.labels())
    stored_layout = await host.files.put(msgspec.msgpack.encode(layout), "layout")
    encoded = await asyncio.to_thread(_encode_in_steps, planner.cells)
    return _Staged(
        name=planner.name,
        client=planner.caller.client,
        marks=marks,
        priority=planner.request.priority,
        last_job=jobs.last_job(host.db),
        layout=stored_layout,
        inputs=inputs,
        buying=planner.buying,
        missing=planner.missing,
        steps=encoded,
    )


def _encode_in_steps(cells: Sequence[Wanted]) -> list[msgspec.Raw]:
    return [msgspec.Raw(msgspec.msgpack.encode(step)) for step in steps(cells)]


async def _write(studio: Studio, staged: _Staged) -> None:
    host, name = studio.host, staged.name
    (start,) = next(host.db.execute("SELECT written FROM batch WHERE name = ?", (name,)))
    for step in staged.steps:
        cells = msgspec.msgpack.decode(step, type=list[Wanted])
        if cells[0].position >= start:
            await host.db.write(partial(_write_cells, host, staged, cells, start), patient=True)
            start = cells[-1].position + 1
    added = await host.db.scan(lambda db: list(db.execute(_ADDED, (staged.last_job,))))
    for identities in steps(added, 5000):
        await host.db.write(partial(_make_known, identities), patient=True)
    beyond = "DELETE FROM cell WHERE batch = ? AND position >= ?"
    await host.db.write(lambda tx: tx.execute(beyond, (name, start)), patient=True)
    dropped = await host.db.scan(lambda db: column(db, _DROPPED, (name,)))
    for numbers in steps(dropped):
        await host.db.write(partial(host.jobs.cancel, numbers=numbers), patient=True)

    def release(tx: Transaction) -> None:
        tx.execute("UPDATE batch SET admitting = NULL WHERE name = ?", (name,))
        host.files.release(tx, BATCH_SOURCE, [name])
        host.files.refer(tx, staged.layout, BATCH_SOURCE, name, "layout")
        studio.budgets.changed(tx, name)
        # Running a batch again is the user's word that it should go on.
        host.jobs.resume(tx, [pause for pause in host.jobs.pauses if pause.batch == name])

    await host.db.write(release, patient=True)


def _write_cells(host: Host, staged: _Staged, cells: Sequence[Wanted], start: int, tx: Transaction) -> None:
    """Decides by how things stand now: jobs have gone on since the plan was made."""
    known = look_up(tx, [cell.identity for cell in cells])
    _take_over(host, tx, staged, cells, known)
    paintings = {identity: standing.painting for identity, standing in known.items()}
    new: dict[str, list[Wanted]] = defaultdict(list)
    for cell in cells:
        if cell.identity not in known and cell.position in staged.buying:
            new[cell.provider].append(cell)
    for provider, group in new.items():
        paintings |= _add(host, tx, staged, provider, group)

    name, end = staged.name, cells[-1].position
    rows = [_cell_row(name, cell, paintings[cell.identity]) for cell in cells if cell.identity in paintings]
    tx.execute("DELETE FROM cell WHERE batch = ? AND position BETWEEN ? AND ?", (name, start, end))
    tx.executemany("INSERT INTO cell VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
    tx.execute("UPDATE batch SET written = ? WHERE name = ?", (end + 1, name))


def _take_over(
    host: Host, tx: Transaction, staged: _Staged, cells: Sequence[Wanted], known: Mapping[str, Standing]
) -> None:
    """Have the paintings that exist already bought, moved or delivered, as this batch needs."""
    adopted, approved = [], []
    for cell in cells:
        if not (standing := known.get(cell.identity)):
            continue
        painting, job = standing.painting, standing.job
        if standing.stage is Stage.UNBOUGHT and cell.position in staged.buying:
            turn = jobs.budget_turn(staged.last_job, cell.row)
            jobs.set_terms(tx, painting, free=cell.quote.free, mark=staged.marks[cell.provider], turn=turn)
            jobs.follow_up(host, tx, painting, job, buy=True, batch=staged.name)
        elif standing.stage is Stage.QUEUED:
            if standing.batch != staged.name:
                adopted.append(job)
            if cell.provider in staged.marks:
                approved.append((staged.marks[cell.provider], painting))
        elif standing.stage is Stage.STORED and _needs_delivery(tx, staged, painting, cell):
            jobs.follow_up(host, tx, painting, job, buy=False, batch=staged.name)
    host.jobs.move(tx, adopted, staged.name)
    tx.executemany("UPDATE painting SET mark = ?1 WHERE number = ?2 AND mark != ?1", approved)


def _add(
    host: Host, tx: Transaction, staged: _Staged, provider: str, cells: Sequence[Wanted]
) -> Mapping[str, int]:
    mark, after_job = staged.marks[provider], staged.last_job
    wanted = [
        jobs.NewPainting(
            cell.spec, cell.quote.free, mark, cell.identity, jobs.budget_turn(after_job, cell.row)
        )
        for cell in cells
    ]
    options = Options(queue=provider, priority=staged.priority)
    numbers = jobs.add_paintings(host, tx, wanted, staged.inputs, options, staged.client, staged.name)
    return {cell.identity: number for cell, number in zip(cells, numbers, strict=True)}


def _cell_row(batch: str, cell: Wanted, painting: int) -> tuple[object, ...]:
    worst = cell.quote.worst
    currency = worst.currency if worst else ""
    return batch, cell.position, cell.row, painting, cell.destination, currency, ledger.units(worst)


def _make_known(identities: Sequence[tuple[str, int]], tx: Transaction) -> None:
    tx.executemany("INSERT OR IGNORE INTO known VALUES (?, ?)", identities)


def _needs_delivery(tx: Transaction, staged: _Staged, painting: int, cell: Wanted) -> bool:
    delivered = "SELECT 1 FROM delivery WHERE painting = ? AND destination = ? LIMIT 1"
    return cell.position in staged.missing or not first(tx, delivered, (painting, cell.destination))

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
from paintonce.plugins.painting import ledger
from paintonce.plugins.painting.admission import NewPainting, add_paintings, copy_inputs, last_job, turn
from paintonce.plugins.painting.batches.expanding import Wanted
from paintonce.plugins.painting.batches.planning import Planner
from paintonce.plugins.painting.batches.standing import Stage, look_up
from paintonce.plugins.painting.repairs import follow_up
from paintonce.plugins.painting.studio import Studio

_SOURCE = "batch"
_ADDED = "SELECT identity, number FROM painting WHERE number > ? AND identity IS NOT NULL ORDER BY 1"
_HELD = Problem("ADMITTING", "The batch is being written.", "It starts by itself in a moment.")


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
    host, request, name = studio.host, planner.request, planner.name
    needed = {
        image.name for cell in planner.cells if cell.position in planner.buying for image in cell.spec.inputs
    }
    inputs = await copy_inputs(host, planner.expander.inputs.paths, needed)
    layout = await host.files.put(
        msgspec.msgpack.encode(Layout(request.table, planner.expander.labels())), "layout"
    )
    encoded = await asyncio.to_thread(
        lambda: [msgspec.Raw(msgspec.msgpack.encode(step)) for step in steps(planner.cells)]
    )
    staged = _Staged(
        name,
        planner.caller.client,
        marks,
        request.priority,
        last_job(host.db),
        layout,
        inputs,
        planner.buying,
        planner.missing,
        encoded,
    )
    stored = await host.files.put(msgspec.msgpack.encode(staged), "plan")
    mended = studio.mended()

    def begin(tx: Transaction) -> None:
        tx.execute(
            """INSERT INTO batch VALUES (?1, ?2, ?3, ?4, 0)
            ON CONFLICT DO UPDATE SET source = coalesce(?2, source), layout = ?3, admitting = ?4, written = 0""",
            (name, request.source, layout.name, stored.name),
        )
        for file in (stored, layout, *inputs.values()):
            host.files.refer(tx, file, _SOURCE, name, "plan")
        if planner.budget:
            planner.budget.save(tx)
        host.jobs.resume(tx, mended)
        host.jobs.pause(tx, Pause("", name, _HELD))

    await host.db.write(begin)
    await _write(studio, staged)


async def finish_interrupted(studio: Studio) -> None:
    for (plan,) in studio.host.db.execute("SELECT admitting FROM batch WHERE admitting IS NOT NULL"):
        await _write(studio, msgspec.msgpack.decode(studio.host.files.path(plan).read_bytes(), type=_Staged))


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
    dropped = await host.db.scan(lambda db: [number for (number,) in db.execute(_DROPPED, (name,))])
    for jobs in steps(dropped):
        await host.db.write(partial(host.jobs.cancel, numbers=jobs), patient=True)

    def release(tx: Transaction) -> None:
        tx.execute("UPDATE batch SET admitting = NULL WHERE name = ?", (name,))
        host.files.release(tx, _SOURCE, [name])
        host.files.refer(tx, staged.layout, _SOURCE, name, "layout")
        studio.budgets.changed(tx, name)
        # Running a batch again is the user's word that it should go on.
        host.jobs.resume(tx, [pause for pause in host.jobs.pauses if pause.batch == name])

    await host.db.write(release, patient=True)


def _write_cells(host: Host, staged: _Staged, cells: Sequence[Wanted], start: int, tx: Transaction) -> None:
    """Decides by how things stand now: jobs have gone on since the plan was made."""
    known = look_up(tx, [cell.identity for cell in cells])
    paintings = {identity: standing.painting for identity, standing in known.items()}
    new: dict[str, list[Wanted]] = defaultdict(list)
    adopted: list[int] = []
    approved = []
    for cell in cells:
        standing, buying = known.get(cell.identity), cell.position in staged.buying
        if not standing:
            new[cell.provider] += [cell] * buying
        elif standing.stage is Stage.UNBOUGHT and buying:
            again = "UPDATE painting SET free = ?, mark = ?, turn = ? WHERE number = ?"
            tx.execute(
                again,
                (
                    cell.quote.free,
                    staged.marks[cell.provider],
                    turn(staged.last_job, cell.row),
                    standing.painting,
                ),
            )
            follow_up(host, tx, standing.painting, standing.job, buy=True, batch=staged.name)
        elif standing.stage is Stage.QUEUED:
            adopted += [standing.job] * (standing.batch != staged.name)
            if cell.provider in staged.marks:
                approved.append((staged.marks[cell.provider], standing.painting))
        elif standing.stage is Stage.STORED and (
            cell.position in staged.missing or not _delivered(tx, standing.painting, cell)
        ):
            follow_up(host, tx, standing.painting, standing.job, buy=False, batch=staged.name)
    host.jobs.move(tx, adopted, staged.name)
    tx.executemany("UPDATE painting SET mark = ?1 WHERE number = ?2 AND mark != ?1", approved)
    tx.execute("UPDATE batch SET written = ? WHERE name = ?", (cells[-1].position + 1, staged.name))
    for provider, group in new.items():
        if group:
            paintings |= _add(host, tx, staged, provider, group)
    tx.execute(
        "DELETE FROM cell WHERE batch = ? AND position BETWEEN ? AND ?",
        (staged.name, start, cells[-1].position),
    )
    tx.executemany(
        "INSERT INTO cell VALUES (?, ?, ?, ?, ?, ?, ?)",
        [
            (
                staged.name,
                c.position,
                c.row,
                paintings[c.identity],
                c.destination,
                c.quote.worst.currency if c.quote.worst else "",
                ledger.units(c.quote.worst),
            )
            for c in cells
            if c.identity in paintings
        ],
    )


def _add(
    host: Host, tx: Transaction, staged: _Staged, provider: str, cells: Sequence[Wanted]
) -> Mapping[str, int]:
    wanted = [
        NewPainting(
            cell.spec, cell.quote.free, staged.marks[provider], cell.identity, turn(staged.last_job, cell.row)
        )
        for cell in cells
    ]
    options = Options(queue=provider, priority=staged.priority)
    numbers = add_paintings(host, tx, wanted, staged.inputs, options, staged.client, staged.name)
    return {cell.identity: number for cell, number in zip(cells, numbers, strict=True)}


def _make_known(identities: Sequence[tuple[str, int]], tx: Transaction) -> None:
    tx.executemany("INSERT OR IGNORE INTO known VALUES (?, ?)", identities)


def _delivered(tx: Transaction, painting: int, cell: Wanted) -> bool:
    found = "SELECT 1 FROM delivery WHERE painting = ? AND destination = ? LIMIT 1"
    return bool(list(tx.execute(found, (painting, cell.destination))))


# The batch's jobs that have left its sheet and are not bought yet.
_DROPPED = """WITH wanted AS (SELECT painting.job FROM cell JOIN painting ON number = painting WHERE cell.batch = ?1)
    SELECT number FROM job WHERE batch = ?1 AND batch != '' AND ended IS NULL AND number NOT IN wanted
        AND NOT EXISTS (SELECT 1 FROM purchase WHERE purchase.job = job.number AND billed = 'yes')"""

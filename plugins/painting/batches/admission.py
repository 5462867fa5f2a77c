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
from paintonce.plugins import (
    Host,
    Options,
    Pause,
    Problem,
    Reader,
    Selection,
    State,
    StoredFile,
    Transaction,
    steps,
)
from paintonce.plugins.painting.batches.cells import PlannedCell
from paintonce.plugins.painting.batches.lookup import Known, Progress, look_up
from paintonce.plugins.painting.batches.planner import Planner
from paintonce.plugins.painting.money import ledger
from paintonce.plugins.painting.requests import paintings
from paintonce.plugins.painting.requests.paintings import BATCH_SOURCE
from paintonce.plugins.painting.services import Services
from paintonce.plugins.painting.sql import column, first, update

_WANTED = "SELECT job FROM cell JOIN painting ON number = painting WHERE batch = ?"
_CELL = "INSERT INTO cell (batch, position, row, painting, destination, currency, worst) VALUES (?, ?, ?, ?, ?, ?, ?)"
_RENEW = """UPDATE painting SET (credentials_id, spec) = (?1, ?2)
    WHERE number = ?3 AND (credentials_id, spec) != (?1, ?2)"""
_ADDED = "SELECT identity, number FROM painting WHERE number > ? AND identity IS NOT NULL ORDER BY 1"
HELD = Problem("ADMITTING", "The batch is being written.", "It starts by itself in a moment.")


class _Staged(Struct, kw_only=True):
    """It is stored, and a later release may have to finish it."""

    name: str
    client: str
    credentials: dict[str, str] = msgspec.field(name="marks")  # their ids, by provider
    priority: int
    last_painting: int = msgspec.field(name="last_job")  # before this batch's first
    layout: StoredFile
    inputs: dict[str, StoredFile]
    buying: set[int]
    missing: set[int]
    steps: list[msgspec.Raw]  # each a list of cells, decoded only at its turn


async def admit(services: Services, planner: Planner, credentials: dict[str, str]) -> None:
    host, name = services.host, planner.name
    staged = await _stage(host, planner, credentials)
    stored = await host.files.put(msgspec.msgpack.encode(staged), "plan", bookkeeping=True)
    mended = services.setup_pauses.mended()

    def begin(tx: Transaction) -> None:
        tx.execute(
            """INSERT INTO batch (name, source, layout, admitting) VALUES (?1, ?2, ?3, ?4)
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
    await _write(services, staged)


async def finish_interrupted(services: Services) -> None:
    host = services.host
    for plan in column(host.db, "SELECT admitting FROM batch WHERE admitting IS NOT NULL"):
        await _write(services, msgspec.msgpack.decode(host.files.path(plan).read_bytes(), type=_Staged))


async def _stage(host: Host, planner: Planner, credentials: dict[str, str]) -> _Staged:
    buying = (cell for cell in planner.cells if cell.position in planner.buying)
    needed = {image.name for cell in buying for image in cell.spec.inputs}
    inputs = await planner.expander.inputs.store(host.files, needed)
    layout = Layout(planner.request.table, planner.expander.labels())
    stored_layout = await host.files.put(msgspec.msgpack.encode(layout), "layout", bookkeeping=True)
    encoded = await asyncio.to_thread(_encode_in_steps, planner.cells)
    return _Staged(
        name=planner.name,
        client=planner.caller.client,
        credentials=credentials,
        priority=planner.request.priority,
        last_painting=column(host.db, "SELECT coalesce(max(number), 0) FROM painting")[0],
        layout=stored_layout,
        inputs=inputs,
        buying=planner.buying,
        missing=planner.missing,
        steps=encoded,
    )


def _encode_in_steps(cells: Sequence[PlannedCell]) -> list[msgspec.Raw]:
    return [msgspec.Raw(msgspec.msgpack.encode(step)) for step in steps(cells)]


async def _write(services: Services, staged: _Staged) -> None:
    host, name = services.host, staged.name
    (start,) = next(host.db.execute("SELECT written FROM batch WHERE name = ?", (name,)))
    for step in staged.steps:
        cells = msgspec.msgpack.decode(step, type=list[PlannedCell])
        if cells[0].position >= start:
            await host.db.write(partial(_write_cells, host, staged, cells, start), patient=True)
            start = cells[-1].position + 1
    added = await host.db.scan(lambda db: list(db.execute(_ADDED, (staged.last_painting,))))
    for identities in steps(added, 5000):
        await host.db.write(partial(_make_known, identities), patient=True)
    beyond = "DELETE FROM cell WHERE batch = ? AND position >= ?"
    await host.db.write(lambda tx: tx.execute(beyond, (name, start)), patient=True)
    dropped = await host.db.scan(partial(_dropped, host, name))
    for numbers in steps(dropped):
        await host.db.write(partial(host.jobs.cancel, numbers=numbers), patient=True)

    def release(tx: Transaction) -> None:
        tx.execute("UPDATE batch SET admitting = NULL WHERE name = ?", (name,))
        host.files.release(tx, BATCH_SOURCE, [name])
        host.files.refer(tx, staged.layout, BATCH_SOURCE, name, "layout")
        services.budgets.changed(tx, name)
        # Running a batch again is the user's word that it should go on.
        host.jobs.resume(tx, [pause for pause in host.jobs.pauses if pause.batch == name])

    await host.db.write(release, patient=True)


def _write_cells(
    host: Host, staged: _Staged, cells: Sequence[PlannedCell], start: int, tx: Transaction
) -> None:
    """Decides by how things stand now: jobs have gone on since the plan was made."""
    known = look_up(host, tx, [cell.identity for cell in cells])
    _take_over(host, tx, staged, cells, known)
    numbers = {identity: found.painting for identity, found in known.items()}
    new: dict[tuple[str, str], list[PlannedCell]] = defaultdict(list)
    for cell in cells:
        if cell.identity not in known and cell.position in staged.buying:
            new[cell.provider, cell.spec.model].append(cell)
    for (provider, _), group in new.items():
        numbers |= _add(host, tx, staged, provider, group)

    name, end = staged.name, cells[-1].position
    rows = [_cell_row(name, cell, numbers[cell.identity]) for cell in cells if cell.identity in numbers]
    tx.execute("DELETE FROM cell WHERE batch = ? AND position BETWEEN ? AND ?", (name, start, end))
    tx.executemany(_CELL, rows)
    tx.execute("UPDATE batch SET written = ? WHERE name = ?", (end + 1, name))


def _take_over(
    host: Host, tx: Transaction, staged: _Staged, cells: Sequence[PlannedCell], known: Mapping[str, Known]
) -> None:
    """Have the paintings that exist already bought, moved or delivered, as this batch needs."""
    adopted, approved = [], []
    for cell in cells:
        if not (found := known.get(cell.identity)):
            continue
        painting, job = found.painting, found.job
        if found.progress is Progress.UNBOUGHT and cell.position in staged.buying:
            terms = {"free": cell.quote.free, "credentials_id": staged.credentials[cell.provider]}
            update(tx, "painting", {"number": painting}, spec=cell.spec.encode(), **terms)
            paintings.follow_up(host, tx, painting, job, buy=True, batch=staged.name)
        elif found.progress is Progress.QUEUED:
            if found.batch != staged.name:
                adopted.append(job)
            if cell.provider in staged.credentials:
                approved.append((staged.credentials[cell.provider], cell.spec.encode(), painting))
        elif found.progress is Progress.ABANDONED or (
            found.progress is Progress.STORED and _needs_delivery(tx, staged, painting, cell)
        ):
            paintings.follow_up(host, tx, painting, job, buy=False, batch=staged.name)
    host.jobs.move(tx, adopted, staged.name)
    tx.executemany(_RENEW, approved)


def _add(
    host: Host, tx: Transaction, staged: _Staged, provider: str, cells: Sequence[PlannedCell]
) -> Mapping[str, int]:
    credentials_id = staged.credentials[provider]
    wanted = [
        paintings.NewPainting(cell.spec, cell.quote.free, credentials_id, cell.identity) for cell in cells
    ]
    options = Options(queue=provider, priority=staged.priority)
    numbers = paintings.add_paintings(host, tx, wanted, staged.inputs, options, staged.client, staged.name)
    return {cell.identity: number for cell, number in zip(cells, numbers, strict=True)}


def _cell_row(batch: str, cell: PlannedCell, painting: int) -> tuple[object, ...]:
    worst = cell.quote.worst
    currency = worst.currency if worst else ""
    return batch, cell.position, cell.row, painting, cell.destination, currency, ledger.units(worst)


def _make_known(identities: Sequence[tuple[str, int]], tx: Transaction) -> None:
    tx.executemany("INSERT OR IGNORE INTO known VALUES (?, ?)", identities)


def _dropped(host: Host, name: str, db: Reader) -> list[int]:
    """The batch's jobs that have left its sheet and are not bought yet."""
    unfinished = Selection(batch=name, states=[State.PENDING, State.DELAYED, State.RUNNING])
    left = set(host.jobs.select(db, unfinished)).difference(column(db, _WANTED, (name,)))
    paid = "SELECT 1 FROM purchase WHERE job = ? AND billed = 'yes'"
    return [number for number in sorted(left) if not first(db, paid, (number,))]


def _needs_delivery(tx: Transaction, staged: _Staged, painting: int, cell: PlannedCell) -> bool:
    delivered = "SELECT 1 FROM delivery WHERE painting = ? AND destination = ? LIMIT 1"
    return cell.position in staged.missing or not first(tx, delivered, (painting, cell.destination))

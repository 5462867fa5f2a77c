"""Writing a plan: whole or not at all, in steps short enough for other clients to be answered in between.

The first commit stores the whole plan and holds the batch. Each step that follows notes how far it
came, so a restart finishes them. The last commit releases the batch. If the call is stopped
before then, whatever the batch has not sent is cancelled.
"""

import asyncio
from collections.abc import Iterable, Sequence
from functools import partial

import msgspec

from paintonce.ipc.batches import Layout
from paintonce.ipc.jobs import UNFINISHED
from paintonce.plugins import (
    Host,
    Pause,
    Problem,
    Reader,
    Selection,
    State,
    StoredFile,
    Transaction,
    as_json,
    steps,
)
from paintonce.plugins.painting.batches import funding, sharing
from paintonce.plugins.painting.batches.cells import PlannedCell
from paintonce.plugins.painting.batches.planner import Planner
from paintonce.plugins.painting.batches.tickets import Ticket
from paintonce.plugins.painting.batches.writing import (
    Staged,
    is_abandoned,
    reroute_ended_redos,
    take_over_redos,
    write_cells,
)
from paintonce.plugins.painting.economy import cancels
from paintonce.plugins.painting.purchases import claims
from paintonce.plugins.painting.requests import paintings
from paintonce.plugins.painting.requests.paintings import BATCH_SOURCE
from paintonce.plugins.painting.services import Services
from paintonce.plugins.painting.sql import AMONG, column, update

_WANTED = "SELECT job FROM cell_take WHERE batch = ?"
_ADDED = "SELECT identity, number FROM painting WHERE number > ? AND identity IS NOT NULL ORDER BY 1"
_BEGIN = """INSERT INTO batch (name, source, layout, admitting, ticket, number) VALUES (?1, ?2, ?3, ?4, ?5, 1 + max(
        (SELECT coalesce(max(number), 0) FROM batch),
        (SELECT coalesce(max(batch_number), 0) FROM purchase WHERE batch_number IS NOT NULL)))
    ON CONFLICT DO UPDATE SET
        source = coalesce(?2, source), layout = ?3, admitting = ?4, ticket = ?5, written = 0, abandoned = 0"""
HELD = Problem("ADMITTING", "The batch is being written.", "It starts by itself in a moment.")


async def admit(services: Services, planner: Planner, credentials: dict[str, str], ticket: Ticket) -> None:
    host, name = services.host, planner.name
    staged = await _stage(host, planner, credentials, ticket)
    stored = await host.files.put(msgspec.msgpack.encode(staged), "plan", bookkeeping=True)
    mended = services.setup_pauses.mended()

    def begin(tx: Transaction) -> None:
        ticket.report("writing rows")
        ticket.begun = True
        tx.execute(_BEGIN, (name, planner.request.source, staged.layout.name, stored.name, ticket.id))
        for file in (stored, staged.layout, *staged.inputs.values()):
            host.files.refer(tx, file, BATCH_SOURCE, name, "plan")
        update(tx, "batch", {"name": name}, recipe=msgspec.msgpack.encode(planner.recipe))
        planner.expander.inputs.copies.replace_earlier(tx)
        funding.join(tx, name, staged.terms)
        host.jobs.resume(tx, mended)
        host.jobs.pause(tx, Pause("", name, HELD, resumable=False))

    await host.db.write(begin)
    await _write(services, staged, steps(planner.cells), ticket)
    if not ticket.released:
        raise ticket.stopped()


async def finish(services: Services, plan: str, ticket: Ticket) -> None:
    """Go on writing a stored plan."""
    staged = msgspec.msgpack.decode(services.host.files.path(plan).read_bytes(), type=Staged)
    cells = (msgspec.msgpack.decode(step, type=list[PlannedCell]) for step in staged.steps)
    await _write(services, staged, cells, ticket)


async def _stage(host: Host, planner: Planner, credentials: dict[str, str], ticket: Ticket) -> Staged:
    buying = (cell for cell in planner.cells if cell.position in planner.buying)
    needed = list({image.name for cell in buying for image in cell.spec.inputs})
    inputs: dict[str, StoredFile] = {}
    for names in steps(needed, 4):
        ticket.report("copying photos", len(inputs), len(needed))
        inputs |= await planner.expander.inputs.store(host.files, names)
    layout = Layout(planner.request.table, planner.expander.labels())
    stored_layout = await host.files.put(msgspec.msgpack.encode(layout), "layout", bookkeeping=True)
    encoded = await asyncio.to_thread(_encode_in_steps, planner.cells)
    return Staged(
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
        priced=planner.priced,
        terms=planner.funding.terms,
        yielded=planner.yielded,
        outdated=planner.outdated,
        held=planner.held,
        fit=planner.fit,
        economy=planner.plan.economy,
        redos=[
            (credentials[each.provider], paintings.encode_quote(each.approved), each.number)
            for each in planner.redos
        ],
        lifting=ticket.earlier_pauses,
    )


def _encode_in_steps(cells: Sequence[PlannedCell]) -> list[msgspec.Raw]:
    return [msgspec.Raw(msgspec.msgpack.encode(step)) for step in steps(cells)]


async def _write(
    services: Services, staged: Staged, in_steps: Iterable[Sequence[PlannedCell]], ticket: Ticket
) -> None:
    host, name = services.host, staged.name
    (start,) = next(host.db.execute("SELECT written FROM batch WHERE name = ?", (name,)))
    for files in steps(staged.held):
        await host.db.write(partial(claims.hold, name, files), patient=True)
    for done, cells in enumerate(in_steps):
        ticket.report("writing rows", done, len(staged.steps))
        if cells[0].position >= start:
            await host.db.write(partial(write_cells, host, staged, ticket, cells, start), patient=True)
            start = cells[-1].position + 1
    added = await host.db.scan(lambda db: list(db.execute(_ADDED, (staged.last_painting,))))
    for identities in steps(added, 5000):
        await host.db.write(partial(_make_known, identities), patient=True)
    beyond = "DELETE FROM cell WHERE batch = ? AND position >= ?"
    await host.db.write(lambda tx: tx.execute(beyond, (name, start)), patient=True)
    await host.db.write(lambda tx: claims.release_unused(tx, name), patient=True)
    await _drop(host, name, everything=False)
    for redos in steps(staged.redos):
        await host.db.write(partial(take_over_redos, host, staged, ticket, redos), patient=True)

    def release(tx: Transaction) -> bool:
        if is_abandoned(tx, name, ticket):
            return False
        reroute_ended_redos(host, staged, tx)
        funding.apply(tx, name, staged.terms)
        services.limits.changed(tx)
        host.jobs.resume(tx, [pause for pause in staged.lifting if pause in host.jobs.pauses])
        _end(host, staged, tx)
        ticket.released = True
        return True

    def end_stopped(tx: Transaction) -> None:
        # The batch's options are saved, and a rerun of them must not go without the limit that came with them.
        if staged.terms.tightens:
            funding.apply(tx, name, staged.terms)
            services.limits.changed(tx)
        _end(host, staged, tx)

    if not await host.db.write(release, patient=True):
        await host.db.write(
            lambda tx: tx.execute("UPDATE cell SET awaited = NULL WHERE batch = ?", (name,)), patient=True
        )
        await _drop(host, name, everything=True)
        await host.db.write(end_stopped, patient=True)


def _end(host: Host, staged: Staged, tx: Transaction) -> None:
    tx.execute("UPDATE batch SET admitting = NULL WHERE name = ?", (staged.name,))
    host.files.release(tx, BATCH_SOURCE, [staged.name])
    host.files.refer(tx, staged.layout, BATCH_SOURCE, staged.name, "layout")
    host.jobs.resume(tx, [Pause("", staged.name, HELD)])


def _make_known(identities: Sequence[tuple[str, int]], tx: Transaction) -> None:
    tx.executemany("INSERT OR IGNORE INTO known VALUES (?, ?)", identities)


async def _drop(host: Host, name: str, *, everything: bool) -> None:
    """Cancel the unsent jobs whose rows have left the sheet, or all of them, unless another batch wants them."""

    def unwanted(db: Reader) -> tuple[list[int], dict[int, str]]:
        numbers = set(host.jobs.select(db, Selection(batch=name, states=UNFINISHED)))
        rows = host.jobs.rows(db, numbers if everything else numbers.difference(column(db, _WANTED, (name,))))
        own = [
            number for number, job in rows.items() if job.batch == name and not (everything and job.underway)
        ]
        shared = sharing.wanted_elsewhere(host, db, name, own)
        paid = set(
            column(db, f"SELECT job FROM purchase WHERE job {AMONG} AND billed = 'yes'", (as_json(own),))
        )
        return sorted(set(own) - paid - shared.keys()), shared

    def given_up(db: Reader) -> list[cancels.Line]:
        """Their jobs have failed, but their economy submission may yet turn up."""
        lines = cancels.selected_lines(host, Selection(batch=name, states=[State.FAILED]), db)
        wanted = set(column(db, _WANTED, (name,))) if lines else set()
        return [line for line in lines if line.job not in wanted]

    dropped, shared = await host.db.scan(unwanted)
    await sharing.hand_over(host, shared)
    for numbers in steps(dropped):
        await host.db.write(partial(host.jobs.cancel, numbers=numbers), patient=True)
    if lines := await host.db.scan(given_up):
        await host.db.write(partial(cancels.cancel, host, lines), patient=True)

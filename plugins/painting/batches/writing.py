"""The steps in which a stored plan becomes cells, paintings and jobs. Each is one short transaction."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from paintonce.plugins import (
    Host,
    Options,
    Pause,
    StoredFile,
    Transaction,
)
from paintonce.plugins.painting.batches import sharing
from paintonce.plugins.painting.batches.cells import PlannedCell
from paintonce.plugins.painting.batches.funding import Terms
from paintonce.plugins.painting.batches.lookup import Known, Progress, look_up
from paintonce.plugins.painting.batches.tickets import Ticket
from paintonce.plugins.painting.purchases.selection import Selected
from paintonce.plugins.painting.requests import paintings
from paintonce.plugins.painting.sql import column, first, update

_CELL_COLUMNS = "batch, position, row, painting, destination, awaited, fit, outdated"
_IN_STEP = "FROM cell WHERE batch = ? AND position BETWEEN ? AND ?"
_RENEW = """UPDATE painting SET (credentials_id, spec, approved) = (?1, ?2, ?3)
    WHERE number = ?4 AND (credentials_id, spec, approved) IS NOT (?1, ?2, ?3)"""
# Another batch's cell with the same file is this same work under an earlier name.
_SUPERSEDE = "UPDATE cell INDEXED BY cell_painting SET awaited = NULL WHERE painting = ? AND destination = ?"
_REDOS = """SELECT redo FROM take CROSS JOIN cell INDEXED BY cell_painting USING (painting)
    WHERE redo IS NOT NULL AND cell.batch = ?"""
_REDO_OF_SAME_FILE = """SELECT job FROM take AS new JOIN take AS chosen ON chosen.redo = new.painting
    JOIN painting ON painting.number = new.painting
    CROSS JOIN cell AS own INDEXED BY cell_painting ON own.painting = chosen.painting AND own.batch = ?2
    CROSS JOIN cell AS other INDEXED BY cell_painting ON other.painting = chosen.painting AND other.batch = new.batch
    WHERE new.painting = ?1 AND new.batch != ?2 AND other.destination = own.destination"""


class Staged(Struct, kw_only=True):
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
    priced: set[int] = set()  # the cells whose price the plan showed
    terms: Terms = Terms()
    lifting: list[Pause] = []
    yielded: set[int] = set()
    outdated: set[int] = set()  # rows that are left out, and now ask for something else
    held: list[tuple[str, int]] = []
    fit: str = ""
    redos: list[tuple[str, bytes, int]] = []  # those that wait: credentials, approved price and painting
    economy: bool = False


def is_abandoned(tx: Transaction, name: str, ticket: Ticket) -> bool:
    if ticket.is_stopped:
        ticket.abandon(tx)
    return bool(first(tx, "SELECT 1 FROM batch WHERE name = ? AND abandoned", (name,)))


def write_cells(
    host: Host, staged: Staged, ticket: Ticket, cells: Sequence[PlannedCell], start: int, tx: Transaction
) -> None:
    """Decides by how things stand now: jobs have gone on since the plan was made."""
    name, end = staged.name, cells[-1].position
    known = look_up(host, tx, [cell.identity for cell in cells])
    numbers = {identity: found.painting for identity, found in known.items()}
    awaited: dict[str, int] = {}
    if not is_abandoned(tx, name, ticket):
        awaited = _take_over(host, tx, staged, cells, known)
        new: dict[tuple[str, str], list[PlannedCell]] = defaultdict(list)
        for cell in cells:
            if cell.identity not in known and cell.position in staged.buying:
                new[cell.provider, cell.spec.model].append(cell)
        for (provider, _), group in new.items():
            numbers |= (added := _add(host, tx, staged, provider, group))
            awaited |= added

    rows = [
        (
            name,
            cell.position,
            cell.row,
            painting,
            cell.destination,
            awaited.get(cell.identity),
            staged.fit,
            cell.position in staged.outdated,
        )
        for cell in cells
        if (painting := numbers.get(cell.identity))
    ]
    # Running a batch again changes few of its cells, and reading them is cheaper than writing them.
    if rows != list(tx.execute(f"SELECT {_CELL_COLUMNS} {_IN_STEP}", (name, start, end))):
        tx.execute(f"DELETE {_IN_STEP}", (name, start, end))
        tx.executemany(f"INSERT INTO cell ({_CELL_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows)
    tx.execute("UPDATE batch SET written = ? WHERE name = ?", (end + 1, name))


def _take_over(
    host: Host, tx: Transaction, staged: Staged, cells: Sequence[PlannedCell], known: Mapping[str, Known]
) -> dict[str, int]:
    """Have the paintings that exist already bought, moved or delivered. Gives the jobs that may yet buy them."""
    awaited, adopted, renewed, superseded = {}, [], [], []
    queued = defaultdict(list)
    for cell in cells:
        if not (found := known.get(cell.identity)):
            continue
        painting, job, buying = found.painting, found.job, False
        if found.progress is Progress.UNBOUGHT and cell.position in staged.buying:
            awaited[cell.identity] = paintings.follow_up(host, tx, painting, job, buy=True, batch=staged.name)
            buying = True
        elif found.progress in (Progress.QUEUED, Progress.IN_FLIGHT):
            awaited[cell.identity] = job
            buying = found.progress is Progress.QUEUED and cell.position in staged.priced
            # What it has bought is delivered. If the vendor refuses it as busy, it is not sent again.
            if found.is_stopping or (
                cell.position in staged.outdated
                and not sharing.wanted_elsewhere(host, tx, staged.name, [job])
            ):
                host.jobs.amend(tx, job, paintings.Work(painting, buy=False))
        elif found.progress is Progress.ABANDONED or (
            found.progress is Progress.STORED and _needs_delivery(tx, staged, painting, cell)
        ):
            paintings.follow_up(host, tx, painting, job, buy=False, batch=staged.name)
        elif found.progress is Progress.UNRESOLVED and (lost := Selected.load(host, tx, painting)):
            if any(purchase.is_at_vendor for purchase in lost.purchases):  # its submission may yet turn up
                awaited[cell.identity] = job
            _leave_economy(host, tx, staged, lost)
        # One in flight may yet be refused as busy and queue again, and must then be this batch's to stop.
        if awaited.get(cell.identity) == job and found.batch != staged.name:
            adopted.append(job)
            superseded.append((painting, cell.destination))
        if buying:
            queued[cell.spec.subqueue].append(awaited[cell.identity])
            terms = staged.credentials[cell.provider], cell.spec.encode(), paintings.encode_quote(cell.quote)
            renewed.append((*terms, painting))
    host.jobs.move(tx, adopted, staged.name)
    for subqueue, jobs in queued.items():
        host.jobs.move(tx, jobs, subqueue=subqueue)
    tx.executemany(_SUPERSEDE, superseded)
    tx.executemany(_RENEW, renewed)
    return awaited


def take_over_redos(
    host: Host, staged: Staged, ticket: Ticket, redos: Sequence[tuple[str, bytes, int]], tx: Transaction
) -> None:
    """Approve their price and route. One asked for under the batch's earlier name is now this batch's to stop."""
    if is_abandoned(tx, name := staged.name, ticket):
        return
    tx.executemany("UPDATE painting SET credentials_id = ?, approved = ? WHERE number = ?", redos)
    for *_, painting in redos:
        if (one := Selected.load(host, tx, painting)) and one.job.is_waiting:
            paintings.change_spec(host, tx, one.painting, replace(one.painting.spec, economy=staged.economy))
        if row := first(tx, _REDO_OF_SAME_FILE, (painting, name)):
            host.jobs.move(tx, [row[0]], name)
            update(tx, "take", {"painting": painting}, batch=name)


def reroute_ended_redos(host: Host, staged: Staged, tx: Transaction) -> None:
    for painting in column(tx, _REDOS, (staged.name,)):
        if (one := Selected.load(host, tx, painting)) and one.job.finished:
            _leave_economy(host, tx, staged, one)


def _leave_economy(host: Host, tx: Transaction, staged: Staged, lost: Selected) -> None:
    """After a run at the full price, `resubmit`, which states its price, need not wait for the vendor's batches."""
    if lost.painting.spec.economy and not staged.economy:
        paintings.change_spec(host, tx, lost.painting, replace(lost.painting.spec, economy=False))


def _add(
    host: Host, tx: Transaction, staged: Staged, provider: str, cells: Sequence[PlannedCell]
) -> Mapping[str, int]:
    credentials_id = staged.credentials[provider]
    wanted = [paintings.NewPainting(cell.spec, cell.quote, credentials_id, cell.identity) for cell in cells]
    options = Options(queue=provider, priority=staged.priority)
    numbers = paintings.add_paintings(host, tx, wanted, staged.inputs, options, staged.client, staged.name)
    return {cell.identity: number for cell, number in zip(cells, numbers, strict=True)}


def _needs_delivery(tx: Transaction, staged: Staged, painting: int, cell: PlannedCell) -> bool:
    if cell.position in staged.yielded:
        return False
    delivered = "SELECT 1 FROM delivery WHERE painting = ? AND destination = ? LIMIT 1"
    return cell.position in staged.missing or not first(tx, delivered, (painting, cell.destination))

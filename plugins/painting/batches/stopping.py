"""What a cancel means for batches: those still being admitted stop too, and others keep their rows."""

import shlex
from collections import Counter
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from functools import partial

from msgspec.structs import replace

from paintonce.ipc.jobs import UNFINISHED
from paintonce.plugins import Host, Pause, Problem, Reader, Selection, State, Transaction, as_json, steps
from paintonce.plugins.painting.batches import sharing
from paintonce.plugins.painting.batches.tickets import Ticket, Tickets
from paintonce.plugins.painting.economy import cancels
from paintonce.plugins.painting.requests.paintings import JOB_TYPE, paintings_of
from paintonce.plugins.painting.sql import AMONG, first

CANCELLING = "CANCELLING"
_CUT_SHORT = "CANCEL_CUT_SHORT"
_SHARED = """SELECT 1 FROM cell AS own CROSS JOIN cell AS other INDEXED BY cell_painting USING (painting)
    WHERE own.batch = ?1 AND other.batch != ?1 AND (other.awaited IS NOT NULL
        OR EXISTS (SELECT 1 FROM take WHERE take.painting = own.painting AND redo IS NOT NULL)) LIMIT 1"""


@asynccontextmanager
async def cancelling(
    host: Host, tickets: Tickets, selection: Selection
) -> AsyncIterator[tuple[Collection[int], list[Problem]]]:
    covered = [ticket for ticket in tickets.admitting() if _covers(selection, ticket)]
    # Cancelling a large batch takes many commits, and none of its rows may start in between.
    holds = [_hold(name) for name in {selection.batch, *(ticket.name for ticket in covered)} if name]

    def hold(tx: Transaction) -> None:
        for pause in holds:
            host.jobs.pause(tx, pause)
        # If only one provider's rows are meant, they are written with the rest and then cancelled.
        for ticket in covered if selection.queue is None else ():
            ticket.abandon(tx)

    if holds:
        await host.db.write(hold, use_spare=True)
    try:
        if selection.ids is None:
            async with tickets.adding:
                pass
        for ticket in covered:
            if ticket.begun or not ticket.abandoned:
                await ticket.ended.wait()
        notes = [Problem("BATCH_STOPPED", ticket.stopped().message) for ticket in covered if ticket.abandoned]
        spared = await _leave_shared(host, selection)
        notes += [_goes_on(batch, count) for batch, count in Counter(spared.values()).items()]
        at_vendor = await host.db.scan(partial(cancels.selected_lines, host, selection))
        async with cancels.including_failed(host, at_vendor):
            yield spared, notes
    finally:
        if holds:
            ending = [
                replace(hold, reason=Problem(code, "")) for hold in holds for code in (CANCELLING, _CUT_SHORT)
            ]
            await host.db.write(partial(host.jobs.resume, pauses=ending), patient=True, use_spare=True)
    await cancels.wait_for_vendors(host, at_vendor)


def after_crash(host: Host, tx: Transaction) -> None:
    """A cancel that was cut short leaves its batch paused, until the client's repeat or the user decides."""
    for hold in [pause for pause in host.jobs.pauses if pause.reason.code == CANCELLING]:
        name = shlex.quote(hold.batch)
        step = f"Run `paintonce cancel {name}` again, or `paintonce resume {name}`."
        host.jobs.resume(tx, [hold])
        host.jobs.pause(
            tx, Pause("", hold.batch, Problem(_CUT_SHORT, "A cancel was cut short by a crash.", step))
        )


def _covers(selection: Selection, ticket: Ticket) -> bool:
    """Whether the selection would take any of the jobs that the call is about to add."""
    by_own_facts = selection.ids is not None or selection.key or selection.code or selection.metadata
    return (
        not by_own_facts
        and selection.batch in (None, ticket.name)
        and selection.client in (None, ticket.caller.client)
        and selection.type in (None, JOB_TYPE)
        and (selection.states is None or State.PENDING in selection.states)
    )


async def _leave_shared(host: Host, selection: Selection) -> dict[int, str]:
    if not (batch := selection.batch) or selection.ids is not None:
        return {}

    def shared(db: Reader) -> tuple[dict[int, str], list[int]]:
        if not first(db, _SHARED, (batch,)):
            return {}, []
        states = [state for state in selection.states or UNFINISHED if state in UNFINISHED]
        jobs = sharing.wanted_elsewhere(
            host, db, batch, host.jobs.select(db, replace(selection, states=states))
        )
        return jobs, list(paintings_of(host, db, jobs).values())

    def stop_waiting(paintings: Collection[int], tx: Transaction) -> None:
        change = (
            f"UPDATE cell INDEXED BY cell_painting SET awaited = NULL WHERE painting {AMONG} AND batch = ?"
        )
        tx.execute(change, (as_json(paintings), batch))

    jobs, paintings = await host.db.scan(shared)
    for step in steps(paintings):
        await host.db.write(partial(stop_waiting, step), use_spare=True)
    await sharing.hand_over(host, jobs)
    return jobs


def _hold(batch: str) -> Pause:
    return Pause("", batch, Problem(CANCELLING, f"{batch} is being cancelled."), resumable=False)


def _goes_on(batch: str, count: int) -> Problem:
    said = f"The batch {batch} wants {count:,} of these pictures too, so they go on."
    return Problem("SHARED", said, f"To stop them: `paintonce cancel {shlex.quote(batch)}`.")

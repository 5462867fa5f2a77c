"""`batch.run`: name the batch, plan it, and admit the plan."""

import asyncio
from functools import partial
from pathlib import Path

import msgspec

from paintonce.ipc import batches as wire
from paintonce.ipc.batches import Admission, Batch, Plan
from paintonce.ipc.tables import Table
from paintonce.plugins import BadInput, Caller
from paintonce.plugins.painting.batches import admission, model_facts, photo_urls, recipes
from paintonce.plugins.painting.batches.planner import Planner
from paintonce.plugins.painting.batches.tickets import Ticket
from paintonce.plugins.painting.money import approvals
from paintonce.plugins.painting.requests import destinations
from paintonce.plugins.painting.services import Services
from paintonce.plugins.painting.sql import column, first

_BY_TICKET = """SELECT name, abandoned FROM batch WHERE ticket = ?1
    UNION ALL SELECT '', 1 FROM stopped_ticket WHERE ticket = ?1"""


class Runs:
    def __init__(self, services: Services) -> None:
        self._services, self._db, self._tickets = services, services.host.db, services.tickets
        # A plan must not be made from a batch that is half written.
        self._one_at_a_time = asyncio.Lock()
        self._finishing: list[asyncio.Task[None]] = []

    async def run(self, request: Batch, caller: Caller) -> Plan:
        with self._tickets.issue(request.name or self._name(request), request, caller) as ticket:
            await model_facts.fetch(self._services, request, ticket)
            copies = await photo_urls.fetch(self._services, request, ticket)
            async with self._one_at_a_time:
                planner = await self._db.scan(partial(Planner, self._services, request, ticket, copies))
                if not request.dry_run:
                    await self._admit(planner, request, ticket)
                    planner.plan.admitted = True
                return planner.plan

    async def finish_interrupted(self) -> None:
        """In the background: on a full disk this waits, and the daemon must answer the `rm` that makes room."""
        for name, plan, id in self._db.execute(
            "SELECT name, admitting, ticket FROM batch WHERE admitting IS NOT NULL"
        ):
            self._finishing.append(asyncio.create_task(self._finish(name, plan, id)))
        await asyncio.sleep(0)  # so that each has its ticket before any call comes

    async def _finish(self, name: str, plan: str, id: str | None) -> None:
        request = Batch(folder="", table=Table([], [], []), ticket=id)
        with self._tickets.issue(name, request, Caller("", {})) as ticket:
            ticket.begun = True
            async with self._one_at_a_time:
                await admission.finish(self._services, plan, ticket)

    async def rerun(self, rerun: wire.Rerun, caller: Caller) -> Plan:
        # Not in a thread: a stop that follows this call must find its ticket.
        return await self.run(recipes.for_rerun(self._services.host, rerun, self._db), caller)

    async def recipe(self, batch: wire.BatchRef, caller: Caller) -> wire.Recipe:
        return recipes.require(self._db, batch.name)

    async def progress(self, params: wire.Ticket, caller: Caller) -> Admission:
        for ticket in [each for each in self._tickets.open if each.id == params.ticket]:
            if params.abandon:
                await self._db.write(ticket.abandon)
            return Admission(ticket.name, admitted=True) if ticket.released else ticket.progress
        name, abandoned = first(self._db, _BY_TICKET, (params.ticket,)) or ("", True)
        return Admission(name, admitted=not abandoned)

    async def _admit(self, planner: Planner, request: Batch, ticket: Ticket) -> None:
        # A client repeats its call after a lost connection. That must not undo a stop that came in between.
        if repeated := first(self._db, _BY_TICKET, (ticket.id,)):
            if repeated[1]:
                raise ticket.stopped()
            return
        price = planner.plan.price
        if request.approved is not None and price.paid > request.approved:
            raise BadInput(
                f"The batch would now buy {price.paid} pictures, and {request.approved} were approved.",
                "Nothing was sent. Run it again to see the new plan.",
                code="NOT_APPROVED",
            )
        approvals.require(price, request.approved_price)
        accounts = self._services.accounts
        credentials = {
            provider.name: accounts.authorize(provider, ticket.caller) for provider in planner.providers
        }
        await admission.admit(self._services, planner, credentials, ticket)

    def _name(self, request: Batch) -> str:
        if not request.source:
            return f"rows-{destinations.digest(msgspec.json.encode(request.table.rows).decode())}"
        names = column(
            self._db, "SELECT name FROM batch WHERE source = ? ORDER BY rowid DESC", (request.source,)
        )
        names += [ticket.name for ticket in self._tickets.admitting() if ticket.source == request.source]
        if names:
            return str(names[0])
        stem = destinations.safe(Path(request.source).stem)[:100] or "batch"
        name, number, taken = stem, 1, set(self._tickets.batch_names())
        while name in taken:
            number += 1
            name = f"{stem}-{number}"
        return name

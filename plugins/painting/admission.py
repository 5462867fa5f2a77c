"""Step 1: check and price a request, then record the painting, its destination and its job together."""

import asyncio
import os

import msgspec

from paintonce.ipc import paintings as calls
from paintonce.ipc.paintings import Estimate, Paint
from paintonce.ipc.paintings import Painting as Request
from paintonce.plugins import (
    Caller,
    Conflict,
    Job,
    Methods,
    Options,
    Pause,
    Paused,
    Problem,
    Reader,
    Transaction,
    job_id,
)
from paintonce.plugins.painting import checks, destinations, jobs, ledger
from paintonce.plugins.painting.budgets import Budget, is_for_budget
from paintonce.plugins.painting.records import Painting, Spec
from paintonce.plugins.painting.sql import column
from paintonce.plugins.painting.studio import Studio
from paintonce.plugins.painting.vendors.providers import Provider
from paintonce.plugins.transport import Money, Quote

_WAITING = """SELECT number FROM job WHERE state != 'completed' AND state IN ('pending', 'delayed', 'running')
    AND client = ? AND NOT underway"""


class Admission:
    def __init__(self, studio: Studio) -> None:
        self._studio = studio
        self._host = studio.host

    def methods(self) -> Methods:
        return {calls.PAINT: self.paint, calls.ESTIMATE: self.estimate}

    async def estimate(self, request: Request, caller: Caller) -> Estimate:
        provider, spec, quote = await self._check(request, caller, checks.Inputs())
        return Estimate(f"{provider.name}/{spec.model}", ledger.total([quote]))

    async def paint(self, request: Paint, caller: Caller) -> Job:
        host, inputs = self._host, checks.Inputs()
        provider, spec, quote = await self._check(request, caller, inputs)
        # A repeat is answered before any check that its own first run could now make fail.
        if earlier := _earlier(host.db, request.key, provider, spec):
            return host.jobs.view(host.db, [earlier])[0]

        own_budget = self._check_budgets(request, caller, provider, spec, quote)
        mark = self._studio.open_for(provider, caller)
        into_folder = request.out is not None and await destinations.check(host.db, request.out, spec.n)
        stored = await inputs.store(host.files, [image.name for image in spec.inputs])
        mended = self._studio.mended()
        if request.refuse_if_paused:
            self._require_unpaused(provider, mended)
        painting = jobs.NewPainting(spec, quote.free, mark)
        options = Options(
            queue=provider.name, priority=request.priority, key=request.key, metadata=request.metadata
        )

        def admit(tx: Transaction) -> int:
            if earlier := _earlier(tx, request.key, provider, spec):
                return earlier
            if own_budget:
                own_budget.save(tx)
                self._require_room(tx, own_budget, quote.worst)
            self._studio.budgets.reconsider(tx, "")
            if mended:
                host.jobs.resume(tx, mended)
            (number,) = jobs.add_paintings(host, tx, [painting], stored, options, caller.client)
            if request.out is not None:
                _add_destination(tx, number, spec, request.out, into_folder=into_folder)
            return number

        number = await host.db.write(admit)
        return host.jobs.view(host.db, [number])[0]

    async def _check(
        self, request: Request, caller: Caller, inputs: checks.Inputs
    ) -> tuple[Provider, Spec, Quote]:
        provider, model = self._studio.choose(request.model, caller)
        checks.check_prompt(request.prompt, provider, model)
        if request.images or request.mask:
            spec = await asyncio.to_thread(checks.check_options, request, provider, model, inputs)
        else:
            spec = checks.check_options(request, provider, model, inputs)
        spec = msgspec.structs.replace(spec, prompt=request.prompt)
        transport, order = self._studio.checker(provider, caller), spec.order(model)
        transport.check(order)
        quote = provider.quote(transport, order)
        return provider, spec, ledger.with_overrun(self._host.db, provider.name, model.name, quote)

    def _check_budgets(
        self, request: Paint, caller: Caller, provider: Provider, spec: Spec, quote: Quote
    ) -> Budget | None:
        """Refuse what a budget could not count. Gives the caller's own: the one sent, or else its last."""
        if request.daily_budget is None:
            own = Budget.load(self._host.db, "client", caller.client)
        else:
            own = Budget.parse("client", caller.client, request.daily_budget)
        for budget in self._studio.budgets.daily() + ([own] if own else []):
            budget.require_cover(provider.name, spec.model, quote)
        return own

    def _require_unpaused(self, provider: Provider, mended: list[Pause]) -> None:
        for pause in self._host.jobs.paused(provider.name, ""):
            # A budget that stopped a dearer picture may still cover this one.
            if pause not in mended and not is_for_budget(pause):
                raise _not_queued(pause.reason)

    def _require_room(self, tx: Transaction, budget: Budget, worst: Money | None) -> None:
        """Refuse now what would otherwise wait, and spend tomorrow when nobody expects it."""
        if not worst:
            return
        needed = ledger.units(worst)
        for number in jobs.paintings_of(tx, column(tx, _WAITING, (budget.name,))).values():
            if waiting := Painting.load(tx, number):
                promised = self._studio.quote(tx, waiting).worst
                if promised and promised.currency == worst.currency:
                    needed += ledger.units(promised)
        if needed > budget.left(tx, worst.currency):
            raise _not_queued(budget.reached(worst.currency))


def _earlier(db: Reader, key: str | None, provider: Provider, spec: Spec) -> int | None:
    """The job that already has this key. Raises `Conflict` if it asked for something else."""
    numbers: list[int] = column(db, "SELECT number FROM job WHERE key = ?", (key,))
    if not numbers:
        return None
    job = numbers[0]
    owners = jobs.paintings_of(db, [job])
    painting = Painting.load(db, owners[job]) if owners else None
    if not painting or (painting.provider, painting.spec) != (provider.name, spec):
        raise Conflict.of(str(key), job_id(job))
    return job


def _add_destination(tx: Transaction, painting: int, spec: Spec, out: str, *, into_folder: bool) -> None:
    if into_folder:
        out = os.path.join(out, f"{destinations.slug(spec.prompt)}-{job_id(painting)[:6]}")
    cell = "INSERT INTO cell (batch, position, row, painting, destination) VALUES ('', ?1, 0, ?1, ?2)"
    tx.execute(cell, (painting, os.path.normpath(out)))


def _not_queued(reason: Problem) -> Paused:
    return Paused(f"{reason.message} Nothing was queued.", reason.next_step, code=reason.code)

"""Step 1: check and price a request, then record the painting, its destination and its job together."""

import asyncio
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import msgspec

from paintonce.ipc import paintings as calls
from paintonce.ipc.batches import MAX_PAINTINGS
from paintonce.ipc.paintings import Estimate, Paint
from paintonce.ipc.paintings import Painting as Request
from paintonce.plugins import (
    BadInput,
    Caller,
    Conflict,
    Host,
    Job,
    Methods,
    Options,
    Paused,
    Reader,
    StoredFile,
    Transaction,
    as_json,
    job_id,
)
from paintonce.plugins.painting import checks, destinations, images, ledger, views
from paintonce.plugins.painting.budgets import Budget
from paintonce.plugins.painting.providers import Provider
from paintonce.plugins.painting.records import JOB_TYPE, SOURCE, Painting, Spec, Work
from paintonce.plugins.painting.studio import Studio
from paintonce.plugins.transport import Money, Quote


class NewPainting(NamedTuple):
    spec: Spec
    free: bool
    mark: str
    identity: str | None = None
    turn: int = 0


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
        if earlier := self._earlier(host.db, request.key, provider, spec):
            return host.jobs.view(host.db, [earlier])[0]

        own_budget = (
            None
            if request.daily_budget is None
            else Budget.parse("client", caller.client, request.daily_budget)
        )
        for budget in [*self._studio.budgets.daily(), *filter(None, [own_budget])]:
            budget.require_cover(provider.name, spec.model, quote)
        mark = self._studio.open_for(provider, caller)
        folder = await self._check_destination(request.out, spec.n) if request.out is not None else None
        stored = await copy_inputs(host, inputs.paths, [image.name for image in spec.inputs])
        mended = self._studio.mended()
        for pause in host.jobs.paused(provider.name, "") if request.refuse_if_paused else ():
            # A budget that stopped a dearer picture may still cover this one.
            if pause not in mended and pause.token != "budget":
                raise Paused(
                    f"{pause.reason.message} Nothing was queued.",
                    pause.reason.next_step,
                    code=pause.reason.code,
                )

        def admit(tx: Transaction) -> int:
            if earlier := self._earlier(tx, request.key, provider, spec):
                return earlier
            if own_budget:
                own_budget.save(tx)
                self._require_room(tx, own_budget, quote.worst)
            self._studio.budgets.reconsider(tx, "")
            if mended:
                host.jobs.resume(tx, mended)
            options = Options(
                queue=provider.name, priority=request.priority, key=request.key, metadata=request.metadata
            )
            (number,) = add_paintings(
                host, tx, [NewPainting(spec, quote.free, mark)], stored, options, caller.client, ""
            )
            if request.out is not None:
                name = os.path.join(request.out, f"{destinations.slug(spec.prompt)}-{job_id(number)[:6]}")
                cell = "INSERT INTO cell (batch, position, row, painting, destination) VALUES ('', ?1, 0, ?1, ?2)"
                tx.execute(cell, (number, os.path.normpath(name if folder else request.out)))
            return number

        return host.jobs.view(host.db, [await host.db.write(admit)])[0]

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
        return (
            provider,
            spec,
            ledger.with_overrun(self._host.db, provider.name, model.name, provider.quote(transport, order)),
        )

    async def _check_destination(self, out: str, count: int) -> bool:
        """Say whether it is a folder."""
        folder = destinations.is_folder(out)
        names = (
            []
            if folder
            else [destinations.numbered(os.path.normpath(out), index, count) for index in range(count)]
        )
        if not folder and len(os.path.basename(out).encode()) > destinations.MAX_NAME_BYTES:
            raise BadInput(
                f"The file name is over {destinations.MAX_NAME_BYTES} bytes.", "Choose a shorter one."
            )
        ours = {name: destinations.delivered_as(self._host.db, name) for name in names}

        def probe() -> None:
            destinations.require_writable(out if folder else os.path.dirname(out))
            for name, sha in ours.items():
                destinations.require_vacant(name, sha)

        await asyncio.to_thread(probe)
        return folder

    def _earlier(self, db: Reader, key: str | None, provider: Provider, spec: Spec) -> int | None:
        for (number,) in list(db.execute("SELECT number FROM job WHERE key = ?", (key,))):
            painting = Painting.load(db, views.paintings_of(db, as_json([number])).get(number, 0))
            if not painting or (painting.provider, painting.spec) != (provider.name, spec):
                raise Conflict.of(str(key), job_id(number))
            return int(number)
        return None

    def _require_room(self, tx: Transaction, budget: Budget, worst: Money | None) -> None:
        """Refuse now what would otherwise wait, and spend tomorrow when nobody expects it."""
        if not worst:
            return
        waiting = """SELECT number FROM job WHERE state != 'completed' AND state IN ('pending', 'delayed', 'running')
            AND client = ? AND NOT underway"""
        numbers = views.paintings_of(tx, as_json(number for (number,) in tx.execute(waiting, (budget.name,))))
        quotes = [
            self._studio.quote(tx, painting)
            for number in numbers.values()
            if (painting := Painting.load(tx, number))
        ]
        promised = sum(
            ledger.units(q.worst) for q in quotes if q.worst and q.worst.currency == worst.currency
        )
        if promised + ledger.units(worst) > budget.left(tx, worst.currency):
            problem = budget.reached(worst.currency)
            raise Paused(f"{problem.message} Nothing was queued.", problem.next_step, code=problem.code)


async def copy_inputs(host: Host, paths: Mapping[str, str], names: Iterable[str]) -> dict[str, StoredFile]:
    stored = {}
    for name in set(names):
        _, data = await asyncio.to_thread(images.read_input, paths[name])
        stored[name] = await host.files.put(data, name.rpartition(".")[2])
        if stored[name].name != name:
            raise BadInput(f"{paths[name]} changed while it was being read.", "Try again.")
    return stored


def last_job(db: Reader) -> int:
    return int(next(db.execute("SELECT seq FROM sqlite_sequence WHERE name = 'job'"))[0])


def turn(after_job: int, row: int = 0) -> int:
    """A place in the order in which a budget is handed out."""
    return after_job * MAX_PAINTINGS + row


def add_paintings(
    host: Host,
    tx: Transaction,
    wanted: Sequence[NewPainting],
    inputs: Mapping[str, StoredFile],
    options: Options,
    client: str,
    batch: str,
) -> range:
    numbers = host.jobs.add(tx, JOB_TYPE, [Work()] * len(wanted), options, client=client, batch=batch)
    added = list(zip(numbers, wanted, strict=True))
    tx.executemany(
        "INSERT INTO painting VALUES (?1, ?1, ?2, ?3, ?4, ?5, ?6, ?7)",
        [
            (number, options.queue, new.mark, new.identity, new.free, new.turn, new.spec.encode())
            for number, new in added
        ],
    )
    for number, new in added if inputs else ():
        for image in new.spec.inputs:
            host.files.refer(tx, inputs[image.name], SOURCE, job_id(number), "input")
    return numbers

"""Record a checked request as a painting, with its destination and its job."""

import asyncio
import os
from collections.abc import Callable

from msgspec.structs import replace

from paintonce.ipc.paintings import Paint
from paintonce.plugins import (
    Caller,
    Conflict,
    Job,
    Options,
    Pause,
    Paused,
    Problem,
    Reader,
    Selection,
    Transaction,
    job_id,
)
from paintonce.plugins.painting.money import budgets, ledger
from paintonce.plugins.painting.money.budgets import Budget
from paintonce.plugins.painting.money.spending import is_for_money
from paintonce.plugins.painting.providers.providers import Provider
from paintonce.plugins.painting.requests import (
    checks,
    destinations,
    facts,
    fetching,
    identity,
    ownership,
    paintings,
    promises,
)
from paintonce.plugins.painting.requests.estimate import check_and_price, notes
from paintonce.plugins.painting.requests.paintings import Painting
from paintonce.plugins.painting.requests.spec import Spec
from paintonce.plugins.painting.services import Services
from paintonce.plugins.transport import Model, Money, Quote

Admit = Callable[[Transaction], int]  # queues a painting, and gives its job's number


async def paint(services: Services, request: Paint, caller: Caller) -> Job:
    host = services.host
    provider, model = await facts.model_for(services, request, caller)
    # A repeat is answered before any check that its own first run, or new facts, could now make fail.
    earlier = _keyed(services, host.db, request.key)
    inputs = await fetching.inputs_of(services, request, model, caller, is_repeat=bool(earlier))
    if earlier:
        asked = await asyncio.to_thread(checks.as_asked, request, model.name, inputs)
        _require_repeat(services, host.db, earlier, request, provider, asked)
        return host.jobs.view(host.db, [earlier])[0]

    admit, quote = await prepare(services, request, caller, provider, model, inputs)
    number = await host.db.write(admit)
    (job,) = host.jobs.view(host.db, [number])
    job.notes = [
        *job.notes,
        *services.accounts.notes([provider], caller),
        *notes(request, provider, model, quote),
    ]
    return job


async def prepare(
    services: Services,
    request: Paint,
    caller: Caller,
    provider: Provider,
    model: Model,
    inputs: checks.Inputs,
    *,
    own_seed: bool = False,
) -> tuple[Admit, Quote]:
    """Check and price the request, and store its input images. Nothing is queued until `admit` is called."""
    host = services.host
    spec, quote = await check_and_price(services, request, caller, provider, model, inputs)
    spec = replace(spec, own_seed=own_seed)
    asked = checks.as_asked(request, model.name, inputs)
    own_budget = _check_budgets(services, request, caller, provider, spec, quote)
    credentials_id = services.accounts.authorize(provider, caller)
    into_folder = await ownership.check_destination(host, request, caller)
    stored = await inputs.store(host.files, [image.name for image in spec.inputs])
    mended = services.setup_pauses.mended()
    if request.refuse_if_paused:
        _require_unpaused(services, provider, credentials_id, mended)
    painting = paintings.NewPainting(
        spec, quote, credentials_id, request=identity.identity(provider.name, asked)
    )
    options = Options(
        queue=provider.name, priority=request.priority, key=request.key, metadata=request.metadata
    )

    def admit(tx: Transaction) -> int:
        if earlier := _keyed(services, tx, request.key):
            _require_repeat(services, tx, earlier, request, provider, asked)
            return earlier
        if own_budget:
            if request.daily_budget is not None:
                budgets.save_for_client(tx, own_budget)
            _require_room(services, tx, own_budget, quote.worst)
        services.limits.reconsider(tx, "")
        if mended:
            host.jobs.resume(tx, mended)
        inputs.copies.replace_earlier(tx)
        (number,) = paintings.add_paintings(host, tx, [painting], stored, options, caller.client)
        if request.replace_own_only:
            ownership.keep_to_own(tx, number, caller.client)
        if request.out is not None:
            _add_destination(tx, number, spec, request.out, into_folder=into_folder)
        return number

    return admit, quote


def _keyed(services: Services, db: Reader, key: str | None) -> int | None:
    return next(iter(services.host.jobs.select(db, Selection(key=key))), None) if key else None


def _require_repeat(
    services: Services, db: Reader, job: int, request: Paint, provider: Provider, asked: Spec
) -> None:
    owners = paintings.paintings_of(services.host, db, [job])
    painting = Painting.load(db, owners[job]) if owners else None
    if not painting or not identity.is_repeat(painting, provider.name, asked):
        raise Conflict.of(str(request.key), job_id(job))


def _check_budgets(
    services: Services, request: Paint, caller: Caller, provider: Provider, spec: Spec, quote: Quote
) -> Budget | None:
    """Refuse what a budget could not count. Gives the caller's own: the one sent, or else its last."""
    if request.daily_budget is None:
        own = budgets.of_client(services.host.db, caller.client)
    else:
        own = [Budget.parse("client", caller.client, request.daily_budget)]
    for budget in services.limits.daily() + own:
        budget.require_cover(provider.name, spec.model, quote)
    return own[0] if own else None


def _require_unpaused(
    services: Services, provider: Provider, credentials_id: str, mended: list[Pause]
) -> None:
    for pause in services.host.jobs.paused(provider.name, "", credentials_id):
        # A budget that stopped a dearer picture may still cover this one.
        if pause not in mended and not is_for_money(pause):
            raise _not_queued(pause.reason)


def _require_room(services: Services, tx: Transaction, budget: Budget, worst: Money | None) -> None:
    """Refuse now what would otherwise wait, and spend tomorrow when nobody expects it."""
    if worst and not promises.has_room(services.host, tx, budget, worst):
        reason = budget.reached(tx, worst.currency)
        if ledger.units(worst) <= budget.left(tx, worst.currency):
            reason = replace(
                reason, message=f"{reason.message} This and the unsent pictures could need more than is left."
            )
        raise _not_queued(reason)


def _add_destination(tx: Transaction, painting: int, spec: Spec, out: str, *, into_folder: bool) -> None:
    if into_folder:
        out = os.path.join(out, f"{destinations.slug(spec.prompt)}-{job_id(painting)[:6]}")
    cell = "INSERT INTO cell (batch, position, row, painting, destination) VALUES ('', ?1, 0, ?1, ?2)"
    tx.execute(cell, (painting, os.path.normpath(out)))


def _not_queued(reason: Problem) -> Paused:
    return Paused(f"{reason.message} Nothing was queued.", reason.next_step, code=reason.code)

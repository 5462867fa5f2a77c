"""`redo`: a new take of a picture. It is quoted first, and a quote buys once however often it is confirmed."""

from collections.abc import Iterable, Sequence
from functools import cache, partial
from typing import NamedTuple

from msgspec.structs import replace

from paintonce.ipc.batches import how_to_update
from paintonce.ipc.jobs import Affected
from paintonce.ipc.takes import NewTake, QuoteRedo, Redo
from paintonce.plugins import (
    BadInput,
    Caller,
    Host,
    Options,
    Problem,
    Reader,
    StoredFile,
    Transaction,
    as_json,
    steps,
)
from paintonce.plugins.painting.batches import recipes, takes, verdicts
from paintonce.plugins.painting.batches.verdicts import Named
from paintonce.plugins.painting.economy import routes
from paintonce.plugins.painting.money import approvals, budgets, ledger
from paintonce.plugins.painting.purchases import claims, records
from paintonce.plugins.painting.purchases.selection import MOST_SHOWN, Selected, affected, off_sale
from paintonce.plugins.painting.requests import checks, destinations, ownership, paintings
from paintonce.plugins.painting.requests.paintings import Painting
from paintonce.plugins.painting.services import Services
from paintonce.plugins.painting.sql import AMONG, column, update
from paintonce.plugins.transport import Quote

_REJECTED = """SELECT painting, cell.batch, destination FROM cell JOIN take USING (painting)
    WHERE cell.batch = ? AND verdict = 'rejected' ORDER BY position"""
_OUTDATED = "SELECT 1 FROM cell INDEXED BY cell_painting WHERE painting = ? AND batch = ? AND outdated"


class _Planned(NamedTuple):
    after: Selected  # the chosen take
    take: NewTake
    painting: Painting  # as it is to be bought
    quote: Quote
    queued: int | None  # the painting of an earlier redo that is not sent yet, which this approves again


async def quote_redo(services: Services, request: QuoteRedo, caller: Caller) -> Redo:
    if not (request.batch or request.pictures):
        raise BadInput("Nothing was named.", "Give a batch, for its rejected pictures, or files or jobs.")
    named = await verdicts.find(services, request.pictures, request.batch)

    def quote(db: Reader) -> Redo:
        wanted = named or [Named(*row) for row in db.execute(_REJECTED, (request.batch,))]
        planned, skipped = _plan(services, db, wanted, request, caller)
        paying = [
            each
            for one in planned
            for each in budgets.of_batch(db, one.take.batch, one.after.painting.number)
        ]
        return Redo(
            takes=[each.take for each in planned],
            price=ledger.total(each.quote for each in planned),
            add=request.add,
            economy=request.economy,
            routes=routes.compare(
                services, caller, ((p.painting.provider, p.painting.spec, p.quote) for p in planned)
            ),
            balances=budgets.balances(db, {budget.number: budget for budget in paying}.values()),
            skipped=skipped[:MOST_SHOWN],
            refusal=services.accounts.refusal((each.painting.provider for each in planned), caller),
        )

    return await services.host.db.scan(quote)


async def redo(services: Services, request: Redo, caller: Caller) -> Affected:
    host, accounts = services.host, services.accounts
    asked = {}
    for new in request.takes:
        (named,) = await verdicts.find(services, [new.picture], new.batch)
        asked[named] = new.take
    # A take that was bought by an earlier confirmation is not planned again: the picture has moved on to the next.
    planned, _ = await host.db.scan(
        partial(_plan, services, wanted=list(asked), request=request, caller=caller)
    )
    numbers = {(takes.of_picture(host.db, named.painting)[0].painting, take) for named, take in asked.items()}
    planned = [each for each in planned if (_picture(host.db, each), each.take.take) in numbers]
    approvals.require(ledger.total(each.quote for each in planned), request.price)
    providers = {each.painting.provider for each in planned}
    credentials = {name: accounts.authorize(accounts.providers.get(name), caller) for name in providers}

    def buy(some: Sequence[_Planned], tx: Transaction) -> None:
        for each in some:
            _buy(host, tx, each, credentials[each.painting.provider], caller)
        services.limits.changed(tx)

    for some in steps(planned, 100):
        await host.db.write(partial(buy, some))
    made = (
        take
        for named, number in asked.items()
        for take in takes.of_picture(host.db, named.painting)
        if take.number == number
    )
    jobs = [painting.job for take in made if (painting := Painting.load(host.db, take.painting))]
    return affected(host, jobs, request.skipped)


def unsent(
    services: Services, db: Reader, chosen: Iterable[int], caller: Caller, economy: bool, price: str | None
) -> list[Painting]:
    """The redos of these takes that wait to be bought, by that route and at today's price."""
    numbers = column(
        db, f"SELECT redo FROM take WHERE redo IS NOT NULL AND painting {AMONG}", (as_json(chosen),)
    )
    coming = (Selected.load(services.host, db, number) for number in numbers)
    waiting = [
        _by_route(services, caller, one.painting, economy)
        for one in coming
        if one and one.job.is_waiting and not off_sale(services.providers, one)
    ]
    return [replace(each, approved=services.accounts.quote(db, each.at_price(price))) for each in waiting]


def _by_route(services: Services, caller: Caller, painting: Painting, economy: bool) -> Painting:
    if economy:
        provider = services.providers.get(painting.provider)
        routes.require(
            provider, provider.model(painting.spec.model), services.accounts.checker(provider, caller)
        )
    return replace(painting, spec=replace(painting.spec, economy=economy))


def _picture(db: Reader, planned: _Planned) -> int:
    return takes.of_picture(db, planned.after.painting.number)[0].painting


def _plan(
    services: Services, db: Reader, wanted: Sequence[Named], request: QuoteRedo | Redo, caller: Caller
) -> tuple[list[_Planned], list[Problem]]:
    outcomes, is_economy = {}, cache(partial(recipes.is_economy, db))
    for named in wanted:
        every = takes.of_picture(db, named.painting)
        economy = is_economy(named.batch) if request.economy is None else request.economy
        outcomes[every[0].painting] = _plan_one(
            services, db, named, every, request.add.strip(), economy, caller
        )
    planned = [each for each in outcomes.values() if isinstance(each, _Planned)]
    return planned, [each for each in outcomes.values() if isinstance(each, Problem)]


def _plan_one(
    services: Services,
    db: Reader,
    named: Named,
    every: list[takes.Take],
    add: str,
    economy: bool,
    caller: Caller,
) -> _Planned | Problem:
    host, chosen = services.host, takes.chosen(every)
    after, first = Selected.load(host, db, chosen.painting), Painting.load(db, every[0].painting)
    assert after and first
    if not (after.best and after.best.has_picture):
        return after.skip("has no picture to redo", "recover", "resubmit")
    if not named.destination:
        said = f"Job {after.id} has no file: it was given none, or its batch has since been run without it."
        return Problem("SKIPPED", said)
    if column(db, _OUTDATED, (chosen.painting, named.batch)):
        return Problem(
            "SKIPPED",
            f"The row of {named.destination} has changed since it was painted.",
            how_to_update(named.batch),
        )
    if objection := off_sale(services.providers, after):
        return objection
    coming = Selected.load(host, db, chosen.redo or 0)
    is_rejected = any(take.painting == chosen.redo and take.verdict == "rejected" for take in every)
    if coming and not is_rejected and (objection := _already_redone(coming)):
        return objection
    place = claims.Place(named.batch, named.destination, "")
    if claims.is_shut_out(db, chosen.painting, place) or claims.newer_at(
        db, chosen.painting, place, first.spec.n
    ):
        return Problem(
            "SKIPPED",
            f"{named.destination} has gone to a newer picture from another batch or a `paint`.",
            f"To redo this batch's own, first put it back: {verdicts.keep_command(after.id, named.batch)}.",
        )
    for path in destinations.possible_paths(named.destination, after.painting.spec.n):
        if (sha := destinations.content_of(path)) and (fault := ownership.objection(host, db, path, sha)):
            return Problem("SKIPPED", fault.message, "Move it away, as a new take would not replace it.")

    queued = coming.painting if coming and coming.job.is_waiting else None
    prompt = f"{first.spec.prompt} {add}" if add else (queued or after.painting).spec.prompt
    painting = replace(
        after.painting, spec=replace(after.painting.spec, prompt=prompt, seed=None, own_seed=True)
    )
    painting, provider = (
        _by_route(services, caller, painting, economy),
        services.providers.get(painting.provider),
    )
    checks.check_prompt(prompt, provider, provider.model(painting.spec.model))
    quote = services.accounts.quote(db, painting.at_price(recipes.price(db, named.batch)))
    for budget in services.limits.covering(db, painting, named.batch, caller.client):
        budget.require_cover(painting.provider, painting.spec.model, quote)
    number = every[-1].number + (not queued)
    return _Planned(
        after, NewTake(after.id, number, named.batch), painting, quote, queued.number if queued else None
    )


def _already_redone(coming: Selected) -> Problem | None:
    if coming.job.is_waiting:
        return None
    if not coming.job.finished:
        return Problem("SKIPPED", f"Job {coming.id} is already painting a new take.")
    if coming.best and coming.best.has_picture:
        return Problem(
            "SKIPPED", f"Job {coming.id} has a new take already.", f"To use it: `paintonce keep {coming.id}`."
        )
    if records.billed(coming.purchases) == "maybe" or any(purchase.is_owed for purchase in coming.purchases):
        return coming.skip("was a redo that may have been paid for", "recover", "resubmit")
    return None


def _buy(host: Host, tx: Transaction, planned: _Planned, credentials_id: str, caller: Caller) -> None:
    after, new, painting, quote, queued = planned
    if queued:
        if (one := Selected.load(host, tx, queued)) and one.job.is_waiting:
            approved = paintings.encode_quote(quote)
            update(tx, "painting", {"number": queued}, credentials_id=credentials_id, approved=approved)
            paintings.change_spec(host, tx, one.painting, painting.spec)
        return
    every = takes.of_picture(tx, after.painting.number)
    if every[-1].number >= new.take or not Painting.load(tx, after.painting.number):
        return
    (identity,) = column(tx, "SELECT identity FROM painting WHERE number = ?", (after.painting.number,))
    # The earlier take refers to them, so they are in the store and have their rows.
    inputs = {image.name: StoredFile(image.name, 0) for image in painting.spec.inputs}
    wanted = [paintings.NewPainting(painting.spec, quote, credentials_id, identity)]
    options = Options(queue=painting.provider, priority=0 if new.batch else after.job.priority)
    (number,) = paintings.add_paintings(host, tx, wanted, inputs, options, caller.client, new.batch)
    takes.add(tx, number, takes.chosen(every).painting, new.take, new.batch)

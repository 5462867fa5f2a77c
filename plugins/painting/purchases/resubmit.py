"""`resubmit`: the only way to pay for a painting again. Its price is quoted first."""

from collections.abc import Mapping, Sequence
from functools import partial

from paintonce.ipc.jobs import Affected
from paintonce.ipc.paintings import Resubmission, Resubmit
from paintonce.plugins import Caller, Problem, Reader, Selection, State, Transaction, job_id
from paintonce.plugins.painting.batches import takes
from paintonce.plugins.painting.money import approvals, ledger
from paintonce.plugins.painting.purchases import records, selection
from paintonce.plugins.painting.purchases.selection import Selected
from paintonce.plugins.painting.requests.paintings import decode_work, encode_quote, follow_up, paintings_of
from paintonce.plugins.painting.services import Services
from paintonce.plugins.painting.sql import column, update
from paintonce.plugins.transport import Quote


async def quote_resubmit(services: Services, chosen: Selection, caller: Caller) -> Resubmission:
    db = services.host.db
    buying, skipped = await db.scan(partial(_sort_out, services, chosen))
    quotes = [services.accounts.quote(db, one.painting) for one in buying]
    for one, quote in zip(buying, quotes, strict=True):
        for budget in services.limits.covering(
            db, one.painting, chosen.batch or one.job.batch, one.job.client
        ):
            budget.require_cover(one.painting.provider, one.painting.spec.model, quote)
    return Resubmission(
        ids=[one.id for one in buying],
        price=ledger.total(quotes),
        recoverable=sum(any(purchase.is_owed for purchase in one.purchases) for one in buying),
        skipped=skipped[: selection.MOST_SHOWN],
        refusal=services.accounts.refusal((one.painting.provider for one in buying), caller),
    )


async def resubmit(services: Services, request: Resubmit, caller: Caller) -> Affected:
    host, accounts = services.host, services.accounts
    named = await host.db.scan(partial(_named, services, request.ids))
    providers = selection.providers_of(host.db, named)
    credentials = {name: accounts.authorize(accounts.providers.get(name), caller) for name in providers}
    quotes = await host.db.scan(partial(_quotes, services, named))
    approvals.require(ledger.total(quotes.values()), request.approved_price)

    def resubmit_one(tx: Transaction, one: Selected) -> int | Problem:
        painting = one.painting
        if _was_resubmitted(services, tx, named[painting.number]):
            return painting.job
        if objection := _objection(services, tx, one, painting.job):
            return objection
        if painting.number not in quotes:
            return one.skip("had not ended when it was priced", "resubmit")
        if request.batch and request.batch not in (one.job.batch, *_batches_with(tx, painting.number)):
            said = f"Job {one.id} is not in a batch called {request.batch}."
            return Problem("SKIPPED", said, "Name its own batch, or none.")
        approved, credentials_id = encode_quote(quotes[painting.number]), credentials[painting.provider]
        update(tx, "painting", {"number": painting.number}, approved=approved, credentials_id=credentials_id)
        services.limits.changed(tx)
        return _buy_again(services, tx, one, request.batch)

    return await selection.act_on(host, list(named), resubmit_one)


def _buy_again(services: Services, tx: Transaction, one: Selected, named_batch: str | None) -> int:
    """The batch that was named pays. With none named, every batch that has the painting does."""
    number = one.painting.number
    paying = [named_batch] if named_batch else _batches_with(tx, number)
    batch = paying[0] if paying and one.job.batch not in paying else one.job.batch
    job = follow_up(services.host, tx, number, one.painting.job, buy=True, batch=batch)
    for each in paying:
        tx.execute(
            "UPDATE cell INDEXED BY cell_painting SET awaited = ? WHERE painting = ? AND batch = ?",
            (job, number, each),
        )
    return job


def _batches_with(db: Reader, painting: int) -> list[str]:
    chosen = takes.chosen(takes.of_picture(db, painting)).painting
    return column(db, "SELECT batch FROM cell WHERE painting = ? AND batch != ''", (chosen,))


def _quotes(services: Services, named: Mapping[int, int], db: Reader) -> dict[int, Quote]:
    """By painting, for those that would be bought."""
    selected = filter(None, (Selected.load(services.host, db, number) for number in named))
    return {
        one.painting.number: services.accounts.quote(db, one.painting)
        for one in selected
        if not _objection(services, db, one, named[one.painting.number])
    }


def _sort_out(services: Services, chosen: Selection, db: Reader) -> tuple[list[Selected], list[Problem]]:
    """Those that would be bought, and why the others would not."""
    named = _named(services, chosen.ids or [], db)
    buying, skipped = [], []
    usual = [State.FAILED, State.CANCELLED] if chosen.code else [State.FAILED]
    for number in selection.select(services.host, chosen, usual, db):
        if not (one := Selected.load(services.host, db, number)):
            continue
        if objection := _objection(services, db, one, named.get(number, one.painting.job)):
            skipped.append(objection)
        else:
            buying.append(one)
    return buying, skipped


def _named(services: Services, ids: Sequence[str], db: Reader) -> dict[int, int]:
    """Painting number to the very job that the user named, which may have been replaced since."""
    owners = paintings_of(services.host, db, services.host.jobs.resolve(db, ids))
    return {painting: job for job, painting in owners.items()}


def _objection(services: Services, db: Reader, one: Selected, named: int) -> Problem | None:
    state, best = one.job.state, one.best
    if _was_resubmitted(services, db, named):
        return Problem(
            "SKIPPED", f"Job {job_id(named)} has already been resubmitted, as job {one.id}, now {state}."
        )
    if one.job.is_waiting:
        step = f"To send it with this command's key, run `paintonce cancel {one.id}`, then resubmit it."
        return Problem("SKIPPED", f"Job {one.id} is {state}, and has not been sent.", step)
    if not one.job.finished or state is State.COMPLETED:
        return Problem("SKIPPED", f"Job {one.id} is {state}.", "For another picture, paint again.")
    if best and state is State.CANCELLED and best.is_at_vendor and best.submission.task:
        return one.skip("is still at the vendor, which may yet paint it", "recover")
    arriving = best and state is State.CANCELLED and best.is_owed and best.billed == "yes"
    if arriving or (best and best.has_picture):
        return one.skip("already has its picture", "recover")
    return selection.off_sale(services.providers, one)


def _was_resubmitted(services: Services, db: Reader, number: int) -> bool:
    job = services.host.jobs.rows(db, [number]).get(number)
    while job and job.replaced_by:
        job = services.host.jobs.rows(db, [number := job.replaced_by])[number]
        if decode_work(job.input).buy or records.load(db, number):
            return True
    return False

"""`resubmit`: the only way to pay for a painting again. Its price is quoted first."""

from collections.abc import Sequence
from functools import partial

from paintonce.ipc import paintings as calls
from paintonce.ipc.jobs import Affected
from paintonce.ipc.paintings import Resubmission, Resubmit
from paintonce.plugins import Caller, Methods, Problem, Reader, Selection, State, Transaction, job_id
from paintonce.plugins.painting.money import ledger
from paintonce.plugins.painting.purchases import selection
from paintonce.plugins.painting.purchases.selection import Selected
from paintonce.plugins.painting.requests.paintings import decode_work, follow_up, paintings_of
from paintonce.plugins.painting.services import Services
from paintonce.plugins.painting.sql import update


class Resubmissions:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._host = services.host

    def methods(self) -> Methods:
        return {calls.QUOTE_RESUBMIT: self.quote, calls.RESUBMIT: self.resubmit}

    async def quote(self, chosen: Selection, caller: Caller) -> Resubmission:
        db, services = self._host.db, self._services
        buying, skipped = await db.scan(partial(self._sort_out, chosen))
        quotes = [services.accounts.quote(db, one.painting) for one in buying]
        for one, quote in zip(buying, quotes, strict=True):
            for budget in services.budgets.covering(db, chosen.batch or one.job.batch, one.job.client):
                budget.require_cover(one.painting.provider, one.painting.spec.model, quote)
        return Resubmission(
            ids=[one.id for one in buying],
            price=ledger.total(quotes),
            recoverable=sum(any(purchase.is_owed for purchase in one.purchases) for one in buying),
            skipped=skipped[: selection.MOST_SHOWN],
        )

    async def resubmit(self, request: Resubmit, caller: Caller) -> Affected:
        host, accounts = self._host, self._services.accounts
        named = await host.db.scan(partial(self._named, request.ids))
        providers = selection.providers_of(host.db, named)
        credentials = {name: accounts.authorize(accounts.providers.get(name), caller) for name in providers}

        def resubmit_one(tx: Transaction, one: Selected) -> int | Problem:
            painting = one.painting
            if self._was_resubmitted(tx, named[painting.number]):
                return painting.job
            if objection := self._objection(tx, one, painting.job):
                return objection
            free = painting.free and one.job.code != "NO_LONGER_FREE"
            update(
                tx,
                "painting",
                {"number": painting.number},
                free=free,
                credentials_id=credentials[painting.provider],
            )
            batch = request.batch or one.job.batch
            self._services.budgets.changed(tx, batch)
            return follow_up(host, tx, painting.number, painting.job, buy=True, batch=batch)

        return await selection.act_on(host, list(named), resubmit_one)

    def _sort_out(self, chosen: Selection, db: Reader) -> tuple[list[Selected], list[Problem]]:
        """Those that would be bought, and why the others would not."""
        named = self._named(chosen.ids or [], db)
        buying, skipped = [], []
        for number in selection.select(self._host, chosen, [State.FAILED], db):
            if not (one := Selected.load(self._host, db, number)):
                continue
            if objection := self._objection(db, one, named.get(number, one.painting.job)):
                skipped.append(objection)
            else:
                buying.append(one)
        return buying, skipped

    def _named(self, ids: Sequence[str], db: Reader) -> dict[int, int]:
        """Painting number to the very job that the user named, which may have been replaced since."""
        owners = paintings_of(self._host, db, self._host.jobs.resolve(db, ids))
        return {painting: job for job, painting in owners.items()}

    def _objection(self, db: Reader, one: Selected, named: int) -> Problem | None:
        state, best = one.job.state, one.best
        if self._was_resubmitted(db, named):
            return Problem(
                "SKIPPED", f"Job {job_id(named)} has already been resubmitted, as job {one.id}, now {state}."
            )
        if not one.job.finished or state is State.COMPLETED:
            return Problem("SKIPPED", f"Job {one.id} is {state}.", "For another picture, paint again.")
        arriving = best and state is State.CANCELLED and best.is_owed and best.billed == "yes"
        if arriving or (best and best.has_picture):
            return one.skip("already has its picture bought", "recover")
        return None

    def _was_resubmitted(self, db: Reader, number: int) -> bool:
        job = self._host.jobs.rows(db, [number]).get(number)
        while job and job.replaced_by:
            job = self._host.jobs.rows(db, [job.replaced_by])[job.replaced_by]
            if decode_work(job.input).buy:
                return True
        return False

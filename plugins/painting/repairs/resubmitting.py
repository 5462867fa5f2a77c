"""`resubmit`: the only way to pay for a painting again. Its price is quoted first."""

from collections.abc import Sequence
from functools import partial

from paintonce.ipc import paintings as calls
from paintonce.ipc.jobs import Affected
from paintonce.ipc.paintings import Resubmission, Resubmit
from paintonce.plugins import Caller, Methods, Problem, Reader, Selection, State, Transaction, job_id
from paintonce.plugins.painting import advice, jobs, ledger, records
from paintonce.plugins.painting.repairs import cases
from paintonce.plugins.painting.repairs.cases import Case
from paintonce.plugins.painting.sql import first
from paintonce.plugins.painting.studio import Studio

_RECOVERABLE = {"DOWNLOAD_FAILED", "ACCOUNT_CHANGED", "LINK_REFUSED", "TASK_OVERDUE"}
_SUCCESSOR = "SELECT number, input FROM job WHERE number = (SELECT replaced_by FROM job WHERE number = ?)"


class Resubmitting:
    def __init__(self, studio: Studio) -> None:
        self._studio = studio
        self._host = studio.host

    def methods(self) -> Methods:
        return {calls.QUOTE_RESUBMIT: self.quote, calls.RESUBMIT: self.resubmit}

    async def quote(self, selection: Selection, caller: Caller) -> Resubmission:
        db, studio = self._host.db, self._studio
        buying, skipped = await db.scan(partial(self._sort_out, selection))
        quotes = [studio.quote(db, case.painting) for case in buying]
        for case, quote in zip(buying, quotes, strict=True):
            for budget in studio.budgets.covering(db, selection.batch or case.batch, case.client):
                budget.require_cover(case.painting.provider, case.painting.spec.model, quote)
        return Resubmission(
            ids=[case.id for case in buying],
            price=ledger.total(quotes),
            recoverable=sum(case.code in _RECOVERABLE for case in buying),
            skipped=skipped[: cases.MOST_SHOWN],
        )

    async def resubmit(self, request: Resubmit, caller: Caller) -> Affected:
        host, studio = self._host, self._studio
        named = await host.db.scan(partial(self._named, request.ids))
        providers = cases.providers_of(host.db, named)
        marks = {name: studio.open_for(studio.providers.get(name), caller) for name in providers}

        def resubmit_one(tx: Transaction, case: Case) -> int | Problem:
            painting = case.painting
            if _was_resubmitted(tx, named[painting.number]):
                return painting.job
            if objection := _objection(tx, case, painting.job):
                return objection
            free = painting.free and case.code != "NO_LONGER_FREE"
            turn = jobs.budget_turn(jobs.last_job(tx))
            jobs.set_terms(tx, painting.number, free=free, mark=marks[painting.provider], turn=turn)
            batch = request.batch or case.batch
            studio.budgets.changed(tx, batch)
            return jobs.follow_up(host, tx, painting.number, painting.job, buy=True, batch=batch)

        return await cases.act_on(host, list(named), resubmit_one)

    def _sort_out(self, selection: Selection, db: Reader) -> tuple[list[Case], list[Problem]]:
        """Those that would be bought, and why the others would not."""
        named = self._named(selection.ids or [], db)
        buying, skipped = [], []
        for number in cases.select(self._host, selection, [State.FAILED], db):
            if not (case := Case.load(db, number)):
                continue
            if objection := _objection(db, case, named.get(number, case.painting.job)):
                skipped.append(objection)
            else:
                buying.append(case)
        return buying, skipped

    def _named(self, ids: Sequence[str], db: Reader) -> dict[int, int]:
        """Painting number to the very job that the user named, which may have been replaced since."""
        owners = jobs.paintings_of(db, self._host.jobs.resolve(db, ids))
        return {painting: job for job, painting in owners.items()}


def _objection(db: Reader, case: Case, named: int) -> Problem | None:
    if _was_resubmitted(db, named):
        said = f"Job {job_id(named)} has already been resubmitted, as job {case.id}, now {case.state}."
        return Problem("SKIPPED", said)
    if not case.ended or case.state == State.COMPLETED:
        return case.skip(f"is {case.state}", "For another picture, paint again.")
    arriving = case.collecting and case.state == State.CANCELLED and records.billed(case.purchases) == "yes"
    if arriving or (case.latest and case.latest.has_picture):
        return case.skip("already has its picture bought", f"To get it: {advice.recover(case.id)}.")
    return None


def _was_resubmitted(db: Reader, job: int) -> bool:
    while successor := first(db, _SUCCESSOR, (job,)):
        job, work = successor
        if records.decode_work(work).buy:
            return True
    return False

"""What the user can do about a painting whose job has ended: recover, resubmit, remove."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import msgspec

from paintonce.ipc import paintings as calls
from paintonce.ipc.jobs import Affected
from paintonce.ipc.paintings import Recover, Resubmission, Resubmit
from paintonce.plugins import (
    BadInput,
    Caller,
    Host,
    Methods,
    Problem,
    Reader,
    Selection,
    State,
    Transaction,
    as_json,
    job_id,
    steps,
)
from paintonce.plugins.painting import advice, ledger, records, views
from paintonce.plugins.painting.admission import last_job, turn
from paintonce.plugins.painting.records import SOURCE, Painting, Purchase, Work
from paintonce.plugins.painting.settings import Settings
from paintonce.plugins.painting.studio import Studio
from paintonce.plugins.transport import Task, Transport

_SHOWN = 100
_AMONG = "IN (SELECT value FROM json_each(?))"


class _Case:
    """One painting, as its latest job left it."""

    def __init__(self, db: Reader, number: int) -> None:
        painting = Painting.load(db, number)
        assert painting
        self.painting = painting
        self.id = job_id(painting.job)
        self.purchases = records.purchases(db, number)
        self.latest: Purchase | None = records.foremost(self.purchases)
        job = "SELECT state, ended IS NOT NULL, hooks_due, batch, client, error ->> 'code' FROM job WHERE number = ?"
        self.state, self.ended, self.collecting, self.batch, self.client, self.code = next(
            db.execute(job, (painting.job,))
        )

    def skip(self, reason: str, next_step: str = "") -> Problem:
        return Problem("SKIPPED", f"Job {self.id} {reason}.", next_step)


class Repairs:
    def __init__(self, studio: Studio) -> None:
        self._studio = studio
        self._host = studio.host

    def methods(self) -> Methods:
        return {calls.RECOVER: self.recover, calls.QUOTE_RESUBMIT: self.quote, calls.RESUBMIT: self.resubmit}

    async def recover(self, request: Recover, caller: Caller) -> Affected:
        self._host.settings(Settings, fresh=True)
        paintings = await self._host.db.scan(
            partial(self._select, request.select, [State.FAILED, State.CANCELLED])
        )
        task_id = request.task_id and request.task_id.strip()
        if task_id and (len(paintings) != 1 or not re.fullmatch(r"\w[\w.:=-]*", task_id)):
            raise BadInput(
                "--task takes one job and one task id.", "Copy the id alone from the vendor's dashboard."
            )

        if task_id:
            await self._require_unclaimed(task_id, paintings[0])

        def recover_one(tx: Transaction, case: _Case) -> int | Problem:
            if not case.ended:
                return case.painting.job
            if objection := self._attach(tx, case, task_id) if task_id else self._nothing_to_fetch(case):
                return objection
            again = case.painting.free and not task_id and not (case.latest and case.latest.collected)
            return follow_up(self._host, tx, case.painting.number, case.painting.job, buy=again)

        for provider in self._studio.providers.working(self._providers(paintings)):
            self._studio.accounts.lend(provider, self._studio.accounts.brought(provider, caller))
        return await self._apply(paintings, recover_one)

    async def quote(self, selection: Selection, caller: Caller) -> Resubmission:
        def cases(db: Reader) -> list[tuple[_Case, Problem | None]]:
            named = self._named(db, selection.ids or [])
            found = [_Case(db, number) for number in self._select(selection, [State.FAILED], db)]
            return [
                (case, _objection(db, case, named.get(case.painting.number, case.painting.job)))
                for case in found
            ]

        db, studio = self._host.db, self._studio
        found = await db.scan(cases)
        buying = [case for case, objection in found if not objection]
        quotes = [studio.quote(db, case.painting) for case in buying]
        for case, quote in zip(buying, quotes, strict=True):
            for budget in studio.budgets.covering(db, selection.batch or case.batch, case.client):
                budget.require_cover(case.painting.provider, case.painting.spec.model, quote)
        return Resubmission(
            [case.id for case in buying],
            ledger.total(quotes),
            sum(
                case.code in ("DOWNLOAD_FAILED", "ACCOUNT_CHANGED", "LINK_REFUSED", "TASK_OVERDUE")
                for case in buying
            ),
            [objection for _, objection in found if objection][:_SHOWN],
        )

    async def resubmit(self, request: Resubmit, caller: Caller) -> Affected:
        named = await self._host.db.scan(lambda db: self._named(db, request.ids))
        studio = self._studio
        marks = {
            name: studio.open_for(studio.providers.get(name), caller) for name in self._providers(list(named))
        }

        def resubmit_one(tx: Transaction, case: _Case) -> int | Problem:
            if _was_resubmitted(tx, named[case.painting.number]):
                return case.painting.job
            if objection := _objection(tx, case, case.painting.job):
                return objection
            again = "UPDATE painting SET free = free AND ?, mark = ?, turn = ? WHERE number = ?"
            tx.execute(
                again,
                (
                    case.code != "NO_LONGER_FREE",
                    marks[case.painting.provider],
                    turn(last_job(tx)),
                    case.painting.number,
                ),
            )
            studio.budgets.changed(tx, batch := request.batch or case.batch)
            return follow_up(self._host, tx, case.painting.number, case.painting.job, buy=True, batch=batch)

        return await self._apply(list(named), resubmit_one)

    def _nothing_to_fetch(self, case: _Case) -> Problem | None:
        latest, resubmit = case.latest, f"To buy it: {advice.resubmit(case.id)}."
        if case.painting.free or (latest and latest.has_lead):
            return None
        if not latest or latest.billed == "no":
            return case.skip("was not charged, so there is nothing to fetch", resubmit)
        if self._transport(latest).find is Transport.find:
            return case.skip("got no task id or link from the vendor, so there is nothing to fetch", resubmit)
        return None

    def _attach(self, tx: Transaction, case: _Case, task_id: str) -> Problem | None:
        # A mistyped id must not push out anything that the vendor itself gave.
        unknown = [
            p for p in case.purchases if p.attached or (p.billed == "maybe" and not (p.task or p.results))
        ]
        if not unknown:
            return case.skip("has no purchase whose task is unknown", f"Run {advice.recover(case.id)}.")
        purchase, spec = unknown[-1], case.painting.spec
        transport = self._transport(purchase)
        facts = next(
            (
                provider.model(spec.model)
                for provider in self._studio.providers.working([case.painting.provider])
            ),
            None,
        )
        if transport.poll is Transport.poll or (facts and not facts.task):
            return case.skip(
                f"was sent to {spec.model}, which has no tasks", f"To buy it: {advice.resubmit(case.id)}."
            )
        purchase.task, purchase.results, purchase.attached = Task(task_id), [], True
        ledger.update(tx, purchase)
        return None

    async def _require_unclaimed(self, task_id: str, painting: int) -> None:
        holder = "SELECT job FROM purchase WHERE task = ? AND painting != ? AND trail IS NOT NULL LIMIT 1"
        for (job,) in await self._host.db.scan(lambda db: list(db.execute(holder, (task_id, painting)))):
            raise BadInput(f"That task belongs to job {job_id(job)}.", "Look for one that no job has.")

    def _transport(self, purchase: Purchase) -> type[Transport]:
        return self._studio.providers.transport(purchase.origin.transport)

    async def _apply(
        self, paintings: Sequence[int], act: Callable[[Transaction, _Case], int | Problem]
    ) -> Affected:
        def step(numbers: Sequence[int], tx: Transaction) -> list[int | Problem]:
            return [act(tx, _Case(tx, number)) for number in numbers if Painting.load(tx, number)]

        outcomes = [
            each
            for numbers in steps(paintings, 100)
            for each in await self._host.db.write(partial(step, numbers))
        ]
        jobs = [each for each in outcomes if isinstance(each, int)]
        skipped = [each for each in outcomes if isinstance(each, Problem)]
        return Affected(
            [*map(job_id, jobs)], self._host.jobs.view(self._host.db, jobs[:_SHOWN]), skipped[:_SHOWN]
        )

    def _select(self, selection: Selection, usual: list[State], db: Reader) -> list[int]:
        """The selected paintings. Without ids or states, those in the usual states."""
        if selection == Selection():
            raise BadInput("No jobs were named.", "Give ids, a batch or a filter.")
        if selection.ids is None and selection.states is None:
            selection = msgspec.structs.replace(selection, states=usual)
        jobs = self._host.jobs.select(db, selection)
        paintings = list(views.paintings_of(db, as_json(jobs)).values())
        if selection.ids and len(paintings) < len(jobs):
            raise BadInput("Only paintings can be recovered or resubmitted.", "Enqueue other jobs again.")
        if selection.batch and not selection.ids:
            # Rows that have left the sheet are no longer wanted.
            wanted = {
                number
                for (number,) in db.execute("SELECT painting FROM cell WHERE batch = ?", (selection.batch,))
            }
            return [number for number in paintings if number in wanted]
        return paintings

    def _named(self, db: Reader, ids: Sequence[str]) -> dict[int, int]:
        """Painting number to the very job that the user named, which may have been replaced since."""
        return {
            painting: job
            for job, painting in views.paintings_of(db, as_json(self._host.jobs.resolve(db, ids))).items()
        }

    def _providers(self, paintings: Sequence[int]) -> list[str]:
        rows = self._host.db.execute(
            f"SELECT DISTINCT provider FROM painting WHERE number {_AMONG}", (as_json(paintings),)
        )
        return [name for (name,) in rows]


def follow_up(
    host: Host, tx: Transaction, painting: int, job: int, *, buy: bool, batch: str | None = None
) -> int:
    """Give a painting a new job."""
    new = host.jobs.replace(tx, job, Work(painting, buy), underway=not buy, batch=batch)
    tx.execute("UPDATE painting SET job = ? WHERE number = ?", (new, painting))
    return new


def forget(studio: Studio, tx: Transaction, jobs: Sequence[int], batch: str | None) -> list[int]:
    """Remove paintings, but not their charges. Removing a batch spares those that another batch wants."""
    owners = views.paintings_of(tx, as_json(jobs))
    listed = as_json(owners.values())
    tx.execute(
        f"DELETE FROM cell INDEXED BY cell_painting WHERE painting {_AMONG} AND batch = coalesce(?, batch)",
        (listed, batch),
    )
    spared = {
        number for (number,) in tx.execute(f"SELECT painting FROM cell WHERE painting {_AMONG}", (listed,))
    }
    studio.host.jobs.move(tx, [job for job, painting in owners.items() if painting in spared], "")
    going = [painting for painting in owners.values() if painting not in spared]
    for sql in (
        "DELETE FROM painting WHERE number",
        "DELETE FROM delivery WHERE painting",
        "UPDATE purchase SET trail = NULL, stored = 0 WHERE painting",
    ):
        tx.execute(f"{sql} {_AMONG}", (as_json(going),))
    studio.host.files.release(tx, SOURCE, map(job_id, going))
    for painting in going:
        if collector := studio.collectors.get(painting):
            tx.after_commit(collector.cancel)
    if batch and not list(tx.execute("SELECT 1 FROM cell WHERE batch = ? LIMIT 1", (batch,))):
        tx.execute("DELETE FROM batch WHERE name = ?", (batch,))
        tx.execute("DELETE FROM budget WHERE kind = 'batch' AND name = ?", (batch,))
        studio.host.files.release(tx, "batch", [batch])
        studio.host.jobs.resume(tx, [pause for pause in studio.host.jobs.pauses if pause.batch == batch])
    return [job for job, painting in owners.items() if painting not in spared]


def _objection(db: Reader, case: _Case, named: int) -> Problem | None:
    if _was_resubmitted(db, named):
        return Problem(
            "SKIPPED",
            f"Job {job_id(named)} has already been resubmitted, as job {case.id}, now {case.state}.",
        )
    if not case.ended or case.state == State.COMPLETED:
        return case.skip(f"is {case.state}", "For another picture, paint again.")
    arriving = case.collecting and case.state == State.CANCELLED and records.billed(case.purchases) == "yes"
    if arriving or (case.latest and case.latest.has_picture):
        return case.skip("already has its picture bought", f"To get it: {advice.recover(case.id)}.")
    return None


def _was_resubmitted(db: Reader, job: int) -> bool:
    return any(work.buy for work in _later_work(db, job))


def _later_work(db: Reader, job: int) -> Iterator[Work]:
    successor = "SELECT number, input FROM job WHERE number = (SELECT replaced_by FROM job WHERE number = ?)"
    while rows := list(db.execute(successor, (job,))):
        job = rows[0][0]
        yield records.decode_work(rows[0][1])

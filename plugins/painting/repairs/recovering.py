"""`recover`: fetch and deliver what was paid for. It is always free."""

import re
from functools import partial

from paintonce.ipc import paintings as calls
from paintonce.ipc.jobs import Affected
from paintonce.ipc.paintings import Recover
from paintonce.plugins import BadInput, Caller, Methods, Problem, State, Transaction, job_id
from paintonce.plugins.painting import advice, jobs, ledger
from paintonce.plugins.painting.records import Purchase
from paintonce.plugins.painting.repairs import cases
from paintonce.plugins.painting.repairs.cases import Case
from paintonce.plugins.painting.settings import Settings
from paintonce.plugins.painting.sql import column
from paintonce.plugins.painting.studio import Studio
from paintonce.plugins.transport import Task, Transport


class Recovering:
    def __init__(self, studio: Studio) -> None:
        self._studio = studio
        self._host = studio.host

    def methods(self) -> Methods:
        return {calls.RECOVER: self.recover}

    async def recover(self, request: Recover, caller: Caller) -> Affected:
        host, accounts = self._host, self._studio.accounts
        host.settings(Settings, fresh=True)
        paintings = await host.db.scan(
            partial(cases.select, host, request.select, [State.FAILED, State.CANCELLED])
        )
        task_id = (request.task_id or "").strip()
        if task_id:
            await self._check_task_id(task_id, paintings)
        for provider in self._studio.providers.working(cases.providers_of(host.db, paintings)):
            accounts.lend(provider, accounts.brought(provider, caller))
        return await cases.act_on(host, paintings, partial(self._recover_one, task_id))

    def _recover_one(self, task_id: str, tx: Transaction, case: Case) -> int | Problem:
        painting, latest = case.painting, case.latest
        if not case.ended:
            return painting.job
        objection = self._attach(tx, case, task_id) if task_id else self._nothing_to_fetch(case)
        if objection:
            return objection
        collected = latest is not None and latest.collected
        paint_afresh = painting.free and not task_id and not collected
        return jobs.follow_up(self._host, tx, painting.number, painting.job, buy=paint_afresh)

    def _nothing_to_fetch(self, case: Case) -> Problem | None:
        latest, resubmit = case.latest, f"To buy it: {advice.resubmit(case.id)}."
        if case.painting.free or (latest and latest.has_lead):
            return None
        if not latest or latest.billed == "no":
            return case.skip("was not charged, so there is nothing to fetch", resubmit)
        if self._transport(latest).find is Transport.find:
            if self._transport(latest).poll is not Transport.poll:
                resubmit = f"{advice.attach(case.id)} {resubmit}"
            return case.skip("got no task id or link from the vendor, so there is nothing to fetch", resubmit)
        return None

    def _attach(self, tx: Transaction, case: Case, task_id: str) -> Problem | None:
        unknown = [purchase for purchase in case.purchases if _task_is_unknown(purchase)]
        if not unknown:
            return case.skip("has no purchase whose task is unknown", f"Run {advice.recover(case.id)}.")
        purchase, model = unknown[-1], case.painting.spec.model
        can_poll = self._transport(purchase).poll is not Transport.poll
        providers = self._studio.providers.working([case.painting.provider])
        if not can_poll or any(not provider.model(model).task for provider in providers):
            resubmit = f"To buy it: {advice.resubmit(case.id)}."
            return case.skip(f"was sent to {model}, which has no tasks", resubmit)
        purchase.task = Task(task_id)
        purchase.results = []
        purchase.attached = True
        ledger.update(tx, purchase)
        return None

    async def _check_task_id(self, task_id: str, paintings: list[int]) -> None:
        if len(paintings) != 1 or not re.fullmatch(r"\w[\w.:=-]*", task_id):
            said = "--task takes one job and one task id."
            raise BadInput(said, "Copy the id alone from the vendor's dashboard.")
        holder = "SELECT job FROM purchase WHERE task = ? AND painting != ? AND trail IS NOT NULL LIMIT 1"
        if holders := await self._host.db.scan(lambda db: column(db, holder, (task_id, paintings[0]))):
            raise BadInput(f"That task belongs to job {job_id(holders[0])}.", "Look for one that no job has.")

    def _transport(self, purchase: Purchase) -> type[Transport]:
        return self._studio.providers.transport(purchase.origin.transport)


def _task_is_unknown(purchase: Purchase) -> bool:
    # A mistyped id must not push out anything that the vendor itself gave.
    return purchase.attached or (purchase.billed == "maybe" and not (purchase.task or purchase.results))

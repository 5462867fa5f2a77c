"""`recover`: fetch and deliver what was paid for. It is always free."""

import re
from functools import partial

from msgspec.structs import replace

from paintonce.ipc import paintings as calls
from paintonce.ipc.jobs import Affected
from paintonce.ipc.paintings import Recover
from paintonce.plugins import BadInput, Caller, Methods, Problem, State, Transaction, job_id
from paintonce.plugins.painting.providers.settings import Settings
from paintonce.plugins.painting.purchases import selection
from paintonce.plugins.painting.purchases.selection import Selected
from paintonce.plugins.painting.purchases.stages import Stage
from paintonce.plugins.painting.requests.paintings import follow_up
from paintonce.plugins.painting.services import Services
from paintonce.plugins.painting.sql import column
from paintonce.plugins.transport import Task

_HOLDER = """SELECT job FROM submission JOIN purchase ON purchase.submission = submission.number
    WHERE task ->> 'id' = ? AND painting != ? LIMIT 1"""


class Recovery:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._host = services.host

    def methods(self) -> Methods:
        return {calls.RECOVER: self.recover}

    async def recover(self, request: Recover, caller: Caller) -> Affected:
        host, accounts = self._host, self._services.accounts
        host.settings(Settings, fresh=True)
        usual = [State.FAILED, State.CANCELLED]
        paintings = await host.db.scan(partial(selection.select, host, request.select, usual))
        task_id = (request.task_id or "").strip()
        if task_id:
            await self._check_task_id(task_id, paintings)
        for provider in accounts.providers.working(selection.providers_of(host.db, paintings)):
            accounts.lend(provider, accounts.brought(provider, caller))
        return await selection.act_on(host, paintings, partial(self._recover_one, task_id))

    def _recover_one(self, task_id: str, tx: Transaction, one: Selected) -> int | Problem:
        painting = one.painting
        if not one.job.finished:
            return painting.job
        paint_afresh = painting.free and not task_id and not (one.best and one.best.has_picture)
        if not paint_afresh and (
            objection := self._attach(tx, one, task_id) if task_id else self._reopen(tx, one)
        ):
            return objection
        return follow_up(self._host, tx, painting.number, painting.job, buy=paint_afresh)

    def _reopen(self, tx: Transaction, one: Selected) -> Problem | None:
        """Put a purchase that has ended back at the stage from which it can be looked at again."""
        best = one.best
        if not best or (best.billed == "no" and not best.is_recoverable):
            return one.skip("was not charged, so there is nothing to fetch", "resubmit")
        if not best.is_recoverable:
            said = "got no task id or link from the vendor, so there is nothing to fetch"
            return (
                one.skip(said, "attach", "resubmit") if self._has_tasks(one) else one.skip(said, "resubmit")
            )
        if best.stage in (Stage.FAILED, Stage.LOST):
            stage = (
                Stage.READY if best.results else Stage.ACCEPTED if best.submission.task else Stage.INTENDED
            )
            self._services.purchases.advance(tx, best, replace(best, stage=stage))
        return None

    def _attach(self, tx: Transaction, one: Selected, task_id: str) -> Problem | None:
        unknown = [purchase for purchase in one.purchases if purchase.needs_task_id]
        if not unknown:
            return one.skip("has no purchase whose task is unknown", "recover")
        if not self._has_tasks(one):
            return one.skip(f"was sent to {one.painting.spec.model}, which has no tasks", "resubmit")
        purchase = unknown[-1]
        submission = replace(purchase.submission, task=Task(task_id), attached=True)
        attached = replace(purchase, stage=Stage.ACCEPTED, submission=submission, results=(), expected=())
        self._services.purchases.advance(tx, purchase, attached)
        return None

    def _has_tasks(self, one: Selected) -> bool:
        return self._services.providers.has_tasks(one.painting.provider, one.painting.spec.model)

    async def _check_task_id(self, task_id: str, paintings: list[int]) -> None:
        if len(paintings) != 1 or not re.fullmatch(r"\w[\w.:=-]*", task_id):
            said = "--task takes one job and one task id."
            raise BadInput(said, "Copy the id alone from the vendor's dashboard.")
        if holders := await self._host.db.scan(lambda db: column(db, _HOLDER, (task_id, paintings[0]))):
            raise BadInput(f"That task belongs to job {job_id(holders[0])}.", "Look for one that no job has.")

"""`recover`: fetch and deliver what was paid for. It is always free."""

import re
from collections.abc import Mapping
from functools import partial

from msgspec.structs import replace

from paintonce.ipc.jobs import Affected
from paintonce.ipc.paintings import Recover
from paintonce.plugins import BadInput, Caller, Problem, State, Transaction, job_id
from paintonce.plugins.painting.providers import credentials
from paintonce.plugins.painting.providers.credentials import Credentials
from paintonce.plugins.painting.providers.settings import Settings
from paintonce.plugins.painting.purchases import selection
from paintonce.plugins.painting.purchases.selection import Selected
from paintonce.plugins.painting.purchases.stages import Stage
from paintonce.plugins.painting.requests.paintings import decode_work, follow_up
from paintonce.plugins.painting.services import Services
from paintonce.plugins.painting.sql import column
from paintonce.plugins.transport import Task

_HOLDER = """SELECT job FROM submission JOIN purchase ON purchase.submission = submission.number
    WHERE task ->> 'id' = ? AND painting != ? LIMIT 1"""


async def recover(services: Services, request: Recover, caller: Caller) -> Affected:
    host, accounts = services.host, services.accounts
    host.settings(Settings, fresh=True)
    usual = [State.FAILED, State.CANCELLED]
    paintings = await host.db.scan(partial(selection.select, host, request.select, usual))
    task_id = (request.task_id or "").strip()
    if task_id:
        await _check_task_id(services, task_id, paintings)
    brought = {}
    for provider in accounts.providers.working(selection.providers_of(host.db, paintings)):
        try:
            brought[provider.name] = accounts.authorize(provider, caller)
        except BadInput as error:
            if error.code != "NO_KEY":  # the daemon may have the key, and a stored picture needs none
                raise
    return await selection.act_on(host, paintings, partial(_recover_one, services, task_id, brought))


def _recover_one(
    services: Services, task_id: str, brought: Mapping[str, str], tx: Transaction, one: Selected
) -> int | Problem:
    painting = one.painting
    # It is fetched with this command's variables. Unsent work keeps its own, or `recover` would choose who pays.
    theirs = brought.get(painting.provider)
    if (
        theirs
        and not _may_yet_send(one)
        and Credentials.parse(theirs).url == Credentials.parse(painting.credentials_id).url
    ):
        credentials.assign(tx, [painting.number], theirs)
    if not one.job.finished:
        return painting.job
    paint_afresh = painting.free and not task_id and not (one.best and one.best.has_picture)
    if not paint_afresh and (
        objection := _attach(services, tx, one, task_id) if task_id else _reopen(services, tx, one)
    ):
        return objection
    return follow_up(services.host, tx, painting.number, painting.job, buy=paint_afresh)


def _may_yet_send(one: Selected) -> bool:
    """A request that has left is sent again if the vendor turns it away, or leaves its economy line unrun."""
    is_taken = any(
        purchase.results or (purchase.submission.task and not purchase.submission.upload)
        for purchase in one.purchases
        if purchase.job == one.painting.job
    )
    return not one.job.finished and decode_work(one.job.input).buy and not is_taken


def _reopen(services: Services, tx: Transaction, one: Selected) -> Problem | None:
    """Put a purchase that has ended back at the stage from which it can be looked at again."""
    best, has_tasks = one.best, services.providers.has_tasks(one.painting.provider, one.painting.spec.model)
    if not best or (best.billed == "no" and not best.is_recoverable):
        return one.skip("was not charged, so there is nothing to fetch", "resubmit")
    if not best.is_recoverable:
        said = "got no task id or link from the vendor, so there is nothing to fetch"
        return one.skip(said, "attach", "resubmit", has_tasks=has_tasks)
    if best.stage in (Stage.FAILED, Stage.LOST) or best.is_at_vendor:
        stage = Stage.READY if best.results else Stage.ACCEPTED if best.submission.task else Stage.INTENDED
        services.purchases.advance(tx, best, replace(best, stage=stage, failure=None))
    return None


def _attach(services: Services, tx: Transaction, one: Selected, task_id: str) -> Problem | None:
    unknown = [purchase for purchase in one.purchases if purchase.needs_task_id]
    if not unknown:
        return one.skip("needs no --task: its task is known, or it was not charged", "recover")
    if not services.providers.has_tasks(one.painting.provider, one.painting.spec.model):
        return one.skip(f"was sent to {one.painting.spec.model}, which has no tasks", "resubmit")
    purchase = unknown[-1]
    billed = "no" if purchase.quote.free else "maybe"
    submission = replace(purchase.submission, task=Task(task_id), attached=True)
    attached = replace(
        purchase,
        stage=Stage.ACCEPTED,
        submission=submission,
        results=(),
        expected=(),
        billed=billed,
        failure=None,
    )
    services.purchases.advance(tx, purchase, attached)
    return None


async def _check_task_id(services: Services, task_id: str, paintings: list[int]) -> None:
    if len(paintings) != 1 or not re.fullmatch(r"\w[\w.:=-]*", task_id):
        said = "--task takes one job and one task id."
        raise BadInput(said, "Copy the id alone from the vendor's dashboard.")
    if holders := await services.host.db.scan(lambda db: column(db, _HOLDER, (task_id, paintings[0]))):
        raise BadInput(f"That task belongs to job {job_id(holders[0])}.", "Look for one that no job has.")

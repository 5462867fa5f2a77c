"""Record the intent, and send the one request that costs money. Only what provably was free is sent again."""

import asyncio
import time
import uuid
from functools import partial

import anyio
import anyio.lowlevel
import httpx
from msgspec.structs import replace

from paintonce.plugins import BadInput, Fail, JobContext, JobRow, Snooze, StorageError, Transaction
from paintonce.plugins.painting.money import overruns
from paintonce.plugins.painting.money.overruns import Listed
from paintonce.plugins.painting.money.spending import is_for_money
from paintonce.plugins.painting.providers.accounts import Vendor
from paintonce.plugins.painting.providers.network import NetworkError, Untrusted
from paintonce.plugins.painting.providers.pacing import Turn
from paintonce.plugins.painting.purchases import failures, replies
from paintonce.plugins.painting.purchases.records import Purchase, Submission
from paintonce.plugins.painting.purchases.stages import Stage
from paintonce.plugins.painting.requests import facts, outgoing
from paintonce.plugins.painting.requests.paintings import Painting, Work
from paintonce.plugins.painting.services import Services
from paintonce.plugins.transport import BadKey, Busy, NoCredit, Task, TaskFailed, Unclear, VendorError

_DISK_SECONDS = 2
_MOST_SERVER_ERRORS = 6


async def submit(
    services: Services, context: JobContext[Work], painting: Painting, turn: Turn
) -> tuple[Vendor, Purchase]:
    """Return once the answer, or the lack of one, is on disk. If nothing was sold, the job queues again."""
    assert context.input.buy  # a job that only collects must never spend
    pauses = services.setup_pauses
    try:
        vendor = services.accounts.open(painting, token=str(uuid.uuid4()))
    except BadInput as error:
        await pauses.add(painting, error.problem)
        raise Snooze(0) from None
    await facts.confirm(services, vendor)
    try:
        return vendor, await _send(services, context, vendor, turn)
    except (BadKey, NoCredit, Untrusted) as refusal:
        await pauses.add(painting, pauses.explain(vendor, refusal))
    except (NetworkError, Unclear) as error:
        turn.unreachable()
        cause = vendor.account.scrub(error)
        vendor.traffic.trouble = f"cannot reach {vendor.name}, and will keep trying: {cause}"
        vendor.traffic.outages.unreachable(cause)
    except Busy as busy:
        turn.refused(busy.retry_after)
        vendor.traffic.trouble = f"{vendor.name} is busy: {vendor.account.scrub(busy)}"
        vendor.traffic.outages.busy(vendor.account.scrub(busy))
    except VendorError as refusal:
        raise failures.verdict(vendor, refusal) from None
    except StorageError as error:
        raise Snooze(_DISK_SECONDS, str(error)) from None
    raise Snooze(0)


async def _send(services: Services, context: JobContext[Work], vendor: Vendor, turn: Turn) -> Purchase:
    """Whatever this raises, other than `Fail`, means that nothing was charged."""
    host, account, purchase = services.host, vendor.account, _intent(context.number, vendor)
    request, purchase = await _build(services, vendor, purchase)
    recorded = False
    await anyio.lowlevel.checkpoint_if_cancelled()
    with anyio.CancelScope() as scope:

        async def record_intent() -> None:
            # The vendor may charge even if we die before its reply. With the intent on disk first, a restart
            # can tell "never sent" from "perhaps sent". From here to the saved reply, no stop cuts in.
            nonlocal purchase, recorded
            scope.shield = not purchase.quote.free
            outcome = await host.db.write(partial(_reserve, services, vendor, purchase))
            if isinstance(outcome, Snooze):
                raise outcome
            # A stop that came during that commit is answered now, and nothing may leave after its answer.
            if _is_stopped(services, vendor, host.jobs.rows(host.db, [outcome.job])[outcome.job]):
                await services.purchases.withdraw(outcome)
                raise Snooze(0)
            purchase, recorded = outcome, True
            context.report_progress(None, f"waiting for {vendor.name} to answer")

        if isinstance(request, Task):
            await record_intent()
            turn.accepted()
            return await replies.record_task(services.purchases, purchase, request)
        try:
            response = await account.send(request, record_intent)
        except NetworkError as error:
            if recorded:
                return await services.purchases.save(purchase, note=account.scrub(error))
            # The deadline may have passed while the intent was being written.
            await services.purchases.withdraw(purchase)
            raise
        if response.status_code != 429 and not response.is_server_error:
            vendor.traffic.outages.answered()
        if response.is_success:
            turn.accepted()
            vendor.traffic.trouble = ""
            return await replies.read_reply(services.purchases, vendor, purchase, response)
        refusal = account.transport.error(response)
        if isinstance(refusal, Unclear):
            return await services.purchases.save(purchase, note=account.scrub(refusal))
        await services.purchases.withdraw(purchase)
    # That a server's error is free is the vendor's word or our guess, so it must not go round for ever.
    if response.is_server_error and await count_resend(context) >= _MOST_SERVER_ERRORS:
        raise TaskFailed(str(refusal))
    raise refusal


def _reserve(services: Services, vendor: Vendor, purchase: Purchase, tx: Transaction) -> Purchase | Snooze:
    """The last word on whether to spend."""
    job = services.host.jobs.rows(tx, [purchase.job])[purchase.job]
    if _is_stopped(services, vendor, job):
        return Snooze(0)
    painting = Painting.load(tx, purchase.painting)  # a rerun may have approved another price by now
    assert painting
    quote = overruns.applied(tx, vendor.name, vendor.order.model, purchase.quote)
    budgets = services.limits.covering(tx, painting, job.batch, job.client)
    objection = services.limits.objection(tx, painting, job, quote, budgets)
    return objection or services.purchases.add(tx, replace(purchase, quote=quote), job, budgets)


def _is_stopped(services: Services, vendor: Vendor, job: JobRow) -> bool:
    # A pause for money keeps later rows from starting. This row may be one that the money still covers.
    pauses = services.host.jobs.paused(vendor.name, job.batch)
    return job.cancel_requested or not all(map(is_for_money, pauses))


async def _build(
    services: Services, vendor: Vendor, purchase: Purchase
) -> tuple[httpx.Request | Task, Purchase]:
    transport, order = vendor.account.transport, vendor.order
    try:
        if not order.images:
            return transport.submit(await transport.prepare(order)), purchase
        order, notes = await outgoing.with_bytes(order, vendor.painting.spec, services.host.files)
        # Encoding sixteen photos would hold up every other job.
        request = await asyncio.to_thread(transport.submit, await transport.prepare(order))
        if isinstance(request, httpx.Request):
            await asyncio.to_thread(request.read)
    except BadInput as error:
        raise Fail(error.code, error.message, error.next_step) from None
    return request, replace(purchase, input_notes=notes)


def _intent(job: int, vendor: Vendor) -> Purchase:
    painting, quote = vendor.painting, vendor.provider.quote(vendor.account.transport, vendor.order)
    return Purchase(
        quote,
        listed=Listed(quote.worst, overruns.price_list(vendor.order.model, quote.stated)),
        own_seed=vendor.order.seed if painting.spec.own_seed else None,
        job=job,
        painting=painting.number,
        model=painting.model,
        stage=Stage.INTENDED,
        billed="no" if quote.free else "maybe",
        submission=Submission(0, vendor.order.token, time.time(), vendor.origin),
    )


async def count_resend(context: JobContext[Work]) -> int:
    await context.patch_metadata(resends=context.metadata.get("resends", 0) + 1)
    return int(context.metadata["resends"])

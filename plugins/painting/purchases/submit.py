"""Record the intent, and send the one request that costs money. Only what provably was free is sent again."""

import asyncio
import time
import uuid
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import NamedTuple, Protocol

import anyio
import anyio.lowlevel
import httpx
from msgspec.structs import replace

from paintonce.plugins import BadInput, Fail, JobContext, JobRow, Snooze, State, StorageError, Transaction
from paintonce.plugins.painting.batches import takes
from paintonce.plugins.painting.money import overruns
from paintonce.plugins.painting.money.overruns import Listed
from paintonce.plugins.painting.money.spending import is_for_money
from paintonce.plugins.painting.providers import spool
from paintonce.plugins.painting.providers.accounts import Vendor
from paintonce.plugins.painting.providers.network import NetworkError, Untrusted
from paintonce.plugins.painting.purchases import failures, records, replies
from paintonce.plugins.painting.purchases.records import Purchase, Submission
from paintonce.plugins.painting.purchases.stages import Stage
from paintonce.plugins.painting.requests import facts, outgoing
from paintonce.plugins.painting.requests.paintings import Painting, Work
from paintonce.plugins.painting.services import Services
from paintonce.plugins.transport import BadKey, Busy, NoCredit, Task, TaskFailed, Unclear, VendorError

_DISK_SECONDS = 2
_MOST_SERVER_ERRORS = 6


class Intent(NamedTuple):
    """A purchase that is not recorded yet."""

    vendor: Vendor
    purchase: Purchase


class OnlySome(Snooze):
    """Only the first lines of a submission may be bought. Raising it rolls them back."""

    def __init__(self, count: int) -> None:
        super().__init__(0)
        self.count = count


class Pace(Protocol):
    """Is told what became of a submit, and so spaces the next."""

    def accepted(self) -> None: ...
    def refused(self, retry_after: float | None) -> None: ...
    def unreachable(self) -> None: ...


Send = Callable[[Services, JobContext[Work], Vendor], Awaitable[Purchase]]


async def submit(
    services: Services, context: JobContext[Work], painting: Painting, turn: Pace, send: Send
) -> tuple[Vendor, Purchase]:
    """Return once the answer, or the lack of one, is on disk. If nothing was sold, the job queues again."""
    if not context.input.buy:  # a job that only collects must never spend
        raise Fail(failures.NOT_RUN, f"{painting.provider} did not take it, and charged nothing.")
    pauses = services.setup_pauses
    if await pauses.join(painting):
        raise Snooze(0)
    try:
        vendor = services.accounts.open(painting, token=str(uuid.uuid4()))
    except BadInput as error:
        await pauses.add(painting, error.problem)
        raise Snooze(0) from None
    await facts.confirm(services, vendor)
    try:
        return vendor, await send(services, context, vendor)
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


async def send_one(turn: Pace, services: Services, context: JobContext[Work], vendor: Vendor) -> Purchase:
    request, purchase = await _build(services, *intent(context.number, vendor))
    intents = [Intent(vendor, purchase)]
    spool.keep_reply_at(replies.unread_reply(services.purchases, purchase))

    async def read(lines: Sequence[Purchase], response: httpx.Response) -> Purchase:
        return await replies.read_reply(services.purchases, vendor, lines[0], response)

    return await send_once(
        services, context, turn, request, intents, partial(reserve, services, intents), read
    )


async def send_once(
    services: Services,
    context: JobContext[Work],
    turn: Pace,
    request: httpx.Request | Task,
    intents: Sequence[Intent],
    record: Callable[[Transaction], list[Purchase] | Snooze],
    read: Callable[[Sequence[Purchase], httpx.Response], Awaitable[Purchase]],
) -> Purchase:
    """Gives the first line. Whatever this raises, other than `Fail`, means that nothing was charged."""
    host, purchases, vendor = services.host, services.purchases, intents[0].vendor
    account, lines, recorded = vendor.account, [each.purchase for each in intents], False
    await anyio.lowlevel.checkpoint_if_cancelled()
    with anyio.CancelScope() as scope:

        async def record_intent() -> None:
            # The vendor may charge even if we die before its reply. With the intent on disk first, a restart
            # can tell "never sent" from "perhaps sent". From here to the saved reply, no stop cuts in.
            nonlocal lines, recorded
            scope.shield = not lines[0].quote.free
            try:
                outcome = await host.db.write(record)
            except StorageError as error:
                # This refusal can come after the commit, and the next daemon would read "perhaps sent".
                if error.code == "DATA_FOLDER_CHANGED":
                    await purchases.withdraw(*lines)
                raise
            if isinstance(outcome, Snooze):
                raise outcome
            # A stop that came during that commit is answered now, and nothing may leave after its answer.
            jobs = host.jobs.rows(host.db, [line.job for line in outcome]).values()
            if any(_is_stopped(services, vendor.name, job) for job in jobs):
                await purchases.withdraw(*outcome)
                raise Snooze(0)
            lines, recorded = outcome, True
            context.report_progress(None, f"waiting for {vendor.name} to answer")

        if isinstance(request, Task):
            await record_intent()
            turn.accepted()
            return await replies.record_task(purchases, lines[0], request)
        try:
            response = await account.send(request, record_intent)
        except NetworkError as error:
            if recorded:
                return await purchases.save(lines[0], note=account.scrub(error))
            # The deadline may have passed while the intent was being written.
            await purchases.withdraw(*lines)
            raise
        if response.status_code != 429 and not response.is_server_error:
            vendor.traffic.outages.answered()
        if response.is_success:
            turn.accepted()
            vendor.traffic.trouble = ""
            return await read(lines, response)
        refusal = account.transport.error(response)
        # The answer to an economy batch's submit never holds its pictures.
        if not lines[0].submission.upload and (
            made := await replies.read_error(purchases, vendor, lines[0], response, refusal)
        ):
            return made
        # A vendor's word that a server's error is free covers the failed call, not a batch that it may have created.
        if isinstance(refusal, Unclear) or (lines[0].submission.upload and response.is_server_error):
            return await purchases.save(lines[0], note=account.scrub(refusal))
        await purchases.withdraw(*lines)
    # That a server's error is free is the vendor's word or our guess, so it must not go round for ever.
    if response.is_server_error and await count_resend(context) >= _MOST_SERVER_ERRORS:
        raise TaskFailed(str(refusal))
    raise refusal


def intent(job: int, vendor: Vendor) -> Intent:
    painting, quote = vendor.painting, vendor.provider.quote(vendor.account.transport, vendor.order)
    purchase = Purchase(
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
    return Intent(vendor, purchase)


def reserve(services: Services, intents: Sequence[Intent], tx: Transaction) -> list[Purchase] | Snooze:
    """Record them all, as the lines of one submission, or none."""
    lines: list[Purchase] = []
    for vendor, purchase in intents:
        try:
            outcome = _reserve_one(services, vendor, purchase, lines, tx)
        except Fail:
            if not lines:
                raise
            raise OnlySome(len(lines)) from None  # that job fails when its own turn comes
        if isinstance(outcome, Snooze):
            if not lines:
                return outcome
            raise OnlySome(len(lines))
        lines.append(outcome)
    return lines


def _is_stopped(services: Services, provider: str, job: JobRow) -> bool:
    # A pause for money keeps later rows from starting. This row may be one that the money still covers.
    pauses = services.host.jobs.paused(provider, job.batch)
    return job.cancel_requested or not all(map(is_for_money, pauses))


def _reserve_one(
    services: Services, vendor: Vendor, purchase: Purchase, earlier: Sequence[Purchase], tx: Transaction
) -> Purchase | Snooze:
    job = services.host.jobs.rows(tx, [purchase.job]).get(purchase.job)
    # An earlier purchase's picture has come since the job looked. If it has gone again, the job waits its turn.
    if job and job.underway:
        has_come = any(each.has_picture for each in records.of_painting(tx, purchase.painting))
        services.host.jobs.set_underway(tx, purchase.job, has_come)
        return Snooze(0)
    painting = Painting.load(tx, purchase.painting)  # a rerun may have approved another price or route by now
    if not (job and painting) or _is_stopped(services, vendor.name, job):
        return Snooze(0)
    if (painting.spec, painting.credentials_id) != (vendor.painting.spec, vendor.painting.credentials_id):
        return Snooze(0)
    if earlier and job.state is not State.PENDING:
        return Snooze(0)
    # `keep` came while this redo was at the vendor, which then did not take it. Only `resubmit` may still buy it.
    if purchase.job == painting.number and takes.is_passed_over(tx, painting.number):
        services.host.jobs.cancel(tx, [purchase.job])
        return Snooze(0)
    quote = overruns.applied(tx, vendor.name, vendor.order.model, purchase.quote)
    budgets = services.limits.covering(tx, painting, job.batch, job.client)
    objection = services.limits.objection(tx, painting, job, quote, budgets)
    return objection or services.purchases.add(tx, replace(purchase, quote=quote), job, budgets, earlier)


async def _build(
    services: Services, vendor: Vendor, purchase: Purchase
) -> tuple[httpx.Request | Task, Purchase]:
    transport, order = vendor.account.transport, vendor.order
    try:
        if not order.images:
            return transport.submit(await transport.prepare(order)), purchase
        order, notes = await outgoing.in_turn(
            vendor.account.spool, order, vendor.painting.spec, services.host.files
        )
        # Encoding sixteen photos would hold up every other job.
        request = await asyncio.to_thread(transport.submit, await transport.prepare(order))
        if isinstance(request, httpx.Request):
            await asyncio.to_thread(request.read)
    except BadInput as error:
        raise Fail(error.code, error.message, error.next_step) from None
    return request, replace(purchase, input_notes=notes)


async def count_resend(context: JobContext[Work], counter: str = "resends") -> int:
    await context.patch_metadata(**{counter: context.metadata.get(counter, 0) + 1})
    return int(context.metadata[counter])

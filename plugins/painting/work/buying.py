"""Step 2: wait for a turn, record the intent, and send the one request that costs money."""

import asyncio
import time
import uuid
from functools import partial

import anyio
import anyio.lowlevel
import httpx
import msgspec

from paintonce.plugins import BadInput, Fail, Problem, Snooze, StorageError, Transaction
from paintonce.plugins.painting import advice, images, ledger
from paintonce.plugins.painting.budgets import is_for_budget
from paintonce.plugins.painting.pace.pacing import Turn
from paintonce.plugins.painting.records import Image, Origin, Purchase
from paintonce.plugins.painting.vendors.network import BeforeSend, NetworkError
from paintonce.plugins.painting.work import readings
from paintonce.plugins.painting.work.painter import Painter
from paintonce.plugins.transport import (
    BadKey,
    Busy,
    Failed,
    InputImage,
    NoCredit,
    Order,
    Task,
    TaskFailed,
    Unclear,
    VendorError,
)

_DISK_SECONDS = 2
_MOST_SERVER_ERRORS = 6
_CLIENT_BUDGET_SECONDS = 60


class Unanswered(Exception):
    """The request left, and nothing shows what became of it."""

    def __init__(self, purchase: Purchase, cause: str) -> None:
        super().__init__(cause)
        self.purchase = purchase


class _NotSent(Exception):
    pass


async def buy(painter: Painter) -> Purchase:
    """Return once the vendor's acceptance is on disk. Only what provably was not charged is sent again."""
    name = painter.provider_name
    job = "SELECT priority FROM job WHERE number = ?"
    (priority,) = next(painter.host.db.execute(job, (painter.context.number,)))
    painter.report("waiting for its turn")
    while True:
        try:
            turn = await _wait_for_turn(painter, priority)
        except BadInput as error:
            await painter.pause(error.problem)
            raise Snooze(0) from None
        if not painter.host.files.has_room:
            painter.leave_vendor()
            painter.report_trouble("not sent while the disk is nearly full")
            while not painter.host.files.has_room:
                await asyncio.sleep(_DISK_SECONDS)
            painter.report("waiting for its turn")
            continue
        try:
            return await _submit(painter, turn)
        except _NotSent as cause:
            turn.unreachable()
            painter.report_trouble(f"cannot reach {name}, and will keep trying: {cause}")
        except Busy as busy:
            turn.refused(busy.retry_after)
            painter.report_trouble(f"{name} is busy: {painter.account.scrub(busy)}")
        except (BadKey, NoCredit) as refusal:
            await painter.pause(_account_problem(painter, refusal))
            raise Snooze(0) from None
        except VendorError as refusal:
            raise await readings.refused(painter, Failed(refusal, "no")) from None
        except StorageError as error:
            raise Snooze(_DISK_SECONDS, str(error)) from None


async def _wait_for_turn(painter: Painter, priority: int) -> Turn:
    """Leaves the painter with the provider, account and order that hold now. Raises `BadInput`."""
    painting, providers, accounts = painter.painting, painter.studio.providers, painter.studio.accounts
    rank = -priority, painter.context.number
    while True:
        provider = painter.provider = providers.get(painting.provider)
        model = provider.model(painting.spec.model)
        turn = painter.turn = await provider.pacer.turn(model.name, provider.limits(model), rank)
        await provider.let_downloads_go_first()
        if provider is providers.get(painting.provider):
            break
        # The config has changed during the wait.
        painter.leave_vendor()
    painter.account = accounts.current(provider, accounts.lent(provider, painting.mark))
    painter.order = painting.spec.order(model, str(uuid.uuid4()))
    return turn


async def _submit(painter: Painter, turn: Turn) -> Purchase:
    account, order = painter.account, painter.order
    quote = painter.provider.quote(account.transport, order)
    if painter.painting.free and not quote.free:
        said = f"{painter.painting.provider} was free when this was asked for, and now costs money. Nothing was sent."
        raise Fail("NO_LONGER_FREE", said, f"To buy it: {advice.resubmit(painter.id)}.")
    request = await _build(painter)
    purchase = Purchase(
        job=painter.context.number,
        token=order.token,
        sent_at=time.time(),
        origin=Origin(painter.provider.transport_name, account.base_url, account.fingerprint),
        quote=quote,
        billed="no" if quote.free else "maybe",
    )

    await anyio.lowlevel.checkpoint_if_cancelled()
    with anyio.CancelScope() as scope:

        async def record_intent() -> None:
            # The vendor may charge even if we die before its reply. With the intent on disk first, a restart
            # can tell "never sent" from "perhaps sent". From here to the saved reply, no stop cuts in.
            scope.shield = not quote.free
            if objection := await painter.host.db.write(partial(_reserve, painter, purchase)):
                raise objection
            painter.purchase = purchase
            painter.report(f"waiting for {painter.provider_name} to answer")

        if isinstance(request, Task):
            await record_intent()
            await readings.record_task(painter, purchase, request)
        else:
            response = await _send(painter, purchase, request, record_intent)
            await readings.read_reply(painter, purchase, response)
    if purchase.task:
        turn.accepted()
    else:
        turn.succeeded()
    return purchase


async def _send(
    painter: Painter, purchase: Purchase, request: httpx.Request, record_intent: BeforeSend
) -> httpx.Response:
    account = painter.account
    try:
        response = await account.send(request, record_intent)
    except NetworkError as error:
        if painter.purchase:
            raise Unanswered(purchase, account.scrub(error)) from None
        # The deadline may have passed while the intent was being written.
        if isinstance(error.__cause__, TimeoutError):
            await unbuy(painter)
        raise _NotSent(account.scrub(error)) from None
    if response.is_success:
        return response
    refusal = account.transport.error(response)
    if isinstance(refusal, Unclear):
        raise Unanswered(purchase, account.scrub(refusal))
    await unbuy(painter)
    # Some vendors promise that a 500 is free. A request that always draws one must not go round for ever.
    if response.status_code == 500:
        painter.server_errors += 1
    if painter.server_errors >= _MOST_SERVER_ERRORS:
        raise TaskFailed(str(refusal))
    raise refusal


async def unbuy(painter: Painter) -> None:
    """Take back an intent that provably cost nothing."""

    def strike(tx: Transaction) -> None:
        ledger.strike(tx, painter.context.number)
        painter.host.jobs.set_underway(tx, painter.context.number, False)
        painter.studio.budgets.reconsider(tx)

    await painter.host.db.write(strike, patient=True)
    painter.purchase = None


def _reserve(painter: Painter, purchase: Purchase, tx: Transaction) -> Snooze | None:
    """The last word on whether to spend. An objection is returned, not raised, so that its pause is kept."""
    painting, jobs, budgets = painter.painting, painter.host.jobs, painter.studio.budgets
    job = "SELECT batch, client, cancel_requested FROM job WHERE number = ?"
    batch, client, cancelled = next(tx.execute(job, (purchase.job,)))
    # A budget's pause keeps later rows from starting. This row may be one that the budget still covers.
    if cancelled or any(not is_for_budget(pause) for pause in jobs.paused(painting.provider, batch)):
        return Snooze(0)
    quote = ledger.with_overrun(tx, painting.provider, painting.spec.model, purchase.quote)
    for budget in budgets.covering(tx, batch, client):
        try:
            budget.require_cover(painting.provider, painting.spec.model, quote)
            problem = budgets.objection(tx, budget, painting.number, quote.worst)
        except BadInput as error:
            problem = error.problem
        if problem and budget.kind == "client":
            return Snooze(_CLIENT_BUDGET_SECONDS, str(problem))
        if problem:
            budgets.hold(tx, budget, painting.provider, problem)
            return Snooze(0)
    purchase.quote = quote
    ledger.open_entry(tx, painting, purchase, batch, client)
    jobs.set_underway(tx, purchase.job, True)
    return None


async def _build(painter: Painter) -> httpx.Request | Task:
    transport, order = painter.account.transport, painter.order
    try:
        if not order.images:
            return transport.submit(await transport.prepare(order))
        order = await transport.prepare(await asyncio.to_thread(_with_bytes, painter, order))
        # Encoding sixteen photos would hold up every other job.
        request = await asyncio.to_thread(transport.submit, order)
        if isinstance(request, httpx.Request):
            await asyncio.to_thread(request.read)
    except (NetworkError, Unclear) as error:
        raise _NotSent(painter.account.scrub(error)) from None
    except BadInput as error:
        step = f"{error.next_step} Then: {advice.resubmit(painter.id)}."
        raise Fail(error.code, error.message, step) from None
    return request


def _with_bytes(painter: Painter, order: Order) -> Order:
    def read(image: Image) -> bytes:
        return painter.host.files.path(image.name).read_bytes()

    spec, mask = painter.painting.spec, None
    pictures = tuple(
        InputImage(blank.media_type, blank.size, read(image))
        for blank, image in zip(order.images, spec.images, strict=True)
    )
    if spec.mask and order.mask:
        converted = images.convert_mask(read(spec.mask), order.model.mask or "white")
        mask = InputImage("image/png", order.mask.size, converted)
    return msgspec.structs.replace(order, images=pictures, mask=mask)


def _account_problem(painter: Painter, refusal: VendorError) -> Problem:
    name, words = painter.painting.provider, painter.account.scrub(refusal)
    if isinstance(refusal, NoCredit):
        return Problem(
            refusal.code,
            f"{name} has no credit or quota left ({words}).",
            f"Top it up, then run {advice.resume(name)}.",
        )
    accounts = painter.studio.accounts
    variables = accounts.lent(painter.provider, painter.painting.mark)
    key = accounts.keys.find(painter.provider, variables)
    if key and key.source not in variables.keys:
        remedy = f"Run `paintonce keys set {name}`."
    else:
        remedy = accounts.keys.advice(painter.provider, variables)
    rejected = f"the key from {key.source}" if key else "a request with no key"
    return Problem(
        refusal.code,
        f"{name} rejected {rejected} ({words}).",
        f"{remedy} A new key lifts the pause; with the same one, run {advice.resume(name)}.",
    )

"""From a recorded purchase to images in the store. Nothing here can cost money, and no failure is final by accident.

`patient` is for a job that has already ended: it has no place to give up, and nobody waiting.
"""

import asyncio
from contextlib import ExitStack, suppress

import anyio
import httpx

from paintonce.plugins import BadInput
from paintonce.plugins.painting import advice
from paintonce.plugins.painting.records import Purchase
from paintonce.plugins.painting.work import downloading, polling, readings
from paintonce.plugins.painting.work.painter import Painter
from paintonce.plugins.transport import Transport

_FIND_DELAYS = (0.2, 1, 3)  # vendors' lists lag


async def collect(painter: Painter, purchase: Purchase, *, resumed: bool, patient: bool = False) -> None:
    """Return when every image is in the store."""
    # New submits wait for the first look at old work, but not for the retries: those close `first_look`.
    with ExitStack() as first_look:
        if resumed:
            first_look.enter_context(painter.provider.resuming())
        if purchase.task and not purchase.results:
            await polling.until_done(
                painter, purchase, purchase.task, first_look, resumed=resumed, patient=patient
            )
        painter.leave_vendor()
        await downloading.download_all(painter, purchase, first_look, patient=patient)


async def find_account(painter: Painter, purchase: Purchase, *, patient: bool = False) -> None:
    """Reopen the account of a purchase from an earlier attempt, waiting for its key if need be."""
    while True:
        try:
            painter.reopen(purchase)
        except BadInput as error:
            if error.code != "NO_KEY" and not patient:
                failure = advice.recoverable(painter.id, "ACCOUNT_CHANGED", error.message, error.next_step)
                raise failure from None
            painter.studio.wanting_key.add(painter.provider_name)
            painter.report_trouble(f"bought, but it cannot be fetched: {error}")
            await anyio.sleep(polling.SLOW_SECONDS if patient else 1)
        else:
            painter.studio.wanting_key.discard(painter.provider_name)
            return


async def find_lead(painter: Painter, purchase: Purchase) -> bool:
    """Whether there is a task or a link. If none is known, read the kept reply again or ask the vendor."""
    if purchase.task or purchase.results:
        return True
    if purchase.reply:
        body = await asyncio.to_thread(painter.host.files.path(purchase.reply).read_bytes)
        request = httpx.Request("POST", purchase.origin.base_url)
        await readings.read_reply(painter, purchase, httpx.Response(200, content=body, request=request))
        return True
    transport = painter.account.transport
    if type(transport).find is Transport.find:
        return False
    for delay in _FIND_DELAYS:
        await anyio.sleep(delay)
        with suppress(Exception):
            if task := await transport.find(painter.order, purchase.sent_at):
                await readings.record_task(painter, purchase, task)
                return True
    return False

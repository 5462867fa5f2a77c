"""Step 4: poll a task until the vendor has its result. A failed poll never fails the task."""

import itertools
import time
from contextlib import ExitStack, closing, suppress

import anyio

from paintonce.plugins import BadInput, Snooze
from paintonce.plugins.painting import advice, streaks
from paintonce.plugins.painting.records import Purchase
from paintonce.plugins.painting.work import readings
from paintonce.plugins.painting.work.painter import Painter
from paintonce.plugins.transport import Busy, Done, Failed, Lost, Running, Task

SLOW_SECONDS = 30
_AGREEING_POLLS = 3  # a new task can be unknown for a moment, and one poll can be wrong
_SHORTEST_LIFETIME = 24 * 3600


class Gone(Exception):
    """A free provider has lost the task, so it can simply be asked again."""


async def until_done(
    painter: Painter, purchase: Purchase, task: Task, first_look: ExitStack, *, resumed: bool, patient: bool
) -> None:
    """Return once the result's links or images are on disk."""
    provider, order = painter.provider, painter.order
    if not painter.turn:
        painter.turn = provider.pacer.resumed(order.model.name, provider.limits(order.model))
    age = max(time.time() - purchase.sent_at, 1) if resumed else 0
    timing = provider.timings[order.model.name, order.size, order.n]
    times_lost = 0
    with closing(timing.watch(age, crowded=provider.pacer.crowded)) as watch:
        painter.report(f"{painter.provider_name} is painting")
        for polls in itertools.count(1):
            await watch.due()
            reading = await poll(painter, purchase, task)
            match reading:
                case Done():
                    watch.done()
                    painter.leave_vendor()
                    if await readings.record_done(painter, purchase, reading):
                        return
                    raise await readings.record_failure(painter, purchase, reading)
                case Failed(error=Lost()):
                    times_lost += 1
                    if times_lost >= _AGREEING_POLLS:
                        if purchase.quote.free and painter.may_buy:
                            raise Gone
                        raise await readings.record_failure(painter, purchase, reading)
                    watch.failed()
                case Failed():
                    raise await readings.record_failure(painter, purchase, reading)
                case Running():
                    times_lost = 0
                    watch.running()
                case _:
                    times_lost = 0
                    watch.failed()
            first_look.close()
            if not times_lost:
                answered = reading is not None
                await _mind_the_time(painter, purchase, task, polls, answered=answered, patient=patient)


async def poll(painter: Painter, purchase: Purchase, task: Task) -> Running | Done | Failed | None:
    """None if the poll itself failed."""
    try:
        async with painter.provider.polls:
            await painter.provider.pacer.before_poll()
            reading = await painter.account.transport.poll(task, painter.order)
    except Exception as error:
        if isinstance(error, Busy):
            painter.provider.pacer.poll_refused(error.retry_after)
        painter.report_trouble(f"a poll failed, and will be repeated: {painter.account.scrub(error)}")
        # The user may have replaced a key that no longer works.
        with suppress(BadInput):
            painter.reopen(purchase)
        return None
    if isinstance(reading, Running):
        detail = painter.account.scrub(reading.detail) or f"{painter.provider_name} is painting"
        painter.context.report_progress(reading.percent, detail)
    return reading


async def _mind_the_time(
    painter: Painter, purchase: Purchase, task: Task, polls: int, *, answered: bool, patient: bool
) -> None:
    """Always just after a poll, so no verdict rests on the clock alone."""
    if time.time() - purchase.sent_at > max(painter.account.transport.task_lifetime, _SHORTEST_LIFETIME):
        if polls < _AGREEING_POLLS:
            return
        said = f"Task {task.id} gave no result in the time for which {painter.provider_name} keeps tasks"
        raise advice.recoverable(painter.id, "TASK_OVERDUE", said)

    patience = painter.account.timeout
    if not purchase.overdue:
        # By the monotonic clock, which a suspend does not advance.
        if time.monotonic() - painter.started <= patience:
            return
        purchase.overdue = True
        await painter.save(purchase)
        # Its place is about to go to another purchase, which could not be collected either.
        if not answered:
            await painter.went_badly(streaks.POLLS, f"task {task.id} could not be polled for {patience:g} s.")

    delay = min(patience, SLOW_SECONDS)
    if not patient:
        raise Snooze(delay, f"Overdue: task {task.id} is still not ready. Slow polling goes on, for free.")
    await anyio.sleep(delay)

"""Steps 4 and 5: poll and download. Nothing here can cost money, and no failure here is final by accident."""

import asyncio
import itertools
import time
from contextlib import ExitStack, suppress

import anyio
import httpx

from paintonce.plugins import BadInput, Fail, Snooze, StoredFile
from paintonce.plugins.painting import advice, images, readings, streaks
from paintonce.plugins.painting.network import Forbidden, NetworkError, OverLimit
from paintonce.plugins.painting.painter import Painter
from paintonce.plugins.painting.records import Purchase, Result
from paintonce.plugins.transport import Busy, Done, Expired, Failed, Lost, Running, Task, Transport

_AGREEING_POLLS = 3  # a new task can be unknown for a moment, and one poll can be wrong
_SHORTEST_LIFETIME = 24 * 3600
_OVERDUE_POLL_SECONDS = 30
_FIND_DELAYS = (0.2, 1, 3)  # vendors' lists lag
_REFUSED_DOWNLOADS = 5


class Gone(Exception):
    """A free provider has lost the task, so it can simply be asked again."""


class _Refused(Exception):
    """The file host answered, and asking again for the same link will not help."""

    def __init__(self, message: str, *, expired: bool = False) -> None:
        super().__init__(message)
        self.expired = expired


async def find_account(painter: Painter, purchase: Purchase, *, patient: bool = False) -> None:
    while True:
        try:
            painter.reopen(purchase)
        except BadInput as error:
            if error.code != "NO_KEY" and not patient:
                raise advice.recoverable(
                    painter.id, "ACCOUNT_CHANGED", error.message, error.next_step
                ) from None
            painter.studio.wanting_key.add(painter.painting.provider)
            painter.context.report_progress(None, f"bought, but it cannot be fetched: {error}", trouble=True)
            await anyio.sleep(_OVERDUE_POLL_SECONDS if patient else 1)
        else:
            painter.studio.wanting_key.discard(painter.painting.provider)
            return


async def adopt(painter: Painter, purchase: Purchase) -> bool:
    """After a submit with no known outcome: read its kept reply again, or ask the vendor for its task."""
    if purchase.reply:
        body = await asyncio.to_thread(painter.host.files.path(purchase.reply).read_bytes)
        request = httpx.Request("POST", purchase.origin.base_url)
        await readings.read_reply(painter, purchase, httpx.Response(200, content=body, request=request))
        return True
    transport = painter.account.transport
    for delay in _FIND_DELAYS if type(transport).find is not Transport.find else ():
        await anyio.sleep(delay)
        with suppress(Exception):
            if task := await transport.find(painter.order, purchase.sent_at):
                await readings.record_task(painter, purchase, task)
                return True
    return False


class Collector:
    def __init__(self, painter: Painter, purchase: Purchase, *, resumed: bool, patient: bool = False) -> None:
        """`patient` is for a job that has already ended: it has no place to give up, and nobody waiting."""
        self._painter = painter
        self._purchase = purchase
        self._resumed = resumed
        self._patient = patient
        self._first_look = ExitStack()

    async def run(self) -> None:
        """Return when every image is in the store."""
        with self._first_look:
            if self._resumed:
                self._first_look.enter_context(self._painter.provider.resuming())
            if self._purchase.task and not self._purchase.results:
                await self._poll_until_done(self._purchase.task)
            self._painter.leave_vendor()
            await self._download_all()

    async def _poll_until_done(self, task: Task) -> None:
        painter, purchase, order = self._painter, self._purchase, self._painter.order
        provider = painter.provider
        if not painter.turn:
            painter.turn = provider.pacer.resumed(order.model.name, provider.limits(order.model))
        age = max(time.time() - purchase.sent_at, 1) if self._resumed else 0
        watch = provider.timings[order.model.name, order.size, order.n].watch(
            age, crowded=provider.pacer.crowded
        )
        painter.context.report_progress(None, f"{painter.painting.provider} is painting")
        lost = 0
        try:
            for polls in itertools.count(1):
                await watch.due()
                reading = await self._poll(task)
                lost = lost + 1 if isinstance(reading, Failed) and isinstance(reading.error, Lost) else 0
                if isinstance(reading, Done):
                    watch.done()
                    painter.leave_vendor()
                    if await readings.record_done(painter, purchase, reading):
                        return
                if lost >= _AGREEING_POLLS and purchase.quote.free and painter.context.input.buy:
                    raise Gone
                if isinstance(reading, Done | Failed) and lost in (0, _AGREEING_POLLS):
                    raise await readings.record_failure(painter, purchase, reading, [])
                (watch.running if isinstance(reading, Running) else watch.failed)()
                self._first_look.close()
                if not lost:
                    await self._mind_the_time(task, polls, answered=reading is not None)
        finally:
            watch.close()

    async def _poll(self, task: Task) -> Running | Done | Failed | None:
        painter = self._painter
        try:
            async with painter.provider.polls:
                await painter.provider.pacer.before_poll()
                reading = await painter.account.transport.poll(task, painter.order)
        except Exception as error:
            if isinstance(error, Busy):
                painter.provider.pacer.poll_refused(error.retry_after)
            words = painter.account.scrub(error)
            painter.context.report_progress(
                None, f"a poll failed, and will be repeated: {words}", trouble=True
            )
            # The user may have replaced a key that no longer works.
            with suppress(BadInput):
                painter.reopen(self._purchase)
            return None
        if isinstance(reading, Running):
            detail = painter.account.scrub(reading.detail) or f"{painter.painting.provider} is painting"
            painter.context.report_progress(reading.percent, detail)
        return reading

    async def _mind_the_time(self, task: Task, polls: int, *, answered: bool) -> None:
        """Always just after a poll, so no verdict rests on the clock alone."""
        painter, purchase = self._painter, self._purchase
        patience = painter.account.timeout
        if time.time() - purchase.sent_at > max(painter.account.transport.task_lifetime, _SHORTEST_LIFETIME):
            if polls >= _AGREEING_POLLS:
                said = f"Task {task.id} gave no result in the time for which {painter.painting.provider} keeps tasks"
                raise advice.recoverable(painter.id, "TASK_OVERDUE", said)
        # By the monotonic clock, which a suspend does not advance.
        elif purchase.overdue or time.monotonic() - painter.started > patience:
            if not purchase.overdue:
                purchase.overdue = True
                await painter.save(purchase)
                # Its place is about to go to another purchase, which could not be collected either.
                if not answered:
                    await painter.went_badly(
                        streaks.POLLS, f"task {task.id} could not be polled for {patience:g} s."
                    )
            delay = min(patience, _OVERDUE_POLL_SECONDS)
            if not self._patient:
                raise Snooze(
                    delay, f"Overdue: task {task.id} is still not ready. Slow polling goes on, for free."
                )
            await anyio.sleep(delay)

    async def _download_all(self) -> None:
        painter, purchase = self._painter, self._purchase
        patience = painter.account.transport.task_lifetime if self._patient else painter.account.timeout
        deadline = time.monotonic() + patience
        refusals = 0
        for tries in itertools.count():
            if not (errors := await self._download_round()):
                painter.went_well("download")
                return
            self._first_look.close()
            passing = [error for error in errors if isinstance(error, NetworkError)]
            refusals += not passing
            error = (passing or errors)[0]
            if refusals >= _REFUSED_DOWNLOADS or time.monotonic() > deadline or isinstance(error, Forbidden):
                break
            words = painter.account.scrub(error)
            painter.context.report_progress(
                None, f"a download failed, and will be repeated: {words}", trouble=True
            )
            # Some vendors sign a fresh link at every poll.
            if purchase.task and (refusals or tries % 4 == 3):
                reading = await self._poll(purchase.task)
                if isinstance(reading, Done):
                    await readings.record_done(painter, purchase, reading)
            await anyio.sleep(min(0.1 * 2 ** min(tries, 12), 300 if self._patient else 15))
        failure = self._failure(error)
        await painter.went_badly(streaks.DOWNLOADS, failure.problem.message)
        raise failure

    async def _download_round(self) -> list[Exception]:
        errors: list[Exception] = []
        for result in self._purchase.results:
            if not result.image:
                try:
                    file = await self._download(result)
                except (NetworkError, Forbidden, _Refused) as error:
                    # A flagged image is not wanted enough to fail the job for.
                    errors += [] if result.flagged else [error]
                else:
                    await self._painter.save(self._purchase, [file])
        return errors

    async def _download(self, result: Result) -> StoredFile:
        painter = self._painter
        painter.context.report_progress(None, "downloading")
        async with painter.provider.downloads:
            try:
                status, headers, _, data = await painter.account.download(result.link or "")
            except OverLimit as error:
                raise _Refused(str(error)) from None
            if status >= 500 or status in (408, 409, 425, 429):
                raise NetworkError(f"the file host answered HTTP {status}")
            if status != 200:
                raise _Refused(f"the file host answered HTTP {status}", expired=status in (403, 404, 410))
            framed = "content-length" in headers or "transfer-encoding" in headers
            if not framed and await asyncio.to_thread(images.is_cut_short, data):
                raise NetworkError("the image was cut short")
            if not (stored := await readings.store(painter, data)):
                raise _Refused(f"the file host sent something that is not an image: {data[:60]!r}")
        result.image, file = stored
        result.link = None
        return file

    def _failure(self, error: Exception) -> Fail:
        painter = self._painter
        words, name = painter.account.scrub(error), painter.painting.provider
        if isinstance(error, Forbidden):
            return advice.recoverable(
                painter.id,
                "LINK_REFUSED",
                f"The picture was made, but its link was not followed because {words}",
                f"If you trust it, as behind a VPN or proxy with made-up addresses, set allow_private_results = true "
                f"under [providers.{name}] in the config.",
            )
        if isinstance(error, _Refused) and error.expired:
            step = advice.either(painter.id)
            return Fail(
                Expired.code, f"The picture was made and paid for, but its link has expired: {words}.", step
            )
        return advice.recoverable(
            painter.id, "DOWNLOAD_FAILED", f"The picture was made, but cannot be downloaded: {words}"
        )

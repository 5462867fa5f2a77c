"""`painting.collect`: go on looking for a picture that was or may have been paid for, after its job has ended."""

import time
from functools import partial

from msgspec import Struct

from paintonce.plugins import (
    BadInput,
    Fail,
    Handler,
    Host,
    JobContext,
    Options,
    RetryPolicy,
    Snooze,
    State,
    Transaction,
    job_id,
)
from paintonce.plugins.painting.purchases import records
from paintonce.plugins.painting.purchases.download import download
from paintonce.plugins.painting.purchases.poll import Overdue, poll
from paintonce.plugins.painting.purchases.records import Purchase
from paintonce.plugins.painting.purchases.stages import OPEN, Stage
from paintonce.plugins.painting.purchases.submit import find
from paintonce.plugins.painting.requests import paintings
from paintonce.plugins.painting.requests.paintings import Painting
from paintonce.plugins.painting.services import Services
from paintonce.plugins.painting.sql import update

_MOST_LOOKS = 300  # about; the longest wait between two is the vendor's task lifetime divided by this
_SHORTEST_SEARCH = 900  # seconds, even if the clock says that the vendor cannot have it any more


class Search(Struct, frozen=True):
    purchase: int


class Collect(Handler[Search, None]):
    name = "painting.collect"
    input = Search
    output = type(None)
    retry = RetryPolicy(attempts=_MOST_LOOKS)
    grace = None  # a picture that is being written must reach the store
    enqueue_with = "painting.recover"
    background = True  # so that a broad `cancel`, meant to stop the spending, loses no picture

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._services = host.extension(Services)

    def concurrency(self, queue: str) -> int:
        return 256

    async def execute(self, context: JobContext[Search]) -> None:
        purchase = records.load(self.host.db, context.input.purchase)
        if not purchase or not (painting := Painting.load(self.host.db, purchase.painting)):
            return
        try:
            await self._look(context, painting, purchase)
        except (Fail, Overdue, BadInput) as miss:
            await self._wait(context, painting, miss)
        context.on_finish(partial(self._deliver, purchase.job))

    async def _look(self, context: JobContext[Search], painting: Painting, purchase: Purchase) -> None:
        purchases, submission = self._services.purchases, purchase.submission
        purchase = await purchases.check_files(purchase)
        if purchase.stage not in OPEN:
            return
        vendor = self._services.accounts.reopen(painting, submission.origin, submission.token)
        if purchase.stage is Stage.INTENDED:
            purchase = await find(purchases, vendor, purchase, [0], reread=False)
        if purchase.stage is Stage.ACCEPTED:
            purchase = await poll(self._services, context, vendor, purchase, 0, resumed=True)
        if purchase.stage is Stage.READY:
            await download(purchases, context, vendor, purchase, 0)

    async def _wait(self, context: JobContext[Search], painting: Painting, miss: Exception) -> None:
        """Snooze, with exponential backoff. Returns only if there is nothing left to wait for."""
        purchase = records.load(self.host.db, context.input.purchase)
        if not purchase or purchase.stage not in OPEN:
            return
        lifetime = self._services.providers.task_lifetime(purchase.submission.origin.transport)
        # The sum of our own waits. Unlike the clock, it cannot jump.
        waited: float = context.metadata.get("waited", 0)
        too_old = time.time() - purchase.submission.sent_at > lifetime and waited >= _SHORTEST_SEARCH
        still_running = isinstance(miss, Overdue) and miss.answered
        if not still_running and (waited >= lifetime or (too_old and isinstance(miss, Fail))):
            await self._services.purchases.save(purchase, stage=Stage.LOST)
            return
        seconds = max(min(waited / 4, lifetime / _MOST_LOOKS), 1)
        await context.patch_metadata(waited=waited + seconds)
        raise Snooze(seconds, f"Looking for the picture of job {job_id(painting.job)}. Last time: {miss}")

    def _deliver(self, number: int, tx: Transaction) -> None:
        """The picture of a job that failed is delivered unasked. After a cancel, it stays in the store."""
        purchase = records.load(tx, number)
        if purchase and purchase.has_picture and (painting := Painting.load(tx, purchase.painting)):
            job = self.host.jobs.rows(tx, [painting.job])[painting.job]
            if job.state is State.FAILED:
                paintings.follow_up(self.host, tx, painting.number, painting.job, buy=False)


async def start(host: Host, painting: int) -> None:
    """Give each of the painting's open purchases a collector, unless some job is at work on it."""

    def add(tx: Transaction) -> None:
        busy = _in_hand(host, tx, painting)
        for purchase in records.of_painting(tx, painting):
            earlier = host.jobs.rows(tx, filter(None, [purchase.collector])).values()
            collecting = any(not (job.finished or job.cancel_requested) for job in earlier)
            if purchase.is_owed and purchase.job != busy and not collecting:
                (job,) = host.jobs.add(tx, Collect.name, [Search(purchase.job)], Options(), underway=True)
                update(tx, "purchase", {"job": purchase.job}, collector=job)

    await host.db.write(add, patient=True)


async def dismiss(host: Host, purchase: Purchase) -> None:
    """The painting's own job is taking over."""
    if purchase.collector:
        await host.db.write(partial(host.jobs.cancel, numbers=[purchase.collector]), patient=True)


def _in_hand(host: Host, tx: Transaction, number: int) -> int | None:
    """The purchase that the painting's job works on, if a new job has already followed the one that ended."""
    if painting := Painting.load(tx, number):
        job = host.jobs.rows(tx, [painting.job])[painting.job]
        buying = paintings.decode_work(job.input).buy
        if not job.finished and (purchase := records.for_job(tx, number, painting.job, buying=buying)):
            return purchase.job
    return None

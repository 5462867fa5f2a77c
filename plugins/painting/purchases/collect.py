"""`painting.collect`: go on looking for a picture that was or may have been paid for, after its job has ended."""

import time
from functools import partial
from typing import TypeVar

from msgspec import Struct

from paintonce.plugins import (
    BadInput,
    Fail,
    Handler,
    Host,
    Job,
    JobContext,
    Options,
    RetryPolicy,
    Snooze,
    State,
    Transaction,
    job_id,
)
from paintonce.plugins.painting.purchases import news, records
from paintonce.plugins.painting.purchases.download import download
from paintonce.plugins.painting.purchases.poll import Overdue, poll
from paintonce.plugins.painting.purchases.records import Purchase
from paintonce.plugins.painting.purchases.replies import find
from paintonce.plugins.painting.purchases.selection import Selected
from paintonce.plugins.painting.purchases.stages import OPEN, Stage
from paintonce.plugins.painting.requests import paintings
from paintonce.plugins.painting.requests.paintings import Painting
from paintonce.plugins.painting.services import Services
from paintonce.plugins.painting.sql import update

Input = TypeVar("Input")

_MOST_LOOKS = 300  # about; the longest wait between two is the vendor's task lifetime divided by this
_SHORTEST_SEARCH = 900  # seconds, even if the clock says that the vendor cannot have it any more


class Search(Struct, frozen=True):
    purchase: int


class Collector(Handler[Input, None]):
    """A job that fetches, for free and in the background, what a vendor may still have."""

    output = type(None)
    grace = None  # a picture that is being written must reach the store
    enqueue_with = "painting.recover"
    background = True  # so that a broad `cancel`, meant to stop the spending, loses no picture

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._services = host.extension(Services)

    def concurrency(self, queue: str) -> int:
        return 256


class Collect(Collector[Search]):
    name = "painting.collect"
    input = Search
    retry = RetryPolicy(attempts=_MOST_LOOKS)

    async def execute(self, context: JobContext[Search]) -> None:
        purchase = records.load(self.host.db, context.input.purchase)
        if not purchase or not (painting := Painting.load(self.host.db, purchase.painting)):
            return
        miss = None
        try:
            await self._look(context, painting, purchase)
        except (Fail, Overdue, BadInput) as error:
            miss = error
        await self.host.db.write(partial(self._tell_job, purchase), patient=True)
        if miss:
            await self._wait(context, painting, miss)

    async def on_settled(self, context: JobContext[Search], job: Job) -> None:
        await self._give_up(context)

    async def _give_up(self, context: JobContext[Search]) -> None:
        purchase = records.load(self.host.db, context.input.purchase)
        if purchase and purchase.collector == context.number:
            await self._services.purchases.save(purchase, stage=Stage.LOST)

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
            return None
        lifetime = self._services.providers.task_lifetime(purchase.submission.origin.transport)
        # The sum of our own waits. Unlike the clock, it cannot jump.
        waited: float = context.metadata.get("waited", 0)
        too_old = time.time() - purchase.submission.sent_at > lifetime and waited >= _SHORTEST_SEARCH
        if waited >= lifetime or (too_old and isinstance(miss, Fail)):
            # Before the job ends, so that nobody is told of a search that is over.
            return await self._give_up(context)
        seconds = max(min(waited / 4, lifetime / _MOST_LOOKS), 1)
        await context.patch_metadata(waited=waited + seconds)
        raise Snooze(seconds, f"Looking for the picture of job {job_id(painting.job)}. Last time: {miss}")

    def _tell_job(self, before: Purchase, tx: Transaction) -> None:
        """A failed job gets what has come, or the vendor's verdict. After a cancel, a picture stays in the store."""
        if not (now := records.load(tx, before.job)):
            return
        is_last = now.job == records.of_painting(tx, now.painting)[-1].job
        if now.has_picture:
            news.picture_came(self.host, tx, now.painting, State.FAILED)
        elif now.good != before.good or (now.stage is Stage.FAILED and is_last):
            news.take_up_again(self.host, tx, now.painting, State.FAILED)


async def start(host: Host, painting: int) -> None:
    """Give each of the painting's open purchases a collector, unless a new job is already at work on it."""

    def add(tx: Transaction) -> None:
        if not (one := Selected.load(host, tx, painting)):
            return
        buying = paintings.decode_work(one.job.input).buy
        taken = None if one.job.finished else records.for_job(tx, painting, one.painting.job, buying=buying)
        for purchase in one.purchases:
            if purchase.is_owed and not (purchase.collector or purchase.is_at_vendor) and purchase != taken:
                (job,) = host.jobs.add(tx, Collect.name, [Search(purchase.job)], Options(), underway=True)
                update(tx, "purchase", {"job": purchase.job}, collector=job)

    await host.db.write(add, patient=True)


def dismiss(host: Host, purchase: Purchase, tx: Transaction) -> None:
    """The painting's own job is taking over from the collector."""
    update(tx, "purchase", {"job": purchase.job}, collector=None)
    host.jobs.cancel(tx, [*filter(None, [purchase.collector])])

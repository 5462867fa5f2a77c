"""`painting.generate`: one painting's job, from top to bottom. Every attempt starts from what is on disk."""

import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, closing
from functools import partial

from paintonce.plugins import (
    BadInput,
    Capacity,
    Fail,
    Handler,
    Host,
    Job,
    JobContext,
    Problem,
    Reader,
    Selection,
    Snooze,
    State,
    Transaction,
)
from paintonce.plugins.painting.batches import stopping
from paintonce.plugins.painting.economy import cancels, tracker
from paintonce.plugins.painting.economy.lines import ended_line
from paintonce.plugins.painting.migrations import MIGRATIONS
from paintonce.plugins.painting.providers import spool
from paintonce.plugins.painting.providers.accounts import Vendor
from paintonce.plugins.painting.purchases import circuit_breaker, collect, failures, records, remove, views
from paintonce.plugins.painting.purchases.deliver import deliver
from paintonce.plugins.painting.purchases.download import download
from paintonce.plugins.painting.purchases.poll import Overdue, cancel, poll
from paintonce.plugins.painting.purchases.records import Purchase
from paintonce.plugins.painting.purchases.replies import find
from paintonce.plugins.painting.purchases.stages import OPEN, Stage
from paintonce.plugins.painting.purchases.submit import count_resend, send_one, submit
from paintonce.plugins.painting.requests.paintings import JOB_TYPE, Painting, Work
from paintonce.plugins.painting.requests.spec import ECONOMY_SUFFIX
from paintonce.plugins.painting.services import Services
from paintonce.plugins.transport import Blocked, Lost, Unclear

_FIND_DELAYS = (0.2, 1, 3)  # vendors' lists lag
_FREE_TRIES = 3
_OVERDUE_POLL_SECONDS = 30
_RECHECK_SECONDS = 2  # for a key, or for room on the disk


class Generate(Handler[Work, None]):
    name = JOB_TYPE
    input = Work
    output = type(None)
    migrations = MIGRATIONS
    grace = None  # the answer to a paid request must be recorded; the request has a deadline of its own
    enqueue_with = "painting.paint"
    keep = True
    batch_members = "SELECT job AS number FROM cell_take WHERE batch = :batch"

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._services = services = host.extension(Services)
        self._purchases, self._traffic = services.purchases, services.providers.traffic

    async def execute(self, context: JobContext[Work]) -> None:
        painting = Painting.load(self.host.db, context.input.painting or context.number)
        assert painting  # a painting is removed only once its job has ended
        earlier = records.for_job(self.host.db, painting.number, context.number, buying=context.input.buy)
        try:
            if earlier.submission.upload if earlier else painting.spec.economy:
                earlier = await ended_line(self._services, context, painting, earlier)
            purchase = await self._obtain(context, painting, earlier)
            if not purchase.has_picture:
                raise _no_picture(painting, purchase)
            await deliver(self._services, context, painting, purchase)
        except Overdue as overdue:
            raise await self._after_overdue(context, overdue) from None
        except Fail as failure:
            await self._after_failure(context, painting, failure.problem, resumed=earlier is not None)
            raise

    async def _obtain(
        self, context: JobContext[Work], painting: Painting, earlier: Purchase | None
    ) -> Purchase:
        """Get the images into the store. They are bought only if this job provably has not bought them yet."""
        pacer, model = self._traffic[painting.provider].pacer, painting.spec.model
        resumed = earlier is not None
        with closing(pacer.resume(model) if earlier else pacer.start(model)) as turn:
            if earlier:
                if earlier.collector:
                    await self.host.db.write(partial(collect.dismiss, self.host, earlier), patient=True)
                purchase = await self._purchases.check_files(earlier)
                if purchase.stage not in OPEN:
                    return purchase
                vendor = self._reopen(painting, purchase)
            else:
                with spool.holding():
                    vendor, purchase = await submit(
                        self._services, context, painting, turn, partial(send_one, turn)
                    )
            if purchase.stage is Stage.INTENDED:
                purchase = await find(self._purchases, vendor, purchase, _FIND_DELAYS, reread=resumed)
            if purchase.stage is Stage.ACCEPTED:
                seconds = 0 if purchase.overdue else vendor.account.timeout
                purchase = await poll(self._services, context, vendor, purchase, seconds, resumed=resumed)
        self.host.jobs.wake()  # the vendor has room for another task
        if purchase.stage is Stage.READY:
            purchase = await download(self._purchases, context, vendor, purchase, vendor.account.timeout)
        return purchase

    def _reopen(self, painting: Painting, purchase: Purchase) -> Vendor:
        try:
            return self._services.accounts.reopen(
                painting, purchase.submission.origin, purchase.submission.token
            )
        except BadInput as error:
            if error.code in ("NO_KEY", "NO_PROXY", "KEY_UNREADABLE"):
                raise Snooze(_RECHECK_SECONDS, f"It was sent, but cannot be fetched: {error}") from None
            raise Fail("ACCOUNT_CHANGED", str(error)) from None

    async def _after_overdue(self, context: JobContext[Work], overdue: Overdue) -> Fail | Snooze:
        """The job gives up its place, and looks now and then."""
        vendor, purchase = overdue.vendor, overdue.purchase
        age = time.time() - purchase.submission.sent_at
        if not purchase.overdue:
            await self._purchases.save(purchase, overdue=True)
            problem = Problem("TASK_OVERDUE", f"{overdue}.")
            rule = circuit_breaker.OVERDUE if overdue.answered else circuit_breaker.FAILED_POLLS
            await self._services.circuit_breaker.count(rule, vendor.painting, context.number, problem)
        elif age > vendor.account.transport.task_lifetime:
            return Fail("TASK_OVERDUE", f"After the time for which {vendor.name} keeps tasks, {overdue}.")
        seconds = min(vendor.account.timeout, _OVERDUE_POLL_SECONDS)
        return Snooze(seconds, f"Overdue: {overdue}. Slow polling goes on, for free.")

    async def _after_failure(
        self, context: JobContext[Work], painting: Painting, problem: Problem, *, resumed: bool
    ) -> None:
        db = self.host.db
        own = records.load(db, context.number)
        # Nothing shows what became of the request, so only a free provider is asked again.
        if own and own.quote.free and not own.submission.upload and problem.code in (Unclear.code, Lost.code):
            if not resumed and await count_resend(context) >= _FREE_TRIES:
                said = f"{painting.provider} gave no picture in {_FREE_TRIES} tries: {own.note or problem}"
                raise Fail("VENDOR_FAILED", said)
            await self._purchases.withdraw(own)
            raise Snooze(0)
        # A reply that our own crash lost says nothing about the vendor, and nor does a second look.
        # An economy batch's failures all come together, so its tracker judges them as a whole.
        is_line = own and own.submission.upload and own.failure
        if context.input.buy and not (resumed and problem.code == Unclear.code) and not is_line:
            for rule in failures.rules(problem.code, own):
                await self._services.circuit_breaker.count(rule, painting, context.number, problem)
        # Three images of four are delivered, though the job fails for the fourth.
        best = records.best(records.of_painting(db, painting.number))
        if best and best.good and problem.code != "DELIVERY_FAILED":
            await deliver(self._services, context, painting, best)

    # After the job has ended, whatever the vendor may still have is left to `painting.collect`.

    def wants_hooks(self, state: State, underway: bool, error: Problem | None) -> bool:
        return underway and error is not None and failures.lookup(error.code).fetchable

    async def on_cancel(self, context: JobContext[Work]) -> None:
        painting = Painting.load(self.host.db, context.input.painting or context.number)
        if painting and painting.job == context.number:
            await cancel(self._services, painting, buying=context.input.buy)
            await cancels.after_cancel(self._services, painting.number)

    async def on_settled(self, context: JobContext[Work], job: Job) -> None:
        painting = context.input.painting or context.number
        await collect.start(self.host, painting)
        await tracker.follow_painting(self.host, painting)

    # What the JobManager asks in order to run the queue, which is one provider. A subqueue is a model by one route.

    def queues(self) -> Iterable[str]:
        return self._services.providers.names()

    def batches(self) -> Iterable[str]:
        return self._services.tickets.batch_names()

    def cancelling(
        self, selection: Selection
    ) -> AbstractAsyncContextManager[tuple[Collection[int], list[Problem]]]:
        return stopping.cancelling(self.host, self._services.tickets, selection)

    def concurrency(self, queue: str) -> int:
        try:
            return self._services.providers.get(queue).concurrency
        except BadInput:
            return 16  # the jobs must run to collect what they bought, or to say what is wrong

    def capacity(self, queue: str, subqueue: str | None) -> Capacity:
        if subqueue is None and not self.host.files.has_room:
            return Capacity(
                0, _RECHECK_SECONDS, "nothing is sent while the disk is nearly full or cannot be written"
            )
        if subqueue and subqueue.endswith(ECONOMY_SUFFIX):
            traffic = self._traffic[queue]
            return Capacity(*traffic.gates[subqueue.removesuffix(ECONOMY_SUFFIX)].room(), traffic.trouble)
        return self._services.providers.capacity(queue, subqueue)

    def describe(self, db: Reader, jobs: Mapping[int, Job]) -> None:
        views.describe(self.host, self._services.providers, db, jobs)

    def forget(self, tx: Transaction, numbers: Sequence[int], batch: str | None) -> Sequence[int]:
        return remove.forget(self.host, tx, numbers, batch)


def _no_picture(painting: Painting, purchase: Purchase) -> Fail:
    if purchase.stage is Stage.STORED:
        return Fail(Blocked.code, f"{painting.provider} blocked it: its filter flagged every image.")
    if purchase.failure:
        return Fail(purchase.failure.code, purchase.failure.message)
    # A crash came between the purchase's end and the job's, or a cancel reached the vendor first.
    if purchase.stage is Stage.LOST and not purchase.results:
        return failures.unconfirmed(painting.provider, purchase.note, free=purchase.quote.free)
    return Fail("VENDOR_FAILED", f"{painting.provider} made no image: {purchase.note or 'it was cancelled'}.")

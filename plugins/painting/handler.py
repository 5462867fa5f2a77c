"""`painting.generate`: one handler for every vendor. Each step starts from what is on disk."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import anyio
import anyio.lowlevel

from paintonce.plugins import (
    BadInput,
    Caller,
    Check,
    Fail,
    Handler,
    Host,
    Job,
    JobContext,
    Methods,
    Problem,
    Reader,
    State,
    Transaction,
)
from paintonce.plugins.painting import advice, buying, collecting, readings, streaks, views
from paintonce.plugins.painting.admission import Admission
from paintonce.plugins.painting.batches import Batches
from paintonce.plugins.painting.catalog import Catalog
from paintonce.plugins.painting.collecting import Collector
from paintonce.plugins.painting.delivery import Courier
from paintonce.plugins.painting.painter import Painter
from paintonce.plugins.painting.records import JOB_TYPE, Painting, Purchase, Work
from paintonce.plugins.painting.repairs import Repairs, follow_up, forget
from paintonce.plugins.painting.settings import Settings
from paintonce.plugins.painting.studio import Studio
from paintonce.plugins.transport import Blocked

_FREE_TRIES = 3
_LATER_LOOKS = (2, 5, 15, 60, 240, 600)  # seconds apart, after a vendor has said that a result is gone


class Generate(Handler[Work, None]):
    name = JOB_TYPE
    input = Work
    output = type(None)
    migrations = (Path(__file__).with_name("schema.sql").read_text("utf-8"),)
    settings = Settings
    grace = None  # a submit that has left must be heard out; it has a deadline of its own
    enqueue_with = "painting.paint"
    keep = True
    batch_members = """SELECT painting.job AS number FROM cell JOIN painting ON painting.number = cell.painting
        WHERE cell.batch = :batch"""

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._studio = Studio(host)
        self._catalog = Catalog(self._studio)
        self._batches = Batches(self._studio)

    async def execute(self, context: JobContext[Work]) -> None:
        painter = self._painter(context)
        assert painter
        if collector := self._studio.collectors.get(painter.painting.number):
            collector.cancel()
        try:
            await self._obtain(painter)
        except Fail:
            # Three images of four are delivered, though the job fails for the fourth.
            if painter.purchase and painter.purchase.good:
                await self._deliver(painter, painter.purchase)
            raise
        finally:
            painter.leave_vendor()
        assert painter.purchase
        if not painter.purchase.good:
            raise advice.verdict(
                painter.id, painter.painting.provider, Blocked(""), "its filter flagged every image"
            )
        await self._deliver(painter, painter.purchase)

    async def _obtain(self, painter: Painter) -> None:
        """Get the images into the store, buying them only if this job has provably not done so yet."""
        may_buy = painter.context.input.buy
        for _ in range(_FREE_TRIES):
            cause, resumed = None, painter.purchase is not None
            if not painter.purchase:
                assert may_buy
                try:
                    await buying.buy(painter)
                except buying.Unanswered as unanswered:
                    cause = str(unanswered)
            purchase = painter.purchase
            assert purchase
            if purchase.collected:
                return None
            if resumed:
                await collecting.find_account(painter, purchase)
            if purchase.task or purchase.results or await collecting.adopt(painter, purchase):
                with suppress(collecting.Gone):
                    return await Collector(painter, purchase, resumed=resumed).run()
                cause = "it lost the task"
            if not (purchase.quote.free and may_buy):
                raise await readings.unconfirmed(
                    painter, cause or "no reply was recorded", our_fault=not cause
                )
            painter.leave_vendor()
            await buying.unbuy(painter)
        said = f"{painter.painting.provider} gave no picture in {_FREE_TRIES} tries: {cause}"
        raise advice.recoverable(painter.id, "VENDOR_FAILED", said)

    async def _deliver(self, painter: Painter, purchase: Purchase) -> None:
        await anyio.lowlevel.checkpoint_if_cancelled()
        courier = Courier(painter, purchase)
        painter.context.on_finish(courier.record)
        with anyio.CancelScope(shield=True):
            try:
                await courier.deliver()
            except OSError as error:
                said = f"The picture is safe in the store, but cannot be saved at {courier.at}: {error.strerror}."
                await painter.went_badly(
                    streaks.BATCH_DELIVERIES if painter.batch else streaks.DELIVERIES, said
                )
                raise advice.recoverable(
                    painter.id, "DELIVERY_FAILED", said, "Make that folder writable, or make room."
                ) from None
        painter.went_well("delivery")
        painter.context.on_finish(partial(self._serve_latecomers, painter, courier))

    def _serve_latecomers(self, painter: Painter, courier: Courier, tx: Transaction) -> None:
        # A rerun can ask for the painting in a new place between its delivery and this commit.
        if courier.unserved(tx):
            follow_up(self.host, tx, painter.painting.number, painter.context.number, buy=False)

    # After the job has ended

    def wants_hooks(self, state: State, underway: bool, error: Problem | None) -> bool:
        return (
            underway
            and error is not None
            and (state is State.CANCELLED or error.code in advice.STILL_FETCHABLE)
        )

    async def on_cancel(self, context: JobContext[Work]) -> None:
        painter = self._painter(context)
        purchase = painter and painter.purchase
        if (
            painter
            and purchase
            and purchase.task
            and not purchase.results
            and painter.painting.job == context.number
        ):
            # Whatever goes wrong here, the result is still collected.
            with suppress(Exception):
                painter.reopen(purchase)
                if await painter.account.transport.cancel(purchase.task, painter.order):
                    purchase.billed = "no"
                    await painter.save(purchase)

    async def on_settled(self, context: JobContext[Work], job: Job) -> None:
        """Go on fetching what was paid for. It is delivered too, unless the user cancelled."""
        painter = self._painter(context)
        purchase = painter and painter.purchase
        if not (painter and purchase) or purchase.billed == "no" or purchase.collected or job.replaced_by:
            return
        number, painter.counts = painter.painting.number, False
        with anyio.CancelScope() as self._studio.collectors[number]:
            try:
                await self._collect_late(painter, purchase, at_once=job.state is State.CANCELLED)
            finally:
                painter.leave_vendor()
                del self._studio.collectors[number]

        def deliver(tx: Transaction) -> None:
            if (painting := Painting.load(tx, number)) and painting.job == context.number:
                follow_up(self.host, tx, number, context.number, buy=False)

        if purchase.has_picture and job.state is State.FAILED:
            await self.host.db.write(deliver, patient=True)

    async def _collect_late(self, painter: Painter, purchase: Purchase, *, at_once: bool) -> None:
        for delay in (0,) * at_once + _LATER_LOOKS:
            await anyio.sleep(delay)
            try:
                await collecting.find_account(painter, purchase, patient=True)
                if purchase.task or purchase.results or await collecting.adopt(painter, purchase):
                    await Collector(painter, purchase, resumed=True, patient=True).run()
                return
            except Fail as failure:
                if failure.problem.code not in advice.STILL_FETCHABLE:
                    return

    def _painter(self, context: JobContext[Work]) -> Painter | None:
        painting = Painting.load(self.host.db, context.input.painting or context.number)
        return Painter(self._studio, context, painting) if painting else None

    # What the daemon asks

    def queues(self) -> Iterable[str]:
        return self._studio.providers.names()

    def concurrency(self, queue: str) -> int:
        try:
            return self._studio.providers.get(queue).concurrency
        except BadInput:
            return 16  # the jobs must run to collect what they bought, or to say what is wrong

    def describe(self, db: Reader, jobs: Mapping[int, Job]) -> None:
        views.describe(db, self.host.files, jobs)

    def forget(self, tx: Transaction, numbers: Sequence[int], batch: str | None) -> Sequence[int]:
        return forget(self._studio, tx, numbers, batch)

    def methods(self) -> Methods:
        parts = Admission(self._studio), Repairs(self._studio), self._catalog, self._batches
        return {method: serve for part in parts for method, serve in part.methods().items()}

    async def start(self) -> None:
        await self._batches.finish_admissions()
        self.refresh(None)

    def refresh(self, newcomer: Caller | None) -> None:
        self._studio.review(newcomer)
        if not newcomer:
            self.host.db.write(self._studio.budgets.reconsider, patient=True)

    def checks(self, caller: Caller) -> list[Check]:
        return self._catalog.checks(caller)

    async def close(self) -> None:
        await self._studio.accounts.network.close()

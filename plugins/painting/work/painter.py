"""What the steps of one job share."""

import time
from collections.abc import Iterable
from functools import partial

from paintonce.plugins import JobContext, Problem, StoredFile, Transaction, job_id
from paintonce.plugins.painting import advice, ledger, records
from paintonce.plugins.painting.pace.pacing import Turn
from paintonce.plugins.painting.records import Painting, Purchase, Work
from paintonce.plugins.painting.streaks import Topic
from paintonce.plugins.painting.studio import Studio
from paintonce.plugins.painting.vendors.endpoint import Account
from paintonce.plugins.painting.vendors.providers import Provider
from paintonce.plugins.transport import BadInput, Order


class Painter:
    account: Account  # set once there is a purchase
    order: Order
    provider: Provider

    def __init__(self, studio: Studio, context: JobContext[Work], painting: Painting) -> None:
        self.studio = studio
        self.host = studio.host
        self.context = context
        self.painting = painting
        self.id = context.id
        self.provider_name = painting.provider
        self.may_buy = context.input.buy
        self.turn: Turn | None = None
        self.server_errors = 0
        self.counts = self.may_buy  # a second look at an old failure adds nothing to a streak
        self._model = f"{painting.provider}/{painting.spec.model}"
        self.started = time.monotonic()
        made = records.purchases(self.host.db, painting.number)
        self.purchase = records.foremost(made)
        # A job that is to buy has no use for a purchase that `resubmit` gave up on, unless its picture has come.
        if self.may_buy and not (self.purchase and self.purchase.has_picture):
            self.purchase = next((purchase for purchase in made if purchase.job == context.number), None)

    @property
    def batch(self) -> str:
        # Read each time, as a rerun can move a waiting job to another batch.
        (batch,) = next(
            self.host.db.execute("SELECT batch FROM job WHERE number = ?", (self.context.number,))
        )
        return str(batch)

    def reopen(self, purchase: Purchase) -> None:
        """Find the account that holds the purchase, whatever has changed since. Raises `BadInput`."""
        name = self.painting.provider
        try:
            self.provider = self.studio.providers.get(name)
        except BadInput:
            self.provider = self.studio.providers.get(purchase.origin.transport)
        if self.provider.transport_name != purchase.origin.transport:
            self.provider = self.studio.providers.get(purchase.origin.transport)
        self.account = self.studio.accounts.holding(name, self.painting.mark, purchase.origin)
        self.order = self.painting.spec.order(self.provider.model(self.painting.spec.model), purchase.token)

    async def save(self, purchase: Purchase, files: Iterable[StoredFile] = ()) -> None:
        """Record a purchase's progress. What was paid for must not be lost, so this waits out a full disk."""

        def record(tx: Transaction) -> None:
            if not ledger.update(tx, purchase):
                return
            for file in files:
                role = "reply" if file.name == purchase.reply else "result"
                self.host.files.refer(tx, file, records.SOURCE, job_id(self.painting.number), role)
            self.host.jobs.announce(tx, self.painting.job)
            cheaper = ledger.units(purchase.reserved) < ledger.units(purchase.quote.worst)
            if purchase.billed == "no" or cheaper:
                self.studio.budgets.reconsider(tx)

        await self.host.db.write(record, patient=True)

    def report(self, detail: str) -> None:
        self.context.report_progress(None, detail)

    def report_trouble(self, detail: str) -> None:
        self.context.report_progress(None, detail, trouble=True)

    def leave_vendor(self) -> None:
        if self.turn:
            self.turn.close()

    def went_well(self, *steps: str) -> None:
        for step in steps:
            self.studio.streaks.succeeded(self._model, step)

    async def went_badly(self, topic: Topic, message: str, gist: str = "") -> None:
        """Count a failure, and stop new purchases if it keeps coming."""
        batch = self.batch if topic.of_batch else ""
        if self.counts and self.studio.streaks.reached(self._model, topic, batch, gist):
            name = batch or self.painting.provider
            cause = f"{topic.limit} failures like this one" if topic.limit > 1 else "this failure"
            step = f"When the cause is mended, run {advice.resume(name)}."
            await self.pause(Problem(topic.code, f"{name} is paused after {cause}: {message}", step), batch)

    async def pause(self, problem: Problem, batch: str = "") -> None:
        pause = partial(self.studio.pause, painting=self.painting, batch=batch, problem=problem)
        await self.host.db.write(pause, patient=True)

"""What the steps of one job share."""

import time
from collections.abc import Iterable
from functools import partial

from paintonce.plugins import JobContext, Problem, StoredFile
from paintonce.plugins.painting import advice, records
from paintonce.plugins.painting.account import Account
from paintonce.plugins.painting.pacing import Turn
from paintonce.plugins.painting.providers import Provider
from paintonce.plugins.painting.records import Painting, Purchase, Work
from paintonce.plugins.painting.streaks import Topic
from paintonce.plugins.painting.studio import Studio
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
        self.turn: Turn | None = None
        self.server_errors = 0
        self.counts = context.input.buy  # a second look at an old failure adds nothing to a streak
        self._model = f"{painting.provider}/{painting.spec.model}"
        self.started = time.monotonic()
        made = records.purchases(self.host.db, painting.number)
        self.purchase = records.foremost(made)
        # A job that is to buy has no use for a purchase that `resubmit` gave up on, unless its picture has come.
        if context.input.buy and not (self.purchase and self.purchase.has_picture):
            self.purchase = next((purchase for purchase in made if purchase.job == context.number), None)

    @property
    def batch(self) -> str:
        # Read each time, as a rerun can move a waiting job to another batch.
        return str(
            next(self.host.db.execute("SELECT batch FROM job WHERE number = ?", (self.context.number,)))[0]
        )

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
        await self.studio.save(self.painting, purchase, files)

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

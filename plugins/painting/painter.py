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
from paintonce.plugins.painting.studio import Studio
from paintonce.plugins.transport import BadInput, Order

LONGEST_STREAK = 5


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
        self.started = time.monotonic()
        made = records.purchases(self.host.db, painting.number)
        # A job that is to buy looks only at its own purchase; an earlier one is what `resubmit` gave up on.
        mine = made and (not context.input.buy or made[-1].job == context.number)
        self.purchase: Purchase | None = made[-1] if mine else None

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
        self.account = self.studio.accounts.of(name, purchase.origin)
        self.order = self.painting.spec.order(self.provider.model(self.painting.spec.model), purchase.token)

    async def save(self, purchase: Purchase, files: Iterable[StoredFile] = ()) -> None:
        await self.studio.save(self.painting, purchase, files)

    def leave_vendor(self) -> None:
        if self.turn:
            self.turn.close()

    def went_well(self, *topics: str) -> None:
        for topic in topics:
            self.studio.streaks.pop((self.painting.provider, topic), None)

    async def went_badly(
        self, topic: str, code: str, message: str, *, of_batch: bool, limit: int = LONGEST_STREAK
    ) -> None:
        """Count a failure, and stop new purchases if it keeps coming, so that one fault cannot burn a batch."""
        name, batch = self.painting.provider, self.batch if of_batch else ""
        streak = self.studio.streaks[name, topic]
        streak[batch, code] += 1
        if (count := streak[batch, code]) >= limit:
            self.went_well(topic)
            said = (
                f"{batch or name} is paused after {count} failure{'s' * (count > 1)} like this one: {message}"
            )
            problem = Problem(
                topic.split()[0], said, f"When the cause is mended, run {advice.resume(batch or name)}."
            )
            await self.pause(problem, batch)

    async def pause(self, problem: Problem, batch: str = "") -> None:
        pause = partial(self.studio.pause, provider=self.painting.provider, batch=batch, problem=problem)
        await self.host.db.write(pause, patient=True)

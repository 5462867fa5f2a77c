"""Batches. `expanding` turns rows into checked requests, by way of `templates` and `naming`. `planning` compares
them with what was bought and with what is in its `places`. `admitting` writes the difference, and `watching` reports.
"""

import asyncio
from functools import partial

from paintonce.ipc import batches as calls
from paintonce.ipc.batches import Batch, Plan
from paintonce.plugins import BadInput, Caller, Methods
from paintonce.plugins.painting.batches import admitting
from paintonce.plugins.painting.batches.planning import Planner
from paintonce.plugins.painting.batches.watching import Watching
from paintonce.plugins.painting.studio import Studio


class Batches:
    def __init__(self, studio: Studio) -> None:
        self._studio = studio
        # A plan must not be made from a batch that is half written.
        self._one_at_a_time = asyncio.Lock()

    def methods(self) -> Methods:
        return {calls.BATCH: self.run, **Watching(self._studio, self._one_at_a_time).methods()}

    async def run(self, request: Batch, caller: Caller) -> Plan:
        async with self._one_at_a_time:
            planner = await self._studio.host.db.scan(partial(Planner, self._studio, request, caller))
            plan = planner.plan
            if request.dry_run:
                return plan
            if request.approved is not None and plan.price.paid > request.approved:
                raise BadInput(
                    f"The batch would now buy {plan.price.paid} paintings, and {request.approved} were approved.",
                    "Nothing was sent. Run it again to see the new plan.",
                    code="NOT_APPROVED",
                )
            marks = {provider.name: self._studio.open_for(provider, caller) for provider in planner.providers}
            await admitting.admit(self._studio, planner, marks)
            plan.admitted = True
            return plan

    async def finish_admissions(self) -> None:
        await admitting.finish_interrupted(self._studio)

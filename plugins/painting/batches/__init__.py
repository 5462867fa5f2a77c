"""Batches. `cells` turns rows into checked requests, by way of `templates` and `file_names`. `planner` compares them
with what was bought (`lookup`) and with the files in place (`outputs`). `admission` writes the difference.
"""

import asyncio
from functools import partial

from paintonce.ipc.batches import Batch, Plan
from paintonce.plugins import BadInput, Caller
from paintonce.plugins.painting.batches import admission
from paintonce.plugins.painting.batches.planner import Planner
from paintonce.plugins.painting.batches.status import BatchReports
from paintonce.plugins.painting.services import Services


class Batches:
    def __init__(self, services: Services) -> None:
        self._services = services
        # A plan must not be made from a batch that is half written.
        self._one_at_a_time = asyncio.Lock()
        self.reports = BatchReports(services, self._one_at_a_time)

    async def run(self, request: Batch, caller: Caller) -> Plan:
        async with self._one_at_a_time:
            planner = await self._services.host.db.scan(partial(Planner, self._services, request, caller))
            plan = planner.plan
            if request.dry_run:
                return plan
            if request.approved is not None and plan.price.paid > request.approved:
                raise BadInput(
                    f"The batch would now buy {plan.price.paid} paintings, and {request.approved} were approved.",
                    "Nothing was sent. Run it again to see the new plan.",
                    code="NOT_APPROVED",
                )
            accounts = self._services.accounts
            credentials = {
                provider.name: accounts.authorize(provider, caller) for provider in planner.providers
            }
            await admission.admit(self._services, planner, credentials)
            plan.admitted = True
            return plan

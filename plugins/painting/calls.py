"""Where clients' calls enter the plugin."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from paintonce.ipc import batches as batch_calls
from paintonce.ipc import paintings as calls
from paintonce.ipc import takes as take_calls
from paintonce.ipc.jobs import Affected
from paintonce.ipc.repeats import REJOIN
from paintonce.plugins import Caller, Check, Extension, Host, Methods
from paintonce.plugins.painting.batches import redo, stopping, verdicts
from paintonce.plugins.painting.batches.gallery import GalleryCalls
from paintonce.plugins.painting.batches.runs import Runs
from paintonce.plugins.painting.batches.status import BatchReports
from paintonce.plugins.painting.providers import catalog, model_list
from paintonce.plugins.painting.purchases import losses, recover, rejoin, reports, resubmit
from paintonce.plugins.painting.requests import admission, estimate, preview
from paintonce.plugins.painting.services import Services

Request = TypeVar("Request")


class Calls(Extension):
    name = "painting.calls"

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._services = services = host.extension(Services)
        self._runs = Runs(services)
        self._reports = BatchReports(services)

    def methods(self) -> Methods:
        services = self._services
        return {
            calls.PAINT: partial(admission.paint, services),
            calls.ESTIMATE: partial(estimate.estimate, services),
            calls.IDENTIFY: partial(estimate.identify, services),
            calls.PREVIEW: partial(preview.preview, services),
            calls.QUOTE_REMOVE: partial(losses.quote_remove, services.host),
            calls.RECOVER: partial(recover.recover, services),
            REJOIN: partial(rejoin.rejoin, services),
            calls.QUOTE_RESUBMIT: partial(resubmit.quote_resubmit, services),
            calls.RESUBMIT: partial(self._adding, resubmit.resubmit),
            calls.SPEND: partial(reports.spend, services),
            calls.TRACE: partial(reports.trace, services),
            calls.MODELS: partial(model_list.models, services),
            calls.MODEL: partial(model_list.one_model, services),
            calls.SEARCH_MODELS: partial(model_list.search, services),
            calls.PROVIDERS: partial(catalog.providers, services),
            calls.SET_KEY: partial(catalog.set_key, services),
            batch_calls.BATCH: self._runs.run,
            batch_calls.RERUN: self._runs.rerun,
            batch_calls.BATCH_RECIPE: self._runs.recipe,
            take_calls.KEEP: partial(verdicts.judge, services, "kept"),
            take_calls.REJECT: partial(verdicts.judge, services, "rejected"),
            take_calls.UNMARK: partial(verdicts.judge, services, None),
            take_calls.QUOTE_REDO: partial(redo.quote_redo, services),
            take_calls.REDO: partial(self._adding, redo.redo),
            batch_calls.BATCH_PROGRESS: self._runs.progress,
            batch_calls.BATCH_NAMES: self._reports.names,
            batch_calls.BATCH_STATUS: self._reports.status,
            batch_calls.BATCH_LAYOUT: self._reports.layout,
            batch_calls.BATCH_CELLS: self._reports.cells,
            **GalleryCalls(self.host, self._reports).methods(),
        }

    async def _adding(
        self,
        call: Callable[[Services, Request, Caller], Awaitable[Affected]],
        request: Request,
        caller: Caller,
    ) -> Affected:
        async with self._services.tickets.adding:
            return await call(self._services, request, caller)

    async def start(self) -> None:
        await self._runs.finish_interrupted()
        self.host.db.write(partial(stopping.after_crash, self.host), patient=True)

    def checks(self, caller: Caller) -> list[Check]:
        return catalog.checks(self._services, caller)

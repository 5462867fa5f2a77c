"""Where clients' calls enter the plugin."""

from functools import partial

from paintonce.ipc import paintings as calls
from paintonce.plugins import Caller, Check, Extension, Host, Methods
from paintonce.plugins.painting.batches import Batches
from paintonce.plugins.painting.providers import catalog
from paintonce.plugins.painting.purchases import recover, reports, resubmit
from paintonce.plugins.painting.requests import admission
from paintonce.plugins.painting.services import Services


class Calls(Extension):
    name = "painting.calls"

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._services = services = host.extension(Services)
        self._batches = Batches(services)

    def methods(self) -> Methods:
        services = self._services
        return {
            calls.PAINT: partial(admission.paint, services),
            calls.ESTIMATE: partial(admission.estimate, services),
            calls.RECOVER: partial(recover.recover, services),
            calls.QUOTE_RESUBMIT: partial(resubmit.quote_resubmit, services),
            calls.RESUBMIT: partial(resubmit.resubmit, services),
            calls.SPEND: partial(reports.spend, services),
            calls.TRACE: partial(reports.trace, services),
            calls.MODELS: partial(catalog.models, services),
            calls.PROVIDERS: partial(catalog.providers, services),
            calls.SET_KEY: partial(catalog.set_key, services),
            **self._batches.methods(),
        }

    async def start(self) -> None:
        await self._batches.finish_admissions()

    def checks(self, caller: Caller) -> list[Check]:
        return catalog.checks(self._services, caller)

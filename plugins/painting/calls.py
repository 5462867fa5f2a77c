"""Where clients' calls enter the plugin."""

from paintonce.plugins import Caller, Check, Extension, Host, Methods
from paintonce.plugins.painting.batches import Batches
from paintonce.plugins.painting.providers.catalog import Catalog
from paintonce.plugins.painting.purchases.recover import Recovery
from paintonce.plugins.painting.purchases.reports import Reports
from paintonce.plugins.painting.purchases.resubmit import Resubmissions
from paintonce.plugins.painting.requests.admission import Admission
from paintonce.plugins.painting.services import Services


class Calls(Extension):
    name = "painting.calls"

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        services = host.extension(Services)
        self._catalog = Catalog(services)
        self._batches = Batches(services)
        self._others = Admission(services), Recovery(services), Resubmissions(services), Reports(host)

    def methods(self) -> Methods:
        parts = self._catalog, self._batches, *self._others
        return {method: serve for part in parts for method, serve in part.methods().items()}

    async def start(self) -> None:
        await self._batches.finish_admissions()

    def checks(self, caller: Caller) -> list[Check]:
        return self._catalog.checks(caller)

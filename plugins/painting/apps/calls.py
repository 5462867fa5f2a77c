"""Where the calls of `apps` and `serve` enter. For each HTTP request, `serve` calls paint, wait, picture and leave."""

from functools import partial

from paintonce.ipc import apps as calls
from paintonce.ipc.apps import AppPaint, Leave, Outcome, TryRef
from paintonce.ipc.wire import Nothing
from paintonce.plugins import Caller, Extension, Host, Methods
from paintonce.plugins.painting.apps import buying, outcomes, registry, tries
from paintonce.plugins.painting.apps.orphans import OrphanWatch
from paintonce.plugins.painting.services import Services
from paintonce.plugins.painting.sql import column


class AppCalls(Extension):
    name = "painting.apps"

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._services = host.extension(Services)
        self._servers = tries.Servers()
        self._orphans = OrphanWatch(host, self._servers)

    def methods(self) -> Methods:
        services = self._services
        return {
            calls.ADD_APP: partial(registry.add, services),
            calls.CHANGE_APP: partial(registry.change, services),
            calls.REMOVE_APP: partial(registry.remove, services),
            calls.LIST_APPS: partial(registry.listing, services),
            calls.AUTHENTICATE: partial(registry.authenticate, services),
            calls.APP_MODELS: partial(registry.models, services),
            calls.APP_PAINT: self._paint,
            calls.APP_WAIT: self._wait,
            calls.APP_PICTURE: lambda request, caller: outcomes.picture(self.host, self._servers, request),
            calls.APP_LEAVE: self._leave,
        }

    async def start(self) -> None:
        if names := column(self.host.db, "SELECT name FROM app"):
            self.host.reserved_clients.update(names)
            await self._orphans.start()

    async def close(self) -> None:
        self._orphans.close()

    async def _paint(self, request: AppPaint, caller: Caller) -> Nothing:
        self._servers.note(request.server, caller)
        await buying.buy_or_join(self._services, self._servers, request, caller)
        self._orphans.wake()
        return Nothing()

    async def _wait(self, request: TryRef, caller: Caller) -> Outcome:
        self._servers.note(request.server, caller)
        return await outcomes.wait(self.host, request.try_id)

    async def _leave(self, request: Leave, caller: Caller) -> Nothing:
        await self.host.db.write(partial(tries.leave, request), patient=True)
        return Nothing()

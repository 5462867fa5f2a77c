"""The long-lived objects that the plugin's jobs and calls share."""

from collections.abc import Iterable
from functools import partial

from paintonce.plugins import Caller, Extension, Host, Reader, Uncollected
from paintonce.plugins.painting.batches.tickets import Tickets
from paintonce.plugins.painting.money import overruns
from paintonce.plugins.painting.money.spending import SpendingLimits
from paintonce.plugins.painting.providers.accounts import Accounts
from paintonce.plugins.painting.providers.providers import Providers
from paintonce.plugins.painting.providers.settings import Settings
from paintonce.plugins.painting.providers.setup_pauses import SetupPauses
from paintonce.plugins.painting.purchases.circuit_breaker import CircuitBreaker
from paintonce.plugins.painting.purchases.file_locks import FileLocks
from paintonce.plugins.painting.purchases.store import PurchaseStore
from paintonce.plugins.painting.purchases.uncollected import uncollected


class Services(Extension):
    name = "painting"
    settings = Settings

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self.providers = Providers(host)
        self.accounts = Accounts(host, self.providers)
        self.setup_pauses = SetupPauses(host, self.accounts)
        self.limits = SpendingLimits(host)
        self.tickets = Tickets(host)
        self.circuit_breaker = CircuitBreaker(host)
        self.purchases = PurchaseStore(host, self.limits, self.circuit_breaker)
        self.file_locks = FileLocks(host)

    async def start(self) -> None:
        self.providers.facts.load()
        self.accounts.start()
        self.host.db.write(partial(overruns.bind_to_prices, self.providers), patient=True)
        self.refresh(None)

    def refresh(self, newcomer: Caller | None) -> None:
        self.setup_pauses.review(newcomer)
        if not newcomer:
            self.host.db.write(self.limits.reconsider, patient=True)

    def uncollected(self, db: Reader) -> Iterable[Uncollected]:
        return uncollected(self.providers, db)

    async def close(self) -> None:
        self.setup_pauses.close()
        await self.accounts.network.close()

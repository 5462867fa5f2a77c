"""The parts that all of the painting plugin shares."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import partial

import anyio

from paintonce.plugins import (
    BadInput,
    Caller,
    Host,
    Pause,
    Problem,
    Reader,
    StoredFile,
    Transaction,
    job_id,
)
from paintonce.plugins.painting import ledger
from paintonce.plugins.painting.accounts import Accounts
from paintonce.plugins.painting.budgets import Budgets
from paintonce.plugins.painting.providers import Provider, Providers
from paintonce.plugins.painting.records import SOURCE, Painting, Purchase
from paintonce.plugins.painting.settings import Settings
from paintonce.plugins.transport import Model, Quote

# Pauses that a new key or config lifts by itself.
_SETUP = {"NO_KEY", "BAD_KEY", "NO_CREDIT", "BAD_CONFIG", "UNKNOWN_PROVIDER", "PLUGIN_BROKEN"}
_FALLBACK = "sketch"


class Studio:
    def __init__(self, host: Host) -> None:
        self.host = host
        self.providers = Providers(host)
        self.accounts = Accounts(host, self.providers)
        self.budgets = Budgets(host)
        self.collectors: dict[int, anyio.CancelScope] = {}  # paintings being fetched after their job ended
        # By provider and topic: how often each failure has come since the last success.
        self.streaks: dict[tuple[str, str], Counter[tuple[str, str]]] = defaultdict(Counter)
        self.wanting_key: set[str] = set()  # providers whose paid tasks cannot be polled

    def choose(self, wanted: str | None, caller: Caller) -> tuple[Provider, Model]:
        """The provider and model that PROVIDER, PROVIDER/MODEL or nothing stands for."""
        default = self.host.settings(Settings, fresh=True).default_model
        name, _, model = (wanted or default or self._only_vendor(caller)).strip().partition("/")
        provider = self.providers.get(name)
        if not model and default and default.partition("/")[0] == name:
            model = default.partition("/")[2]
        model = model or provider.settings.default_model or provider.transport.default_model
        # The name goes into a URL path for many vendors.
        if not re.fullmatch(r"[^\x00-\x1f?#%\\]{1,300}", model) or {"", ".", ".."} & set(model.split("/")):
            raise BadInput(f"{model[:80]!r} is not a model's name.", "`paintonce models` lists them.")
        return provider, provider.model(model)

    def open_for(self, provider: Provider, caller: Caller) -> None:
        """Before spending: take the caller's key, and refuse if the provider is still not set up."""
        self.accounts.borrow(provider, caller.environ)
        self.accounts.current(provider)

    def quote(self, db: Reader, painting: Painting) -> Quote:
        """What buying it would cost now."""
        provider = self.providers.get(painting.provider)
        quote = provider.quote(
            self.accounts.unopened(provider), painting.spec.order(provider.model(painting.spec.model))
        )
        return ledger.with_overrun(db, provider.name, painting.spec.model, quote)

    def is_set_up(self, provider: Provider, caller: Caller) -> bool:
        try:
            keyed = self.accounts.key(provider, caller.environ) is not None
            moved = self.accounts.base_url(provider, caller.environ) != provider.transport.normalize(
                provider.transport.base_url
            )
        except BadInput:
            return False
        named = provider.name in self.host.settings(Settings).providers
        return keyed or (
            (named or moved) and (not provider.transport.needs_key or bool(provider.settings.free))
        )

    def pause(self, tx: Transaction, provider: str, batch: str, problem: Problem) -> None:
        token = self.accounts.signature(provider) if problem.code in _SETUP else ""
        self.host.jobs.pause(tx, Pause("" if batch else provider, batch, problem, token))

    def mended(self) -> list[Pause]:
        """The pauses whose cause the user has since changed."""
        return [
            p
            for p in self.host.jobs.pauses
            if p.reason.code in _SETUP and p.token != self.accounts.signature(p.queue)
        ]

    def review(self, newcomer: Caller | None) -> None:
        """A provider that is stuck takes a key from any client that has one."""
        stuck = {pause.queue for pause in self.host.jobs.pauses if pause.reason.code in ("NO_KEY", "BAD_KEY")}
        if newcomer:
            for provider in self.providers.working(stuck | self.wanting_key):
                self.accounts.borrow(provider, newcomer.environ)
        if mended := self.mended():
            self.host.db.write(partial(self.host.jobs.resume, pauses=mended), patient=True)

    async def save(self, painting: Painting, purchase: Purchase, files: Iterable[StoredFile] = ()) -> None:
        """Record a purchase's progress. What was paid for must not be lost, so this waits out a full disk."""

        def record(tx: Transaction) -> None:
            if ledger.update(tx, purchase):
                for file in files:
                    role = "reply" if file.name == purchase.reply else "result"
                    self.host.files.refer(tx, file, SOURCE, job_id(painting.number), role)
                self.host.jobs.announce(tx, painting.job)
                if purchase.billed == "no" or ledger.units(purchase.reserved) < ledger.units(
                    purchase.quote.worst
                ):
                    self.budgets.reconsider(tx)

        await self.host.db.write(record, patient=True)

    def _only_vendor(self, caller: Caller) -> str:
        configured = self.host.settings(Settings).providers
        # One that is in the config but lacks its key must say so, and not give way to the sketch.
        ready = {provider.name for provider in self.providers.working() if self.is_set_up(provider, caller)}
        names = sorted((ready or {*configured}) - {_FALLBACK})
        if len(names) > 1:
            raise BadInput(
                f"Several providers are set up: {', '.join(names)}.",
                f"Choose one with -m, or set default_model in {self.host.paths.config}.",
            )
        return names[0] if names else _FALLBACK

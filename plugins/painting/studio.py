"""The parts that all of the painting plugin shares."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

import anyio

from paintonce.plugins import BadInput, Caller, Host, NotFound, Pause, Problem, Reader, Transaction
from paintonce.plugins.painting import ledger
from paintonce.plugins.painting.budgets import Budgets
from paintonce.plugins.painting.records import Painting
from paintonce.plugins.painting.settings import Settings
from paintonce.plugins.painting.streaks import Streaks
from paintonce.plugins.painting.vendors.accounts import Accounts
from paintonce.plugins.painting.vendors.keys import Variables, url_of
from paintonce.plugins.painting.vendors.providers import Provider, Providers
from paintonce.plugins.transport import Model, Quote, Transport

# Pauses that a new key or config lifts by itself.
_SETUP = {"NO_KEY", "BAD_KEY", "NO_CREDIT", "BAD_CONFIG", "UNKNOWN_PROVIDER", "PLUGIN_BROKEN"}
_FALLBACK = "sketch"


class Studio:
    def __init__(self, host: Host) -> None:
        self.host = host
        self.providers = Providers(host)
        self.accounts = Accounts(host, self.providers)
        self.budgets = Budgets(host)
        self.streaks = Streaks()
        self.wanting_key: set[str] = set()  # providers whose paid tasks cannot be polled
        self._collectors: dict[int, anyio.CancelScope] = {}  # by painting

    def choose(self, wanted: str | None, caller: Caller) -> tuple[Provider, Model]:
        """The provider and model that PROVIDER, PROVIDER/MODEL or nothing stands for."""
        default = self.host.settings(Settings, fresh=True).default_model
        named = wanted if wanted is not None else default or self._only_vendor(caller)
        name, _, model = named.strip().partition("/")
        try:
            provider = self.providers.get(name)
        except NotFound as error:
            raise NotFound(error.message, self._after_unknown(wanted, error), code=error.code) from None
        if not model and default and default.partition("/")[0] == name:
            model = default.partition("/")[2]
        model = model or provider.settings.default_model or provider.transport.default_model
        # The name goes into a URL path for many vendors.
        if not re.fullmatch(r"[^\x00-\x1f?#%\\]{1,300}", model) or {"", ".", ".."} & set(model.split("/")):
            raise BadInput(f"{model[:80]!r} is not a model's name.", "`paintonce models` lists them.")
        return provider, provider.model(model)

    def open_for(self, provider: Provider, caller: Caller) -> str:
        """Before spending: refuse if the caller has no account there, or keep its variables and give their mark."""
        variables = self.accounts.brought(provider, caller)
        self.accounts.current(provider, variables)
        self.accounts.lend(provider, variables)
        return variables.mark

    def checker(self, provider: Provider, caller: Caller) -> Transport:
        return self.accounts.unopened(provider, self.accounts.brought(provider, caller))

    def quote(self, db: Reader, painting: Painting) -> Quote:
        """What buying it would cost now."""
        provider = self.providers.get(painting.provider)
        transport = self.accounts.unopened(provider, self.accounts.lent(provider, painting.mark))
        quote = provider.quote(transport, painting.spec.order(provider.model(painting.spec.model)))
        return ledger.with_overrun(db, provider.name, painting.spec.model, quote)

    def is_set_up(self, provider: Provider, caller: Caller) -> bool:
        variables = self.accounts.brought(provider, caller)
        with suppress(BadInput):
            if self.accounts.keys.find(provider, variables):
                return True
        named = provider.name in self.host.settings(Settings).providers
        return bool(named or variables.url) and not provider.needs_key

    def pause(self, tx: Transaction, painting: Painting, batch: str, problem: Problem) -> None:
        name, mark = painting.provider, painting.mark
        token = f"{mark}\n{self.accounts.signature(name, mark)}" if problem.code in _SETUP else ""
        self.host.jobs.pause(tx, Pause("" if batch else name, batch, problem, token))

    def mended(self) -> list[Pause]:
        """The pauses whose cause the user has since changed."""
        return [
            pause for pause, mark, was in self._stuck() if was != self.accounts.signature(pause.queue, mark)
        ]

    def review(self, newcomer: Caller | None) -> None:
        """A key that is missing or rejected gives way to any client's key for the same host."""
        if newcomer:
            self._borrow_keys(newcomer)
        if mended := self.mended():
            self.host.db.write(partial(self.host.jobs.resume, pauses=mended), patient=True)

    @contextmanager
    def collector(self, painting: int) -> Iterator[None]:
        """Wraps the fetching of a painting after its job has ended, so that `stop_collector` can end it."""
        # An earlier job's collector is still at it if this job was cancelled before it could run.
        self.stop_collector(painting)
        with anyio.CancelScope() as scope:
            self._collectors[painting] = scope
            try:
                yield
            finally:
                if self._collectors.get(painting) is scope:
                    del self._collectors[painting]

    def stop_collector(self, painting: int) -> None:
        if scope := self._collectors.get(painting):
            scope.cancel()

    def _borrow_keys(self, newcomer: Caller) -> None:
        for pause, mark, _ in self._stuck():
            if pause.reason.code == "NO_CREDIT":
                continue
            for provider in self.providers.working([pause.queue]):
                theirs = Variables.read(provider, newcomer.environ)
                if theirs.keys and theirs.url == url_of(mark):
                    self.accounts.lend(provider, theirs, in_place_of=mark)
        for provider in self.providers.working(self.wanting_key):
            self.accounts.lend(provider, self.accounts.brought(provider, newcomer))

    def _stuck(self) -> Iterator[tuple[Pause, str, str]]:
        """The pauses for a faulty set-up, each with the mark that met it and that mark's signature then."""
        for pause in self.host.jobs.pauses:
            if pause.reason.code in _SETUP:
                mark, _, signature = pause.token.partition("\n")
                yield pause, mark, signature

    def _only_vendor(self, caller: Caller) -> str:
        configured = self.host.settings(Settings).providers
        # One that is in the config but lacks its key must say so, and not give way to the sketch.
        ready = {provider.name for provider in self.providers.working() if self.is_set_up(provider, caller)}
        names = sorted((ready or {*configured}) - {_FALLBACK})
        if len(names) > 1:
            raise BadInput(
                f"Several providers {'are set up' if ready else 'are in the config'}: {', '.join(names)}.",
                f"Choose one with -m, or set default_model in {self.host.paths.config}.",
            )
        return names[0] if names else _FALLBACK

    def _after_unknown(self, wanted: str | None, error: NotFound) -> str:
        if wanted is None:
            return f"Correct default_model in {self.host.paths.config}. {error.next_step}"
        offering = [p.name for p in self.providers.working() if p.lists(wanted)]
        if offering:
            return f"That is a model. Name its provider too: {' or '.join(f'{name}/{wanted}' for name in offering)}."
        return f"{error.next_step} Write -m PROVIDER or -m PROVIDER/MODEL."

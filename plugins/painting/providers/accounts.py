"""Which account buys a painting, and which one holds an earlier purchase.

Clients bring keys, base URLs and proxies in their variables. The daemon holds each such set in memory, and a
painting is bought with the set that it came with.
"""

import os
from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple

from msgspec import Struct

from paintonce.plugins import BadInput, Caller, Host, Reader
from paintonce.plugins.painting.money import overruns
from paintonce.plugins.painting.providers import lent_keys
from paintonce.plugins.painting.providers.endpoint import Account, fingerprint
from paintonce.plugins.painting.providers.keys import Keys, Variables, is_key, url_of
from paintonce.plugins.painting.providers.network import Network
from paintonce.plugins.painting.providers.providers import Provider, Providers, Traffic
from paintonce.plugins.painting.providers.proxies import Proxies
from paintonce.plugins.painting.providers.settings import ProviderSettings, Settings
from paintonce.plugins.painting.requests.paintings import Painting
from paintonce.plugins.transport import Order, Quote, Transport


class Origin(Struct, frozen=True):
    """Where a purchase was made."""

    transport: str
    base_url: str
    key_fingerprint: str


class Vendor(NamedTuple):
    """All that it takes to speak to the vendor about one painting."""

    painting: Painting
    provider: Provider
    account: Account
    traffic: Traffic
    order: Order

    @property
    def name(self) -> str:
        return self.painting.provider

    @property
    def origin(self) -> Origin:
        return Origin(self.provider.transport_name, self.account.base_url, self.account.fingerprint)


class Accounts:
    def __init__(self, host: Host, providers: Providers) -> None:
        self.network = Network(spool_folder=host.paths.data)
        self.keys = Keys(host)
        self.wanting_key: set[str] = set()  # providers whose paid tasks cannot be polled
        self._host = host
        self.providers = providers
        self._environ = dict(os.environ)
        self._lent: dict[str, dict[str, Variables]] = defaultdict(dict)  # by provider, then by id
        self._cache: dict[str, tuple[object, Account]] = {}

    def open(self, painting: Painting, token: str) -> Vendor:
        """For buying it now. Raises `BadInput` if the provider is not set up."""
        provider = self.providers.get(painting.provider)
        account = self.current(provider, self.lent(provider, painting.credentials_id))
        return self._vendor(painting, provider, account, token)

    def reopen(self, painting: Painting, origin: Origin, token: str) -> Vendor:
        """For an earlier purchase, whatever has changed since. Raises `BadInput`."""
        named = [
            p for p in self.providers.working([painting.provider]) if p.transport_name == origin.transport
        ]
        provider = named[0] if named else self.providers.get(origin.transport)
        self.wanting_key.add(painting.provider)
        account = self._holding(painting.provider, painting.credentials_id, origin)
        self.wanting_key.discard(painting.provider)
        return self._vendor(painting, provider, account, token)

    def authorize(self, provider: Provider, caller: Caller) -> str:
        """Before spending: refuse if the caller has no account there, or keep its variables and give their id."""
        variables = self.brought(provider, caller)
        self.current(provider, variables)
        self.lend(provider, variables)
        return variables.credentials_id

    def is_set_up(self, provider: Provider, caller: Caller) -> bool:
        variables = self.brought(provider, caller)
        with suppress(BadInput):
            if self.keys.find(provider, variables):
                return True
        named = provider.name in self._host.settings(Settings).providers
        return bool(named or variables.url) and not provider.needs_key

    def checker(self, provider: Provider, caller: Caller) -> Transport:
        return self._keyless(provider, self.brought(provider, caller))

    def quote(self, db: Reader, painting: Painting) -> Quote:
        """What buying it would cost now."""
        provider = self.providers.get(painting.provider)
        transport = self._keyless(provider, self.lent(provider, painting.credentials_id))
        model = provider.model(painting.spec.model)
        return overruns.applied(
            db, provider.name, model, provider.quote(transport, painting.spec.order(model))
        )

    def brought(self, provider: Provider, caller: Caller) -> Variables:
        """The caller's variables, with the daemon's own in the place of those that it has none of."""
        theirs = Variables.read(provider, caller.environ)
        if theirs.url or theirs.keys:
            return theirs
        own = Variables.read(provider, self._environ)
        return own._replace(proxies=theirs.proxies or own.proxies)

    def lend(self, provider: Provider, variables: Variables, *, in_place_of: str | None = None) -> None:
        credentials_id = variables.credentials_id if in_place_of is None else in_place_of
        self._lent[provider.name][credentials_id] = variables
        lent_keys.keep(self._host, provider, credentials_id, variables)

    def lent(self, provider: Provider, credentials_id: str) -> Variables:
        """The set with that id. If a restart took it, the newest that names the same host stands in."""
        lent = self._lent[provider.name]
        if credentials_id in lent:
            return lent[credentials_id]
        own, url = Variables.read(provider, self._environ), url_of(credentials_id)
        if own.credentials_id == credentials_id:
            return own
        alike = [each for each in (own, *lent.values()) if each.url == url and each.keys]
        return alike[-1] if alike else Variables(url, {}, own.proxies)

    def current(self, provider: Provider, variables: Variables) -> Account:
        """Raises `BadInput` if the provider is not set up."""
        key = self.keys.find(provider, variables)
        if not key and provider.needs_key:
            raise BadInput(
                f"{provider.name} has no key.", self.keys.advice(provider, variables), code="NO_KEY"
            )
        if key and not is_key(key.value):
            said = f"The key in {key.source} holds spaces or characters that no key has."
            raise BadInput(said, self.keys.advice(provider, variables), code="BAD_KEY")
        signature = provider, variables, key, self._host.settings(Settings).proxy
        if provider.name not in self._cache or self._cache[provider.name][0] != signature:
            base_url, secret = variables.base_url(provider), key.value if key else None
            account = self._open(provider.transport, provider.settings, variables, base_url, secret)
            self._cache[provider.name] = signature, account
        return self._cache[provider.name][1]

    def _keyless(self, provider: Provider, variables: Variables) -> Transport:
        """A transport for checking and pricing, which need no key and no proxy."""
        base_url = variables.base_url(provider)
        account = Account(self.network, provider.transport, base_url, None, provider.settings, Proxies())
        return account.transport

    def _holding(self, name: str, credentials_id: str, origin: Origin) -> Account:
        """The account of an earlier purchase: its host, and only a key that belongs there."""
        transport = self.providers.transport(origin.transport)
        settings, variables, same_host = ProviderSettings(), Variables(""), None
        with suppress(BadInput):
            provider = self.providers.get(name)
            settings = ProviderSettings(proxy=provider.settings.proxy)
            variables = self.lent(provider, credentials_id)
            if provider.transport is transport and variables.base_url(provider) == origin.base_url:
                settings, same_host = provider.settings, provider
                if (account := self.current(provider, variables)).fingerprint == origin.key_fingerprint:
                    return account
        for key in self._every_key(name):
            if key and fingerprint(key) == origin.key_fingerprint:
                return self._open(transport, settings, variables, origin.base_url, key)
        if same_host:
            return self.current(same_host, variables)
        if not origin.key_fingerprint:
            return self._open(transport, settings, variables, origin.base_url, None)
        raise BadInput(
            f"It was bought at {origin.base_url}, and {name} no longer has that host or that key.",
            "Put the earlier base_url or key back.",
            code="ACCOUNT_CHANGED",
        )

    def signature(self, name: str, credentials_id: str) -> str:
        """Changes when the user has changed the host or key that the id stands for."""
        try:
            provider = self.providers.get(name)
            account = self.current(provider, self.lent(provider, credentials_id))
        except BadInput as error:
            return error.code
        return f"{account.base_url} {account.fingerprint}"

    def proxies(self, settings: ProviderSettings, variables: Variables) -> Proxies:
        shared = self._host.settings(Settings).proxy
        return Proxies.choose(shared if settings.proxy is None else settings.proxy, variables.proxies)

    def _vendor(self, painting: Painting, provider: Provider, account: Account, token: str) -> Vendor:
        order = painting.spec.order(provider.model(painting.spec.model), token)
        return Vendor(painting, provider, account, self.providers.traffic[painting.provider], order)

    def _open(
        self,
        transport: type[Transport],
        settings: ProviderSettings,
        variables: Variables,
        base_url: str,
        key: str | None,
    ) -> Account:
        return Account(self.network, transport, base_url, key, settings, self.proxies(settings, variables))

    def _every_key(self, name: str) -> list[str]:
        """Also those of other providers, in case this one has been renamed."""
        keys = []
        for provider in self.providers.working({name, *self._host.settings(Settings).providers}):
            sets = Variables.read(provider, self._environ), *self._lent[provider.name].values()
            keys += [*self.keys.stored(provider), *(key for each in sets for key in each.keys.values())]
        return keys

"""Which account buys a painting, and which one holds an earlier purchase.

Clients bring keys, base URLs and proxies in their variables. The daemon holds each such set in memory, and a
painting is bought with the set that it came with.
"""

import os
from collections import defaultdict
from contextlib import suppress

from paintonce.plugins import BadInput, Caller, Host
from paintonce.plugins.painting.records import Origin
from paintonce.plugins.painting.settings import ProviderSettings, Settings
from paintonce.plugins.painting.vendors.endpoint import Account, fingerprint
from paintonce.plugins.painting.vendors.keys import Keys, Variables, is_key, url_of
from paintonce.plugins.painting.vendors.network import Network
from paintonce.plugins.painting.vendors.providers import Provider, Providers
from paintonce.plugins.painting.vendors.proxies import Proxies
from paintonce.plugins.transport import Transport


class Accounts:
    def __init__(self, host: Host, providers: Providers) -> None:
        self.network = Network()
        self.keys = Keys(host)
        self._host = host
        self._providers = providers
        self._environ = dict(os.environ)
        self._lent: dict[str, dict[str, Variables]] = defaultdict(dict)  # by provider, then by mark
        self._cache: dict[str, tuple[object, Account]] = {}

    def brought(self, provider: Provider, caller: Caller) -> Variables:
        """The caller's variables, with the daemon's own in the place of those that it has none of."""
        theirs = Variables.read(provider, caller.environ)
        if theirs.url or theirs.keys:
            return theirs
        own = Variables.read(provider, self._environ)
        return own._replace(proxies=theirs.proxies or own.proxies)

    def lend(self, provider: Provider, variables: Variables, *, in_place_of: str | None = None) -> None:
        self._lent[provider.name][variables.mark if in_place_of is None else in_place_of] = variables

    def lent(self, provider: Provider, mark: str) -> Variables:
        """The set with that mark. If a restart took it, the newest that names the same host stands in."""
        lent = self._lent[provider.name]
        if mark in lent:
            return lent[mark]
        own, url = Variables.read(provider, self._environ), url_of(mark)
        if own.mark == mark:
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

    def unopened(self, provider: Provider, variables: Variables) -> Transport:
        """A transport for checking and pricing, which need no key and no proxy."""
        base_url, options = variables.base_url(provider), provider.settings.options
        return Account(self.network, provider.transport, base_url, None, options=options).transport

    def holding(self, name: str, mark: str, origin: Origin) -> Account:
        """The account of an earlier purchase: its host, and only a key that belongs there."""
        transport = self._providers.transport(origin.transport)
        settings, variables, same_host = ProviderSettings(), Variables(""), None
        with suppress(BadInput):
            provider = self._providers.get(name)
            settings, variables = ProviderSettings(proxy=provider.settings.proxy), self.lent(provider, mark)
            if provider.transport is transport and variables.base_url(provider) == origin.base_url:
                settings, same_host = provider.settings, provider
                if (account := self.current(provider, variables)).fingerprint == origin.key:
                    return account
        for key in self._every_key(name):
            if key and fingerprint(key) == origin.key:
                return self._open(transport, settings, variables, origin.base_url, key)
        if same_host:
            return self.current(same_host, variables)
        if not origin.key:
            return self._open(transport, settings, variables, origin.base_url, None)
        raise BadInput(
            f"It was bought at {origin.base_url}, and {name} no longer has that host or that key.",
            "Put the earlier base_url or key back.",
            code="ACCOUNT_CHANGED",
        )

    def signature(self, name: str, mark: str) -> str:
        """Changes when the user has changed the host or key that the mark stands for."""
        try:
            provider = self._providers.get(name)
            account = self.current(provider, self.lent(provider, mark))
        except BadInput as error:
            return error.code
        return f"{account.base_url} {account.fingerprint}"

    def proxies(self, settings: ProviderSettings, variables: Variables) -> Proxies:
        shared = self._host.settings(Settings).proxy
        return Proxies.choose(shared if settings.proxy is None else settings.proxy, variables.proxies)

    def _open(
        self,
        transport: type[Transport],
        settings: ProviderSettings,
        variables: Variables,
        base_url: str,
        key: str | None,
    ) -> Account:
        return Account(
            self.network,
            transport,
            base_url,
            key,
            options=settings.options,
            headers=settings.headers,
            proxies=self.proxies(settings, variables),
            allow_private=settings.allow_private_results,
            timeout=settings.timeout,
        )

    def _every_key(self, name: str) -> list[str]:
        """Also those of other providers, in case this one has been renamed."""
        keys = []
        for provider in self._providers.working({name, *self._host.settings(Settings).providers}):
            sets = Variables.read(provider, self._environ), *self._lent[provider.name].values()
            keys += [*self.keys.stored(provider), *(key for each in sets for key in each.keys.values())]
        return keys

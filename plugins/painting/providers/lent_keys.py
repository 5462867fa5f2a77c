"""The variables that commands have lent. They are in memory only, where they outlive a crash of the daemon."""

import os
from collections import defaultdict
from collections.abc import Iterator

from paintonce.plugins import Host
from paintonce.plugins.painting.providers.credentials import Credentials, digest
from paintonce.plugins.painting.providers.keys import Variables
from paintonce.plugins.painting.providers.providers import Provider, Providers

_OWNER = "painting"


class LentKeys:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._environ = dict(os.environ)
        # By provider, then as `Credentials` name them.
        self._keys: dict[str, dict[tuple[str, str], Variables]] = defaultdict(dict)
        self._networks: dict[str, dict[str, Variables]] = defaultdict(dict)

    def own(self, provider: Provider) -> Variables:
        """The daemon's, which it has from its service or from the command that started it."""
        return Variables.read(provider, self._environ)

    def lend(self, provider: Provider, variables: Variables, *, renew: bool = True) -> None:
        """Without `renew`, a proxy password that is known already stays: an old shell must not spoil it."""
        networks, network = self._networks[provider.name], variables.network_digest
        if not renew and network in networks:
            variables = variables._replace(proxies=networks[network].proxies)
        networks[network] = variables
        for key in _key_digests(variables):
            self._keys[provider.name][key, variables.url] = variables
        url = {variables.url_source: variables.url} if variables.url else {}
        label = _OWNER, provider.name, digest(*variables.keys.values()), network, variables.url
        self._host.keep_variables(
            label, {**url, **variables.keys, **variables.proxies, **variables.authorities}
        )

    def restore(self, providers: Providers) -> None:
        for label, environ in list(self._host.kept_variables.items()):
            if label[0] == _OWNER:
                for provider in providers.working([label[1]]):
                    self.lend(provider, Variables.read(provider, environ))

    def with_key(self, provider: Provider, wanted: Credentials) -> Variables | None:
        """A set that has that very key, for that host."""
        if found := self._keys[provider.name].get((wanted.key, wanted.url)):
            return found
        # 0.1.0 read fewer of the variables that choose a region, so its work may name no URL where a command does.
        any_url = wanted.old and not wanted.url
        sets = self.every(provider) if any_url else [self.own(provider)]
        fitting = (each for each in sets if any_url or each.url == wanted.url)
        return next((each for each in fitting if wanted.key in _key_digests(each)), None)

    def networks(self, provider: Provider, wanted: Credentials) -> Iterator[Variables]:
        """The set whose proxies and certificates are the wanted ones, and then the others."""
        networks = self._networks[provider.name]
        if wanted.network in networks:
            yield networks[wanted.network]
        sets = self.own(provider), *networks.values()
        yield from sorted(sets, key=lambda each: each.network_digest != wanted.network)

    def every(self, provider: Provider) -> list[Variables]:
        """Those with keys, the newest first."""
        return [*reversed(self._keys[provider.name].values()), self.own(provider)]


def _key_digests(variables: Variables) -> set[str]:
    # 0.1.0 made one digest of all the keys in a set.
    keys = [key for key in variables.keys.values() if key]
    return {digest(*keys), *map(digest, keys)} - {""}

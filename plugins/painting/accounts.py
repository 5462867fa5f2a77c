"""Which host and key a provider has now, and which ones an earlier purchase was made with."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from yarl import URL

from paintonce.plugins import BadInput, Host
from paintonce.plugins.painting import proxies
from paintonce.plugins.painting.account import Account, fingerprint, is_vendor_host
from paintonce.plugins.painting.network import Network
from paintonce.plugins.painting.providers import Provider, Providers
from paintonce.plugins.painting.records import Origin
from paintonce.plugins.painting.settings import ProviderSettings, Settings, url_complaint
from paintonce.plugins.transport import Transport

Environ = Mapping[str, str]


class Key(NamedTuple):
    value: str
    source: str


class Accounts:
    def __init__(self, host: Host, providers: Providers) -> None:
        self.network = Network()
        self._host = host
        self._providers = providers
        self._keys = str(host.paths.keys)
        self._environ: Environ = dict(os.environ)
        self._proxy_variables = self._environ
        # Variables that clients brought, by provider. They stay in memory only.
        self._lent: dict[str, Environ] = {}
        self._cache: dict[str, tuple[object, Account]] = {}

    def borrow(self, provider: Provider, environ: Environ) -> None:
        """Use a client's variables from now on. They go as a set, so a key never meets another's URL."""
        self._lent[provider.name] = self.variables(provider, environ)
        if any(environ.get(name) for name in proxies.VARIABLES):
            self._proxy_variables = {name: environ.get(name, "") for name in proxies.VARIABLES}

    def variables(self, provider: Provider, environ: Environ) -> Environ:
        """The variables that would count if that client spent now."""
        transport = provider.transport
        usual = (
            (*transport.key_env, transport.base_url_env) if provider.name == provider.transport_name else ()
        )
        offered = {
            name: environ[name]
            for name in (provider.settings.api_key_env, *usual)
            if name and environ.get(name)
        }
        return offered or self._lent.get(provider.name, self._environ)

    def base_url(self, provider: Provider, environ: Environ | None = None) -> str:
        transport = provider.transport
        url = provider.settings.base_url or self._url_variable(
            provider, self.variables(provider, environ or {})
        )
        return transport.normalize(url or transport.base_url)

    def key(self, provider: Provider, environ: Environ | None = None) -> Key | None:
        return next(self._every_key(provider, self.variables(provider, environ or {})), None)

    def current(self, provider: Provider) -> Account:
        """Raises `BadInput` if the provider is not set up."""
        key = self.key(provider)
        if not key and provider.transport.needs_key and not provider.settings.free:
            raise BadInput(f"{provider.name} has no key.", self.advice(provider), code="NO_KEY")
        if key and not _is_key(key.value):
            raise BadInput(
                f"The key in {key.source} holds spaces or characters that no key has.",
                self.advice(provider),
                code="BAD_KEY",
            )
        base_url, settings = self.base_url(provider), self._host.settings(Settings)
        signature = provider, base_url, key, settings.proxy, self._proxy_variables
        if provider.name not in self._cache or self._cache[provider.name][0] != signature:
            account = self._open(provider.transport, provider.settings, base_url, key and key.value)
            self._cache[provider.name] = signature, account
        return self._cache[provider.name][1]

    def unopened(self, provider: Provider) -> Transport:
        """A transport for checking and pricing, which need no key."""
        return self._open(provider.transport, provider.settings, self.base_url(provider), None).transport

    def of(self, name: str, origin: Origin) -> Account:
        """The account that holds an earlier purchase: its host, and only a key that belongs there."""
        with suppress(BadInput):
            provider = self._providers.get(name)
            account = self.current(provider)
            if Origin(provider.transport_name, account.base_url, account.fingerprint) == origin:
                return account
        known = self._providers.working(dict.fromkeys([name, *self._host.settings(Settings).providers]))
        transport = self._providers.transport(origin.transport)
        own = known[0] if known and known[0].name == name else None
        unmoved = own and own.transport is transport and self.base_url(own) == origin.base_url
        keys = [
            key.value
            for provider in known
            for variables in (self.variables(provider, {}), self._environ)
            for key in self._every_key(provider, variables, anywhere=True)
            if fingerprint(key.value) == origin.key
        ]
        if own and unmoved:
            return (
                self._open(transport, own.settings, origin.base_url, keys[0]) if keys else self.current(own)
            )
        if keys or not origin.key:
            proxy = own.settings.proxy if own else None
            return self._open(
                transport, ProviderSettings(proxy=proxy), origin.base_url, keys[0] if keys else None
            )
        raise BadInput(
            f"It was bought at {origin.base_url}, and {name} no longer has that host or that key.",
            "Put the earlier base_url or key back.",
            code="ACCOUNT_CHANGED",
        )

    def signature(self, name: str) -> str:
        """Changes when the user has changed the provider's host or key."""
        try:
            account = self.current(self._providers.get(name))
        except BadInput as error:
            return error.code
        return f"{account.base_url} {account.fingerprint}"

    def advice(self, provider: Provider) -> str:
        variable = provider.settings.api_key_env
        usual = provider.transport.key_env[:1] if provider.name == provider.transport_name else ()
        if (
            not variable
            and usual
            and not self._usual_variable_applies(provider, self.variables(provider, {}))
        ):
            return (
                f"{usual[0]} is sent only to the vendor's own host. For this one, run "
                f"`paintonce keys set {provider.name}` or set api_key_env in the config."
            )
        variable = variable or next(iter(usual), None)
        return f"Run `paintonce keys set {provider.name}`" + (f", or set {variable}." if variable else ".")

    async def store_key(self, provider: Provider, key: str | None) -> None:
        path = Path(self._keys, provider.name)
        if key is not None and not _is_key(key.strip()):
            raise BadInput(
                "That is not a key: it is empty, or holds spaces or unusual characters.",
                "Paste the key alone.",
            )
        try:
            if key is None:
                path.unlink(missing_ok=True)
            else:
                path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                await self._host.files.write(str(path), key.strip().encode(), replace=True, mode=0o600)
        except OSError as error:
            raise BadInput(
                f"Cannot write {path}: {error.strerror}.", "Correct that, or use the key's variable."
            ) from None

    def proxies(self, settings: ProviderSettings) -> proxies.Proxies:
        shared = self._host.settings(Settings).proxy
        return proxies.Proxies.choose(
            shared if settings.proxy is None else settings.proxy, self._proxy_variables
        )

    def _open(
        self, transport: type[Transport], settings: ProviderSettings, base_url: str, key: str | None
    ) -> Account:
        return Account(
            self.network,
            transport,
            base_url,
            key,
            options=settings.options,
            headers=settings.headers,
            proxies=self.proxies(settings),
            allow_private=settings.allow_private_results,
            timeout=settings.timeout,
        )

    def _every_key(self, provider: Provider, variables: Environ, *, anywhere: bool = False) -> Iterator[Key]:
        credentials = self._environ.get("CREDENTIALS_DIRECTORY")
        for folder, source in ((self._keys, "`keys set`"), (credentials, "a systemd credential")):
            if folder and (value := _read_key(f"{folder}/{provider.name}")):
                yield Key(value, source)
        names = [provider.settings.api_key_env] if provider.settings.api_key_env else []
        if anywhere or (not names and self._usual_variable_applies(provider, variables)):
            names += provider.transport.key_env
        for name in names:
            if value := variables.get(name, "").strip():
                yield Key(value, name)

    def _usual_variable_applies(self, provider: Provider, variables: Environ) -> bool:
        transport, configured = provider.transport, provider.settings.base_url
        if provider.name != provider.transport_name or not configured:
            return provider.name == provider.transport_name
        # With a base-URL variable set, the key in the environment is that host's, not the vendor's.
        if paired := self._url_variable(provider, variables):
            return URL(paired).origin() == URL(configured).origin()
        return is_vendor_host(transport, URL(configured))

    def _url_variable(self, provider: Provider, variables: Environ) -> str | None:
        name = provider.transport.base_url_env if provider.name == provider.transport_name else None
        url = variables.get(name, "").strip() if name else None
        if url and (complaint := url_complaint(url)):
            raise BadInput(f"{name} {complaint}.", "Correct or unset it.", code="BAD_CONFIG")
        return url


def _read_key(path: str) -> str:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read(10_000).decode("utf-8-sig", "replace").strip()
    except OSError:
        return ""


def _is_key(text: str) -> bool:
    return bool(re.fullmatch(r"[!-~]{1,8000}", text))

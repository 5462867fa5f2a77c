"""Which account buys a painting, and which one holds an earlier purchase.

Commands bring keys, base URLs, proxies and certificates in their variables. A painting is bought with those that it
came with, and waits if a restart has taken them.
"""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from msgspec import Struct
from yarl import URL

from paintonce.ipc.jobs import UNFINISHED
from paintonce.plugins import BadInput, Caller, Host, Problem, Reader, Selection
from paintonce.plugins.painting.money import overruns
from paintonce.plugins.painting.providers.credentials import Credentials, digest
from paintonce.plugins.painting.providers.defaults import Defaults
from paintonce.plugins.painting.providers.endpoint import Account, fingerprint
from paintonce.plugins.painting.providers.key_record import KeyRecord
from paintonce.plugins.painting.providers.keys import Key, Keys, Variables, account_variables, is_key
from paintonce.plugins.painting.providers.lent_keys import LentKeys
from paintonce.plugins.painting.providers.network import Network
from paintonce.plugins.painting.providers.providers import Provider, Providers, Traffic
from paintonce.plugins.painting.providers.proxies import Proxies, without_password
from paintonce.plugins.painting.providers.settings import STRAY, BadVariable, ProviderSettings, Settings
from paintonce.plugins.painting.providers.trust import Trust
from paintonce.plugins.painting.requests.paintings import JOB_TYPE, Painting
from paintonce.plugins.painting.requests.seeds import seeded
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
    key_source: str = ""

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
        self.defaults = Defaults()
        self._host = host
        self.providers = providers
        self.latest: dict[str, Credentials] = {}  # by provider, those that were last authorized
        self._lent = LentKeys(host)
        self._record = KeyRecord()
        # Providers with work, whose variables may be lost or whose key revoked.
        self._wanting: set[str] = set()
        self._cache: dict[str, tuple[object, Account]] = {}

    def start(self) -> None:
        self._lent.restore(self.providers)
        self.defaults.load(self._host.db)
        db, jobs = self._host.db, self._host.jobs
        unfinished = jobs.select(db, Selection(type=JOB_TYPE, states=UNFINISHED))
        self._wanting.update(group.queue for group in jobs.groups(db, unfinished))

    def welcome(self, newcomer: Caller) -> None:
        """Keep a new client's variables, in case they are the very ones that some work waits for."""
        for provider in self.providers.working(self._wanting):
            self._lent.lend(provider, self.read(provider, newcomer), renew=False)

    def open(self, painting: Painting, token: str) -> Vendor:
        """For buying it now. Raises `BadInput` if the provider is not set up."""
        provider = self.providers.get(painting.provider)
        key, account = self._buying(provider, Credentials.parse(painting.credentials_id))
        return self._vendor(painting, provider, account, token, key.source if key else "")

    def reopen(self, painting: Painting, origin: Origin, token: str) -> Vendor:
        """For an earlier purchase, whatever has changed since. Raises `BadInput`."""
        named = [
            p for p in self.providers.working([painting.provider]) if p.transport_name == origin.transport
        ]
        provider = named[0] if named else self.providers.get(origin.transport)
        self._wanting.add(painting.provider)
        painting = Painting.load(self._host.db, painting.number) or painting  # `recover` may bring variables
        wanted = Credentials.parse(painting.credentials_id)
        account = self._holding(painting.provider, wanted, origin)
        if named and account.fingerprint in self._record.rejected:
            account = self._next_to_try(provider, self._route(provider, wanted), account)
        return self._vendor(painting, provider, account, token)

    def authorize(self, provider: Provider, caller: Caller) -> str:
        """Before spending: refuse if the caller has no account there, or keep its variables and give their id."""
        variables = self.brought(provider, caller)
        key = self.check(provider, caller, variables)
        self._lent.lend(provider, variables)
        lent_key = digest(key.value) if key and key.source in variables.keys else ""
        proxy = self._proxy_digest(provider, variables)
        self.latest[provider.name] = Credentials(lent_key, proxy, variables.network_digest, variables.url)
        return self.latest[provider.name].id

    def check(self, provider: Provider, caller: Caller, variables: Variables) -> Key | None:
        """The key that would buy the caller's work. Raises `BadInput` for whatever stands in the way."""
        try:
            key = self.keys.find(provider, variables)
            self._account(provider, variables, key)
            Trust.of(variables.authorities).check()
        except BadVariable as error:
            if error.name in caller.environ:
                raise
            step = "That is the daemon's own variable. Set yours, or run `paintonce daemon stop` to drop it."
            raise BadInput(error.message, step, code=error.code) from None
        return key

    def refusal(self, names: Iterable[str], caller: Caller) -> Problem | None:
        """What `authorize` would refuse for, so that nobody is asked to approve what cannot be bought."""
        try:
            for provider in map(self.providers.get, sorted(set(names))):
                self.check(provider, caller, self.brought(provider, caller))
        except BadInput as error:
            return error.problem
        return None

    def is_set_up(self, provider: Provider, caller: Caller) -> bool:
        variables = self.brought(provider, caller)
        try:
            if self.keys.find(provider, variables):
                return True
        except BadVariable:
            # The fault must be reported, and no other provider may paint in this one's place.
            return bool(any(variables.keys.values()) or self.keys.stored(provider))
        except BadInput:
            return True
        named = provider.name in self._host.settings(Settings).providers
        return bool(named or variables.url) and not provider.needs_key

    def has_lent_proxy(self, provider: Provider, caller: Caller) -> bool:
        with suppress(BadInput):
            return bool(self._proxy_digest(provider, self.brought(provider, caller)))
        return False

    def notes(self, providers: Iterable[Provider], caller: Caller) -> list[str]:
        """What a plan must say about the keys that would buy it, or about what would have it refused."""
        notes = []
        for provider in providers:
            variables = self.brought(provider, caller)
            try:
                self.check(provider, caller, variables)
                notes.append(self.keys.unused_note(provider, variables))
            except BadInput as error:
                notes.append("" if error.code == "NO_KEY" else str(error))
        return [*filter(None, notes)]

    def checker(self, provider: Provider, caller: Caller) -> Transport:
        return self._keyless(provider, self.brought(provider, caller))

    def for_browsing(self, provider: Provider, caller: Caller) -> Account:
        """For free calls about models, which some vendors answer with no key."""
        variables = self.brought(provider, caller)
        if key := self.keys.find(provider, variables):
            return self._account(provider, variables, key)
        return self._open(
            provider.transport, provider.settings, variables, variables.base_url(provider), None
        )

    def quote(self, db: Reader, painting: Painting) -> Quote:
        """What buying it would cost now."""
        provider = self.providers.get(painting.provider)
        transport = self._keyless(provider, Variables(Credentials.parse(painting.credentials_id).url))
        model = provider.model(painting.spec.model)
        order = painting.spec.order(model, price=painting.approved.stated)
        return overruns.applied(db, provider.name, model, provider.quote(transport, order))

    def read(self, provider: Provider, caller: Caller) -> Variables:
        return Variables.read(provider, caller.environ)

    def brought(self, provider: Provider, caller: Caller) -> Variables:
        """The caller's variables, with the daemon's own in the place of those that it has none of."""
        theirs, own = self.read(provider, caller), self._lent.own(provider)
        if not any(name in caller.environ for name in account_variables(provider)):
            theirs = own._replace(proxies=theirs.proxies or own.proxies, authorities=theirs.authorities)
        return theirs._replace(authorities=theirs.authorities or own.authorities)

    def key(self, provider: Provider, wanted: Credentials) -> Key | None:
        """The key that the credentials stand for, if it is at hand. No other stands in for it."""
        lent = self._lent.with_key(provider, wanted) if wanted.key else None
        offered = list(self.keys.from_variables(provider, lent)) if lent else []
        if same := [key for key in offered if digest(key.value) == wanted.key and not wanted.old]:
            return same[0]
        stored = self.keys.from_store(provider, Variables(wanted.url))
        if wanted.old:
            return stored or next(iter(offered), None)
        return stored if stored and wanted.key in ("", digest(stored.value)) else None

    def _buying(self, provider: Provider, wanted: Credentials) -> tuple[Key | None, Account]:
        key = self.key(provider, wanted)
        if not key and (wanted.key or provider.needs_key):
            store = f"`paintonce keys set {provider.name}`"
            if not wanted.key:
                raise BadInput(
                    f"{provider.name} has no key: the stored one is gone.", f"Run {store}.", code="NO_KEY"
                )
            raise BadInput(
                f"{provider.name} has no key for this work: it came in a variable, which the daemon no longer has.",
                f"Run any command with that same key set, or give it a key with {store}.",
                code="NO_KEY",
            )
        return key, self._account(provider, self._route(provider, wanted), key)

    def _route(self, provider: Provider, wanted: Credentials) -> Variables:
        """The URL, proxies and certificates for that work. It never goes round its proxy, or through another."""
        if wanted.old:
            lent = self._lent.with_key(provider, wanted) or self._lent.own(provider)
            return Variables(wanted.url, {}, lent.proxies, lent.authorities)
        if not wanted.network:
            return Variables(wanted.url)
        configured = self._proxy_setting(provider.settings) is not None
        for lent in self._lent.networks(provider, wanted):
            variables = Variables(wanted.url, {}, lent.proxies, lent.authorities)
            with suppress(BadVariable):
                if configured or self._proxy_digest(provider, variables) == wanted.proxy:
                    return variables
        if not wanted.proxy:
            return Variables(wanted.url)
        raise BadInput(
            f"This work reaches {provider.name} through a proxy from a variable, which the daemon no longer has.",
            "Run any command with that same proxy set, or set `proxy` in the config.",
            code="NO_PROXY",
        )

    def _proxy_digest(self, provider: Provider, variables: Variables) -> str:
        if not variables.proxies or self._proxy_setting(provider.settings) is not None:
            return ""
        proxy = self.proxies(provider.settings, variables).for_url(URL(variables.base_url(provider)))
        return digest(without_password(proxy)) if proxy else ""

    def _account(self, provider: Provider, variables: Variables, key: Key | None) -> Account:
        """Raises `BadInput` if the provider is not set up."""
        if not key and provider.needs_key:
            raise BadInput(
                f"{provider.name} has no key.", self.keys.advice(provider, variables), code="NO_KEY"
            )
        if key and not is_key(key.value):
            if key.source in variables.keys:
                raise BadVariable(key.source, STRAY, "BAD_KEY")
            said = f"The key from {key.source} {STRAY}."
            raise BadInput(said, f"Run `paintonce keys set {provider.name}`.", code="BAD_KEY")
        signature = provider, variables._replace(keys={}), key, self._host.settings(Settings).proxy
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

    def _holding(self, name: str, wanted: Credentials, origin: Origin) -> Account:
        """The account of an earlier purchase: its host, and only a key that belongs there."""
        transport = self.providers.transport(origin.transport)
        settings, variables, same_host = ProviderSettings(), Variables(""), None
        for provider in self.providers.working([name]):
            settings = ProviderSettings(proxy=provider.settings.proxy)
            variables = self._route(provider, wanted)
            if provider.transport is transport and variables.base_url(provider) == origin.base_url:
                settings, same_host = provider.settings, provider
                with suppress(BadInput):
                    key = self.key(provider, wanted)
                    if (
                        account := self._account(provider, variables, key)
                    ).fingerprint == origin.key_fingerprint:
                        return account
        for secret in self._every_key(name):
            if is_key(secret) and fingerprint(secret) == origin.key_fingerprint:
                return self._open(transport, settings, variables, origin.base_url, secret)
        if same_host:
            # Collecting is free, so any key for that host may try.
            sets = variables, *(each for each in self._lent.every(same_host) if each.url == variables.url)
            found = filter(None, (self.keys.find(same_host, each) for each in sets))
            return self._account(
                same_host, variables, next((key for key in found if is_key(key.value)), None)
            )
        if not origin.key_fingerprint:
            return self._open(transport, settings, variables, origin.base_url, None)
        raise BadInput(
            f"It was sent to {origin.base_url}, and {name} no longer has that host or that key.",
            "Put the earlier base_url or key back.",
            code="ACCOUNT_CHANGED",
        )

    def _next_to_try(self, provider: Provider, route: Variables, rejected: Account) -> Account:
        """The host's keys take turns, the rejected one too: the vendor may relent, and any other may be a stranger."""
        if route.base_url(provider) != rejected.base_url:
            return rejected
        sets = (each for each in self._lent.every(provider) if each.url == route.url)
        keys = [
            self.keys.from_store(provider, route),
            *(key for each in sets for key in self.keys.from_variables(provider, each)),
        ]
        others = (self._account(provider, route, key) for key in keys if key and is_key(key.value))
        return min([rejected, *others], key=lambda account: self._record.failed_at(account.fingerprint))

    def signature(self, name: str, credentials_id: str) -> str:
        """Changes when the user has changed the host, key or route that the id stands for."""
        try:
            provider, wanted = self.providers.get(name), Credentials.parse(credentials_id)
            _, account = self._buying(provider, wanted)
        except BadInput as error:
            return error.code
        return f"{account.base_url} {account.fingerprint}{self._route(provider, wanted).network_digest}"

    def proxies(self, settings: ProviderSettings, variables: Variables) -> Proxies:
        return Proxies.choose(self._proxy_setting(settings), variables.proxies)

    def _proxy_setting(self, settings: ProviderSettings) -> str | None:
        return self._host.settings(Settings).proxy if settings.proxy is None else settings.proxy

    def _vendor(
        self, painting: Painting, provider: Provider, account: Account, token: str, key_source: str = ""
    ) -> Vendor:
        order = painting.spec.order(provider.model(painting.spec.model), token, painting.approved.stated)
        order = seeded(order, painting.spec, account.transport)
        return Vendor(
            painting, provider, account, self.providers.traffic[painting.provider], order, key_source
        )

    def _open(
        self,
        transport: type[Transport],
        settings: ProviderSettings,
        variables: Variables,
        base_url: str,
        key: str | None,
    ) -> Account:
        proxies, trust = self.proxies(settings, variables), Trust.of(variables.authorities)
        return Account(self.network, transport, base_url, key, settings, proxies, trust, self._record)

    def _every_key(self, name: str) -> list[str]:
        """Also those of other providers, in case this one has been renamed."""
        keys = []
        for provider in self.providers.working({name, *self._host.settings(Settings).providers}):
            sets = self._lent.every(provider)
            keys += [*self.keys.stored(provider), *(key for each in sets for key in each.keys.values())]
        return keys

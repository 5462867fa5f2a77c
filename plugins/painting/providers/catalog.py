"""The calls about models, providers and keys, and what `doctor` says of them."""

from collections.abc import Iterator

from yarl import URL

from paintonce.ipc import paintings as calls
from paintonce.ipc.paintings import ModelInfo, ProviderInfo, SetKey
from paintonce.ipc.wire import Nothing
from paintonce.plugins import BadInput, Caller, Check, Methods
from paintonce.plugins.painting.providers.providers import Provider
from paintonce.plugins.painting.providers.settings import Settings
from paintonce.plugins.painting.requests import sizes
from paintonce.plugins.painting.requests.models import choose_model
from paintonce.plugins.painting.requests.spec import Spec
from paintonce.plugins.painting.services import Services
from paintonce.plugins.transport import Model, Quote


class Catalog:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._host = services.host

    def methods(self) -> Methods:
        return {
            calls.MODELS: self.models,
            calls.PROVIDERS: self.providers,
            calls.SET_KEY: self.set_key,
        }

    async def models(self, params: Nothing, caller: Caller) -> list[ModelInfo]:
        return [info for provider in self._providers() for info in self._models(provider, caller)]

    async def providers(self, params: Nothing, caller: Caller) -> list[ProviderInfo]:
        return [self._provider(provider, caller) for provider in self._providers()]

    async def set_key(self, request: SetKey, caller: Caller) -> ProviderInfo:
        self._host.settings(Settings, fresh=True)
        provider = self._services.providers.get(request.provider)
        accounts = self._services.accounts
        await accounts.keys.store(provider, request.key, accounts.brought(provider, caller))
        self._services.setup_pauses.review(caller)
        return self._provider(provider, caller)

    def checks(self, caller: Caller) -> list[Check]:
        settings, found = self._host.settings(Settings), []
        for name in self._services.providers.names():
            try:
                provider = self._services.providers.get(name)
                if name in settings.providers or self._services.accounts.is_set_up(provider, caller):
                    found.append(self._check(provider, caller))
            except BadInput as error:
                found.append(Check(f"provider {name}", False, str(error)))
        if not found:
            found.append(Check("providers", True, "no vendor is set up, so the offline sketch serves"))
        try:
            if settings.default_model:
                choose_model(self._host, self._services.accounts, None, caller)
        except BadInput as error:
            found.append(Check("default_model", False, str(error)))
        pauses = self._host.jobs.pauses
        return found + [Check(f"pause {p.batch or p.queue}", False, str(p.reason)) for p in pauses]

    def _check(self, provider: Provider, caller: Caller) -> Check:
        info, accounts = self._provider(provider, caller), self._services.accounts
        proxies = accounts.proxies(provider.settings, accounts.brought(provider, caller))
        proxy = proxies.for_url(URL(info.base_url))
        route = f"through the proxy {URL(proxy).with_user(None)}" if proxy else "with no proxy"
        key = f"key from {info.key_source}" if info.key_source else f"no key. {info.advice}".strip(". ")
        return Check(f"provider {provider.name}", info.ready, f"{info.base_url} {route}; {key}")

    def _providers(self) -> list[Provider]:
        # A provider that the user has configured wrongly raises here, and is not quietly left out.
        for name in self._host.settings(Settings, fresh=True).providers:
            self._services.providers.get(name)
        return self._services.providers.working()

    def _provider(self, provider: Provider, caller: Caller) -> ProviderInfo:
        keys, variables = self._services.accounts.keys, self._services.accounts.brought(provider, caller)
        key = keys.find(provider, variables)
        ready = bool(key or not provider.needs_key)
        return ProviderInfo(
            name=provider.name,
            transport=provider.transport_name,
            base_url=variables.base_url(provider),
            ready=ready,
            key_source=key.source if key else None,
            advice="" if ready else keys.advice(provider, variables),
        )

    def _models(self, provider: Provider, caller: Caller) -> Iterator[ModelInfo]:
        ready = provider.name == "sketch" or self._services.accounts.is_set_up(provider, caller)
        _, default = choose_model(self._host, self._services.accounts, provider.name, caller)
        transport = self._services.accounts.checker(provider, caller)
        for model in ({default.name: default} | provider.models).values():
            try:
                quote = provider.quote(transport, Spec(model.name, "a").order(model))
            except BadInput:
                quote = Quote()
            varies = quote.worst != quote.expected or model.prices
            price = f"{quote.expected}{'*' if varies else ''}" if quote.expected else None
            yield ModelInfo(
                name=f"{provider.name}/{model.name}",
                default=model.name == default.name,
                ready=ready,
                survives_crash=model.task,
                free=quote.free,
                price=price,
                price_date=model.price_date if price else "",
                max_count=model.max_count,
                sizes=sizes.describe(model),
                supports=_abilities(model),
                aliases=list(model.aliases),
            )


def _abilities(model: Model) -> list[str]:
    fewest, most = model.images
    flags = {
        "text": not fewest,
        "image": most,
        "mask": model.mask,
        "seed": model.max_seed is not None,
        "negative": model.negative,
    }
    return [name for name, able in flags.items() if able]

"""The calls that only look: models, providers and keys, what was spent, and where a file came from."""

import asyncio
import datetime
import os
from collections.abc import Iterator

from yarl import URL

from paintonce.ipc import paintings as calls
from paintonce.ipc.paintings import FileRef, ModelInfo, ProviderInfo, SetKey, Spend, Spent
from paintonce.ipc.wire import Nothing
from paintonce.plugins import BadInput, Caller, Check, Job, Methods, NotFound
from paintonce.plugins.painting import destinations, ledger, sizes
from paintonce.plugins.painting.records import SOURCE, Painting, Spec
from paintonce.plugins.painting.settings import Settings
from paintonce.plugins.painting.sql import column
from paintonce.plugins.painting.studio import Studio
from paintonce.plugins.painting.vendors.providers import Provider
from paintonce.plugins.transport import Model, Quote


class Catalog:
    def __init__(self, studio: Studio) -> None:
        self._studio = studio
        self._host = studio.host

    def methods(self) -> Methods:
        return {
            calls.MODELS: self.models,
            calls.PROVIDERS: self.providers,
            calls.SET_KEY: self.set_key,
            calls.SPEND: self.spend,
            calls.TRACE: self.trace,
        }

    async def models(self, params: Nothing, caller: Caller) -> list[ModelInfo]:
        return [info for provider in self._providers() for info in self._models(provider, caller)]

    async def providers(self, params: Nothing, caller: Caller) -> list[ProviderInfo]:
        return [self._provider(provider, caller) for provider in self._providers()]

    async def set_key(self, request: SetKey, caller: Caller) -> ProviderInfo:
        self._host.settings(Settings, fresh=True)
        provider = self._studio.providers.get(request.provider)
        accounts = self._studio.accounts
        await accounts.keys.store(provider, request.key, accounts.brought(provider, caller))
        self._studio.review(caller)
        return self._provider(provider, caller)

    async def spend(self, query: Spend, caller: Caller) -> list[Spent]:
        if query.since:
            try:
                query.since = datetime.date.fromisoformat(query.since).isoformat()
            except ValueError:
                raise BadInput(f"{query.since!r} is not a date.", "Write it as 2027-01-31.") from None
        return await self._host.db.scan(lambda db: ledger.report(db, query))

    async def trace(self, file: FileRef, caller: Caller) -> Job:
        db = self._host.db
        for number in await self._paintings_behind(file.path):
            if painting := Painting.load(db, number):
                return self._host.jobs.view(db, [painting.job])[0]
        raise NotFound(
            f"{file.path} is not a picture that paintonce knows.", "`paintonce ls` lists what it has made."
        )

    def checks(self, caller: Caller) -> list[Check]:
        settings, found = self._host.settings(Settings), []
        for name in self._studio.providers.names():
            try:
                provider = self._studio.providers.get(name)
                if name in settings.providers or self._studio.is_set_up(provider, caller):
                    found.append(self._check(provider, caller))
            except BadInput as error:
                found.append(Check(f"provider {name}", False, str(error)))
        if not found:
            found.append(Check("providers", True, "no vendor is set up, so the offline sketch serves"))
        try:
            if settings.default_model:
                self._studio.choose(None, caller)
        except BadInput as error:
            found.append(Check("default_model", False, str(error)))
        pauses = self._host.jobs.pauses
        return found + [Check(f"pause {p.batch or p.queue}", False, str(p.reason)) for p in pauses]

    async def _paintings_behind(self, path: str) -> list[int]:
        """By content first, so that a picture is found after it was moved or renamed."""
        db = self._host.db
        sha = await asyncio.to_thread(destinations.content_of, os.path.realpath(path)) or "-"
        if in_place := column(db, "SELECT painting FROM delivery WHERE path = ? AND sha256 = ?", (path, sha)):
            return in_place
        refs = """SELECT source_id FROM file_ref INDEXED BY file_ref_file
            WHERE file > ?1 AND file < ?1 || '/' AND source_type = ?2 AND role = 'result'"""
        if stored := self._host.jobs.resolve(db, column(db, refs, (sha, SOURCE))):
            return stored
        converted_or_edited = "SELECT painting FROM delivery WHERE sha256 = ? OR path = ?"
        return await db.scan(lambda db: column(db, converted_or_edited, (sha, path)))

    def _check(self, provider: Provider, caller: Caller) -> Check:
        info, accounts = self._provider(provider, caller), self._studio.accounts
        proxies = accounts.proxies(provider.settings, accounts.brought(provider, caller))
        proxy = proxies.for_url(URL(info.base_url))
        route = f"through the proxy {URL(proxy).with_user(None)}" if proxy else "with no proxy"
        key = f"key from {info.key_source}" if info.key_source else f"no key. {info.advice}".strip(". ")
        return Check(f"provider {provider.name}", info.ready, f"{info.base_url} {route}; {key}")

    def _providers(self) -> list[Provider]:
        # A provider that the user has configured wrongly raises here, and is not quietly left out.
        for name in self._host.settings(Settings, fresh=True).providers:
            self._studio.providers.get(name)
        return self._studio.providers.working()

    def _provider(self, provider: Provider, caller: Caller) -> ProviderInfo:
        keys, variables = self._studio.accounts.keys, self._studio.accounts.brought(provider, caller)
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
        ready = provider.name == "sketch" or self._studio.is_set_up(provider, caller)
        _, default = self._studio.choose(provider.name, caller)
        transport = self._studio.checker(provider, caller)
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

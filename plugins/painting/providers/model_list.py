"""The calls that list, describe and search for models. What nobody has stated is shown as unknown."""

import asyncio
from collections import defaultdict
from typing import Literal

from paintonce.ipc.paintings import FoundModel, ModelInfo, ModelRef, SearchModels
from paintonce.ipc.wire import Nothing
from paintonce.plugins import BadInput, Caller, NotFound
from paintonce.plugins.painting.providers import fetched
from paintonce.plugins.painting.providers.catalog import all_providers
from paintonce.plugins.painting.providers.providers import Provider, is_retired
from paintonce.plugins.painting.requests import masks, sizes
from paintonce.plugins.painting.requests.models import choose_model
from paintonce.plugins.painting.requests.spec import Spec
from paintonce.plugins.painting.services import Services
from paintonce.plugins.transport import Model, Quote, Transport

_SEARCH_SECONDS = 30
_MAX_SEARCH_CHARACTERS = 200
_MOST_FOUND = 200


async def models(services: Services, params: Nothing, caller: Caller) -> list[ModelInfo]:
    described = []
    for provider in all_providers(services):
        shelf = _Shelf(services, provider, caller)
        names = dict.fromkeys([shelf.default, *provider.models, *sorted(provider.fetched.models)])
        described += [(model, shelf.describe(model)) for model in map(provider.model, names)]
    _add_safe_routes(described)
    return [info for _, info in described]


async def one_model(services: Services, ref: ModelRef, caller: Caller) -> ModelInfo:
    provider, model = choose_model(services.host, services.accounts, ref.name, caller)
    name = f"{provider.name}/{model.name}"
    if provider.reads_schema(model.name):
        account = services.accounts.for_browsing(provider, caller)
        await services.providers.facts.read(
            provider.name, provider.transport_name, account, model.name, needed=True
        )
    if listed := [info for info in await models(services, Nothing(), caller) if info.name == name]:
        return listed[0]
    close = provider.close_match(model.name)
    if (why := provider.why_unread(model.name)) == fetched.NO_SUCH_MODEL:
        step = f"To search its catalogue: `paintonce models {provider.name} --search WORDS`."
        raise NotFound(f"There is no model {name}.{close}", step)
    if why:
        raise BadInput(
            f"The schema of {name} could not be read: {why}.", "Try again.", code="SCHEMA_UNAVAILABLE"
        )
    raise NotFound(
        f"{name} is not a listed model, and its vendor publishes no schema that paintonce reads.{close}",
        "It can be named with -m all the same.",
    )


async def search(services: Services, request: SearchModels, caller: Caller) -> list[FoundModel]:
    every = all_providers(services)
    provider, text = services.providers.get(request.provider), request.text.strip()
    if not _can_search(provider):
        able = ", ".join(each.name for each in every if _can_search(each))
        raise BadInput(f"{provider.name} has no catalogue that paintonce can search.", f"These do: {able}.")
    if not 0 < len(text) <= _MAX_SEARCH_CHARACTERS:
        raise BadInput(f"A search takes 1 to {_MAX_SEARCH_CHARACTERS} characters.", "Give a few words.")
    account = services.accounts.for_browsing(provider, caller)
    try:
        async with asyncio.timeout(_SEARCH_SECONDS):
            found = await account.transport.search(text)
        return [
            FoundModel(f"{provider.name}/{each.name}", each.description[:500]) for each in found[:_MOST_FOUND]
        ]
    except Exception as error:
        said = f"{provider.name} could not be searched: {fetched.in_words(account, error)}."
        raise BadInput(said, "Try again.", code="SEARCH_FAILED") from None


class _Shelf:
    """One provider's models, as one caller sees them."""

    def __init__(self, services: Services, provider: Provider, caller: Caller) -> None:
        self.default = choose_model(services.host, services.accounts, provider.name, caller)[1].name
        self._provider = provider
        self._ready = provider.name == "sketch" or services.accounts.is_set_up(provider, caller)
        self._transport = services.accounts.checker(provider, caller)

    def describe(self, model: Model) -> ModelInfo:
        provider = self._provider
        try:
            quote = provider.quote(self._transport, Spec(model.name, "a").order(model))
        except BadInput:
            quote = Quote()
        varies = (quote.worst and quote.worst != quote.expected) or model.prices
        price = f"{quote.expected}{'*' if varies else ''}" if quote.expected else None
        return ModelInfo(
            name=f"{provider.name}/{model.name}",
            default=model.name == self.default,
            ready=self._ready,
            survives_crash=model.task,
            free=quote.free,
            price=price,
            price_date=model.price_date if price else "",
            max_count=model.max_count if model.listed else 1,
            sizes=sizes.describe(model) if model.listed else "unknown",
            supports=_abilities(model, self._transport) if model.listed else [],
            aliases=list(model.aliases),
            facts=_source(provider, model),
            estimated=bool(price and not quote.worst),
            params=None
            if model.params is None
            else sorted(model.params.keys() - provider.transport.reserved),
            retires=model.retires.isoformat() if model.retires else None,
            retired=is_retired(model),
            successor=f"{provider.name}/{model.successor}" if model.successor else None,
        )


def _can_search(provider: Provider) -> bool:
    return provider.transport.search is not Transport.search


def _source(provider: Provider, model: Model) -> Literal["list", "config", "vendor", "none"]:
    if not model.listed:
        return "none"
    return "vendor" if model.fetched else "list" if model.name in provider.transport.models else "config"


def _abilities(model: Model, transport: Transport) -> list[str]:
    fewest, most = model.images
    flags = {
        "text": not fewest,
        "image": most,
        "mask": masks.can_mark(model),
        "seed": model.max_seed is not None,
        "negative": model.negative,
        "economy": model.economy and transport.economy(),
    }
    return [name for name, able in flags.items() if able]


def _add_safe_routes(described: list[tuple[Model, ModelInfo]]) -> None:
    """Those that are set up come first. A free request that is lost is simply sent again."""
    routes = defaultdict(list)
    for model, info in sorted(
        described, key=lambda each: (not each[1].ready, "text" not in each[1].supports)
    ):
        if model.task and not (info.retired or info.free):
            routes[_makers_name(model)].append(info.name)
    for model, info in described:
        if not (model.task or info.free or info.retired):
            info.safe_routes = routes.get(_makers_name(model), [])


def _makers_name(model: Model) -> str:
    return (model.same_as or model.name.rpartition("/")[2]).lower()

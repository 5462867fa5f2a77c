"""The calls about providers and keys, and what `doctor` says of them."""

from functools import partial

from yarl import URL

from paintonce.ipc.paintings import ProviderInfo, SetKey
from paintonce.ipc.wire import Nothing
from paintonce.plugins import BadInput, Caller, Check
from paintonce.plugins.painting.providers.keys import is_key
from paintonce.plugins.painting.providers.providers import Provider
from paintonce.plugins.painting.providers.settings import STRAY, Settings
from paintonce.plugins.painting.requests.models import choose_model
from paintonce.plugins.painting.services import Services


async def providers(services: Services, params: Nothing, caller: Caller) -> list[ProviderInfo]:
    return [_provider(services, provider, caller) for provider in all_providers(services)]


async def set_key(services: Services, request: SetKey, caller: Caller) -> ProviderInfo:
    services.host.settings(Settings, fresh=True)
    provider = services.providers.get(request.provider)
    accounts = services.accounts
    await accounts.keys.store(provider, request.key, accounts.brought(provider, caller))
    moved, kept = await services.setup_pauses.give_stored_key(provider) if request.key else (0, 0)
    await services.host.db.write(partial(services.host.jobs.resume, pauses=services.setup_pauses.mended()))
    info = _provider(services, provider, caller)
    if moved:
        info.notes.append(f"It now buys the waiting pictures whose own key was gone or refused: {moved:,}.")
    if kept:
        said = f"Waiting pictures that keep the key that they came with: {kept:,}."
        info.notes.append(f"{said} Running their batch again gives them this one.")
    return info


def checks(services: Services, caller: Caller) -> list[Check]:
    settings, found = services.host.settings(Settings), []
    for name in services.providers.names():
        try:
            provider = services.providers.get(name)
            if name in settings.providers or services.accounts.is_set_up(provider, caller):
                found.append(_check(services, provider, caller))
        except BadInput as error:
            found.append(Check(f"provider {name}", False, str(error)))
    if not found:
        found.append(
            Check(
                "providers",
                True,
                "no vendor is set up, so pictures come from the offline sketch. `paintonce keys` says what each needs",
            )
        )
    try:
        if settings.default_model:
            choose_model(services.host, services.accounts, None, caller)
    except BadInput as error:
        found.append(Check("default_model", False, str(error)))
    pauses = services.host.jobs.pauses
    return found + [Check(f"pause {p.batch or p.queue}", False, str(p.reason)) for p in pauses]


def _check(services: Services, provider: Provider, caller: Caller) -> Check:
    info, accounts = _provider(services, provider, caller), services.accounts
    variables = accounts.brought(provider, caller)
    if info.ready:
        accounts.check(provider, caller, variables)
    proxy = accounts.proxies(provider.settings, variables).for_url(URL(info.base_url))
    route = f"through the proxy {URL(proxy).with_user(None)}" if proxy else "with no proxy"
    if added := [name for name, path in variables.authorities.items() if path]:
        route += f", also trusting {' and '.join(added)}"
    key = f"key from {info.key_source}" if info.key_source else f"no key. {info.advice}".strip(". ")
    return Check(
        f"provider {provider.name}", info.ready, ". ".join([f"{info.base_url} {route}; {key}", *info.notes])
    )


def all_providers(services: Services) -> list[Provider]:
    # A provider that the user has configured wrongly raises here, and is not quietly left out.
    for name in services.host.settings(Settings, fresh=True).providers:
        services.providers.get(name)
    return services.providers.working()


def _provider(services: Services, provider: Provider, caller: Caller) -> ProviderInfo:
    keys, variables = services.accounts.keys, services.accounts.brought(provider, caller)
    key = keys.find(provider, variables)
    ready = bool(key or not provider.needs_key)
    advice = "" if ready else keys.advice(provider, variables)
    if key and not is_key(key.value):
        advice = f"The key from {key.source} {STRAY}."
        key, ready = None, False
    return ProviderInfo(
        name=provider.name,
        transport=provider.transport_name,
        base_url=variables.base_url(provider),
        ready=ready,
        key_source=key.source if key else None,
        advice=advice,
        notes=[*filter(None, [keys.unused_note(provider, variables)])],
    )

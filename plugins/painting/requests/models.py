"""The provider and model that PROVIDER, PROVIDER/MODEL or nothing stands for."""

import re

from paintonce.plugins import BadInput, Caller, Host, NotFound
from paintonce.plugins.painting.providers.accounts import Accounts
from paintonce.plugins.painting.providers.providers import Provider
from paintonce.plugins.painting.providers.settings import Settings
from paintonce.plugins.transport import Model

_FALLBACK = "sketch"
_OPENROUTER = "openrouter"


def choose_model(
    host: Host, accounts: Accounts, wanted: str | None, caller: Caller
) -> tuple[Provider, Model]:
    default = host.settings(Settings, fresh=True).default_model
    named = wanted if wanted is not None else default or _only_vendor(host, accounts, caller)
    name, _, model = named.strip().partition("/")
    try:
        provider = accounts.providers.get(name)
    except NotFound as error:
        if wanted is None:
            step = f"Correct default_model in {host.paths.config}. {error.next_step}"
        elif offering := [f"{p.name}/{wanted}" for p in accounts.providers.working() if p.lists(wanted)]:
            step = f"That is a model. Name its provider too: {' or '.join(offering)}."
        else:
            step = f"{error.next_step} Write -m PROVIDER or -m PROVIDER/MODEL."
        raise NotFound(error.message, step, code=error.code) from None
    if not model and default and default.partition("/")[0] == name:
        model = default.partition("/")[2]
    model = (
        model
        or provider.settings.default_model
        or accounts.defaults.model(provider, accounts.checker(provider, caller))
    )
    # The name goes into a URL path for many vendors.
    if not re.fullmatch(r"[^\x00-\x1f?#%\\]{1,300}", model) or {"", ".", ".."} & set(model.split("/")):
        raise BadInput(f"{model[:80]!r} is not a model's name.", "`paintonce models` lists them.")
    return provider, provider.model(model)


def _only_vendor(host: Host, accounts: Accounts, caller: Caller) -> str:
    # One that is in the config but lacks its key must say so, and not give way to the sketch.
    ready = {
        provider.name for provider in accounts.providers.working() if accounts.is_set_up(provider, caller)
    }
    names = sorted((ready or {*host.settings(Settings).providers}) - {_FALLBACK})
    # Many have OpenRouter's key for text alone, and 0.1.0 did not count it against their one image vendor.
    if len(names) > 1 and _OPENROUTER in names and not _is_chosen(host, accounts, _OPENROUTER):
        names.remove(_OPENROUTER)
    if len(names) > 1:
        raise BadInput(
            f"Several providers {'are set up' if ready else 'are in the config'}: {', '.join(names)}.",
            f"Choose one with -m, or set default_model in {host.paths.config}.",
        )
    return names[0] if names else _FALLBACK


def _is_chosen(host: Host, accounts: Accounts, name: str) -> bool:
    """The user has set it up for paintonce itself."""
    return name in host.settings(Settings).providers or bool(
        accounts.keys.stored(accounts.providers.get(name))
    )

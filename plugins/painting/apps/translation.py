"""An app's request, which was written for OpenAI, as paintings that its model can make."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from paintonce.ipc.apps import AppPaint
from paintonce.ipc.paintings import Paint
from paintonce.plugins import BadInput, Caller, NotFound
from paintonce.plugins.painting.apps import nearest
from paintonce.plugins.painting.providers.providers import Provider
from paintonce.plugins.painting.requests.models import choose_model
from paintonce.plugins.painting.services import Services
from paintonce.plugins.transport import Model

# OpenAI's options mean something only to its own models, whoever sells them.
_KNOWN_OPTIONS = {
    "gpt-image": ("quality", "background", "moderation", "output_compression"),
    "dall-e": ("quality", "style"),
}
_GPT_QUALITY = {"standard": "medium", "hd": "high"}


def choose(
    services: Services, aliases: Mapping[str, str], wanted: str | None, caller: Caller
) -> tuple[Provider, Model]:
    """An alias, PROVIDER/MODEL, PROVIDER, or a model that just one provider which is set up lists."""
    name = aliases.get(wanted, wanted) if wanted else None
    if name and name.partition("/")[0] not in services.providers.names():
        sellers = [
            provider.name
            for provider in services.providers.working()
            if provider.lists(name) and services.accounts.is_set_up(provider, caller)
        ]
        if len(sellers) != 1:
            said = f"{' and '.join(sellers)} each have" if sellers else "No provider that is set up has"
            step = f"Ask for PROVIDER/MODEL, or run `paintonce apps set {caller.client} --alias NAME=PROVIDER/MODEL`."
            raise NotFound(f"{said} a model called {name[:200]!r}.", step, code="UNKNOWN_MODEL")
        name = f"{sellers[0]}/{name}"
    return choose_model(services.host, services.accounts, name, caller)


def as_asked(request: AppPaint, model: Model) -> Paint:
    """It depends on no fact of the model but its name, as it is the request's identity."""
    return Paint(
        prompt=request.prompt,
        n=request.n,
        size=request.size,
        aspect=None if request.size else request.aspect,
        seed=request.seed,
        negative=request.negative,
        images=request.images,
        mask=request.mask,
        params=_params(request, model.name),
        refuse_if_paused=True,
    )


def as_sent(asked: Paint, model: Model) -> list[Paint]:
    """In the model's nearest shape, and in as many parts as it needs for that many pictures."""
    size, aspect = nearest.shape(asked.size, model) if asked.size else (None, asked.aspect)
    params = {
        name: value for name, value in asked.params.items() if model.params is None or name in model.params
    }
    if asked.params.get("background") == "transparent" and "background" not in params:
        raise _no_transparency(model.name)
    return [
        replace(
            asked,
            n=min(model.max_count, asked.n - start),
            size=size,
            aspect=aspect,
            params=params,
            seed=None if asked.seed is None else asked.seed + start,
        )
        for start in range(0, asked.n, model.max_count)
    ]


def _params(request: AppPaint, model: str) -> dict[str, Any]:
    family = next((name for name in _KNOWN_OPTIONS if name in model), "")
    params = {
        name: value for name, value in request.options.items() if name in _KNOWN_OPTIONS.get(family, ())
    }
    if family == "gpt-image":
        if "quality" in params:
            params["quality"] = _GPT_QUALITY.get(params["quality"], params["quality"])
        if request.format == "png":
            params.pop("output_compression", None)
        else:
            params["output_format"] = request.format
    elif request.options.get("background") == "transparent":
        raise _no_transparency(model)
    return params


def _no_transparency(model: str) -> BadInput:
    """Other options are dropped where they mean nothing, but without this one the picture would be of no use."""
    said = f"{model} cannot be asked for a transparent background."
    return BadInput(said, "Leave `background` out, or use another model.")

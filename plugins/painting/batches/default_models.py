"""A batch keeps the default model that it first resolved, as a new default would make every picture new."""

from contextlib import suppress
from functools import partial

import msgspec

from paintonce.ipc.batches import Batch, Recipe
from paintonce.plugins import BadInput, Caller, Reader
from paintonce.plugins.painting.providers.providers import Provider
from paintonce.plugins.painting.requests.models import choose_model
from paintonce.plugins.painting.requests.spec import decode_spec
from paintonce.plugins.painting.services import Services
from paintonce.plugins.painting.sql import first
from paintonce.plugins.transport import Model

_PAINTINGS = "SELECT provider, spec FROM cell JOIN painting ON number = painting WHERE batch = ?"


def kept(db: Reader, name: str, request: Batch) -> dict[str, str]:
    """The model that each provider's name stood for. "" is for no name at all."""
    if not (row := first(db, "SELECT recipe FROM batch WHERE name = ?", (name,))):
        return {}
    if row[0]:
        return msgspec.msgpack.decode(row[0], type=Recipe).defaults
    # 0.1.0 did not record it. It is the one model of the batch that this run does not name.
    used = {f"{provider}/{decode_spec(spec).model}" for provider, spec in db.execute(_PAINTINGS, (name,))}
    unnamed = used.difference(request.templates.models)
    found = {}
    for wanted in request.templates.models or [""]:
        fitting = [model for model in unnamed if not wanted or model.partition("/")[0] == wanted]
        # A trial with the sketch may well have named it.
        if len(fitting) == 1 and not fitting[0].startswith("sketch/"):
            found[wanted] = fitting[0]
    return found


class BatchModels:
    """Chooses a batch's models. `defaults` gathers those that this run uses."""

    def __init__(self, services: Services, caller: Caller, earlier: dict[str, str]) -> None:
        self._choose = partial(choose_model, services.host, services.accounts, caller=caller)
        self._earlier = earlier
        self.defaults: dict[str, str] = {}
        self.notes: list[str] = []

    def choose(self, wanted: str | None) -> tuple[Provider, Model]:
        name, _, model_name = (wanted or "").strip().partition("/")
        if model_name or (wanted is not None and not name):
            return self._choose(wanted)
        provider, model = self._choose(self._earlier.get(name, wanted))
        self.defaults[name] = chosen = f"{provider.name}/{model.name}"
        with suppress(BadInput):
            other, default = self._choose(wanted)
            if (today := f"{other.name}/{default.name}") != chosen:
                self.notes.append(
                    f"The batch keeps {chosen}, the default when it first ran. "
                    f"To buy its pictures anew from today's default, add -m {today}."
                )
        return provider, model

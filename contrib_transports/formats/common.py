"""Small steps that many translations share."""

from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import quote

from msgspec.structs import replace

from paintonce.plugins.transport import Done, Failed, Model, NoImage, Order, Picture, Transport

# For `assumed`: a route that has no count and no negative prompt.
ONE_IMAGE = {"max_count": 1, "negative": False}


def outcome(
    sources: Iterable[str | None], words: object, seed: int | None = None, **facts: Any
) -> Done | Failed:
    """The verdict on a reply that claims success. `words` are shown if it holds no image."""
    pictures = [Picture(source, seed=seed) for source in sources if source]
    if not pictures:
        return Failed(NoImage(f"The reply holds no image: {str(words)[:500]}"), "maybe", facts.get("cost"))
    return Done(pictures, **facts)


def by_prefix(name: str, choices: Mapping[str, dict[str, Any]]) -> dict[str, Any]:
    """The choice under the first prefix that a model's name has. The prefix "" takes all."""
    return next(choice for prefix, choice in choices.items() if name.lower().startswith(prefix))


def assumed(name: str, **facts: Any) -> Model:
    """Facts for an unlisted model: whatever can be passed on is, and the vendor is the judge."""
    return replace(Transport.unlisted(name), **{"task": True, "images": (0, 16)} | facts)


def route(transport: Transport, order: Order) -> str:
    """A model that the user's config adds need not name its route."""
    wire = order.model.wire if "route" in order.model.wire else transport.unlisted(order.model.name).wire
    return str(wire["route"])


def segment(id: str) -> str:
    """An id as one level of a path, whatever characters it holds."""
    return quote(id, safe="")

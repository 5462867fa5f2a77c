"""Flat model inputs, whose field names differ by model and so are kept in `Model.wire`.

`image_list` names one field that takes all input images; `image_fields` names one field for each.
`mask_field` names the mask's. A field that is in `lists` takes all the images, whichever of the two names it.
"""

import math
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from paintonce.plugins.transport import BadInput, Model, Order

HISTORY_PAGES = 20
_LARGEST_MARK = 2**31 - 1


def given(**fields: Any) -> dict[str, Any]:
    """The fields that were set. Strict vendors refuse a null."""
    return {name: value for name, value in fields.items() if value is not None}


def dimensions(order: Order) -> dict[str, int]:
    return order.size._asdict() if order.size else {}


def image_inputs(model: Model, images: Sequence[str], mask: str | None) -> dict[str, Any]:
    inputs: dict[str, Any] = {model.wire.get("mask_field", "mask"): mask} if mask else {}
    if not images:
        return inputs
    if name := _list_field(model):
        return inputs | {name: list(images)}
    return inputs | dict(zip(model.wire["image_fields"][: len(images)], images, strict=True))


def room_for_images(model: Model) -> float:
    return math.inf if _list_field(model) else len(model.wire.get("image_fields", ()))


def _list_field(model: Model) -> str:
    lists = (name for name in model.wire.get("image_fields", ()) if name in model.wire.get("lists", ()))
    return str(model.wire.get("image_list") or next(lists, ""))


def marking_seed(order: Order) -> int | None:
    """A seed that no other request has, by which this one can be told apart in a vendor's history."""
    ours = order.seed is None and order.model.listed and (order.model.max_seed or 0) >= _LARGEST_MARK
    return order.certain_seed if ours else None


def is_marked(inputs: Any, order: Order) -> bool:
    """Whether these inputs, from a vendor's history, can only be this order's."""
    seed, wire = marking_seed(order), order.model.wire
    fields = wire.get("prompt_field", "prompt"), wire.get("seed_field", "seed")
    seen = tuple(map(inputs.get, fields)) if isinstance(inputs, dict) else None
    return seed is not None and seen == (order.prompt, seed)


def window(sent_at: float) -> tuple[str, str]:
    """When a request sent then can have arrived, allowing for a slow upload and for clocks that differ."""
    start, end = (datetime.fromtimestamp(sent_at + seconds, UTC) for seconds in (-120, 720))
    return f"{start:%Y-%m-%dT%H:%M:%SZ}", f"{end:%Y-%m-%dT%H:%M:%SZ}"


def check_choices(order: Order) -> None:
    """Refuse a value outside `wire.choices`. These parameters set the price, so a stray one has none."""
    for name, choices in order.model.wire.get("choices", {}).items():
        if name in order.params and str(order.params[name]) not in choices:
            raise BadInput(
                f"{order.model.name} has no {name} {order.params[name]!r}.",
                f"Choose from: {', '.join(choices)}.",
            )

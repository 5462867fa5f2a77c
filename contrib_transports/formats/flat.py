"""Flat model inputs, whose field names differ by model and so are kept in `Model.wire`.

`image_list` names one field that takes all input images; `image_fields` names one field for each.
`mask_field` names the mask's.
"""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from paintonce.plugins.transport import BadInput, Model, Order

HISTORY_PAGES = 20


def given(**fields: Any) -> dict[str, Any]:
    """The fields that were set. Strict vendors refuse a null."""
    return {name: value for name, value in fields.items() if value is not None}


def dimensions(order: Order) -> dict[str, int]:
    return order.size._asdict() if order.size else {}


def image_inputs(model: Model, images: Sequence[str], mask: str | None) -> dict[str, Any]:
    inputs: dict[str, Any] = {model.wire.get("mask_field", "mask"): mask} if mask else {}
    if not images:
        return inputs
    if name := model.wire.get("image_list"):
        return inputs | {name: list(images)}
    return inputs | dict(zip(model.wire["image_fields"][: len(images)], images, strict=True))


def count_input(order: Order, name: str) -> dict[str, int]:
    """The count, unless the model has no such input. An unlisted one may lack it, so it gets none unasked."""
    wanted = order.n > 1 or (order.model.listed and order.model.max_count > 1)
    return {name: order.n} if wanted else {}


def marking_seed(order: Order) -> int | None:
    """A seed that no other request has, by which this one can be told apart in a vendor's history."""
    ours = order.seed is None and order.model.listed and order.model.max_seed is not None
    return order.certain_seed if ours else None


def seed_input(order: Order) -> dict[str, int]:
    return given(seed=marking_seed(order) if order.seed is None else order.seed)


def is_marked(inputs: Any, order: Order) -> bool:
    """Whether these inputs, from a vendor's history, can only be this order's."""
    seed = marking_seed(order)
    seen = (inputs.get("prompt"), inputs.get("seed")) if isinstance(inputs, dict) else None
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

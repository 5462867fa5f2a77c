"""The inputs of a fal or Replicate model, under the names that its `wire` gives. `flat` has those of the images.

`prompt_field`, `negative_field`, `seed_field`, `count_field`, `aspect_field` and `size_field` name one input each,
and the vendor's usual names stand in for those that are left out. `size_form` is "sides" for a `width` and a
`height` input, "table" for one input that holds both, or "text" for WxH. `with_size` has the inputs that switch a
size on, and `aspect_names` the vendor's words for each aspect.
"""

from collections.abc import Mapping
from typing import Any

from paintonce.contrib_transports.formats import flat
from paintonce.plugins.transport import BadInput, Model, Order

HINT = 'images = [1, 1] and wire.image_fields = ["ITS_NAME"]'
_USUAL = {
    "prompt_field": "prompt",
    "negative_field": "negative_prompt",
    "seed_field": "seed",
    "aspect_field": "aspect_ratio",
}
_OPTIONS = {
    "mask_field": "--mask",
    "negative_field": "--negative",
    "aspect_field": "--aspect",
    "size_field": "--size",
}


def bare(name: str) -> Model:
    """All that can be assumed of a model without its schema: it takes a prompt."""
    return Model(name=name, listed=False)


def build(order: Order, usual: Mapping[str, str]) -> dict[str, Any]:
    """All but the images and the user's parameters."""
    wire = {**_USUAL, **usual, **order.model.wire}
    values = {
        "prompt_field": order.prompt,
        "negative_field": order.negative,
        "aspect_field": wire.get("aspect_names", {}).get(order.aspect, order.aspect),
        "count_field": order.n if order.model.max_count > 1 or "count_field" in order.model.wire else None,
        "seed_field": flat.marking_seed(order) if order.seed is None else order.seed,
    }
    inputs = {wire[role]: value for role, value in values.items() if value is not None and wire[role]}
    if not order.size:
        return inputs
    inputs |= wire.get("with_size", {})
    if wire["size_form"] == "sides":
        return inputs | order.size._asdict()
    return inputs | {
        wire["size_field"]: order.size.text() if wire["size_form"] == "text" else order.size._asdict()
    }


def params(order: Order) -> dict[str, Any]:
    """`-p megapixels=1` comes as a number, and goes as text where the schema wants that."""
    known = order.model.params or {}
    return {
        name: known[name].as_sent(value) if name in known else value for name, value in order.params.items()
    }


def check(order: Order, usual: Mapping[str, str]) -> None:
    model, wire = order.model, order.model.wire
    state = "In the model's table in the config, state"
    if wire.get("unusable"):
        raise BadInput(
            f"By its schema, {model.name} {wire['unusable']}.",
            f'Choose another model. {state} wire.unusable = "" to send it all the same.',
        )
    if wire.get("no_prompt") and "prompt_field" not in wire:
        raise BadInput(
            f"The schema of {model.name} has no input that is known to be the prompt.",
            f'{state} wire.prompt_field = "ITS_NAME", or "" to send no prompt.',
        )
    if len(order.images) > flat.room_for_images(model):
        raise BadInput(f"It is not known where {model.name} takes these input images.", f"{state} {HINT}.")
    if order.mask and "mask_field" not in wire and (model.fetched or "mask_field" not in usual):
        raise BadInput(
            f"It is not known where {model.name} takes a mask.", f'{state} wire.mask_field = "ITS_NAME".'
        )
    if order.images and (order.aspect or order.size) and wire.get("image_sets_aspect"):
        raise BadInput(
            f"{model.name} keeps the aspect ratio of its input image.", "Leave out the size or aspect."
        )
    if order.images and not order.mask and wire.get("image_needs_mask"):
        raise BadInput(f"{model.name} uses an input image only for inpainting.", "Add --mask.")
    if order.params or wire.get("required"):
        images = flat.image_inputs(model, ["image"] * len(order.images), "mask" if order.mask else None)
        _check_names(order, build(order, usual) | images)


def _check_names(order: Order, ours: Mapping[str, Any]) -> None:
    name, wire = order.model.name, order.model.wire
    if twice := order.params.keys() & ours.keys():
        raise BadInput(f"An option would replace the parameter {min(twice)}.", "Give one of them, not both.")
    options = {wire.get(role): option for role, option in _OPTIONS.items()} | {
        "width": "--size",
        "height": "--size",
    }
    if missing := [field for field in wire.get("required", ()) if field not in {*ours, *order.params}]:
        wanted = dict.fromkeys(options.get(field, f"-p {field}=VALUE") for field in missing)
        raise BadInput(f"{name} needs {', '.join(missing)}.", f"Add {' and '.join(wanted)}.")

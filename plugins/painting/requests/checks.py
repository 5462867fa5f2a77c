"""Holding a request against what its model takes. Nothing is dropped or coerced: it fits or is refused."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from paintonce.ipc.paintings import Painting as Request
from paintonce.plugins import BadInput, suggest
from paintonce.plugins.painting.providers.fetched import NO_SUCH_MODEL
from paintonce.plugins.painting.providers.providers import Provider
from paintonce.plugins.painting.requests import masks, sizes
from paintonce.plugins.painting.requests.inputs import Inputs as Inputs
from paintonce.plugins.painting.requests.inputs import label
from paintonce.plugins.painting.requests.spec import Spec
from paintonce.plugins.transport import Model, Parameter, Size

MAX_PROMPT_CHARACTERS = 100_000
MAX_PARAMS_BYTES = 100_000
_HOW_TO_STATE = {
    "-n": "max_count = MOST",
    "--size": "sides = [LEAST, MOST]",
    "--aspect": 'aspects = ["W:H"]',
    "--seed": "max_seed = MOST",
    "--negative": "negative = true",
    "--mask": 'mask = "white" or "black" with wire.mask_field = "ITS_NAME"',
}
_TYPES: dict[str, tuple[tuple[type, ...], str]] = {
    "string": ((str,), "text"),
    "integer": ((int,), "a whole number"),
    "number": ((int, float), "a number"),
    "boolean": ((bool,), "true or false"),
    "array": ((list,), "a JSON list"),
    "object": ((dict,), "a JSON object"),
}


def check_options(request: Request, provider: Provider, model: Model, inputs: Inputs) -> Spec:
    """Check everything but the prompt, and name every fault at once."""
    provider.require_on_sale(model)
    name = f"{provider.name}/{model.name}"
    # Any other fault would state as a fact what nobody knows.
    if provider.why_unread(model.name) and (options := lacking(request, model)):
        raise unread(provider, model, options)
    faults = list(_simple_faults(request, provider, model, name))
    try:
        check_params(request.params, model, name, provider.transport.reserved)
    except BadInput as fault:
        faults.append(fault)
    size = aspect = None
    pictures = []
    try:
        size, aspect = sizes.choose(request, model, name)
    except BadInput as fault:
        faults.append(fault)
    for path in request.images[: model.images[1]]:
        try:
            pictures.append(inputs.photo(path))
        except BadInput as fault:
            faults.append(fault)
    try:
        if request.mask and model.mask:
            mask = inputs.mask(request.mask)
            if pictures and len(pictures) == len(request.images):
                masks.require_same_size(mask.size, pictures[0].size, label(request.mask))
    except BadInput as fault:
        faults.append(fault)
    if faults:
        raise faults[0] if len(faults) == 1 else BadInput("\n".join(map(str, faults)))
    return replace(as_asked(request, model.name, inputs), size=size, aspect=aspect)


def lacking(request: Request | Spec, model: Model) -> list[str]:
    """The options in use that the model's facts do not allow at all."""
    size, aspect = request.size, request.aspect
    has_shape = bool(model.sizes or model.sides or model.area or model.aspects)
    unknown = {
        "-n": request.n > model.max_count,
        "--size": size and not (sizes.fits(size, model) if isinstance(size, Size) else has_shape),
        "--aspect": aspect and not (model.aspects if isinstance(request, Spec) else has_shape),
        "--seed": request.seed is not None and model.max_seed is None,
        "--negative": request.negative and not model.negative,
        "--image": len(request.images) > model.images[1],
        "--mask": request.mask and not masks.can_mark(model),
    }
    return [option for option, is_unknown in unknown.items() if is_unknown]


def unread(provider: Provider, model: Model, options: list[str]) -> BadInput:
    why = provider.why_unread(model.name)
    hints = _HOW_TO_STATE | {"--image": provider.transport.facts_hint}
    first = f"Check the name.{provider.close_match(model.name)}" if why == NO_SUCH_MODEL else "Try again."
    return BadInput(
        f"It is not known how {provider.name}/{model.name} takes {' or '.join(options)}, "
        f"as its schema could not be read: {why}.",
        f"{first} Or state {', '.join(hints[option] for option in options)} under {provider.table(model)}. "
        "A prompt alone needs no schema.",
        code="SCHEMA_UNAVAILABLE",
    )


def check_params(params: Mapping[str, Any], model: Model, name: str, reserved: Collection[str] = ()) -> None:
    """A vendor may ignore a parameter that it does not know, and bill the picture."""
    if model.params is None:
        return
    for key in sorted(params.keys() - {*reserved}):
        if key not in model.params:
            offered = model.params.keys() - {*reserved}
            step = suggest(key, offered) if offered else "It has none that -p can set."
            raise BadInput(f"{name} has no parameter {key!r} that -p can set.", step)
        if wanted := _unmet(model.params[key], params[key]):
            raise BadInput(f"{name} does not take {str(params[key])[:80]!r} as {key}.", f"Give {wanted}.")


def _unmet(parameter: Parameter, value: Any) -> str:
    """What the parameter wants, if the value is not that."""
    value = parameter.as_sent(value)
    if value is None:
        return ""  # it asks for the default
    if parameter.choices:
        return "" if value in parameter.choices else f"one of: {', '.join(map(str, parameter.choices))[:500]}"
    kinds, words = _TYPES.get(parameter.type, ((type(value),), ""))
    if type(value) not in kinds:
        return words
    if type(value) in (int, float):
        if parameter.least is not None and value < parameter.least:
            return f"at least {parameter.least:g}"
        if parameter.most is not None and value > parameter.most:
            return f"at most {parameter.most:g}"
    return ""


def as_asked(request: Request, model: str, inputs: Inputs) -> Spec:
    """The options as given, and the content of the user's own files. `model` is in its one true spelling."""
    return Spec(
        model=model,
        prompt=request.prompt,
        n=request.n,
        size=None if request.size is None else sizes.parse_size(request.size),
        aspect=None if request.aspect is None else sizes.lowest_terms(request.aspect),
        seed=request.seed,
        negative=request.negative or None,
        images=tuple(inputs.image(path) for path in request.images),
        mask=inputs.image(request.mask) if request.mask else None,
        params=request.params,
    )


def check_prompt(prompt: str, provider: Provider, model: Model) -> None:
    if not prompt.strip():
        raise BadInput("The prompt is empty.", "Say what to paint.")
    if len(prompt) > MAX_PROMPT_CHARACTERS:
        raise BadInput(
            f"The prompt is over the limit of {MAX_PROMPT_CHARACTERS:,} characters.", "Shorten it."
        )
    if model.max_prompt and len(prompt) > model.max_prompt:
        raise BadInput(
            f"The prompt is over the {model.max_prompt:,} characters that {provider.name}/{model.name} reads.",
            "Shorten it, or choose another model.",
        )


def _simple_faults(request: Request, provider: Provider, model: Model, name: str) -> Iterator[BadInput]:
    other = "Leave it out, or see `paintonce models` for one that does."
    fewest, most = model.images
    if not 1 <= request.n <= model.max_count:
        counts = f"1 to {model.max_count} images" if model.max_count > 1 else "one image"
        yield BadInput(
            f"{name} makes {counts} per request, not {request.n}.",
            "For more, use `batch` with --repeat." if request.n > 0 else "Ask for 1 or more.",
        )
    if request.seed is not None and model.max_seed is None:
        yield BadInput(f"{name} takes no seed.", other)
    elif not 0 <= (request.seed or 0) <= (model.max_seed or 0):
        yield BadInput(f"The seed is outside what {name} takes.", f"Use 0 to {model.max_seed}.")
    if request.negative and not model.negative:
        yield BadInput(f"{name} takes no negative prompt.", other)
    elif len(request.negative or "") > MAX_PROMPT_CHARACTERS:
        yield BadInput(f"The negative prompt is over {MAX_PROMPT_CHARACTERS:,} characters.", "Shorten it.")
    if request.images and not most and model.fetched:
        yield BadInput(
            f"The schema of {name} has no one input that is known to be the photo, so it takes no input image.",
            f"If its page names one, state {provider.transport.facts_hint} under {provider.table(model)}.",
        )
    elif request.images and not most:
        able = [f"{provider.name}/{m.name}" for m in provider.models.values() if m.images[1]][:3]
        yield BadInput(f"{name} takes no input image.", f"These do: {', '.join(able)}." if able else other)
    elif not fewest <= len(request.images) <= most:
        count = f"{fewest} to {most}" if fewest < most else str(most)
        wanted = f"{count} input images" if fewest < most or most > 1 else f"{count} input image"
        yield BadInput(f"{name} takes {wanted}, not {len(request.images)}.", "Give each with --image.")
    if request.mask and not masks.can_mark(model):
        yield masks.refusal(provider.name, model)
    elif request.mask and not request.images:
        yield BadInput("A mask needs an image to apply to.", "Add --image.")
    for reserved in sorted(request.params.keys() & provider.transport.reserved):
        yield BadInput(
            f"-p cannot set {reserved!r}, as that would get around the checks and the price.",
            "Use paintonce's own option for it, which --help lists.",
        )
    try:
        if len(msgspec.json.encode(request.params)) > MAX_PARAMS_BYTES:
            yield BadInput(
                f"The parameters are over {MAX_PARAMS_BYTES:,} bytes.", "Give images with --image."
            )
    except (TypeError, RecursionError):
        yield BadInput("The parameters cannot be written as JSON.", "Use text, numbers, lists and tables.")

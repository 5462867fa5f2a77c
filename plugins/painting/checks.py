"""Holding a request against what its model takes. Nothing is dropped or coerced: it fits or is refused."""

import math
import re
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import msgspec

from paintonce.ipc.paintings import Painting as Request
from paintonce.plugins import BadInput
from paintonce.plugins.painting import images
from paintonce.plugins.painting.providers import Provider
from paintonce.plugins.painting.records import Image, Spec
from paintonce.plugins.transport import Model, Size

MAX_PROMPT_CHARACTERS = 100_000
MAX_PARAMS_BYTES = 100_000
_USUAL_AREA = 1024 * 1024
# Vendors round their listed sizes: 1664x928 is sold as 16:9.
_LISTED_TOLERANCE = 0.012


class Inputs:
    """Reads each input file once, however many rows use it."""

    def __init__(self) -> None:
        self.paths: dict[str, str] = {}  # by name in the store
        self._read: dict[str, tuple[Image, int]] = {}
        self._masks: set[str] = set()

    def image(self, path: str) -> tuple[Image, int]:
        if path not in self._read:
            image, data = images.read_input(path)
            self._read[path] = image, len(data)
            self.paths[image.name] = path
        return self._read[path]

    def mask(self, path: str) -> Image:
        mask, _ = self.image(path)
        if path not in self._masks:
            images.convert_mask(Path(path).read_bytes(), "white")
            self._masks.add(path)
        return mask


def check_options(request: Request, provider: Provider, model: Model, inputs: Inputs) -> Spec:
    """Check everything but the prompt, and name every fault at once."""
    name = f"{provider.name}/{model.name}"
    faults = list(_simple_faults(request, provider, model, name))
    size = aspect = mask = None
    pictures = []
    try:
        size, aspect = _shape(request, model, name)
    except BadInput as fault:
        faults.append(fault)
    for path in request.images[: model.images[1]]:
        try:
            picture, length = inputs.image(path)
            if model.max_image_bytes and length > model.max_image_bytes:
                raise BadInput(
                    f"{path} is over the {model.max_image_bytes:,} bytes that {name} takes.",
                    "Make it smaller.",
                )
            pictures.append(picture)
        except BadInput as fault:
            faults.append(fault)
    try:
        mask = inputs.mask(request.mask) if request.mask and model.mask else None
        if mask and pictures and mask.size != pictures[0].size:
            raise BadInput(
                f"The mask {request.mask} is not the same size as the first input image.", "Resize it."
            )
    except BadInput as fault:
        faults.append(fault)
    if faults:
        raise faults[0] if len(faults) == 1 else BadInput("\n".join(map(str, faults)))
    negative = request.negative or None
    return Spec(
        model.name, "", request.n, size, aspect, request.seed, negative, tuple(pictures), mask, request.params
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


def describe_sizes(model: Model) -> str:
    ranged = [
        model.sides and "sides {} to {}".format(*model.sides),
        model.area and "{:,} to {:,} pixels".format(*model.area),
        model.step > 1 and f"multiples of {model.step}",
        model.max_ratio and f"at most {model.max_ratio:g}:1",
    ]
    parts = [
        ", ".join(model.sizes),
        ", ".join(part for part in ranged if part) if model.sides or model.area else "",
        f"aspect {', '.join(model.aspects)}" if model.aspects else "",
    ]
    return "; or ".join(filter(None, parts)) or "no choice of size"


def _simple_faults(request: Request, provider: Provider, model: Model, name: str) -> Iterator[BadInput]:
    other = "Leave it out, or see `paintonce models` for one that does."
    fewest, most = model.images
    if not 1 <= request.n <= model.max_count:
        counts = f"1 to {model.max_count} images" if model.max_count > 1 else "one image"
        yield BadInput(
            f"{name} makes {counts} per request, not {request.n}.",
            "For more, use `batch` with --seeds or --take." if request.n > 0 else "Ask for 1 or more.",
        )
    if request.seed is not None and model.max_seed is None:
        yield BadInput(f"{name} takes no seed.", other)
    elif not 0 <= (request.seed or 0) <= (model.max_seed or 0):
        yield BadInput(f"The seed is outside what {name} takes.", f"Use 0 to {model.max_seed}.")
    if request.negative and not model.negative:
        yield BadInput(f"{name} takes no negative prompt.", other)
    elif len(request.negative or "") > MAX_PROMPT_CHARACTERS:
        yield BadInput(f"The negative prompt is over {MAX_PROMPT_CHARACTERS:,} characters.", "Shorten it.")
    if request.images and not most:
        able = [f"{provider.name}/{m.name}" for m in provider.models.values() if m.images[1]][:3]
        yield BadInput(f"{name} takes no input image.", f"These do: {', '.join(able)}." if able else other)
    elif not fewest <= len(request.images) <= most:
        wanted = (
            f"{fewest} to {most} input images" if fewest < most else f"{most} input image{'s' * (most > 1)}"
        )
        yield BadInput(f"{name} takes {wanted}, not {len(request.images)}.", "Give each with --image.")
    if request.mask and not model.mask:
        yield BadInput(f"{name} takes no mask.", other)
    elif request.mask and not request.images:
        yield BadInput("A mask needs an image to apply to.", "Add --image.")
    for reserved in sorted(request.params.keys() & provider.transport.reserved):
        yield BadInput(
            f"-p cannot set {reserved!r}, as that would get around the checks and the price.",
            "Use the option for it.",
        )
    try:
        if len(msgspec.json.encode(request.params)) > MAX_PARAMS_BYTES:
            yield BadInput(
                f"The parameters are over {MAX_PARAMS_BYTES:,} bytes.", "Give images with --image."
            )
    except (TypeError, RecursionError):
        yield BadInput("The parameters cannot be written as JSON.", "Use text, numbers, lists and tables.")


def _shape(request: Request, model: Model, name: str) -> tuple[Size | None, str | None]:
    takes = f"It takes {describe_sizes(model)}."
    if request.size is not None and request.aspect is not None:
        raise BadInput("Both a size and an aspect were given.", "Give one.")
    if request.size is not None:
        size = Size(*_pair(request.size, "xX×*", "a size", "WIDTHxHEIGHT, such as 1024x768"))
        if not _fits(size, model):
            raise BadInput(f"{name} does not take the size {size.text()}.", takes)
        return size, None
    if request.aspect is None:
        return None, None
    width, height = _pair(request.aspect, ":", "an aspect", "WIDTH:HEIGHT, such as 16:9")
    ratio = Fraction(width, height)
    for aspect in model.aspects:
        if aspect == "any" and max(ratio, 1 / ratio) <= (model.max_ratio or math.inf):
            return None, f"{width}:{height}"
        if re.fullmatch(r"\d+:\d+", aspect) and Fraction(aspect.replace(":", "/")) == ratio:
            return None, aspect
    if sizes := list(_sizes_with(ratio, model)):
        return min(
            sizes,
            key=lambda size: (
                size.width * size.height > _USUAL_AREA,
                abs(size.width * size.height - _USUAL_AREA),
            ),
        ), None
    raise BadInput(f"{name} has no size with the aspect {width}:{height}.", takes)


def _pair(text: str, separators: str, what: str, form: str) -> tuple[int, int]:
    if match := re.fullmatch(rf"\s*([1-9][0-9]{{0,5}})\s*[{separators}]\s*([1-9][0-9]{{0,5}})\s*", text):
        return int(match[1]), int(match[2])
    raise BadInput(f"{text[:40]!r} is not {what}.", f"Write {form}.")


def _fits(size: Size, model: Model) -> bool:
    if size.text() in model.sizes:
        return True
    shortest, longest = model.sides or (1, math.inf)
    smallest, largest = model.area or (1, math.inf)
    return (
        bool(model.sides or model.area)
        and all(shortest <= side <= longest and side % model.step == 0 for side in size)
        and smallest <= size.width * size.height <= largest
        and max(size) <= min(size) * (model.max_ratio or math.inf)
    )


def _sizes_with(ratio: Fraction, model: Model) -> Iterator[Size]:
    for text in model.sizes:
        size = Size(*map(int, text.split("x")))
        if abs(size.width / size.height / ratio - 1) < _LISTED_TOLERANCE:
            yield size
    # Multiples of 16 suit every diffusion model, whether or not its vendor says so.
    step = math.lcm(model.step, 16)
    for scale in range(step, 4096 // max(ratio.numerator, ratio.denominator) + 1, step):
        if _fits(size := Size(ratio.numerator * scale, ratio.denominator * scale), model):
            yield size

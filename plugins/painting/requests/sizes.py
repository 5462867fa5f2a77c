"""The sizes and aspects that a model takes."""

import math
import re
from collections.abc import Iterator
from fractions import Fraction

from paintonce.ipc.paintings import Painting as Request
from paintonce.plugins import BadInput
from paintonce.plugins.transport import Model, Size

_USUAL_AREA = 1024 * 1024
_ANY_SIDES = (1, 16384)  # paintonce's own ceiling, where the vendor states none
_MOST_SHOWN = 40
# Vendors round their listed sizes: 1664x928 is sold as 16:9.
_LISTED_TOLERANCE = 0.012


def describe(model: Model) -> str:
    limits = []
    if model.sides == _ANY_SIDES:
        limits.append("any size")
    elif model.sides:
        limits.append("sides {} to {}".format(*model.sides))
    if model.area:
        limits.append("{:,} to {:,} pixels".format(*model.area))
    if limits and model.step > 1:
        limits.append(f"multiples of {model.step}")
    if limits and model.max_ratio:
        limits.append(f"at most {model.max_ratio:g}:1")
    sizes = model.sizes if len(model.sizes) <= _MOST_SHOWN else (*model.sizes[:8], "…", *model.sizes[-8:])
    choices = [", ".join(sizes), ", ".join(limits)]
    if model.aspects:
        choices.append(f"aspect {', '.join(model.aspects)}")
    return "; or ".join(choice for choice in choices if choice) or "no choice of size"


def choose(request: Request, model: Model, name: str) -> tuple[Size | None, str | None]:
    """The size or the aspect to ask the vendor for, if the request names either."""
    takes = f"It takes {describe(model)}."
    if request.size is not None and request.aspect is not None:
        raise BadInput("Both a size and an aspect were given.", "Give one.")
    if request.size is not None:
        size = parse_size(request.size)
        if not fits(size, model):
            raise BadInput(f"{name} does not take the size {size.text()}.", takes)
        return size, None
    if request.aspect is None:
        return None, None
    width, height = _parse_aspect(request.aspect)
    ratio = Fraction(width, height)
    for aspect in model.aspects:
        if aspect == "any" and max(ratio, 1 / ratio) <= (model.max_ratio or math.inf):
            return None, f"{width}:{height}"
        if re.fullmatch(r"\d+:\d+", aspect) and Fraction(aspect.replace(":", "/")) == ratio:
            return None, aspect
    if sizes := list(_sizes_with(ratio, model)):
        return min(sizes, key=distance_from_usual), None
    raise BadInput(f"{name} has no size with the aspect {width}:{height}.", takes)


def parse_size(text: str) -> Size:
    return Size(*_pair(text, "xX×*", "a size", "WIDTHxHEIGHT, such as 1024x768"))


def lowest_terms(aspect: str) -> str:
    return "{}:{}".format(*Fraction(*_parse_aspect(aspect)).as_integer_ratio())


def has_aspect(shape: Size | str | None, aspect: str) -> bool:
    sides = _parse_aspect(shape) if isinstance(shape, str) else shape
    return sides is not None and _is_near(sides, Fraction(*_parse_aspect(aspect)))


def _is_near(sides: tuple[int, int], ratio: Fraction) -> bool:
    return abs(Fraction(*sides) / ratio - 1) < _LISTED_TOLERANCE


def _parse_aspect(text: str) -> tuple[int, int]:
    return _pair(text, ":", "an aspect", "WIDTH:HEIGHT, such as 16:9")


def distance_from_usual(size: Size) -> tuple[bool, int]:
    """Any size up to the usual area comes before a larger one."""
    area = size.width * size.height
    return area > _USUAL_AREA, abs(area - _USUAL_AREA)


def _pair(text: str, separators: str, what: str, form: str) -> tuple[int, int]:
    if match := re.fullmatch(rf"\s*([1-9][0-9]{{0,5}})\s*[{separators}]\s*([1-9][0-9]{{0,5}})\s*", text):
        return int(match[1]), int(match[2])
    raise BadInput(f"{text[:40]!r} is not {what}.", f"Write {form}.")


def fits(size: Size, model: Model) -> bool:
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
        if _is_near(size, ratio):
            yield size
    # Multiples of 16 suit every diffusion model, whether or not its vendor says so.
    step = math.lcm(model.step, 16)
    for scale in range(step, 4096 // max(ratio.numerator, ratio.denominator) + 1, step):
        if fits(size := Size(ratio.numerator * scale, ratio.denominator * scale), model):
            yield size

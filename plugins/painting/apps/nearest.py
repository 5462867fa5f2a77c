"""The size or aspect of a model that comes nearest to a size which it may not have."""

import math
from collections.abc import Iterator
from fractions import Fraction

from paintonce.plugins.painting.requests import sizes
from paintonce.plugins.transport import Model, Size

_LONGEST_SIDE = 8192
_SAME_SHAPE = 0.012  # vendors round their sizes, and a margin this thin is hardly seen


def shape(text: str, model: Model) -> tuple[str | None, str | None]:
    """A size, or an aspect, or neither if the model gives no choice."""
    wanted = sizes.parse_size(text)
    if sizes.fits(wanted, model):
        return wanted.text(), None
    if choices := [size for size in _candidates(wanted, model) if sizes.fits(size, model)]:
        best = min(_skew(size, wanted) for size in choices)
        alike = (size for size in choices if _skew(size, wanted) <= best + _SAME_SHAPE)
        # Scaling down loses nothing, so a size that is large enough comes first.
        return min(
            alike, key=lambda size: (math.prod(size) < math.prod(wanted), _cost(size, wanted))
        ).text(), None
    if "any" in model.aspects:
        most = Fraction(model.max_ratio or _LONGEST_SIDE).limit_denominator(100)
        ratio = min(max(Fraction(*wanted), 1 / most), most)
        return None, f"{ratio.numerator}:{ratio.denominator}"
    aspects = [aspect for aspect in model.aspects if aspect.replace(":", "", 1).isdigit()]
    return None, min(aspects, key=lambda each: _skew(Size(*map(int, each.split(":"))), wanted), default=None)


def _candidates(wanted: Size, model: Model) -> Iterator[Size]:
    yield from map(sizes.parse_size, model.sizes)
    # Multiples of 16 suit every diffusion model, whether or not its vendor says so.
    step, (shortest, longest) = math.lcm(model.step, 16), model.sides or (1, _LONGEST_SIDE)
    ratio = min(max(wanted) / min(wanted), model.max_ratio or math.inf)
    for long in range(step, min(longest, _LONGEST_SIDE) + 1, step):
        exact = max(long / ratio, shortest) / step
        for short in {math.floor(exact) * step, math.ceil(exact) * step} - {0}:
            yield Size(long, short) if wanted.width >= wanted.height else Size(short, long)


def _skew(size: Size, wanted: Size) -> float:
    return abs(math.log(size.width * wanted.height / (size.height * wanted.width)))


def _cost(size: Size, wanted: Size) -> float:
    """A step up in size is worth it if the picture then needs no margin."""
    return abs(math.log(math.prod(size) / math.prod(wanted))) + 20 * _skew(size, wanted)

"""Prices by area. `Model.price` buys the first megapixel, and `wire.next_megapixel` each further one.

`wire.unpriced` names parameters that change the price by an unknown amount.
"""

import math

from paintonce.plugins.transport import Money, Order, Quote

_MEGAPIXEL = 1024 * 1024


def quote(order: Order) -> Quote | None:
    """None for a model that is not priced this way. Each image is rounded up to whole megapixels."""
    model = order.model
    if order.params.keys() & model.wire.get("unpriced", ()):
        return Quote()
    if not (model.price and "next_megapixel" in model.wire):
        return None
    areas = [image.size.width * image.size.height for image in order.images]
    # A larger input is scaled down to the largest output.
    inputs = [_megapixels(min(area, model.area[1]) if model.area else area) for area in areas]
    # With no size, the output follows an input image or else fits in one megapixel.
    output = _megapixels(order.size.width * order.size.height) if order.size else max(inputs, default=1)
    further = output - 1 + (sum(inputs) if model.wire.get("inputs_billed") else 0)
    first, rate = Money.parse(model.price), Money.parse(model.wire["next_megapixel"])
    total = Money(first.amount + rate.amount * further, first.currency).times(order.n)
    return Quote(total, total)


def estimate(order: Order) -> Quote | None:
    """For a fetched price by the megapixel. None for any other."""
    model = order.model
    if model.price or not (model.estimate and order.size and model.wire.get("estimate_unit") == "megapixel"):
        return None
    return Quote(
        Money.parse(model.estimate).times(order.n * _megapixels(order.size.width * order.size.height))
    )


def _megapixels(pixels: int) -> int:
    return math.ceil(pixels / _MEGAPIXEL)

"""Seeds for redos and repeats. Each is derived from its purchase's token, so it is the same after a crash."""

from msgspec.structs import replace

from paintonce.plugins.painting.requests.spec import Spec
from paintonce.plugins.transport import Order, Transport


def seeded(order: Order, spec: Spec, transport: Transport) -> Order:
    if not (spec.own_seed and order.model.listed and order.model.max_seed and transport.wants_seed(order)):
        return order
    return replace(order, seed=order.certain_seed % (order.model.max_seed + 1))

"""`--price`: the most that one image costs, on the user's word. It lets a budget cover a model with no known price."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from paintonce.plugins import BadInput
from paintonce.plugins.transport import Money, Order, Quote


def check(price: str | None) -> None:
    try:
        if price is not None:
            Money.parse(price[:80])
    except BadInput as fault:
        raise BadInput(f"--price: {fault.message}", fault.next_step) from None


def applied(quote: Quote, order: Order) -> Quote:
    """It never lowers a known worst case, so one price for several models cannot let a dear one past a budget."""
    if order.price is None or quote.free:
        return quote
    stated = Money.parse(order.price).times(order.n * order.rate)
    if not quote.worst:
        return Quote(stated, stated, stated=order.price)
    is_higher = stated.currency == quote.worst.currency and stated.amount > quote.worst.amount
    return replace(quote, worst=stated, stated=order.price) if is_higher else quote


def notes(price: str | None, quotes: Iterable[tuple[str, Quote]]) -> Iterator[str]:
    """`quotes` pairs each with its model's name."""
    if price is not None:
        for model in sorted({model for model, quote in quotes if not (quote.stated or quote.free)}):
            yield f"{model} has a known worst case, which --price does not lower. `prices` in the config can."

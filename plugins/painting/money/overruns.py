"""When a vendor charges more than the listed worst case, later worst cases rise as much, until the list changes."""

import hashlib
import math
from fractions import Fraction

import msgspec

from paintonce.plugins import Reader, Transaction
from paintonce.plugins.painting.money.ledger import money, units
from paintonce.plugins.painting.providers.providers import Providers
from paintonce.plugins.painting.sql import first
from paintonce.plugins.transport import Model, Money, Quote

_NOTE = """INSERT INTO overrun (provider, model, price_list, cost, worst) VALUES (?1, ?2, ?3, ?4, ?5)
    ON CONFLICT DO UPDATE SET cost = ?4, worst = ?5 WHERE 1.0 * ?4 / ?5 > 1.0 * cost / worst"""
_FIND = "SELECT cost, worst FROM overrun WHERE provider = ? AND model = ? AND price_list = ?"


class Listed(msgspec.Struct, frozen=True):
    """A purchase's worst case before any overrun, and the prices that it came from. It is stored."""

    worst: Money | None = None
    price_list: str = ""


def price_list(model: Model, stated: str | None = None) -> str:
    if stated:
        return str(Money.parse(stated))
    # Rates by the token or the megapixel are among the transport's own notes.
    facts = model.price, model.prices, None if model.own_price else model.wire
    return hashlib.sha256(msgspec.json.encode(facts, order="sorted")).hexdigest()[:16]


def note(tx: Transaction, model: str, reported: Money | None, listed: Listed) -> None:
    if units(reported) > units(listed.worst) > 0:
        tx.execute(_NOTE, (*model.split("/", 1), listed.price_list, units(reported), units(listed.worst)))


def applied(db: Reader, provider: str, model: Model, quote: Quote) -> Quote:
    overrun = quote.worst and first(db, _FIND, (provider, model.name, price_list(model, quote.stated)))
    if not (quote.worst and overrun):
        return quote
    raised = math.ceil(Fraction(*overrun) * units(quote.worst))
    return msgspec.structs.replace(quote, worst=money(raised, quote.worst.currency))


def bind_to_prices(providers: Providers, tx: Transaction) -> None:
    """0.1.0 did not record which prices an overrun had passed. It is taken to be those of today."""
    for name, model in list(tx.execute("SELECT provider, model FROM overrun WHERE price_list = ''")):
        for provider in providers.working([name]):
            tx.execute(
                "UPDATE OR REPLACE overrun SET price_list = ? WHERE (provider, model, price_list) = (?, ?, '')",
                (price_list(provider.model(model)), name, model),
            )

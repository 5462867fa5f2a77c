"""OpenRouter's list of image models, which gives each one's parameters under the request's own names."""

import re
from contextlib import suppress
from decimal import Decimal
from typing import Any
from urllib.parse import quote

from msgspec.structs import replace

from paintonce.plugins.transport import Listing, Model, Money, Parameter, Transport

_MODELS = "/images/models"
_OPTIONS = ("n", "seed", "size", "aspect_ratio", "input_references")
_MAX_SEED = 2**31 - 1


async def read_model(transport: Transport, name: str) -> Model | None:
    entries = [entry for entry in (await transport.call("GET", _MODELS))["data"] if entry["id"] == name]
    if not entries:
        return None
    model = _facts(name, entries[0]["supported_parameters"])
    with suppress(Exception):  # it is only an estimate
        endpoints = (await transport.call("GET", f"{_MODELS}/{quote(name)}/endpoints"))["endpoints"]
        return replace(model, estimate=_estimate([price for each in endpoints for price in each["pricing"]]))
    return model


async def search(transport: Transport, text: str) -> list[Listing]:
    """The list is short, and OpenRouter has no search of its own."""
    words = text.lower().split()
    return [
        Listing(entry["id"], entry.get("description") or "")
        for entry in (await transport.call("GET", _MODELS))["data"]
        if all(word in f"{entry['id']} {entry.get('name')}".lower() for word in words)
    ]


def _facts(name: str, supported: dict[str, Any]) -> Model:
    count, references = supported.get("n", {}), supported.get("input_references", {})
    own = {
        field: Parameter(
            choices=tuple(about.get("values", ())), least=about.get("min"), most=about.get("max")
        )
        for field, about in supported.items()
        if field not in _OPTIONS
    }
    return Model(
        name=name,
        max_count=max(count.get("max", 1), 1),
        sizes=_values(supported, "size", r"[1-9]\d*x[1-9]\d*"),
        aspects=_values(supported, "aspect_ratio", r"[1-9]\d*:[1-9]\d*"),
        max_seed=supported["seed"].get("max", _MAX_SEED) if "seed" in supported else None,
        images=(references.get("min", 0), references.get("max", int(bool(references)))),
        wire={
            "choices": {field: [*map(str, each.choices)] for field, each in own.items() if each.choices},
            "params": [field for field, each in own.items() if not each.choices],
        },
    )


def _values(supported: dict[str, Any], field: str, pattern: str) -> tuple[str, ...]:
    return tuple(
        each for each in supported.get(field, {}).get("values", ()) if re.fullmatch(pattern, str(each))
    )


def _estimate(prices: list[Any]) -> str | None:
    """The dearest provider's price for a plain image. A price by the token comes with no count of tokens."""
    each = [price for price in prices if price["billable"] == "output_image" and price["unit"] == "image"]
    plain = [price for price in each if not price.get("variant")] or each
    cost = max((Decimal(str(price["cost_usd"])) for price in plain), default=0)
    return str(Money.parse(f"{cost:.9f} USD")) if cost > 0 else None

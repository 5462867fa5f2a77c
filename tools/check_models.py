"""Compare the built-in prices and retirement dates with the table that LiteLLM's package ships.

Run it as `make check-models` before a release. LiteLLM can be wrong too, so check a difference at the vendor.
"""

import argparse
import datetime
import importlib
import json
import sys
from collections.abc import Iterator, Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any

from paintonce import contrib_transports
from paintonce.plugins.transport import Model, Money, Transport

TABLE = "litellm/model_prices_and_context_window_backup.json"
PREFIXES = {
    "bfl": "black_forest_labs/",
    "dashscope": "dashscope/",
    "fal": "fal_ai/",
    "gemini": "gemini/",
    "openai": "",
    "replicate": "replicate/",
}
RATES = {
    "output": "output_cost_per_image_token",
    "image": "input_cost_per_image_token",
    "text": "input_cost_per_token",
}
GEMINI_RATES = {
    "image": "output_cost_per_image_token",
    "text": "output_cost_per_token",
    "input": "input_cost_per_token",
}
# Differences that were looked into, by model and LiteLLM's figure. A new figure is reported again.
EXPLAINED = {
    ("openrouter/google/gemini-3.1-flash-image", "0.045"): "That is the price at 512 pixels.",
    ("gemini/gemini-3.1-flash-image", "0.045"): "That is the price at 512 pixels, and the default is 1K.",
}

Entry = Mapping[str, Any]


def differences(model: Model, entry: Entry) -> Iterator[tuple[str, object, object]]:
    """What differs, with our value and LiteLLM's."""
    if (theirs := entry.get("deprecation_date")) and theirs != str(model.retires):
        yield "retires", model.retires, theirs
    for what, ours, theirs in _prices(model, entry):
        # Tables round, as 0.0336 to 0.034.
        if theirs is not None and abs(Decimal(str(theirs)) - ours) > ours / 50:
            yield what, ours, theirs


def _prices(model: Model, entry: Entry) -> Iterator[tuple[str, Decimal, Any]]:
    plain = model.price or model.estimate
    if plain and (price := Money.parse(plain)).currency == "USD":
        yield "price", price.amount, entry.get("output_cost_per_image_1K", entry.get("output_cost_per_image"))
    for rule in model.prices:
        tier = rule.when.get("resolution") or rule.when.get("imageSize")
        yield f"price at {tier}", Money.parse(rule.price).amount, entry.get(f"output_cost_per_image_{tier}")
    rates = model.wire.get("usd_per_million", {})
    for kind, key in (GEMINI_RATES if "input" in rates else RATES).items():
        if kind in rates and entry.get(key):
            yield f"{kind} tokens, a million", Decimal(str(rates[kind])), Decimal(str(entry[key])).scaleb(6)


def entry_for(table: Mapping[str, Entry], vendor: str, model: Model) -> Entry | None:
    if vendor in PREFIXES and (own := table.get(PREFIXES[vendor] + model.name)):
        return own
    if "usd_per_million" not in model.wire:
        return None
    # A reseller that is listed at the maker's rates. The maker's retirement date is not the reseller's.
    name = model.same_as or model.name.rpartition("/")[2]
    makers = table.get(f"gemini/{name}") or table.get(name)
    return makers and {key: value for key, value in makers.items() if key != "deprecation_date"}


def transports() -> dict[str, type[Transport]]:
    places: dict[str, str] = {}
    contrib_transports.register_transports(places.__setitem__)
    split = {name: place.split(":") for name, place in places.items()}
    return {name: getattr(importlib.import_module(module), kind) for name, (module, kind) in split.items()}


def check(table: Mapping[str, Entry], today: datetime.date) -> tuple[list[str], list[str]]:
    """The faults, and the remarks."""
    faults, remarks = [], []
    for vendor, transport in transports().items():
        default = transport.models.get(transport.default_model)
        if default and default.retires:
            faults.append(f"{vendor}: its default model retires on {default.retires}")
        compared = 0
        for model in transport.models.values():
            name, successor = f"{vendor}/{model.name}", transport.models.get(model.successor)
            if model.successor and (not successor or (successor.retires or datetime.date.max) <= today):
                faults.append(f"{name}: its successor is not listed, or has retired")
            if not (entry := entry_for(table, vendor, model)):
                continue
            compared += 1
            for what, ours, theirs in differences(model, entry):
                line = f"{name}: {what} is {ours or 'not given'} here, and {theirs} in LiteLLM"
                if reason := EXPLAINED.get((name, str(theirs))):
                    remarks.append(f"{line}. {reason}")
                else:
                    faults.append(line)
        remarks.append(f"{vendor}: compared {compared} of {len(transport.models)} models")
    return faults, remarks


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where LiteLLM is installed")
    folder = parser.parse_args().folder
    if not (found := sorted(folder.glob(f"**/{TABLE}"))):
        parser.error(f"{folder} holds no {TABLE}")
    faults, remarks = check(json.loads(found[0].read_text("utf-8")), datetime.date.today())
    print(*remarks, "", *faults, f"Differences to look into: {len(faults)}", sep="\n")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())

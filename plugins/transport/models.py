"""Facts about a vendor's models. They are data, in one format for transports and for the user's config."""

import datetime
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct


class PriceRule(Struct, frozen=True, forbid_unknown_fields=True):
    """The price of one image when the request has all these parameter values. `size` counts as one."""

    when: dict[str, Any]
    price: str


class Parameter(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """What a vendor's schema says of one input. What it does not say is left out."""

    type: str = ""  # as in JSON Schema
    choices: tuple[Any, ...] = ()
    least: float | None = None
    most: float | None = None

    def as_sent(self, value: Any) -> Any:
        """A number that was typed for a text goes as text."""
        return str(value) if self.type == "string" and type(value) in (int, float) else value


class Listing(Struct, frozen=True):
    """A model in a vendor's catalogue."""

    name: str
    description: str = ""


class Model(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What a model takes and costs. Whatever is not declared here is refused before paying."""

    name: str
    aliases: tuple[str, ...] = ()
    listed: bool = True
    fetched: str = ""  # the day on which these facts were read from the vendor, if they were
    same_as: str = ""  # its maker's name for it, where the last part of `name` is not that
    retires: datetime.date | None = None  # the first day on which the vendor no longer sells it
    successor: str = ""  # the model of the same vendor to use then
    task: bool = True  # the vendor answers with a task id, so the request survives a crash
    max_count: int = 1
    sizes: tuple[str, ...] = ()  # exact choices, as WxH
    sides: tuple[int, int] | None = None  # or any size with both sides in this range,
    area: tuple[int, int] | None = None  # this many pixels,
    step: int = 1  # sides that are multiples of this,
    max_ratio: float | None = None  # and the long side at most this many times the short one
    aspects: tuple[str, ...] = ()  # for models that take W:H in place of a size; "any" allows all
    max_seed: int | None = None  # None: the model takes no seed
    negative: bool = False
    images: tuple[int, int] = (0, 0)  # fewest and most input images
    max_image_bytes: int | None = None  # a larger input image is made to fit,
    max_image_side: int | None = None  # as is one with a longer side
    max_image_pixels: int | None = None  # or more pixels,
    max_total_image_bytes: int | None = None  # and as are all of a request's together
    output_format: str = ""  # what it makes unless the parameter of that name is set; empty if not known
    # How the vendor marks the area to repaint. With "unknown", a mask is refused until the user says.
    mask: Literal["white", "black", "alpha", "unknown"] | None = None
    max_prompt: int | None = None  # characters
    params: dict[str, Parameter] | None = None  # all that `-p` may set. None: not known, so anything
    price: str | None = None  # per image, when no rule matches
    prices: tuple[PriceRule, ...] = ()  # the first match wins
    estimate: str | None = None  # per image, for a price that is no worst case. `price` beats it
    price_date: str = ""
    own_price: bool = False  # the user set the price, so the vendor's list of rates does not apply
    economy: float | None = None  # the share of the price that the vendor's batch API charges, if it has one
    economy_doubtful: bool = False  # the vendor's own pages disagree on whether that API takes this model
    tasks: int | None = None  # documented limit on tasks running at once
    per_second: float | None = None  # documented limit on submits
    wire: dict[str, Any] = {}  # the transport's own notes: route, field names


def extend_models(known: Mapping[str, Model], tables: Mapping[str, Mapping[str, Any]]) -> dict[str, Model]:
    """Add or amend models. A table's `like` names a model to take the other facts from."""
    models = dict(known)
    for name, table in tables.items():
        facts = dict(table)
        like = facts.pop("like", None)
        if like is not None and like not in models:
            raise ValueError(f"model {name!r} is like {like!r}, which is not a known model")
        base = msgspec.to_builtins(models[like or name]) if like or name in models else {}
        if like:
            base |= {"aliases": (), "same_as": "", "retires": None, "successor": ""}
        if "price" in facts:
            base["prices"] = ()
        wire = base.get("wire", {}) | facts.get("wire", {})
        models[name] = msgspec.convert(base | facts | {"name": name, "wire": wire}, Model)
    return models


def read_models(module_file: str) -> dict[str, Model]:
    """Read the TOML file beside a transport's module: one table per model, after shared top-level facts."""
    document = tomllib.loads(Path(module_file).with_suffix(".toml").read_text("utf-8"))
    tables = document.pop("models")
    return extend_models({}, {name: t if "like" in t else document | t for name, t in tables.items()})

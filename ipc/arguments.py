"""What several operations take, and how it is made ready for the wire."""

import os
import re
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypedDict

from paintonce.ipc.jobs import Selection
from paintonce.ipc.paintings import Price

AnyPath = str | os.PathLike[str]


class JobOptions(TypedDict, total=False):
    queue: str | None
    priority: int
    key: str | None
    start_at: float | None  # Unix time
    timeout: float | None
    attempts: int | None
    metadata: dict[str, Any]


class Filter(TypedDict, total=False):
    type: str | None
    queue: str | None
    batch: str | None
    client: str | None
    key: str | None
    state: str | Sequence[str] | None
    code: str | None
    metadata: dict[str, Any]


class SubscribeOptions(Filter, total=False):
    since: int | None
    on_removed: Callable[[str], object] | None


class PictureOptions(TypedDict, total=False):
    """What to paint, besides the prompt."""

    model: str | None
    n: int
    size: str | None
    aspect: str | None
    seed: int | None
    negative: str | None
    images: Sequence[AnyPath]  # paths or URLs
    mask: AnyPath | None
    refetch: bool
    params: dict[str, Any]
    price: str | None


class RunOptions(TypedDict, total=False):
    """What `batch` and `rerun` both take."""

    limit: int | None
    sample: int | None
    skip_faults: bool
    budget: Sequence[str] | None
    new_budget: bool
    price: str | None
    economy: bool | None
    refetch: bool
    dry_run: bool
    approved: int | None
    approved_price: Price | None
    ticket: str | None


def select(ids: Iterable[str] | None, filter: Filter) -> Selection:
    fields: dict[str, Any] = dict(filter)
    states: Any = many(state) if (state := fields.pop("state", None)) else None
    return Selection(ids=None if ids is None else many(ids), states=states, **fields)


def new_key() -> str:
    # With a key, a call can be repeated after a lost connection. Time first keeps the index compact.
    return f"auto-{time.time_ns() >> 20:x}{os.urandom(8).hex()}"


def many(values: Iterable[str]) -> list[str]:
    return [values] if isinstance(values, str) else list(values)


def absolute(path: AnyPath) -> str:
    # Not abspath, which would drop the final slash that marks a folder.
    path = os.path.expanduser(path)
    return path if os.path.isabs(path) else os.path.join(os.getcwd(), path)


def is_url(text: str) -> bool:
    """Of any scheme, so that one which cannot be fetched is refused as a URL and not as a missing file."""
    return bool(re.match(r"\s*[A-Za-z][A-Za-z0-9+.-]*://", text))


def _photo(source: AnyPath) -> str:
    return source.strip() if isinstance(source, str) and is_url(source) else absolute(source)


def with_absolute_paths(options: PictureOptions) -> dict[str, Any]:
    images, mask = options.get("images", ()), options.get("mask")
    paths = [images] if isinstance(images, str | os.PathLike) else images
    return {
        **options,
        "images": [_photo(path) for path in paths],
        "mask": None if mask is None else _photo(mask),
    }

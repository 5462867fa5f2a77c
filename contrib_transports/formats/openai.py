"""OpenAI's Images format, which many gateways and servers copy."""

import math
import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from fractions import Fraction
from typing import Any

import httpx
import msgspec

from paintonce.contrib_transports.formats.common import outcome
from paintonce.contrib_transports.formats.flat import given
from paintonce.plugins.transport import (
    BadKey,
    BadRequest,
    Blocked,
    Busy,
    Done,
    Failed,
    Money,
    NoCredit,
    Order,
    Quote,
    Size,
    TaskFailed,
    VendorError,
)

RESERVED = frozenset(
    {"model", "prompt", "n", "size", "width", "height", "aspect_ratio", "seed", "negative_prompt"}
    | {"image", "image[]", "images", "mask", "stream", "partial_images", "async"}
    # What gateways pass on to other makers' models as a count or a size.
    | {"num_images", "batch_size", "image_size", "sequential_image_generation"}
)

CODES: Mapping[str, type[VendorError]] = {
    "rate_limit_exceeded": Busy,
    "slow_down": Busy,
    "server_is_overloaded": Busy,
    "insufficient_quota": NoCredit,
    "insufficient_user_quota": NoCredit,
    "credit_balance_exhausted": NoCredit,
    "billing_hard_limit_reached": NoCredit,
    "organization_spend_limit_exceeded": NoCredit,
    "project_spend_limit_exceeded": NoCredit,
    "organization_usage_limit_exceeded": NoCredit,
    "invalid_api_key": BadKey,
    "moderation_blocked": Blocked,
    "content_policy_violation": Blocked,
    "model_not_found": BadRequest,
    # Azure's, which relays pass on.
    **dict.fromkeys(
        ("content_filter", "contentFilter", "ContentFiltered", "ResponsibleAIPolicyViolation"), Blocked
    ),
    **dict.fromkeys(("RateLimitReached", "EngineOverloaded"), Busy),
    **dict.fromkeys(("DeploymentNotFound", "OperationNotSupported", "unknown_model"), BadRequest),
    "InsufficientQuota": NoCredit,
}

_ITEM_FIELDS = {"b64_json", "base64_json", "url", "revised_prompt"}
_USUAL_SIZE = Size(1024, 1024)
_DEAREST_SIZE = Size(2880, 2880)  # the largest square; at equal area, other shapes take fewer tokens
_MOST_TOKENS_PER_INPUT = 1536
_PROMPT_FRAME_TOKENS = 16


def normalize(base_url: str, prefix: str) -> str:
    """Drop the route from a whole endpoint, and give a bare origin the usual prefix."""
    url = re.sub(r"/images(/generations|/edits)?$", "", base_url.rstrip("/"))
    bare_origin = url == base_url.rstrip("/") and httpx.URL(url).path == "/"
    return url + prefix if bare_origin else url


def fields(order: Order, separator: str = "x") -> dict[str, Any]:
    # The count always goes out: behind a gateway, the default may be 4.
    return order.params | given(
        model=order.model.name,
        prompt=order.prompt,
        n=order.n,
        size=order.size.text(separator) if order.size else None,
        aspect_ratio=order.aspect,
        seed=order.seed,
        negative_prompt=order.negative,
    )


def seedream_fields(order: Order) -> dict[str, Any]:
    """Seedream's dialect has no count, and takes its input images in the JSON."""
    images = [image.data_uri() for image in order.images]
    return {name: value for name, value in fields(order).items() if name != "n"} | given(image=images or None)


def build(
    request: Callable[..., httpx.Request],
    order: Order,
    body: Mapping[str, Any],
    *,
    prefix: str = "",
    many: str = "image[]",
) -> httpx.Request:
    """A generation or, with input images, a multipart edit. `many` names the parts if there are several."""
    if not order.images:
        return request("POST", f"{prefix}/images/generations", json=body)
    name = many if len(order.images) > 1 else "image"
    files = [(name, image.part(f"image{index}")) for index, image in enumerate(order.images)]
    if order.mask:
        files.append(("mask", order.mask.part("mask")))
    return request("POST", f"{prefix}/images/edits", files=form(body) + files)


def form(body: Mapping[str, Any]) -> list[Any]:
    """Fields as multipart parts. Passed as httpx's `files`, they stay multipart even with no file."""
    return [(name, (None, v if isinstance(v, str) else msgspec.json.encode(v))) for name, v in body.items()]


def sources(items: list[dict[str, Any]] | None) -> list[str | None]:
    """Gateways ignore `response_format`, so take whichever form is there."""
    return [item.get("b64_json") or item.get("base64_json") or item.get("url") for item in items or ()]


def read(body: Any, order: Order) -> Done | Failed:
    if not body.get("data") and body.get("error"):
        return failure(body, order)
    found = sources(body["data"])
    if not any(found) and any(item and not item.keys() & _ITEM_FIELDS for item in body["data"] or ()):
        raise ValueError("this is not a reply of the Images API")
    return outcome(found, body["data"], cost=_cost(body.get("usage"), order, has_image=any(found)))


def failure(body: Any, order: Order) -> Failed:
    """An error inside a 200. Only its usage says anything about the bill."""
    code, message = explain(body)
    kind = Blocked if CODES.get(code) is Blocked else TaskFailed
    cost = _cost(body.get("usage"), order, has_image=False)
    return Failed(kind(f"{code}: {message}" if code else message), "maybe", cost)


def explain(body: Any) -> tuple[str, str]:
    error = body.get("error") or body
    if isinstance(error, str):
        return "", error
    code, kind = str(error.get("code") or ""), str(error.get("type") or "")
    # Spent credit may come with the rate limit's code, or with none.
    if CODES.get(kind) is NoCredit or (code not in CODES and kind in CODES):
        code = kind
    inner = error.get("innererror") or error.get("inner_error")
    if code not in CODES and isinstance(inner, dict) and str(inner.get("code")) in CODES:
        code = inner["code"]
    return code, str(error.get("message") or error.get("detail") or "")


def is_metered(order: Order) -> bool:
    return "usd_per_million" in order.model.wire and not (order.model.price or order.model.own_price)


def quote(order: Order, params: Mapping[str, Any]) -> Quote:
    """Price a model that is billed by the token. What the vendor chooses is taken at its dearest."""
    # Frames, a second model that writes SVG, and a stored edit's inputs all take tokens beyond our count.
    if params.get("output_format") in ("gif", "svg") or "previous_request_id" in params:
        return Quote()
    grids, quality = order.model.wire["grid"], str(params.get("quality"))
    levels = [quality] if quality in grids else grids

    def output(size: Size) -> int:
        return order.n * max(_output_tokens(order, size, level) for level in levels)

    # No token is shorter than a byte.
    text = len(order.prompt.encode(errors="replace")) + _PROMPT_FRAME_TOKENS
    pixels = _MOST_TOKENS_PER_INPUT * (len(order.images) + bool(order.mask))
    return Quote(
        _price(order, text // 4, pixels, output(order.size or _USUAL_SIZE)),
        _price(order, order.n * text, order.n * pixels, output(order.size or _DEAREST_SIZE)),
    )


def _output_tokens(order: Order, size: Size, quality: str) -> int:
    """As OpenAI's calculator has it: a grid of patches, weighted by the area."""
    long = order.model.wire["grid"][quality]
    short = round(Fraction(long * min(size), max(size)))
    tokens: int = math.ceil(long * short * (2_000_000 + size.width * size.height) / 4_000_000)
    factor: float = order.model.wire.get("factor", {}).get(quality, 1)
    return round(tokens * factor)


def _cost(usage: Any, order: Order, *, has_image: bool) -> Money | None:
    if not is_metered(order):
        return None
    try:
        output, inputs = usage["output_tokens"], usage.get("input_tokens_details")
        if inputs:
            text, pixels = inputs["text_tokens"], inputs["image_tokens"]
        else:  # input of an unknown kind is taken at its dearest
            text, pixels = (0, usage["input_tokens"]) if order.images else (usage["input_tokens"], 0)
        # Gateways that do not count tokens report zeros.
        counted = min(text, pixels, output) >= 0 and (output if has_image else text + pixels + output)
        return _price(order, text, pixels, output) if counted else None
    except (LookupError, TypeError, AttributeError):
        return None


def _price(order: Order, text: int, pixels: int, output: int) -> Money:
    rates = order.model.wire["usd_per_million"]
    millionths = text * rates["text"] + pixels * rates["image"] + output * rates["output"]
    return Money(Decimal(str(millionths)).scaleb(-6) * order.rate, "USD")

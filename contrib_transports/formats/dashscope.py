"""Alibaba's bodies and results, which resellers pass through."""

from typing import Any

from paintonce.contrib_transports.formats.flat import given
from paintonce.plugins.transport import Order

RESERVED = frozenset(
    {"model", "input", "parameters", "prompt", "messages", "n", "size", "seed", "negative_prompt"}
    | {"stream", "enable_interleave", "enable_sequential", "max_images"}
)


def parameters(order: Order) -> dict[str, Any]:
    # The count always goes out: several models default to 4, and bill for 4.
    return order.params | given(n=order.n, size=order.size.text("*") if order.size else None, seed=order.seed)


def messages_body(order: Order) -> dict[str, Any]:
    content = [*({"image": image.data_uri()} for image in order.images), {"text": order.prompt}]
    return {
        "model": order.model.name,
        "input": {"messages": [{"role": "user", "content": content}]},
        "parameters": parameters(order) | given(negative_prompt=order.negative),
    }


def sources(output: dict[str, Any]) -> list[str | None]:
    """The links in either shape of result, so that a poll need not know the route."""
    parts = (part for choice in output.get("choices") or () for part in choice["message"]["content"])
    flat = [result.get("url") for result in output.get("results") or ()]
    return flat + [part.get("image") for part in parts if isinstance(part, dict)]

"""Black Forest Labs' request body and poll reply, which gateways pass through."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import httpx
from msgspec.structs import replace

from paintonce.contrib_transports.formats import flat
from paintonce.plugins.transport import (
    Blocked,
    Done,
    Failed,
    InputImage,
    Lost,
    NoImage,
    Order,
    Picture,
    Running,
    TaskFailed,
    Transport,
    VendorError,
    read_json,
)

_IMAGE_FIELDS = ("input_image", *(f"input_image_{number}" for number in range(2, 9)))
_FAILURES: dict[str, type[VendorError]] = {
    "Request Moderated": Blocked,
    "Content Moderated": Blocked,
    "Error": TaskFailed,
    "Failed": TaskFailed,
}

# With a webhook, the reply to a submit has no URL to poll.
RESERVED = frozenset(
    {"prompt", "width", "height", "aspect_ratio", "seed", "webhook_url", "webhook_secret"}
    | {"image", "images", "image_prompt", "mask", *_IMAGE_FIELDS}
)


def body(order: Order, encode: Callable[[InputImage], str] = InputImage.base64) -> dict[str, Any]:
    """Images go in `input_image`, `input_image_2` and so on, unless the model's `wire` names other fields."""
    model = replace(order.model, wire={"image_fields": _IMAGE_FIELDS} | order.model.wire)
    mask = encode(order.mask) if order.mask else None
    return (
        flat.given(prompt=order.prompt, aspect_ratio=order.aspect, seed=order.seed)
        | flat.dimensions(order)
        | flat.image_inputs(model, [encode(image) for image in order.images], mask)
        | order.params
    )


def read_poll(transport: Transport, response: httpx.Response) -> Running | Done | Failed:
    """Read the body whatever the HTTP status: a failed task can come as 503, and an unknown one as 404."""
    reply: Any = None
    with suppress(ValueError):
        reply = read_json(response)
    status = reply.get("status") if isinstance(reply, dict) else None
    if status == "Task not found":
        return Failed(Lost(status))
    # A gateway's own outage may say `"status": "Error"` too, but it names no task.
    if isinstance(status, str) and status in _FAILURES and (response.is_success or "id" in reply):
        return Failed(_FAILURES[status](_reason(reply)), billed="maybe")
    if not (response.is_success and isinstance(status, str)):
        raise transport.error(response)
    if status != "Ready":
        return Running(_percent(reply.get("progress")), status)
    result = reply.get("result") or {}
    links = [result["sample"]] if result.get("sample") else result.get("samples")
    if not links:
        return Failed(NoImage("The task is ready, but its result has no image."), billed="maybe")
    return Done([Picture(link, seed=result.get("seed")) for link in links])


def _reason(reply: Any) -> str:
    details = reply.get("details") or reply.get("detail")
    if isinstance(details, dict):
        details = ", ".join(details.get("Moderation Reasons") or ()) or details
    return f"{reply['status']}: {details}" if details else str(reply["status"])


def _percent(progress: Any) -> float | None:
    if not isinstance(progress, int | float):
        return None
    # The scale is not documented.
    return progress * 100 if progress <= 1 else min(progress, 100)

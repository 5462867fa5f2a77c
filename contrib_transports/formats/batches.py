"""Small steps that vendors' batch APIs share."""

from typing import Any

import httpx
import msgspec

from paintonce.plugins.transport import Order, Transport


def response(status: int, body: Any) -> httpx.Response:
    """What the direct request would have got. A `msgspec.Raw` body is passed on without being parsed."""
    content = bytes(body) if isinstance(body, msgspec.Raw) else msgspec.json.encode(body)
    return httpx.Response(status, content=content, headers={"Content-Type": "application/json"})


def queued_tokens(order: Order, per_image: int) -> int:
    """Three bytes to a token is a little too many for English, and about right for Chinese."""
    return len(order.prompt.encode()) // 3 + 16 + per_image * (len(order.images) + bool(order.mask))


def checked(transport: Transport, answer: httpx.Response, *harmless: int) -> httpx.Response:
    """Raise the answer's error, unless it is 2xx or has one of the harmless statuses."""
    if not answer.is_success and answer.status_code not in harmless:
        raise transport.error(answer)
    return answer

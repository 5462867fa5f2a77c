"""What a 2xx answer to a submit means when it gives neither a task nor a picture."""

import json
import re
from contextlib import suppress
from typing import Any, NamedTuple

import httpx

from paintonce.plugins.painting.purchases import framing, salvage
from paintonce.plugins.painting.purchases.framing import words
from paintonce.plugins.transport import (
    BadKey,
    Blocked,
    Failed,
    NoCredit,
    Order,
    Transport,
    Unclear,
    VendorError,
)

_PICTURE = re.compile(f"data:image|{salvage.BASE64_START}".encode())
_SUCCESS_CODES = {"", "none", "0", "200", "ok", "success"}
_FINISHED = {"succeeded", "succeed", "success", "completed", "failed"}


class Meaning(NamedTuple):
    words: str  # for the user
    refusal: VendorError | None = None  # if it shows that nothing was charged
    failed: Failed | None = None  # the transport's verdict, if that stands
    unknown_shape: bool = False


def interpret(transport: Transport, response: httpx.Response, failed: Failed | None) -> Meaning:
    parts = []
    with suppress(Exception):  # such as a broken archive
        parts = [value for _, value in framing.parts(response.content)]
    objects = list(framing.objects(parts))
    stated = next((part for part in parts if _is_error(part)), None)
    error = transport.error(
        httpx.Response(200, content=json.dumps(stated), request=response.request) if stated else response
    )
    task, is_open = _task_in(objects)
    named = f"It names {task}, which the vendor's dashboard may show. " if task else ""
    made_something = task or any(map(_has_usage, objects)) or _has_picture(response.content)
    if stated and isinstance(error, BadKey | NoCredit | Blocked) and not made_something:
        return Meaning(str(error), refusal=error)
    if failed and (stated or not is_open or isinstance(failed.error, Blocked)):
        if stated and task:
            failed = Failed(type(failed.error)(f"{failed.error} ({task})"), failed.billed, failed.cost)
        return Meaning(str(failed.error), failed=failed)
    if not task and (stated or _is_damaged(response.content)):
        return Meaning(f"the reply could not be read, and was kept: {error}")
    return Meaning(
        f"the reply has a shape that paintonce does not know, and was kept. {named}{error}",
        unknown_shape=True,
    )


def shows_work(response: httpx.Response, error: VendorError, order: Order) -> bool:
    """Whether an answer that is not 2xx has traces of a picture that was made, such as one that is cut short."""
    body = response.content
    if framing.is_page(body[:1000].decode(errors="replace")):
        return False
    if isinstance(error, Unclear):
        return _has_picture(body)
    # It would be sent again as free, unless it has a picture that cannot be an echo.
    could_be_echo = order.images or _PICTURE.search(f"{order.prompt} {order.params}".encode(errors="replace"))
    return response.is_server_error and not could_be_echo and bool(_PICTURE.search(body))


def _is_error(part: Any) -> bool:
    if not isinstance(part, dict):
        return False
    code = str(part.get("code", part.get("reason"))).lower()
    coded = code not in _SUCCESS_CODES and part.keys() & {"message", "msg"} and not part.get("data")
    return bool(part.get("error") or part.get("errors") or coded)


def _is_damaged(body: bytes) -> bool:
    """Nothing, or JSON that breaks off. That is an accident, and the next reply may well be sound."""
    text = body.decode(errors="replace").lstrip()
    try:
        json.JSONDecoder().raw_decode(text)
    except (ValueError, RecursionError):
        return text[:1] in ("", "{")
    return False


def _task_in(objects: list[dict[str, Any]]) -> tuple[str, bool]:
    """The likeliest task's field and id, and whether the reply shows a task that may still give a picture."""
    ids = [
        (each, name)
        for each in objects
        for name, value in each.items()
        if value and isinstance(value, str | int)
    ]
    for each, name in ids:
        if salvage.TASK_FIELD.fullmatch(name):
            states = words([value for field, value in each.items() if "status" in words(field)])
            return f"{name} {str(each[name])[:200]!a}", not states & _FINISHED
    for each, name in ids:
        # An error has an id of its own, for the vendor's support.
        if (name in ("id", "uuid") and "message" not in each) or (
            "id" in words(name) and salvage.is_unfinished(each)
        ):
            return f"{name} {str(each[name])[:200]!a}", salvage.is_unfinished(each)
    return "", False


def _has_usage(item: dict[str, Any]) -> bool:
    return any(value and words(name) & {"usage", "cost"} for name, value in item.items())


def _has_picture(body: bytes) -> bool:
    """Also one that is cut short or withheld, as that was made all the same."""
    return bool(
        _PICTURE.search(body) or re.search(rb'"(b64_json|url|image_url|images?)"\s*:\s*[\[{\s]*"[^"]', body)
    )

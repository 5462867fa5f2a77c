"""Reading a request's body, within limits. Its pictures go to files, and no path or URL is taken from it."""

import asyncio
import binascii
import re
from collections.abc import AsyncIterator
from contextlib import nullcontext
from typing import Any

import msgspec
from aiohttp import BodyPartReader, web
from aiohttp.http import HttpProcessingError

from paintonce.serve import fields
from paintonce.serve.fields import BadField, Fields
from paintonce.serve.uploads import Uploads
from paintonce.web import Refusal, too_large

MAX_EDIT_BYTES = 64 << 20
MAX_TEXT_BYTES = 1 << 20  # a whole generation, or a form's fields
READ_SECONDS = 120
_MOST_PARTS = 64
_CHUNK_BYTES = 256 << 10
_IMAGE_PART = re.compile(r"images?(\[\d*\])?")
_DATA_URI = re.compile(r"data:[^,]{0,100};base64,")
_large_json = asyncio.Semaphore(2)  # unlike a form, it is in memory as a whole


async def read(request: web.Request, uploads: Uploads, *, is_edit: bool) -> Fields:
    limit = MAX_EDIT_BYTES if is_edit else MAX_TEXT_BYTES
    _require_within(request.content_length or 0, limit)
    try:
        async with asyncio.timeout(READ_SECONDS):
            if request.content_type == "multipart/form-data":
                given = await _form(request, uploads if is_edit else None, limit)
            else:
                is_large = (request.content_length or limit) > MAX_TEXT_BYTES
                async with _large_json if is_large else nullcontext():
                    given = await _json(request, uploads if is_edit else None, limit)
    except TimeoutError:
        raise Refusal(408, "slow_body", f"The request did not arrive within {READ_SECONDS} s.") from None
    # aiohttp's parser of forms raises all of these.
    except (ValueError, AssertionError, RuntimeError, HttpProcessingError, web.RequestPayloadError) as error:
        raise BadField(
            None, f"The body cannot be read: {str(error)[:200]}.", "Send JSON or a multipart form."
        ) from None
    if is_edit and not uploads.images:
        raise BadField("image", "An edit needs an image.", "Send it as `image`, or in JSON as `images`.")
    return fields.parse(given)


async def _json(request: web.Request, uploads: Uploads | None, limit: int) -> dict[str, Any]:
    body = bytearray()
    async for chunk in request.content.iter_any():
        body += chunk
        _require_within(len(body), limit)
    given = msgspec.json.decode(body, type=dict[str, Any])
    del body
    if uploads:
        for name in ("images", "image", "mask"):
            value = given.pop(name, None) or []
            for item in value if isinstance(value, list) else [value]:
                with uploads.create(is_mask=name == "mask") as file:
                    file.write(_inline_picture(name, item))
    return given


def _inline_picture(name: str, item: object) -> bytes:
    for key in ("image_url", "url"):
        item = item.get(key, item) if isinstance(item, dict) else item
    if not (isinstance(item, str) and (head := _DATA_URI.match(item))):
        said = f"`{name}` must hold the picture itself. No URL, path or file id is followed."
        raise BadField(name, said, "Send a data URI such as data:image/png;base64,..., or a multipart form.")
    return binascii.a2b_base64(item[head.end() :])


async def _form(request: web.Request, uploads: Uploads | None, limit: int) -> dict[str, Any]:
    async def chunks(part: BodyPartReader) -> AsyncIterator[bytes]:
        while chunk := await part.read_chunk(_CHUNK_BYTES):
            _require_within(request.content.total_bytes, limit)
            yield chunk

    given: dict[str, Any] = {}
    text_bytes, reader = 0, await request.multipart()
    for _ in range(_MOST_PARTS):
        if (part := await reader.next()) is None:
            return given
        if not isinstance(part, BodyPartReader) or not part.name:
            raise ValueError("a part has no name, or has parts of its own")
        if uploads and (part.name == "mask" or _IMAGE_PART.fullmatch(part.name)):
            with uploads.create(is_mask=part.name == "mask") as file:
                async for chunk in chunks(part):
                    file.write(chunk)
        elif part.filename and part.name not in Fields.__struct_fields__:
            raise fields.misplaced_picture(part.name)
        else:
            text = bytearray()
            async for chunk in chunks(part):
                text += chunk
                _require_within(text_bytes := text_bytes + len(chunk), MAX_TEXT_BYTES)
            given[part.name] = text.decode()
    raise ValueError(f"it has {_MOST_PARTS} parts or more")


def _require_within(size: int, limit: int) -> None:
    if size > limit:
        raise too_large(limit)

"""The fields of a request, whether they came as JSON or as a form."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from paintonce import BadInput
from paintonce.ipc.apps import MAX_PICTURES, Format

_OPTIONS = ("quality", "style", "background", "moderation", "output_compression")
_PICTURE_NAME = re.compile(r"image|img|mask|photo|file|^previous_request_id$", re.IGNORECASE)
_PICTURE_DATA = re.compile(rb"data:image\\?/|[A-Za-z0-9+/]{256}")

Word = Annotated[str, Meta(max_length=40)]


class Fields(Struct, kw_only=True):
    prompt: str
    model: Annotated[str, Meta(max_length=500)] | None = None
    n: Annotated[int, Meta(ge=1, le=MAX_PICTURES)] = 1
    size: Word | None = None
    response_format: Literal["b64_json", "url"] = "b64_json"
    output_format: Format = "png"
    stream: bool = False
    user: str | int | None = None
    quality: Word | None = None
    style: Word | None = None
    background: Word | None = None
    moderation: Word | None = None
    output_compression: Annotated[int, Meta(ge=0, le=100)] | None = None
    # OpenAI has none of these, but gateways to other makers' models do.
    seed: Annotated[int, Meta(ge=0, le=2**63 - 1)] | None = None
    negative_prompt: str | None = None
    aspect_ratio: Word | None = None

    @property
    def options(self) -> dict[str, Any]:
        return {name: value for name in _OPTIONS if (value := getattr(self, name)) is not None}


class BadField(BadInput):
    def __init__(self, name: str | None, message: str, next_step: str = "") -> None:
        super().__init__(message, next_step)
        self.name = name


def parse(given: Mapping[str, Any]) -> Fields:
    """An unknown field is dropped, unless the picture would then be made without an image that was meant for it."""
    known = {}
    for name, value in given.items():
        if name not in Fields.__struct_fields__:
            if _carries_a_picture(name, value):
                raise misplaced_picture(name)
        elif name in ("prompt", "negative_prompt") or value not in (None, "", "auto"):
            known[name] = "jpeg" if (name, value) == ("output_format", "jpg") else value
    try:
        return msgspec.convert(known, Fields, strict=False)  # a form's numbers are text
    except msgspec.ValidationError as error:
        named = re.search(r"`(?:\$\.)?(\w+)`$", str(error))
        raise BadField(named and named[1], f"{str(error)[-200:]}.", "Correct that field.") from None


def misplaced_picture(name: str) -> BadField:
    step = "Send pictures to /v1/images/edits, as `image` and `mask`."
    return BadField(
        name[:80], f"The field {name[:80]!r} seems to hold a picture, which would not be used.", step
    )


def _carries_a_picture(name: str, value: object) -> bool:
    is_word = not isinstance(value, str | list | dict) or re.fullmatch(r"[\w-]{0,12}", str(value or ""))
    return bool(
        (_PICTURE_NAME.search(name) and not is_word) or _PICTURE_DATA.search(msgspec.json.encode(value))
    )

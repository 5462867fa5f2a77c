"""The shared reader: look for the picture in a whole reply, when the transport has found none.

It would rather miss a picture, whose reply is kept, than deliver one that is not the result.
"""

import html
import re
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from paintonce.plugins.painting.purchases import framing, sources, wholeness
from paintonce.plugins.painting.purchases.framing import words
from paintonce.plugins.painting.requests import images


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Words of a field's name, a part's type or an event's name, under which nothing is the result.
_ELSEWHERE = _set(
    """input inputs request req prompt echo params parameters args arguments reference references ref init mask
    user system error errors refusal refused rejected blocked flagged nsfw censored placeholder
    partial partials preview previews progress draft drafts intermediate thought thoughts thinking reasoning
    thumbnail thumbnails thumb icon logo avatar qr qrcode help docs grounding"""
)
# Words of a field that marks its whole object as such when it is true.
_MARKS = _set("thought partial preview draft flagged nsfw blocked censored filtered moderated")
# With one of these, such a field only repeats a setting, as `safe_mode` does.
_SETTINGS = _set("enable enabled allow allowed mode")
# Words of a field that holds a filter's findings on the object around it.
_FINDINGS = _set("moderation safety filter nsfw")
_UNFINISHED = _set(
    "pending queue queued waiting submitted starting started running processing progress generating rendering"
)
_WITHHELD = _set(
    "safety filter filtered blocked moderated prohibited recitation blocklist spii rejected nsfw"
)
_IMAGE = _set("image images img imgs picture pictures pic photo photos")
_RESULT = _IMAGE | _set("data output outputs result results sample samples artifact artifacts generations")
_LINK = _RESULT | _set(
    "url urls uri link links src href file files download signed public cdn generated list"
)

_SHORTEST_SOURCE = 16
TASK_FIELD = re.compile(
    r"(task|job|prediction|generation|operation|prompt)_?(id|uuid)|poll(ing)?_?url", re.IGNORECASE
)
_IMAGE_ENDING = re.compile(r"\.(png|jpe?g|webp|gif|avif|svg)([?#]|$)", re.IGNORECASE)
# How PNG, JPEG, WebP and GIF begin in base64.
BASE64_START = r"iVBORw0KGg|[/_]9j[/_]|UklGR|R0lGOD"
_IN_TEXT = re.compile(
    rf"""(?P<base64>(?:(?<=;base64,)(?!data:)|(?<![\w+/-])(?={BASE64_START}))[\w+/\\\r\n-]+=*)
    | !\[(?P<title>[^\[\]]{{0,200}})\]\(<?(?P<markdown>https?://(?:[^\s()<>]|\([^\s()]*\))+)
    | <img\b[^<>]{{0,200}}?\bsrc=["'](?P<tag>https?://[^"'<>]+)""",
    re.VERBOSE | re.ASCII,
)
_THINKING = re.compile(r"<think(?:ing)?>.*?(?:</think(?:ing)?>|$)", re.DOTALL)


class Find(NamedTuple):
    source: bytes | str  # a whole picture, or a link
    path: tuple[str, ...]  # the fields that lead to it


def search(body: bytes, wanted: int, own: Collection[bytes | str]) -> list[Find]:
    """The pictures in a reply, in order. `own` are the request's own images and links, which a relay may echo."""
    parts = [value for label, value in framing.parts(body) if not words(label) & _ELSEWHERE]
    objects = list(framing.objects(parts))
    # A chat's stream can end in its filter's verdict, and breaks its text at any character.
    deltas = [each for each in objects if isinstance(each.get("delta"), dict)]
    if any(map(_is_marked, deltas)):
        return []
    texts = [each["delta"] for each in deltas if isinstance(each["delta"].get("content"), str)]
    streamed = "".join(delta.pop("content") for delta in texts)
    found = [*_walk(parts, ()), *_walk(streamed, ("delta", "content"))]
    found = list({find.source: find for find in found if find.source not in own}.values())
    # Links beyond the number wanted are most likely copies.
    links = [find for find in found if isinstance(find.source, str)]
    spare = set(links[max(wanted - (len(found) - len(links)), 0) :])
    found = [find for find in found if find not in spare]
    for flags in filter(any, _lists_of_flags(objects)):
        if len(flags) != len(found):
            return []
        return [find for find, flagged in zip(found, flags, strict=True) if not flagged]
    return found


def has_image_ending(link: str) -> bool:
    return bool(_IMAGE_ENDING.search(link))


def is_unfinished(item: dict[str, Any]) -> bool:
    states = {
        name: value
        for name, value in item.items()
        if isinstance(value, str) and words(name) & {"status", "state"}
    }
    # Beside the task's own state, another one, such as `billing_status`, is about something else.
    own = [state for name, state in states.items() if words(name) <= {"status", "state", "task", "job"}]
    return any(words(state) & _UNFINISHED for state in own or states.values())


def _walk(value: Any, path: tuple[str, ...]) -> Iterator[Find]:
    if isinstance(value, dict) and not (_is_marked(value) or is_unfinished(value)):
        yield from _in_object(value, path)
    elif isinstance(value, list) and value and all(type(item) is int and 0 <= item < 256 for item in value):
        yield from _walk(bytes(value), path)  # a Node Buffer
    elif isinstance(value, list):
        for item in value:
            yield from _walk(item, path)
    elif isinstance(value, str) and len(value) < _SHORTEST_SOURCE:
        return
    elif (link := sources.web_link(value)) and len(link.split()) == 1:
        if _is_image_field(path, link):
            yield Find(link, path)
    elif isinstance(value, str | bytes) and (data := _picture(value)):
        yield Find(data, path)
    elif isinstance(value, str):
        for label, part in framing.in_text(_THINKING.sub("", value)):
            if not words(label) & _ELSEWHERE:
                yield from _in_prose(part, path) if isinstance(part, str) else _walk(part, path)


def _in_object(item: dict[str, Any], path: tuple[str, ...]) -> Iterator[Find]:
    found: list[Find] = []
    for name, value in item.items():
        said = words(name)
        if not said & _ELSEWHERE and not (said & _IMAGE and said & {"source", "original"}):
            found += _walk(value, (*path, name))
    has_inline = any(isinstance(find.source, bytes) and len(find.path) == len(path) + 1 for find in found)
    is_task = any(map(TASK_FIELD.fullmatch, item))
    for find in found:
        if isinstance(find.source, str):
            # A link beside an inline picture is its copy, and one beside a task's id may be for polling.
            is_plainly_image = _IMAGE_ENDING.search(find.source) or words(find.path[len(path) :]) & _IMAGE
            if has_inline or (is_task and not is_plainly_image):
                continue
        yield find


def _in_prose(text: str, path: tuple[str, ...]) -> Iterator[Find]:
    for match in _IN_TEXT.finditer(text):
        if run := match["base64"]:
            # A line break either wraps the picture or ends it.
            if data := _picture(run.splitlines()[0]) or _picture(run):
                yield Find(data, path)
        elif not words(match["title"] or "") & {"preview", "partial", "thumbnail", "input", "logo"}:
            yield Find(match["markdown"] or html.unescape(match["tag"]), path)


def _picture(source: str | bytes) -> bytes | None:
    data = sources.inline(source)
    # Some formats' signatures are so short that ordinary words decode to them.
    is_real = data and (images.measure(data) or b"<svg" in data[:4096])
    return data if data and is_real and wholeness.is_whole(data) else None


def _is_marked(item: dict[str, Any]) -> bool:
    """Whether an object says of itself that it is a draft, an echo or a picture that a filter withheld."""
    for name, value in item.items():
        said = words(name)
        if said & _SETTINGS:
            continue
        if (value is True and said & _MARKS) or (value is False and said & {"final", "safe"}):
            return True
        if isinstance(value, dict) and said & _FINDINGS and any(map(_is_flagged, framing.objects(value))):
            return True
        if said >= {"partial", "index"}:
            return True
        if isinstance(value, str) and (
            (name in ("type", "role", "event", "object", "kind") and words(value) & _ELSEWHERE)
            or (said & {"reason", "status"} and words(value) & _WITHHELD)
        ):
            return True
    return False


def _is_flagged(findings: dict[str, Any]) -> bool:
    return any(
        value is True and words(name) & _MARKS and not words(name) & _SETTINGS
        for name, value in findings.items()
    )


def _lists_of_flags(objects: list[dict[str, Any]]) -> Iterator[list[bool]]:
    for name, value in (field for each in objects for field in each.items()):
        if isinstance(value, list) and words(name) & _MARKS and all(isinstance(v, bool) for v in value):
            yield value


def _is_image_field(path: tuple[str, ...], link: str) -> bool:
    field, parent = (words(path[index]) if len(path) >= -index else set() for index in (-1, -2))
    named = field <= _LINK and (field | parent) & _RESULT
    return bool(named or ((field <= _LINK or field & _IMAGE) and _IMAGE_ENDING.search(link)))

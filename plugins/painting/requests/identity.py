"""What makes two requests the same: what the user asked for, whatever the model's facts and price are today."""

import hashlib

from msgspec.structs import replace

from paintonce.plugins import Reader
from paintonce.plugins.painting.requests import sizes
from paintonce.plugins.painting.requests.paintings import Painting
from paintonce.plugins.painting.requests.spec import Spec
from paintonce.plugins.painting.sql import column


def identity(provider: str, asked: Spec, take: int = 1, repeat: int = 1) -> str:
    """The first repeat is the plain picture."""
    which = f"{take}" if repeat == 1 else f"{take}/{repeat}"
    return hashlib.sha256(f"{provider} {which} ".encode() + asked.encode()).hexdigest()[:32]


def as_sent_by_0_1(db: Reader, provider: str, asked: Spec) -> list[Spec]:
    """The forms in which 0.1.0 may have stored a request for an aspect, the likeliest first."""
    shapes = column(db, "SELECT shape FROM sent_shape WHERE model = ?", (f"{provider}/{asked.model}",))
    spelt = [replace(asked, aspect=shape) for shape in shapes if ":" in shape]
    found = sorted(
        (sizes.parse_size(shape) for shape in shapes if "x" in shape), key=sizes.distance_from_usual
    )
    return [
        sent
        for sent in spelt + [replace(asked, aspect=None, size=size) for size in found]
        if _became(asked, sent)
    ]


def is_repeat(painting: Painting, provider: str, asked: Spec) -> bool:
    if painting.request:
        return painting.request == identity(provider, asked)
    return painting.provider == provider and (painting.spec == asked or _became(asked, painting.spec))


def _became(asked: Spec, sent: Spec) -> bool:
    """0.1.0 kept only what it sent, in which an aspect had become the model's own size or spelling."""
    same_shape = asked.aspect and sizes.has_aspect(sent.size or sent.aspect, asked.aspect)
    return bool(same_shape) and replace(sent, size=None, aspect=asked.aspect) == asked

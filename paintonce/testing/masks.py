"""Reading a mask out of the requests that a simulator received, as its vendor would."""

import io
import re
from base64 import b64decode
from collections.abc import Iterable

from PIL import Image, ImageChops

from paintonce.testing.simulator import Call, Marking

_PNG = re.compile(rb"\x89PNG\r\n.*?IEND....", re.DOTALL)
_BASE64_PNG = re.compile(rb"iVBORw0KGgo[A-Za-z0-9+/]*=*")


def pngs_in(calls: Iterable[Call]) -> list[bytes]:
    """Whether they went as parts of a form, as uploads or in JSON."""
    return [
        png
        for call in calls
        for png in (*_PNG.findall(call.body), *map(b64decode, _BASE64_PNG.findall(call.body)))
    ]


def repainted(mask: bytes, marking: Marking) -> Image.Image:
    """White where a vendor with that convention would repaint."""
    picture = Image.open(io.BytesIO(mask)).convert("RGBA")
    if marking == "alpha":
        return ImageChops.invert(picture.getchannel("A"))
    return picture.convert("L") if marking == "white" else ImageChops.invert(picture.convert("L"))

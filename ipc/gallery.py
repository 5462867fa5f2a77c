"""The calls for showing a batch a screen at a time. With no name, they show the recent single paintings."""

import unicodedata
from typing import Annotated, Literal

from msgspec import Meta, Struct

from paintonce.ipc.batches import Cell
from paintonce.ipc.wire import Method, Nothing, Params

MAX_POSITIONS = 200
RECENT_PAINTINGS = 500

# That of a picture's redo, if one was asked for. `waiting` includes being painted.
Standing = Literal["done", "waiting", "paused", "failed", "flagged", "cancelled"]
# A picture is unjudged if it has no verdict, and is there or still to come.
Mark = Literal["kept", "rejected", "unjudged"]


class Gallery(Params, kw_only=True):
    name: str = ""


class Outline(Struct):
    layout: str  # changes when the batch's rows or variants do
    positions: list[int]


class Places(Gallery, kw_only=True):
    positions: Annotated[list[Annotated[int, Meta(ge=0, le=1 << 53)]], Meta(max_length=MAX_POSITIONS)]


class Place(Cell, kw_only=True):
    destination: str  # where its file is or will be. It may lack an ending, and is empty if it has none
    layout: str  # as in `Outline`


class Search(Gallery, kw_only=True):
    verdict: Mark | None = None
    state: Standing | None = None
    model: str | None = None
    # Each word must be in the file's name, the prompt, the error, one of the row's `columns` or, in a batch
    # with several models, the model.
    text: Annotated[str, Meta(max_length=1000)] = ""
    columns: list[Annotated[int, Meta(ge=0)]] = []


class Found(Struct):
    """The pictures that match. The counts are of the whole batch."""

    positions: list[int]
    states: dict[Standing, int]
    verdicts: dict[Mark, int]
    models: dict[str, int]
    redoing: int  # the rejected ones whose new take is on its way


def fold(text: str) -> str:
    """For matching that ignores case and accents."""
    if text.isascii():
        return text.lower()
    parts = unicodedata.normalize("NFKD", text.casefold())
    return "".join(part for part in parts if not "\u0300" <= part <= "\u036f").translate(_STROKED)


_STROKED = str.maketrans("øłđı", "oldi")  # Unicode does not split these into a letter and an accent

OUTLINE = Method("gallery.outline", Gallery, Outline, read_only=True)
PLACES = Method("gallery.places", Places, list[Place], read_only=True)
SEARCH = Method("gallery.search", Search, Found, read_only=True)
REVISION = Method("gallery.revision", Nothing, str, read_only=True)

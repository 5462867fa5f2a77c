"""A batch, or the recent single paintings, a screen at a time. Only `search` reads every picture."""

import secrets
from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

import msgspec

from paintonce.ipc import gallery as calls
from paintonce.ipc.gallery import Found, Gallery, Outline, Place, Places, Search
from paintonce.ipc.wire import Nothing
from paintonce.plugins import Caller, Host, Methods, Reader, as_json
from paintonce.plugins.painting.batches.gallery_search import find
from paintonce.plugins.painting.batches.status import BatchReports
from paintonce.plugins.painting.sql import AMONG, column

T = TypeVar("T")

_OF_BATCH = "SELECT position, painting, destination FROM cell WHERE batch = ? ORDER BY position"
# One that was given no file has no cell. A later take is shown in the place of the first.
_SINGLES = f"""SELECT number AS position, coalesce(painting, number) AS painting,
        coalesce(destination, '') AS destination
    FROM painting LEFT JOIN cell ON batch = ? AND position = number
    WHERE identity IS NULL AND NOT EXISTS (SELECT 1 FROM take WHERE painting = painting.number AND picture != painting)
    ORDER BY number DESC LIMIT {calls.RECENT_PAINTINGS}"""
_PLACES = f"""SELECT position, job, number, destination
    FROM ({{}}) CROSS JOIN painting ON number = painting WHERE position {AMONG}"""


class GalleryCalls:
    def __init__(self, host: Host, reports: BatchReports) -> None:
        self._host, self._reports = host, reports
        self._run = secrets.token_hex(4)  # SQLite's count starts afresh with each daemon

    def methods(self) -> Methods:
        return {
            calls.OUTLINE: self.outline,
            calls.PLACES: self.places,
            calls.SEARCH: self.search,
            calls.REVISION: self.revision,
        }

    async def revision(self, params: Nothing, caller: Caller) -> str:
        return f"{self._run}.{column(self._host.db, 'PRAGMA data_version')[0]}"

    async def outline(self, gallery: Gallery, caller: Caller) -> Outline:
        return await self._read(gallery, partial(_read_outline, gallery))

    async def places(self, wanted: Places, caller: Caller) -> list[Place]:
        return await self._read(wanted, lambda layout, db: list(self._read_places(wanted, layout, db)))

    async def search(self, search: Search, caller: Caller) -> Found:
        return await self._read(search, partial(find, self._host, search, _cells(search)))

    async def _read(self, gallery: Gallery, read: Callable[[str, Reader], T]) -> T:
        """Reads again if a run has changed the rows meanwhile, since positions count within one layout."""
        while True:
            layout = await self._layout(gallery)
            result = await self._host.db.scan(partial(read, layout))
            if await self._layout(gallery) == layout:
                return result

    async def _layout(self, gallery: Gallery) -> str:
        return await self._reports.find(gallery.name) if gallery.name else ""

    def _read_places(self, wanted: Places, layout: str, db: Reader) -> Iterator[Place]:
        rows = list(db.execute(_PLACES.format(_cells(wanted)), (wanted.name, as_json(wanted.positions))))
        while rows:
            cells = self._reports.cells_of(db, rows)
            for cell, (*_, destination) in zip(cells, rows, strict=False):
                yield Place(cell.position, cell.job, cell.takes, destination=destination, layout=layout)
            rows = rows[len(cells) :]


def _read_outline(gallery: Gallery, layout: str, db: Reader) -> Outline:
    # As one value, since fetching 100,000 rows one by one takes several times as long.
    (listed,) = column(db, f"SELECT json_group_array(position) FROM ({_cells(gallery)})", (gallery.name,))
    return Outline(layout, sorted(msgspec.json.decode(listed), reverse=not gallery.name))


def _cells(gallery: Gallery) -> str:
    return _OF_BATCH if gallery.name else _SINGLES

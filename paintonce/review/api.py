"""The page's calls. Each takes JSON, asks the daemon, and answers JSON."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from aiohttp import web
from msgspec import Meta, Struct
from msgspec.structs import replace

from paintonce import BadInput, NotFound, PaintonceError, Pause
from paintonce.ipc import gallery, takes
from paintonce.ipc.batches import BATCH_LAYOUT, BatchRef
from paintonce.ipc.gallery import MAX_POSITIONS, Gallery, Places, Search
from paintonce.ipc.wire import Nothing
from paintonce.review import redo, summaries
from paintonce.review.link import DaemonLink
from paintonce.review.pictures import Pictures
from paintonce.review.tiles import Judgeable, Rows, Tile, judgeable, tile
from paintonce.web import Refusal
from paintonce.web.guard import Handler

P = TypeVar("P")

_BATCHES_KEPT = 4
_COVERS = 3
_PREPARED = 10
_VERDICTS = {"kept": takes.KEEP, "rejected": takes.REJECT, None: takes.UNMARK}


class Verdict(Gallery, kw_only=True):
    verdict: Literal["kept", "rejected"] | None
    jobs: Annotated[list[Annotated[str, Meta(pattern="^[0-9a-f]{12}$")]], Meta(max_length=MAX_POSITIONS)]


class Resumption(Struct):
    queue: str
    batch: str


class Api:
    def __init__(self, daemon: DaemonLink, pictures: Pictures) -> None:
        self._daemon, self._client, self._pictures = daemon, daemon.client, pictures
        self._rows: dict[str, Rows] = {}
        self._reading_rows = asyncio.Lock()  # so that calls that come together read them once

    def handlers(self) -> dict[str, Handler]:
        return {
            "outline": self._handler(self.outline, Gallery),
            "tiles": self._handler(self.tiles, Places),
            "search": self._handler(self.search, Search),
            "status": self._handler(self.status, Gallery),
            "batches": self._handler(self.batches, Nothing),
            "cover": self._handler(self.cover, Gallery),
            "judgeable": self._handler(self.judgeable, Places),
            "judge": self._handler(self.judge, Verdict),
            "quote": self._handler(partial(redo.offer, self._client), redo.Asking),
            "redo": self._handler(partial(redo.buy, self._client), redo.Confirmation),
            "pause": self._handler(self.pause, Gallery),
            "resume": self._handler(self.resume, Resumption),
            "start": self._handler(self.start, Nothing, needs_daemon=False),
        }

    async def prepare(self, name: str) -> None:
        """Reads the batch's rows and shrinks its first pictures while the browser is still starting."""
        with suppress(PaintonceError, Refusal):  # the page will ask again, and say what is wrong
            for image in await self._images(name, list(range(_PREPARED))):
                await self._pictures.shrunk(image)

    async def outline(self, which: Gallery) -> object:
        """Every place of the grid, and the first tile, whose shape all take."""
        outline = await self._client.call(gallery.OUTLINE, which)
        rows = await self._rows_of(which.name, outline.layout) if which.name else None
        width, positions = len(rows.layout.variants) if rows else 1, outline.positions
        first = await self.tiles(Places(name=which.name, positions=positions[:1]))
        if width > 1:  # a removed picture keeps its place, so that the columns stay in line
            starts = dict.fromkeys(position - position % width for position in positions)
            if len(starts) * width > len(positions):
                positions = [start + column for start in starts for column in range(width)]
        shape = first[0].shape if first else None
        return {"layout": outline.layout, "width": width, "positions": positions, "shape": shape}

    async def tiles(self, wanted: Places) -> list[Tile]:
        places = await self._client.call(gallery.PLACES, wanted)
        rows = None
        if wanted.name and places:
            rows = await self._rows_of(wanted.name, places[0].layout)
        # In a thread, as it looks at every file.
        return await asyncio.to_thread(lambda: [tile(place, rows, self._pictures) for place in places])

    async def search(self, search: Search) -> object:
        columns = []
        if search.name and search.text:
            outline = await self._client.call(gallery.OUTLINE, Gallery(name=search.name))
            columns = (await self._rows_of(search.name, outline.layout)).columns
        found = await self._client.call(gallery.SEARCH, replace(search, columns=columns))
        is_narrowed = search.verdict or search.state or search.model or search.text
        return found if is_narrowed else replace(found, positions=[])  # the outline has them

    async def status(self, which: Gallery) -> object:
        status = await self._client.batch_status(which.name) if which.name else None
        pauses: list[Pause] = (await self._client.status()).pauses if not status or status.paused else []
        return summaries.progress(status, pauses)

    async def batches(self, _: Nothing) -> list[str]:
        return (await self._client.batch_names())[::-1]

    async def cover(self, which: Gallery) -> object:
        found = await self._client.call(gallery.SEARCH, Search(name=which.name, state="done"))
        images = await self._images(which.name, found.positions[:_COVERS])
        return {"states": found.states, "verdicts": found.verdicts, "images": images}

    async def judgeable(self, wanted: Places) -> list[Judgeable]:
        return judgeable(await self._client.call(gallery.PLACES, wanted))

    async def judge(self, given: Verdict) -> None:
        await self._client.call(
            _VERDICTS[given.verdict], takes.Judge(pictures=given.jobs, batch=given.name or None)
        )

    async def pause(self, which: Gallery) -> None:
        await self._client.pause(which.name, "batch")

    async def resume(self, scope: Resumption) -> None:
        await self._client.resume(scope.batch or scope.queue or None, "batch" if scope.batch else "queue")

    async def start(self, _: Nothing) -> None:
        await self._daemon.start()

    async def _images(self, name: str, positions: list[int]) -> list[str]:
        tiles = await self.tiles(Places(name=name, positions=positions))
        return [image for each in tiles for image in each.takes[each.chosen].images[:1]]

    async def _rows_of(self, name: str, version: str) -> Rows:
        async with self._reading_rows:
            if not (rows := self._rows.get(name)) or rows.version != version:
                layout = await self._client.call(BATCH_LAYOUT, BatchRef(name))
                rows = self._rows[name] = Rows.of(version, layout)
                if len(self._rows) > _BATCHES_KEPT:
                    del self._rows[next(iter(self._rows))]
            return rows

    def _handler(
        self, call: Callable[[P], Awaitable[Any]], kind: type[P], *, needs_daemon: bool = True
    ) -> Handler:
        async def handle(request: web.Request) -> web.Response:
            try:
                params = msgspec.json.decode(await request.read(), type=kind)
            except (ValueError, RecursionError) as error:
                raise Refusal(400, "bad_request", f"The request is not valid: {error}.") from None
            if needs_daemon and not self._daemon.is_running:
                raise Refusal(503, "no_daemon", "The daemon is not running.")
            try:
                return web.Response(
                    body=msgspec.json.encode(await call(params)), content_type="application/json"
                )
            except PaintonceError as error:
                status = 404 if isinstance(error, NotFound) else 400 if isinstance(error, BadInput) else 503
                raise Refusal(status, error.code, str(error)) from None

        return handle

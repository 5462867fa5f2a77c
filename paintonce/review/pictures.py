"""Pictures by id. Only a file that the daemon has named gets one, so no request can name a path."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

import filetype
from aiohttp import web

from paintonce.reports import sheet_thumbnails
from paintonce.web import Refusal

_SHOWN_TYPES = {f"image/{name}" for name in ("png", "apng", "jpeg", "webp", "gif", "avif", "bmp")}
# An id changes with its file. No shared cache may keep the picture.
_CACHED = {"Cache-Control": "private, max-age=86400, immutable"}
_THUMBNAILS_KEPT = 1000


class Pictures:
    def __init__(self) -> None:
        self._paths: dict[str, str] = {}
        self._threads = ThreadPoolExecutor(sheet_thumbnails.THREADS)

    def id_of(self, path: str) -> str | None:
        """None if the file is not there."""
        if id := sheet_thumbnails.version(path):
            self._paths[id] = path
        return id

    async def original(self, request: web.Request) -> web.StreamResponse:
        path = self._path(request.match_info["id"])
        # By content: whatever has been put in the file's place, only a picture is sent.
        kind = await asyncio.to_thread(_media_type, path)
        if kind not in _SHOWN_TYPES:
            raise Refusal(415, "not_a_picture", "A browser cannot show this file.")
        return web.FileResponse(path, headers={"Content-Type": kind, **_CACHED})

    async def thumbnail(self, request: web.Request) -> web.StreamResponse:
        # When the page scrolls on and drops the request, work that has not begun is dropped too.
        if not (data := await self.shrunk(request.match_info["id"])):
            raise Refusal(415, "not_a_picture", "This file has no preview.")
        return web.Response(body=data, content_type="image/jpeg", headers=_CACHED)

    async def shrunk(self, id: str) -> bytes | None:
        return await asyncio.get_running_loop().run_in_executor(self._threads, _thumbnail, self._path(id), id)

    def _path(self, id: str) -> str:
        path = self._paths.get(id)
        if not (path and os.path.isfile(path)):
            raise Refusal(404, "not_found", "There is no such picture.")
        return path


@lru_cache(_THUMBNAILS_KEPT)
def _thumbnail(path: str, version: str) -> bytes | None:
    return sheet_thumbnails.thumbnail(path)


def _media_type(path: str) -> str:
    try:
        return str(filetype.guess_mime(path))
    except OSError:
        return ""

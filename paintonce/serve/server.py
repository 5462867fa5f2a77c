"""The routes, behind the guard."""

import asyncio
import resource
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import partial

import uvloop
from aiohttp import web

from paintonce import AsyncClient, PaintonceError
from paintonce.ipc.apps import APP_MODELS, LIST_APPS, App, Token
from paintonce.ipc.notify import notify
from paintonce.ipc.wire import Nothing
from paintonce.serve import access, bodies, errors
from paintonce.serve.errors import ApiError
from paintonce.serve.images import Images
from paintonce.serve.replies import Content
from paintonce.serve.tries import Tries
from paintonce.web import Guard, listen, until_stopped

# A picture may be an SVG, and someone may open its link in a browser.
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; sandbox",
    "X-Content-Type-Options": "nosniff",
}


def serve(
    port: int, address: str | None, hosts: Sequence[str], ready: Callable[[int, list[App]], None]
) -> None:
    """Serve until Ctrl-C or SIGTERM. `ready` is given the port."""

    async def run() -> None:
        async with AsyncClient(name="serve") as client:
            apps, tries = await client.call(LIST_APPS, Nothing()), Tries(client)
            routes = [
                web.post("/v1/images/{route:generations|edits}", Images(client, tries).answer),
                web.get("/v1/models", partial(_models, client)),
                web.get("/v1/models/{name:.+}", partial(_models, client)),
                web.get(access.LINKS + "/{secret}/{name}", _picture, allow_head=False),
            ]
            check = partial(access.check, client)
            guard = Guard(check, errors.response, bodies.MAX_EDIT_BYTES, hosts=hosts, headers=_HEADERS)
            async with listen(routes, guard, port, address) as bound:
                stopped = asyncio.create_task(until_stopped())
                await asyncio.sleep(0)  # whoever reads the URL may send a signal at once
                ready(bound, apps)
                notify("READY=1")
                await stopped
            await tries.close()

    # Each waiting request has a connection, and the usual soft limit is 1,024.
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    uvloop.run(run())


async def _models(client: AsyncClient, request: web.Request) -> web.Response:
    try:
        names = await client.call(APP_MODELS, Token(request[access.TOKEN_SHA256]))
    except PaintonceError as error:
        raise errors.before_buying(error, request[access.APP]) from None
    models = {name: {"id": name, "object": "model", "created": 0, "owned_by": "paintonce"} for name in names}
    if (name := request.match_info.get("name")) is None:
        return web.json_response({"object": "list", "data": [*models.values()]})
    if name not in models:
        raise ApiError(
            404, "UNKNOWN_MODEL", f"There is no model called {name[:200]!r}. /v1/models lists them."
        )
    return web.json_response(models[name])


async def _picture(request: web.Request) -> web.StreamResponse:
    if not (picture := request.get(access.PICTURE)):
        raise web.HTTPNotFound
    try:
        content = Content.open(picture)
    except PaintonceError as error:
        raise ApiError(404, error.code, error.message) from None
    response = web.StreamResponse(headers={"Content-Type": picture.media_type})
    response.content_length = content.length
    with closing(content.file), suppress(ConnectionError):
        await response.prepare(request)
        for chunk in content.chunks():
            await response.write(chunk)
    return response

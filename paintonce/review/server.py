"""The process: its secret link, its guard, and the page's own files."""

import asyncio
import html
import os
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, contextmanager
from pathlib import Path
from urllib.parse import urlencode

from aiohttp import hdrs, web

from paintonce.review.api import Api
from paintonce.review.link import DaemonLink
from paintonce.review.pictures import Pictures
from paintonce.web import Guard, Refusal, listen, until_stopped
from paintonce.web.guard import Handler

MAX_BODY = 32 << 20  # a quote for redoing the largest batch
_PAGE = Path(__file__).parent / "page"
_THEME = Path(__file__).parents[1] / "reports/theme.css"
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def serve(batch: str, port: int, announce: Callable[[str], None], *, open_browser: bool) -> None:
    """Until Ctrl-C or SIGTERM."""

    async def run() -> None:
        # In the path, not in a cookie, which the browser would send to every other port of this machine.
        secret = secrets.token_urlsafe(24)
        stopped = asyncio.create_task(until_stopped())
        async with AsyncExitStack() as stack:
            daemon, pictures = await stack.enter_async_context(DaemonLink()), Pictures()
            api = Api(daemon, pictures)
            routes = _routes(secret, daemon, pictures, api)
            bound = await stack.enter_async_context(listen(routes, _guard(secret), port))
            stack.push_async_callback(daemon.hang_up)
            query = f"?{urlencode({'batch': batch})}" if batch else ""
            announce(link := f"http://127.0.0.1:{bound}/{secret}/{query}")
            if open_browser and (os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"}):
                stack.enter_context(_opened(link, daemon.client.paths.data))
            stack.callback(asyncio.create_task(api.prepare(batch)).cancel)
            await stopped

    asyncio.run(run())


def _routes(secret: str, daemon: DaemonLink, pictures: Pictures, api: Api) -> list[web.RouteDef]:
    reading: dict[str, Handler] = {
        "": _file(_PAGE / "index.html"),
        **{path.name: _file(path) for path in (*_PAGE.iterdir(), _THEME) if path.suffix in _TYPES},
        "pictures/{id}": pictures.original,
        "thumbnails/{id}": pictures.thumbnail,
        "changes": daemon.changes,
    }
    return [
        *(web.get(f"/{secret}/{path}", handler) for path, handler in reading.items()),
        *(web.post(f"/{secret}/api/{name}", handler) for name, handler in api.handlers().items()),
    ]


def _file(path: Path) -> Handler:
    # Read now, so that an upgrade cannot give a running server the page of another version.
    body, kind = path.read_bytes(), _TYPES[path.suffix]

    async def send(_: web.Request) -> web.Response:
        return web.Response(body=body, content_type=kind, charset="utf-8")

    return send


def _guard(secret: str) -> Guard:
    async def check_secret(request: web.Request) -> None:
        given = request.rel_url.raw_path.removeprefix("/").partition("/")[0]
        if not secrets.compare_digest(given.encode(errors="replace"), secret.encode()):
            raise Refusal(
                403, "no_secret", "Open the whole link that `paintonce review` printed when it last started."
            )
        if request.method not in (hdrs.METH_GET, hdrs.METH_HEAD) and hdrs.ORIGIN not in request.headers:
            raise Refusal(403, "no_origin", "Only the page itself may call this.")

    def word(_: web.Request, refusal: Refusal) -> web.Response:
        return web.Response(
            status=refusal.status,
            body=refusal.message.encode(errors="replace"),
            content_type="text/plain",
            charset="utf-8",
        )

    return Guard(check_secret, word, MAX_BODY, own_origin=True, headers=_HEADERS)


@contextmanager
def _opened(link: str, folder: Path) -> Iterator[None]:
    """Through a private file, because other users can read a command's arguments."""
    with tempfile.NamedTemporaryFile("w", prefix="review-", suffix=".html", dir=folder) as file:
        file.write(f'<!doctype html><meta http-equiv="refresh" content="0; url={html.escape(link)}">')
        file.flush()
        # In a process of its own: a browser may not return, and Ctrl-C here must not close it.
        command = [sys.executable, "-I", "-m", "webbrowser", "-t", Path(file.name).as_uri()]
        quiet = subprocess.DEVNULL
        subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True)
        yield

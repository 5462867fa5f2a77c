"""Serves an aiohttp application behind the guard."""

import asyncio
import contextlib
import dataclasses
import functools
import ipaddress
import logging
import os
import signal
from collections.abc import AsyncIterator, Iterable

from aiohttp import web
from aiohttp.http import HttpProcessingError

from paintonce import BadInput
from paintonce.web.guard import Guard

LOOPBACK = "127.0.0.1"
IDLE_SECONDS = 75
STOP_SECONDS = 1

# aiohttp would log a malformed request with the line at fault, which may be the one that holds the secret.
_log = logging.getLogger(__name__)
_log.addFilter(lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError)))


@contextlib.asynccontextmanager
async def listen(
    routes: Iterable[web.AbstractRouteDef], guard: Guard, port: int = 0, address: str | None = None
) -> AsyncIterator[int]:
    """Listens on loopback, and on `address` too if it is given. Yields the port; 0 asks for any free one.

    A handler is cancelled when its client disconnects, so shield whatever must finish.
    """
    addresses = [LOOPBACK]
    if address and (further := _one_address(address)) != LOOPBACK:
        addresses.append(further)
        guard = dataclasses.replace(
            guard, hosts=[*guard.hosts, f"[{further}]" if ":" in further else further]
        )

    async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(guard.headers)

    application = web.Application(client_max_size=guard.max_body)
    application.add_routes(routes)
    application.on_response_prepare.append(add_headers)
    runner = web.AppRunner(
        application,
        access_log=None,  # An address may hold a secret.
        auto_decompress=False,
        handler_cancellation=True,
        keepalive_timeout=IDLE_SECONDS,
        logger=_log,
        shutdown_timeout=STOP_SECONDS,
    )
    await runner.setup()
    try:
        # A middleware would run too late: by then aiohttp has invited the body with `100 Continue`.
        assert runner.server
        runner.server.request_handler = functools.partial(
            guard.answer,
            application=runner.server.request_handler,
        )
        for each in addresses:
            port = await _bind(runner, each, port)
        yield port
    finally:
        await runner.cleanup()


async def until_stopped() -> None:
    """Returns at Ctrl-C or SIGTERM."""
    stopped = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopped.set)
    await stopped.wait()


def _one_address(text: str) -> str:
    hint = "Give one IP address of this machine, such as a container bridge's."
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        raise BadInput(f"{text!r} is not an IP address.", hint) from None
    address = getattr(address, "ipv4_mapped", None) or address
    if address.is_unspecified:
        raise BadInput(f"{text} would listen on every network.", hint)
    return str(address)


async def _bind(runner: web.AppRunner, address: str, port: int) -> int:
    if not 0 <= port <= 65535:
        raise BadInput(f"There is no port {port}.", "Give one from 1 to 65535.")
    site = web.TCPSite(runner, address, port)
    try:
        await site.start()
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else "This machine has no such address"
        raise BadInput(
            f"Cannot listen on {address}, port {port}: {reason}.", "Choose another port or address."
        ) from None
    return site.port

"""The three things that systemd says through the environment: a socket, where to report, and how often."""

import asyncio
import os
import socket
from contextlib import suppress

_FIRST_INHERITED_FD = 3


def inherited_socket() -> socket.socket | None:
    if os.environ.get("LISTEN_PID") != str(os.getpid()) or int(os.environ.get("LISTEN_FDS", 0)) < 1:
        return None
    os.set_inheritable(_FIRST_INHERITED_FD, False)
    return socket.socket(fileno=_FIRST_INHERITED_FD)


def notify(message: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with (
            suppress(OSError),
            socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as channel,
        ):
            channel.sendto(message.encode(), "\0" + address[1:] if address.startswith("@") else address)


def ping_watchdog() -> None:
    """From the event loop, so that the pings stop if the loop hangs."""
    if (interval := os.environ.get("WATCHDOG_USEC")) and os.environ.get("WATCHDOG_PID") in (
        None,
        str(os.getpid()),
    ):
        notify("WATCHDOG=1")
        asyncio.get_running_loop().call_later(int(interval) / 2e6, ping_watchdog)

"""Reporting to systemd, for a process that it has started."""

import os
import socket
import struct
from contextlib import suppress


def notify(message: str, file: int | None = None) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        address = "\0" + address[1:] if address.startswith("@") else address
        attached = [] if file is None else [(socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", file))]
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            # A heartbeat may be dropped from a full queue, but a file is offered only once.
            channel.setblocking(file is not None)
            channel.sendmsg([message.encode()], attached, 0, address)

"""Whether a reply has reached the app.

That a write has returned does not say so: the kernel takes megabytes for a peer that has stopped reading or has
gone. It does say how many bytes the peer has yet to acknowledge.
"""

import asyncio
import fcntl
import os
import socket
import struct
import termios

_TCP_CLOSE = 7  # the state after a reset


class Receipt:
    """Make it just before the last write of a reply."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        # A copy, as an app that has read everything may hang up before we look.
        self._socket = socket.socket(fileno=os.dup(transport.get_extra_info("socket").fileno()))

    def check(self) -> bool | None:
        """None while it is on its way."""
        try:
            (unacknowledged,) = struct.unpack("i", fcntl.ioctl(self._socket, termios.TIOCOUTQ, bytes(4)))
            state = self._socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 1)[0]
        except OSError:
            return True  # a sandbox's kernel may not say
        if unacknowledged or self._transport.get_write_buffer_size():
            return False if state == _TCP_CLOSE else None
        return True

    def close(self) -> None:
        self._socket.close()

"""A TCP relay on loopback, whose connections a test can break."""

import socket
import threading
from contextlib import suppress

import httpx


class Relay:
    def __init__(self, base_url):
        self._target = httpx.URL(base_url)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._ends = []
        self.base_url = str(self._target.copy_with(port=self._listener.getsockname()[1]))

    def cut(self, *others):
        for end in (*self._ends, *others):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.cut(self._listener)
        for end in (*self._ends, self._listener):
            end.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                pair = self._listener.accept()[0], socket.create_connection(("127.0.0.1", self._target.port))
                self._ends += pair
                for ends in (pair, pair[::-1]):
                    threading.Thread(target=_copy, args=ends, daemon=True).start()


def _copy(source, target):
    with suppress(OSError):
        while data := source.recv(65536):
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)

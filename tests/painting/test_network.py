"""Proxies, and the guard on the addresses that a vendor's reply may lead to."""

import select
import socket
import socketserver
import threading
from contextlib import contextmanager

import pytest
from yarl import URL

from paintonce import Client
from paintonce.contrib_transports.openai import OpenAI
from paintonce.plugins.painting.providers.endpoint import Account
from paintonce.plugins.painting.providers.network import Forbidden, Network
from paintonce.plugins.painting.providers.proxies import Proxies
from paintonce.plugins.painting.providers.settings import ProviderSettings
from paintonce.testing import Drop


class Relay(socketserver.BaseRequestHandler):
    """A SOCKS5 and HTTP proxy that reaches loopback only."""

    def handle(self):
        first = self.request.recv(1 << 16)
        if first.startswith(b"\x05"):
            self.request.sendall(b"\x05\x02" if 2 in first[2:] else b"\x05\x00")
            if 2 in first[2:]:  # it has a name and a password
                self.server.login = self.request.recv(1 << 16)
                self.request.sendall(b"\x01\x00")
            port, first = int.from_bytes(self.request.recv(1 << 16)[-2:]), b""
            self.request.sendall(b"\x05\x00\x00\x01" + bytes(6))
        else:
            port = URL(first.split()[1].decode()).port
        self.server.ports.append(port)
        with socket.create_connection(("127.0.0.1", port)) as target:
            other, origin = {self.request: target, target: self.request}, b" http://127.0.0.1:%d" % port
            target.sendall(first.replace(origin, b" ", 1))
            while data := (source := select.select(list(other), [], [])[0][0]).recv(1 << 16):
                other[source].sendall(data.replace(origin, b" ", 1))


@contextmanager
def relay():
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        server.ports, server.daemon_threads = [], True
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(("variable", "scheme"), [("ALL_PROXY", "socks://"), ("http_proxy", "")])
def test_submit_poll_and_download_all_go_through_the_proxy(mortal, variable, scheme):
    vendor = mortal.vendor
    with relay() as proxy:
        environ = {variable: f"{scheme}127.0.0.1:{proxy.server_address[1]}/"}
        with Client(mortal.daemon.paths.data, autostart=False, environ=environ) as client:
            assert mortal.wait(client.paint("a fox", model=mortal.model)).state == "completed"
            assert proxy.ports == [URL(vendor.origin).port] * 2 + [URL(vendor.files_origin).port]
            vendor.inject("submit", Drop())
            assert mortal.wait(client.paint("a fox", model=mortal.model)).billed == "maybe"
    assert vendor.charges == 2


@pytest.mark.parametrize(
    ("url", "bypassed"),
    [
        ("http://127.0.0.9", True),
        ("http://[::1]", True),
        ("https://a.corp.example", True),
        ("https://xcorp.example", False),
    ],
)
def test_no_proxy_is_read_as_desktops_write_it(url, bypassed):
    environ = {
        "all_proxy": "socks5h://proxy.example:9",
        "NO_PROXY": "localhost, 127.0.0.0/8,::1,*.corp.example",
    }
    assert Proxies.choose(None, environ).for_url(URL(url)) == (
        None if bypassed else "socks5://proxy.example:9"
    )


class Resolver:
    def __init__(self, address):
        self.address = address

    async def resolve(self, host, port=0, family=0):
        kind = socket.AF_INET6 if ":" in self.address else socket.AF_INET
        return [
            {"hostname": host, "host": self.address, "port": port, "family": kind, "proto": 0, "flags": 0}
        ]


@pytest.mark.parametrize("proxy", ["", "http://proxy.invalid:1"])
@pytest.mark.parametrize(
    "address", ["198.18.0.7", "10.1.2.3", "169.254.1.1", "127.0.0.1", "fd00::1", "64:ff9b::a01:203"]
)
async def test_a_public_vendor_cannot_lead_to_a_reserved_address(monkeypatch, address, proxy):
    def never(*_):
        raise AssertionError("a connection was attempted")

    # Should the guard fail, still nothing is dialled.
    monkeypatch.setattr(socket.socket, "connect", never)
    network = Network(Resolver(address))
    account = Account(
        network, OpenAI, "https://api.invalid/v1", "key", ProviderSettings(), Proxies.choose(proxy, {})
    )
    with pytest.raises(Forbidden, match=address):
        await account.download("https://cdn.invalid/1.png")
    await network.close()

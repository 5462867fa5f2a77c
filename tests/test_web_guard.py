"""The guard that `review` and `serve` share."""

import asyncio
import contextlib
import subprocess
import sys

import aiohttp
import pytest
from aiohttp import web

from paintonce import BadInput
from paintonce.web import Guard, Refusal, listen

SECRET = {"Authorization": "open sesame"}


async def check_secret(request):
    if request.headers.get("Authorization") != SECRET["Authorization"]:
        raise Refusal(401, "no_secret", "Who are you?")


async def echo(request):
    return web.Response(body=await request.read())


def guard(**changes):
    def word(_, refusal):
        return web.Response(status=refusal.status, text=refusal.code)

    return Guard(check_secret, word, max_body=100, headers={"X-Always": "yes"}, **changes)


@contextlib.asynccontextmanager
async def served(**changes):
    async with (
        listen([web.post("/echo", echo)], guard(**changes)) as port,
        aiohttp.ClientSession(f"http://127.0.0.1:{port}") as session,
    ):

        async def ask(headers, body=b"hello", method="POST", path="/echo"):
            async with session.request(method, path, headers=headers, data=body) as response:
                assert response.headers["X-Always"] == "yes"
                assert not [name for name in response.headers if name.lower().startswith("access-control")]
                return await response.text()

        yield port, ask


async def test_every_route_needs_the_secret_even_one_that_does_not_exist():
    async with served() as (_, ask):
        assert await ask(SECRET) == "hello"
        assert await ask({}) == await ask({}, path="/other") == await ask({}, method="OPTIONS") == "no_secret"
        assert await ask(SECRET, path="/other") == "not_found"
        assert await ask(SECRET, method="PUT") == "method_not_allowed"


async def test_only_listed_hosts_are_answered_on_whatever_port():
    async with served(hosts=["Bridge.test"]) as (_, ask):
        for host in ("localhost", "LOCALHOST:1", "[::1]:80", "bridge.test:8000"):
            assert await ask(SECRET | {"Host": host}) == "hello"
        for host in ("other.test", "localhost.other.test", "localhost:1@other.test", "localhost/x", ""):
            assert await ask(SECRET | {"Host": host}) == "host_not_allowed"


@pytest.mark.parametrize("own_origin", [False, True])
async def test_no_origin_but_the_servers_own_is_ever_allowed(own_origin):
    async with served(own_origin=own_origin) as (port, ask):
        own = await ask(SECRET | {"Origin": f"http://127.0.0.1:{port}"})
        assert own == ("hello" if own_origin else "origin_not_allowed")
        for origin in ("null", "", "http://127.0.0.1:1", f"https://127.0.0.1:{port}", "http://other.test"):
            assert await ask(SECRET | {"Origin": origin}) == "origin_not_allowed"


async def test_a_body_past_the_limit_is_refused_whether_or_not_its_length_is_stated():
    async def chunks():
        yield b"x" * 101

    async with served() as (_, ask):
        assert await ask(SECRET, b"x" * 100) == "x" * 100
        assert await ask(SECRET, b"x" * 101) == await ask(SECRET, chunks()) == "too_large"
        assert await ask(SECRET | {"Content-Encoding": "gzip"}) == "compressed_body"


@pytest.mark.parametrize(
    ("secret", "length", "status"),
    [("wrong", 5, b"401"), ("open sesame", 101, b"413"), ("open sesame", 5, b"100")],
)
async def test_a_body_is_invited_only_after_the_checks(secret, length, status):
    async with served() as (port, _):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        headers = (
            f"Host: localhost\r\nAuthorization: {secret}\r\nContent-Length: {length}\r\nExpect: 100-continue"
        )
        writer.write(f"POST /echo HTTP/1.1\r\n{headers}\r\n\r\n".encode())
        assert (await reader.readline()).split()[1] == status
        writer.close()


async def test_one_further_address_is_listened_on_and_allowed_as_a_host():
    async with (
        listen([web.post("/echo", echo)], guard(), address="127.0.0.2") as port,
        aiohttp.ClientSession(headers=SECRET) as session,
    ):
        for address in ("127.0.0.1", "127.0.0.2"):
            async with session.post(f"http://{address}:{port}/echo") as response:
                assert response.status == 200


async def test_a_wildcard_a_name_and_a_port_in_use_are_explained():
    async with served() as (taken, _):
        for place, words in [
            ({"address": "0.0.0.0"}, "every network"),
            ({"address": "::"}, "every network"),
            ({"address": "::ffff:0.0.0.0"}, "every network"),
            ({"address": "bridge.test"}, "not an IP address"),
            ({"port": taken}, "already in use"),
            ({"port": 70000}, "no port"),
        ]:
            with pytest.raises(BadInput, match=words):
                async with listen([], guard(), **place):
                    pass


def test_no_command_loads_aiohttp_before_it_serves():
    # The help lists every command, so it imports every command's module.
    code = (
        "import sys; from paintonce.cli import cli; cli(['-h'], standalone_mode=False); print(*sys.modules)"
    )
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "paintonce.cli.reports" in loaded and "aiohttp" not in loaded

"""The protocol, and peers that do not keep to it."""

import os
import random
from contextlib import ExitStack, suppress

import msgspec
import pytest

from paintonce import AsyncClient, BadInput, DaemonUnavailable
from paintonce.ipc.wire import MAX_FRAME_BYTES, frame
from paintonce.testing import until
from tests.daemon.harness import Peer, finished, new_client, open_gate, start

DEEP = msgspec.Raw(b"\x91" * 200_000 + b"\xc0")


def test_pipelined_requests_are_answered_as_each_is_ready(live):
    job = start(live, "gate")
    with Peer(live) as peer:
        peer.send("job.wait", id=7, ids=[job])
        peer.send("job.get", id=8, id_=job)
        peer.send("job.lst", id=9)
        errors = {reply["id"]: reply["error"] for reply in (peer.receive(), peer.receive())}
        assert (errors[8]["kind"], errors[8]["code"]) == ("BadInput", "BAD_MESSAGE")
        assert "Did you mean 'job.list'" in errors[9]["next_step"]
        open_gate(live)
        reply = peer.receive()
        assert (reply["id"], reply["result"][0]["state"]) == (7, "completed")


def test_nothing_is_served_before_hello(live):
    with Peer(live, hello=False) as peer:
        assert "hello" in peer.ask("job.enqueue", type="probe", inputs=[{}])["error"]["message"]
    assert live.client.jobs() == []


async def refusals(daemon):
    """What each of the two clients makes of an enqueue."""
    with pytest.raises(DaemonUnavailable) as blocking:
        daemon.client.enqueue("probe", {})
    async with new_client(daemon, AsyncClient) as client:
        with pytest.raises(DaemonUnavailable) as awaited:
            await client.enqueue("probe", {})
    return [blocking.value, awaited.value]


async def test_a_client_of_another_protocol_is_told_what_to_do(live, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("paintonce.ipc.session.PROTOCOL", 99)
        for error in await refusals(live):
            assert error.code == "VERSION_MISMATCH"
            assert "paintonce daemon stop" in error.next_step
    assert live.client.jobs() == []
    with Peer(live, hello=False) as peer:
        assert peer.ask("daemon.stop")["result"]["pid"] == os.getpid()


async def test_a_peer_of_another_user_is_refused(live, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(os, "geteuid", lambda: os.getuid() + 1)
        assert [error.code for error in await refusals(live)] == ["WRONG_USER"] * 2
    assert live.client.jobs() == []


def test_a_peer_that_never_says_hello_is_dropped_and_an_idle_client_is_not(live, monkeypatch):
    monkeypatch.setattr("paintonce.daemon.server.HELLO_SECONDS", 1)
    with Peer(live) as idle, Peer(live, hello=False) as silent:
        assert silent.receive() is None
        assert idle.ask("job.list")["result"] == []


@pytest.mark.parametrize(
    ("data", "code"),
    [
        ((MAX_FRAME_BYTES + 1).to_bytes(4), "FRAME_TOO_LARGE"),
        (bytes(4), "BAD_MESSAGE"),
        (frame(DEEP), "BAD_MESSAGE"),
        (
            frame({"id": 2, "method": "job.enqueue", "params": {"type": "probe", "inputs": DEEP}}),
            "BAD_MESSAGE",
        ),
    ],
    ids=["oversize", "empty", "deep", "deep input"],
)
def test_a_bad_frame_is_answered_with_the_reason(live, data, code):
    with Peer(live) as peer:
        peer.channel.sendall(data)
        assert peer.receive()["error"]["code"] == code


def test_metadata_too_deep_for_a_client_to_read_back_is_refused(live):
    wide = start(live, metadata={"a": [[]] * 900})
    with pytest.raises(BadInput, match="nested over"):
        start(live, metadata={"a": msgspec.Raw(b"\x91" * 100 + b"\xc0")})
    assert [job.id for job in live.client.jobs()] == [wide]


def test_the_daemon_still_paints_after_hundreds_of_bad_connections(studio, task_vendor):
    chance = random.Random(3)
    request = frame({"id": 2, "method": "job.list", "params": {}})
    with ExitStack() as lingering:
        for n in range(400):
            noise = chance.randbytes(chance.randrange(1, 200))
            data = chance.choice(
                [b"", noise, request[:-3], frame(msgspec.Raw(noise)), b"\xff" * 4, request * 20]
            )
            with suppress(ConnectionError), ExitStack() as brief:
                (lingering if n % 5 == 0 else brief).enter_context(Peer(studio, n % 2)).channel.sendall(data)
        job = studio.client.paint("a fox", model=studio.use(task_vendor))
        assert studio.client.wait(job.id, 30).files
    assert task_vendor.charges == 1
    until(lambda: len(studio.host._server.connections) == 1 and not studio.host._server.tasks)


def test_a_client_that_leaves_takes_its_waits_along_but_not_its_work(live):
    job = start(live, "gate")
    with Peer(live) as peer:
        peer.send("job.wait", ids=[job])
        peer.send("job.subscribe")
        assert peer.receive()["event"]["synced"]
        peer.send("job.enqueue", type="probe", inputs=[{}], key="left")
    until(lambda: live.client.jobs(key="left", state="completed"))
    until(lambda: not live.host._server.tasks and not live.host.jobs.notifier.listeners)
    assert finished(live).state == "completed"


def test_a_client_that_leaves_while_it_is_not_being_read_is_freed(live, monkeypatch):
    monkeypatch.setattr("paintonce.daemon.server.MAX_CALLS_IN_FLIGHT", 3)
    job, server = start(live, "gate"), live.host._server
    with Peer(live) as peer:
        for _ in range(3):
            peer.send("job.wait", ids=[job])
        until(lambda: len(server.tasks) == 3)
    until(lambda: not server.tasks and len(server.connections) == 1)

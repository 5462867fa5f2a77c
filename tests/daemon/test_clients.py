"""Both clients, under threads, loops and lost connections."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from paintonce import AsyncClient, DaemonUnavailable, NotFound, WaitTimeout
from paintonce.daemon.server import Connection
from paintonce.ipc.wire import frame
from paintonce.testing import until
from tests.daemon.harness import Peer, new_client, open_gate, start, started


@pytest.fixture
def lose_reply(monkeypatch):
    """The daemon acts on the next request that makes a job, and hangs up in place of its answer."""
    send, lost = Connection.send, []

    def send_or_hang_up(self, message):
        if not lost and hasattr(message.get("result"), "billed"):
            lost.append(message["result"].id)
            self.transport.abort()
        send(self, message)

    monkeypatch.setattr(Connection, "send", send_or_hang_up)
    return lost


def test_threads_that_share_a_client_each_get_their_own_answers(live):
    def echo(n):
        return live.client.wait(live.client.enqueue("dummy.echo", {"message": str(n)}).id, 30).output[
            "message"
        ]

    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(echo, range(100))) == [str(n) for n in range(100)]


async def test_the_blocking_client_works_inside_a_running_loop(live):
    assert live.client.wait(start(live), 30).output == "done"


async def test_concurrent_async_calls_get_their_own_answers_and_errors(live):
    async with new_client(live, AsyncClient) as client:
        slow = await client.enqueue("probe", {"do": "gate"})
        waiting = asyncio.create_task(client.wait(slow.id))
        jobs = await asyncio.gather(*(client.enqueue("dummy.echo", {"message": str(n)}) for n in range(100)))
        done = await asyncio.gather(*(client.wait(job.id, 30) for job in jobs))
        assert [job.output["message"] for job in done] == [str(n) for n in range(100)]
        with pytest.raises(NotFound):
            await client.get("nope")
        with pytest.raises(WaitTimeout):
            await client.wait(slow.id, 0.01)
        waiting.cancel()
        open_gate(live)
        assert [job.state async for job in client.subscribe([slow.id])][-1] == "completed"


@pytest.mark.parametrize("blocking", [True, False])
async def test_a_connection_lost_during_paint_buys_once(studio, direct_vendor, lose_reply, blocking):
    model = studio.use(direct_vendor)
    async with new_client(studio, AsyncClient) as client:
        job = (
            studio.client.paint("a fox", model=model)
            if blocking
            else await client.paint("a fox", model=model)
        )
        assert (await client.wait(job.id, 30)).state == "completed"
    assert lose_reply == [job.id] == [job.id for job in studio.client.jobs()]
    assert direct_vendor.charges == 1


@pytest.mark.parametrize("blocking", [True, False])
async def test_a_wait_outlives_any_number_of_restarts(live, monkeypatch, blocking):
    # Each outage is far shorter than this, and together they are longer.
    monkeypatch.setattr("paintonce.ipc.session._RECONNECT_SECONDS", 2)
    job = started(live, "gate", "a")

    def disturb():
        end = time.monotonic() + 2.5
        while time.monotonic() < end:
            until(lambda: live.host.jobs.notifier._waiting)
            live.drop_connections()
        monkeypatch.setattr("paintonce.ipc.session._RECONNECT_SECONDS", 60)  # a start takes what it takes
        live.restart()
        open_gate(live)

    async with new_client(live, AsyncClient) as client:
        with new_client(live) as other:
            waiting = asyncio.to_thread(other.wait, job, 60) if blocking else client.wait(job, 60)
            done, _ = await asyncio.gather(waiting, asyncio.to_thread(disturb))
    assert done.state == "completed"


def test_a_client_gives_up_on_a_daemon_that_stays_away(live, monkeypatch):
    monkeypatch.setattr("paintonce.ipc.session._RECONNECT_SECONDS", 0.1)
    job = start(live)
    live.kill()
    with pytest.raises(DaemonUnavailable, match="same key buys nothing twice"):
        live.client.get(job)
    with pytest.raises(DaemonUnavailable, match=str(live.paths.socket)):
        new_client(live).get(job)


async def test_closing_an_async_client_ends_its_calls(live):
    async with new_client(live, AsyncClient) as client:
        waiting = asyncio.create_task(client.wait(start(live, "gate"), 20))
        await asyncio.to_thread(until, lambda: live.host.jobs.notifier._waiting)
    with pytest.raises(DaemonUnavailable, match="closed"):
        await waiting


@pytest.mark.parametrize("count", [3, 10_500])
async def test_cancelled_waits_are_freed_on_both_sides(live, count):
    job, server = started(live, "gate", "a"), live.host._server
    async with new_client(live, AsyncClient) as client:
        waits = [asyncio.create_task(client.wait(job)) for _ in range(count)]
        await asyncio.to_thread(until, lambda: len(server.tasks) == min(count, 9999))
        connection = client._shared
        for wait in waits:
            wait.cancel()
        await asyncio.wait(waits)
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0.05):
                await client.wait(job, until_paused=True)
        assert (await asyncio.wait_for(client.get(job), 30)).state == "running"
        await asyncio.to_thread(until, lambda: not server.tasks and not live.host.jobs.notifier._waiting)
        assert (client._shared, connection._inboxes) == (connection, {})


def test_only_a_call_that_reads_can_be_cancelled(live):
    job = started(live, "gate", "a")
    with Peer(live) as peer:
        assert "event" in peer.ask("job.subscribe", id=5, select={"ids": [job]})
        enqueue = {"id": 6, "method": "job.enqueue", "params": {"type": "probe", "inputs": [{}]}}
        cancels = [{"id": 10 + n, "method": "call.cancel", "params": {"id": n}} for n in (5, 6, 7)]
        peer.channel.sendall(b"".join(map(frame, [enqueue, *cancels])))
        replies = {reply["id"]: reply for reply in (peer.receive() for _ in range(5))}
    assert replies.pop(5)["error"]["code"] == "CALL_CANCELLED"
    assert [id for id, reply in sorted(replies.items()) if "result" in reply] == [6, 15, 16, 17]
    until(lambda: not live.host.jobs.notifier.listeners)

"""A snapshot, then changes, with no gap."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import pytest

from paintonce import AsyncClient, NotFound
from paintonce.testing import until
from tests.daemon.harness import Peer, finished, new_client, open_gate, start, started


def ended(changes, count):
    seen = set()
    while len(seen) < count:
        if (job := next(changes)).finished:
            seen.add(job.id)
    return seen


def test_following_a_job_gives_its_state_its_progress_and_its_end(live):
    live.client.pause("probe")
    changes = live.client.subscribe([start(live, "progress")])
    assert next(changes).state == "pending"
    live.client.resume("probe")
    assert next(job for job in changes if job.progress).progress.percent == 40
    open_gate(live)
    assert [job.state for job in changes] == ["completed"]


def test_a_filter_gives_what_is_open_and_what_comes_and_nothing_else(live):
    finished(live, queue="q")
    first = started(live, "gate", "a", queue="q")
    changes = live.client.subscribe(queue="q")
    assert next(changes).id == first
    finished(live, queue="other")
    second = start(live, queue="q")
    assert ended(changes, 1) == {second}


def test_an_app_finds_its_ended_work_by_its_own_metadata(live):
    finished(live)
    mine = finished(live, metadata={"book": 7})
    assert next(live.client.subscribe(metadata={"book": 7})) == mine


def test_no_job_is_missed_or_seen_to_go_back_while_the_snapshot_is_sent(live):
    def produce():
        with new_client(live) as client:
            return {
                job.id
                for _ in range(12)
                for job in client.enqueue_many("dummy.echo", [{"message": ""}] * 150)
            }

    order, latest = ["pending", "running", "completed"], {}
    with ThreadPoolExecutor() as pool:
        made = pool.submit(produce)
        until(lambda: live.client.status().queues.get("dummy.echo", {}).get("completed", 0) > 500)
        changes, done = live.client.subscribe(since=0), set()
        while len(done) < 1800:
            job = next(changes)
            assert order.index(job.state) >= latest.get(job.id, 0)
            latest[job.id] = order.index(job.state)
            done |= {job.id} if job.finished else set()
    assert done == made.result()


def test_a_subscriber_gets_what_ended_while_it_was_away_even_if_the_clock_went_back(live, step_clock):
    finished(live)
    running = started(live, "gate", "a")
    changes = live.client.subscribe()
    assert next(changes).id == running
    live.kill()
    step_clock(-3600)
    open_gate(live)
    missed = {live.start().client.wait(running, 30).id, finished(live).id}
    marker = start(live, start_at=9e9)
    assert {job.id for job in iter(lambda: next(changes), live.client.get(marker))} == missed


def test_a_subscriber_that_stops_reading_is_cut_off_and_loses_nothing(live, monkeypatch):
    monkeypatch.setattr("paintonce.daemon.server.MAX_BACKLOG_BYTES", 100_000)
    first = started(live, "gate", "a")
    changes = live.client.subscribe()
    assert next(changes).id == first
    ids = {finished(live, metadata={"padding": "x" * 50_000}).id for _ in range(30)}
    until(lambda: not live.host.jobs.notifier.listeners)
    assert ended(changes, 30) == ids


def test_a_subscription_to_an_unknown_job_is_refused(live):
    with Peer(live) as peer:
        assert peer.ask("job.subscribe", select={"ids": ["abcd"]})["error"]["code"] == "NOT_FOUND"


def test_a_snapshot_of_large_jobs_comes_in_small_pages(live, monkeypatch):
    monkeypatch.setattr("paintonce.daemon.jobs.reader.PAGE_BYTES", 1000)
    ids = [finished(live, metadata={"text": "x" * 600}).id for _ in range(3)]
    with Peer(live) as peer:
        first, last = peer.ask("job.subscribe", since=0)["event"], peer.receive()["event"]
    assert [[job["id"] for job in page["jobs"]] for page in (first, last)] == [ids[:2], ids[2:]]
    assert (first["synced"], last["synced"]) == (False, True)


@pytest.mark.parametrize("by", ["ids", "queue"])
def test_a_subscriber_hears_of_a_pause_and_of_its_end(live, by):
    job = start(live, start_at=9e9)
    changes = live.client.subscribe(**{by: [job] if by == "ids" else "probe"})
    assert next(changes).paused is None
    live.client.pause("probe")
    assert next(changes).paused.code == "PAUSED"
    live.client.resume("probe")
    assert next(changes).paused is None


def test_a_pause_of_many_jobs_cuts_off_no_slow_reader_and_holds_up_no_other_client(live, monkeypatch):
    monkeypatch.setattr("paintonce.daemon.server.MAX_BACKLOG_BYTES", 500_000)
    live.client.enqueue_many("dummy.echo", [{"message": ""}] * 20_000, start_at=9e9)
    with Peer(live) as peer:
        peer.send("job.subscribe")
        while not peer.receive()["event"]["synced"]:
            pass
        live.client.pause("dummy.echo")
        until(lambda: any(not each._writable.is_set() for each in list(live.host._server.connections)))
        assert live.client.status().pauses
        paused = set()
        while len(paused) < 20_000:
            paused |= {job["id"] for job in peer.receive()["event"]["jobs"] if job["paused"]}


async def test_both_clients_hear_of_their_own_removed_jobs_and_get_no_job_twice(live):
    mine, other = finished(live, metadata={"book": 7}).id, finished(live).id
    heard, heard_async = [], []
    changes = live.client.subscribe(metadata={"book": 7}, on_removed=heard.append)
    async with new_client(live, AsyncClient) as client:
        async_changes = client.subscribe(metadata={"book": 7}, on_removed=heard_async.append)
        assert next(changes).id == (await anext(async_changes)).id == mine
        live.client.remove([mine, other])
        later = start(live, metadata={"book": 7})
        assert next(changes).id == (await anext(async_changes)).id == later
        await async_changes.aclose()
    assert heard == heard_async == [mine]


def test_a_subscription_by_ids_outlives_a_removal_and_a_restart(live):
    gone, running, heard = finished(live).id, started(live, "gate", "a"), []
    changes = live.client.subscribe([gone[:8], running], on_removed=heard.append)
    assert {next(changes).id, next(changes).id} == {gone, running}
    live.client.remove([gone])
    live.restart()
    open_gate(live)
    assert ([job.state for job in changes][-1], heard) == ("completed", [gone])


@pytest.mark.parametrize("away", [False, True])
def test_a_subscription_ends_when_its_job_is_cancelled_and_removed(live, away):
    job = start(live, start_at=9e9)
    changes = live.client.subscribe([job])
    next(changes)
    if away:
        live.drop_connections()
    live.client.cancel(job)
    live.client.remove([job])
    with pytest.raises(NotFound) if away else nullcontext():
        assert [job.state for job in changes] == ["cancelled"]

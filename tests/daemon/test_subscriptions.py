"""A snapshot, then changes, with no gap."""

from concurrent.futures import ThreadPoolExecutor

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
    monkeypatch.setattr("paintonce.daemon.subscriptions.PAGE_BYTES", 1000)
    ids = [finished(live, metadata={"text": "x" * 600}).id for _ in range(3)]
    with Peer(live) as peer:
        first, last = peer.ask("job.subscribe", since=0)["event"], peer.receive()["event"]
    assert [[job["id"] for job in page["jobs"]] for page in (first, last)] == [ids[:2], ids[2:]]
    assert (first["synced"], last["synced"]) == (False, True)

"""What `status BATCH` says of a batch's past and its end."""

import signal
import socket
import time

import apsw
import pytest

from paintonce import Problem, State
from paintonce.daemon.jobs import interruptions
from paintonce.daemon.schema import MIGRATIONS
from paintonce.ipc.jobs import Interruption
from paintonce.plugins import JobSpan
from paintonce.plugins.painting.batches.timeline import timeline
from paintonce.testing import Refuse, until
from tests.painting.conftest import Shop


def done(finished, size=10, created=1, queue="fal"):
    return JobSpan(
        State.COMPLETED, queue, "m", "b", None, size, created, max(finished - 10, created), finished
    )


def waiting(size, created=1, queue="fal"):
    return JobSpan(State.PENDING, queue, "m", "b", None, size, created, None, None)


def pause(began, ended, queue="fal", batch=""):
    return Interruption("pause", queue, batch, "PAUSED", "", began, ended)


def test_one_status_tells_of_an_outage_restarts_and_a_pause(daemon, direct_vendor, tmp_path):
    shop = Shop(daemon, direct_vendor, tmp_path, concurrency=1)

    def story():
        return daemon.client.batch_status(plan.name).timeline.interruptions

    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        shop.configure(base_url=f"http://127.0.0.1:{deaf.getsockname()[1]}")
        plan = shop.batch(list("abcdef"))
        (outage,) = until(story)
        assert (outage.kind, outage.ended_at) == ("outage", None)
        assert outage.message.startswith(f"Cannot reach {shop.name}: ")
        direct_vendor.chaos = lambda call: (
            Refuse(direct_vendor.refusal("no_credit")) if direct_vendor.charges == 4 else None
        )
        shop.configure(base_url=direct_vendor.base_url)
        assert shop.settle(plan).stalled
    daemon.restart()
    daemon.restart(signal.SIGTERM)
    assert [(each.code, bool(each.ended_at)) for each in story()] == [
        ("UNREACHABLE", True),
        ("NO_CREDIT", False),
        ("DAEMON_DOWN", True),
        ("DAEMON_STOPPED", True),
    ]
    said = shop.cli("status", plan.name).stdout
    assert (said.count("now over"), said.count("still going on")) == (3, 1)
    assert "Estimated end: under a minute after it goes on." in said and "median time" not in said

    direct_vendor.chaos = lambda call: None
    shop.client.resume(shop.name)
    assert shop.settle(plan).timeline.ended_at and all(each.ended_at for each in story())
    shop.client.pause(shop.name)
    assert len(story()) == 4  # what comes after its end is not the batch's story
    log = daemon.log.read_text()
    for event in "outage_began", "outage_ended", "paused", "resumed", "daemon_was_down":
        assert f'"event":"{event}"' in log


def test_models_are_compared_and_failures_are_not_called_finished(direct, tasks):
    blocked = Refuse(direct.vendor.refusal("blocked"))
    direct.vendor.chaos = lambda call: blocked if b"nasty" in call.body else None
    plan, status = direct.run_batch(["a", "b", "c", "nasty"], models=[direct.model, tasks.model])
    totals = {each.model: each for each in status.models}
    assert [(totals[s.model].completed, totals[s.model].refused) for s in (direct, tasks)] == [(3, 1), (4, 0)]
    assert [line.charges for line in totals[tasks.model].spent] == [4]
    assert totals[tasks.model].median_seconds > 0 and not status.timeline.interruptions
    assert direct.client.batch_status(plan.name, brief=True).models == []
    said = direct.cli("status", plan.name).stdout
    assert "has ended with failures" in said and "finished" not in said
    assert "1 (25.0%)" in said and said.count("To list them") == 1
    header, first, *_ = tasks.cli("ls", "--provider", tasks.name).stdout.splitlines()
    assert header.split()[-3:] == ["time", "file", "prompt"] and str(direct.out) in first


@pytest.mark.parametrize(
    ("spans", "held", "per_minute", "left"),
    [
        ([waiting(5)], [], None, None),
        ([done(11), done(21), waiting(100)], [], 60, 100),
        ([done(11), done(1021), waiting(100)], [pause(11, 1011), pause(500, 600, "")], 60, 100),
        ([done(11), done(21), waiting(100)], [pause(2, None)], 60, 100),  # they were sent before the pause
        ([done(11), done(9011, created=9001), waiting(100, 9001)], [], 60, 100),  # a rerun, much later
        ([done(5001, 5), done(5011, 1000), waiting(100)], [], 6000, 1),  # a slow past is forgotten
        ([done(11), waiting(10), done(11, 5, queue="bfl"), waiting(50, queue="bfl")], [], 90, 100),
    ],
)
def test_the_estimate_counts_only_time_spent_working(spans, held, per_minute, left):
    found = timeline(spans, held)
    assert (found.per_minute, found.seconds_left) == (per_minute, left)


def test_only_what_met_unfinished_jobs_is_listed():
    spans = [done(11), done(9011, created=9001)]
    others = [pause(2, 5, "bfl"), pause(2, 5, "", "another"), pause(100, 200), pause(9020, None)]
    assert timeline(spans, [*others, pause(8000, None)]).interruptions == [pause(9001, 9011)]


def test_the_record_is_bounded_and_keeps_what_still_goes_on(monkeypatch):
    class Transaction(apsw.Connection):
        def after_commit(self, callback):
            pass

    monkeypatch.setattr(interruptions, "MOST_KEPT", 5)
    tx, start = Transaction(":memory:"), time.time() - 1000
    tx.execute("".join(MIGRATIONS))
    interruptions.begin(tx, "pause", "bfl", "", Problem("PAUSED", ""), start)
    for at in (*range(10, 200, 10), 192):
        interruptions.begin(tx, "outage", "fal", "", Problem("UNREACHABLE", ""), start + at)
        interruptions.end(tx, "outage", "fal", "", None, start + at + 1)
    kept = interruptions.since(tx, 0)
    assert [each.queue for each in kept] == ["bfl"] + ["fal"] * 5
    assert kept[-1].ended_at - kept[-1].began_at == pytest.approx(3)  # a relapse is the same outage

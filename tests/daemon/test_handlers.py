"""A handler that misbehaves harms only its own job."""

from contextlib import suppress

import pytest

from paintonce.testing import until
from tests.daemon.harness import finished, open_gate, query, reached, start, started, states, trace
from tests.daemon.probe import ERRORS

THREW = [*ERRORS, "wrong_type", "unencodable", "open_scope", "bad_snooze", "bad_finisher", "exiting_finisher"]


@pytest.mark.parametrize(
    ("act", "code"),
    [(act, "JOB_HANDLER_THREW") for act in THREW]
    + [(act, "JOB_PAYLOAD_TOO_LARGE") for act in ("huge_output", "huge_metadata")],
)
def test_whatever_it_raises_or_returns_fails_only_its_job(live, act, code):
    neighbour = start(live, "gate")
    job = finished(live, act, attempts=1)
    assert (job.state, job.error.code) == ("failed", code)
    open_gate(live)
    assert live.client.wait(neighbour, 30).state == "completed"


def test_one_that_ignores_a_cancel_loses_its_place(live):
    live.configure(jobs={"queues": {"probe.impatient": 1}})
    deaf = started(live, "deaf", "deaf", "probe.impatient")
    live.client.cancel(deaf)
    assert finished(live, type="probe.impatient").state == "completed"
    assert states(live, deaf) == ["cancelled"]


def test_one_that_ignores_its_timeout_still_times_out(live):
    job = finished(live, "deaf", type="probe.impatient", timeout=0.01, attempts=1)
    assert job.error.code == "JOB_HANDLER_TIMEOUT"


def test_one_that_ignores_a_stop_does_not_hold_it_up(live):
    job = started(live, "deaf", "deaf", "probe.impatient")
    live.stop()
    open_gate(live)
    assert live.start().client.wait(job, 30).state == "completed"


def test_errors_outside_execute_break_no_listing_and_no_other_queue(live):
    stuck = start(live, type="probe.careless", queue="unlimited")
    assert finished(live, type="probe.careless").state == "completed"
    assert finished(live).state == "completed"
    assert len(live.client.jobs()) == 3
    assert live.client.cancel(stuck).state == "cancelled"


@pytest.mark.parametrize("error", ["ValueError", "SystemExit", "CancelledError", "BaseException"])
def test_a_hook_that_raises_is_not_run_again_and_stops_no_other(live, error):
    job = live.client.enqueue(
        "probe.hooked", {"do": "gate", "name": "a", "on_cancel": error, "on_settled": error}
    )
    reached(live, "run a")
    live.client.cancel(job.id)
    until(lambda: not query(live, "SELECT 1 FROM job WHERE hooks_due"))
    assert trace(live) == ["run a", "on_cancel a", "on_cancelled a"]


def test_sys_exit_in_a_task_of_its_own_does_not_end_the_daemon(probed):
    job = finished(probed.start(), "exit_in_task", attempts=1)
    assert job.error.message == "SystemExit: 3"


def restart_until(daemon, condition):
    """Start the daemon again whenever it dies, as systemd would."""
    for _ in range(5):
        with suppress(AssertionError):
            daemon.start()
        until(lambda: daemon.process.poll() is not None or condition())
        if condition():
            return
    pytest.fail("the daemon keeps dying")


@pytest.mark.parametrize("act", ["die", "die_in_task", "die_in_thread"])
def test_a_job_that_kills_the_daemon_is_set_aside_and_its_neighbours_are_not(probed, act):
    probed.start().client.pause("probe")
    jobs = [start(probed, "gate"), start(probed, act), start(probed, "gate")]
    probed.kill()
    query(probed, "DELETE FROM pause")
    restart_until(probed, lambda: query(probed, "SELECT 1 FROM job WHERE state = 'failed'"))
    open_gate(probed)
    ended = probed.client.wait_many(jobs, 30)
    assert [job.error and job.error.code for job in ended] == [None, "JOB_CRASHED_DAEMON", None]


def test_a_hook_that_kills_the_daemon_is_given_up(probed):
    probed.start().client.pause("probe.hooked")
    job = probed.client.enqueue("probe.hooked", {"name": "a", "on_settled": "die"})
    probed.kill()
    query(probed, "DELETE FROM pause")
    restart_until(probed, lambda: query(probed, "SELECT 1 FROM job WHERE ended AND NOT hooks_due"))
    assert trace(probed) == ["run a", *["on_completed a"] * 3]
    assert states(probed, job.id) == ["completed"]

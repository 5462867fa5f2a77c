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
    (run,) = live.host.jobs.runs.values()
    live.client.cancel(deaf)
    until(run.task.done)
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


@pytest.mark.parametrize("act", ["die_in_thread", "die_in_foreign_thread"])
def test_of_several_suspects_only_the_one_that_crashes_alone_is_set_aside(probed, act):
    probed.start().client.pause("probe")
    neighbour = "in_thread" if act == "die_in_thread" else "gate"
    jobs = [start(probed, neighbour), start(probed, act)]
    probed.kill()
    query(probed, "DELETE FROM pause")
    with suppress(AssertionError):
        probed.start()
    probed.process.wait(30)
    # The jitter is chance. This is the draw in which the guilty job comes back first.
    query(probed, """CREATE TRIGGER draw AFTER UPDATE OF state ON job WHEN new.state = 'delayed' BEGIN
        UPDATE job SET start_at = iif(number = (SELECT max(number) FROM job), 0, 9e9) WHERE number = new.number;
    END""")  # fmt: skip
    restart_until(probed, lambda: query(probed, "SELECT 1 FROM job WHERE state = 'failed'"))
    assert query(probed, "SELECT state, crashes FROM job") == [("delayed", 0), ("failed", 3)]
    assert probed.client.get(jobs[1]).error.code == "JOB_CRASHED_DAEMON"
    assert "Segmentation fault" in (probed.paths.data / "last-crash.log").read_text()


def test_kills_from_outside_fail_and_delay_no_job_that_waits(probed):
    probed.start()
    jobs = [
        start(probed, "in_thread", "a"),
        probed.client.enqueue("dummy.echo", {"message": "", "seconds": 999}).id,
    ]
    for times in range(1, 6):
        reached(probed, "thread a", times)
        probed.client.status()  # once it answers, the loop has left the jobs' first steps
        probed.restart()
    assert query(probed, "SELECT 1 FROM job WHERE crashes OR start_at") == []
    until(lambda: states(probed, *jobs) == ["running"] * 2)


def test_kills_that_land_in_the_code_of_a_paid_job_do_not_fail_it(probed):
    probed.start().client.pause("probe")
    job = start(probed, "blocking", "a")
    probed.kill()
    query(probed, "UPDATE job SET underway = 1")
    for times in range(1, 6):
        probed.start()
        reached(probed, "run a", times)
        probed.kill()
    open_gate(probed)
    assert probed.start().client.wait(job, 30).state == "completed"

"""What a crash or a stop leaves of jobs and their hooks."""

from paintonce.testing import until
from tests.daemon.harness import finished, open_gate, query, reached, start, started, states, trace


def test_retry_runs_the_job_again_with_its_notes_and_spends_no_attempt(live):
    job = start(live, "checkpoint", "a", attempts=1)
    reached(live, "saved a")
    live.restart()
    done = live.client.wait(job, 30)
    assert (done.output, done.attempt) == ("resumed", 1)
    assert [a.outcome for a in live.client.history(job).attempts] == ["interrupted by a crash", "completed"]


def test_abandon_cancels_what_was_running_and_nothing_that_waited(live):
    live.configure(jobs={"queues": {"probe.abandon": 1}})
    running, waiting = (
        started(live, "gate", "a", "probe.abandon"),
        start(live, name="b", type="probe.abandon"),
    )
    live.restart()
    assert [job.state for job in live.client.wait_many([running, waiting], 30)] == ["cancelled", "completed"]
    reached(live, "on_cancelled a")
    assert "on_cancel a" not in trace(live), "only a user's cancel may reach a vendor"


def test_singleton_keeps_the_newest(live):
    jobs = [started(live, "gate", name, "probe.singleton") for name in "abc"]
    live.restart()
    open_gate(live)
    assert [job.state for job in live.client.wait_many(jobs, 30)] == ["cancelled", "cancelled", "completed"]


def test_a_recorded_cancel_beats_every_strategy(live):
    jobs = [started(live, "shielded", type, type) for type in ("probe", "probe.singleton", "probe.abandon")]
    live.write(lambda tx: live.host.jobs.cancel(tx, list(live.host.jobs.runs)))
    assert states(live, *jobs) == ["running"] * 3
    live.restart()
    assert {live.client.get(job).error.message for job in jobs} == {"The job was cancelled."}


def test_a_stop_is_no_cancel_and_leaves_even_an_abandon_job_resumable(live):
    job = started(live, "gate", "a", "probe.abandon", attempts=1)
    live.stop()
    open_gate(live)
    assert live.start().client.wait(job, 30).state == "completed"
    reached(live, "on_completed a")
    assert trace(live) == ["run a", "run a", "on_completed a"]


def test_hooks_cut_short_run_again_until_they_have_returned(live):
    job = live.client.enqueue("probe.hooked", {"do": "gate", "name": "a", "on_cancel": "gate"})
    reached(live, "run a")
    live.write(lambda tx: live.host.jobs.cancel(tx, list(live.host.jobs.runs)))
    for times, interrupt in enumerate([live.kill, live.stop], 1):
        reached(live, "on_cancel a", times)
        interrupt()
        live.start()
    open_gate(live)
    until(lambda: not query(live, "SELECT 1 FROM job WHERE hooks_due"))
    live.restart()
    finished(live, name="b")
    assert trace(live) == ["run a", *["on_cancel a"] * 3, "on_cancelled a", "run b"]
    assert states(live, job.id) == ["cancelled"]


def test_jobs_wait_for_a_missing_plugin_and_then_follow_their_own_strategy(live):
    jobs = [started(live, "gate", type, type) for type in ("probe", "probe.abandon", "probe.hooked")]
    everything, live.modules = live.modules, live.modules[:1]
    live.restart()
    assert {job.paused.code for job in live.client.wait_many(jobs, 30, until_paused=True)} == {
        "JOB_UNKNOWN_TYPE"
    }
    live.client.cancel(jobs[2])
    live.modules = everything
    open_gate(live)
    live.restart()
    assert [job.state for job in live.client.wait_many(jobs, 30)] == ["completed", "cancelled", "cancelled"]
    reached(live, "on_cancel probe.hooked")


def test_3000_jobs_acknowledged_before_sigkill_all_complete(daemon):
    inputs = [{"message": str(n), "seconds": 0.05} for n in range(3000)]
    jobs = daemon.client.enqueue_many("dummy.echo", inputs)
    daemon.restart()
    done = daemon.client.wait_many([job.id for job in jobs], 100)
    assert [job.output for job in done] == [{"message": str(n)} for n in range(3000)]

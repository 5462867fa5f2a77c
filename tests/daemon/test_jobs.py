"""What a caller may ask of a job, and of a queue."""

import time

import pytest

from paintonce import BadInput, Conflict, JobFailed, NotFound, WaitTimeout
from paintonce.testing import until
from tests.daemon.harness import finished, new_client, open_gate, reached, start, started, states, trace


def outcomes(daemon, job):
    return [attempt.outcome for attempt in daemon.client.history(job).attempts]


def test_a_retry_keeps_the_handlers_notes_and_every_attempt_is_on_record(live):
    job = finished(live, "flaky")
    assert (job.state, job.attempt, job.output, job.error) == ("completed", 3, "3 tries", None)
    first, second, last = live.client.history(job.id).attempts
    assert (first.error.message, second.error.message) == ("OSError: try 1", "OSError: try 2")
    assert last.outcome == "completed"
    assert "try 2" in live.run("show", job.id).stdout


def test_the_callers_attempts_replace_the_handlers(live):
    job = finished(live, "flaky", attempts=2)
    assert (job.state, job.attempt, job.error.code) == ("failed", 2, "JOB_HANDLER_THREW")


@pytest.mark.parametrize("act", ["fail", "fail_in_group"])
def test_a_handler_can_fail_for_good_with_its_own_code(live, act):
    job = finished(live, act)
    assert job.attempt == 1
    with pytest.raises(JobFailed, match="Buy ink") as raised:
        job.check()
    assert raised.value.code == "OUT_OF_INK"


def test_a_snooze_spends_no_attempt(live):
    job = finished(live, "snooze", attempts=1)
    assert (job.output, job.attempt) == ("awake", 1)


def test_a_timeout_is_retried_and_then_fails(live):
    job = finished(live, "gate", timeout=0.02, attempts=2)
    assert job.error.code == "JOB_HANDLER_TIMEOUT"
    assert outcomes(live, job.id) == ["failed", "failed"]


def test_a_cancel_between_attempts_adds_none_to_the_history(idle, monkeypatch):
    monkeypatch.setattr("paintonce.plugins.RetryPolicy.delay", lambda self, attempt: 600)
    job = start(idle.start(), "flaky")
    until(lambda: states(idle, job) == ["delayed"])
    assert idle.client.cancel(job).state == "cancelled"
    assert outcomes(idle, job) == ["failed"]


def test_jobs_start_by_priority_and_then_in_order(live):
    live.configure(jobs={"queues": {"probe": 1}})
    live.client.pause("probe")
    ids = [
        start(live, name=name, priority=p) for name, p in [("c", 0), ("e", -1), ("a", 5), ("d", 0), ("b", 5)]
    ]
    live.client.resume("probe")
    live.client.wait_many(ids, 30)
    assert trace(live) == [f"run {name}" for name in "abcde"]


def test_a_job_never_starts_before_its_time(live):
    late, soon = start(live, start_at=time.time() + 3600), start(live, start_at=time.time() + 0.1)
    job = live.client.wait(soon, 20)
    assert job.started_at >= job.start_at
    live.restart()
    finished(live)
    assert states(live, late) == ["delayed"]


def test_a_key_gives_the_same_jobs_even_after_they_ended_and_a_restart(live):
    inputs = [{"name": "a"}, {"name": "b"}]
    ids = [job.id for job in live.client.enqueue_many("probe", inputs, key="k")]
    live.client.wait_many(ids, 30)
    live.restart()
    again = live.client.enqueue_many("probe", inputs, key="k")
    assert [(job.id, job.state) for job in again] == [(id, "completed") for id in ids]
    for other in (inputs[:1], inputs[::-1], [*inputs, {}]):
        with pytest.raises(Conflict, match=ids[0]):
            live.client.enqueue_many("probe", other, key="k")
    assert len(trace(live)) == 2


@pytest.mark.parametrize(
    ("type", "input", "options", "code"),
    [
        ("dummy.eco", {}, {}, "JOB_UNKNOWN_TYPE"),
        ("dummy.echo", {"message": 1}, {}, "BAD_INPUT"),
        ("dummy.echo", {"message": object()}, {}, "BAD_INPUT"),
        ("dummy.echo", {"message": "x" * (1 << 20)}, {}, "JOB_PAYLOAD_TOO_LARGE"),
        ("probe", {}, {"metadata": {"a": "x" * (65 << 10)}}, "JOB_PAYLOAD_TOO_LARGE"),
        ("probe", {}, {"timeout": float("nan")}, "BAD_MESSAGE"),
        ("probe", {}, {"priority": 10**9}, "BAD_MESSAGE"),
    ],
)
def test_a_call_with_one_bad_part_enqueues_nothing(live, type, input, options, code):
    with pytest.raises(BadInput) as raised:
        live.client.enqueue_many(type, [{"message": "fine"}, input], **options)
    assert raised.value.code == code
    assert live.client.jobs() == []


def test_a_full_queue_holds_up_no_other_and_follows_the_config(live):
    live.configure(jobs={"queues": {"slow": 2}})
    slow = [start(live, "gate", queue="slow") for _ in range(4)]
    assert finished(live).state == "completed"
    assert states(live, *slow) == ["running", "running", "pending", "pending"]
    live.configure(jobs={"queues": {"slow": 3}})
    until(lambda: states(live, *slow) == ["running", "running", "running", "pending"])


def test_under_the_global_cap_a_free_place_goes_to_the_queue_with_the_fewest(live):
    live.configure(jobs={"max_concurrency": 2})
    greedy = [start(live, "gate", f"g{n}", queue="greedy", priority=9) for n in range(4)]
    modest = start(live, "gate", "m", queue="modest")
    assert states(live, modest) == ["pending"]
    open_gate(live, "g0")
    reached(live, "run m")
    assert states(live, *greedy) == ["completed", "running", "pending", "pending"]


def test_a_pause_holds_only_what_has_not_started_in_its_own_queue(live):
    running = started(live, "gate", "a")
    live.client.pause("probe")
    held = start(live)
    open_gate(live)
    assert live.client.wait(running, 30).state == finished(live, queue="other").state == "completed"
    assert "paintonce resume probe" in live.client.wait(held, 30, until_paused=True).paused.next_step
    live.client.resume("probe")
    assert live.client.wait(held, 30).state == "completed"
    with pytest.raises(NotFound, match="Did you mean 'probe'"):
        live.client.pause("prob")


def test_a_cancel_ends_waiting_and_running_jobs_and_leaves_ended_ones(live):
    done = finished(live, name="done").id
    live.configure(jobs={"queues": {"probe": 1}})
    ids = [started(live, "gate", "running"), start(live), start(live, start_at=time.time() + 600)]
    affected = live.client.cancel_many([done, *ids])
    assert (affected.ids, [problem.code for problem in affected.skipped]) == (ids, ["JOB_ENDED"])
    assert {job.error.code for job in live.client.wait_many(ids, 30)} == {"JOB_CANCELLED"}
    assert trace(live) == ["run done", "run running"]
    with pytest.raises(BadInput, match="No jobs were named"):
        live.client.cancel_many()


def test_a_wait_that_times_out_leaves_the_job_going(live):
    job = start(live, "progress")
    with pytest.raises(WaitTimeout):
        live.client.wait(job, 0.01)
    assert until(lambda: live.client.get(job).progress).detail == "sketching"
    open_gate(live)
    assert live.client.wait(job[:6], 30).state == "completed"


def test_pages_neither_skip_nor_repeat_while_jobs_come_and_go(live):
    ids = [job.id for job in live.client.enqueue_many("dummy.echo", [{"message": ""}] * 25)]
    live.client.wait_many(ids, 30)
    seen = []
    while page := live.client.jobs(limit=10, before=seen[-1] if seen else None):
        seen += [job.id for job in page]
        live.client.remove(seen[-1:])
        start(live)
    assert seen == ids[::-1]


def test_each_filter_finds_its_own_jobs(live):
    with new_client(live, name="other") as other:
        echo = other.enqueue("dummy.echo", {"message": ""}, key="k", metadata={"page": 3, "tags": ["a"]}).id
    failed = finished(live, "fail", queue="q", metadata={"page": "3"}).id
    running = started(live, "gate", "g")
    for filter, expected in [
        ({"type": "probe"}, [running, failed]),
        ({"queue": "q"}, [failed]),
        ({"client": "other"}, [echo]),
        ({"key": "k"}, [echo]),
        ({"state": ["running", "failed"]}, [running, failed]),
        ({"code": "out_of_ink"}, [failed]),
        ({"metadata": {"page": 3}}, [echo]),
        ({"metadata": {"tags": ["a"]}}, [echo]),
        ({"ids": [echo, failed], "type": "probe"}, [failed]),
        ({"batch": "none"}, []),
    ]:
        assert [job.id for job in live.client.jobs(**filter)] == expected, filter


def test_only_ended_jobs_can_be_removed_and_the_counts_follow(live):
    done, running = finished(live).id, started(live, "gate", "g")
    assert live.client.status().queues == {"probe": {"completed": 1, "running": 1}}
    assert live.client.remove([done, running]).ids == [done]
    assert live.client.status().queues == {"probe": {"running": 1}}
    with pytest.raises(NotFound):
        live.client.get(done)


def test_a_clock_that_jumps_ahead_times_nothing_out_and_delays_nothing(live, step_clock):
    due = start(live, start_at=time.time() + 3600)
    running = started(live, "gate", "g", timeout=600)
    step_clock(8 * 3600)
    # Less than the alarm's longest sleep, which began before the step.
    assert live.client.wait(start(live, "snooze"), 20).output == "awake"
    open_gate(live)
    assert [(job.state, job.attempt) for job in live.client.wait_many([due, running], 30)] == [
        ("completed", 1)
    ] * 2


def test_a_clock_that_goes_back_takes_retries_along_but_not_start_times(live, step_clock):
    snoozing, scheduled = start(live, "long_snooze"), start(live, start_at=time.time() + 600)
    until(lambda: states(live, snoozing) == ["delayed"])
    before = [live.client.get(job).start_at for job in (snoozing, scheduled)]
    step_clock(-3600)
    assert finished(live, "snooze").output == "awake"
    after = [live.client.get(job).start_at for job in (snoozing, scheduled)]
    assert [round(new - old, -2) for old, new in zip(before, after, strict=True)] == [-3600, 0]


def test_a_retry_does_not_wait_out_a_clock_that_went_back_between_daemons(live, step_clock):
    job = start(live, "long_snooze")
    until(lambda: states(live, job) == ["delayed"])
    live.kill()
    step_clock(-3600)
    assert live.start().client.wait(job, 30).output == "awake"


def test_status_and_doctor_say_why_running_jobs_are_kept_waiting(live):
    job = start(live, "struggle")
    until(lambda: live.client.status().problems)
    assert "cannot reach the shop" in live.client.status().problems[0].message
    assert any(job in check.detail and not check.ok for check in live.client.doctor())
    open_gate(live)
    until(lambda: not live.client.status().problems)

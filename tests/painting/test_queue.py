"""The JobManager alone decides who is next, for each provider and each model."""

from paintonce.testing import Refuse, Reply, until


def states(shop):
    return shop.client.status().queues[shop.name]


def test_a_model_at_its_limit_holds_up_no_other_and_its_jobs_wait_as_pending(tasks):
    model, tasks.vendor.seconds = tasks.vendor.model, 3600
    tasks.configure(concurrency=4, models={model: {"tasks": 1}, "other": {"like": model, "tasks": 4}})
    for number in range(8):
        tasks.start(f"slow {number}")
    tasks.start("other", model=f"{tasks.name}/other")
    until(lambda: {"slow 0", "other"} <= set(tasks.prompts))
    assert (states(tasks), tasks.vendor.charges) == ({"running": 2, "pending": 7}, 2)
    tasks.vendor.finish()
    until(lambda: len(tasks.files) == 9)


def test_a_models_limit_counts_the_tasks_from_before_a_restart(mortal):
    mortal.configure(models={mortal.vendor.model: {"tasks": 2}})
    mortal.vendor.seconds = 3600
    plan = mortal.batch("abcde")
    until(lambda: sum(bool(job.task_id) for job in mortal.client.jobs(batch=plan.name)) == 2)
    mortal.daemon.restart()
    polls = len(mortal.vendor.seen("poll"))
    until(lambda: len(mortal.vendor.seen("poll")) >= polls + 2)
    assert (states(mortal), mortal.vendor.charges) == ({"running": 2, "pending": 3}, 2)


def test_retry_after_outlives_a_change_of_the_config(direct):
    direct.vendor.inject("submit", Refuse(Reply(b"", 429, {"Retry-After": "1.5"})))
    job = direct.start()
    until(lambda: (now := direct.client.get(job.id)).finished or (now.state == "pending" and now.progress))
    direct.configure(concurrency=7)
    assert direct.paint().state == direct.wait(job).state == "completed"
    refused, *later = direct.vendor.seen("submit")
    assert min(call.at for call in later) - refused.at >= 1.49

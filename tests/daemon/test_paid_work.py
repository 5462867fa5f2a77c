"""Paintings under rivals, kills, clock steps and crowds."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from paintonce.contrib_transports.dashscope import DashScope
from paintonce.daemon.files import FileStore
from paintonce.testing import Drop, Refuse, Reply, until
from tests.daemon.harness import new_client


def polling(daemon, count):
    return until(lambda: sum(bool(job.task_id) for job in daemon.client.jobs(state="running")) == count)


def test_new_work_at_start_and_a_rival_daemon_buy_no_leftover_again(daemon, task_vendor):
    model, task_vendor.seconds = daemon.use(task_vendor), 600
    leftovers = [daemon.client.paint(f"old {n}", model=model).id for n in range(5)]
    polling(daemon, 5)
    daemon.restart()
    new = daemon.client.paint("new", model=model).id
    rival = daemon.run("daemon", "run")
    assert (rival.returncode, "already running" in rival.stderr) == (1, True)
    task_vendor.finish()
    assert {job.state for job in daemon.client.wait_many([*leftovers, new], 60)} == {"completed"}
    assert task_vendor.charges == 6


def test_a_paused_queue_of_2000_outlives_a_kill_in_order_and_paid_tasks_are_collected(daemon, task_vendor):
    model, task_vendor.seconds = daemon.use(task_vendor, concurrency=3), 600
    daemon.client.batch([{"prompt": f"row {n}"} for n in range(2000)], models=[model], name="big")
    polling(daemon, 3)
    daemon.client.pause("dashscope")
    before = daemon.client.jobs(limit=None)[::-1]
    daemon.kill()
    task_vendor.finish()
    daemon.use(task_vendor, concurrency=1)
    assert all(job.files for job in daemon.start().client.wait_many([job.id for job in before[:3]], 60))
    waiting = daemon.client.jobs(limit=None, state="pending")[::-1]
    assert [(job.id, job.paused.code) for job in waiting] == [(job.id, "PAUSED") for job in before[3:]]
    assert (len(waiting), task_vendor.charges) == (1997, 3)
    daemon.client.resume("dashscope")
    until(lambda: task_vendor.charges >= 5)
    assert [sale.prompt for sale in list(task_vendor.sales.values())[3:5]] == ["row 3", "row 4"]


def test_clock_steps_and_dropped_polls_fail_nothing_and_buy_nothing_more(studio, task_vendor, step_clock):
    model, task_vendor.seconds = studio.use(task_vendor, concurrency=4), 600
    ids = [studio.client.paint(f"fox {n}", model=model).id for n in range(6)]
    polling(studio, 4)
    for hours in (8, -1):
        polls = len(task_vendor.seen("poll"))
        step_clock(hours * 3600)
        task_vendor.inject("poll", *[Drop()] * 2)
        until(lambda polls=polls: len(task_vendor.seen("poll")) >= polls + 4, 60)
        assert task_vendor.charges == 4
    task_vendor.finish()
    assert {job.state for job in studio.client.wait_many(ids, 90)} == {"completed"}
    assert task_vendor.charges == 6


def test_twenty_busy_clients_meet_no_error_and_cost_no_task_in_a_run_of_2000(daemon, task_vendor):
    model = daemon.use(task_vendor, concurrency=500, requests_per_second=5000)

    def crowd(n):
        with new_client(daemon) as client:
            return [
                client.paint(f"client {n} {turn}", model=model).id
                for turn in range(5)
                if client.jobs(limit=20)
            ]

    daemon.client.batch([{"prompt": f"row {n}"} for n in range(1900)], models=[model], name="run")
    with ThreadPoolExecutor(20) as pool:
        assert sum(map(len, pool.map(crowd, range(20)))) == 100
    jobs = daemon.client.wait_many([job.id for job in daemon.client.jobs(limit=None)], 300)
    assert {job.state for job in jobs} == {"completed"}
    assert {job.task_id for job in jobs} == task_vendor.sales.keys()
    assert task_vendor.charges == 2000


def test_a_step_of_days_gives_up_no_task_that_is_running(studio, task_vendor, step_clock):
    model, task_vendor.seconds = studio.use(task_vendor), 600
    job = studio.client.paint("a fox", model=model)
    polling(studio, 1)
    step_clock(3 * 86400)
    until(lambda: len(task_vendor.seen("poll")) >= 4)
    task_vendor.finish()
    assert studio.client.wait(job.id, 60).state == "completed"


@pytest.mark.parametrize("vendor", ["direct_vendor", "task_vendor"])
def test_a_picture_that_reached_the_store_outlives_a_crash(studio, request, monkeypatch, vendor):
    vendor, fill = request.getfixturevalue(vendor), FileStore.fill

    async def fill_and_hang(*arguments, **options):
        await fill(*arguments, **options)
        await asyncio.Event().wait()

    with monkeypatch.context() as patch:
        patch.setattr(FileStore, "fill", fill_and_hang)
        job = studio.client.paint("a fox", model=studio.use(vendor))
        until(lambda: list(studio.paths.files.iterdir()))
        studio.kill()
    (sale,) = vendor.sales.values()
    vendor.forget()
    studio.start().client.gc(now=True)
    job = studio.client.wait(job.id, 60)
    assert (job.state, job.billed, Path(job.files[0].path).read_bytes()) == (
        "completed",
        "yes",
        vendor.image(sale),
    )


def test_a_search_ends_when_the_vendor_can_no_longer_have_the_result(studio, task_vendor, monkeypatch):
    monkeypatch.setattr(DashScope, "task_lifetime", 1)
    task_vendor.chaos = lambda call: Refuse(Reply(b"no", 400)) if call.step == "download" else None
    job = studio.client.wait(studio.client.paint("a fox", model=studio.use(task_vendor)).id, 60)
    assert "goes on looking" in job.error.next_step
    until(lambda: studio.client.jobs(type="painting.collect", state="completed"))
    assert "goes on looking" not in studio.client.get(job.id).error.next_step
    task_vendor.chaos = lambda call: None
    assert studio.client.wait(studio.client.recover([job.id]).ids[0], 60).state == "completed"

"""Side doors to a budget or a pause."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.painting.test_batches import priced
from tests.painting.test_budgets import figures, run
from tests.releases.make import connect
from tests.releases.test_saved_data import RELEASES


@pytest.mark.parametrize("folders", [("real", "link"), ("link", "real")])
def test_a_link_to_the_same_folder_continues_the_budget(direct, folders):
    (direct.out / "real").mkdir(parents=True)
    (direct.out / "link").symlink_to("real")
    run(priced(direct, "1 USD"), "a", "red", folder=folders[0], budget=["5 USD"])
    for picture in (direct.out / "real").iterdir():
        picture.unlink()
    assert run(direct, "b", "blue", folder=folders[1])[1].stalled
    assert direct.vendor.charges == 5


def test_a_painting_stays_held_for_a_paused_batch_among_three(direct):
    direct.client.pause(direct.name)
    a, b, _ = (direct.batch(["red"], name=direct.name + n, out=direct.out / n).name for n in "abc")
    direct.client.pause(b)
    direct.client.pause(a)
    direct.client.cancel_many(batch=a)
    direct.client.resume(direct.name)
    assert direct.client.batch_status(b, 60).stalled
    assert direct.vendor.charges == 0


def test_resubmit_cannot_name_a_batch_that_the_job_is_not_in(direct):
    direct.client.pause(direct.name)
    name = priced(direct, "1 USD").batch(["red"], budget=["0 USD"]).name
    affected = direct.client.resubmit(direct.client.cancel_many(batch=name).ids, batch="another")
    assert (affected.count, [each.code for each in affected.skipped]) == (0, ["SKIPPED"])


def test_a_pause_follows_what_cheaper_work_spends(direct, tasks):
    first, _ = run(priced(direct, "2 USD"), "a", "red", budget=["5.50 USD"])
    priced(tasks, "0.25 USD")
    run(direct, "b", "blue", [0, 1], models=[tasks.model])
    (pause,) = [each for each in direct.client.status().pauses if each.batch == first.name]
    assert "(4.50 USD spent or reserved, 1.00 USD left" in pause.reason.message


def test_an_upgrade_keeps_the_sum_that_a_budget_carried(idle_daemon, task_vendor):
    shutil.copytree(RELEASES[0], idle_daemon.paths.data, dirs_exist_ok=True)
    connect(idle_daemon, task_vendor)
    with closing(sqlite3.connect(idle_daemon.paths.database)) as db, db:
        db.execute("UPDATE budget SET carried = ?", ('{"CNY": 250000000}',))
    assert figures(idle_daemon.start().client.batch_status("paused")) == [
        ("1.00 CNY", "0.25 CNY", "0.75 CNY")
    ]

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from PIL import Image

from paintonce import __version__
from tests.releases.make import OUT, ROWS, Vendor, connect

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*[0-9]/paintonce.db"))


@pytest.fixture
def task_vendor():
    with Vendor() as vendor:
        yield vendor


def test_this_release_has_saved_data_for_later_ones_to_open():
    assert __version__ in [release.name for release in RELEASES]


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_what_a_release_stored_opens_whole_and_its_work_is_finished(idle_daemon, task_vendor, release):
    shutil.copytree(release, idle_daemon.paths.data, dirs_exist_ok=True)
    model, hold = connect(idle_daemon, task_vendor), task_vendor.hold("poll")
    client = idle_daemon.start().client
    jobs = {job.key: job for job in client.jobs()}
    assert jobs["echo"].output == {"message": "hi"}
    assert (jobs["failed"].error.code, jobs["failed"].billed) == ("CONTENT_BLOCKED", "no")
    assert (jobs["maybe"].error.code, jobs["maybe"].billed) == ("SUBMIT_UNCONFIRMED", "maybe")
    assert [(line.billed, str(line.money)) for line in client.spend()] == [
        ("maybe", "0.14 CNY"),
        ("yes", "0.28 CNY"),
    ]
    assert client.paint("finished", model=model, key="finished").id == jobs["finished"].id

    task_vendor.charge("polling", id=jobs["polling"].task_id)
    hold.release()
    client.wait(jobs["polling"].id, 60).check()
    client.wait(client.recover([jobs["finished"].id]).ids[0], 60).check()
    assert (client.batch_status("paused").stalled, task_vendor.seen("submit")) == (True, [])

    plan = client.batch(ROWS, name="paused", models=[model], out=OUT, dry_run=True)
    assert (plan.queued, plan.new, str(plan.budget[0])) == (2, 0, "1.00 CNY")
    client.resume("dashscope")
    assert client.batch_status("paused", 60).states == {"completed": 2}
    assert [Image.open(path).size for path in Path("out").iterdir()] == [(64, 64)] * 4
    assert len(task_vendor.seen("submit")) == 2


def test_base64_that_the_first_release_stored_in_an_error_is_not_shown(idle_daemon):
    shutil.copytree(Path(__file__).with_name("0.1.0"), idle_daemon.paths.data, dirs_exist_ok=True)
    with closing(sqlite3.connect(idle_daemon.paths.database)) as db, db:
        said = "Bad image: iVBORw0KGgoAAAANSUhEUg=="
        db.execute("UPDATE job SET error = json_set(error, '$.message', ?) WHERE key = 'failed'", (said,))
    jobs = {job.key: job for job in idle_daemon.start().client.jobs()}
    assert jobs["failed"].error.message == "Bad image: [data]"

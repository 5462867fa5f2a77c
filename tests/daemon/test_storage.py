"""The database and the file store: damage, upgrades, a full disk, sweeping and backups."""

import resource
import shutil
from contextlib import contextmanager

import pytest

from paintonce import BadInput, StorageError
from paintonce.daemon import schema
from paintonce.daemon.backup import back_up
from paintonce.plugins.painting.batches import admission
from paintonce.testing import until
from tests.daemon.harness import finished, open_gate, query, reached, start, started, states, trace


@contextmanager
def refused_untouched(daemon, code):
    before = daemon.paths.database.read_bytes()
    with pytest.raises(StorageError) as raised:
        yield
    assert raised.value.code == code
    daemon.kill()
    assert daemon.paths.database.read_bytes() == before


def spoil_table(daemon, name):
    ((page,),) = query(daemon, f"SELECT rootpage FROM sqlite_schema WHERE name = '{name}'")
    with daemon.paths.database.open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(b"\xff" * 4096)


@pytest.fixture
def used(live):
    """Stopped, with one job and its file."""
    open_gate(live)
    finished(live, "store", name="kept")
    live.kill()
    return live


@pytest.mark.parametrize(
    "spoil",
    [
        lambda daemon: daemon.paths.database.write_bytes(b"not a database" * 100),
        lambda daemon: daemon.paths.database.write_bytes(daemon.paths.database.read_bytes()[:10_000]),
        lambda daemon: daemon.paths.database.write_bytes(b""),
        lambda daemon: spoil_table(daemon, "job"),
    ],
    ids=["foreign", "cut short", "emptied", "bad page"],
)
def test_a_damaged_database_is_refused_untouched(used, spoil):
    spoil(used)
    with refused_untouched(used, "DATABASE_DAMAGED"):
        used.start()
    assert any(used.paths.files.iterdir())


def test_damage_that_a_read_finds_later_stops_all_writing(used, monkeypatch):
    monkeypatch.setattr(schema, "_CHECKED_AT_START_BYTES", 0)
    spoil_table(used, "tally")
    with pytest.raises(StorageError, match="damaged"):
        used.start().client.status()
    assert not next(check for check in used.client.doctor() if check.name == "database").ok
    with refused_untouched(used, "DATABASE_DAMAGED"):
        start(used, start_at=9e9)


@pytest.mark.parametrize(
    "change", ["PRAGMA user_version = 999", "REPLACE INTO plugin_schema VALUES ('probe', 9)"]
)
def test_a_database_from_a_newer_release_is_refused_untouched(used, change):
    query(used, change)
    with refused_untouched(used, "DATABASE_TOO_NEW"):
        used.start()


def test_an_upgrade_is_made_whole_or_not_at_all(used, monkeypatch):
    upgraded = [*schema.MIGRATIONS, "ALTER TABLE job ADD COLUMN colour TEXT DEFAULT 'red'"]
    monkeypatch.setattr(schema, "MIGRATIONS", [*upgraded, "NONSENSE"])
    with pytest.raises(StorageError):
        used.start()
    monkeypatch.setattr(schema, "MIGRATIONS", upgraded)
    used.start().restart()
    assert query(used, "SELECT state, colour FROM job") == [("completed", "red")]


def test_a_full_disk_refuses_new_work_loses_nothing_and_heals(probed):
    def limit_files(size):
        resource.prlimit(probed.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    probed.start().configure(jobs={"queues": {"probe": 1}})
    jobs = [started(probed, "gate", "a"), start(probed, name="b")]
    limit_files(1)
    for refused in (lambda: start(probed, name="refused"), lambda: probed.client.pause("probe")):
        with pytest.raises(StorageError, match="Free some disk space"):
            refused()
    assert probed.client.status().pauses == []
    open_gate(probed)
    until(lambda: [problem for problem in probed.client.status().problems if problem.code == "DISK_FULL"])
    assert states(probed, *jobs) == ["running", "pending"]
    limit_files(resource.RLIM_INFINITY)
    assert [job.state for job in probed.client.wait_many(jobs, 30)] == ["completed"] * 2
    assert (trace(probed), probed.client.status().problems) == (["run a", "run b"], [])

    last = started(probed, "long_snooze", "c", queue="other")
    running = probed.client.enqueue("dummy.echo", {"message": "", "seconds": 600}).id
    limit_files(1)
    assert probed.run("daemon", "stop").returncode == 0
    assert [job.id for job in probed.start().client.jobs(limit=2)] == [running, last]


def test_a_change_that_raises_is_undone_alone(live):
    def pause_then_fail(tx):
        live.host.jobs.pause(tx, pause)
        next(tx.execute("SELECT 1 WHERE 0"))

    pause = live.client.pause("probe")
    live.client.resume("probe")
    with pytest.raises(RuntimeError, match="StopIteration"):
        live.write(pause_then_fail)
    with pytest.raises(RuntimeError, match="StopIteration"):
        live.inside(live.host.db.scan(lambda db: next(db.execute("SELECT 1 WHERE 0"))))
    assert finished(live).state == "completed"


def test_gc_removes_only_what_nothing_refers_to_once_the_grace_is_over(live, step_clock):
    open_gate(live, "kept")
    open_gate(live, "removed")
    kept, removed = finished(live, "store", name="kept"), finished(live, "store", name="removed")
    in_progress = start(live, "store", "busy")
    reached(live, "stored busy")
    live.client.remove([removed.id])
    assert live.client.gc().files == 0
    step_clock(2 * 3600)
    assert (live.client.gc(dry_run=True).size, len(list(live.paths.files.iterdir()))) == (len("removed"), 3)
    assert live.client.gc().files == 1
    open_gate(live)
    names = {kept.output, live.client.wait(in_progress, 30).output}
    assert {file.name for file in live.paths.files.iterdir()} == names
    assert {name for (name,) in query(live, "SELECT name FROM file_entry")} == names


def test_old_jobs_are_pruned_on_a_timer_but_paintings_their_keys_and_charges_stay(
    studio, direct_vendor, monkeypatch
):
    model = studio.use(direct_vendor)
    painting = studio.client.wait(studio.client.paint("a fox", model=model, key="k").id, 30)
    echo, waiting = finished(studio), start(studio, start_at=9e9)
    spent = studio.client.spend()
    assert (studio.client.gc(now=True).jobs, states(studio, echo.id)) == (0, ["completed"])
    studio.configure(jobs={"keep_days": 0}, files={"grace_hours": 0})
    monkeypatch.setattr("paintonce.daemon.cleanup.SWEEP_SECONDS", 0.1)
    (orphan := studio.paths.files / "orphan.png").touch()
    studio.restart()
    until(lambda: not orphan.exists())
    assert [job.id for job in studio.client.jobs()] == [waiting, painting.id]
    assert studio.client.paint("a fox", model=model, key="k").files == painting.files
    assert (studio.client.spend(), direct_vendor.charges) == (spent, 1)
    assert len(list(studio.paths.files.iterdir())) == 1


def restore(daemon, backup, vendor):
    daemon.kill()
    shutil.rmtree(daemon.paths.data)
    shutil.copytree(backup, daemon.paths.data)
    daemon.use(vendor)
    daemon.start()


def test_a_batch_that_a_backup_caught_half_admitted_is_held_too(studio, direct_vendor, tmp_path, monkeypatch):
    write = admission._write

    async def back_up_first(*arguments):
        back_up(studio.paths, tmp_path / "copy")
        await write(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(admission, "_write", back_up_first)
        studio.client.batch([{"prompt": "a fox"}], models=[studio.use(direct_vendor)], name="b")
    studio.client.batch_status("b", 30)
    restore(studio, tmp_path / "copy", direct_vendor)
    assert [reason.code for reason in studio.client.batch_status("b", 30).paused] == ["RESTORED"]
    assert direct_vendor.charges == 1


def test_a_restored_backup_has_the_pictures_and_buys_nothing_until_told(studio, direct_vendor, tmp_path):
    model, client = studio.use(direct_vendor, concurrency=1), studio.client
    old = client.wait(client.paint("old", model=model).id, 30)
    hold = direct_vendor.hold("submit")
    sent, unsent = client.paint("sent", model=model), client.paint("unsent", model=model)
    assert hold.reached.wait(30)
    assert client.backup(tmp_path / "copy").files == 1
    with pytest.raises(BadInput, match="is not empty"):
        client.backup(tmp_path / "copy")
    hold.release()
    client.wait_many([sent.id, unsent.id], 30)
    later = finished(studio)

    restore(studio, tmp_path / "copy", direct_vendor)
    with open(client.get(old.id).files[0].path, "rb") as picture:
        assert picture.read() == direct_vendor.image(next(iter(direct_vendor.sales.values())))
    sent, unsent = client.wait_many([sent.id, unsent.id], 30, until_paused=True)
    assert (sent.billed, unsent.paused.code, direct_vendor.charges) == ("maybe", "RESTORED", 3)
    assert finished(studio).id != later.id
    client.resume(direct_vendor.transport)
    assert (client.wait(unsent.id, 30).state, direct_vendor.charges) == ("completed", 4)


def test_a_config_that_breaks_is_reported_and_the_last_good_one_stays(live):
    live.configure(jobs={"queues": {"probe": 1}})
    first = started(live, "gate", "a")
    live.configure(job={})
    assert "Did you mean 'jobs'" in live.client.status().problems[0].message
    assert not next(check for check in live.client.doctor() if check.name == "config").ok
    assert states(live, first, start(live)) == ["running", "pending"]

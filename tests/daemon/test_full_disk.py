"""The reserve, the way out of a full disk, and what is said of writes that fail."""

import errno
import os
import resource
import shutil
import subprocess
from contextlib import closing, suppress
from pathlib import Path

import apsw
import pytest

from paintonce import Paused, StorageError
from paintonce.daemon import disk
from paintonce.daemon.files import FileStore
from paintonce.daemon.spare_room import SPARE_BYTES
from paintonce.daemon.write_errors import unwritable
from paintonce.testing import Daemon, until
from tests.daemon.harness import finished, start
from tests.painting.conftest import picture


def codes(daemon):
    return [problem.code for problem in daemon.client.status().problems]


def faults(daemon):
    return [check.detail for check in daemon.client.doctor() if not check.ok]


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr("paintonce.daemon.database._RETRY_SECONDS", 0.01)
    monkeypatch.setattr("paintonce.daemon.files._RETRY_SECONDS", 0.01)


@pytest.fixture
def small_disk(tmp_path):
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=40m", "tmpfs", tmp_path], capture_output=True
    ).returncode:
        pytest.skip("mounting a tmpfs needs root")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


def fill(folder):
    with suppress(OSError), (folder / "filler").open("ab", buffering=0) as filler:
        while filler.write(bytes(1 << 20)):
            pass
    assert shutil.disk_usage(folder).free == 0


def test_a_start_with_no_free_inode_says_that_the_disk_is_full(small_disk):
    subprocess.run(["mount", "-o", "remount,nr_inodes=40", small_disk], check=True)
    with suppress(OSError):
        for number in range(40):
            (small_disk / str(number)).touch()
    assert unwritable(small_disk / "db", FileNotFoundError(errno.ENOENT, "")).code == "DISK_FULL"


def test_cancel_rm_gc_and_a_start_work_with_no_free_byte(small_disk):
    with Daemon(small_disk) as daemon:
        daemon.configure(files={"keep_free_mb": 0})
        client = daemon.start().client
        painting = client.wait(client.paint("a fox", model="sketch").id, 30)
        client.enqueue_many("dummy.echo", [{"message": ""}] * 1000, start_at=9e9)
        client.pause("sketch")
        client.batch([{"prompt": "a hare"}], models=["sketch"], name="b", out=small_disk / "out")
        daemon.kill()
        fill(small_disk)
        daemon.start().client.status()  # it listens before it has taken its spare room back
        for step, result in [
            (lambda: client.pause("b").batch, "b"),
            (lambda: client.cancel_many(batch="b").count, 1),
            (lambda: client.remove(batch="b").count, 1),
            (lambda: client.cancel_many(type="dummy.echo").count, 1000),
            (lambda: client.remove(type="dummy.echo").count, 1000),
            (lambda: client.remove([painting.id]).count, 1),
            (lambda: client.gc(now=True).files, 3),
        ]:
            fill(small_disk)
            assert step() == result
        (small_disk / "filler").unlink()
        client.resume("sketch")
        assert ((daemon.paths.data / "spare-room").stat().st_size, codes(daemon)) == (SPARE_BYTES, [])


def test_inputs_respect_the_reserve_and_a_refused_call_leaves_no_copies(
    studio, direct_vendor, tmp_path, monkeypatch
):
    model, client, store = studio.use(direct_vendor), studio.client, studio.paths.files
    for colour in ("red", "tan", "blue", "green"):
        (tmp_path / f"{colour}.png").write_bytes(picture(colour=colour).ljust(100_000, b"\0"))
    rows = [{"prompt": colour} for colour in ("red", "tan", "blue", "green")]
    options = {"models": [model], "images": [f"{tmp_path}/{{prompt}}.png"], "out": tmp_path / "out"}
    client.pause(direct_vendor.transport)
    client.paint("kept", model=model, images=[tmp_path / "red.png"])
    before = set(store.iterdir())
    taken = lambda: sum(file.stat().st_size for file in store.iterdir())  # noqa: E731
    monkeypatch.setattr(FileStore, "free", property(lambda files: files.reserve + 350_000 - taken()))
    for _ in range(2):
        with pytest.raises(StorageError, match="must keep 200 MB free") as refused:
            client.batch(rows, **options)
        assert (refused.value.code, set(store.iterdir()), client.batch_names()) == ("DISK_FULL", before, [])
    with pytest.raises(Paused, match="Nothing was queued"):
        client.paint("refused later", model=model, images=[tmp_path / "tan.png"], refuse_if_paused=True)
    assert set(store.iterdir()) == before

    monkeypatch.setattr(FileStore, "free", 0)
    assert client.batch(rows[:1], **options).admitted  # its input is there already


def test_a_failing_write_is_reported_until_one_succeeds(daemon):
    def limit_files(size):
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    limit_files(0)  # any more, and Python could leave a .pyc file cut short
    for _ in range(2):  # the second is answered after a retry that had nothing to write
        with pytest.raises(StorageError, match="File too large"):
            daemon.client.pause("dummy.echo")
    with pytest.raises(StorageError):
        daemon.client.resume("dummy.echo")  # it changes nothing
    assert codes(daemon) == ["DISK_FULL"] and "File too large" in faults(daemon)[0]
    limit_files(resource.RLIM_INFINITY)
    until(lambda: not codes(daemon))


def test_an_outside_lock_is_called_a_lock(idle, monkeypatch):
    monkeypatch.setattr("paintonce.daemon.schema.BUSY_MILLISECONDS", 50)
    finished(idle.start())
    with closing(apsw.Connection(str(idle.paths.database))) as other:
        other.set_busy_timeout(5000)
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(StorageError, match="another program has locked it"):
            start(idle)
        assert codes(idle) == ["DATABASE_LOCKED"] and "Close that program" in faults(idle)[0]
    until(lambda: not codes(idle))


def test_a_batchs_status_names_a_database_that_cannot_be_written(monkeypatch, request, tmp_path):
    monkeypatch.setattr("paintonce.daemon.schema.BUSY_MILLISECONDS", 50)
    studio = request.getfixturevalue("studio")
    studio.client.pause("sketch")
    plan = studio.client.batch([{"prompt": "a fox"}], models=["sketch"], out=tmp_path / "out")
    with closing(apsw.Connection(str(studio.paths.database))) as other:
        other.set_busy_timeout(5000)
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(StorageError):
            studio.client.resume("sketch")
        assert "another program has locked it" in studio.run("status", plan.name).stdout


@pytest.mark.parametrize(
    ("number", "code"),
    [(errno.EDQUOT, "DISK_FULL"), (errno.EROFS, "DATA_READ_ONLY"), (errno.EIO, "STORAGE_FAILED")],
)
def test_a_store_that_cannot_be_written_is_named_and_stops_buying(
    studio, direct_vendor, monkeypatch, number, code
):
    def fail(*_):
        raise OSError(number, os.strerror(number))

    model = studio.use(direct_vendor)
    with monkeypatch.context() as patch:
        patch.setattr(disk, "_fill", fail)
        first = studio.client.paint("first", model=model)
        until(lambda: any("only in memory" in each.message for each in studio.client.status().problems))
        second = studio.client.paint("second", model=model)
        assert codes(studio)[0] == code and os.strerror(number) in faults(studio)[0]
        assert (studio.client.get(second.id).state, direct_vendor.charges) == ("pending", 1)
        studio.client.cancel(second.id)
    assert studio.client.wait(first.id, 30).state == "completed"
    until(lambda: not codes(studio))


def test_doctor_says_what_the_store_takes_and_notices_missing_files(studio, direct_vendor, tmp_path):
    client = studio.client
    job = client.wait(client.paint("a fox", model=studio.use(direct_vendor), out=tmp_path / "fox.png").id, 30)
    (stored,) = studio.paths.files.iterdir()
    Path(studio.paths.files, "loose.png").write_bytes(bytes(2_000_000))
    (store,) = [check for check in client.doctor() if check.name == "store"]
    assert store.ok and "(files: 2)" in store.detail and "`paintonce gc --now` frees 2.0 MB" in store.detail
    stored.unlink()
    (fault,) = faults(studio)
    assert f"missing or cut short: 1, such as those of painting {job.id}" in fault
    client.wait_many(client.recover([job.id]).ids, 30)
    assert faults(studio) == []

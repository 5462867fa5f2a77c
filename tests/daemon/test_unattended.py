"""With nobody watching: the daemon comes back after a crash, knows when to stop, and says what is at stake."""

import errno
import json
import os
import resource
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from paintonce import BadInput, Problem, StorageError
from paintonce.daemon import disk, supervisor
from paintonce.ipc import last_run, launch
from paintonce.plugins.painting.batches.reboot_note import LONG_BATCH
from paintonce.plugins.painting.providers import keys
from paintonce.testing import Drop, Hold, until
from tests.daemon.harness import install, new_client, query, started
from tests.painting.conftest import Shop


@pytest.fixture
def mortal(daemon, task_vendor, tmp_path):
    return Shop(daemon, task_vendor, tmp_path)


def is_alive(pid):
    try:
        return "State:\tZ" not in Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return False


def start_on_demand(daemon, **environ):
    """Gives the supervisor's pid."""
    assert daemon.run("status", environ=environ).returncode == 0
    return int(Path(f"/proc/{daemon_pid(daemon)}/stat").read_text().rpartition(")")[2].split()[1])


def daemon_pid(daemon):
    return int(daemon.paths.lock.read_text())


def kill(daemon, number=signal.SIGKILL):
    os.kill(pid := daemon_pid(daemon), number)
    until(lambda: not is_alive(pid))


def leave_work(daemon):
    daemon.client.enqueue("dummy.echo", {"message": ""}, start_at=time.time() + 3600)


def lend_only(shop):
    (shop.daemon.paths.keys / shop.name).unlink()
    shop.configure(api_key_env="SHOP_KEY")
    shop.client = new_client(shop.daemon, environ={"SHOP_KEY": shop.vendor.key})


def status(daemon):
    return json.loads(daemon.run("daemon", "status", "--json").stdout)


# It comes back


@pytest.mark.parametrize("lender", ["the first command", "a later one"])
def test_a_killed_daemon_goes_on_with_a_lent_key_that_shows_nowhere(
    idle_daemon, task_vendor, tmp_path, lender
):
    daemon, key = idle_daemon, task_vendor.key
    shop = Shop(daemon, task_vendor, tmp_path, concurrency=1)
    lend_only(shop)
    parent = start_on_demand(daemon, **{"SHOP_KEY": key} if lender == "the first command" else {})
    task_vendor.seconds = 3600
    shop.batch(["a fox", "a hen"])
    until(lambda: task_vendor.seen("poll"))
    for _ in range(2):
        kill(daemon)
        # A client waits for the restart, and this one brings no key.
        assert daemon.client.status().pid == daemon_pid(daemon)
    task_vendor.finish()
    until(lambda: len(shop.files) == 2)
    assert task_vendor.charges == 2
    assert daemon.paths.log.read_text().count("daemon_restarted") == 2
    places = [
        Path(f"/proc/{pid}/{name}") for pid in (parent, daemon_pid(daemon)) for name in ("environ", "cmdline")
    ]
    places += [path for path in tmp_path.rglob("*") if path.is_file()]
    assert [path for path in places if key.encode() in path.read_bytes()] == []
    assert daemon.run("daemon", "stop").stdout == "Stopped.\n"
    assert not is_alive(parent)


def test_a_daemon_with_nothing_to_do_stays_down(idle_daemon):
    parent = start_on_demand(idle_daemon)
    kill(idle_daemon)
    assert (status(idle_daemon)["running"], status(idle_daemon)["uncollected"]) == (False, [])
    until(lambda: not is_alive(parent))


def test_a_crash_during_a_stop_is_still_a_stop(probed):
    parent = start_on_demand(probed)
    started(probed, "shielded", "a")
    os.kill(daemon_pid(probed), signal.SIGTERM)
    until(lambda: "daemon_stopping" in probed.paths.log.read_text())
    kill(probed)
    until(lambda: not is_alive(parent))
    assert "daemon_restarted" not in probed.paths.log.read_text()


def test_it_is_not_restarted_on_a_folder_that_changed(idle_daemon):
    parent = start_on_demand(idle_daemon)
    leave_work(idle_daemon)
    os.kill(pid := daemon_pid(idle_daemon), signal.SIGSTOP)
    shutil.rmtree(idle_daemon.paths.data)
    os.kill(pid, signal.SIGKILL)
    until(lambda: not is_alive(parent))
    assert not idle_daemon.paths.data.exists()


def test_a_restart_that_meets_a_broken_config_says_so(idle_daemon):
    parent = start_on_demand(idle_daemon)
    leave_work(idle_daemon)
    idle_daemon.configure(colour=1)
    kill(idle_daemon)
    until(lambda: not is_alive(parent))
    assert "unknown key `colour`" in idle_daemon.run("daemon", "status").stdout


def test_it_gives_up_on_a_crash_loop_and_says_so(idle_daemon):
    daemon, bomb = idle_daemon, idle_daemon.folder / "bomb"
    install(daemon, "bomb", f"import os\nAPI_VERSION = 1\nif os.path.exists({str(bomb)!r}): os._exit(7)\n")
    parent = start_on_demand(daemon)
    leave_work(daemon)
    bomb.touch()
    last_run.write(daemon.paths, last_run.LastRun(0, problem=Problem("", "What a failed start said.")))
    kill(daemon)
    until(lambda: not is_alive(parent), 60)
    said = daemon.run("daemon", "status").stdout
    assert f"{supervisor.MAX_CRASHES} times in a row (exit code 7)" in said and "a failed start said" in said
    assert "daemon_not_restarted" in daemon.paths.log.read_text()


# It says what is at stake


def test_stop_and_status_say_what_is_uncollected_and_when_it_expires(mortal):
    daemon, began = mortal.daemon, time.time()
    mortal.vendor.seconds = 3600
    job = mortal.start()
    until(lambda: mortal.vendor.seen("poll"))
    said = f"Uncollected at {mortal.name}: 1 paid result. The first may expire in 23 hours"
    for verb in ("status", "stop", "status"):
        assert said in daemon.run("daemon", verb).stdout
    (owed,) = status(daemon)["uncollected"]
    assert began < owed["expires_at"] - 24 * 3600 < time.time()
    assert not launch.is_running(daemon.paths)

    daemon.start().kill()
    assert status(daemon)["uncollected"] is None
    assert "left no record" in daemon.run("daemon", "status").stdout
    mortal.vendor.finish()
    daemon.start()
    mortal.wait(job)
    assert daemon.run("daemon", "stop").stdout == "Stopped.\n"
    assert "data_folder_changed" not in daemon.log.read_text()


def test_a_request_that_a_forced_stop_cuts_off_counts_as_perhaps_paid(mortal):
    mortal.vendor.inject("submit", Drop())
    mortal.paint()  # nothing can find this one, so it does not count
    hold = mortal.vendor.hold("submit")
    mortal.start("a hen")
    assert hold.reached.wait(30)
    assert ": 1 result that may be billed." in mortal.cli("daemon", "stop", "--now").stdout


def test_a_long_paid_plan_says_what_a_reboot_needs(studio, direct_vendor, tmp_path):
    shop, rows = Shop(studio, direct_vendor, tmp_path), [f"mug {n}" for n in range(LONG_BATCH)]

    def lines(rows, **options):
        return [note for note in shop.batch(rows, dry_run=True, **options).notes if "reboot" in note]

    assert lines(rows[1:]) == lines(rows, models=["sketch"]) == []
    (line,) = lines(rows)
    assert "`paintonce service install`" in line and "keys set" not in line
    lend_only(shop)
    assert f"`paintonce keys set {shop.name}`" in lines(rows)[0] and "trust store" not in lines(rows)[0]
    shop.client = new_client(studio, environ={"SSL_CERT_DIR": str(tmp_path)})
    assert "trust store" in lines(rows)[0]


# It knows when to stop


def replace_database(paths):
    shutil.copy(paths.database, paths.data / "copy")
    (paths.data / "copy").replace(paths.database)


CHANGES = {
    "lock deleted": lambda paths: paths.lock.unlink(),
    "database replaced": replace_database,
    "log of commits deleted": lambda paths: Path(f"{paths.database}-wal").unlink(),
    "folder deleted": lambda paths: shutil.rmtree(paths.data),
    "folder moved": lambda paths: paths.data.rename(paths.data.with_name("aside")),
}


@pytest.mark.parametrize("change", CHANGES)
def test_it_buys_nothing_more_and_keeps_the_picture_on_its_way(idle_daemon, direct_vendor, tmp_path, change):
    daemon = idle_daemon
    daemon.environ["TMPDIR"] = str(tmp_path)
    shop, hold = Shop(daemon.start(), direct_vendor, tmp_path, concurrency=1), direct_vendor.hold("submit")
    shop.batch(["a fox", "a hen", "a cow"])
    assert hold.reached.wait(30)
    CHANGES[change](daemon.paths)
    with pytest.raises(StorageError, match="deleted, moved, replaced or overwritten"):
        shop.client.pause(shop.name)
    hold.release()
    assert (daemon.process.wait(30), direct_vendor.charges, len(shop.files)) == (0, 1, 1)
    assert daemon.paths.data.exists() != change.startswith("folder")
    if change == "folder moved":
        (tmp_path / "aside").rename(daemon.paths.data)
        daemon.start()
        until(lambda: len(shop.files) == 3)
        assert direct_vendor.charges == 3


def test_a_paid_task_is_still_delivered_when_its_database_is_gone(idle_daemon, task_vendor, tmp_path):
    idle_daemon.environ["TMPDIR"] = str(tmp_path)
    shop = Shop(idle_daemon.start(), task_vendor, tmp_path)
    task_vendor.seconds = 2
    shop.start()
    until(lambda: query(idle_daemon, "SELECT 1 FROM purchase WHERE stage = 'accepted'"))
    shutil.rmtree(idle_daemon.paths.data)
    assert (idle_daemon.process.wait(30), len(shop.files)) == (0, 1)


def test_nothing_is_bought_once_a_backup_is_copied_over_the_database(idle_daemon, direct_vendor, tmp_path):
    shop = Shop(idle_daemon.start(), direct_vendor, tmp_path)
    shop.configure(concurrency=1)
    direct_vendor.inject("submit", hold := Hold())
    shop.batch("abc")
    assert hold.reached.wait(30)
    assert shop.cli("backup", str(tmp_path / "backup")).returncode == 0
    shutil.copyfile(tmp_path / "backup/paintonce.db", idle_daemon.paths.database)
    hold.release()
    assert (idle_daemon.process.wait(30), direct_vendor.charges, len(shop.files)) == (0, 1, 1)


def test_the_check_after_the_commit_alone_keeps_a_request_from_leaving(idle_daemon, direct_vendor, tmp_path):
    """With no inotify, the lock goes in the very transaction that records the intent."""
    source = f"""
import os
from paintonce.daemon import pinned
from paintonce.plugins.painting.purchases.store import PurchaseStore
API_VERSION = 1
pinned.watch = lambda files: None
add = PurchaseStore.add
PurchaseStore.add = lambda *args: os.unlink({str(idle_daemon.paths.lock)!r}) or add(*args)
"""
    install(idle_daemon, "untimely", source)
    Shop(idle_daemon.start(), direct_vendor, tmp_path).start()
    assert (idle_daemon.process.wait(30), direct_vendor.charges) == (0, 0)
    with closing(sqlite3.connect(idle_daemon.paths.database)) as db:
        assert db.execute("SELECT billed FROM purchase").fetchall() == []


def test_an_idle_daemon_and_its_supervisor_leave_when_a_folder_above_is_moved(idle_daemon, tmp_path):
    home = tmp_path / "above/home"
    idle_daemon.environ["PAINTONCE_HOME"] = str(home)
    idle_daemon.paths = type(idle_daemon.paths).find(home)
    pids = start_on_demand(idle_daemon), daemon_pid(idle_daemon)
    home.parent.rename(tmp_path / "elsewhere")
    until(lambda: not any(map(is_alive, pids)))
    assert not home.parent.exists()


# It does not blame the key for a lack of descriptors


def test_a_low_limit_on_descriptors_slows_a_batch_and_fails_nothing(idle_daemon, direct_vendor, tmp_path):
    shop = Shop(idle_daemon, direct_vendor, tmp_path, concurrency=3000)
    subprocess.run(
        [sys.executable, "-P", "-m", "paintonce", "status"],
        env=idle_daemon.environ,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64)),
        capture_output=True,
        check=True,
    )
    _, ended = shop.run_batch([f"mug {n}" for n in range(150)])
    assert (ended.states, direct_vendor.charges) == ({"completed": 150}, 150)


def test_with_no_descriptor_free_a_key_is_still_known_and_a_file_waits(
    studio, direct_vendor, tmp_path, monkeypatch
):
    def exhausted(*_, **__):
        raise OSError(errno.EMFILE, "Too many open files")

    shop = Shop(studio, direct_vendor, tmp_path)
    shop.paint()
    turns = iter([exhausted, disk._fill] * 2)
    monkeypatch.setattr(keys, "open", exhausted, raising=False)
    monkeypatch.setattr(disk, "_fill", lambda *args: next(turns)(*args))
    assert shop.paint("a hen").state == "completed"


def test_a_key_that_cannot_be_read_is_not_called_missing(studio, direct_vendor, tmp_path):
    shop = Shop(studio, direct_vendor, tmp_path)
    (key := studio.paths.keys / shop.name).unlink()
    key.mkdir()
    with pytest.raises(BadInput, match="cannot be read: Is a directory") as raised:
        shop.start()
    assert raised.value.code == "KEY_UNREADABLE"

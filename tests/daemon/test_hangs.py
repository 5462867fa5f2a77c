"""The supervisor ends a daemon that hangs, and no other. Kept variables reach the next one."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from paintonce.daemon import kept_variables, watchdog
from paintonce.daemon.kept_variables import KeptVariables
from paintonce.testing import until
from tests.daemon.harness import install
from tests.daemon.test_unattended import daemon_pid, lend_only
from tests.painting.conftest import Shop

HANGS_ONCE = """
import asyncio, os, pathlib, time
API_VERSION = 1
trigger = pathlib.Path(os.environ["HOME"], "hang")
def check():
    if trigger.exists():
        trigger.unlink()
        time.sleep(3600)
    asyncio.get_running_loop().call_later(0.01, check)
check()
"""


def test_a_hung_daemon_is_restarted_and_collects_with_its_lent_key(idle_daemon, task_vendor, tmp_path):
    daemon, shop = idle_daemon, Shop(idle_daemon, task_vendor, tmp_path)
    lend_only(shop)
    install(daemon, "hangs", HANGS_ONCE)
    assert daemon.run("daemon", "run", "--detach", environ={"WATCHDOG_USEC": "6000000"}).returncode == 0
    task_vendor.seconds = 3600
    plan = shop.batch(["a fox"])
    until(lambda: task_vendor.seen("poll"))
    pid = daemon_pid(daemon)
    (tmp_path / "hang").touch()
    until(lambda: daemon_pid(daemon) != pid)
    task_vendor.finish()
    until(lambda: shop.files)
    assert task_vendor.charges == 1
    assert "hangs.py" in (daemon.paths.data / "last-crash.log").read_text()
    assert "it hung for 6 s" in daemon.run("status", plan.name).stdout


@pytest.fixture
def sent(monkeypatch):
    signals = []
    monkeypatch.setattr(watchdog.os, "kill", lambda pid, number: signals.append(number))
    return signals


@pytest.mark.parametrize(
    ("history", "expected"),
    [
        # A dot is a beat. A letter is a look that finds silence, and the daemon in that state.
        ("." + "S" * 14, [signal.SIGCONT, signal.SIGABRT, signal.SIGKILL]),
        ("." + "R" * 12, [signal.SIGCONT, signal.SIGABRT]),
        ("." + "T" * 10 + ".SS.", [signal.SIGCONT]),
        (("." + "S" * 9) * 5, []),
        ("." + "D" * 100 + "t" * 100, []),
        ("." + "DRRSD" * 20, []),
    ],
)
def test_only_unbroken_silence_with_no_excuse_is_a_hang(sent, monkeypatch, history, expected):
    dog = watchdog.Watchdog(os.getpid(), 60)
    assert dog.seconds_between_looks is None
    for event in history:
        monkeypatch.setattr(watchdog, "_thread_states", lambda pid, event=event: {"S", event})
        dog.hear_beat() if event == "." else dog.look()
    assert (sent, dog.found_hang, dog.seconds_between_looks) == (expected, signal.SIGABRT in expected, 5)


def test_a_stopped_process_is_continued_and_not_ended():
    with subprocess.Popen([sys.executable, "-S", "-c", "input()"], stdin=subprocess.PIPE) as process:
        process.send_signal(signal.SIGSTOP)
        until(lambda: watchdog._thread_states(process.pid) == {"T"})
        dog = watchdog.Watchdog(process.pid, 60)
        until(lambda: dog.look() or "State:\tT" not in Path(f"/proc/{process.pid}/status").read_text())
        process.communicate(b"\n", timeout=30)
    assert (process.returncode, dog.found_hang) == (0, False)


def test_kept_variables_survive_a_write_that_was_cut_short_and_not_a_wipe():
    file = kept_variables.new_file()
    KeptVariables(file).keep(("a",), {"KEY": "odd\n\udcff"})
    KeptVariables(file).keep(("b",), {"KEY": "cut"})
    os.ftruncate(file, os.fstat(file).st_size - 3)
    KeptVariables(file).keep(("c",), {"KEY": "later"})
    kept = KeptVariables(file)
    assert kept.by_label == {("a",): {"KEY": "odd\n\udcff"}, ("c",): {"KEY": "later"}}
    kept.wipe()
    kept.keep(("d",), {"KEY": "while stopping"})
    assert KeptVariables(file).by_label == {}
    os.close(file)

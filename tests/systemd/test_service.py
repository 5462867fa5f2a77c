"""The installed service under a real user manager."""

import json
import signal
import time

import pytest

from paintonce.testing import until
from tests.simulators.dashscope import DashScopeSimulator
from tests.simulators.openai import OpenAISimulator

pytestmark = pytest.mark.slow

COMMANDS = [["status"], ["doctor"], ["wait", "abcdef", "--timeout", "5"]]
PAINT = ["paint", "a fox", "-m", "shop", "-o", "fox.png"]


def assert_commands_end_with(manager, *phrases):
    for words in COMMANDS:
        began = time.monotonic()
        done = manager.paintonce(*words, check=False)
        said = done.stdout + done.stderr
        assert done.returncode and all(phrase in said for phrase in phrases), said
        assert time.monotonic() - began < 10
    assert manager.paintonce("daemon", "status", check=False).returncode == 1
    manager.paintonce("daemon", "stop")


def assert_served(manager, **environ):
    manager.paintonce("status", **environ)
    status = json.loads(manager.paintonce("daemon", "status", "--json", **environ))
    assert status["pid"] == int(manager.show("MainPID"))


def test_it_paints_in_its_sandbox_and_tags_its_journal_lines(service):
    service.paintonce("paint", "a fox", "-m", "sketch", "-o", "fox.jpg")
    assert (service.user / "fox.jpg").stat().st_size
    status = service.must("cat", f"/proc/{service.show('MainPID')}/status")
    assert "NoNewPrivs:\t1" in status and "Seccomp:\t2" in status
    first = until(service.journal)[0]
    assert (json.loads(first["MESSAGE"])["event"], first["PRIORITY"]) == ("daemon_ready", "6")


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "hung"])
def test_a_paid_task_is_collected_with_no_client(service, number):
    service.drop_in("WatchdogSec=3", "LimitCORE=0")
    service.systemctl("restart", "paintonce")
    with service.simulate(DashScopeSimulator, seconds=3600) as vendor:
        service.paintonce(*PAINT, "--detach")
        until(lambda: vendor.seen("poll"))
        service.kill_daemon(number)
        until(lambda: service.show("NRestarts") == "1")
        vendor.finish()
        until((service.user / "fox.png").exists)
        assert vendor.charges == 1


@pytest.mark.parametrize("end", ["SIGKILL", "SIGSTOP", "systemctl restart", "systemctl stop", "daemon stop"])
def test_a_lent_key_outlives_a_restart_in_memory_only_and_never_a_stop(service, end):
    service.drop_in("WatchdogSec=10" if end == "SIGSTOP" else "", "RestartSec=0.1")
    service.systemctl("restart", "paintonce")
    with service.simulate(DashScopeSimulator, seconds=3600) as vendor:
        (service.home / "keys/shop").unlink()
        service.write(service.config, service.config.read_text() + 'api_key_env = "SHOP_KEY"\n')
        job = service.paintonce(*PAINT, "--detach", SHOP_KEY=vendor.key)
        until(lambda: vendor.seen("poll"))
        pid, (program, _, verb) = service.show("MainPID"), end.partition(" ")
        if program == "systemctl":
            service.systemctl(verb, "paintonce.service")
        elif program == "daemon":
            service.paintonce("daemon", "stop")
        else:
            service.kill_daemon(signal.Signals[end])
        if verb == "stop":
            until(lambda: service.show("NFileDescriptorStore") == "0")
            until(lambda: "cannot be fetched" in service.paintonce("show", job))
            service.paintonce("status", SHOP_KEY=vendor.key)
        until(lambda: service.show("MainPID") not in (pid, "0"), 60)
        vendor.finish()
        until((service.user / "fox.png").exists)
        assert vendor.charges == 1
        files = [path for path in service.folder.rglob("*") if path.is_file()]
        assert [path for path in files if vendor.key.encode() in path.read_bytes()] == []
        assert vendor.key not in str(service.journal())


def test_unfinished_work_goes_on_after_a_power_cut_with_no_client(service):
    service.paintonce("pause", "sketch")
    service.paintonce("paint", "a fox", "-m", "sketch", "-o", "fox.png", "--detach")
    service.power_off()
    service.boot()
    assert service.show("ActiveState") == "active"
    service.paintonce("resume", "sketch")
    until((service.user / "fox.png").exists)


def test_a_credential_is_a_key_and_a_missing_one_is_named(service):
    with service.simulate(OpenAISimulator) as vendor:
        key = (service.home / "keys/shop").rename(service.user / "shop.key")
        service.drop_in("LoadCredential=shop:%h/shop.key")
        service.systemctl("restart", "paintonce")
        service.paintonce(*PAINT)
        assert vendor.charges == 1
    service.paintonce("daemon", "stop")
    key.unlink()
    assert_commands_end_with(service, str(key), "systemctl --user edit")
    service.write(key, "back")
    assert_served(service)


def test_a_moved_interpreter_is_named_and_the_advice_mends_it(manager):
    (link := manager.user / "venv").symlink_to(manager.installation)
    manager.must(link / "bin/python", "-m", "paintonce", "service", "install")
    manager.paintonce("daemon", "stop")
    link.unlink()
    assert_commands_end_with(manager, f"{link}/bin/python", "`paintonce service install`")
    manager.paintonce("service", "install")
    assert_served(manager)


@pytest.mark.parametrize(
    ("name", "said"), [("config.toml", "unknown key `colour`"), ("paintonce.db", "is damaged")]
)
def test_what_the_daemon_refuses_to_start_with_reaches_the_command(service, name, said):
    service.paintonce("daemon", "stop")
    service.write(service.home / name, "colour = 1\n" * (1 if name == "config.toml" else 1000))
    assert_commands_end_with(service, said)
    (service.home / name).unlink()
    assert_served(service)


def test_any_other_failure_ends_the_command_too(service):
    service.paintonce("daemon", "stop")
    service.drop_in("ExecStartPre=/bin/false")
    assert_commands_end_with(service, "journalctl")


def test_a_crash_loop_ends_and_the_next_command_tries_again(service):
    service.paintonce("daemon", "stop")
    service.drop_in("ExecStartPre=/bin/test -e %h/mended", "RestartSec=0.6")
    service.run("systemctl", "--user", "start", "paintonce")
    until(lambda: service.show("ActiveState") == "failed")
    service.write(service.user / "mended", "")
    assert_served(service)


@pytest.mark.parametrize("then", ["a command", "systemctl start", "never stopped"])
def test_the_documented_restore_works(service, then):
    job = service.paintonce("paint", "a fox", "-m", "sketch", "--detach")
    service.paintonce("wait", job)
    service.paintonce("backup", "saved")
    if then != "never stopped":
        service.paintonce("daemon", "stop")
    service.must("mv", service.home, "aside")
    service.must("cp", "-r", "saved", service.home)
    until(lambda: service.show("ActiveState") == "inactive")
    if then == "systemctl start":
        service.systemctl("start", "paintonce")
    assert json.loads(service.paintonce("show", job, "--json"))["state"] == "completed"
    assert_served(service)


def test_another_home_takes_the_service_only_when_told_to(service):
    other, pid = {"PAINTONCE_HOME": service.user / "other"}, service.show("MainPID")
    for verb in ("install", "uninstall"):
        done = service.paintonce("service", verb, check=False, **other)
        assert (done.returncode, str(service.home) in done.stderr, service.show("MainPID")) == (2, True, pid)
    service.paintonce("service", "install", "--yes", **other)
    assert_served(service, **other)
    service.paintonce("service", "uninstall", **other)
    assert service.show("LoadState") == "not-found"


@pytest.mark.parametrize("cut_off", [False, True])
def test_a_stop_waits_for_a_submit_and_one_that_is_cut_off_is_not_sent_again(service, cut_off):
    service.drop_in(f"TimeoutStopSec={1 if cut_off else 660}")
    with service.simulate(OpenAISimulator) as vendor:
        hold = vendor.hold("submit")
        job = service.paintonce(*PAINT, "--detach")
        assert hold.reached.wait(30)
        service.systemctl("stop", "--no-block", "paintonce")
        until(lambda: service.show("ActiveState") == ("failed" if cut_off else "deactivating"))
        hold.release()
        ended = json.loads(service.paintonce("wait", job, "--json", check=False).stdout)
        assert (ended["billed"], vendor.charges) == ("maybe" if cut_off else "yes", 1)


def test_a_long_plan_stops_asking_for_the_service_once_it_is_installed(manager):
    manager.write(manager.user / "rows.txt", "".join(f"mug {number}\n" for number in range(50)))
    with manager.simulate(OpenAISimulator):
        for needed in (True, False):
            plan = manager.paintonce("batch", "rows.txt", "-m", "shop", "--dry-run", "--json")
            assert ("service install" in plan, "enable-linger" in plan) == (needed, True)
            manager.paintonce("service", "install")


@pytest.mark.parametrize("has_key", [True, False], ids=["same shell", "another shell"])
def test_installing_and_removing_it_strand_no_paid_task_unsaid(manager, has_key):
    with manager.simulate(DashScopeSimulator, seconds=3600) as vendor:
        (manager.home / "keys/shop").unlink()
        manager.write(manager.config, manager.config.read_text() + 'api_key_env = "SHOP_KEY"\n')
        manager.paintonce(*PAINT, "--detach", SHOP_KEY=vendor.key)
        until(lambda: vendor.seen("poll"))
        done = manager.paintonce(
            "service", "install", check=False, **{"SHOP_KEY": vendor.key} if has_key else {}
        )
        assert (done.returncode, "paintonce keys set shop" in done.stderr) == (0, not has_key)
        if has_key:
            vendor.finish()
            until((manager.user / "fox.png").exists)
        else:
            assert "Uncollected at shop: 1 paid result" in manager.paintonce("service", "uninstall")

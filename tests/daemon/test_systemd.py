"""What can be tried with no service manager. `systemctl` is always a stand-in; tests/systemd has a real one."""

import json
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from paintonce import Client, DaemonUnavailable
from paintonce.ipc import launch
from paintonce.testing import Daemon, until

RUN = [sys.executable, "-P", "-m", "paintonce", "daemon", "run"]
UNITS = ["paintonce.service", "paintonce.socket"]


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


@pytest.fixture
def idle_daemon():
    # pytest's own folders are too deep for a socket that systemd listens on.
    with tempfile.TemporaryDirectory() as folder, Daemon(Path(folder)) as daemon:
        yield daemon


@pytest.fixture
def systemctl(idle_daemon):
    """Gives the calls made so far. Each fails once the file `broken` exists."""
    folder = idle_daemon.folder
    (folder / "bin").mkdir()
    (folder / "calls").touch()
    (fake := folder / "bin/systemctl").write_text(
        f'#!/bin/sh\necho "$*" >> "{folder}/calls"\nif [ -e "{folder}/broken" ]; then echo no bus >&2; exit 1; fi\n'
    )
    fake.chmod(0o755)
    idle_daemon.environ["PATH"] = str(fake.parent)
    return lambda: (folder / "calls").read_text().splitlines()


def units(daemon):
    return sorted((daemon.folder / ".config/systemd/user").glob("*"))


def verify(files, home):
    command = [
        shutil.which("systemd-analyze"),
        "--user",
        "verify",
        "--man=no",
        "--recursive-errors=no",
        *files,
    ]
    environ = {"HOME": str(home), "XDG_RUNTIME_DIR": str(home)}
    return subprocess.run(command, env=environ, capture_output=True, text=True)


@needs("systemd-socket-activate")
def test_the_first_client_activates_it_and_a_stop_leaves_the_socket(idle_daemon):
    daemon = idle_daemon
    variables = [f"--setenv={name}={value}" for name, value in daemon.environ.items()]
    daemon.process = subprocess.Popen(
        ["systemd-socket-activate", "-l", daemon.paths.socket, *variables, *RUN],
        env=daemon.environ,
        stderr=subprocess.DEVNULL,
    )
    until(daemon.paths.socket.exists)
    inode = daemon.paths.socket.stat().st_ino
    assert daemon.run("daemon", "status").returncode == 1
    assert not launch.is_running(daemon.paths)
    assert daemon.client.status().pid == daemon.process.pid
    daemon.kill(signal.SIGTERM)
    assert (daemon.process.returncode, daemon.paths.socket.stat().st_ino) == (0, inode)


def test_it_reports_ready_pings_the_watchdog_and_logs_for_the_journal(idle_daemon, direct_vendor):
    daemon = idle_daemon
    model = daemon.use(direct_vendor)
    credentials = daemon.paths.keys.rename(daemon.folder / "credentials")
    daemon.log.touch()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind("")
        manager.settimeout(30)
        daemon.environ |= {
            "NOTIFY_SOCKET": "@" + manager.getsockname()[1:].decode(),
            "WATCHDOG_USEC": "400000",
            "JOURNAL_STREAM": f"{daemon.log.stat().st_dev}:{daemon.log.stat().st_ino}",
            "CREDENTIALS_DIRECTORY": str(credentials),
        }
        daemon.start()
        heard = [manager.recv(100) for _ in range(5)]
        assert heard == [b"FDSTORE=1\nFDNAME=variables", b"READY=1", *[b"WATCHDOG=1"] * 3]
        job = daemon.client.wait(daemon.client.paint("a fox", model=model).id, 30)
        assert (job.state, direct_vendor.charges) == ("completed", 1)
        # The daemon drops a message that a full queue will not take.
        while select.select([manager], [], [], 0)[0]:
            manager.recv(100)
        daemon.process.terminate()
        until(lambda: manager.recv(100) == b"STOPPING=1")
    first = daemon.log.read_text().splitlines()[0]
    assert (first[:3], json.loads(first[3:])["event"]) == ("<6>", "daemon_ready")
    assert direct_vendor.key not in daemon.log.read_text()


@needs("systemd-analyze")
def test_the_units_are_valid_as_shipped_and_as_installed(idle_daemon, systemctl):
    home = idle_daemon.folder
    (command := home / ".local/bin/paintonce").parent.mkdir(parents=True)
    command.symlink_to(sys.executable)
    shipped = [Path(__file__).parents[2] / "systemd" / name for name in UNITS]
    odd_home = {"PAINTONCE_HOME": "/nowhere/100% odd"}
    assert idle_daemon.run("service", "install", "--no-start", environ=odd_home).returncode == 0
    assert systemctl() == []
    for files in (shipped, units(idle_daemon)):
        assert (done := verify(files, home)).returncode == 0, done.stderr
    service = units(idle_daemon)[0]
    assert f'ExecStart="{sys.executable}" -P -m paintonce daemon run' in service.read_text()
    service.write_text(service.read_text().replace("WatchdogSec", "WatchdogSecs"))
    assert verify(units(idle_daemon), home).returncode != 0


def test_install_takes_over_clients_start_no_rival_and_uninstall_undoes_it(
    idle_daemon, systemctl, monkeypatch
):
    monkeypatch.setattr(os, "environ", idle_daemon.environ)
    idle_daemon.start()
    assert idle_daemon.run("service", "install").returncode == 0
    assert idle_daemon.process.wait(30) == 0
    assert [call.split()[:2] for call in systemctl()] == [
        ["--user", v] for v in ("daemon-reload", "enable", "stop", "reset-failed", "start")
    ]

    (idle_daemon.folder / "broken").touch()
    with pytest.raises(DaemonUnavailable, match=r"no bus.*journalctl"):
        Client(idle_daemon.paths.data).status()
    assert "--user restart paintonce.socket" in systemctl()
    assert not launch.is_running(idle_daemon.paths)

    assert idle_daemon.run("service", "uninstall").returncode == 0
    assert units(idle_daemon) == []


def test_with_no_service_manager_install_leaves_no_units(idle_daemon, systemctl):
    (idle_daemon.folder / "broken").touch()
    done = idle_daemon.run("service", "install")
    assert (done.returncode, units(idle_daemon)) == (1, [])
    assert "no bus" in done.stderr

"""Starting, finding and stopping the daemon's process."""

import json
import os
import signal
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from paintonce import BadInput, Client, DaemonUnavailable
from paintonce.cli.daemon import stop_daemon
from paintonce.daemon import logs
from paintonce.ipc import launch
from paintonce.ipc.paths import Paths
from paintonce.testing import until
from tests.daemon.harness import new_client, open_gate, started, states, trace


@pytest.fixture
def on_demand(idle_daemon, monkeypatch):
    """Gives a client that starts its daemon, with none of the developer's environment."""
    monkeypatch.setattr(os, "environ", idle_daemon.environ)
    clients = []

    def connect(home=idle_daemon.paths.data):
        clients.append(Client(home))
        return clients[-1]

    yield connect
    for client in clients:
        client.close()
        stop_daemon(client.paths, now=True)


def test_twenty_clients_at_once_get_one_detached_daemon(on_demand):
    clients = [on_demand() for _ in range(20)]
    with ThreadPoolExecutor(20) as pool:
        (pid,) = set(pool.map(lambda client: client.status().pid, clients))
    paths = clients[0].paths
    until(lambda: os.readlink(f"/proc/{pid}/fd/2") == os.devnull)
    assert [os.readlink(f"/proc/{pid}/{link}") for link in ("cwd", "fd/0", "fd/1")] == [
        "/",
        os.devnull,
        os.devnull,
    ]
    assert os.getsid(pid) != os.getsid(0)
    assert [json.loads(line)["event"] for line in paths.log.read_text().splitlines()] == ["daemon_ready"]
    assert [stat.S_IMODE(path.stat().st_mode) for path in (paths.data, paths.socket)] == [0o700, 0o600]


def test_a_long_and_odd_home_works(on_demand, tmp_path):
    client = on_demand(tmp_path / "狐 ?#%20'\"\n" / ("long" * 50))
    assert client.wait(client.enqueue("dummy.echo", {"message": "hi"}).id, 30).output == {"message": "hi"}


@pytest.mark.parametrize(
    ("name", "said"), [("file/x", "Not a directory"), ("\udcff", "UTF-8"), ("public", "shared")]
)
def test_a_home_that_cannot_serve_gets_a_clear_error(on_demand, tmp_path, name, said):
    (tmp_path / "file").touch()
    (tmp_path / "public").mkdir()
    (tmp_path / "public").chmod(0o1777)
    with pytest.raises(DaemonUnavailable, match=f"(?s){said}.*PAINTONCE_HOME"):
        on_demand(tmp_path / name).status()
    assert stat.S_IMODE((tmp_path / "public").stat().st_mode) == 0o1777


def test_the_client_that_starts_a_daemon_hears_of_a_broken_config(on_demand, idle_daemon):
    idle_daemon.configure(jobs={"max_concurency": 1})
    with pytest.raises(BadInput, match="max_concurency"):
        on_demand().status()


def test_a_shell_like_crons_finds_the_same_daemon_after_a_kill(idle_daemon):
    daemon = idle_daemon
    del daemon.environ["PAINTONCE_HOME"]
    daemon.paths = Paths(daemon.folder / ".config/paintonce", daemon.folder / ".local/share/paintonce")
    daemon.environ["XDG_RUNTIME_DIR"] = str(daemon.folder)
    daemon.start().kill()
    del daemon.environ["XDG_RUNTIME_DIR"]
    absent = daemon.run("daemon", "status")
    assert (absent.returncode, str(daemon.paths.socket) in absent.stdout) == (1, True)
    assert daemon.paths.socket.exists()
    daemon.environ["XDG_RUNTIME_DIR"] = str(daemon.folder)
    daemon.start()
    del daemon.environ["XDG_RUNTIME_DIR"]
    assert json.loads(daemon.run("daemon", "status", "--json").stdout)["pid"] == daemon.process.pid


def test_stop_waits_for_a_shielded_step_and_now_does_not(probed):
    job = started(probed.start(), "shielded", "a")
    with ThreadPoolExecutor() as pool:
        stopping = pool.submit(probed.run, "daemon", "stop")
        until(lambda: probed.client.status().stopping)
        late = probed.client.enqueue("probe", {"do": "shielded", "name": "b"}).id
        open_gate(probed, "a")
        assert stopping.result().returncode == probed.process.wait(30) == 0
    assert trace(probed) == ["run a"]

    assert states(probed.start(), job) == ["completed"]
    until(lambda: "run b" in trace(probed))
    assert late in probed.run("daemon", "stop", "--now").stderr
    assert not launch.is_running(probed.paths)
    open_gate(probed)
    assert probed.start().client.wait(late, 30).attempt == 1


def test_under_nohup_a_hang_up_is_ignored_and_a_lost_socket_is_explained(idle_daemon, monkeypatch):
    command = ["nohup", sys.executable, "-P", "-m", "paintonce", "daemon", "run"]
    daemon = idle_daemon
    daemon.process = subprocess.Popen(
        command, env=daemon.environ, cwd=daemon.folder, stderr=subprocess.DEVNULL
    )
    until(lambda: launch.dial_running(daemon.paths)).close()
    daemon.process.send_signal(signal.SIGHUP)
    daemon.client.enqueue("dummy.echo", {"message": ""})
    assert not daemon.client.status().stopping

    daemon.paths.socket.unlink()
    monkeypatch.setattr(launch, "_BIND_SECONDS", 0)
    for reach in (new_client(daemon, autostart=True).status, lambda: stop_daemon(daemon.paths)):
        with pytest.raises(DaemonUnavailable, match=f"`kill {daemon.process.pid}`"):
            reach()
    daemon.kill(signal.SIGTERM)
    assert daemon.process.returncode == 0


def test_the_log_file_is_rotated(tmp_path):
    script = f"""
import pathlib, structlog
from paintonce.daemon import logs
logs.configure(pathlib.Path({str(tmp_path)!r}, "daemon.log"))
for _ in range(25):
    structlog.get_logger().info("noise", text="x" * (logs.MAX_LOG_BYTES // 6))
"""
    subprocess.run([sys.executable, "-P", "-c", script], check=True)
    assert [file.stat().st_size <= logs.MAX_LOG_BYTES for file in Path(tmp_path).iterdir()] == [True] * 3

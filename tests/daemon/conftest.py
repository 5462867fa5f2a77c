import time
from pathlib import Path

import pytest
from structlog.testing import capture_logs

from tests.daemon.harness import PAINTING, Embedded, install


@pytest.fixture(autouse=True)
def logs():
    with capture_logs() as events:
        yield events


@pytest.fixture
def idle(tmp_path):
    with Embedded(tmp_path) as daemon:
        yield daemon


@pytest.fixture
def live(idle):
    return idle.start()


@pytest.fixture
def studio(idle):
    """An embedded daemon that can paint."""
    idle.modules += PAINTING
    return idle.start()


@pytest.fixture
def probed(idle_daemon):
    """A daemon process, not yet started, that has the probe plugin."""
    install(idle_daemon, "probe", Path(__file__).with_name("probe.py").read_text())
    return idle_daemon


@pytest.fixture
def step_clock(monkeypatch):
    def step(seconds):
        wall, wall_ns = time.time, time.time_ns
        monkeypatch.setattr(time, "time", lambda: wall() + seconds)
        monkeypatch.setattr(time, "time_ns", lambda: wall_ns() + seconds * 10**9)

    return step

"""Pytest fixtures. Name this module in `pytest_plugins`."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from paintonce.testing.daemon import Daemon


@pytest.fixture
def idle_daemon(tmp_path: Path) -> Iterator[Daemon]:
    """A daemon that has not been started yet."""
    with Daemon(tmp_path) as daemon:
        yield daemon


@pytest.fixture
def daemon(idle_daemon: Daemon) -> Daemon:
    return idle_daemon.start()

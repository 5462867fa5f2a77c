import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from tests.install.conftest import CHECKOUT, Installation, run
from tests.systemd.manager import Manager, obstacle


@pytest.fixture(scope="session")
def installation():
    """The checkout as it is, installed where the test user can read it."""
    if reason := obstacle():
        pytest.skip(f"no private user manager can start here: {reason}")
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).chmod(0o755)
        run(sys.executable, "-m", "build", "--outdir", folder, CHECKOUT, cwd=folder)
        (wheel,) = folder.glob("*.whl")
        pinned = f"--constraint={CHECKOUT / 'requirements-dev.txt'}"
        Installation(folder, pinned, wheel, python="/usr/bin/python3")
        run("chmod", "-R", "a+rX", folder, cwd=folder)
        yield folder


@pytest.fixture
def manager(installation):
    # pytest's own folders are private, and too deep for a socket that systemd listens on.
    folder = Path(tempfile.mkdtemp(prefix="paintonce-test-"))
    manager = Manager(folder, installation)
    try:
        manager.boot()
        yield manager
    finally:
        manager.power_off()
        shutil.rmtree(folder)


@pytest.fixture
def service(manager):
    manager.paintonce("service", "install")
    return manager

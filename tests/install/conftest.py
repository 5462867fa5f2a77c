"""Builds and installs what is committed. Changes that are not committed play no part."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]


def run(*words, cwd, env=None):
    words = [str(word) for word in words]
    if env is None:
        # pip keeps its settings, but must not find the checkout.
        env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(
        words, cwd=cwd, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=900
    )
    assert done.returncode == 0, f"{' '.join(words)}\n{done.stdout}\n{done.stderr}"
    return done.stdout


class Installation:
    """A virtual environment with nothing but what is installed into it, not even pip."""

    def __init__(self, folder, *requirements, python=sys.executable, pip_python=sys.executable):
        self.folder = folder
        self.bin = folder / "bin"
        self.python = self.bin / "python"
        run(python, "-m", "venv", "--without-pip", folder, cwd=folder)
        run(pip_python, "-m", "pip", "--python", self.python, "install", "-q", *requirements, cwd=folder)

    def run(self, program, *words, home):
        """As a new user would: no config, key, proxy or service manager."""
        env = {"HOME": str(home), "PATH": str(self.bin), "LANG": "C.UTF-8"}
        return run(self.bin / program, *words, cwd=home, env=env)


@pytest.fixture(scope="session")
def clone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clone")
    run("git", "clone", "-q", CHECKOUT, folder, cwd=folder)
    return folder


@pytest.fixture(scope="session")
def pinned(clone):
    return f"--constraint={clone / 'requirements-dev.txt'}"


@pytest.fixture(scope="session")
def wheel(clone, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    # With neither --sdist nor --wheel, it builds the sdist, and the wheel from that.
    run(sys.executable, "-m", "build", "--outdir", folder, clone, cwd=folder)
    (built,) = folder.glob("*.whl")
    return built


@pytest.fixture(scope="session")
def installed(wheel, pinned, tmp_path_factory):
    return Installation(tmp_path_factory.mktemp("installed"), pinned, wheel)

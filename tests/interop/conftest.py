"""Run the vendors' own clients, which live in environments of their own, against our simulators."""

import json
import os
import subprocess
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def program():
    """Find a program of an environment that `make interop` builds."""

    def find(environment, name):
        path = ROOT / environment / "bin" / name
        if not path.exists():
            pytest.fail(f"{path} is missing. Run `make interop`, which builds it.")
        return path

    return find


@pytest.fixture(scope="session")
def bare_environment(tmp_path_factory):
    """Variables without the developer's keys, proxies or settings, so that nothing real is reached."""
    return {"PATH": os.environ["PATH"], "HOME": str(tmp_path_factory.mktemp("home"))}


@pytest.fixture
def official(program, bare_environment, tmp_path):
    """`official(script, vendor, **variables)` runs the script in `tmp_path` and gives its `result`.

    The script sees the simulator's `KEY`, `BASE_URL` and `ORIGIN`. `variables` go into its environment.
    """

    def run(script, vendor, **variables):
        head = f"KEY, BASE_URL, ORIGIN = {vendor.key!r}, {vendor.base_url!r}, {vendor.origin!r}"
        tail = "import json; print(); print(json.dumps(result))"
        finished = subprocess.run(
            [program(".venv-interop", "python"), "-c", f"{head}\n{textwrap.dedent(script)}\n{tail}"],
            cwd=tmp_path,
            env=bare_environment | variables,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert finished.returncode == 0, finished.stderr
        return json.loads(finished.stdout.splitlines()[-1])

    return run

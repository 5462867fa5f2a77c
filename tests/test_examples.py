"""The examples, against a real daemon. tests/install runs the plugin's conformance suite."""

import ast
import os
import re
import shutil
import signal
import subprocess
import sys
import tomllib
from contextlib import contextmanager
from pathlib import Path

import pytest

from paintonce.testing import until

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "examples"
ACME = EXAMPLES / "paintonce-acme"
NEVER = 3600


@contextmanager
def started(daemon, *words):
    """Its stdout is piped, and its stderr goes to a file that a test can watch."""
    with (daemon.folder / "stderr").open("w") as log:
        process = subprocess.Popen(
            words, cwd=daemon.folder, env=daemon.environ, stdout=subprocess.PIPE, stderr=log, text=True
        )
    with process:
        try:
            yield process
        finally:
            process.kill()


def said(daemon):
    return (daemon.folder / "stderr").read_text()


def test_the_app_finds_its_work_again_after_both_sides_crash(daemon, task_vendor):
    task_vendor.seconds = NEVER
    command = sys.executable, EXAMPLES / "app.py", daemon.use(task_vendor)
    with started(daemon, *command):
        until(lambda: sum(bool(job.task_id) for job in daemon.client.jobs()) == 3)
        until(lambda: "running" in said(daemon))
    daemon.kill()
    task_vendor.finish()
    daemon.start()

    with started(daemon, *command) as app:
        lines = app.communicate(timeout=120)[0].splitlines()
    assert app.returncode == 0, said(daemon)
    assert lines[:3] == [f"page {page}: found" for page in (1, 2, 3)]
    assert {Path(line).read_bytes() for line in lines[3:]} == {
        task_vendor.image(sale) for sale in task_vendor.sales.values()
    }
    assert task_vendor.charges == 3


@pytest.fixture(scope="module")
def node_paint(tmp_path_factory):
    if not (shutil.which("node") and shutil.which("npm")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Node and npm are not installed")
    folder = tmp_path_factory.mktemp("node")
    shutil.copytree(EXAMPLES / "node", folder, dirs_exist_ok=True)
    install = ["npm", "install", "--prefer-offline", "--ignore-scripts", "--no-audit", "--no-fund"]
    subprocess.run(install, cwd=folder, check=True, timeout=300)
    # A version manager's shim may need the real HOME, which the tests replace.
    return subprocess.check_output(["node", "-p", "process.execPath"], text=True).strip(), folder / "paint.js"


def test_the_node_client_paints_follows_and_cancels(daemon, task_vendor, node_paint):
    task_vendor.seconds = NEVER
    model = daemon.use(task_vendor)
    with started(daemon, *node_paint, "fox", "a red fox", model) as node:
        until(lambda: re.search(r"running \w", said(daemon)) and task_vendor.charges)
        task_vendor.finish()
        path = node.communicate(timeout=120)[0].strip()
    assert node.returncode == 0, said(daemon)
    assert [Path(path).read_bytes()] == [task_vendor.image(sale) for sale in task_vendor.sales.values()]

    with started(daemon, *node_paint, "fox", "a grey wolf", model) as node:
        assert node.wait(120) == 1
    assert "different request" in said(daemon)

    task_vendor.seconds = NEVER
    with started(daemon, *node_paint, "hen", "a hen", model) as node:
        until(lambda: "running" in said(daemon) and task_vendor.charges == 2)
        node.send_signal(signal.SIGINT)
        assert node.wait(120) == 1
    assert "JOB_CANCELLED" in said(daemon)
    assert [job.state for job in daemon.client.jobs(client="node-example")] == ["cancelled", "completed"]


def test_the_plugin_passes_its_own_tests(tmp_path):
    # What an install would record, so that this test needs no build.
    points = tomllib.loads((ACME / "pyproject.toml").read_text())["project"]["entry-points"]["paintonce"]
    record = tmp_path / "paintonce_acme-1.dist-info"
    record.mkdir()
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: paintonce-acme\nVersion: 1\n")
    (record / "entry_points.txt").write_text("\n".join(["[paintonce]", *map(" = ".join, points.items())]))
    options = ["-q", "-k", "not TestAcme", "-p", "no:cacheprovider", f"--basetemp={tmp_path / 'tmp'}"]
    env = {"PYTHONPATH": f"{ACME}:{tmp_path}", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    subprocess.run([sys.executable, "-m", "pytest", *options], cwd=ACME, env=env, check=True, timeout=300)


def test_the_examples_import_only_documented_names():
    public = "".join(
        (ROOT / "docs" / page).read_text("utf-8").partition("## Public names")[2]
        for page in ("python.md", "plugins.md")
    )
    for source in [EXAMPLES / "app.py", *ACME.glob("*/*.py")]:
        for node in ast.walk(ast.parse(source.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] == "paintonce":
                row = next(
                    (line for line in public.splitlines() if line.startswith(f"| `{node.module}` ")), ""
                )
                assert all(f"`{name.name}`" in row for name in node.names), (source, node.module)

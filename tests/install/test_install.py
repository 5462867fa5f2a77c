import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from PIL import Image

from paintonce.ipc import launch
from paintonce.ipc.paths import Paths
from paintonce.testing import until
from tests.install.conftest import Installation, run

pytestmark = pytest.mark.slow

FOLDERS = ("ipc", "daemon", "plugins", "contrib_transports", "systemd")


def paint_a_first_picture(installation, home):
    paths = Paths.find(home / ".local/share/paintonce")
    try:
        printed = installation.run("paintonce", "paint", "a lighthouse at dusk", "-o", "first.png", home=home)
        assert launch.is_running(paths)
    finally:
        installation.run("paintonce", "daemon", "stop", home=home)
    until(lambda: not launch.is_running(paths))
    assert printed.strip().endswith("first.png")
    with Image.open(home / "first.png") as picture:
        assert len(picture.getcolors(1 << 24)) > 1


def find_python(version):
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    for python in (shutil.which(f"python{version}"), *pyenv.glob(f"versions/{version}.*/bin/python")):
        # A pyenv shim is on PATH even when its version is not selected.
        if python and subprocess.run([python, "-c", "import venv, pip"], capture_output=True).returncode == 0:
            return python
    pytest.skip(f"Python {version} with pip was not found on PATH or in pyenv")


def test_the_wheel_paints_with_no_set_up(installed, tmp_path):
    paint_a_first_picture(installed, tmp_path)


def test_a_git_url_paints_with_no_set_up(clone, tmp_path_factory, tmp_path):
    # Not pinned: these are the versions that a user gets.
    installation = Installation(tmp_path_factory.mktemp("from-git"), f"git+{clone.as_uri()}")
    paint_a_first_picture(installation, tmp_path)


@pytest.mark.parametrize("version", ["3.11", "3.13", "3.15"])
def test_older_and_newer_pythons_paint(version, request, wheel, pinned, tmp_path_factory, tmp_path):
    if sys.version.startswith(f"{version}."):
        installation = request.getfixturevalue("installed")
    else:
        # With that Python's own pip, as ours may be too old to run under it.
        python, folder = find_python(version), tmp_path_factory.mktemp("py")
        installation = Installation(folder, pinned, wheel, python=python, pip_python=python)
    paint_a_first_picture(installation, tmp_path)


def test_no_generic_name_is_installed(wheel, installed, tmp_path):
    with zipfile.ZipFile(wheel) as archive:
        tops = {name.partition("/")[0] for name in archive.namelist()}
    assert {top for top in tops if not top.endswith(".dist-info")} == {"paintonce"}
    code = f"import importlib.util as u; print([name for name in {FOLDERS} if u.find_spec(name)])"
    assert installed.run("python", "-c", code, home=tmp_path).strip() == "[]"


def test_rich_is_not_installed(installed, tmp_path):
    # structlog and httpx import it whenever they find it, which slows every start of the daemon.
    code = "import importlib.util as u; print(u.find_spec('rich'))"
    assert installed.run("python", "-c", code, home=tmp_path).strip() == "None"


def test_the_wheel_holds_every_source_and_data_file_and_nothing_else(clone, wheel):
    tracked = run("git", "ls-files", "paintonce", *FOLDERS, cwd=clone).splitlines()
    expected = {
        f"paintonce/{name.removeprefix('paintonce/')}" for name in tracked if not (clone / name).is_symlink()
    }
    with zipfile.ZipFile(wheel) as archive:
        shipped = {name for name in archive.namelist() if name.startswith("paintonce/")}
    assert shipped == expected
    assert {".sql", ".toml", ".html", ".css", ".js", ".service", ".socket", ".typed"} <= {
        Path(n).suffix for n in shipped
    }


def test_the_installed_package_prints_the_published_schema(clone, installed, tmp_path):
    printed = installed.run("python", "-m", "paintonce.ipc.schema", home=tmp_path)
    assert printed == (clone / "docs/protocol.schema.json").read_text("utf-8")


def test_the_service_units_name_this_installation(installed, tmp_path_factory):
    home = tmp_path_factory.mktemp("home")  # short, because systemd needs a short socket path
    installed.run("paintonce", "service", "install", "--no-start", home=home)
    units = home / ".config/systemd/user"
    assert f'ExecStart="{installed.python}"' in (units / "paintonce.service").read_text()
    assert f"ListenStream={home}/" in (units / "paintonce.socket").read_text()


def test_a_users_script_gets_real_types(clone, installed, tmp_path):
    scripts = [Path(__file__).with_name("typed_app.py"), clone / "examples/app.py"]
    copies = [shutil.copy(script, tmp_path) for script in scripts]
    mypy = [sys.executable, "-m", "mypy", "--strict", "--python-executable", installed.python]
    run(*mypy, *copies, cwd=tmp_path)


def test_the_example_plugin_conforms_beside_the_wheel(clone, wheel, pinned, tmp_path_factory, tmp_path):
    source = shutil.copytree(clone / "examples/paintonce-acme", tmp_path / "source")
    installation = Installation(tmp_path_factory.mktemp("plugin"), pinned, f"{wheel}[testing]", source)
    shutil.rmtree(source / "paintonce_acme")  # only the installed copy is left to import
    report = installation.run("pytest", "-v", f"--basetemp={tmp_path / 'tmp'}", source, home=tmp_path)
    assert re.search(r"TestAcme::\S+ PASSED", report)

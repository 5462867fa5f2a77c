"""`serve` as a unit, under a real user manager."""

import json

import pytest

from paintonce.testing import until
from tests.simulators.openai import OpenAISimulator

pytestmark = pytest.mark.slow

UNIT = "paintonce-serve.service"
ASK = """
import json, sys, urllib.request
base_url, token = sys.argv[1:]
body = json.dumps({"model": "shop", "prompt": "a fox"}).encode()
headers = {"Authorization": f"Bearer {token}", "Idempotency-Key": "first"}
request = urllib.request.Request(f"{base_url}/images/generations", body, headers)
print(json.load(urllib.request.urlopen(request))["data"])
"""


def show(manager, name):
    return manager.systemctl("show", "--value", "-p", name, UNIT)


def test_it_serves_in_its_sandbox_and_comes_back_after_a_kill_and_a_power_cut(manager):
    manager.paintonce("service", "install", "--serve", "--port", "8500")
    app = json.loads(manager.paintonce("apps", "add", "webui", "--budget", "5 USD", "--json"))
    assert app["base_url"] == "http://127.0.0.1:8500/v1"

    def ask():
        return manager.must("/usr/bin/python3", "-c", ASK, app["base_url"], app["token"])

    with manager.simulate(OpenAISimulator) as vendor:
        picture, pid = ask(), show(manager, "MainPID")
        assert "Seccomp:\t2" in manager.must("cat", f"/proc/{pid}/status")
        manager.systemctl("restart", "paintonce")
        assert (ask(), show(manager, "MainPID")) == (picture, pid)
        manager.systemctl("kill", "--signal=SIGKILL", UNIT)
        until(lambda: show(manager, "NRestarts") == "1" and show(manager, "ActiveState") == "active")
        assert (ask(), vendor.charges) == (picture, 1)
    manager.power_off()
    manager.boot()
    assert ask() == picture


def test_its_unit_stays_until_it_is_removed_and_a_failed_start_is_reported(manager):
    failed = manager.paintonce("service", "install", "--serve", "--port", "80", check=False)
    assert (failed.returncode, "`serve` did not start" in failed.stderr) == (1, True)
    for removal in (["install", "--no-serve"], ["uninstall"]):
        manager.paintonce("service", "install", "--serve", "--port", "8500")
        assert "127.0.0.1:8500" in manager.paintonce("service", "install")
        assert show(manager, "ActiveState") == "active"
        manager.paintonce("service", *removal)
        assert (show(manager, "LoadState"), show(manager, "ActiveState")) == ("not-found", "inactive")

"""`python -m tests.releases.make` saves a data folder written by this release, for later releases to open."""

import os
import shutil
import signal
import tempfile
from pathlib import Path

from paintonce import __version__
from paintonce.testing import Daemon, Drop, Refuse, until
from tests.simulators.dashscope import DashScopeSimulator

# The data names a host and a folder. These two mean something wherever it is opened.
BASE_URL = "http://vendor.test"
OUT = "/proc/self/cwd/out/"
ROWS = [{"prompt": "first row"}, {"prompt": "second row"}]


def connect(daemon, vendor):
    """The simulator stands in for the host by being the proxy."""
    vendor.key = "sk-for-saved-releases"
    daemon.environ |= {"http_proxy": vendor.origin, "no_proxy": "127.0.0.1"}
    return daemon.use(vendor, base_url=BASE_URL, allow_private_results=True)


def fill(daemon, vendor):
    model, client = connect(daemon, vendor), daemon.start().client
    client.wait(client.enqueue("dummy.echo", {"message": "hi"}, key="echo").id)
    vendor.inject("submit", None, Refuse(vendor.refusal("blocked")), Drop())
    for key in ("finished", "failed", "maybe"):
        client.wait(client.paint(key, model=model, key=key, out=OUT).id)
    vendor.seconds = 3600
    polling = client.paint("polling", model=model, key="polling", out=OUT)
    until(lambda: client.get(polling.id).task_id)
    client.pause("dashscope")
    client.batch(ROWS, name="paused", models=[model], out=OUT, budget=["1 CNY"])
    daemon.kill(signal.SIGTERM)


if __name__ == "__main__":
    target = Path(__file__).parent.absolute() / __version__
    with (
        tempfile.TemporaryDirectory() as folder,
        Daemon(Path(folder)) as daemon,
        DashScopeSimulator() as vendor,
    ):
        os.chdir(folder)
        fill(daemon, vendor)
        shutil.copytree(daemon.paths.files, target / "files")
        shutil.copy(daemon.paths.database, target)

"""`python -m tests.releases.make` saves a data folder written by this release, for later releases to open."""

import os
import shutil
import signal
import tempfile
from contextlib import contextmanager
from pathlib import Path

from paintonce import __version__
from paintonce.testing import Daemon, Drop, Refuse, Reply, route, until
from tests.simulators.dashscope import DashScopeSimulator

# The data names a host and a folder. These two mean something wherever it is opened.
BASE_URL = "http://vendor.test"
OUT = "/proc/self/cwd/out/"
ROWS = [{"prompt": "first row"}, {"prompt": "second row"}]


class Vendor(DashScopeSimulator):
    """Its links name no port, so they lead to whichever simulator is the proxy."""

    waiting = "RUNNING"

    def links(self, sale):
        return [f"http://files.test/files/{sale.id}/{index}.png" for index in range(sale.n)]

    def authorized(self, call):
        return call.step == "download" or super().authorized(call)

    @route("GET", "/files/{id}/{index}.png", "download")
    def file(self, call):
        image = self.image(self.sales[call.match["id"]], int(call.match["index"]))
        return Reply(image, headers={"Content-Type": "image/png"})


def connect(daemon, vendor):
    """The simulator stands in for the host by being the proxy."""
    vendor.key = "sk-for-saved-releases"
    daemon.config["proxy"] = vendor.origin
    return daemon.use(
        vendor, base_url=vendor.base_url.replace(vendor.origin, BASE_URL), allow_private_results=True
    )


def fill(client, vendor, model):
    client.wait(client.enqueue("dummy.echo", {"message": "hi"}, key="echo").id)
    vendor.inject("submit", None, Refuse(vendor.refusal("blocked")), Drop())
    for key in ("finished", "failed", "maybe"):
        client.wait(client.paint(key, model=model, key=key, out=OUT).id)
    vendor.seconds = 3600
    polling = client.paint("polling", model=model, key="polling", out=OUT)
    until(lambda: client.get(polling.id).task_id)
    client.pause("dashscope")
    client.batch(ROWS, name="paused", models=[model], out=OUT, budget=["1 CNY"])


@contextmanager
def saving(suffix, simulator):
    """Starts a daemon and a vendor. After the block it stops the daemon, and copies its data to the target."""
    target = Path(__file__).parent.absolute() / f"{__version__}{suffix}"
    with tempfile.TemporaryDirectory() as folder, Daemon(Path(folder)) as daemon, simulator() as vendor:
        os.chdir(folder)
        model = connect(daemon, vendor)
        daemon.start()
        os.chdir("/")  # a batch remembers its client's folder
        yield daemon.client, vendor, model, target
        daemon.kill(signal.SIGTERM)
        shutil.copytree(daemon.paths.files, target / "files")
        shutil.copy(daemon.paths.database, target)


if __name__ == "__main__":
    with saving("", Vendor) as (client, vendor, model, _):
        fill(client, vendor, model)

import itertools
import json
from base64 import b64encode
from io import BytesIO
from pathlib import Path

import pytest
from PIL import Image

from paintonce.plugins.painting.providers.network import Network
from paintonce.testing import Daemon, Reply
from tests.daemon.harness import PAINTING, Embedded

_numbers = itertools.count()


class Shop:
    """One provider on one daemon, with a folder of its own."""

    def __init__(self, daemon, vendor, folder, **settings):
        self.daemon, self.vendor, self.folder = daemon, vendor, folder
        self.client = daemon.client
        self.name = f"shop{next(_numbers)}"
        self.model = daemon.use(vendor, self.name, **settings)
        self.out = folder / "out"

    def configure(self, **settings):
        self.daemon.config["providers"][self.name] |= settings
        self.daemon.configure()

    def start(self, prompt="a fox", **options):
        return self.client.paint(prompt, **{"model": self.model, "out": self.out} | options)

    def paint(self, prompt="a fox", **options):
        return self.wait(self.start(prompt, **options))

    def wait(self, job):
        return self.client.wait(job.id, 60, until_paused=True)

    def recover(self, job, **options):
        return self.wait(self.client.recover([job.id], **options).jobs[0])

    def batch(self, rows, **options):
        rows = [{"prompt": row} if isinstance(row, str) else row for row in rows]
        usual = {"models": [self.model], "name": f"{self.name}-batch", "out": self.out}
        return self.client.batch(rows, **usual | options)

    def settle(self, plan):
        status = self.client.batch_status(plan.name, 60)
        assert status.finished or status.stalled
        return status

    def run_batch(self, rows, **options):
        plan = self.batch(rows, **options)
        return plan, self.settle(plan)

    def cli(self, *words, **options):
        return self.daemon.run(*words, **options)

    @property
    def pauses(self):
        return [p.reason.code for p in self.client.status().pauses if self.name in p.queue + p.batch]

    def latest(self, job):
        """The job that now stands for this one's painting."""
        return self.client.jobs([job.id])[0]

    @property
    def files(self):
        return sorted(path for path in self.out.rglob("*") if path.is_file())

    @property
    def prompts(self):
        return [sale.prompt for sale in self.vendor.sales.values()]


@pytest.fixture(scope="session")
def shared_daemon(tmp_path_factory):
    with Daemon(tmp_path_factory.mktemp("shared")) as daemon:
        yield daemon.start()


@pytest.fixture
def open_shop(shared_daemon, tmp_path):
    """Providers on a daemon that many tests share, and so none may kill."""
    shops = []

    def open_shop(vendor, **settings):
        shops.append(Shop(shared_daemon, vendor, tmp_path, **settings))
        return shops[-1]

    yield open_shop
    for shop in shops:
        shop.client.cancel_many(queue=shop.name, state=["pending", "delayed"])
        # Its collectors would go on dialling a port that is no longer ours.
        shop.client.remove(queue=shop.name)
        shop.client.cancel_many(type="painting.track")
        del shared_daemon.config["providers"][shop.name]
    shared_daemon.configure()


@pytest.fixture
def tasks(open_shop, task_vendor):
    return open_shop(task_vendor)


@pytest.fixture
def direct(open_shop, direct_vendor):
    return open_shop(direct_vendor)


@pytest.fixture
def mortal(daemon, task_vendor, tmp_path):
    """A task provider on a daemon that the test may kill."""
    return Shop(daemon, task_vendor, tmp_path)


@pytest.fixture
def hasty(task_vendor, tmp_path, monkeypatch):
    """A task provider that soon gives up on a task or a link.

    Its `timeout` would also be each request's deadline, which a busy machine can miss. So only a link to a picture
    that drips meets that one.
    """
    exchange = Network.exchange

    def patiently(network, method, url, *args, seconds, **options):
        drips = shop.drips and str(url).startswith(task_vendor.files_origin + "/")
        return exchange(network, method, url, *args, seconds=seconds if drips else 60, **options)

    monkeypatch.setattr(Network, "exchange", patiently)
    with Embedded(tmp_path) as daemon:
        daemon.modules += PAINTING
        shop = Shop(daemon.start(), task_vendor, tmp_path, timeout=0.3)
        shop.drips = False
        yield shop


def picture(format="PNG", size=(64, 64), colour="red", mode="RGB"):
    buffer = BytesIO()
    Image.new(mode, size, colour).save(buffer, format)
    return buffer.getvalue()


def inline(*images):
    return Reply({"data": [{"b64_json": b64encode(image).decode()} for image in images]})


def linking(*links):
    return Reply({"data": [{"url": link} for link in links]})


def content(job, index=0):
    return Path(job.files[index].path).read_bytes()


def objects(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def only_sale(vendor):
    (sale,) = vendor.sales.values()
    return sale

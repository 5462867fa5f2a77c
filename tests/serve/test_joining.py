"""Retries that meet a restart, a change or one another, with the order of the daemon's steps forced."""

import secrets
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from paintonce import BadInput
from paintonce.ipc import apps
from paintonce.plugins.painting import handler
from paintonce.plugins.painting.apps import buying, orphans, repeats
from paintonce.plugins.painting.purchases import rejoin
from paintonce.testing import Refuse, until
from tests.daemon.harness import PAINTING, Embedded
from tests.painting import test_races
from tests.painting.conftest import Shop

hold, inside = test_races.hold, test_races.inside

TOKEN = apps.digest("token")


class Front:
    """Makes the calls that `serve` makes, so that a test chooses their order."""

    def __init__(self, shop):
        self.shop = shop
        shop.client.call(apps.ADD_APP, apps.AddApp(name="web", token_sha256=TOKEN, budget=["9 USD", "9 CNY"]))

    def new(self, **fields):
        usual = {"token_sha256": TOKEN, "server": "s", "prompt": "a fox", "model": self.shop.model}
        return apps.AppPaint(try_id=secrets.token_hex(32), **usual | fields)

    def paint(self, request=None, **fields):
        self.shop.client.call(apps.APP_PAINT, request := request or self.new(**fields))
        return request

    def wait(self, request):
        return self.shop.client.call(apps.APP_WAIT, apps.TryRef(try_id=request.try_id, server="s"))

    def leave(self, request, answered=False):
        self.shop.client.call(apps.APP_LEAVE, apps.Leave(try_id=request.try_id, answered=answered))

    def paid_and_cancelled(self, count):
        """Requests that the vendor has accepted and is still painting, and that ended with no picture."""
        shop = self.shop
        shop.vendor.seconds, shop.vendor.waiting = 3600, "RUNNING"
        requests = [self.paint() for _ in range(count)]
        until(lambda: all(job.task_id for job in shop.client.jobs(client="web")))
        for job in shop.client.jobs(client="web"):
            shop.client.cancel(job.id)
        for request in requests:
            assert [(job.state, job.billed) for job in self.wait(request).jobs] == [("cancelled", "yes")]
            self.leave(request)


@pytest.fixture
def front(task_vendor, tmp_path):
    with Embedded(tmp_path) as daemon:
        daemon.modules += PAINTING
        yield Front(Shop(daemon.start(), task_vendor, tmp_path))


def test_a_retry_gets_its_picture_after_a_second_vendor_is_set_up(inside, task_vendor):
    front = Front(inside)
    first = front.paint(model=None, key="k")
    assert front.wait(first).pictures == 1
    front.leave(first)
    inside.daemon.use(task_vendor, "second")
    assert front.wait(front.paint(model=None, key="k")).pictures == 1


def test_a_call_that_is_sent_again_after_a_restart_still_fetches(front, monkeypatch):
    front.paid_and_cancelled(1)

    async def dies_first(*args, **options):
        pass

    with monkeypatch.context() as patch:
        patch.setattr(buying, "fetch_if_missing", dies_first)
        retry = front.paint()
    front.shop.daemon.restart()
    front.paint(retry)
    front.shop.vendor.finish()
    outcome = front.wait(retry)
    assert (outcome.pictures, outcome.problem) == (1, None)


def test_two_retries_of_two_paid_failures_get_a_picture_each(front, hold):
    front.paid_and_cancelled(2)
    gate, one = hold(buying, "fetch_if_missing"), front.new()
    with ThreadPoolExecutor(1) as aside:
        painting = aside.submit(front.paint, one)
        assert gate.reached.wait(20)
        other = front.paint()
        gate.opened.set()
        painting.result()
    front.shop.vendor.finish()
    pictures = {file.sha256 for each in (one, other) for job in front.wait(each).jobs for file in job.files}
    assert (len(pictures), front.shop.vendor.charges) == (2, 2)


def test_a_paid_picture_that_is_still_being_collected_is_not_bought_again(front, monkeypatch):
    front.paid_and_cancelled(1)
    assert front.shop.client.jobs(type="painting.collect", state=["pending", "delayed", "running"])
    monkeypatch.setattr(repeats, "FAILURE_SECONDS", 0)  # ten minutes later
    retry = front.paint()
    front.shop.vendor.finish()
    assert (front.wait(retry).pictures, front.shop.vendor.charges) == (1, 1)


def test_a_fetch_that_is_refused_does_not_hide_the_charge(front, monkeypatch):
    async def refuse(*args):
        raise BadInput("The config cannot be read.")

    front.paid_and_cancelled(1)
    monkeypatch.setattr(rejoin, "recover", refuse)
    assert [job.billed for job in front.wait(front.paint()).jobs] == ["yes"]


@pytest.mark.parametrize("left", [True, False])
def test_after_a_restart_an_unsent_request_is_bought_only_if_someone_waits(inside, monkeypatch, left):
    inside.configure(concurrency=1)
    front, first = Front(inside), inside.vendor.hold("submit")
    front.paint(prompt="sent")
    assert first.reached.wait(20)
    abandoned, wanted = front.paint(prompt="abandoned", server="gone"), front.paint(prompt="wanted")
    if left:
        front.leave(abandoned)
    inside.daemon.kill()
    first.release()
    monkeypatch.setattr(orphans, "GRACE_SECONDS", 2)
    inside.daemon.start()
    assert front.wait(wanted).pictures == 1
    until(lambda: all(job.finished for job in inside.client.jobs(client="web")))
    assert inside.prompts == ["sent", "wanted"]


@pytest.mark.parametrize("key", [None, "k"])
def test_a_retry_does_not_join_an_unsent_job_that_is_being_cancelled(inside, hold, key):
    front, gate = Front(inside), hold(handler, "submit")
    front.leave(front.paint(key=key))
    assert gate.reached.wait(20)
    ids = [job.id for job in inside.client.jobs(client="web")]

    def cancel_first(usual, host, tx, *rest):
        host.jobs.cancel(tx, host.jobs.resolve(tx, ids))
        return usual(host, tx, *rest)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(repeats, "find", partial(cancel_first, repeats.find))
        retry = front.paint(key=key)
    gate.opened.set()
    assert (front.wait(retry).pictures, inside.vendor.charges) == (1, 1)


@pytest.mark.parametrize(
    ("refused", "before", "after", "pictures"), [(1, 1, 3, 2), (1, 3, 1, 3), (3, 1, 2, 3)]
)
def test_a_retry_never_buys_more_than_n_after_the_models_count_has_changed(
    inside, refused, before, after, pictures
):
    front, vendor = Front(inside), inside.vendor
    inside.configure(concurrency=1, models={vendor.model: {"max_count": before}})
    vendor.inject("submit", *[Refuse(vendor.refusal("blocked"))] * refused)
    front.wait(first := front.paint(n=3, key="k"))
    front.leave(first)
    inside.configure(models={vendor.model: {"max_count": after}})
    assert front.wait(front.paint(n=3, key="k")).pictures == pictures

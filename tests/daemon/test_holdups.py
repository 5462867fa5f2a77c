"""What holds work up holds no other work, and is told afterwards."""

import asyncio

import pytest

from paintonce import Paused
from paintonce.daemon import machine_watch
from paintonce.plugins.painting.providers import spool
from paintonce.testing import until
from tests.daemon.harness import PAINTING, new_client
from tests.painting.conftest import Shop, picture


@pytest.fixture
def shop(studio, direct_vendor, tmp_path):
    shop = Shop(studio, direct_vendor, tmp_path, api_key_env="SHOP_KEY")
    (studio.paths.keys / shop.name).unlink()
    return with_key(shop, direct_vendor.key)


def with_key(shop, key):
    shop.client.close()
    shop.client = new_client(shop.daemon, environ={"SHOP_KEY": key})
    return shop


def test_a_refused_variable_key_holds_only_the_jobs_that_came_with_it(shop):
    held = [with_key(shop, key).paint() for key in ("wrong-one", "wrong-two", "wrong-one")]
    assert [(job.state, job.paused.code) for job in held] == [("pending", "BAD_KEY")] * 3
    assert len(shop.vendor.seen("submit")) == 2
    with pytest.raises(Paused):
        shop.start(refuse_if_paused=True)
    assert with_key(shop, shop.vendor.key).paint(refuse_if_paused=True).state == "completed"
    _, status = shop.run_batch(["a hen"])
    assert (status.states, status.timeline.interruptions) == ({"completed": 1}, [])
    assert f"Paused: some jobs on {shop.name} (BAD_KEY)" in shop.cli("status").stdout

    shop.client.cancel(held[1].id)
    until(lambda: shop.pauses == ["BAD_KEY"])
    shop.vendor.key = "wrong-one"
    shop.client.resume(shop.name)
    assert [shop.wait(job).state for job in held] == ["completed", "cancelled", "completed"]


def test_a_lost_variable_key_holds_only_its_job_until_it_is_brought_again(shop):
    shop.client.pause(shop.name)
    job = with_key(shop, "gone-for-now").start()
    shop.daemon.restart()
    with_key(shop, shop.vendor.key).client.resume(shop.name)
    assert shop.wait(job).paused.code == "NO_KEY"
    shop.daemon.restart()
    assert (shop.paint("a hen").state, shop.wait(job).paused.code) == ("completed", "NO_KEY")
    shop.vendor.key = "gone-for-now"
    assert with_key(shop, "gone-for-now").client.wait(job.id, 30).state == "completed"


def test_a_batch_tells_of_a_full_disk_and_of_sleep(shop, monkeypatch):
    monkeypatch.setattr(machine_watch, "_LOOK_SECONDS", 0.02)

    def story():
        return {
            each.code: each.ended_at for each in shop.client.batch_status(plan.name).timeline.interruptions
        }

    shop.daemon.configure(files={"keep_free_mb": 10**9})
    plan = shop.batch(["a fox"])
    until(lambda: story() == {"DISK_FULL": None})
    slept = machine_watch.seconds_slept()
    monkeypatch.setattr(machine_watch, "seconds_slept", lambda: slept + 3600)
    until(lambda: story().get("MACHINE_ASLEEP"))
    shop.daemon.configure(files={})
    assert shop.settle(plan).finished
    said = shop.cli("status", plan.name).stdout
    assert "now over. The machine was asleep." in said and "now over. The disk had less free" in said


def test_photos_wait_their_turn_for_memory(idle, direct_vendor, tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "LEAVING_BYTES", 1)
    idle.modules += PAINTING
    shop = Shop(idle.start(), direct_vendor, tmp_path)
    (photo := tmp_path / "photo.png").write_bytes(picture())
    hold = direct_vendor.hold("submit")
    jobs = [shop.start(f"mug {number}", images=[photo]) for number in range(3)]
    assert hold.reached.wait(30)
    shop.client.cancel(jobs.pop().id)
    assert shop.paint("no photo").state == "completed"
    assert len(direct_vendor.seen("submit")) == 2
    hold.release()
    assert [shop.wait(job).state for job in jobs] == ["completed"] * 2


async def test_photos_pass_their_limit_by_one_request_at_most():
    shared, lowest = spool.Spool(None), []

    async def send(size):
        with spool.holding():
            await shared.load_photos(lambda: asyncio.sleep(0, size), int)
            await shared.load_photos(lambda: asyncio.sleep(0, size), int)  # it must not wait for itself
            lowest.append(shared.leaving.free)
            await asyncio.sleep(0.001)

    await asyncio.gather(*map(send, [spool.LEAVING_BYTES // 3] * 30))
    assert min(lowest) > -spool.LEAVING_BYTES // 3
    assert shared.leaving.free == spool.LEAVING_BYTES

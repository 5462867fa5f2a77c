"""Replies take bounded memory, and none is dropped for it."""

import asyncio
import os
from contextlib import closing

import apsw
import pytest

from paintonce.plugins.painting.providers import spool
from paintonce.plugins.painting.providers.spool import Spool, holding
from paintonce.testing import until
from tests.test_memory import peak_megabytes

pytestmark = pytest.mark.anyio
PIECE = 100_000


@pytest.fixture
def tight(monkeypatch, tmp_path):
    monkeypatch.setattr(spool, "ARRIVING_BYTES", 4 * PIECE)
    monkeypatch.setattr(spool, "LOADED_BYTES", 10 * PIECE)
    return Spool(tmp_path)


async def receive(replies, data):
    with replies.receive() as body:
        for start in range(0, len(data), PIECE):
            await body.add(data[start : start + PIECE])
        return await body.read()


def test_large_inline_results_that_arrive_together_take_bounded_memory(daemon, direct_vendor):
    direct_vendor.image_bytes, model = 15_000_000, daemon.use(direct_vendor)
    holds = [direct_vendor.hold("submit") for _ in range(12)]
    jobs = [daemon.client.paint(str(number), model=model) for number in range(12)]
    until(holds[-1].reached.is_set)
    for hold in holds:
        hold.release()
    assert {daemon.client.wait(job.id, 60).state for job in jobs} == {"completed"}
    assert peak_megabytes(daemon) < 350
    assert {path.suffix for path in daemon.paths.files.iterdir()} == {".png"}


def test_a_paid_reply_that_waits_for_memory_outlives_a_crash(daemon, direct_vendor):
    direct_vendor.image_bytes, model = 10_000_000, daemon.use(direct_vendor)
    holds = [direct_vendor.hold("submit") for _ in "ab"]
    jobs = [daemon.client.paint(prompt, model=model) for prompt in "ab"]
    until(holds[-1].reached.is_set)
    with closing(apsw.Connection(str(daemon.paths.database))) as outsider:
        outsider.set_busy_timeout(30_000)
        outsider.execute("BEGIN IMMEDIATE")  # so that neither reply can be recorded
        for hold in holds:
            hold.release()
        until(lambda: len(list(daemon.paths.files.glob("*.reply"))) == 2)
        daemon.kill()
    client = daemon.start().client
    assert {client.wait(job.id, 60).state for job in jobs} == {"completed"}
    assert direct_vendor.charges == 2


async def test_a_crowd_of_replies_is_read_whole_and_a_few_at_a_time(tight, tmp_path):
    in_memory, totals = [], []

    async def store(data):
        with holding():
            assert await receive(tight, data) == data
            in_memory.append(len(data))
            totals.append(sum(in_memory))
            await asyncio.to_thread(len, data)
            in_memory.remove(len(data))

    await asyncio.gather(*(store(os.urandom(PIECE * (1 + number % 5))) for number in range(40)))
    assert max(totals) <= 14 * PIECE
    assert (tight.arriving.free, tight.loaded.free, os.listdir(tmp_path)) == (4 * PIECE, 10 * PIECE, [])


async def test_a_small_reply_does_not_wait_behind_one_that_takes_all_the_memory(tight):
    with holding():
        await receive(tight, bytes(11 * PIECE))
        tight.arriving.free = 0

        async def another_job():
            with holding():
                return await receive(tight, b"a task's id")

        assert await asyncio.wait_for(asyncio.create_task(another_job()), 30) == b"a task's id"


async def test_a_second_reply_in_one_job_does_not_wait_for_the_first(tight):
    async with asyncio.timeout(30):
        with holding():
            assert [len(await receive(tight, bytes(11 * PIECE))) for _ in "ab"] == [11 * PIECE] * 2


@pytest.mark.parametrize("good_writes", [0, 2])
async def test_a_reply_that_the_disk_refuses_stays_whole_in_memory(tight, monkeypatch, good_writes):
    append, writes = spool._append, iter(range(good_writes))

    def fill_up(file, chunks):
        if next(writes, None) is None:
            append(file, [chunks[0][:10]])
            raise OSError("No space left on device")
        append(file, chunks)

    monkeypatch.setattr(spool, "_append", fill_up)
    data = os.urandom(9 * PIECE)
    assert await receive(tight, data) == data
    assert (tight.arriving.free, tight.loaded.free) == (4 * PIECE, 10 * PIECE)


async def test_a_task_that_outlives_the_block_that_started_it_keeps_no_memory(tight):
    with holding():
        task = asyncio.create_task(receive(tight, bytes(8 * PIECE)))
    await task
    assert (tight.arriving.free, tight.loaded.free) == (4 * PIECE, 10 * PIECE)

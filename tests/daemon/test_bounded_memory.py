"""The limits on list replies, filled-in templates and thumbnails."""

import asyncio

import pytest
from PIL import Image

from paintonce import AsyncClient, BadInput
from paintonce.reports.sheet_thumbnails import MAX_PIXELS, refresh_thumbnails
from tests.daemon.harness import Peer, new_client


@pytest.fixture
def small_limits(monkeypatch):
    monkeypatch.setattr("paintonce.daemon.jobs.reader.MAX_REPLY_BYTES", 50_000)
    monkeypatch.setattr("paintonce.daemon.jobs.reader.PAGE_BYTES", 20_000)


def test_long_prompts_are_refused_in_one_reply_and_clients_get_them_in_parts(
    studio, direct_vendor, small_limits, tmp_path
):
    client, prompts = studio.client, [f"{number} " + "fox " * 1000 for number in range(40)]
    model = studio.use(direct_vendor)
    client.pause(direct_vendor.transport)
    client.batch([{"prompt": prompt} for prompt in prompts], models=[model], name="b", out=tmp_path / "out")
    ids = [job.id for job in client.jobs(limit=None)]
    assert len(set(ids)) == 40
    assert [job.id for job in client.jobs(limit=30)] == ids[:30]
    assert [job.id for job in client.get_many(ids)] == ids
    assert [job.id for job in client.wait_many(ids, 30, until_paused=True)] == ids
    assert [cell.job.prompt.strip() for cell in client.batch_results("b")[1]] == [p.strip() for p in prompts]

    async def listed():
        async with new_client(studio, AsyncClient) as other:
            return [job.id for job in await other.jobs(limit=None)]

    assert asyncio.run(listed()) == ids
    with Peer(studio) as peer:
        assert peer.ask("job.list")["error"]["code"] == "REPLY_TOO_LARGE"
        assert peer.ask("job.wait", ids=ids, timeout=0)["error"]["code"] == "REPLY_TOO_LARGE"
        assert len(peer.ask("batch.cells", name="b")["result"]) == 5
        assert len(peer.ask("job.subscribe")["event"]["jobs"]) == 5
    with pytest.raises(BadInput, match="fewer jobs"):
        client.enqueue_many("dummy.echo", [{"message": ""}] * 100, metadata={"text": "x" * 1000})
    assert client.jobs(type="dummy.echo") == []


@pytest.mark.parametrize("by_ids", [False, True])
def test_a_large_change_comes_in_pages_and_only_the_last_moves_the_cursor(live, small_limits, by_ids):
    jobs = live.client.enqueue_many(
        "dummy.echo", [{"message": ""}] * 40, start_at=9e9, metadata={"a": "x" * 1000}
    )
    ids = [job.id for job in jobs]
    with Peer(live) as peer:
        peer.send("job.subscribe", select={"ids": ids} if by_ids else {})
        while not (event := peer.receive()["event"])["synced"]:
            pass
        before, ended, cursors = event["cursor"], [], []
        live.client.cancel_many(ids)
        while len(ended) < len(ids):
            event = peer.receive()["event"]
            ended += [job["id"] for job in event["jobs"] if job["state"] == "cancelled"]
            cursors.append(event["cursor"])
        assert (ended, cursors[:-1], cursors[-1] > before) == (ids, [before] * 2, True)
        assert not by_ids or peer.receive()["result"] == {}


def test_templates_that_would_fill_memory_are_refused(studio, tmp_path):
    many, long = [{"prompt": str(number)} for number in range(5000)], [{"prompt": "x" * 50_000}]
    for rows, options, said in [
        (many, {"prompt": "x" * 30_000 + "{prompt}"}, "over the limit of 100,000,000"),
        (many, {"negative": "x" * 30_000}, "over the limit of 100,000,000"),
        (many, {"params": {"a": "x" * 30_000}}, "over the limit of 100,000,000"),
        (many, {"prompt": "x" * 500 + "{prompt}", "seeds": range(40)}, "over the limit of 100,000,000"),
        (long, {"prompt": "{prompt}" * 20_000}, "over the limit of 100,000,000"),
        (long, {"out": "{prompt}" * 20_000}, "over the limit of 100,000,000"),
        (long, {"negative": "{prompt}" * 5}, "comes to over 200,000"),
        (long, {"negative": "x" * 200_001}, "has over 200,000"),
        (long, {"models": ["sketch"] * 20_000, "seeds": range(20_000)}, "200,000 pictures"),
    ]:
        with pytest.raises(BadInput, match=said):
            studio.client.batch(rows, **{"models": ["sketch"], "out": tmp_path, "dry_run": True} | options)


def test_a_picture_with_too_many_pixels_gets_no_thumbnail_and_no_warning(tmp_path, recwarn):
    Image.new("1", (10_000, 2 * MAX_PIXELS // 10_000)).save(bomb := str(tmp_path / "bomb.png"))
    Image.new("RGBA", (2400, 2400)).save(large := str(tmp_path / "large.bmp"))
    made = refresh_thumbnails(tmp_path / "thumbnails", [bomb, large])
    assert (made[bomb], made[large].exists(), recwarn.list) == (None, True, [])

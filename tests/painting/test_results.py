"""What was paid for arrives whole, or stays within reach."""

import resource
from base64 import b64encode, urlsafe_b64encode
from pathlib import Path

import pytest
from PIL import Image

from paintonce import BadInput
from paintonce.testing import Cut, Drip, Drop, Refuse, Replace, Reply, until
from tests.painting.conftest import Shop, content, inline, only_sale, picture
from tests.simulators.bfl import BflSimulator
from tests.simulators.dashscope import answer
from tests.simulators.fal import FalSimulator
from tests.simulators.gemini import GeminiSimulator

SVG = b'<?xml version="1.0"?>\n<svg xmlns="http://www.w3.org/2000/svg"/>'


def test_a_failed_download_repeats_only_the_download(tasks):
    tasks.vendor.inject("download", Drop(), Drop(), Cut(), Refuse(Reply(b"busy", 503)))
    job = tasks.paint()
    assert [path.read_bytes() for path in tasks.files] == [tasks.vendor.image(only_sale(tasks.vendor))]
    assert (job.attempt, len(tasks.vendor.seen("download"))) == (1, 5)


def test_a_download_that_keeps_failing_is_still_collected_after_the_job_gave_up(hasty):
    hasty.drips = True
    hasty.vendor.chaos = lambda call: Drip() if call.step == "download" else None
    job = hasty.paint()
    assert (job.error.code, job.billed) == ("DOWNLOAD_FAILED", "yes")
    assert "(free)" in job.error.next_step
    hasty.drips, hasty.vendor.chaos = False, lambda call: None
    until(lambda: hasty.client.get(job.id).files)
    assert (hasty.recover(job).files[0].delivered, hasty.vendor.charges) == (True, 1)


def test_a_link_that_expired_while_the_daemon_was_down_is_refreshed_despite_a_pause(mortal):
    vendor, held = mortal.vendor, mortal.vendor.hold("download")
    job = mortal.start()
    until(held.reached.is_set)
    mortal.client.pause(mortal.name)
    later = mortal.start("later")
    mortal.daemon.kill()
    only_sale(vendor).link_version += 1
    mortal.daemon.start()
    assert mortal.wait(job).state == "completed"
    assert (mortal.wait(later).paused.code, vendor.charges) == ("PAUSED", 1)


def test_a_restart_fetches_what_was_paid_for_before_it_buys_more(mortal):
    mortal.configure(concurrency=1)
    held = mortal.vendor.hold("download")
    job = mortal.start()
    until(held.reached.is_set)
    urgent = mortal.start("urgent", priority=9)
    mortal.daemon.restart()
    assert [mortal.wait(each).state for each in (job, urgent)] == ["completed"] * 2
    steps = [call.step for call in mortal.vendor.calls if call.step != "poll"]
    assert steps == ["submit", "download", "download", "submit", "download"]


def test_a_link_that_cannot_be_refreshed_is_reported_as_paid_and_expired(hasty):
    hasty.vendor.chaos = lambda call: Refuse(Reply(b"expired", 403)) if call.step == "download" else None
    job = hasty.paint()
    assert job.state == "failed"
    assert job.error.code == "RESULT_EXPIRED"
    assert job.billed == "yes"
    assert hasty.vendor.charges == 1


def test_the_images_that_did_come_are_delivered_when_one_does_not(hasty):
    hasty.vendor.chaos = lambda call: Refuse(Reply(b"gone", 404)) if "/1.png" in call.path else None
    job = hasty.paint(n=3, out=hasty.out / "a.png")
    assert (job.state, [path.name for path in hasty.files]) == ("failed", ["a-1.png", "a-3.png"])
    hasty.vendor.chaos = lambda call: None
    assert (len(hasty.recover(job).files), len(hasty.files), hasty.vendor.charges) == (3, 3, 1)


@pytest.mark.parametrize(
    "spell",
    [
        lambda data: {"url": f"data:image/png;base64,{b64encode(data).decode()}"},
        lambda data: {"b64_json": f"data:image/png;base64,{b64encode(data).decode()}"},
        lambda data: {"b64_json": urlsafe_b64encode(data).decode().rstrip("=")},
        lambda data: {"b64_json": "\n".join(b64encode(data).decode())},
    ],
)
def test_inline_images_are_read_in_whatever_form_they_come(direct, spell):
    data = picture("JPEG")
    direct.vendor.inject("submit", Replace(Reply({"data": [spell(data)]})))
    assert (content(direct.paint()), direct.vendor.charges) == (data, 1)


def test_a_reply_that_cannot_be_read_is_kept(direct):
    body = b'{"pictures": ["in a form that nobody has seen"]}'
    direct.vendor.inject("submit", Replace(Reply(body)))
    job = direct.paint()
    direct.client.gc(now=True)
    assert body in [path.read_bytes() for path in direct.daemon.paths.files.glob("*.reply")]
    assert (job.billed, direct.vendor.charges) == ("maybe", 1)
    assert [step.verb for step in job.next_steps] == ["recover", "resubmit"]


@pytest.mark.parametrize(
    ("data", "ending"), [(picture("JPEG"), ".jpg"), (picture("WEBP"), ".webp"), (SVG, ".svg")]
)
def test_the_type_comes_from_the_bytes(tasks, data, ending):
    tasks.vendor.inject("download", Replace(Reply(data, headers={"Content-Type": "image/png"})))
    job = tasks.paint()
    assert (Path(job.files[0].path).suffix, content(job), tasks.vendor.charges) == (ending, data, 1)


def test_an_error_page_labelled_as_an_image_is_a_failed_download(tasks):
    page = Replace(Reply(b"<html>Denied</html>", headers={"Content-Type": "image/png"}))
    tasks.vendor.chaos = lambda call: page if call.step == "download" else None
    assert (tasks.paint().error.code, tasks.files, tasks.vendor.charges) == ("DOWNLOAD_FAILED", [], 1)


def test_a_forced_ending_is_converted_to_or_visibly_corrected(direct):
    direct.vendor.inject("submit", Replace(inline(picture("JPEG"))), Replace(inline(SVG)))
    converted, corrected = direct.paint(out=direct.out / "a.png"), direct.paint(out=direct.out / "b.png")
    assert [path.name for path in direct.files] == ["a.png", "b.svg"]
    assert Image.open(direct.files[0]).format == "PNG"
    assert "converted" in converted.notes[0]
    assert "SVG" in corrected.notes[0]
    assert direct.client.trace(direct.files[0]).id == converted.id


def test_fewer_or_other_images_than_asked_for_are_reported_as_such(direct):
    direct.vendor.inject("submit", Replace(inline(picture(), picture(colour="blue"))))
    job = direct.paint(n=4, size="1536x1024")
    assert job.notes == ["The vendor made 2 of 4 images.", "Asked for 1536x1024, and got 64x64."]
    assert job.state == "completed"
    assert len(direct.files) == 2
    assert job.files[0].width == 64
    assert direct.vendor.charges == 1


def test_only_the_images_that_the_vendor_billed_are_counted(tasks):
    link = tasks.vendor.links(tasks.vendor.charge("made earlier"))[0]
    results = [{"url": link}, {"code": "DataInspectionFailed", "message": "Not this one."}]
    tasks.vendor.inject(
        "poll", Replace(answer({"task_status": "SUCCEEDED", "results": results}, usage={"image_count": 1}))
    )
    job = tasks.paint(n=2)
    assert (str(job.costs[0].money), "Not this one." in job.notes[0]) == ("0.14 CNY", True)


def test_a_flagged_image_is_kept_out_of_the_good_set(open_shop):
    with FalSimulator() as vendor:
        shop, links = open_shop(vendor), vendor.links(vendor.charge("made earlier", 4))
        result = Reply(
            {"images": [{"url": link} for link in links], "has_nsfw_concepts": [False, True, False, False]}
        )
        vendor.chaos = lambda call: (
            Replace(result)
            if call.method == "GET" and "/requests/" in call.path and "status" not in call.path
            else None
        )
        job = shop.paint(n=4)
        assert (len(job.files), len(job.flagged), len(shop.files)) == (3, 1, 3)
        assert (job.billed, len(job.costs), vendor.charges) == ("yes", 1, 2)


def test_blocked_and_empty_answers_are_told_apart_and_the_batch_goes_on(open_shop):
    with GeminiSimulator() as vendor:
        shop = open_shop(vendor, concurrency=1)
        blocked = Replace(Reply({"candidates": [{"finishReason": "IMAGE_PROHIBITED_CONTENT"}]}))
        text = Replace(
            Reply({"candidates": [{"finishReason": "STOP", "content": {"parts": [{"text": "I cannot."}]}}]})
        )
        vendor.inject("submit", *[blocked] * 6, *[text] * 6)
        _, status = shop.run_batch(map(str, range(13)))
        causes = {cause.problem.code: cause.problem.message for cause in status.failures}
        assert "IMAGE_PROHIBITED_CONTENT" in causes["CONTENT_BLOCKED"]
        assert "I cannot." in causes["NO_IMAGE"]
        assert (status.states, vendor.charges) == ({"failed": 12, "completed": 1}, 13)


def test_a_task_that_the_vendor_has_lost_never_counts_as_done(tasks):
    tasks.vendor.chaos = lambda call: (
        Replace(answer({"task_status": "UNKNOWN"})) if call.step == "poll" else None
    )
    job = tasks.paint()
    assert (job.state, job.error.code, job.billed, tasks.vendor.charges) == ("failed", "TASK_LOST", "yes", 1)


def test_a_folder_that_breaks_midway_pauses_the_batch_and_loses_nothing(direct):
    direct.configure(concurrency=1)
    held = direct.vendor.hold("submit")
    plan = direct.batch("abc")
    until(held.reached.is_set)
    direct.out.write_text("a file in the folder's place")
    held.release()
    status = direct.settle(plan)
    assert status.failures[0].problem.code == "DELIVERY_FAILED"
    assert status.stalled is True
    assert direct.vendor.charges == 1
    assert f"paintonce recover {plan.name} --code DELIVERY_FAILED" in status.failures[0].problem.next_step
    direct.out.unlink()
    assert direct.run_batch("abc")[1].states == {"completed": 3}
    assert len(direct.files) == 3
    assert direct.vendor.charges == 3


def test_a_reply_that_meets_a_full_disk_is_held_until_there_is_room(daemon, direct_vendor, tmp_path):
    shop = Shop(daemon, direct_vendor, tmp_path)
    direct_vendor.image_bytes = 6 << 20
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (5 << 20, resource.RLIM_INFINITY))
    first = shop.start()
    until(lambda: shop.client.status().problems)
    second = shop.start()
    until(lambda: len(shop.client.status().problems) == 2)
    assert "only in memory" in shop.client.status().problems[0].message
    assert direct_vendor.charges == 1
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert [shop.wait(job).state for job in (first, second)] == ["completed"] * 2
    assert direct_vendor.charges == 2


def test_nothing_is_bought_while_the_disk_is_nearly_full(daemon, direct_vendor, tmp_path):
    shop = Shop(daemon, direct_vendor, tmp_path)
    daemon.configure(files={"keep_free_mb": 1e12})
    job = shop.start()
    until(
        lambda: [problem.code for problem in shop.client.status().problems] == ["DISK_FULL", "JOBS_DELAYED"]
    )
    assert direct_vendor.seen("submit") == []
    daemon.configure(files={"keep_free_mb": 0})
    assert (shop.wait(job).state, direct_vendor.charges) == ("completed", 1)


def test_delivery_replaces_only_a_file_that_is_still_ours(direct):
    path = direct.out / "a.png"
    first, second = direct.paint(out=path), direct.paint(out=path)
    assert direct.files == [path]
    assert content(direct.client.get(first.id)) != content(second)

    path.write_bytes(b"retouched")
    assert content(direct.client.get(first.id)) != b"retouched"
    with pytest.raises(BadInput, match="exists"):
        direct.start(out=path)
    assert direct.vendor.charges == 2


def test_a_link_put_in_the_way_is_neither_followed_nor_replaced(direct):
    held, outside = direct.vendor.hold("submit"), direct.folder / "outside"
    job = direct.start(out=direct.out / "a.png")
    until(held.reached.is_set)
    direct.out.mkdir()
    (direct.out / "a.png").symlink_to(outside)
    held.release()
    assert (direct.wait(job).files[0].path, outside.exists()) == (str(direct.out / "a~2.png"), False)


def test_an_image_goes_only_when_its_painting_is_removed(direct):
    job = direct.paint(out=None)
    stored = Path(job.files[0].path)
    direct.client.gc(now=True)
    assert stored.exists()
    direct.client.remove([job.id])
    direct.client.gc(now=True)
    assert not stored.exists()


def refuse_downloads(vendor, status=400, only=""):
    vendor.chaos = lambda call: (
        Refuse(Reply(b"no", status)) if call.step == "download" and only in call.path else None
    )


def test_a_link_that_comes_back_to_life_is_fetched_and_delivered_unasked(hasty):
    refuse_downloads(hasty.vendor, 404)
    assert hasty.paint().error.code == "RESULT_EXPIRED"
    hasty.vendor.chaos = lambda call: None
    assert until(lambda: hasty.files)[0].read_bytes() == hasty.vendor.image(only_sale(hasty.vendor))


def test_a_failed_resubmit_does_not_hide_the_first_purchase(tasks):
    refuse_downloads(tasks.vendor)
    first = tasks.paint()
    tasks.vendor.inject("submit", Refuse(Reply(b"Bad gateway", 502)))
    assert tasks.wait(tasks.client.resubmit([first.id]).jobs[0]).error.code == "SUBMIT_UNCONFIRMED"
    tasks.vendor.chaos = lambda call: None
    assert content(tasks.recover(first)) == tasks.vendor.image(only_sale(tasks.vendor))


def test_a_resubmit_delivers_all_of_its_own_images(tasks):
    refuse_downloads(tasks.vendor, only="/1.png")
    first = tasks.paint(n=2)
    tasks.vendor.inject("download", *[None] * 2)
    job = tasks.wait(tasks.client.resubmit([first.id]).jobs[0])
    sale = tasks.vendor.sales[job.task_id]
    assert [path.read_bytes() for path in tasks.files] == [
        tasks.vendor.image(sale, index) for index in (0, 1)
    ]


def test_a_queued_resubmit_buys_nothing_if_the_first_picture_has_come(tasks):
    refuse_downloads(tasks.vendor)
    first = tasks.paint()
    tasks.client.pause(tasks.name)
    (second,) = tasks.client.resubmit([first.id]).jobs
    tasks.vendor.chaos = lambda call: None
    assert tasks.client.wait(second.id, 60).state == "completed"
    assert len(tasks.files) == 1
    assert tasks.vendor.charges == 1


def test_one_odd_item_does_not_lose_the_rest_of_a_reply(direct):
    direct.vendor.inject(
        "submit", Replace(Reply({"data": [*inline(picture()).body["data"], {"url": {"url": "x"}}]}))
    )
    assert (content(direct.paint(n=2)), direct.vendor.charges) == (picture(), 1)


def test_a_seed_sent_as_text_is_still_a_seed(open_shop):
    with BflSimulator() as vendor:
        result = {"sample": vendor.links(vendor.charge("made earlier"))[0], "seed": "42"}
        vendor.inject("poll", Refuse(Reply({"id": "x", "status": "Ready", "result": result})))
        assert open_shop(vendor).paint().files[0].seed == 42


def test_a_link_that_redirects_for_ever_is_given_up(tasks):
    tasks.vendor.chaos = lambda call: (
        Refuse(Reply(b"", 302, {"Location": call.path})) if call.step == "download" else None
    )
    assert "more than 5 redirects" in tasks.paint().error.message

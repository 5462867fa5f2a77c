"""A picture is whole, or it is not a result."""

import random
from base64 import b64encode
from io import BytesIO
from pathlib import Path

import pillow_heif
import pytest
from PIL import Image

from paintonce.plugins.painting.purchases import sources
from paintonce.plugins.painting.purchases.wholeness import is_whole
from paintonce.testing import Replace, Reply, until
from tests.painting.conftest import content, inline, only_sale, picture
from tests.simulators.dashscope import answer

SVG = (
    b'<?xml version="1.0"?><svg xmlns="http://www.w3.org/2000/svg"><svg><text>\xc3\xa9</text></svg><g/></svg>'
)
FORMS = {
    "png": ("PNG", {}),
    "animated png": ("PNG", {"save_all": True}),
    "jpeg": ("JPEG", {"restart_marker_blocks": 1}),
    "progressive jpeg": ("JPEG", {"progressive": True}),
    "jpeg with a thumbnail": ("JPEG", {"comment": picture("JPEG", (8, 8))}),
    "webp": ("WEBP", {}),
    "animated webp": ("WEBP", {"save_all": True, "lossless": True}),
    "gif": ("GIF", {"save_all": True, "comment": b";\0;"}),
    "avif": ("AVIF", {"speed": 10}),
    "heic": ("HEIF", {}),
    "jpeg 2000": ("JPEG2000", {}),
    "bmp": ("BMP", {}),
    "tiff": ("TIFF", {}),
    "packed tiff": ("TIFF", {"compression": "tiff_lzw"}),
}


def sample(form, seed):
    if form == "svg":
        return SVG
    pillow_heif.register_heif_opener()
    chance, (format, options) = random.Random(seed), FORMS[form]
    size = chance.randint(8, 20), chance.randint(8, 20)
    first, second = (Image.frombytes("RGB", size, chance.randbytes(3 * size[0] * size[1])) for _ in "ab")
    first.save(
        file := BytesIO(), format, **options, **{"append_images": [second]} if "save_all" in options else {}
    )
    return file.getvalue()


@pytest.mark.parametrize("form", [*FORMS, "svg"])
def test_a_picture_cut_at_any_byte_is_not_whole(form):
    for seed in range(2):
        data = sample(form, seed)
        assert [is_whole(data), is_whole(data + b"\n" * 20)] == [True, True]
        assert [cut for cut in range(len(data)) if is_whole(data[:cut])] == []


@pytest.mark.parametrize("form", ["png", "jpeg"])
def test_a_picture_whose_base64_is_cut_or_whose_end_is_zeros_is_not_whole(form):
    data = sample(form, 0)
    text = b64encode(data).decode().rstrip("=")
    assert sources.inline(text) == data
    assert [cut for cut in range(20, len(text) - 1) if is_whole(sources.inline(text[:cut]))] == []
    assert not is_whole(data[: len(data) // 2].ljust(len(data), b"\0"))


def test_a_cut_download_is_fetched_again_and_a_cut_inline_picture_is_no_result(tasks, direct):
    chance = random.Random(0)
    for form in ("png", "jpeg", "webp", "avif"):
        data = sample(form, 1)
        cut = data[: chance.randrange(40, len(data))]
        tasks.vendor.inject("download", Replace(Reply(cut)), Replace(Reply(data)))
        assert content(tasks.paint(form)) == data
        direct.vendor.inject("submit", Replace(inline(cut)))
        job = direct.paint(form)
        assert (job.error.code, job.billed, job.files) == ("NO_IMAGE", "yes", [])
        assert "cut short" in job.error.message
    assert (tasks.vendor.charges, direct.vendor.charges) == (4, 4)


def test_the_link_of_a_download_that_stays_cut_is_kept(hasty):
    hasty.vendor.chaos = lambda call: Replace(Reply(picture()[:-1])) if call.step == "download" else None
    job = hasty.paint()
    assert (job.error.code, hasty.files) == ("DOWNLOAD_FAILED", [])
    hasty.vendor.chaos = lambda call: None
    assert content(hasty.recover(job)) == hasty.vendor.image(only_sale(hasty.vendor))


def test_the_whole_pictures_of_a_reply_are_delivered_and_the_cut_one_is_noted(direct):
    direct.vendor.inject("submit", Replace(inline(picture(colour="blue")[:-20], picture())))
    job = direct.paint(n=2)
    assert content(job) == picture()
    assert job.notes == ["The vendor made 1 of 2 images. A picture in the reply is cut short."]


def test_a_cut_inline_picture_gives_way_to_its_link(direct):
    sale = direct.vendor.charge("made earlier")
    item = inline(picture()[:-20]).body["data"][0] | {"url": direct.vendor.links(sale)[0]}
    direct.vendor.inject("submit", Replace(Reply({"data": [item]})))
    assert content(direct.paint()) == direct.vendor.image(sale)


def cut_in_the_store(job):
    stored, data = Path(job.files[0].path), content(job)
    stored.unlink()
    stored.write_bytes(data[: len(data) // 2])
    return data


def test_recover_fetches_again_what_is_cut_in_the_store_and_buys_nothing(tasks, direct):
    tasks.vendor.inject("download", *[Replace(Reply(sample("png", 76)))] * 2)
    whole = cut_in_the_store(job := tasks.paint(out=None))
    assert (content(tasks.recover(job)), tasks.vendor.charges) == (whole, 1)

    direct.vendor.inject("submit", Replace(inline(sample("png", 77))))
    cut_in_the_store(job := direct.paint(out=None))
    job = direct.recover(job)
    assert (job.error.code, job.billed, job.files, direct.vendor.charges) == ("PICTURE_MISSING", "yes", [], 1)


@pytest.mark.slow
def test_a_task_whose_polls_stay_cut_is_still_collected(tasks):
    results = [{"url": b64encode(picture()[:-20]).decode()}]
    cut = Replace(answer({"task_status": "SUCCEEDED", "results": results}))
    tasks.vendor.chaos = lambda call: cut if call.step == "poll" else None
    assert (tasks.paint().error.code, tasks.files) == ("DOWNLOAD_FAILED", [])
    tasks.vendor.chaos = lambda call: None
    assert until(lambda: tasks.files)[0].read_bytes() == tasks.vendor.image(only_sale(tasks.vendor))

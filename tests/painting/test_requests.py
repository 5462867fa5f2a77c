"""Whatever can be known before paying is refused before paying, and what is sent is what was asked."""

from base64 import b64decode
from io import BytesIO

import pytest
from PIL import Image

from paintonce import BadInput
from tests.painting.conftest import only_sale, picture


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"prompt": " \n"}, "prompt is empty"),
        ({"prompt": "x" * 501}, "500 characters"),
        ({"size": "big"}, "WIDTHxHEIGHT"),
        ({"size": "100x100"}, "sides 512 to 1440"),
        ({"size": "512x512", "aspect": "1:1"}, "Give one"),
        ({"aspect": "9:1"}, "no size with the aspect"),
        ({"n": 0}, "1 to 4 images"),
        ({"seed": -1}, "Use 0 to"),
        ({"images": ["missing.png"]}, "takes no input image"),
        ({"params": {"n": 4}}, "cannot set 'n'"),
        ({"model": "dashscop"}, "Did you mean 'dashscope'"),
        ({"model": "sketch/../x"}, "not a model's name"),
        ({"out": "/proc/nowhere/a.png"}, "cannot be saved in /proc/nowhere"),
        ({"out": "a.gif"}, "cannot be saved as .gif"),
        ({"out": "a" * 300 + ".png"}, "shorter"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(tasks, options, words):
    with pytest.raises(BadInput, match=words) as refusal:
        tasks.start(**options)
    assert refusal.value.next_step
    assert (tasks.client.jobs(queue=tasks.name), tasks.vendor.calls) == ([], [])


def test_every_fault_of_a_request_is_named_at_once(direct):
    (direct.folder / "notes.png").write_text("not a picture")
    images = [direct.folder / "missing.png", direct.folder / "notes.png", direct.folder]
    with pytest.raises(BadInput) as refusal:
        direct.start(seed=7, negative="blur", images=images)
    for words in ("takes no seed", "no negative", "No such file", "not a PNG", "is not a file"):
        assert words in refusal.value.message
    assert direct.vendor.calls == []


def test_an_aspect_becomes_a_size_with_exactly_that_shape(tasks):
    tasks.paint(aspect="16:9")
    assert only_sale(tasks.vendor).request["parameters"] == {"n": 1, "size": "1280*720"}


def test_an_unlisted_model_gets_its_parameters_as_given(direct):
    direct.paint(model=f"{direct.name}/brand-new", seed=7, params={"style": "vivid"})
    assert only_sale(direct.vendor).request == {
        "model": "brand-new",
        "prompt": "a fox",
        "n": 1,
        "seed": 7,
        "style": "vivid",
    }


@pytest.fixture
def photo(tmp_path):
    (path := tmp_path / "photo.png").write_bytes(picture(size=(512, 512)))
    return path


def mask(folder, mode, keep, repaint):
    image = Image.new(mode, (512, 512), keep)
    image.paste(repaint, (0, 0, 100, 100))
    image.save(path := folder / "mask.png")
    return path


@pytest.mark.parametrize("drawn", [("L", 0, 255), ("RGBA", (9, 9, 9, 255), (0, 0, 0, 0))])
def test_one_mask_suits_every_vendor(tasks, direct, photo, drawn):
    options = {"images": [photo], "mask": mask(photo.parent, *drawn)}
    direct.paint(**options)
    alpha = Image.open(BytesIO(direct.vendor.calls[0].form["mask"][0])).getchannel("A")
    assert (alpha.getpixel((5, 5)), alpha.getpixel((300, 300))) == (0, 255)

    tasks.paint(model=f"{tasks.name}/wanx2.1-imageedit", **options)
    uri = only_sale(tasks.vendor).request["input"]["mask_image_url"]
    white = Image.open(BytesIO(b64decode(uri.partition(",")[2]))).convert("L")
    assert (white.getpixel((5, 5)), white.getpixel((300, 300))) == (255, 0)


@pytest.mark.parametrize(
    ("drawn", "words"),
    [(("RGBA", (0, 0, 0, 0), (255,) * 4), "either could be"), (("L", 0, 0), "marks nothing")],
)
def test_a_mask_that_is_empty_or_ambiguous_is_refused(direct, photo, drawn, words):
    with pytest.raises(BadInput, match=words):
        direct.start(images=[photo], mask=mask(photo.parent, *drawn))


def test_an_input_image_is_copied_when_the_painting_is_admitted(direct, photo):
    original = photo.read_bytes()
    direct.client.pause(direct.name)
    job = direct.start(images=[photo])
    photo.unlink()
    direct.client.gc(now=True)
    direct.client.resume(direct.name)
    assert (direct.wait(job).state, direct.vendor.calls[0].form["image"]) == ("completed", [original])

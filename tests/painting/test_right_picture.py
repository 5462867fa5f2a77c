"""The picture in an error is delivered. A copy of the input is not, and a file is ours by any way to its folder."""

import hashlib
import random
from io import BytesIO

import pytest
from PIL import Image, ImageDraw, ImageFilter

from paintonce import BadInput
from paintonce.plugins.painting.purchases import echoes
from paintonce.testing import Refuse, Replace, Reply
from tests.painting.conftest import content, inline, picture
from tests.painting.test_odd_replies import PREFIX, b64


def scene(seed=0, size=(400, 300)):
    dice, image = random.Random(seed), Image.new("RGB", size, "skyblue")
    for _ in range(40):
        x, y = dice.randrange(size[0]), dice.randrange(size[1])
        ImageDraw.Draw(image).ellipse([x, y, x + 60, y + 40], tuple(dice.randbytes(3)))
    return image


def saved(image, format="PNG", **options):
    image.save(file := BytesIO(), format, **options)
    return file.getvalue()


@pytest.mark.parametrize("status", [400, 402, 429, 500, 502, 503])
def test_a_picture_in_an_error_is_delivered_and_billed(direct, status):
    data = picture(colour=(status % 256, 0, 0))
    body = {"error": {"message": "the relay could not log it"}} | inline(data).body
    direct.vendor.inject("submit", Replace(Reply(body, status)))
    job = direct.paint()
    assert (content(job), job.billed, direct.vendor.charges) == (data, "yes", 1)
    assert f"came with an error (HTTP {status}" in " ".join(job.notes)


def test_a_link_in_a_servers_error_is_followed(direct):
    (link,) = direct.vendor.links(sale := direct.vendor.charge("a fox"))
    direct.vendor.inject("submit", Refuse(Reply({"data": [{"url": link}]}, 502)))
    assert (content(direct.paint()), direct.vendor.charges) == (direct.vendor.image(sale), 1)


@pytest.mark.parametrize("status", [502, 503])
def test_a_servers_error_with_a_cut_picture_is_kept_and_never_resent(direct, status):
    body = f'{{"for": "{direct.name}", "data": [{{"b64_json": "{b64(picture())[:-30]}'.encode()
    direct.vendor.inject("submit", Replace(Reply(body, status)))
    job = direct.paint()
    assert (job.state, job.billed, direct.vendor.charges) == ("failed", "maybe", 1)
    assert (direct.daemon.paths.files / f"{hashlib.sha256(body).hexdigest()}.reply").read_bytes() == body


def test_an_error_with_no_result_in_it_stays_free(direct, tmp_path):
    (photo := tmp_path / "photo.png").write_bytes(saved(scene()))
    echo, other = PREFIX + b64(saved(scene(), "JPEG")), PREFIX + b64(picture())
    bodies = [
        {"error": {"message": "bad size"}, "image": echo},
        {"detail": [{"msg": "bad", "input": other}]},
        {"error": {"message": "see the guide"}, "data": {"url": direct.vendor.origin + "/guide"}},
        {"error": {"code": "moderation_blocked", "message": "no"}, "data": [{"b64_json": other}]},
        f'<html><img src="{other}">Bad request</html>'.encode(),
    ]
    for body in bodies:
        direct.vendor.inject("submit", Refuse(Reply(body, 400)))
        job = direct.paint(images=[photo])
        assert (job.state, job.billed, job.files) == ("failed", "no", []), body


@pytest.mark.parametrize("seed", range(3))
async def test_a_copy_is_told_from_a_result(seed):
    photo, retouched = scene(seed), scene(seed)
    retouched.paste(tuple((value + 128) % 256 for value in photo.getpixel((106, 106))), (100, 100, 112, 112))
    copies = [
        saved(photo, "JPEG", quality=60),
        saved(photo, "WEBP"),
        saved(photo.convert("RGBA"), compress_level=1),
        saved(photo.resize((200, 150)), "JPEG", quality=85),
    ]
    results = [retouched, scene(seed + 9), photo.resize((800, 600)), photo.convert("L")]
    results += [photo.filter(ImageFilter.GaussianBlur(5)), photo.crop((0, 0, 300, 300))]
    own = [picture(), saved(photo)]
    assert [await echoes.is_copy(data, own) for data in copies] == [True] * len(copies)
    assert [await echoes.is_copy(saved(each), own) for each in results] == [False] * len(results)


@pytest.mark.parametrize("how", ["inline", "by link", "by a link that is late"])
def test_a_relays_copy_of_the_photo_is_no_result(direct, tmp_path, how):
    (photo := tmp_path / "photo.png").write_bytes(saved(scene()))
    copy, result = saved(scene(), "JPEG"), saved(scene(1))
    links = direct.vendor.links(direct.vendor.charge("hosted", n=2))

    def serve(call):
        return Replace(Reply(copy if "/0.png" in call.path else result)) if call.step == "download" else None

    direct.vendor.chaos = serve
    both = [b64(copy), b64(result)] if how == "inline" else links
    if how.endswith("late"):
        direct.vendor.inject("download", Refuse(Reply(b"", 503)))
    else:
        direct.vendor.inject("submit", Replace(Reply({"got": {"images": both}})))
        job = direct.paint(images=[photo])
        assert (len(job.files), content(job)) == (1, result)
    direct.vendor.inject("submit", Replace(Reply({"got": {"images": both[:1]}})))
    job = direct.paint(images=[photo])
    assert (job.state, job.files) == ("failed", [])


@pytest.mark.parametrize("ending", ["png", "jpg"])
def test_our_picture_is_ours_through_a_link_to_its_folder(direct, tmp_path, ending):
    direct.out.mkdir()
    (link := tmp_path / "link").symlink_to(direct.out)
    for number, folder in enumerate([direct.out, link, direct.out]):
        assert direct.paint(f"fox {number}", out=folder / f"a.{ending}").state == "completed"
    assert direct.files == [direct.out / f"a.{ending}"]

    (tmp_path / f"b.{ending}").symlink_to(direct.files[0])
    with pytest.raises(BadInput, match="is a symbolic link"):
        direct.start(out=tmp_path / f"b.{ending}")
    (link / f"mine.{ending}").write_bytes(direct.files[0].read_bytes())
    with pytest.raises(BadInput, match="not a picture as paintonce delivered it"):
        direct.start(out=link / f"mine.{ending}")


def test_a_batch_knows_what_stands_in_its_file_by_either_way(direct, tmp_path):
    direct.out.mkdir()
    (link := tmp_path / "link").symlink_to(direct.out)

    def run(prompt, folder, **options):
        direct.run_batch([prompt], out=f"{folder}/{{row}}.png", **options)
        (file,) = direct.files
        return file.read_bytes()

    fox, hen = run("a fox", direct.out), run("a hen", link)
    assert run("a fox", direct.out) == fox != hen
    cow = run("a cow", link, name=f"{direct.name}-newer")
    assert (run("a fox", direct.out), direct.vendor.charges) == (cow, 3)

"""Photos and masks as people have them, judged by the request that the vendor received."""

import random
import re
import resource
import struct
import zlib
from hashlib import sha256
from io import BytesIO
from pathlib import Path

import pillow_heif
import pytest
from PIL import Image, ImageCms, ImageOps, PngImagePlugin

from paintonce import BadInput
from paintonce.plugins.painting.requests import photos
from paintonce.plugins.painting.requests.spec import Image as Stored
from paintonce.testing import Replace
from paintonce.testing.masks import pngs_in, repainted
from tests.painting.conftest import Shop, inline, picture
from tests.simulators.replicate import ReplicateSimulator

pillow_heif.register_heif_opener()

SECRET = b"12 Hidden Lane"
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
MODES = {
    "JPEG": ["RGB", "L", "CMYK"],
    "PNG": ["RGB", "RGBA", "L", "LA", "P", "1", "I;16"],
    "WEBP": ["RGB", "RGBA"],
    "TIFF": ["RGB", "CMYK", "I;16", "I;16B", "F", "P"],
    "HEIF": ["RGB", "RGBA", "I;16"],
    "AVIF": ["RGB", "RGBA"],
    "GIF": ["P"],
    "BMP": ["RGB", "1"],
}
KINDS = [(format, mode) for format, modes in MODES.items() for mode in modes]
T = Image.Transpose
# What a camera does to the scene, which the orientation tells a viewer to undo.
STORED_AS = {2: T.FLIP_LEFT_RIGHT, 3: T.ROTATE_180, 4: T.FLIP_TOP_BOTTOM, 5: T.TRANSPOSE}
STORED_AS |= {6: T.ROTATE_90, 7: T.TRANSVERSE, 8: T.ROTATE_270}


def scene(size, box, dark=0, light=255):
    drawn = Image.new("L", size, dark)
    drawn.paste(light, box)
    return drawn


def personal_exif(orientation=1):
    exif = Image.Exif()
    exif.update({0x0112: orientation, 0x013B: SECRET.decode(), 0x8825: {1: "N", 2: (10.0, 20.0, 30.0)}})
    return exif


def save(shown, path, format, mode, orientation, *, erased=False):
    """A file that a viewer shows as `shown`, or with `erased`, as transparent where that is white."""
    if orientation != 1 and format not in ("GIF", "BMP"):
        shown = shown.transpose(STORED_AS[orientation])
    if erased:
        stored = Image.new(mode, shown.size, "darkslategrey")
        stored.putalpha(ImageOps.invert(shown))
    elif mode.startswith("I;16"):
        stored = Image.frombytes(
            mode, shown.size, bytes(b for value in shown.tobytes() for b in (value, value))
        )
    elif mode == "F":
        stored = shown.convert("F").point(lambda value: value / 255)
    else:
        stored = shown.convert(mode, dither=Image.Dither.NONE)
    exif = personal_exif(orientation).tobytes()
    stored.save(
        path, format, exif=exif, xmp=SECRET, comment=SECRET, **{"quality": 90} if format != "TIFF" else {}
    )
    return path


def bright_box(image):
    return image.convert("L").point(lambda value: 255 * (value > 128)).getbbox()


def opened(data):
    return Image.open(BytesIO(data))


def sent_by(shop, path, **options):
    job = shop.paint(images=[path], **options)
    assert job.state == "completed"
    return job, shop.vendor.seen("submit")[-1].form["image"][0]


def with_facts(shop, **facts):
    shop.configure(models={shop.vendor.model: facts})


def test_the_marked_area_of_any_photo_is_the_one_repainted(direct):
    dice = random.Random(15)
    for number, photo_kind in enumerate(KINDS):
        mask_kind, marking = KINDS[(number * 7 + 3) % len(KINDS)], dice.choice(["white", "black", "alpha"])
        size, shrink = dice.choice([(96, 64), (64, 128)]), dice.choice([1, 1, 2])
        left, top = dice.choice([0, 16]), dice.choice([0, 16])
        box = (left, top, left + 16, top + 32)
        erased = mask_kind[1] in ("RGBA", "LA") and dice.random() < 0.7
        photo = save(scene(size, box, 60, 200), direct.folder / "photo", *photo_kind, number % 8 + 1)
        mask = save(scene(size, box), direct.folder / "mask", *mask_kind, dice.randint(1, 8), erased=erased)
        with_facts(direct, mask=marking, max_image_side=max(size) // shrink)

        _, data = sent_by(direct, photo, mask=mask)

        case, call, sent = (photo_kind, mask_kind, marking), direct.vendor.calls[-1], opened(data)
        area = repainted(call.form["mask"][0], marking)
        assert sent.size == area.size == (size[0] // shrink, size[1] // shrink), case
        assert bright_box(sent) == area.getbbox() == tuple(edge // shrink for edge in box), case
        assert sent.format in ("PNG", "JPEG", "WEBP") and sent.mode in ("L", "LA", "RGB", "RGBA"), case
        if photo_kind[1] != "1":
            assert sent.convert("L").getpixel((sent.width - 2, sent.height - 2)) == pytest.approx(
                60, abs=12
            ), case
        assert SECRET not in call.body and not sent.getexif(), case


def flat_tiff(bits, two_pixels):
    """A grey picture of 64x64. Pillow cannot write these depths."""
    strip = two_pixels * (64 * 64 // 2)
    tags = {256: 64, 257: 64, 258: bits, 259: 1, 262: 1, 273: 8, 278: 64, 279: len(strip)}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    return b"II*\0" + struct.pack("<I", 8 + len(strip)) + strip + bytes([len(tags), 0]) + entries + bytes(4)


@pytest.mark.parametrize(
    ("bits", "two_pixels"),
    [(12, b"\xc8\x0c\x80"), *((32, struct.pack("<I", 200 << shift) * 2) for shift in (0, 8, 24))],
)
def test_a_tiff_of_12_or_32_bits_keeps_its_brightness(direct, bits, two_pixels):
    (direct.folder / "deep.tif").write_bytes(flat_tiff(bits, two_pixels))
    _, data = sent_by(direct, direct.folder / "deep.tif")
    assert opened(data).convert("L").getextrema() == (200, 200)


def jpeg_segment(marker, payload):
    return bytes([0xFF, marker]) + struct.pack(">H", len(payload) + 2) + payload


def png_chunk(name, payload):
    return struct.pack(">I", len(payload)) + name + payload + struct.pack(">I", zlib.crc32(name + payload))


def noise(size, mode="RGB"):
    return Image.frombytes(mode, size, random.Random(1).randbytes(size[0] * size[1] * len(mode)))


@pytest.mark.parametrize("format", ["JPEG", "MPO", "PNG", "WEBP"])
def test_metadata_is_taken_out_and_the_pixels_are_not_touched(direct, format):
    text, frames = PngImagePlugin.PngInfo(), {"save_all": True, "append_images": [noise((8, 8))]}
    text.add_text("Author", SECRET.decode())
    options = {
        "exif": personal_exif(),
        "xmp": SECRET,
        "comment": SECRET,
        "pnginfo": text,
        "progressive": True,
    }
    options |= frames if format == "MPO" else {}
    noise((64, 48)).save(buffer := BytesIO(), format, icc_profile=PROFILE, **options)
    data = buffer.getvalue()
    if format == "JPEG":
        thumbnail = jpeg_segment(0xE0, b"JFIF\0\1\1\0\0\1\0\1\5\1" + SECRET + b".")
        iptc, between_scans = jpeg_segment(0xED, b"Photoshop 3.0\0" + SECRET), data.rindex(b"\xff\xda")
        data = (
            data[:2]
            + thumbnail
            + iptc
            + data[2:between_scans]
            + jpeg_segment(0xFE, SECRET)
            + data[between_scans:]
        )
    elif format == "PNG":
        data = data[:-12] + png_chunk(b"prVt", SECRET) + data[-12:]
    (path := direct.folder / "photo").write_bytes(data + SECRET)

    job, sent = sent_by(direct, path)

    assert SECRET not in sent and not opened(sent).getexif() and sent.count(b"\xff\xd8\xff") <= 1
    assert (opened(sent).tobytes(), opened(sent).info["icc_profile"]) == (opened(data).tobytes(), PROFILE)
    assert job.notes == []


def test_a_photo_keeps_the_identity_that_it_always_had(tmp_path):
    Image.new("RGB", (40, 30)).save(path := tmp_path / "a.jpg", exif=personal_exif(6))
    image, data = photos.read(str(path))
    assert (image, data) == (
        Stored(f"{sha256(data).hexdigest()}.jpg", "image/jpeg", (40, 30)),
        path.read_bytes(),
    )


def test_a_damaged_photo_is_refused_before_paying(direct):
    dice = random.Random(3)
    for format in MODES:
        noise((64, 64)).save(buffer := BytesIO(), format)
        data = buffer.getvalue()
        for cut in (dice.randrange(40, len(data) // 2), dice.randrange(len(data) // 2, len(data) - 200)):
            (path := direct.folder / f"cut.{format}").write_bytes(data[:cut])
            with pytest.raises(BadInput, match="damaged"):
                direct.start(images=[path])
    assert direct.vendor.calls == []


def test_a_mask_that_lies_across_its_photo_is_refused(direct):
    photo = save(scene((30, 40), (0, 0, 9, 9)), direct.folder / "a.jpg", "JPEG", "RGB", 6)
    scene((40, 30), (0, 0, 9, 9)).save(mask := direct.folder / "mask.png")
    with pytest.raises(BadInput, match=r"is 40x30.* shows as 30x40"):
        direct.start(images=[photo], mask=mask)


def test_a_50_megapixel_photo_is_shrunk_only_for_a_model_that_needs_it(direct, tasks):
    Image.new("L", (8160, 6144), 90).save(photo := direct.folder / "phone.jpg")
    assert sent_by(direct, photo)[1] == photo.read_bytes()
    plan = tasks.batch(["a"], models=[f"{tasks.name}/wanx2.1-imageedit"], images=[str(photo)], dry_run=True)
    assert any(f"{photo} will be shrunk to fit in 4096x3084" in note for note in plan.notes)


def test_photos_share_the_bytes_of_a_request_and_keep_their_transparency(direct):
    paths = [direct.folder / name for name in ("small.png", "opaque.png", "clear.png")]
    for path, image in zip(
        paths, [noise((20, 20)), noise((200, 200)), noise((200, 200), "RGBA")], strict=True
    ):
        image.save(path)
    with_facts(direct, max_total_image_bytes=110_000)
    job = direct.paint(images=paths)
    small, opaque, clear = sent = direct.vendor.calls[0].form["image[]"]
    assert 80_000 < sum(map(len, sent)) <= 110_000 and small == paths[0].read_bytes()
    assert (opened(opaque).format, opened(opaque).size, opened(clear).mode) == ("JPEG", (200, 200), "RGBA")
    assert [note[:13] for note in job.notes] == ["Input image 2", "Input image 3"]


def test_an_unlisted_models_convention_is_known_or_must_be_stated(open_shop, tmp_path):
    Image.new("RGB", (64, 64)).save(photo := tmp_path / "a.jpg")
    scene((64, 64), (0, 0, 8, 8)).save(mask := tmp_path / "mask.png")
    with ReplicateSimulator() as vendor:
        shop = open_shop(vendor)
        shop.paint(model=f"{shop.name}/ideogram-ai/ideogram-v2", images=[photo], mask=mask)
        assert repainted(pngs_in(vendor.calls)[0], "black").getbbox() == (0, 0, 8, 8)
        name = f"some/inpainter:{'0' * 64}"
        edit = {"model": f"{shop.name}/{name}", "images": [photo], "mask": mask}
        with pytest.raises(BadInput, match="not known which colour") as refused:
            shop.paint(**edit)
        assert f'[providers.{shop.name}.models."{name}"]' in refused.value.next_step and vendor.charges == 1
        shop.configure(models={name: {"mask": "black"}})
        assert shop.paint(**edit).state == "completed"
        assert repainted(pngs_in(vendor.calls)[-1], "black").getbbox() == (0, 0, 8, 8)


def blank_png(width, height):
    """One bit a pixel in the file, and 32 once it is decoded."""
    rows = zlib.compress(bytes((width // 8 + 1) * height))
    header = png_chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 1, 3, 0, 0, 0))
    palette = png_chunk(b"PLTE", bytes(6)) + png_chunk(b"tRNS", b"\0")
    return b"\x89PNG\r\n\x1a\n" + header + palette + png_chunk(b"IDAT", rows) + png_chunk(b"IEND", b"")


def test_under_a_memory_cap_a_huge_input_is_refused_and_a_huge_result_is_delivered(
    daemon, direct_vendor, tmp_path
):
    shop = Shop(daemon, direct_vendor, tmp_path)
    (photo := tmp_path / "photo.png").write_bytes(picture())
    shop.paint(images=[photo], out=tmp_path / "warm.jpg")
    mapped = (
        int(re.search(r"VmData:\s*(\d+)", Path(f"/proc/{daemon.process.pid}/status").read_text())[1]) * 1024
    )
    resource.prlimit(daemon.process.pid, resource.RLIMIT_DATA, (mapped + 120_000_000,) * 2)

    for side, words in [
        (16_000, "over 70,000,000 pixels"),
        (8400, "over 70,000,000"),
        (6000, "too little memory"),
    ]:
        (mask := tmp_path / "mask.png").write_bytes(blank_png(side, side))
        with pytest.raises(BadInput, match=words):
            shop.start(images=[photo], mask=mask)
    for side, words in [
        (16_000, "too large to convert"),
        (8000, "too large to convert"),
        (6000, "too little memory"),
    ]:
        direct_vendor.inject("submit", Replace(inline(huge := blank_png(side, side))))
        job = shop.paint(out=tmp_path / f"{side}.jpg")
        assert (tmp_path / f"{side}.png").read_bytes() == huge and words in job.notes[-1]

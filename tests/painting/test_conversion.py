"""A result that is saved in another format is still the same picture, and still says that AI made it."""

from io import BytesIO
from xml.etree import ElementTree

import pytest
from PIL import Image, ImageCms, PngImagePlugin

from paintonce.testing import Replace
from tests.painting.conftest import inline

PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
XMP = b'<x:xmpmeta xmlns:x="adobe:ns:meta/" tiff:Orientation="6">trainedAlgorithmicMedia</x:xmpmeta>'


def converted(shop, image, format, ending, **options):
    image.save(buffer := BytesIO(), format, **options)
    shop.vendor.inject("submit", Replace(inline(buffer.getvalue())))
    job = shop.paint(out=shop.out / f"a.{ending}")
    return Image.open(shop.out / f"a.{ending}"), " ".join(job.notes)


@pytest.mark.parametrize(
    ("mode", "format"), [("RGBA", "PNG"), ("LA", "PNG"), ("RGBA", "GIF"), ("RGBA", "WEBP")]
)
def test_transparency_goes_onto_white_in_a_jpeg(direct, mode, format):
    cutout = Image.new("RGBA", (64, 64), (0, 0, 0, 0))
    cutout.paste((0, 0, 0, 255), (16, 16, 48, 48))
    result, notes = converted(direct, cutout.convert(mode), format, "jpg")
    assert (min(result.getpixel((2, 2))), max(result.getpixel((32, 32)))) == pytest.approx((255, 0), abs=4)
    assert "background is white" in notes


@pytest.mark.parametrize(
    ("format", "ending"), [("JPEG", "png"), ("PNG", "webp"), ("WEBP", "jpg"), ("AVIF", "png")]
)
def test_the_orientation_is_applied_once_and_profile_and_labels_are_kept(direct, format, ending):
    sideways, exif, text = Image.new("RGB", (64, 32)), Image.Exif(), PngImagePlugin.PngInfo()
    sideways.paste("white", (0, 0, 16, 32))
    exif.update({0x0112: 6, 0x0131: "Made with AI"})
    text.add_itxt("XML:com.adobe.xmp", XMP)
    result, _ = converted(
        direct, sideways, format, ending, exif=exif, xmp=XMP, pnginfo=text, icc_profile=PROFILE
    )
    assert result.convert("L").point(lambda value: 255 * (value > 128)).getbbox() == (0, 0, 32, 16)
    assert (dict(result.getexif()), result.info["icc_profile"]) == ({0x0131: "Made with AI"}, PROFILE)
    assert b"trainedAlgorithmicMedia" in result.info["xmp"]


def test_labels_that_have_no_place_in_the_new_format_move_to_xmp(direct):
    chunks = PngImagePlugin.PngInfo()
    chunks.add(b"caBX", b"jumb c2pa http://cv.iptc.org/newscodes/digitalsourcetype/trainedAlgorithmicMedia")
    chunks.add_text("AIGC", '{"Label":"1","ContentProducer":"<a&b>"}')
    result, notes = converted(direct, Image.new("I;16", (8, 8), 0x4000), "PNG", "jpg", pnginfo=chunks)
    source_type, aigc = ElementTree.fromstring(result.info["xmp"]).itertext()
    assert source_type.endswith("/trainedAlgorithmicMedia") and aigc.endswith('"<a&b>"}')
    assert "C2PA" in notes and result.getpixel((0, 0)) == 0x40


@pytest.mark.parametrize(
    ("name", "params", "warned"),
    [("a.jpg", {}, True), ("a.png", {}, False), ("", {}, False), ("a.jpg", {"output_format": "jpeg"}, False)],
)
def test_the_plan_says_where_signed_credentials_cannot_survive(direct, name, params, warned):
    plan = direct.batch(["a mug"], out=direct.out / name, params=params, dry_run=True)
    assert any("C2PA" in note for note in plan.notes) == warned


def test_the_plan_says_so_too_where_a_picture_is_only_resized(direct):
    plan = direct.batch(["a mug"], fit="32x32", dry_run=True)
    assert any("C2PA" in note for note in plan.notes)


def test_an_animation_that_loses_its_frames_says_so(direct):
    first, second = (Image.new("RGB", (8, 8), colour) for colour in ("red", "blue"))
    assert "first frame" in converted(direct, first, "GIF", "png", save_all=True, append_images=[second])[1]

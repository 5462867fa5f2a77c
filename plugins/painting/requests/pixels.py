"""Decoding a picture as a viewer shows it, in bounded memory."""

import io
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from PIL.Image import Image as Picture

# A decoded picture takes four bytes a pixel, however small its file. All decoding is done on this one thread,
# so the daemon holds one picture at a time, and what waits for it ties up no other thread.
DECODER = ThreadPoolExecutor(1, "pixels")

ORIENTATION = 0x0112
_TIFF_BITS_PER_SAMPLE = 0x0102
_TURNS = {
    2: "FLIP_LEFT_RIGHT",
    3: "ROTATE_180",
    4: "FLIP_TOP_BOTTOM",
    5: "TRANSPOSE",
    6: "ROTATE_270",
    7: "TRANSVERSE",
    8: "ROTATE_90",
}
_LONGEST_SIDE = 65_500  # JPEG's limit


def is_within(picture: "Picture", most_pixels: int) -> bool:
    return picture.width * picture.height <= most_pixels and max(picture.size) <= _LONGEST_SIDE


def orientation(picture: "Picture") -> int:
    """The EXIF orientation that is still to be applied. It decodes, as some decoders apply it themselves."""
    picture.load()
    # A viewer shows a photo with broken EXIF as it is stored.
    with suppress(Exception):
        if (found := picture.getexif().get(ORIENTATION)) in _TURNS:
            return int(found)
    return 1


def as_shown(picture: "Picture") -> "Picture":
    """Upright, in 8-bit L, RGB or RGBA, and with no metadata but its colour profile. It uses up `picture`."""
    from PIL import Image

    turn, profile = orientation(picture), picture.info.get("icc_profile") or b""
    shown = _replace(picture, _in_plain_mode(picture, profile))
    if turn != 1:
        shown = _replace(shown, shown.transpose(Image.Transpose[_TURNS[turn]]))
    shown.info = {"icc_profile": profile} if _describes(profile, shown) else {}
    return shown


def on_white(picture: "Picture") -> "Picture":
    from PIL import Image

    if picture.mode != "RGBA":
        return picture
    flat = Image.new("RGB", picture.size, "white")
    flat.paste(picture, mask=picture)
    flat.info = picture.info
    return _replace(picture, flat)


def encode(picture: "Picture", format: str, **options: Any) -> bytes:
    profile = picture.info.get("icc_profile")
    picture.save(buffer := io.BytesIO(), format, quality=95, icc_profile=profile, **options)
    return buffer.getvalue()


def _in_plain_mode(picture: "Picture", profile: bytes) -> "Picture":
    if picture.mode == "F":
        scale = 255 if picture.getextrema()[1] <= 1 else 1  # type: ignore[operator]
        return picture.point(lambda value: value * scale).convert("L")
    if picture.mode.startswith("I"):
        return _from_deep_grey(picture)
    if picture.mode == "CMYK" and profile:
        from PIL import ImageCms

        with suppress(ImageCms.PyCMSError):
            screen = ImageCms.createProfile("sRGB")
            return (
                ImageCms.profileToProfile(picture, io.BytesIO(profile), screen, outputMode="RGB") or picture
            )
    mode = "RGBA" if picture.has_transparency_data else "L" if picture.mode in ("1", "L") else "RGB"
    return picture if picture.mode == mode else picture.convert(mode)


def _from_deep_grey(picture: "Picture") -> "Picture":
    """Pillow's own conversion clips at 255, which turns nearly all of such a picture white."""
    from PIL import Image

    bits = getattr(picture, "tag_v2", {}).get(_TIFF_BITS_PER_SAMPLE, (16,))[0]
    if bits == 32:
        # Programs keep 8-bit and 16-bit values in such files too, so the picture is the highest byte in use.
        planes = Image.frombytes("RGBA", picture.size, picture.tobytes()).split()
        return next((plane for plane in reversed(planes) if plane.getbbox()), planes[0])
    deep, clear = picture.convert("I"), picture.info.get("transparency")
    grey = deep.point([value >> bits - 8 for value in range(65536)], "L")
    if clear is None:
        return grey
    alpha = deep.point([255 * (value != clear) for value in range(65536)], "L")
    return Image.merge("RGBA", (grey, grey, grey, alpha))


def _describes(profile: bytes, picture: "Picture") -> bool:
    """A profile's header names its colour space."""
    return profile[16:20] == (b"GRAY" if picture.mode == "L" else b"RGB ")


def _replace(old: "Picture", new: "Picture") -> "Picture":
    """Free the old pixels now, though the caller still refers to them."""
    if new is not old:
        old.close()
    return new

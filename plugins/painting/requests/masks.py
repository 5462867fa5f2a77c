"""Users mark the area to repaint in white, or by erasing it. Each vendor has a way of its own."""

from typing import TYPE_CHECKING

from paintonce.plugins import BadInput
from paintonce.plugins.painting.requests import images, photos, pixels
from paintonce.plugins.transport import InputImage, Model, Size

if TYPE_CHECKING:
    from PIL.Image import Image as Picture

_FROM_HALF = [0] * 128 + [255] * 128
_ANY = [0] + [255] * 255


def marked_area(data: bytes, name: str) -> "Picture":
    """White where the mask, as a viewer shows it, says to repaint. Call it on `pixels.DECODER`."""
    from PIL import ImageChops

    with photos.refusing_damage(name):
        mask = pixels.as_shown(images.open_picture(data))
        area = mask.convert("L").point(_FROM_HALF)
        opaque = mask.getchannel("A").point(_FROM_HALF) if mask.mode == "RGBA" else None
        mask.close()
        if opaque and (erased := ImageChops.invert(opaque)).getbbox():
            if not ImageChops.subtract(opaque, area).getbbox():
                raise BadInput(
                    f"The mask {name} has only white and transparent areas, and either could be the one to repaint.",
                    "Make the area to keep black.",
                )
            area = erased
    if not area.getbbox():
        raise BadInput(
            f"The mask {name} marks nothing to repaint.", "Paint that area white, and the rest black."
        )
    return area


def require_same_size(mask: Size, photo: Size, name: str) -> None:
    if mask != photo:
        raise BadInput(
            f"The mask {name} is {mask.text()}, not the same size as the first input image, "
            f"which a viewer shows as {photo.text()}.",
            "Draw the mask on the image as it is shown.",
        )


def for_vendor(area: "Picture", size: Size, model: Model) -> InputImage:
    """The area as the model wants it marked, at the size at which its photo is sent."""
    from PIL import Image, ImageChops

    if not can_mark(model):  # the request was queued under other facts
        raise BadInput(
            f"It is not known which colour of a mask {model.name} repaints. Nothing was sent.",
            "State `mask` among the model's facts in the config, and ask again.",
        )
    if area.size != size:
        # A thin stroke must not vanish.
        area = area.resize(size, Image.Resampling.BOX).point(_ANY)
    mask = (ImageChops.invert(area) if model.mask == "black" else area).convert("RGB")
    if model.mask == "alpha":
        mask.putalpha(ImageChops.invert(area))
    mask.info = {}
    return InputImage("image/png", size, pixels.encode(mask, "PNG"))


def can_mark(model: Model) -> bool:
    return model.mask not in (None, "unknown")


def refusal(provider: str, model: Model) -> BadInput:
    """For a model whose mask cannot be marked. A guess could pay for repainting the wrong area."""
    name = f"{provider}/{model.name}"
    if not model.mask:
        return BadInput(f"{name} takes no mask.", "Leave it out, or see `paintonce models --supports mask`.")
    return BadInput(
        f"It is not known which colour of a mask {name} repaints.",
        f'Look it up on the model\'s page, and state it under [providers.{provider}.models."{model.name}"] in '
        'the config: mask = "white", "black" or "alpha" (transparent). Leave your own mask as it is.',
    )

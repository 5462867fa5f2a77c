"""A request's input pictures, as private files that last until the daemon has stored them."""

import asyncio
import secrets
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, Self

from paintonce import PaintonceError
from paintonce.serve.fields import BadField

MAX_IMAGES = 16
_MAX_MASK_PIXELS = 70_000_000
_ABANDONED_SECONDS = 3600
_decoder = ThreadPoolExecutor(1, "masks")  # one picture in memory at a time


class Uploads:
    def __init__(self, parent: Path) -> None:
        self._folder = parent / secrets.token_hex(8)
        self.images: list[str] = []
        self.mask: str | None = None

    def create(self, *, is_mask: bool) -> BinaryIO:
        """The sender's own name for the file is never used."""
        if is_mask and self.mask:
            raise BadField("mask", "The request has two masks.", "Send one.")
        if not is_mask and len(self.images) == MAX_IMAGES:
            raise BadField("image", f"The request has over {MAX_IMAGES} images.", "Send fewer.")
        self._folder.parent.mkdir(mode=0o700, exist_ok=True)
        self._folder.mkdir(exist_ok=True)
        if is_mask:
            self.mask = path = str(self._folder / "`mask`")
        else:
            self.images.append(path := str(self._folder / f"#{len(self.images) + 1}"))
        return open(path, "wb")

    async def translate_mask(self) -> None:
        if self.mask:
            await asyncio.wrap_future(_decoder.submit(_in_black_and_white, self.mask))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self.images or self.mask:
            shutil.rmtree(self._folder, ignore_errors=True)
        if isinstance(error, PaintonceError):
            error.message = error.message.replace(f"{self._folder}/", "")


def remove_abandoned(parent: Path) -> None:
    """Those of a process that was killed. Newer ones may belong to another that is running."""
    with suppress(OSError):
        for folder in parent.iterdir():
            if folder.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                shutil.rmtree(folder, ignore_errors=True)


def _in_black_and_white(path: str) -> None:
    """For OpenAI only transparency marks the area. The daemon would find a white and clear mask ambiguous."""
    from PIL import Image

    # Whatever is wrong with the file, the daemon finds it and says so.
    with suppress(Exception), Image.open(path, formats=["PNG", "WEBP"]) as mask:
        if mask.has_transparency_data and mask.width * mask.height <= _MAX_MASK_PIXELS:
            area = mask.convert("RGBA").getchannel("A").point([255] * 128 + [0] * 128)
            if area.getbbox():
                area.save(path, "PNG", exif=mask.getexif())

"""Small JPEGs of large pictures."""

import hashlib
import io
import os
import re
import stat
import threading
import warnings
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from pathlib import Path

from PIL import Image, ImageOps

from paintonce.reports.saving import write_whole

SIDE = 400
# Decoding releases the GIL. The cap bounds the memory that decoded pictures take.
THREADS = min(os.cpu_count() or 1, 8)
MAX_PIXELS = 50_000_000  # a small file can hold far more, and each takes up to 16 bytes while it is shrunk
_LARGE_PIXELS = 5_000_000
_one_large_at_a_time = threading.Lock()
# Pillow's other decoders are rarely used, and one of them starts Ghostscript.
_FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "AVIF", "BMP", "TIFF")
_OURS = re.compile(r"thumb-[0-9a-f]{24}\.jpg")


def thumbnail(path: str) -> bytes | None:
    """None if the file cannot be read as a picture, or has too many pixels."""
    # A damaged file can make a decoder raise nearly anything.
    with suppress(Exception), Image.open(path, formats=_FORMATS) as original:
        if (pixels := original.width * original.height) > MAX_PIXELS:
            return None
        with _one_large_at_a_time if pixels > _LARGE_PIXELS else nullcontext():
            original.draft("RGB", (SIDE, SIDE))
            picture = original if original.mode in ("RGB", "RGBA") else original.convert("RGBA")
            picture.thumbnail((SIDE, SIDE), reducing_gap=1.0)
        picture = ImageOps.exif_transpose(picture)
        flat, buffer = Image.new("RGB", picture.size, "white"), io.BytesIO()
        flat.paste(picture, mask=picture if picture.mode == "RGBA" else None)
        flat.save(buffer, "JPEG", quality=80)
        return buffer.getvalue()
    return None


def version(picture: str) -> str | None:
    """A name that changes with the file, or None if there is none. Not the vendor's hash: it may be retouched."""
    try:
        facts = os.stat(picture)
    except OSError:
        return None
    digest = hashlib.sha256(repr((picture, facts.st_size, facts.st_mtime_ns, SIDE)).encode())
    return digest.hexdigest()[:24] if stat.S_ISREG(facts.st_mode) else None


def refresh_thumbnails(folder: Path, pictures: Iterable[str]) -> dict[str, Path | None]:
    """Make the folder hold a thumbnail of each picture that exists."""
    folder.mkdir(exist_ok=True)
    present = {
        picture: folder / f"thumb-{name}.jpg" for picture in set(pictures) if (name := version(picture))
    }
    with (
        warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
        ThreadPoolExecutor(THREADS) as threads,
    ):
        return dict(zip(present, threads.map(_cached, present, present.values()), strict=True))


def remove_stale_thumbnails(folder: Path, wanted: Iterable[Path | None]) -> None:
    for stale in set(folder.iterdir()).difference(wanted):
        if _OURS.fullmatch(stale.name):
            stale.unlink(missing_ok=True)


def _cached(picture: str, path: Path) -> Path | None:
    if not path.exists():
        if not (data := thumbnail(picture)):
            return None
        write_whole(path, data)
    return path

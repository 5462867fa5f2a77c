"""Where pictures go. A destination is a file's path; without an image ending it gets the vendor's."""

import hashlib
import os
import re
import stat
import tempfile
import unicodedata
from collections.abc import Collection
from contextlib import suppress

from paintonce.plugins import BadInput
from paintonce.plugins.painting.requests.images import WRITABLE

# A file name holds 255 bytes. The rest is for a number and an ending.
MAX_NAME_BYTES = 230
_SLUG_BYTES = 60
_VENDORS_ENDINGS = (".png", ".jpg", ".webp", ".svg", ".gif", ".avif", ".bmp", ".tif")
_WORD = re.compile(r"[^\W_]+")
_UNSAFE = re.compile(r'[\x00-\x1f\x7f-\x9f/\\:*?"<>|\u202a-\u202e\u2066-\u2069]')


def slug(text: str) -> str:
    words = _WORD.findall(unicodedata.normalize("NFC", text[:200]).lower())
    return _cut("-".join(words), _SLUG_BYTES).strip("-") or "painting"


def safe(text: str) -> str:
    """A cell as part of a name: it cannot add a level, climb one, hide the file or look like an option."""
    text = _UNSAFE.sub("_", text.strip())
    return f"_{text.lstrip('.-')}" if text.startswith((".", "-")) else text


def shorten(name: str) -> str:
    """A name that is too long is cut, with a digest of the whole to keep it apart from others."""
    if len(name.encode()) <= MAX_NAME_BYTES:
        return name
    stem, ending = split(name)
    return f"{_cut(stem, MAX_NAME_BYTES - 20)}-{digest(stem)}{ending}"


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def split(destination: str) -> tuple[str, str]:
    stem, dot, ending = destination.rpartition(".")
    return (stem, dot + ending) if ending.lower() in WRITABLE else (destination, "")


def common_start(names: Collection[str]) -> str:
    """The longest text that they all begin with."""
    low, high = min(names, default=""), max(names, default="")
    return next((low[:at] for at, letter in enumerate(low) if letter != high[at]), low)


def numbered(destination: str, position: int, count: int) -> str:
    if count == 1:
        return destination
    stem, ending = split(destination)
    return f"{stem}-{position + 1}{ending}"


def endings(destination: str) -> tuple[str, ...]:
    """What may yet be added to a destination's name."""
    return ("",) if split(destination)[1] else _VENDORS_ENDINGS


def possible_paths(destination: str, count: int) -> list[str]:
    names = [numbered(destination, position, count) for position in range(count)]
    return [name + ending for name in names for ending in endings(destination)]


def expected_path(destination: str, count: int, comes_as: str) -> str:
    """Where the first image will be. An ending that only the vendor's answer will tell is shown as `.*`."""
    ending = f".{comes_as.lower().replace('jpeg', 'jpg')}"
    if ending not in _VENDORS_ENDINGS:
        ending = ".*"
    return numbered(destination, 0, count) + ("" if split(destination)[1] else ending)


def is_folder(out: str) -> bool:
    """Whether `out` means a folder. Raises if it names a kind of file that we do not write."""
    if not os.path.isabs(out) or "\0" in out:
        raise BadInput(f"{out!r} is not an absolute path.", "Give the whole path.")
    ending = os.path.splitext(out)[1]
    if out.endswith("/") or os.path.isdir(out) or not re.fullmatch(r"\.[A-Za-z]\w{1,4}", ending):
        return True
    if ending[1:].lower() not in WRITABLE:
        raise BadInput(
            f"Pictures cannot be saved as {ending}.",
            "End the name in .png, .jpg or .webp. If it is a folder, end it in /.",
        )
    return False


def nearest_existing(folder: str) -> str:
    while not os.path.lexists(folder):
        folder = os.path.dirname(folder)
    return folder


def require_writable(folder: str) -> None:
    """Try it for real: permission bits say nothing of read-only mounts or full disks."""
    try:
        if any(len(os.fsencode(part)) > 255 for part in folder.split("/")) or len(os.fsencode(folder)) > 3800:
            raise OSError(0, "the name is too long")
        with tempfile.TemporaryFile(dir=nearest_existing(folder), buffering=0) as probe:
            probe.write(b"?")
    except OSError as error:
        raise BadInput(
            f"Pictures cannot be saved in {folder}: {error.strerror}.",
            "Choose another folder.",
            code="BAD_DESTINATION",
        ) from None


def content_of(path: str) -> str | None:
    """The SHA-256 of a plain file. A link is never followed, and so is never ours."""
    with suppress(OSError):
        if stat.S_ISREG(os.lstat(path).st_mode):
            with open(path, "rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
    return None


def _cut(text: str, size: int) -> str:
    return text.encode()[:size].decode(errors="ignore")

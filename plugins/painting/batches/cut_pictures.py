"""0.1.0 took a picture that was cut short for a whole one. A rerun finds those."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from paintonce.plugins import Files, Reader, as_json
from paintonce.plugins.painting.purchases import wholeness

_FROM_0_1 = """SELECT painting, source FROM json_each(?) CROSS JOIN delivery ON painting = value
    WHERE value <= (SELECT last_painting FROM upgrade)"""
_PNG_END, _JPEG_END = b"IEND\xaeB`\x82", b"\xff\xd9"


def among(db: Reader, files: Files, paintings: Iterable[int]) -> set[int]:
    delivered = list(db.execute(_FROM_0_1, (as_json(paintings),)))
    return {painting for painting, name in delivered if _is_cut(files.path(name))}


def note(count: int) -> Iterator[str]:
    if count:
        yield (
            f"paintonce 0.1.0 took a cut picture for a whole one: {count:,} of these pictures. Each is fetched again "
            "for free if the vendor still has it, and otherwise fails as PICTURE_MISSING."
        )


def _is_cut(path: Path) -> bool:
    """Nearly every whole file shows that at its two ends, so a large batch is not read through."""
    try:
        with path.open("rb") as file:
            start, size = file.read(8), file.seek(0, os.SEEK_END)
            file.seek(max(size - len(_PNG_END), 0))
            end = file.read()
        if end == _PNG_END or (start.startswith(b"\xff\xd8") and end.endswith(_JPEG_END)):
            return False
        if start.startswith(b"RIFF") and int.from_bytes(start[4:], "little") + 8 == size and any(end):
            return False
        return not wholeness.is_whole(path.read_bytes())
    except OSError:
        return False  # that it cannot be read just now says nothing against it

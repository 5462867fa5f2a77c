"""Reads a folder that has one prompt a file."""

import re
from pathlib import Path

from paintonce.ipc.errors import BadInput
from paintonce.ipc.tables import PROMPT_COLUMN, Table
from paintonce.tables import grid, text

NAME_COLUMN = "name"

# Only the first ending that occurs counts, so a README.md or LICENSE beside the prompts is not painted.
_ENDINGS = (".txt", ".prompt", ".md", "")
# A batch's pictures and sheet go by default to a folder of its name, which is this one.
_RESULTS = (".png", ".jpg", ".jpeg", ".webp", ".svg", ".gif", ".avif", ".bmp", ".tif", ".html")


def read(folder: Path, encoding: str | None) -> Table:
    files, others = _list(folder)
    grid.check_limits(len(files), 2)
    rows, empty, doubts, size = [], [], [], 0
    for path in files:
        data = text.load(path)
        size += len(data)
        grid.check_limits(0, 0, size)
        try:
            content, notes = text.decode(data, encoding) if data else ("", [])
            text.refuse_long_lines(content)
            path.name.encode()
        except BadInput as error:
            raise BadInput(f"{path}: {error.message}", error.next_step) from None
        except UnicodeEncodeError:
            raise BadInput(f"The name {path.name!r} is not UTF-8.", "Rename the file.") from None
        doubts += [f"{path.name}: {note}" for note in notes]
        if content.strip():
            rows.append([path.stem, content.strip()])
        else:
            empty.append(path)
    if not rows:
        raise BadInput(
            f"The folder {folder} has no prompt files with any text.",
            "Put each prompt in a .txt file of its own, or name the one file that has them all.",
        )
    notes = doubts[:3] + [f"Notes like these on other files: {len(doubts) - 3:,}."] * (len(doubts) > 3)
    for left_out, what in ((empty, "Empty files"), (others, "Folders and files of other kinds")):
        if left_out:
            notes.append(f"{what} were left out: {len(left_out):,}, such as {left_out[0].name!r}.")
    return Table([NAME_COLUMN, PROMPT_COLUMN], rows, list(range(1, len(rows) + 1)), notes)


def _list(folder: Path) -> tuple[list[Path], list[Path]]:
    """The prompt files, and what else a person might have expected to count."""
    try:
        entries = sorted((path for path in folder.iterdir() if path.name[0] != "."), key=_natural_order)
        files = [path for path in entries if path.is_file()]
    except OSError as error:
        raise BadInput(f"Cannot read {folder}: {error.strerror}.") from None
    endings = {path.suffix.lower() for path in files}
    ending = next((ending for ending in _ENDINGS if ending in endings), None)
    prompts = [path for path in files if path.suffix.lower() == ending]
    others = set(entries).difference(prompts)
    return prompts, [path for path in entries if path in others and path.suffix.lower() not in _RESULTS]


def _natural_order(path: Path) -> tuple[str, str]:
    """2.txt comes before 10.txt."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(30), path.name.casefold()), path.name

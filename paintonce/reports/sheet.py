"""An offline contact sheet: prompts down, models, seeds and repeats across."""

import hashlib
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import jinja2

from paintonce.ipc.batches import BatchStatus, Cell, Layout
from paintonce.ipc.errors import BadInput
from paintonce.ipc.jobs import File, Job, State
from paintonce.reports import models
from paintonce.reports.costs import describe_cost
from paintonce.reports.saving import require_replaceable, write_whole
from paintonce.reports.sheet_thumbnails import refresh_thumbnails

# The first line holds the SHA-256 of the rest, so an unedited sheet is known wherever it has been moved.
_FIRST_LINE = "<!doctype html><!-- paintonce contact sheet {} -->\n"


class Picture(NamedTuple):
    link: str
    thumbnail: str | None
    file: File


class Gap(NamedTuple):
    """Why a picture is missing."""

    kind: str
    detail: str = ""


class Frame(NamedTuple):
    job: Job | None
    pictures: list[Picture]
    gaps: list[Gap]


class Row(NamedTuple):
    number: int
    prompt: str
    other_text: str  # the rest of the user's row, for the filter
    frames: list[Frame]


def write_sheet(status: BatchStatus, layout: Layout, cells: list[Cell], out: Path | None) -> Path:
    """Write the page and, beside it, a folder of thumbnails. Gives the page's path."""
    name = re.sub(r"[^\w.-]+", "-", status.name)[:50].strip(".-") or "batch"
    page = out or Path(status.folder, f"{name}.sheet.html")
    try:
        if not out:
            page.parent.mkdir(parents=True, exist_ok=True)
        # A browser follows ".." by the letter, so links must start from the real folder.
        page = Path(os.path.realpath(page.parent), page.name)
        require_replaceable(page, "a sheet", _is_unedited)
        folder = page.with_name(f"{page.name}.thumbnails")
        if folder.is_symlink():
            raise BadInput(f"{folder} is a link, which is never followed.", "Choose another name with --out.")
        thumbnails = refresh_thumbnails(folder, (file.path for cell in cells for file in cell.job.files))
        frames = {cell.position: _frame(cell.job, thumbnails, page.parent) for cell in cells}
        rest = _render(status, layout, frames).encode(errors="replace")
        write_whole(page, _FIRST_LINE.format(hashlib.sha256(rest).hexdigest()).encode() + rest)
    except (OSError, ValueError) as error:
        raise BadInput(
            f"The sheet cannot be saved as {page}: {getattr(error, 'strerror', error)}.",
            "Choose another place with --out.",
        ) from None
    return page


def _is_unedited(page: Path) -> bool:
    with page.open("rb") as file:
        first_line = file.readline(200)
        return first_line == _FIRST_LINE.format(hashlib.file_digest(file, "sha256").hexdigest()).encode()


def _render(status: BatchStatus, layout: Layout, frames: Mapping[int, Frame]) -> str:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return templates.get_template("sheet.html").render(
        status=status,
        columns=[re.split(" (?=seed |repeat )|$", variant)[:2] for variant in layout.variants],
        rows=_rows(layout, frames),
        pictures=sum(len(frame.pictures) for frame in frames.values()),
        models=models,
        kinds=sorted({gap.kind for frame in frames.values() for gap in frame.gaps}),
        describe_cost=describe_cost,
    )


def _rows(layout: Layout, frames: Mapping[int, Frame]) -> list[Row]:
    width, removed = len(layout.variants), Frame(None, [], [Gap("Removed")])
    rows = []
    for index in sorted({position // width for position in frames}):
        across = [frames.get(index * width + column, removed) for column in range(width)]
        prompt = next(frame.job.prompt or "" for frame in across if frame.job)
        others = " ".join(text for text in layout.table.rows[index] if text not in prompt)
        rows.append(Row(index + 1, prompt, others, across))
    return rows


def _frame(job: Job, thumbnails: Mapping[str, Path | None], folder: Path) -> Frame:
    pictures, gaps = [], []
    for file in job.files:
        if file.path in thumbnails:
            small = thumbnails[file.path]
            original = os.path.realpath(file.path)
            pictures.append(Picture(_link(original, folder), _link(small, folder) if small else None, file))
        else:
            gaps.append(Gap("File deleted", "Run the batch again to get it back for free."))
    if job.flagged:
        gaps.append(Gap("Flagged", "The vendor's filter flagged it, so it was not delivered."))
    elif job.finished and job.error:
        gaps.append(Gap(job.state.capitalize(), job.error.message))
    elif job.paused:
        gaps.append(Gap("Paused", job.paused.message))
    elif not job.finished:
        gaps.append(Gap("Pending", "Being painted." if job.state is State.RUNNING else "Waiting its turn."))
    return Frame(job, pictures, gaps)


def _link(target: str | Path, folder: Path) -> str:
    return quote(os.fsencode(os.path.relpath(target, folder)))

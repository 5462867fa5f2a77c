"""An offline contact sheet: prompts down, models, seeds and repeats across."""

import hashlib
import os
import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote

import jinja2

from paintonce.ipc.batches import BatchStatus, Cell, Layout
from paintonce.ipc.errors import BadInput
from paintonce.ipc.jobs import File, Job
from paintonce.reports import captions, models
from paintonce.reports.captions import Gap
from paintonce.reports.costs import describe_cost
from paintonce.reports.saving import require_replaceable, saving, write_whole
from paintonce.reports.sheet_thumbnails import refresh_thumbnails, remove_stale_thumbnails

_HERE = Path(__file__).parent
# The first line holds the SHA-256 of the rest, so an unedited sheet is known wherever it has been moved.
_FIRST_LINE = "<!doctype html><!-- paintonce contact sheet {} -->\n"


class Picture(NamedTuple):
    link: str
    thumbnail: str | None
    name: str
    file: File


class Frame(NamedTuple):
    job: Job | None
    pictures: list[Picture]
    gaps: list[Gap]


class Row(NamedTuple):
    number: int
    prompt: str
    labels: list[tuple[str, str]]
    frames: list[Frame]


def write_sheet(status: BatchStatus, layout: Layout, cells: list[Cell], out: Path | None) -> Path:
    """Write the page and, beside it, a folder of thumbnails. Gives the page's path."""
    name = re.sub(r"[^\w.-]+", "-", status.name)[:50].strip(".-") or "batch"
    page = out or Path(status.folder, f"{name}.sheet.html")
    with saving("sheet", page):
        if not out:
            page.parent.mkdir(parents=True, exist_ok=True)
        # A browser follows ".." by the letter, so links must start from the real folder.
        page = Path(os.path.realpath(page.parent), page.name)
        require_replaceable(page, "a sheet", _is_unedited)
        folder = page.with_name(f"{page.name}.thumbnails")
        if folder.is_symlink():
            raise BadInput(f"{folder} is a link, which is never followed.", "Choose another name with --out.")
        files = [file.path for cell in cells for file in cell.job.files]
        _require_no_worse(page, files)
        thumbnails = refresh_thumbnails(folder, files)
        frames = {cell.position: _frame(cell.job, thumbnails, page.parent) for cell in cells}
        rest = _render(status, layout, frames).encode(errors="replace")
        write_whole(page, _FIRST_LINE.format(hashlib.sha256(rest).hexdigest()).encode() + rest)
        remove_stale_thumbnails(folder, thumbnails.values())  # only now, as the old page needed them
    return page


def _is_unedited(page: Path) -> bool:
    with page.open("rb") as file:
        first_line = file.readline(200)
        return first_line == _FIRST_LINE.format(hashlib.file_digest(file, "sha256").hexdigest()).encode()


def _require_no_worse(page: Path, files: list[str]) -> None:
    """After the pictures have been moved, the page that is there still shows them, and a new one would not."""
    missing = [path for path in files if not os.path.isfile(path)]
    if not (missing and page.exists()):
        return
    links = re.findall(r'<a href="([^"]+)"', page.read_text("utf-8"))
    linked = {os.path.realpath(page.parent / unquote(link, errors="surrogateescape")) for link in links}
    elsewhere = {
        os.path.basename(path) for path in linked - {*map(os.path.realpath, files)} if os.path.isfile(path)
    }
    if (linked and len(missing) == len(files)) or any(
        os.path.basename(path) in elsewhere for path in missing
    ):
        raise BadInput(
            f"{page} was left as it is, because it shows pictures that a new sheet could not: {len(missing):,} of "
            f"{len(files):,} are no longer where they were delivered, such as {missing[0]}.",
            "Run the batch again to get them back for free, or choose another name with --out.",
        )


def _render(status: BatchStatus, layout: Layout, frames: Mapping[int, Frame]) -> str:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    rows = _rows(layout, frames)
    files = (picture.file for frame in frames.values() for picture in frame.pictures)
    return templates.get_template(
        "sheet.html"
    ).render(
        style="\n".join((_HERE / name).read_text("utf-8") for name in ("theme.css", "sheet.css")),
        script=(_HERE / "sheet.js").read_text("utf-8"),
        status=status,
        written=time.strftime("%Y-%m-%d %H:%M"),
        columns=[captions.split_variant(variant) for variant in layout.variants],
        rows=rows,
        shape=next(
            (f"{file.width} / {file.height}" for file in files if file.width), "1"
        ),  # of an empty place
        pictures=sum(len(frame.pictures) for frame in frames.values()),
        model_header=("model", "shown", *models.HEADER[2:]),
        models=_models(status, frames.values()),
        kinds=sorted({gap.kind for row in rows for frame in row.frames for gap in frame.gaps}),
        describe_cost=describe_cost,
    )


def _models(status: BatchStatus, frames: Iterable[Frame]) -> Iterator[tuple[str, ...]]:
    """The daemon's count has earlier takes and deleted files in it. Its costs do too, and should."""
    places = Counter((frame.job.model, bool(frame.pictures)) for frame in frames if frame.job)
    for totals in status.models:
        shown, empty = places[totals.model, True], places[totals.model, False]
        yield totals.model, f"{shown:,} of {shown + empty:,}", *models.row(totals)[2:]


def _rows(layout: Layout, frames: Mapping[int, Frame]) -> list[Row]:
    width, removed = len(layout.variants), Frame(None, [], [captions.REMOVED])
    columns = captions.identifying_columns(layout.table)
    rows = []
    for index in sorted({position // width for position in frames}):
        across = [frames.get(index * width + column, removed) for column in range(width)]
        prompt = next(frame.job.prompt or "" for frame in across if frame.job)
        rows.append(Row(index + 1, prompt, captions.labels(layout.table, columns, index), across))
    return rows


def _frame(job: Job, thumbnails: Mapping[str, Path | None], folder: Path) -> Frame:
    pictures = []
    for file in job.files:
        if file.path in thumbnails:
            small, original = thumbnails[file.path], _link(os.path.realpath(file.path), folder)
            name = os.path.basename(file.path) if file.delivered else "Only in the store"
            pictures.append(Picture(original, _link(small, folder) if small else None, name, file))
    return Frame(job, pictures, list(captions.gaps(job, thumbnails)))


def _link(target: str | Path, folder: Path) -> str:
    return quote(os.fsencode(os.path.relpath(target, folder)))

"""A picture as the page shows it. `page/types.js` has the same shapes."""

import os
from collections.abc import Iterable
from typing import Self

from msgspec import Struct

from paintonce import File, Job
from paintonce.ipc.batches import Layout
from paintonce.ipc.gallery import Place
from paintonce.reports import captions
from paintonce.reports.costs import describe_cost, rounded
from paintonce.review.pictures import Pictures


class Rows(Struct):
    """What is known of a batch's rows. It lasts until a run changes them."""

    version: str
    layout: Layout
    columns: list[int]  # those that identify a row

    @classmethod
    def of(cls, version: str, layout: Layout) -> Self:
        return cls(version, layout, captions.identifying_columns(layout.table))


class Take(Struct):
    job: str
    number: int
    verdict: str | None
    finished: bool
    can_judge: bool
    images: list[str]  # these three are ids, for `Pictures`
    flagged: list[str]
    inputs: list[str]
    gap: dict[str, str] | None
    prompt: str
    facts: list[tuple[str, str]]
    notes: list[str]


class Tile(Struct):
    position: int
    layout: str  # the version of the rows, in which the position counts
    name: str
    labels: list[tuple[str, str]]
    variant: list[str]  # what sets it apart from the rest of its row: its model, and its seed or repeat
    shape: float | None  # width over height, if that is known
    chosen: int  # an index into `takes`
    takes: list[Take]


class Judgeable(Struct):
    """As much of a tile's chosen take as a verdict on many pictures needs."""

    layout: str
    job: str
    verdict: str | None


def judgeable(places: Iterable[Place]) -> list[Judgeable]:
    return [Judgeable(each.layout, each.job.id, each.job.verdict) for each in places if _can_judge(each.job)]


def tile(place: Place, rows: Rows | None, pictures: Pictures) -> Tile:
    job, jobs = place.job, place.takes or [place.job]
    delivered = [file.path for file in job.files if file.delivered]
    name = os.path.basename(delivered[0] if len(delivered) == 1 else place.destination)
    labels, variant, facts = [("Client", job.client)] * (job.client not in ("cli", "review")), [], []
    if rows:
        row, column = divmod(place.position, len(rows.layout.variants))
        labels = captions.labels(rows.layout.table, rows.columns, row)
        variant = _variant(rows.layout.variants, column, job)
        facts = [("Row", str(row + 1))]
    takes = [_take(each, facts, pictures) for each in jobs]
    chosen = [each.id for each in jobs].index(job.id)
    return Tile(
        place.position, place.layout, name or f"Job {job.id}", labels, variant, _shape(job), chosen, takes
    )


def _variant(variants: list[str], column: int, job: Job) -> list[str]:
    models = {captions.split_variant(variant)[0] for variant in variants}
    model, which = captions.split_variant(variants[column])
    varies = len(models) > 1 or "{" in model
    return [part for part in (job.model if varies else "", which) if part]


def _shape(job: Job) -> float | None:
    for file in job.files:
        if file.width and file.height:
            return file.width / file.height
    asked = str(job.request.get("size") or job.request.get("aspect"))
    try:
        width, height = map(float, asked.replace("x", ":").split(":"))
        return width / height
    except (ValueError, ZeroDivisionError):
        return None


def _take(job: Job, facts: list[tuple[str, str]], pictures: Pictures) -> Take:
    images = _images(job.files, pictures)
    gap = next(captions.gaps(job, images), None)
    if gap == captions.DELETED:
        gap = gap._replace(detail="Keep it to get the file back for free.")
    inputs = (pictures.id_of(path) for path in job.request.get("images", ()))
    hold = job.paused or job.error
    return Take(
        job=job.id,
        number=job.take,
        verdict=job.verdict,
        finished=job.finished,
        can_judge=_can_judge(job),
        images=list(images.values()),
        flagged=list(_images(job.flagged, pictures).values()),
        inputs=[id for id in inputs if id],
        gap=gap._asdict() if gap else None,
        prompt=job.prompt or "",
        facts=[*facts, *((name, value) for name, value in _facts(job) if value)],
        notes=[*job.notes, *([hold.next_step] if hold and hold.next_step else [])],
    )


def _can_judge(job: Job) -> bool:
    return bool(job.files)


def _images(files: list[File], pictures: Pictures) -> dict[str, str]:
    """By path, the ids of those that exist."""
    return {file.path: id for file in files if (id := pictures.id_of(file.path))}


def _facts(job: Job) -> Iterable[tuple[str, str]]:
    request, files = job.request, job.files
    seeds = [file.seed for file in files] or [request.get("seed")]
    sizes = dict.fromkeys(f"{file.width} × {file.height}" for file in files if file.width)
    yield "Model", job.model or ""
    yield "Seed", ", ".join(str(seed) for seed in seeds if seed is not None)
    yield "Cost", describe_cost(job.costs, "no charge" if job.finished else "nothing yet", rounded)
    yield "Size", ", ".join(sizes) or request.get("size") or request.get("aspect") or ""
    yield "Negative", request.get("negative", "")
    yield "Options", ", ".join(f"{name}={value}" for name, value in request.get("params", {}).items())
    yield "Time", "" if job.seconds is None else f"{job.seconds:,.1f} s"
    yield "File", "\n".join(file.path for file in files if file.delivered)
    yield "Job", job.id

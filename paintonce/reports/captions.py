"""What the contact sheet and the review page say under a picture, or in its place."""

import re
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

from paintonce.ipc.jobs import Job, State
from paintonce.ipc.tables import PROMPT_COLUMN, Table, column_key

_SAMPLED_ROWS = 500
_LONGEST_LABEL = 80
_LIKELY_NAME = re.compile(r"(?:\b|_)(?:sku|id|code|handle|slug|name|title|ean|upc|isbn|asin)(?:\b|_)")


class Gap(NamedTuple):
    """Why a picture is missing."""

    kind: str
    detail: str = ""


REMOVED = Gap("Removed", "Its job was removed.")
DELETED = Gap("File deleted", "Run the batch again to get it back for free.")


def gaps(job: Job, present: Container[str]) -> Iterator[Gap]:
    """`present` has the paths of the job's files that exist."""
    if any(file.path not in present for file in job.files):
        yield DELETED
    if job.flagged:
        yield Gap("Flagged", "The vendor's filter flagged it, so it was not delivered.")
    elif job.finished and job.error:
        yield Gap(job.state.capitalize(), job.error.message)
    elif job.paused:
        yield Gap("Paused", job.paused.message)
    elif not job.finished:
        said = (job.progress and job.progress.detail) or (job.error and job.error.message)
        if job.state is State.RUNNING:
            yield Gap("Painting", said or "")
        else:
            yield Gap("Waiting", said or "It has not been sent yet.")


def identifying_columns(table: Table) -> list[int]:
    """Up to three short columns by which a person tells the rows apart, such as a SKU and a title."""
    rows = table.rows[:: max(len(table.rows) // _SAMPLED_ROWS, 1)]
    ranked = []
    for index, name in enumerate(map(column_key, table.columns)):
        values = [row[index] for row in rows if row[index].strip()]
        if name != PROMPT_COLUMN and _reads_as_label(values) and len(set(values)) >= min(len(rows), 2):
            # In quarters, so that between near equals the earlier column wins.
            variety = round(4 * len(set(values)) / len(rows))
            ranked.append((-variety - 2 * bool(_LIKELY_NAME.search(name)), index))
    chosen: list[int] = []
    for _, index in sorted(ranked):
        # A name that has a number beside it is easier to recognise. A third column must earn its room.
        if len(chosen) < 2 or (
            len(chosen) < 3 and _distinct(rows, [*chosen, index]) > _distinct(rows, chosen)
        ):
            chosen.append(index)
    return chosen


def labels(table: Table, columns: Sequence[int], row: int) -> list[tuple[str, str]]:
    """The row's name and value in each of the columns that it fills."""
    return [
        (table.columns[index], table.rows[row][index]) for index in columns if table.rows[row][index].strip()
    ]


def split_variant(variant: str) -> tuple[str, str]:
    """The model, and which seed or repeat it is, if the batch has several."""
    model, which = re.split(" (?=seed |repeat )|$", variant)[:2]
    return model, which


def _reads_as_label(values: Sequence[str]) -> bool:
    odd = sum(len(value) > _LONGEST_LABEL or "://" in value or "</" in value for value in values)
    return bool(values) and odd < len(values) / 2


def _distinct(rows: Sequence[Sequence[str]], columns: Sequence[int]) -> int:
    return len({tuple(row[index] for index in columns) for row in rows})

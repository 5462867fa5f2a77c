"""The user's own rows, each with what became of it."""

import csv
import hashlib
import io
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from paintonce.ipc.batches import Cell, Layout
from paintonce.ipc.errors import BadInput
from paintonce.ipc.jobs import File, Job
from paintonce.ipc.tables import column_key
from paintonce.reports.saving import require_replaceable, write_whole

_RESULTS = (
    "file",
    "state",
    "billed",
    "cost",
    "currency",
    "estimated",
    "model",
    "seed",
    "error",
    "job",
    "notes",
)
# What a spreadsheet would run. A plain signed number is only a number.
_FORMULA = re.compile(r"(?![+-]?[\d.,]+$)\s*[=+\-@＝＋－＠]|[\t\r]")


def as_records(layout: Layout, cells: Sequence[Cell]) -> list[dict[str, object]]:
    """One record per image, or one for a cell that has none. A painting's cost stands on its first."""
    table = layout.table
    taken = {column_key(name) for name in table.columns}
    names = list(_RESULTS)
    while taken.intersection(names):
        names = [f"paintonce_{name}" if name in taken else name for name in names]
    header = [*table.columns, *names]
    records = []
    for cell in cells:
        job, row = cell.job, table.rows[cell.position // len(layout.variants)]
        problem = job.error if job.finished else job.paused
        cost = _cost(job)
        files: Sequence[File | None] = [*job.files] or [None]
        for file in files:
            seed = file.seed if file and file.seed is not None else job.request.get("seed")
            results = (
                file and file.path,
                job.state,
                job.billed,
                *cost,
                job.model,
                seed,
                problem and f"{problem.code}: {problem.message}",
                job.id,
                " ".join(job.notes) or None,
            )
            records.append(dict(zip(header, [*row, *results], strict=True)))
            cost = None, None, None
    return records


def as_csv(records: Sequence[dict[str, object]]) -> str:
    text = io.StringIO()
    rows: list[list[Any]] = (
        [list(records[0]), *(list(record.values()) for record in records)] if records else []
    )
    csv.writer(text).writerows([_inert(value) for value in row] for row in rows)
    return text.getvalue()


def save(out: Path, data: bytes, hashes: Path) -> None:
    """A CSV has no room for its own hash, so the folder `hashes` holds a small file for each export."""
    try:
        path = Path(os.path.realpath(out.parent), out.name)
        record, new = hashes / hashlib.sha256(os.fsencode(path)).hexdigest(), hashlib.sha256(data).hexdigest()
        # Replacing a file with the same bytes loses nothing, whoever wrote it.
        ours = [new, *(record.read_text("ascii").split() if record.exists() else [])]
        require_replaceable(path, "an export", lambda file: _sha256(file) in ours)
        hashes.mkdir(exist_ok=True)
        # Until the new file is in place, an interruption must leave the old one known.
        write_whole(record, " ".join(ours).encode())
        write_whole(path, data)
        write_whole(record, new.encode())
    except (OSError, ValueError) as error:
        raise BadInput(
            f"The export cannot be saved as {out}: {getattr(error, 'strerror', error)}.",
            "Choose another place with --out.",
        ) from None


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _cost(job: Job) -> tuple[str | None, str | None, bool | None]:
    amounts = [cost.money for cost in job.costs if cost.money]
    if not job.costs:
        return "0", None, False
    if len(amounts) < len(job.costs) or len({amount.currency for amount in amounts}) > 1:
        return "unknown", None, None
    return (
        f"{sum(amount.amount for amount in amounts):f}",
        amounts[0].currency,
        any(cost.estimated for cost in job.costs),
    )


def _inert(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value

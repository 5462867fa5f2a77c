"""The user's own rows, each with what became of it."""

import csv
import hashlib
import io
import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw

from paintonce.ipc import batches
from paintonce.ipc.batches import BatchRef, Cell, Layout
from paintonce.ipc.errors import BadInput
from paintonce.ipc.jobs import File, Job
from paintonce.ipc.operations.batches import BatchOperations
from paintonce.ipc.session import Steps, ask
from paintonce.ipc.tables import Kind, Table, column_key, find_column
from paintonce.reports import fill
from paintonce.reports.saving import require_replaceable, saving, write_whole

_RESULTS = (
    *("file", "state", "billed", "cost", "currency", "estimated", "model", "seed", "error", "job", "notes"),
    *("take", "verdict", "seconds"),
)
# What a spreadsheet would run. A plain signed number is only a number.
_FORMULA = re.compile(r"(?![+-]?[\d.,]+%?$)\s*[=+\-@＝＋－＠]|[\t\r]")
_ABSENT = object()  # stands for a key that a row of JSON did not have


@dataclass
class Export:
    columns: list[str]
    rows: list[list[object]]  # a value from JSON that is not text is `Raw`, as it was written
    notes: list[str] = field(default_factory=list)
    own_headings: list[str] | None = None  # set if this is the user's own sheet, on its way back to a shop

    @property
    def records(self) -> list[dict[str, Any]]:
        return [
            {
                name: json.loads(bytes(value)) if isinstance(value, Raw) else value
                for name, value in record.items()
            }
            for record in self.raw_records()
        ]

    def raw_records(self) -> Iterator[dict[str, object]]:
        for row in self.rows:
            yield {name: value for name, value in zip(self.columns, row, strict=True) if value is not _ABSENT}

    def text(self, format: str) -> str:
        if format == "jsonl":
            return msgspec.json.Encoder().encode_lines(self.raw_records()).decode()
        if format == "json":
            return msgspec.json.format(msgspec.json.encode(list(self.raw_records()))).decode() + "\n"
        # A shop would import the guard's apostrophe as part of the value.
        guard = self.own_headings is None
        text = io.StringIO()
        rows: list[Sequence[object]] = [self.own_headings or self.columns, *self.rows]
        csv.writer(text).writerows([value and _for_csv(value, guard) for value in row] for row in rows)
        return text.getvalue()

    def save(self, out: Path, format: str | None, hashes: Path) -> None:
        for_a_shop = self.own_headings is not None
        by_ending = {".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "json" if for_a_shop else "jsonl"}
        format = format or by_ending.get(out.suffix.lower(), "csv")
        # Excel reads UTF-8 only after a byte order mark, which an importer may take for part of a heading.
        replace_own(
            out,
            self.text(format).encode("utf-8-sig" if format == "csv" and not for_a_shop else "utf-8"),
            hashes,
        )


def check_output(out: Path | None, format: str | None) -> None:
    if format not in (None, "csv", "json", "jsonl"):
        raise BadInput(f"There is no format {format!r}.", "--format takes csv, json, jsonl.")
    if out and out.suffix.lower() in (".xlsx", ".xls", ".ods", ".tsv"):
        raise BadInput(
            f"export writes CSV or JSON, not {out.suffix}.",
            f"Name it {out.with_suffix('.csv')}; spreadsheets open that.",
        )


def gather(name: str, takes: str, column: str | None, url_prefix: str | None) -> Steps[Export]:
    if takes not in ("chosen", "all", "kept"):
        raise BadInput(f"--takes is chosen, all or kept, not {takes!r}.")
    if (column is None) != (url_prefix is None):
        example = "--fill 'Variant Image' --url-prefix https://cdn.example.com/shots/"
        raise BadInput("--fill and --url-prefix go together.", f"For example: {example}")
    if column is not None and takes == "all":
        raise BadInput("--fill has room for one take a row.", "Leave out --takes all.")
    prefix = "" if url_prefix is None else fill.checked_prefix(url_prefix)
    recipe = None
    if column is not None:
        with suppress(BadInput):  # 0.1.0 made the batch
            recipe = yield from ask(batches.BATCH_RECIPE, BatchRef(name))
    with_fixes = recipe is not None and not recipe.names_files_by_row()
    layout, cells = yield from BatchOperations.batch_results(None, name, with_fixes=with_fixes)
    status = yield from BatchOperations.batch_status(None, name, brief=True)
    if column is None:
        export = _with_results(layout, cells, takes)
    else:
        folder = fill.picture_folder(recipe, status.folder)
        table, index = layout.table, find_column(layout.table, column, "--fill")
        addresses, notes = fill.addresses(layout, cells, folder, prefix, only_kept=takes == "kept")
        rows = [_own_values(table, row) for row in range(len(table.rows))]
        for row, address in addresses.items():
            rows[row][index] = address
        export = Export(table.columns, rows, notes, own_headings=table.headings or table.columns)
    if outdated := sorted({cell.position // len(layout.variants) for cell in cells if cell.is_outdated}):
        export.notes.append(
            f"Rows that have changed since they were painted: {len(outdated):,}, such as line "
            f"{layout.table.lines[outdated[0]]}. {batches.how_to_update(name)}"
        )
    export.notes += map(str, status.shortfalls)
    return export


def _with_results(layout: Layout, cells: Sequence[Cell], takes: str) -> Export:
    table = layout.table
    taken = {column_key(name) for name in table.columns}
    names = list(_RESULTS)
    while taken.intersection(names):
        names = [f"paintonce_{name}" if name in taken else name for name in names]
    rows = []
    for cell in cells:
        own = _own_values(table, cell.position // len(layout.variants))
        for job in [cell.job] if takes == "chosen" else cell.takes or [cell.job]:
            if takes != "kept" or job.verdict == "kept":
                rows += [[*own, *results] for results in _results(job)]
    notes = (
        []
        if rows or takes != "kept"
        else ["No picture is marked as kept. Mark some with `paintonce keep FILE`."]
    )
    return Export([*table.columns, *names], rows, notes)


def _own_values(table: Table, row: int) -> list[object]:
    if row >= len(table.kinds):
        return [*table.rows[row]]
    return [
        Raw(cell)
        if kind == Kind.JSON
        else None
        if kind == Kind.NULL
        else _ABSENT
        if kind == Kind.ABSENT
        else cell
        for cell, kind in zip(table.rows[row], table.kinds[row], strict=True)
    ]


def _results(job: Job) -> Iterator[tuple[object, ...]]:
    """`_RESULTS` for each image, or once for a take that has none. Its cost stands on the first."""
    problem = job.error if job.finished else job.paused
    cost = _cost(job)
    files: Sequence[File | None] = [*job.files] or [None]
    for file in files:
        yield (
            file and file.path,
            job.state,
            job.billed,
            *cost,
            job.model,
            file.seed if file and file.seed is not None else job.request.get("seed"),
            problem and f"{problem.code}: {problem.message}",
            job.id,
            " ".join(job.notes) or None,
            job.take,
            job.verdict,
            job.seconds and round(job.seconds, 3),
        )
        cost = None, None, None


def replace_own(out: Path, data: bytes, hashes: Path) -> None:
    """A CSV has no room for its own hash, so the folder `hashes` holds a small file for each export."""
    with saving("export", out):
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


def _for_csv(value: object, guard: bool) -> object:
    if isinstance(value, Raw):
        return str(value, "utf-8")
    if guard and isinstance(value, str) and _FORMULA.match(value):
        return f"'{value}"
    return None if value is _ABSENT else value

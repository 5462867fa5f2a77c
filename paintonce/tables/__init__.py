"""Reads prompt files as people save them. A misread prompt costs money, so doubt is noted or refused."""

import os
from collections.abc import Collection, Mapping, Sequence
from os import PathLike
from pathlib import Path

import msgspec

from paintonce.ipc.errors import BadInput
from paintonce.ipc.tables import MAX_BYTES, PROMPT_COLUMN, Table, column_key
from paintonce.tables import delimited, folder, grid, jsonl, text, workbook
from paintonce.tables.refusals import too_large

__all__ = ["FORMATS", "as_table", "read_table"]

FORMATS = ("csv", "tsv", "xlsx", "json", "jsonl", "lines")

# Other endings say too little: Excel saves its tab-separated "Unicode text" as .txt.
_BY_ENDING = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".xlsx": "xlsx",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "json",
}


def read_table(
    source: Path | bytes,
    *,
    encoding: str | None = None,
    format: str | None = None,
    columns: Collection[str] = (),
    worksheet: str | None = None,
) -> Table:
    """Read a file, a folder or the bytes of standard input into a table of at least one row. Raises `BadInput`.

    `columns` are the names that the caller will use; they show which row is the header. If no row holds
    them, the result is the most plausible table, and its notes say so.
    """
    if format is not None and format not in FORMATS:
        raise BadInput(f"There is no format {format!r}.", f"--format takes {', '.join(FORMATS)}.")
    if isinstance(source, Path) and os.path.isdir(source):
        if format or worksheet:
            raise BadInput(
                f"{source} is a folder, in which each file is one prompt.",
                "Leave out --format and --worksheet.",
            )
        return folder.read(source, encoding)
    data = source if isinstance(source, bytes) else text.load(source)
    if len(data) > MAX_BYTES:
        raise too_large(MAX_BYTES, "bytes")
    if not data:
        raise BadInput("The file is empty.")
    if format is None and data.startswith(workbook.SIGNATURES):
        format = "xlsx"
    elif format is None and isinstance(source, Path):
        format = _BY_ENDING.get(source.suffix.lower())
    wanted = {column_key(name) for name in columns} or {PROMPT_COLUMN}

    if format == "xlsx":
        return workbook.read(data, wanted, worksheet)
    if worksheet is not None:
        raise BadInput("The file is not a workbook, so it has no worksheets.", "Leave out --worksheet.")
    content, notes = text.decode(data, encoding)
    table = _read_text(content, format, wanted)
    if not table.rows:
        raise BadInput("The file is empty.")
    table.notes[:0] = notes
    return table


def as_table(
    rows: str | PathLike[str] | Table | Sequence[Mapping[str, object]], columns: Collection[str]
) -> Table:
    """What an app may pass as a batch: a file, a table that it has read, or its own rows."""
    if isinstance(rows, Table):
        return rows
    if isinstance(rows, str | PathLike):
        return read_table(Path(rows), columns=columns)
    return read_table(
        msgspec.json.Encoder(enc_hook=str).encode_lines(rows),
        encoding="utf-8",
        format="jsonl",
        columns=columns,
    )


def _read_text(content: str, format: str | None, wanted: set[str]) -> Table:
    if format in ("json", "jsonl") or (format is None and jsonl.fits(content, wanted)):
        return jsonl.read(content, wanted)
    text.refuse_long_lines(content)
    if format != "lines":
        layout = delimited.find_layout(content, format, wanted)
        if format or PROMPT_COLUMN not in wanted or delimited.is_table(content, layout):
            return delimited.read(content, layout, wanted)
    rows = grid.collect((number, [line]) for number, line in text.filled_lines(content))
    return Table([PROMPT_COLUMN], [cells for _, cells in rows], [number for number, _ in rows])

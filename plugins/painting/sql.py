"""Short forms for reading rows. Each reads to the end, so that no statement is left open in a transaction."""

from collections.abc import Sequence
from typing import Any

from paintonce.plugins import Reader

AMONG = "IN (SELECT value FROM json_each(?))"  # its parameter comes from `as_json`


def first(db: Reader, sql: str, bindings: Sequence[object] = ()) -> tuple[Any, ...] | None:
    rows = list(db.execute(sql, bindings))
    return rows[0] if rows else None


def column(db: Reader, sql: str, bindings: Sequence[object] = ()) -> list[Any]:
    return [value for (value,) in db.execute(sql, bindings)]

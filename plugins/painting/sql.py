"""Short forms for SQL. Each reads to the end, so that no statement is left open in a transaction."""

from collections.abc import Mapping, Sequence
from typing import Any

from paintonce.plugins import Reader, Transaction

AMONG = "IN (SELECT value FROM json_each(?))"  # its parameter comes from `as_json`


def first(db: Reader, sql: str, bindings: Sequence[object] = ()) -> tuple[Any, ...] | None:
    rows = list(db.execute(sql, bindings))
    return rows[0] if rows else None


def column(db: Reader, sql: str, bindings: Sequence[object] = ()) -> list[Any]:
    return [value for (value,) in db.execute(sql, bindings)]


def insert(tx: Transaction, table: str, **values: object) -> int:
    """Gives the new row's id."""
    sql = f"INSERT INTO {table} ({', '.join(values)}) VALUES (?{', ?' * (len(values) - 1)})"
    return int(column(tx, f"{sql}; SELECT last_insert_rowid()", [*values.values()])[0])


def update(tx: Transaction, table: str, where: Mapping[str, object], **values: object) -> bool:
    """Whether any row had the values in `where`."""
    sql = f"UPDATE {table} SET {' = ?, '.join(values)} = ? WHERE {' = ? AND '.join(where)} = ?"
    return bool(column(tx, f"{sql}; SELECT changes()", [*values.values(), *where.values()])[0])

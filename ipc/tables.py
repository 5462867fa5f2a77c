"""A user's prompt file as plain text cells, and the limits on its size."""

import unicodedata
from enum import StrEnum
from typing import Final

from msgspec import Struct

from paintonce.ipc.errors import BadInput, suggest

MAX_ROWS: Final = 200_000
MAX_CELLS: Final = 2_000_000
MAX_BYTES: Final = 40_000_000  # for the file, and for the text of its cells in UTF-8

PROMPT_COLUMN: Final = "prompt"


class Kind(StrEnum):
    TEXT = "t"
    JSON = "j"  # a number, boolean, list or object, whose cell holds it as JSON
    NULL = "n"
    ABSENT = "-"


class Table(Struct):
    columns: list[str]  # no two have the same `column_key`
    rows: list[list[str]]  # each as wide as `columns`
    lines: list[int]  # where each row starts in the file or worksheet, counted from 1
    notes: list[str] = []  # guesses and omissions, which the plan shows before it asks
    hidden: list[int] = []  # the indexes of rows that a workbook hides, which are not painted
    # By index, the rows that 0.1.0 read differently, as it read them. What it bought for them stays bought.
    as_read_by_0_1: dict[int, list[str]] = {}
    headings: list[str] = []  # the file's own names for the columns, if some are blank or repeated
    # From JSON, one `Kind` a cell for each row, so that an export can give the values back as they were.
    kinds: list[str] = []


def column_key(name: str) -> str:
    """Two names mean the same column if their keys are equal: case and extra spaces do not count."""
    return unicodedata.normalize("NFC", " ".join(name.split()).casefold())


def find_column(table: Table, name: str, option: str) -> int:
    """The index of the column that a command's option names."""
    keys = [column_key(column) for column in table.columns]
    if column_key(name) not in keys:
        said = f"The file has no column called {name!r}, which {option} names."
        raise BadInput(said, suggest(name, table.columns, "Its columns"), code="NO_COLUMN")
    return keys.index(column_key(name))

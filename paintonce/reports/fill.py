"""Puts the address of each row's picture in one of the user's own columns."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from urllib.parse import quote

from paintonce.ipc.batches import Cell, Layout, Recipe, split_template
from paintonce.ipc.errors import BadInput

_PREFIX = re.compile(r"([a-z][a-z0-9+.-]*://[^/\s]|/)[^#]*", re.IGNORECASE)


def checked_prefix(prefix: str) -> str:
    """The prefix, ready for a file's name to follow."""
    if not (_PREFIX.fullmatch(prefix := prefix.strip()) and prefix.isprintable()):
        raise BadInput(
            f"--url-prefix {prefix[:80]!r} is not the start of an address.",
            "Say where the pictures will be, as in https://cdn.example.com/shots/.",
        )
    prefix = quote(prefix, safe="%/:?&=@[]!$'()*+,;")
    return prefix if prefix.endswith(("/", "=")) else f"{prefix}/"


def picture_folder(recipe: Recipe | None, common_folder: str) -> str:
    """The folder that the prefix stands for. With 'shots/{type}/', it is shots even if all rows have one type."""
    if recipe and len(parts := split_template(recipe.out or "")) > 1:
        return os.path.normpath(os.path.join(recipe.folder, os.path.dirname(parts[0])))
    return common_folder


def addresses(
    layout: Layout, cells: Sequence[Cell], folder: str, prefix: str, only_kept: bool
) -> tuple[dict[int, str], list[str]]:
    """The address for each row that has a picture to hand over, and notes for the user."""
    found: dict[int, list[tuple[Cell, str]]] = defaultdict(list)
    inside = os.path.join(folder, "")
    for cell in cells:
        if cell.job.verdict == "kept" or not (only_kept or cell.job.verdict == "rejected"):
            for file in cell.job.files:
                if file.delivered and file.path.startswith(inside) and os.path.exists(file.path):
                    found[cell.position // len(layout.variants)].append((cell, file.path[len(inside) :]))
    filled, undecided, fixed = {}, [], []
    for row, files in found.items():
        (cell, name), *others = [each for each in files if each[0].job.verdict == "kept"] or files
        filled[row] = prefix + quote(os.fsencode(name))
        if others:
            undecided.append(layout.table.lines[row])
        if cell.is_fix:
            fixed.append(layout.table.lines[row])
    rows = len(layout.table.rows)
    notes = [f"Filled {len(filled):,} of {rows:,} rows. Upload what is in {folder} to {prefix}"]
    if len(filled) < rows:
        why = "no kept picture" if only_kept else "no picture, or a rejected one,"
        notes.append(f"Rows with {why} are left as they were: {rows - len(filled):,}.")
    if fixed:
        notes.append(
            f"Rows that got a newer picture, which another batch or a `paint` put in their file: {len(fixed):,}, "
            f"such as line {min(fixed)}."
        )
    if undecided:
        notes.append(
            f"Rows with several pictures got the first: {len(undecided):,}, such as line {min(undecided)}. "
            "Choose with `paintonce keep FILE`."
        )
    return filled, notes

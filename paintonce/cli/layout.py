"""Fits prose and tables to a terminal's width. Nothing here does I/O."""

import re
import unicodedata
from collections.abc import Iterator, Sequence

# A `command` stays on one line, so that it can be copied.
_WORD = r"( *)((?:`[^`]*`|[^ ])+)"
_NARROWEST_EXCERPT = 24
_NARROWEST_WRAPPED = 16


def wrap(line: str, columns: float, indent: int | None = None) -> str:
    """Break a line between words. Later lines are indented like the first, unless `indent` says otherwise."""
    if width(line) <= columns:
        return line
    margin = " " * (len(line) - len(line.lstrip(" ")) if indent is None else indent)
    lines = [""]
    for gap, word in re.findall(_WORD, line.rstrip(" ")):
        if width(lines[-1]) > len(margin) and width(lines[-1] + gap + word) > columns:
            lines.append(margin + word)
        else:
            lines[-1] += gap + word
    return "\n".join(lines)


def table(
    header: Sequence[str], rows: Sequence[Sequence[str]], columns: float, excerpt: bool
) -> Iterator[str]:
    """Aligned columns, of which the last wraps or, as an `excerpt`, is cut. With no room for it, rows stack."""
    *first, last = zip(header, *rows, strict=True)
    padded, last_width = [_padded(column) for column in first], max(map(width, last))
    indent = sum(width(column[0]) for column in padded)
    room = int(min(columns - indent, last_width))
    if room < min(last_width, _NARROWEST_EXCERPT if excerpt else _NARROWEST_WRAPPED):
        for row in rows:
            yield _stacked(header, row, int(columns), excerpt)
        return
    for cells in zip(*padded, [cut(cell, room) for cell in last] if excerpt else last, strict=True):
        yield wrap("".join(cells).rstrip(), columns, indent)


def cut(text: str, room: int) -> str:
    if width(text) <= room:
        return text
    text = text[:room]
    while text and width(text) >= room:
        text = text[:-1]
    return text + "…"


def width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def _padded(column: Sequence[str]) -> list[str]:
    widths = [*map(width, column)]
    widest = max(widths)
    return [cell + " " * (widest + 2 - own) for cell, own in zip(column, widths, strict=True)]


def _stacked(header: Sequence[str], row: Sequence[str], columns: int, excerpt: bool) -> str:
    lines = [row[0]]
    for name, cell in zip(header[1:], row[1:], strict=True):
        if cell in ("", "0"):
            continue
        field = f"  {name}: {cell}"
        if len(lines) > 1 and width(lines[-1] + field) <= columns:
            lines[-1] += field
        else:
            lines.append(cut(field, columns) if excerpt and name == header[-1] else field)
    return "\n".join(wrap(line, columns, 4) for line in lines)

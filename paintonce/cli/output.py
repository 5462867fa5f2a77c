"""Results go to stdout, everything else to stderr. Text from users and vendors never acts on the terminal."""

import os
import re
import sys
import time
import unicodedata
from collections.abc import Iterable, Sequence
from typing import TextIO

import click
import msgspec

from paintonce import Job, PaintonceError, Problem
from paintonce.ipc.paintings import Price, Spent

_UNSAFE = "[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
_COLOURS = {
    "completed": "green",
    "failed": "red",
    "paused": "yellow",
    "running": "cyan",
    "ok": "green",
    "PROBLEM": "red",
}


def clean(text: str) -> str:
    if text.isprintable():
        return text
    return re.sub(_UNSAFE, lambda found: ascii(found[0])[1:-1], text)


def say(text: str = "") -> None:
    _write(sys.stdout, clean(text))


def document(text: str) -> None:
    """A file's content: untouched in a pipe, and made harmless on a terminal."""
    if sys.stdout.isatty():
        say(text.replace("\r\n", "\n"))
    else:
        sys.stdout.buffer.write(text.encode())


def tell(text: str) -> None:
    sys.stdout.flush()
    _write(sys.stderr, clean(text))


def tell_problem(problem: Problem, label: str = "") -> None:
    tell(f"{label}{problem.message}" + (f"\n{problem.next_step}" if problem.next_step else ""))


def wants_json() -> bool:
    return bool(click.get_current_context().meta.get("json"))


def emit(values: Iterable[object]) -> None:
    """One JSON object a line."""
    encode = msgspec.json.Encoder(enc_hook=repr).encode
    for value in values:
        # On the wire a job leaves its defaults out. Scripts are better served by every key.
        line = encode(msgspec.structs.asdict(value) if isinstance(value, Job) else value).decode()
        safe = line if line.isprintable() else re.sub(_UNSAFE, lambda found: f"\\u{ord(found[0]):04x}", line)
        sys.stdout.buffer.write(safe.encode() + b"\n")


def report_error(error: PaintonceError) -> None:
    if wants_json():
        emit([{"error": error.problem}])
    tell_problem(error.problem, "Error: ")


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns. On a terminal the last one is cut to fit; in a pipe nothing is."""
    cells = [list(header), *([clean(str(cell)).replace("\n", " ") for cell in row] for row in rows)]
    widths = [max(_width(row[column]) for row in cells) for column in range(len(header) - 1)]
    terminal = sys.stdout.isatty()
    columns = os.get_terminal_size().columns if terminal else 0
    coloured = terminal and not os.environ.get("NO_COLOR")
    room = max(columns - sum(widths) - 2 * len(widths), 12)
    for *first, last in cells:
        padded = [
            (click.style(cell, fg=_COLOURS[cell]) if coloured and cell in _COLOURS else cell)
            + " " * (width - _width(cell))
            for cell, width in zip(first, widths, strict=True)
        ]
        _write(sys.stdout, "  ".join([*padded, cut(last, room) if columns else last]).rstrip())


def cut(text: str, room: int) -> str:
    if _width(text := text[: room + 1]) <= room:
        return text
    while _width(text) >= room:
        text = text[:-1]
    return text + "…"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def when(timestamp: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(timestamp))


def size(length: int) -> str:
    return f"{length / 1e6:,.1f} MB"


def cost(job: Job) -> str:
    return " + ".join(
        f"{'~' * cost.estimated}{cost.money}{'?' * (cost.billed == 'maybe')}" if cost.money else "unknown"
        for cost in job.costs
    )


def price(price: Price) -> str:
    if not price.paid:
        return "nothing"
    expected = [
        *map(str, price.expected),
        *[f"an unknown price for {count(price.unknown, 'painting')}"] * bool(price.unknown),
    ]
    worst = "no known worst case" if price.unbounded else f"at worst {' + '.join(map(str, price.worst))}"
    return " + ".join(expected) + ("" if price.unknown == price.paid else f" ({worst})")


def spending(lines: Sequence[Spent]) -> str:
    parts = [
        f"{'about ' * line.estimated}{line.money}"
        if line.money
        else f"{count(line.charges, 'charge')} of unknown price"
        for line in lines
    ]
    return (
        " + ".join(
            part + " (perhaps)" * (line.billed == "maybe") for part, line in zip(parts, lines, strict=True)
        )
        or "nothing"
    )


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def _write(stream: TextIO, text: str) -> None:
    stream.write(text.encode(stream.encoding, "backslashreplace").decode(stream.encoding) + "\n")

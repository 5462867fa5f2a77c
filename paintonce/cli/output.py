"""Results go to stdout, everything else to stderr. Text from users and vendors never acts on the terminal."""

import math
import os
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TextIO

import click
import msgspec

from paintonce import Job, PaintonceError, Problem
from paintonce.cli import layout
from paintonce.ipc.paintings import Price, Routes
from paintonce.reports.costs import rounded

_UNSAFE = "[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
_COLOURS = {"completed": "green", "failed": "red", "paused": "yellow", "running": "cyan"}
_JOB_ID = r"\b[0-9a-f]{12}\b"
_NAMED_JOBS = 5
_erasers: list[Callable[[], object]] = []


def clean(text: str) -> str:
    if text.isprintable():
        return text
    return re.sub(_UNSAFE, lambda found: ascii(found[0])[1:-1], text)


def say(text: str, indent: int | None = None) -> None:
    print(_prose(sys.stdout, text, indent))


def verbatim(text: str) -> None:
    """A path, a name or data: never wrapped, so that it can be copied."""
    print(clean(text))


def document(text: str) -> None:
    """A file's content: untouched in a pipe, and made harmless on a terminal."""
    if sys.stdout.isatty():
        verbatim(text.replace("\r\n", "\n"))
    else:
        sys.stdout.buffer.write(text.encode())


@contextmanager
def live_line(erase: Callable[[], object]) -> Iterator[None]:
    """While a line is being redrawn on stderr, a note erases it first, and so starts on a clean line."""
    _erasers.append(erase)
    try:
        yield
    finally:
        _erasers.remove(erase)


def note(text: str) -> None:
    sys.stdout.flush()
    for erase in _erasers:
        erase()
    print(_prose(sys.stderr, text), file=sys.stderr)


def note_problems(problems: Iterable[Problem], label: str = "", write: Callable[[str], None] = note) -> None:
    """Problems that differ only in their job are said once."""
    groups: dict[str, list[Problem]] = {}
    for problem in problems:
        groups.setdefault(re.sub(_JOB_ID, "", str(problem)), []).append(problem)
    for first, *others in groups.values():
        write(f"{label}{first.message}")
        if first.next_step:
            write(steps(first.next_step))
        if ids := [found[0] for each in others if (found := re.search(_JOB_ID, each.message))]:
            more = " and others" * (len(ids) > _NAMED_JOBS)
            write(f"The same goes for {', '.join(ids[:_NAMED_JOBS])}{more}.")


def steps(advice: str, indent: str = "") -> str:
    """Each sentence that leads to a command starts a line."""
    return indent + re.sub(r"(?<=\.) (?=(?:To|If) [^.`]*: `)", f"\n{indent}", advice)


def from_here(path: str) -> str:
    with suppress(OSError):  # the working folder may have been deleted
        return path.removeprefix(os.getcwd() + os.sep)
    return path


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


def result(value: object, text: str, write: Callable[[str], None] = say) -> None:
    """The value under --json, and otherwise the text."""
    emit([value]) if wants_json() else write(text)


def report_error(error: PaintonceError, label: str = "Error: ") -> None:
    if wants_json():
        emit([{"error": error.problem}])
    note_problems([error.problem], label)


def table(header: Sequence[str], rows: Iterable[Sequence[object]], *, excerpt: bool = False) -> None:
    """Fitted to a terminal. In a pipe, each row is one whole line."""
    coloured = sys.stdout.isatty() and not os.environ.get("NO_COLOR") and "state" in header
    for text in table_lines(header, rows, excerpt=excerpt):
        print(re.sub(rf"\b({'|'.join(_COLOURS)})\b(?=  |$)", _colour, text, count=1) if coloured else text)


def table_lines(
    header: Sequence[str], rows: Iterable[Sequence[object]], *, excerpt: bool = False
) -> Iterator[str]:
    cells = [[clean(str(cell)).replace("\n", " ") for cell in row] for row in rows]
    return layout.table(header, cells, _columns(sys.stdout), excerpt)


def count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def when(timestamp: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(timestamp))


def duration(seconds: float) -> str:
    """Rounded down, so that a deadline never seems further off than it is."""
    for unit, length in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= 2 * length:
            return count(int(seconds // length), unit)
    return count(int(seconds), "second")


def size(length: int) -> str:
    return f"{length / 1e6:,.1f} MB"


def price(price: Price) -> str:
    if not price.paid:
        return "nothing"
    expected, worst = [*map(rounded, price.expected)], [*map(rounded, price.worst)]
    is_plain = price.unknown == price.paid or (not price.unbounded and worst == expected)
    if price.unknown:
        expected.append(
            "an unknown amount" + f" for {price.unknown:,} of them" * (price.unknown < price.paid)
        )
    limit = "no known worst case" if price.unbounded else f"at worst {' + '.join(worst)}"
    return " + ".join(expected) + ("" if is_plain else f" ({limit})")


def routes(both: Routes, chosen: Price) -> str:
    wait = f"within {both.wait / 3600:g} hours of being sent"
    if chosen == both.direct != both.economy:
        return f"With --economy: {price(both.economy)}, and the pictures are due {wait}."
    return f"In economy, the pictures are due {wait}. With --no-economy: {price(both.direct)}, at once."


def _colour(state: re.Match[str]) -> str:
    return click.style(state[0], fg=_COLOURS[state[0]])


def _columns(stream: TextIO) -> float:
    return (stream.isatty() and os.get_terminal_size(stream.fileno()).columns) or math.inf


def _prose(stream: TextIO, text: str, indent: int | None = None) -> str:
    columns = _columns(stream)
    return "\n".join(layout.wrap(line, columns, indent) for line in clean(text).split("\n"))

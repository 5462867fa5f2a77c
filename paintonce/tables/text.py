"""Turns a file's bytes into text whose lines end in LF."""

import re
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path

from paintonce.ipc.errors import BadInput
from paintonce.ipc.tables import MAX_BYTES
from paintonce.tables.refusals import too_large

# These bound the work on a file that is all line breaks, or all separators. Excel can save 2**20 empty rows.
_MAX_LINES = 2_000_000
MAX_LINE_LENGTH = 1_000_000

_LINE = re.compile(r".*\n|.+")
_CODE_FENCE = re.compile(r"```\w*(?P<inside>\n.*\n)```\s*", re.DOTALL)  # as pasted from a chat
_NAME_THE_ENCODING = "Name its encoding with --encoding, or save it as UTF-8."
# What spreadsheets save. Offered every encoding, chardet takes curly quotes for an old Mac's letters.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
    *(f"cp{page}" for page in (874, *range(1250, 1259))),
    *("gb18030", "big5", "cp932", "euc-jp", "cp949"),
)
_USUAL = "Windows-1252"
_CLOSE = 0.3  # a guess is in doubt if the usual code page has this share of its confidence,
_FAINT = 0.01  # or if it has hardly any


def load(path: Path) -> bytes:
    """The file's bytes or, if it is too large, enough of them to show that."""
    try:
        with path.open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}.", "Check the path.") from None


def decode(data: bytes, encoding: str | None) -> tuple[str, list[str]]:
    """The text, and notes on what may be garbled in it."""
    name = encoding or _detect(data)
    try:
        content = with_lf(data.decode(name))
    except UnicodeDecodeError as error:
        line = with_lf(data[: error.start].decode(name, "replace")).count("\n") + 1
        raise BadInput(f"Line {line} is not valid {name}.", _NAME_THE_ENCODING) from None
    except (LookupError, UnicodeError):
        raise BadInput(f"There is no encoding {name!r}.", "--encoding takes names such as gbk.") from None
    if "\0" in content:
        line = _line_at(content, content.index("\0"))
        raise BadInput(f"Line {line} is not text in {name}: it holds a NUL byte.", _NAME_THE_ENCODING)
    if content.count("\n") > _MAX_LINES:
        raise too_large(_MAX_LINES, "lines")
    # Files joined with `cat` keep a byte-order mark each; those joined with Windows' `copy` end in Ctrl-Z.
    content = content.lstrip("\ufeff").replace("\n\ufeff", "\n").removesuffix("\x1a")
    if fenced := _CODE_FENCE.fullmatch(content):
        content = fenced["inside"]

    notes = []
    is_guess = encoding is None and not name.lower().startswith(("utf-8", "utf-16", "utf-32"))
    if is_guess and (found := re.search(r"[^\0-\x7f]", content)):
        other = "gbk" if name == _USUAL else "cp1252"
        notes.append(
            f"Read as {name}, a guess. {_quote(content, found.start())} "
            f"If that is garbled, try `--encoding {other}`, or save the file as UTF-8."
        )
    if "\ufffd" in content:
        damage = _quote(content, content.index("\ufffd"))
        notes.append(f"Some characters were lost before the file was saved. {damage}")
    return content, notes


def refuse_long_lines(content: str) -> None:
    if re.search(rf"\n.{{{MAX_LINE_LENGTH + 1}}}", "\n" + content):
        raise too_large(MAX_LINE_LENGTH, "characters in a line")


def with_lf(content: str) -> str:
    return content.replace("\r\n", "\n").replace("\r", "\n")


def lines(content: str) -> Iterator[str]:
    """Unlike `str.splitlines`, this is lazy, and a form feed or U+2028 in a prompt does not end it."""
    return (match[0] for match in _LINE.finditer(content))


def filled_lines(content: str) -> Iterator[tuple[int, str]]:
    return (
        (number, line.removesuffix("\n")) for number, line in enumerate(lines(content), 1) if line.strip()
    )


def _detect(data: bytes) -> str:
    import chardet

    # Without `max_bytes`, chardet misses an accent that comes late in the file.
    best, *others = chardet.detect_all(
        data, ignore_threshold=True, max_bytes=len(data), include_encodings=_ENCODINGS
    )
    if (name := best["encoding"]) is None:
        raise BadInput(
            "The file is neither text nor a workbook.", "If it is text, name its encoding with --encoding."
        )
    usual = next((other["confidence"] for other in others if other["encoding"] == _USUAL), 0)
    if best["confidence"] < _FAINT or usual >= _CLOSE * best["confidence"]:
        _require_same_text(data, name)
    return name


def _require_same_text(data: bytes, guess: str) -> None:
    """A few accents fit many code pages, and a garbled prompt is paid for like any other."""
    guessed, usual = (with_lf(data.decode(name, "replace")) for name in (guess, _USUAL))
    if guessed != usual:
        at = next(at for at, (one, other) in enumerate(zip_longest(guessed, usual)) if one != other)
        raise BadInput(
            f"The file's encoding is in doubt. As {_USUAL}: {_quote(usual, at)} As {guess}: {_quote(guessed, at)}",
            f"Name it, as in `--encoding {_USUAL}`, or save the file as UTF-8.",
        )


def _quote(content: str, position: int) -> str:
    start = max(content.rfind("\n", 0, position) + 1, position - 30)
    excerpt = content[start : start + 70].partition("\n")[0]
    return f"Line {_line_at(content, position)} has {excerpt!r}."


def _line_at(content: str, position: int) -> int:
    return content.count("\n", 0, position) + 1

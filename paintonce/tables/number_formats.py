"""Shows a cell's value in its number format. xlfmt does the work; this keeps from it what it would get wrong."""

import re
from datetime import datetime, timedelta
from decimal import ROUND_HALF_UP, Decimal
from functools import lru_cache
from math import isclose
from typing import NamedTuple

from xlfmt import format_value

GENERAL = "General"
_REGIONAL = "[$-x-sysdate]"  # a date or time that each computer shows in its own way

# The formats that a file names by number alone (ECMA-376, part 1, 18.8.30).
BUILT_IN = {
    **dict(enumerate([GENERAL, "0", "0.00", "#,##0", "#,##0.00"])),
    **dict(enumerate(["0%", "0.00%", "0.00E+00", "# ?/?", "# ??/??"], 9)),
    **dict(enumerate(["d-mmm-yy", "d-mmm", "mmm-yy", "h:mm AM/PM", "h:mm:ss AM/PM", "h:mm", "h:mm:ss"], 15)),
    **dict.fromkeys([37, 38], "#,##0;(#,##0)"),
    **dict.fromkeys([39, 40], "#,##0.00;(#,##0.00)"),
    41: '#,##0;(#,##0);"-"',
    43: '#,##0.00;(#,##0.00);"-"',
    **dict(enumerate(["mm:ss", "[h]:mm:ss", "mm:ss.0", "##0.0E+0", "@"], 45)),
    **dict.fromkeys([14, 22, *range(27, 37), *range(50, 59)], _REGIONAL),
}

_DAY = 86_400
_DAY_ZERO = datetime(1899, 12, 30)
_ISO = re.compile(r"\d+[-:]")
_USUAL = re.compile(r"(#,##(?!00))?(0+)(?:\.(0+))?(%?)")  # such as 00000, #,##0.00 and 0%
_LITERAL = r'"[^"]*"|[\\_*].'
_IS_REGIONAL = re.compile(r"\[\$-(F[48]00|x-sys(date|time))\]", re.IGNORECASE)
_MISPLACES_MINUS = re.compile(r"\[[<>=]|.general", re.IGNORECASE)
_LANGUAGE = re.compile(r"\[\$-([^\]]*)\]")
_ENGLISH = re.compile(r"(0?1)?0?[0-9a-f]?[048c]09|en(-\w+)?", re.IGNORECASE)
_WESTERN = re.compile(r"(0?1)?0?[0-9a-f]{1,4}|[a-z]{2,3}(-[a-z]+)*", re.IGNORECASE)  # digits and calendar
_SETTING = re.compile(
    r"\[(\$[^\]]*|[<>=]+-?[\d.]+|black|blue|cyan|green|magenta|red|white|yellow|color ?\d+)\]", re.IGNORECASE
)
# What one section may hold, besides literals and settings. Eras and other calendars are letters too.
_SIGNS = r"[^a-z\[\]\"0#?]"
_NUMBER = re.compile(rf"(general(?!%)|e[+-]0|[0#?]|{_SIGNS})*", re.IGNORECASE)
_DATE = re.compile(rf"(am/pm|a/p|\[(hh?|mm?|ss?)\]|(?<=s)\.0+|[ymdhstz]|{_SIGNS})*", re.IGNORECASE)


class _Format(NamedTuple):
    code: str  # as xlfmt needs it
    step: int = 0  # for a time with no seconds, its smallest unit in seconds


def show_text(value: str, code: str) -> str:
    return value if _leaves_text_alone(code) else str(format_value(value, code))


@lru_cache(maxsize=50_000)
def show_number(stored: str, code: str, plain: str, is_1904: bool) -> tuple[str, str]:
    """The number as it is shown and, if that is not certain, why. `plain` has it with no format."""
    if _ISO.match(stored):
        if code == GENERAL:
            return plain, ""
        stored, is_1904 = _serial(stored), False
    # A spreadsheet shows 15 digits, which hides the binary noise in 0.1 + 0.2.
    number = Decimal(stored if stored.lstrip("-").isdigit() else f"{float(stored):.15g}")
    if not number.is_finite():
        return plain, ""
    doubt = "has over 15 digits, and a spreadsheet rounds such a number" if abs(number) >= 10**15 else ""
    digits = f"{number:f}" if -10 < number.adjusted() < 30 else plain
    if code in (GENERAL, "@"):
        return digits, doubt
    if _IS_REGIONAL.search(code):
        if not re.fullmatch(r"[\d.]+", plain):
            return plain, ""
        code = "hh:mm:ss" if number < 1 else 'yyyy-mm-dd"T"hh:mm:ss' if number % 1 else "yyyy-mm-dd"
    if usual := _USUAL.fullmatch(code):
        return _render_usual(number, *usual.groups("")), doubt
    shown = _render(number, code, is_1904)
    if shown is None:
        return plain, f"has the format {code[:60]!r}, which paintonce cannot apply to it"
    if mantissa := re.search(r"([\d.]+)E\+\d", shown, re.IGNORECASE):
        if number != int(number) or digits.strip("-0") in mantissa[1].replace(".", ""):
            return shown, ""
        return digits, doubt or f"is shown as {shown}, which drops digits"
    return shown, doubt


def _serial(iso: str) -> str:
    """Strict XLSX stores a date or time as text, where others count days."""
    moment = datetime.fromisoformat(iso if "-" in iso else f"{_DAY_ZERO.date()}T{iso}")
    return str((moment.replace(tzinfo=None) - _DAY_ZERO) / timedelta(days=1))


def _render_usual(number: Decimal, grouping: str, zeros: str, decimals: str, percent: str) -> str:
    """xlfmt would pass the time limit on a sheet full of such cells."""
    scaled = number.scaleb(2) if percent else number
    rounded = scaled.scaleb(len(decimals)).to_integral_value(ROUND_HALF_UP).scaleb(-len(decimals))
    sign, digits = "-" if rounded < 0 else "", f"{abs(rounded):{grouping[1:2]}.{len(decimals)}f}"
    return sign + digits.zfill(len(zeros) + len(decimals) + bool(decimals)) + percent


def _render(number: Decimal, code: str, is_1904: bool) -> str | None:
    if (format := _prepare(code)) is None or (number < 0 and _MISPLACES_MINUS.search(code)):
        return None
    try:
        if format.step:
            # A clock shows 14:45 until it is 14:46, but xlfmt would round.
            number = Decimal(round(number * _DAY) // format.step * format.step) / _DAY
        shown = str(format_value(number, format.code, is_1904))
    except (ArithmeticError, ValueError, LookupError):
        return None
    if (power := re.search(r"[\d.]+E[+-]\d+", shown)) and not isclose(
        float(power[0]), abs(number), rel_tol=0.5
    ):
        return None  # with one digit for the exponent, xlfmt gets it wrong
    # Spaces at the ends only line a column up. A row of # stands for a date out of range.
    return None if shown == "########" else shown.strip()


@lru_cache(maxsize=1024)
def _leaves_text_alone(code: str) -> bool:
    return str(format_value("x", code)).strip() == "x"


@lru_cache(maxsize=1024)
def _prepare(code: str) -> _Format | None:
    """None if xlfmt would show something else than a spreadsheet does."""
    bare = re.sub(_LITERAL, "", code).lower()
    sections = _SETTING.sub("", bare).split(";")
    numbers = [section for section in sections if _NUMBER.fullmatch(section)]
    dates = "".join(section for section in sections if section not in numbers)
    languages = _ENGLISH if re.search("mmm|ddd|am/pm", dates) else _WESTERN
    if (
        not _DATE.fullmatch(dates)
        or not all(map(languages.fullmatch, _LANGUAGE.findall(bare)))
        or any(section.count(".") > 1 for section in numbers)
    ):
        return None
    code = _LANGUAGE.sub("", code)  # xlfmt would show a dollar sign
    if not dates:
        return _Format(code)
    code = re.sub(rf"({_LITERAL})|\.(?!0)", lambda found: found[1] or r"\.", code)  # it would drop the dots
    units = dates.replace("am/pm", "")
    return _Format(code, 0 if "s" in units else 60 if re.search(r"h.*m|\[m", units) else 3600)

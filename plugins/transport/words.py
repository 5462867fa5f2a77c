"""A vendor's words, without the data that can come among them."""

import re

_EXCERPT_LENGTH = 200
_LEFT_OUT = "[data]"
_NOT_TEXT = re.compile("[\x00-\x08\x0e-\x1a\ufffd]")
_BASE64 = re.compile(
    r"""(?: (?<=;base64,)(?!data:)[\w+/%-]+
        | (?:iVBORw0KGg|/9j/|UklGR|R0lGOD)[\w+/-]*
        # Long ids are in lower case, and stay. Hexadecimal of this length is no id.
        | (?<![\w+/-]) (?: (?=[a-z0-9_/-]*[A-Z+])[\w+/-]{60,} | [0-9a-f]{130,} ) )
    (?: (?:\s|\\[rn]){1,2} [\w+/-]{20,} )* =*""",
    re.VERBOSE | re.ASCII,
)
_BYTES_LITERAL = re.compile(r"""\bb(['"])(?=[^'"]{0,20}\\x)(?:\\.|(?!\1)[^\\])*\1?""")


def without_data(text: str) -> str:
    """Base64 and binary are replaced by a mark."""
    if len(marks := list(_NOT_TEXT.finditer(text))) > 2:
        text = text[: marks[0].start()] + _LEFT_OUT
    return _BASE64.sub(_LEFT_OUT, _BYTES_LITERAL.sub(_LEFT_OUT, text))


def excerpt(body: bytes) -> str:
    """The start of a body of any kind, as one line."""
    text = body[:2000].decode(errors="replace")
    if len(_NOT_TEXT.findall(text)) > len(text) / 20:
        return f"{len(body):,} bytes that are not text"
    return " ".join(without_data(re.sub(r"<[^<>]*>", " ", text)).split())[:_EXCERPT_LENGTH]

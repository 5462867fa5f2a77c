"""HTML in a cell, as shops export their descriptions. A model would take the tags for part of the prompt."""

import re
from html.parser import HTMLParser

_BLOCKS = "p|div|br|hr|li|ul|ol|table|tr|td|th|h[1-6]|blockquote|section"
# Real tags only: prompts have brackets of their own, such as <lora:name:1>.
_HTML = re.compile(
    rf"</(?:{_BLOCKS}|a|b|i|u|em|strong|span|font|sup|sub)>|<(?:p|div|li|br|hr) ?/?>|<(?:img|meta|div|p|span) [\w-]+="
    r"|&(?:nbsp|amp|quot|lt|gt|#\d{2,5});",
    re.IGNORECASE,
)


def has_html(text: str) -> bool:
    return ("<" in text or "&" in text) and bool(_HTML.search(text))


def without_html(text: str) -> str:
    if not has_html(text):
        return text
    reader = _TextReader()
    reader.feed(text)
    reader.close()
    return " ".join("".join(reader.parts).split())


class _TextReader(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []

    def handle_data(self, data: str) -> None:
        if not self.cdata_elem:  # a script or a style
            self.parts.append(data)

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self.handle_endtag(tag)

    def handle_endtag(self, tag: str) -> None:
        if re.fullmatch(_BLOCKS, tag):
            self.parts.append(" ")

"""Reads from an XLSX file's XML what calamine leaves out: number formats, hidden rows and merged cells."""

import io
import posixpath
import re
import zipfile
from collections.abc import Callable
from functools import cache
from typing import NamedTuple
from xml.etree import ElementTree
from xml.parsers import expat

from paintonce.tables.number_formats import BUILT_IN, GENERAL

_TRUE = ("1", "true")
_CELL_NAME = re.compile(r"\$?([A-Z]+)\$?(\d+)")

# Takes a cell's line, column, format code and, if it is a number, that number as the file spells it.
CellVisitor = Callable[[int, int, str, str | None], None]


class Merge(NamedTuple):
    """Lines count from 1, columns from 0, and both ends are included."""

    top: int
    left: int
    bottom: int
    right: int


class Workbook:
    def __init__(self, data: bytes) -> None:
        self._archive = zipfile.ZipFile(io.BytesIO(data))
        # Names in a package ignore case, and some writers use backslashes.
        self._parts = {name.lower().replace("\\", "/"): name for name in self._archive.namelist()}
        path = next(iter(self._links("", "/officeDocument").values()), "xl/workbook.xml")
        book, targets = self._parse(path), self._links(path, "/worksheet")
        self.is_1904 = any(item.get("date1904") in _TRUE for item in book.iterfind("{*}workbookPr"))
        self._sheets = {
            sheet.get("name"): targets[value]
            for sheet in book.iterfind("{*}sheets/{*}sheet")
            for key, value in sheet.items()
            if key.endswith("}id") and value in targets
        }
        styles = self._parse(next(iter(self._links(path, "/styles").values()), "xl/styles.xml"))
        codes = BUILT_IN | {
            int(item.attrib["numFmtId"]): item.get("formatCode") or GENERAL
            for item in styles.iterfind("{*}numFmts/{*}numFmt")
        }
        numbers = [int(style.get("numFmtId", 0)) for style in styles.iterfind("{*}cellXfs/{*}xf")]
        self._codes = {str(style): codes.get(n, f"[built-in {n}]") for style, n in enumerate(numbers)}

    def has(self, worksheet: str) -> bool:
        """False in XLSB and ODS, which are archives too."""
        return worksheet in self._sheets

    def scan(self, worksheet: str, visit: CellVisitor) -> tuple[set[int], list[Merge]]:
        """Visit every cell, and return the hidden lines and the merges. A tree would not fit the memory."""
        hidden: set[int] = set()
        merges: list[Merge] = []
        line = column = 0
        cell: dict[str, str] = {}
        value: list[str] = []
        parser = expat.ParserCreate()

        def start(tag: str, attributes: dict[str, str]) -> None:
            nonlocal line, column, cell
            match _local(tag):
                case "c":
                    cell = attributes
                    column = _column(cell["r"].rstrip("0123456789")) if "r" in cell else column + 1
                    value.clear()
                case "v":
                    parser.CharacterDataHandler = value.append
                case "row":
                    line, column = int(attributes.get("r", line + 1)), -1
                    if attributes.get("hidden") in _TRUE or float(attributes.get("ht") or 1) == 0:
                        hidden.add(line)
                case "mergeCell":
                    corners = [
                        (int(row), _column(name)) for name, row in _CELL_NAME.findall(attributes["ref"])
                    ]
                    merges.append(Merge(*corners[0], *corners[-1]))

        def end(tag: str) -> None:
            match _local(tag):
                case "v":
                    parser.CharacterDataHandler = None
                case "c":
                    kind, code = cell.get("t", "n"), self._codes.get(cell.get("s", "0"), GENERAL)
                    if kind in ("n", "d") and value:
                        visit(line, column, code, "".join(value).strip())
                    elif kind in ("s", "str", "inlineStr") and code != GENERAL:
                        visit(line, column, code, None)

        parser.StartElementHandler, parser.EndElementHandler = start, end
        with self._archive.open(self._parts[self._sheets[worksheet].lower()]) as part:
            parser.ParseFile(part)
        return hidden, merges

    def _parse(self, path: str) -> ElementTree.Element:
        name = self._parts.get(path.lower())
        is_xml = name and name.lower().endswith((".xml", ".rels"))
        return ElementTree.fromstring(self._archive.read(name) if name and is_xml else "<none/>")

    def _links(self, path: str, kind: str) -> dict[str, str]:
        """By id, the parts of one kind that this part refers to."""
        folder, name = posixpath.split(path)
        return {
            link.attrib["Id"]: posixpath.normpath(posixpath.join(folder, link.attrib["Target"])).lstrip("/")
            for link in self._parse(posixpath.join(folder, "_rels", f"{name}.rels"))
            if link.get("Type", "").endswith(kind)
        }


def cell_name(line: int, column: int) -> str:
    letters = ""
    while column >= 0:
        letters, column = chr(ord("A") + column % 26) + letters, column // 26 - 1
    return f"{letters}{line}"


@cache
def _column(letters: str) -> int:
    return (
        sum((ord(letter) - ord("A") + 1) * 26**place for place, letter in enumerate(letters.upper()[::-1]))
        - 1
    )


@cache
def _local(tag: str) -> str:
    return tag.rpartition(":")[2]

"""A workbook reads as it is shown."""

import datetime
import io
import re
import zipfile

import openpyxl
import pytest
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from paintonce.ipc.errors import BadInput
from paintonce.tables import read_table

DAY = datetime.date(2025, 3, 1)
ACCOUNTING = '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)'

SHOWN = [
    (42, "00000", "00042"),
    (1234567, "00000", "1234567"),
    (-7.25, "000.0", "-007.3"),
    (0.15, "0%", "15%"),
    (-0.001, "#,##0.00", "0.00"),
    (2.675, "0.00", "2.68"),
    (42, '"SKU-"0000', "SKU-0042"),
    (5551234567, "[<=9999999]###-####;(###) ###-####", "(555) 123-4567"),
    (1234.5, "#,##0.00\\ [$€-407]", "1,234.50 €"),
    (12, "[$-409]0", "12"),
    (-3.5, ACCOUNTING, "$(3.50)"),
    (" text", ACCOUNTING, " text"),
    ("12", '@" cm"', "12 cm"),
    (1.5, "# ?/?", "1 1/2"),
    (6.02e23, "0.00E+00", "6.02E+23"),
    (4006381333931, "General", "4006381333931"),
    (4006381333931, "@", "4006381333931"),
    (0.00001, "General", "0.00001"),
    (-1e-7, "General", "-0.0000001"),
    (True, "0.00", "TRUE"),
    (DAY, "dd.mm.yyyy", "01.03.2025"),
    (DAY, "[$-409]d\\ mmmm\\ yyyy;@", "1 March 2025"),
    (DAY, '[$-804]yyyy"年"m"月"d"日"', "2025年3月1日"),
    (DAY, "mm-dd-yy", "2025-03-01"),  # openpyxl's name for the computer's own short date
    (DAY, "[$-F800]dddd\\,\\ mmmm\\ dd\\,\\ yyyy", "2025-03-01"),
    (datetime.time(14, 30), "h:mm AM/PM", "2:30 PM"),
    (datetime.time(14, 45, 40), "h:mm", "14:45"),
    (datetime.datetime(2025, 3, 1, 23, 59, 45), "d mmm yyyy hh:mm", "1 Mar 2025 23:59"),
    (datetime.timedelta(hours=26, minutes=5), "[h]:mm", "26:05"),
]


def saved(rows, *, formats=(), merges=(), hidden=(), **settings):
    book = openpyxl.Workbook()
    for name, value in settings.items():
        setattr(book, name, value)
    sheet = book.active
    for row in rows:
        sheet.append(row)
    for cell, code in dict(formats).items():
        sheet[cell].number_format = code
    for cells in merges:
        sheet.merged_cells.add(cells)
    for line in hidden:
        sheet.row_dimensions[line].hidden = True
    data = io.BytesIO()
    book.save(data)
    return data.getvalue()


def edited(data, pattern, replacement):
    result = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(result, "w") as new:
        for name in old.namelist():
            new.writestr(name, re.sub(pattern, replacement, old.read(name).decode()))
    return result.getvalue()


@pytest.mark.parametrize("settings", [{}, {"epoch": CALENDAR_MAC_1904}, {"iso_dates": True}], ids=str)
def test_number_formats_are_applied(settings):
    rows = [[], [None, "prompt"], *([None, value] for value, _, _ in SHOWN)]
    formats = {f"B{line}": code for line, (_, code, _) in enumerate(SHOWN, 3)}
    table = read_table(saved(rows, formats=formats, **settings))
    assert table.rows == [[shown] for _, _, shown in SHOWN]
    assert table.notes == []
    assert (table.as_read_by_0_1[0], table.as_read_by_0_1[3]) == (["42"], ["0.15"])
    assert 1 not in table.as_read_by_0_1


def test_a_cell_that_cannot_be_read_as_shown_keeps_its_digits_and_is_named():
    cells = {
        "A2": (4006381333931, "0.00E+00", "4006381333931"),
        "B2": (DAY, "[$-407]d. mmmm yyyy", "2025-03-01"),
        "C2": (DAY, '[$-411]ggge"年"m"月"d"日"', "2025-03-01"),
        "D2": (12, "[DBNum1]General", "12"),
        "E2": (777, "General", "123456789012345678"),
        "F2": (12.5, "0.0E+0", "12.5"),
        "G2": (-5, "[>100]0;0.0", "-5"),
    }
    data = saved(
        [["prompt", *"bcdefg"], [value for value, _, _ in cells.values()]],
        formats={name: code for name, (_, code, _) in cells.items()},
    )
    table = read_table(edited(data, ">777<", ">123456789012345678<"), columns=["prompt", *"bcdefg"])
    assert table.rows == [[read for _, _, read in cells.values()]]
    assert [note.split()[1] for note in table.notes] == list(cells)


def test_a_regional_date_is_no_serial_number_and_cells_need_no_names():
    data = saved([["prompt", "day"], ["a", 45717]], formats={"B2": "0%"})
    table = read_table(edited(edited(data, 'numFmtId="9"', 'numFmtId="31"'), r' r="[A-Z]*\d+"', ""))
    assert table.rows == [["a", "2025-03-01"]]


def test_hidden_rows_are_listed():
    table = read_table(
        saved([["Title"], ["prompt", "x"], ["a"], ["#N/A"], [], ["c"], ["d"]], hidden=[1, 4, 5, 7])
    )
    assert (len(table.rows), table.hidden) == (4, [1, 3])
    assert "left out: 2 of 4, the first on line 4" in table.notes[-1]


def test_a_merged_value_is_in_each_row_that_shows_it_and_no_row_is_added():
    rows = [
        ["Prompt"],
        ["sku", "prompt", "colour"],
        [1, "mug", "red"],
        [2, "covered", "blue"],
        [3, "tall", "green"],
        [],
        ["Plates"],
        [4, "wide"],
    ]
    merges = ["A1:C1", "B3:B4", "A5:A6", "B5:B6", "C5:C6", "A7:C7", "B8:XFD1048576"]
    table = read_table(saved(rows, merges=merges, hidden=[3]))
    assert table.rows == [
        ["1", "mug", "red"],
        ["2", "mug", "blue"],
        ["3", "tall", "green"],
        ["Plates", "", ""],
        ["4", "wide", "wide"],
    ]
    assert table.as_read_by_0_1[4] == ["4", "wide", ""]
    assert "Line 7 is merged across" in table.notes[-1]


def test_a_header_may_have_two_tiers():
    rows = [["sku", "Look"], [None, "prompt", "colour"], [1, "mug", "red"]]
    table = read_table(saved(rows, merges=["A1:A2", "B1:C1"]), columns=["sku", "prompt"])
    assert (table.columns, table.rows) == (["sku", "prompt", "colour"], [["1", "mug", "red"]])


def test_merging_does_not_get_past_the_limit_on_text():
    rows = [["sku", "prompt"], [0, "x" * 30_000], *([number] for number in range(1, 1500))]
    with pytest.raises(BadInput, match="40,000,000 bytes of text"):
        read_table(saved(rows, merges=["B2:B1501"]))

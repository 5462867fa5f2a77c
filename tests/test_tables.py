import datetime
import io
import zipfile

import openpyxl
import pytest

from paintonce.ipc.errors import BadInput
from paintonce.ipc.tables import MAX_BYTES, MAX_CELLS, MAX_ROWS, column_key
from paintonce.tables import read_table

CLEAN = 'sku,prompt\n007,"a café, ""Chez Zoé"""\n008,"two\nlines; {braces}"\n'
SEMICOLONS = 'sku;prompt\n007;"a café, ""Chez Zoé"""\n008;"two\nlines; {braces}"\n'
TABS = 'sku\tprompt\n007\t"a café, ""Chez Zoé"""\n008\t"two\nlines; {braces}"\n'
ROWS = [["007", 'a café, "Chez Zoé"'], ["008", "two\nlines; {braces}"]]


@pytest.fixture
def read(tmp_path):
    """Read content from a file of this name or, if the name is "-", as standard input."""

    def read(name, content, **options):
        data = content.encode() if isinstance(content, str) else content
        if name == "-":
            return read_table(data, **options)
        (tmp_path / name).write_bytes(data)
        return read_table(tmp_path / name, **options)

    return read


def workbook(**sheets):
    """Each sheet is a list of rows, or a mapping from cell names to values."""
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, content in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name == "hidden" else "visible"
        for item in content:
            if isinstance(content, dict):
                sheet[item] = content[item]
            else:
                sheet.append(item)
    saved = io.BytesIO()
    book.save(saved)
    return saved.getvalue()


def prompts(table):
    index = [column_key(name) for name in table.columns].index("prompt")
    return [row[index] for row in table.rows]


SAVED_FORMS = {
    "clean": ("a.csv", CLEAN),
    "upper-case ending": ("A.CSV", CLEAN),
    "standard input": ("-", CLEAN),
    "semicolons": ("a.csv", SEMICOLONS),
    "sep line": ("a.csv", "sep=;\n" + SEMICOLONS),
    "byte-order mark": ("a.csv", CLEAN.encode("utf-8-sig")),
    "crlf": ("a.csv", CLEAN.replace("\n", "\r\n")),
    "cr": ("a.csv", CLEAN.replace("\n", "\r")),
    "pasted from a chat": ("-", f"```csv\n{CLEAN}```\n"),
    "ctrl-z": ("a.csv", CLEAN + "\x1a"),
    "tabs": ("a.tsv", TABS),
    "tabs in a csv": ("a.csv", TABS),
    "unicode text": ("a.txt", TABS.replace("\n", "\r\n").encode("utf-16")),
    "title": ("a.csv", "Spring range, draft 2\n\n" + SEMICOLONS),
    "title that is a column's name": ("a.csv", "Prompt,\n" + CLEAN),
    "title with quotes": ("a.csv", '"Spring" range\n' + CLEAN),
    "empty rows": ("a.csv", "\n,\n" + CLEAN.replace("008", " , \n\n008") + ",\n"),
    "empty columns": ("a.csv", ',sku,,prompt,\n,007,,"a café, ""Chez Zoé""",\n,008,,"two\nlines; {braces}",'),
    "trailing commas": ("a.csv", CLEAN.replace('"\n', '",\n')),
    "spaces after commas": ("a.csv", CLEAN.replace(",prompt", ", prompt").replace(',"', ', "')),
    "repeated header": ("a.csv", CLEAN.replace("008", "\ufeffsku,prompt\n008")),
    "workbook": ("a.xlsx", workbook(Sheet=[["sku", "prompt"], *ROWS])),
    "workbook on standard input": ("-", workbook(Sheet=[["Title"], [], ["sku", "prompt"], *ROWS])),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_however_it_was_saved_the_table_is_the_same(read, form):
    table = read(*SAVED_FORMS[form])
    assert (table.columns, table.rows) == (["sku", "prompt"], ROWS)


@pytest.mark.parametrize("content", [CLEAN, TABS])
def test_rows_know_their_lines_and_a_skipped_title_is_noted(read, content):
    assert read("a.csv", content).notes == []
    table = read("a.csv", "Title\n\n" + content + "\n009\n")
    assert table.lines == [4, 5, 8]
    assert table.rows[2] == ["009", ""]
    assert "header is on line 3" in table.notes[0]
    assert "line 8" in table.notes[1]


def test_the_wanted_columns_find_the_header_whatever_their_case(read):
    table = read("-", "Made by,Ann\n Title ;COLOUR\nmug, large;red\n", columns=["title", "Colour "])
    assert (table.columns, table.rows) == (["Title", "COLOUR"], [["mug, large", "red"]])


@pytest.mark.parametrize("name", ["a.csv", "a.txt", "-"])
def test_a_table_without_the_wanted_column_is_not_taken_for_prompts(read, name):
    table = read(name, "Our range\nsku;title\n1;mug, large\n2;plate\n")
    assert table.columns == ["sku", "title"]
    assert "--format lines" in table.notes[0]


def test_a_row_of_totals_is_kept_and_pointed_out(read):
    table = read("a.csv", "prompt,price\na mug,3\nTotal:,3\n")
    assert prompts(table) == ["a mug", "Total:"]
    assert "Line 3 looks like a row of totals" in table.notes[0]


def test_unnamed_and_repeated_columns_are_kept_apart(read):
    assert read("a.csv", ",prompt,note,Note\n0,a,b,c\n").columns == ["column 1", "prompt", "note", "Note (2)"]


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.txt", "-"])
def test_one_column_keeps_its_commas(read, name):
    assert prompts(read(name, 'Prompt\na fox, red; small\n"a ""b"", c"\n')) == [
        "a fox, red; small",
        'a "b", c',
    ]


def test_a_tsv_keeps_every_quote_that_does_not_wrap_a_cell(read):
    cells = ['"OPEN" on a door', '"a" and "b"', 'a 5" nail', '"never closed', " 0 "]
    assert prompts(read("a.tsv", "prompt\tnote\n" + "".join(f"{cell}\t\n" for cell in cells))) == cells


@pytest.mark.parametrize("name", ["a.txt", "-"])
@pytest.mark.parametrize(
    "lines",
    [
        ["a fox, red", "a cat, blue", "a fox, red"],
        ['"OPEN" on a door', "{red|blue} car\u2028at night ", "0"],
        ["1girl,solo,rain", "castle,fog", "a,b,c,d"],
        ["1,000 ants"],
        ["a +AGEAYgBj- fox"],
        ["~{abcd~} x"],
        ['"quoted"'],
    ],
)
def test_one_prompt_a_line_is_word_for_word(read, name, lines):
    table = read(name, "\r\n\r\n".join(lines))
    assert prompts(table) == lines
    assert table.lines == list(range(1, 2 * len(lines), 2))


def test_format_overrides_the_ending(read):
    assert prompts(read("a.csv", 'prompt,x\n"a', format="lines")) == ["prompt,x", '"a']


@pytest.mark.parametrize("name", ["a.jsonl", "-"])
def test_jsonl_values_become_the_text_that_was_written(read, name):
    table = read(
        name,
        '{"prompt": "a\\r\\nb", "cfg": 1.50, "tags": ["x", 2]}\n\n'
        '{"hd": true, "Prompt": "猫", "cfg": null, "tags": ["\\u732b", 2]}\n"bare"',
    )
    assert table.columns == ["prompt", "cfg", "tags", "hd"]
    assert table.rows == [
        ["a\nb", "1.50", '["x", 2]', ""],
        ["猫", "", '["猫", 2]', "true"],
        ["bare", "", "", ""],
    ]
    assert table.lines == [1, 3, 4]


def test_quoted_lines_on_standard_input_are_json_strings_or_a_column(read):
    assert prompts(read("-", '"a \\"b\\""\n"c"\n')) == ['a "b"', "c"]
    assert prompts(read("-", '"Prompt"\n"a"\n"c"\n')) == ["a", "c"]
    assert read("-", '"title"\n"a"\n', columns=["title"]).rows == [["a"]]


@pytest.mark.parametrize(
    ("encoding", "prompt"),
    [
        ("cp1252", "un café près de la forêt à l’été"),
        ("cp1252", "Men’s jacket – blue"),
        ("cp1252", "Women’s “classic” tee"),
        ("cp1252", "Äpfel und Öl in Übergröße"),
        ("cp1252", "niño con piñata"),
        ("cp932", "夕暮れの灯台"),
        ("cp1251", "рыжая лиса в зимнем лесу на закате"),
        ("gbk", "一只红色的狐狸在雪地里奔跑，背景是森林"),
    ],
)
def test_a_guessed_code_page_is_shown_with_a_line_that_depends_on_it(read, encoding, prompt):
    data = f"id,prompt\n1,plain\n2,{prompt}\n".encode(encoding)
    table = read("a.csv", data)
    assert prompts(table) == ["plain", prompt]
    assert all(part in table.notes[0] for part in ("Line 3", prompt, "`--encoding "))
    assert read("a.csv", data, encoding=encoding).notes == []


def test_a_german_sheet_from_excel_is_not_taken_for_an_old_macs(read):
    rows = "".join(f"A{n};Café Tasse Größe {n}\r\n" for n in range(200))
    assert prompts(read("a.csv", f"SKU;Prompt\r\n{rows}".encode("cp1252")))[0] == "Café Tasse Größe 0"


def test_text_that_was_already_garbled_is_pointed_out(read):
    assert "Line 2" in read("a.txt", "a fox\na caf\ufffd\n").notes[0]


def test_workbook_cells_read_as_text(read):
    cells = {
        "7": 7.0,
        "4006381333931": 4006381333931,
        "0.3": 0.1 + 0.2,
        "TRUE": True,
        "2025-03-01": datetime.date(2025, 3, 1),
        "2025-03-01 9:30:00": datetime.datetime(2025, 3, 1, 9, 30),
        "26:05:00": datetime.timedelta(hours=26, minutes=5),
        "a\nb": "a_x000D_\nb",
    }
    sheet = {"C3": "prompt"} | {f"C{row}": value for row, value in enumerate(cells.values(), 5)}
    table = read("a.xlsx", workbook(Sheet=sheet))
    assert (table.columns, prompts(table), table.lines[0]) == (["prompt"], list(cells), 5)


def test_the_worksheet_with_the_columns_is_read_and_named(read):
    data = workbook(
        hidden=[["prompt"], ["old"]],
        Blank=[],
        Help=[["Fill in"]],
        May=[["prompt"], ["a"]],
        June=[["prompt"], ["b"]],
    )
    table = read("a.xlsx", data)
    assert prompts(table) == ["a"]
    assert all(part in table.notes[0] for part in ("worksheet 'May'", "June", "--worksheet"))
    assert prompts(read("a.xlsx", data, worksheet="june")) == ["b"]
    with pytest.raises(BadInput, match=r"no worksheet 'July'.*'June'"):
        read("a.xlsx", data, worksheet="July")


REFUSED = {
    "unquoted commas": ("a.csv", "id,prompt\n1,a, b\n2,c\n3,d, e\n", "line 2: 3 cells.*line 4.*--format"),
    "comma before an empty cell": ("a.csv", "prompt,note\na, b,\nc,\n", "line 2: 3 cells"),
    "many bad lines": ("a.csv", "id,prompt\n" + "1,a,b\n" * 100, "line 21.*and 80 more"),
    "unclosed quote": ("a.csv", 'id,prompt\n1,a\n2,"b\n3,c\n', "line 3: .*quote"),
    "unclosed quote in one column": ("a.csv", 'prompt\n"a\nb\n', "line 2: .*quote"),
    "text after a quote": ("a.csv", 'id,prompt\n1,"OPEN" sign\n2,a,b\n', "line 2: .*quote.*line 3"),
    "quotes that join tsv rows": ("a.tsv", 'id\tprompt\n1\t"a\n2\tnail 5"\n', "line 2: a quote"),
    "two prompt columns": ("a.csv", "prompt,Prompt\na,b\n", "line 1: 2 columns are called 'prompt'"),
    "two prompt keys": ("a.jsonl", '{"prompt": "a", "Prompt": "b"}', "line 1: 2 columns"),
    "bad json": ("a.jsonl", '{"prompt": "a"}\n{"prompt": \n42\n', "line 2.*line 3.*--format"),
    "cut json array": ("-", '[\n {"prompt": "a"},\n {"prompt"', "JSON array.*line 3"),
    "prompt or header": ("a.txt", "a fox\nfast, prompt, polite\na, b, c", "Line 2 could be.*--format lines"),
    "unclosed quote in the header": ("a.csv", '"id,prompt\n1,a\n', "line 1: .*quote"),
    "nul byte": ("a.csv", CLEAN + "009,a\0\n", "Line 5 .*NUL"),
    "header alone": ("a.csv", "id,prompt\n", "no rows"),
    "no bytes": ("a.csv", "", "empty"),
    "blank": ("-", " \r\n\n", "empty"),
    "blank workbook": ("a.xlsx", workbook(Sheet=[]), "empty"),
    "binary": ("a.csv", b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "neither text.*--encoding"),
    "text named xlsx": ("a.xlsx", CLEAN, "as a workbook.*--format"),
    "cut workbook": ("a.xlsx", workbook(Sheet=ROWS)[:900], "as a workbook"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_doubtful_file_is_refused_with_its_cause(read, case):
    name, content, message = REFUSED[case]
    with pytest.raises(BadInput, match="(?s)" + message):
        read(name, content)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"encoding": "ascii"}, "Line 2 is not valid ascii"),
        ({"encoding": "klingon"}, "no encoding 'klingon'"),
        ({"format": "pdf"}, "--format takes csv"),
        ({"worksheet": "May"}, "not a workbook"),
    ],
)
def test_a_wrong_option_is_refused(read, options, message):
    with pytest.raises(BadInput, match=message):
        read("a.csv", CLEAN, **options)


def test_a_path_that_is_no_file_is_refused(tmp_path):
    with pytest.raises(BadInput, match="no prompt files"):
        read_table(tmp_path)
    with pytest.raises(BadInput, match="No such file"):
        read_table(tmp_path / "missing.csv")


@pytest.mark.parametrize(("header", "line"), [("", "a\n"), ("id,prompt\n", "1,a\n"), ("", '"a"\n')])
def test_the_row_limit_is_exact(header, line, monkeypatch):
    # Every format meets the same check, so one of them tries it at its real size.
    most = MAX_ROWS if header else 2000
    monkeypatch.setattr("paintonce.tables.grid.MAX_ROWS", most)
    assert len(read_table((header + line * most).encode()).rows) == most
    with pytest.raises(BadInput, match=f"{most:,} rows"):
        read_table((header + line * (most + 1)).encode())


def test_too_many_cells_or_bytes_are_refused():
    with pytest.raises(BadInput, match="2,000,000 cells"):
        read_table(b"prompt" + b",x" * 999 + b"\na" * (MAX_CELLS // 1000 + 1))
    with pytest.raises(BadInput, match="2,000,000 cells"):
        read_table(b"".join(b'{"key%d": 1}\n' % number for number in range(2000)))
    with pytest.raises(BadInput, match="40,000,000 bytes"):
        read_table(bytes(MAX_BYTES + 1))


@pytest.mark.parametrize("corner", ["XFD1048576", "CA1000000"])
def test_a_workbook_with_a_far_stray_cell_is_refused_before_it_fills_the_memory(corner):
    with pytest.raises(BadInput, match="stray cell"):
        read_table(workbook(Sheet={"A1": "prompt", corner: "x"}))


def test_a_workbook_that_unpacks_to_too_much_is_refused():
    packed = io.BytesIO(workbook(Sheet=ROWS))
    with zipfile.ZipFile(packed, "a") as archive:
        archive.writestr("xl/worksheets/sheet2.xml", "")
        archive.getinfo("xl/worksheets/sheet2.xml").file_size = 10**9
    with pytest.raises(BadInput, match="when unpacked"):
        read_table(packed.getvalue())


@pytest.mark.parametrize(
    "prompt", ["Noël à Paris", "a piñata", "crème brûlée", "naïve art", "£5 mug", "Café mug Größe"]
)
@pytest.mark.parametrize("rows", [1, 40])
def test_a_few_accents_are_read_right_or_the_doubt_is_named(prompt, rows):
    data = "".join(["sku,prompt\n", *(f"{number},{prompt}\n" for number in range(rows))]).encode("cp1252")
    try:
        table = read_table(data)
    except BadInput as doubt:
        assert prompt in doubt.message
        table = read_table(data, encoding=doubt.next_step.split("`")[1].removeprefix("--encoding "))
    assert table.rows[0][1] == prompt

"""Folders of prompts, and JSON arrays."""

import json

import pytest

from paintonce.ipc.errors import BadInput
from paintonce.ipc.tables import MAX_CELLS
from paintonce.tables import as_table, read_table


def test_a_folder_has_one_prompt_a_file(tmp_path):
    files = {
        "10.txt": "ten",
        "2.TXT": "two\r\nlines\r\n",
        "v1.5.txt": "\ufeffcafé",
        "blank.txt": "",
        ".a.txt": "x",
    }
    for name, content in (files | {"README.md": "About", "2.png": "x"}).items():
        (tmp_path / name).write_bytes(content.encode())
    table = as_table(str(tmp_path), ["prompt"])
    assert table.columns == ["name", "prompt"]
    assert table.rows == [["2", "two\nlines"], ["10", "ten"], ["v1.5", "café"]]
    assert [note.partition(": ")[2] for note in table.notes] == [
        "1, such as 'blank.txt'.",
        "1, such as 'README.md'.",
    ]

    (tmp_path / "bad.txt").write_bytes(b"caf\xe9")
    with pytest.raises(BadInput, match=r"bad\.txt: Line 1"):
        read_table(tmp_path, encoding="utf-8")


@pytest.mark.parametrize(("indent", "lines"), [(None, [1, 2, 3]), (2, [2, 10, 11])])
def test_a_json_array_reads_the_same_however_it_is_indented(indent, lines):
    items = [{"prompt": "猫", "tags": ["x", 2], "cfg": None}, "bare", {"cfg": 1.5, "prompt": "c"}]
    table = read_table(json.dumps(items, indent=indent).encode())
    assert table.columns == ["prompt", "tags", "cfg"]
    assert table.rows == [["猫", '["x", 2]', ""], ["bare", "", ""], ["c", "", "1.5"]]
    assert table.lines == lines


def test_a_json_array_may_be_one_long_line():
    assert len(read_table(json.dumps(["a fox " * 200] * 1000).encode(), encoding="utf-8").rows) == 1000


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[]", "empty"),
        ('[\n"a",\n7\n]', "line 3"),
        ('["a",\n"b",\n]', "line 3.*trailing comma"),
        ("[" * 5000, "JSON array"),
        ("[" + "0," * (MAX_CELLS + 1) + "0]", "2,000,000 cells"),
    ],
    ids=lambda value: value[:12],
)
def test_a_bad_json_array_is_refused(content, message):
    with pytest.raises(BadInput, match=message):
        read_table(content.encode(), format="json", encoding="utf-8")

"""Handing over: takes in an export, values from JSON, and a sheet that a shop can import again."""

import csv
import io
import json
from pathlib import Path

import pytest

from paintonce import BadInput
from paintonce.testing import Refuse

SHOPIFY = [
    ["Handle", "Title", "Type", "Variant SKU", "Variant Image", "Body", "body", ""],
    ["mug", "Mug", "Mug", "A 1#é", "old-1", "- one\n- two", "=1+1", "'007"],
    ["mug", "", "", "A+2", "old-2", "", "", ""],
    ["mug", "", "", "", "old-3", "@home", "", ""],
    ["jug", "Jug", "Mug", "A3", "", "", "", ""],
    ["plate", "Plate", "Plate", "B1", "old-5", "", "", ""],
]
PREFIX = "https://cdn.example.com/my shots"


def test_takes_are_listed_and_the_shops_own_sheet_is_filled(direct):
    client, sheet, shots = direct.client, direct.folder / "products.csv", direct.out / "Mug"
    with sheet.open("w", newline="") as file:
        csv.writer(file).writerows(SHOPIFY)
    plan = client.batch(
        sheet,
        name=direct.name + "b",
        models=[direct.model],
        prompt="{Title} {Variant SKU}",
        out=f"{direct.out}/{{Type}}/{{Variant SKU}}.png",
        fill_down=["Title", "Type"],
        where=["Type=Mug", "Variant SKU!="],
    )
    direct.settle(plan)
    assert direct.cli("export", plan.name, "--takes", "kept").stdout.startswith("Handle,Title")
    client.reject(shots / "A+2.png")
    client.redo(batch=plan.name)
    direct.settle(plan)
    client.keep(shots / "A+2.png")
    client.reject(shots / "A3.png")

    def listed(takes):
        records = client.export(plan.name, takes=takes).records
        assert all(Path(each["file"]).exists() and each["seconds"] >= 0 for each in records)
        assert len({each["file"] for each in records}) == len(records)
        return [(each["Variant SKU"], each["take"], each["verdict"]) for each in records]

    first, kept, last = ("A 1#é", 1, None), ("A+2", 2, "kept"), ("A3", 1, "rejected")
    assert listed("chosen") == [first, kept, last]
    assert listed("all") == [first, ("A+2", 1, "rejected"), kept, last]
    assert listed("kept") == [kept]

    back = direct.folder / "import.csv"
    done = direct.cli("export", plan.name, "--fill", "variant image", "--url-prefix", PREFIX, "-o", back)
    assert "Filled 2 of 5 rows" in done.stderr
    expected = [row.copy() for row in SHOPIFY]
    expected[1][4] = "https://cdn.example.com/my%20shots/Mug/A%201%23%C3%A9.png"
    expected[2][4] = "https://cdn.example.com/my%20shots/Mug/A%2B2.png"
    assert list(csv.reader(io.StringIO(back.read_bytes().decode()))) == expected

    only_kept = client.export(plan.name, takes="kept", fill="Variant Image", url_prefix=PREFIX).records
    assert [each["Variant Image"] for each in only_kept[:2]] == ["old-1", expected[2][4]]

    for options, message in [
        ({"fill": "Variant Image"}, "go together"),
        ({"fill": "Variant Imag", "url_prefix": PREFIX}, "no column.*Variant Image"),
        ({"fill": "Title", "url_prefix": "=cmd"}, "not the start of an address"),
        ({"fill": "Title", "url_prefix": PREFIX, "takes": "all"}, "one take a row"),
        ({"fill": "Title", "url_prefix": PREFIX, "out": sheet}, "is your own"),
    ]:
        with pytest.raises(BadInput, match=message):
            client.export(plan.name, **options)


def test_json_values_come_back_as_they_were_and_a_kept_picture_is_preferred(direct):
    items = [
        {"prompt": "a", "id": -7, "code": "7", "tags": ["猫", {"x": None}], "hd": True, "url": None},
        {"prompt": "b", "id": 2**70, "code": "null", "tags": ""},
    ]
    source = direct.folder / "items.json"
    source.write_text(json.dumps(items, indent=2))
    client = direct.client
    plan = client.batch(source, name=direct.name + "b", models=[direct.model], out=direct.out, repeat=2)
    direct.settle(plan)
    export = client.export(plan.name)
    assert [json.loads(line) for line in export.text("jsonl").splitlines()] == export.records
    for item, record in zip(items, export.records[::2], strict=True):
        assert {key: record[key] for key in items[0] if key in record} == item
    assert next(csv.DictReader(io.StringIO(export.text("csv"))))["id"] == "-7"

    files = [Path(record["file"]) for record in export.records]
    client.keep(files[1])
    back = direct.folder / "back.json"
    notes = client.export(plan.name, back, fill="url", url_prefix="/media/").notes
    urls = [f"/media/{file.name}" for file in files[1:3]]
    assert json.loads(back.read_text()) == [
        item | {"url": url} for item, url in zip(items, urls, strict=True)
    ]
    assert "several pictures got the first: 1" in notes[-1]


@pytest.mark.parametrize("ending", [".png", ""])
def test_a_row_is_filled_with_the_fix_that_is_in_its_file(direct, ending):
    client, out = direct.client, f"{direct.out}/{{sku}}{ending}"
    rows = [{"sku": sku, "prompt": f"mug {sku}", "image": "old"} for sku in "abcde"]
    direct.vendor.inject("submit", Refuse(direct.vendor.refusal("blocked")))
    direct.run_batch(rows, out=out, limit=1)
    main, _ = direct.run_batch(rows, out=out, where=["sku!=a"])
    client.reject(direct.out / "b.png")
    direct.run_batch(
        [{"sku": sku, "prompt": f"jug {sku}"} for sku in "abc"], out=out, name=f"{direct.name}-fix"
    )
    client.wait(client.paint("plate", model=direct.model, out=direct.out / "d.png").id)
    client.reject(direct.out / "c.png")
    client.keep(direct.out / "b.png")

    def filled(takes):
        export = client.export(main.name, takes=takes, fill="image", url_prefix="/x/")
        return [each["image"] for each in export.records], " ".join(export.notes)

    images, notes = filled("chosen")
    assert images == ["/x/a.png", "/x/b.png", "old", "/x/d.png", "/x/e.png"]
    assert "put in their file: 3, such as line 1" in notes
    assert filled("kept")[0] == ["old", "/x/b.png", "old", "old", "old"]
    own = client.export(main.name).records
    assert [(each["state"], each["verdict"]) for each in own[:2]] == [
        ("failed", None),
        ("completed", "rejected"),
    ]

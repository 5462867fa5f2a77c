"""A shop's whole job: an export goes in, the ugly pictures are redone, and one chosen picture a SKU comes out."""

import csv

import pytest
from PIL import Image

from paintonce import BadInput
from paintonce.ipc.tables import Table
from tests.painting.conftest import picture
from tests.painting.test_batches import priced, snapshot


def write_export(path, titles, photo):
    """As Shopify writes it: a product's later rows leave its title and type empty, and some hold only a photo."""
    with path.open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["Title", "Type", "Variant SKU", "Image Src"])
        for number, title in enumerate(titles):
            rows.writerow([title, "Jug" if number % 4 == 3 else "Mug", f"{2 * number:05}", photo])
            rows.writerows([["", "", f"{2 * number + 1:05}", photo], ["", "", "", photo]])


def test_the_shops_job_from_the_command_line(direct):
    shop, name = priced(direct, "0.10 USD"), f"{direct.name}-products"
    (photo := shop.folder / "photo.png").write_bytes(picture())
    titles, first, second = (
        [f"item {n}" for n in range(8)],
        shop.folder / f"{name}.csv",
        shop.folder / "next (1).csv",
    )
    write_export(first, titles, photo)
    ugly, better_before = shop.out / "00004.jpg", shop.out / "00010.jpg"

    def run(*words):
        done = shop.cli(*words)
        assert done.returncode == 0, done.stderr
        return done.stdout + done.stderr, shop.vendor.charges

    said, charges = run(
        *("batch", first, "-m", shop.model, "--prompt", "Studio photo of {Title}", "--image", "{Image Src}"),
        *("--fill-down", "Title", "--fill-down", "Type", "--where", "Type=Mug", "--where", "Variant SKU!="),
        *(
            "--out",
            shop.out / "{Variant SKU}.jpg",
            "--fit",
            "96x48",
            "--budget",
            "4 USD",
            "--sample",
            "3",
            "-y",
        ),
    )
    assert (charges, [path.stem for path in shop.files]) == (3, ["00002", "00008", "00012"])
    assert run("rerun", name, "-y")[1] == len(shop.files) == 12
    assert {Image.open(path).size for path in shop.files} == {(96, 48)}

    run("reject", ugly, better_before)
    assert shop.cli("redo", name).returncode == 2
    said, charges = run("redo", name, "-y")
    assert (charges, "2 pictures costs 0.20 USD" in said, "1.20 USD spent" in said) == (14, True, True)
    said, charges = run("redo", name, "-y")
    assert (charges, "Nothing to redo" in said) == (14, True)
    run("keep", better_before, "--take", "1")

    titles[0] = "a new item"
    write_export(second, [*titles, "one more"], photo)
    said, charges = run("rerun", name, second, "-y")
    assert (charges, "2 new, 2 changed, 10 already bought" in said, len(shop.files)) == (18, True, 14)
    chosen = {cell.job.files[0].path: cell.job for cell in shop.client.batch_results(name)[1]}
    assert [(chosen[str(path)].take, chosen[str(path)].verdict) for path in (ugly, better_before)] == [
        (2, None),
        (1, "kept"),
    ]


def test_rerun_remembers_the_folder_and_the_model_and_a_change_of_options_is_named(direct, monkeypatch):
    monkeypatch.chdir(direct.folder)
    (sheet := direct.folder / "a.txt").write_text("a\nb\nc\n")
    name = direct.client.batch(sheet, models=[direct.name], name=f"{direct.name}-a", out="out", limit=1).name
    monkeypatch.chdir("/")
    direct.configure(default_model="another-model")
    assert direct.settle(plan := direct.client.rerun(name)).states == {"completed": 3}
    assert (plan.new + plan.changed, len(direct.files), direct.vendor.charges) == (2, 3, 3)

    monkeypatch.chdir(direct.folder)
    notes = direct.client.batch(
        sheet, models=[direct.model], out="out", prompt="red {prompt}", dry_run=True
    ).notes
    assert [note for note in notes if "last time" in note] == [
        "--prompt was '{prompt}' last time, and is now 'red {prompt}'."
    ]
    sheet.unlink()
    with pytest.raises(BadInput, match="has gone"):
        direct.client.rerun(name)


ROWS = [{"prompt": f"p{n}", "a=b": kind} for n, kind in enumerate(["Mug", " mug ", "", "Jug", "Cup", "Mug"])]


@pytest.mark.parametrize(
    ("options", "chosen"),
    [
        ({"where": ["a=b=MUG"]}, [0, 1, 5]),
        ({"where": ["a=b=Jug", "a=b=Cup"]}, [3, 4]),
        ({"where": ["a=b!=Mug", "a=b!="]}, [3, 4]),
        ({"where": ["a=b="]}, [2]),
        ({"where": ["a=b=Mug"], "fill_down": ["A=B"], "limit": 3}, [0, 1, 2]),
        ({"sample": 2}, [1, 4]),
    ],
)
def test_which_rows_are_chosen(direct, options, chosen):
    plan = direct.batch(ROWS, dry_run=True, **options)
    assert ([sample.prompt for sample in plan.samples], plan.left_out) == (
        [f"p{n}" for n in chosen],
        6 - len(chosen),
    )


@pytest.mark.parametrize(
    ("where", "words"), [("kind=x", "no column"), ("a=b=Vase", "'Mug'"), ("Mug", "COLUMN=VALUE")]
)
def test_a_condition_that_cannot_hold_is_explained(direct, where, words):
    with pytest.raises(BadInput, match=words):
        direct.batch(ROWS, where=[where])


def test_identical_rows_are_numbered_over_the_whole_sheet(direct):
    direct.run_batch("aaa", sample=1)
    (sampled,) = snapshot(direct).items()
    direct.run_batch("aaa")
    assert (sampled[0].endswith("_2.png"), sampled in snapshot(direct).items(), direct.vendor.charges) == (
        True,
        True,
        3,
    )


def test_faults_name_their_way_past_and_skipped_rows_keep_their_queued_work(direct):
    for name in "ab":
        (direct.folder / f"{name}.png").write_bytes(picture())
    rows = [{"prompt": "x", "photo": "a"}, {"prompt": "y", "photo": "b"}, *[{"prompt": "", "photo": "a"}] * 9]
    options = {"images": [f"{direct.folder}/{{photo}}.png"]}
    with pytest.raises(
        BadInput, match=r"is empty. \(lines 3-11\)\s+--fill-down prompt.*--skip-faults"
    ) as refusal:
        direct.batch(rows, **options)
    assert "\n" not in refusal.value.next_step
    direct.client.pause(direct.name)
    assert direct.batch(rows, skip_faults=True, **options).new == 2
    (direct.folder / "b.png").unlink()
    plan = direct.batch(rows[::-1], skip_faults=True, **options)
    assert (len(plan.faults), plan.dropped, plan.queued) == (2, 0, 2)
    direct.client.resume(direct.name)
    assert direct.settle(plan).states == {"completed": 2}


def test_a_failed_formula_is_a_fault_of_its_row_alone(direct):
    sheet = direct.folder / "formulas.csv"
    sheet.write_text("sku,prompt,stock\n1,mug,#REF!\n2,#N/A,5\n#VALUE!,cup,5\n")
    options = {"models": [direct.model], "out": f"{direct.folder}/{{sku}}.png", "dry_run": True}
    with pytest.raises(BadInput, match=r"(?s)'prompt' cell holds #N/A.*line 3.*'sku' cell holds #VALUE!"):
        direct.client.batch(sheet, **options)
    plan = direct.client.batch(sheet, skip_faults=True, **options)
    assert (plan.new, len(plan.faults)) == (1, 2)
    assert direct.client.batch(sheet, where=["sku=1"], **options).new == 1


def test_html_in_a_cell_is_sent_only_as_the_user_says(direct):
    rows = ["<p>Red&nbsp;<b>mug</b></p><style>p {}</style><p>Tall</p>", "a <lora:mug:1> sign, 1 < 2"]
    with pytest.raises(BadInput, match=r"holds HTML. \(line 1\)\s+--html strip"):
        direct.batch(rows)
    for html, sent in ("strip", "Red mug Tall"), ("keep", rows[0]):
        assert [each.prompt for each in direct.batch(rows, html=html, dry_run=True).samples] == [
            sent,
            rows[1],
        ]


def test_hidden_rows_are_left_out_and_keep_what_they_have(direct):
    options = {"models": [direct.model], "name": f"{direct.name}-book", "out": direct.out}
    table = Table(["prompt"], [["a"], ["b"], ["c"]], [2, 3, 4], hidden=[2])
    direct.settle(direct.client.batch(table, **options))
    table.hidden = [0]
    assert direct.settle(direct.client.batch(table, **options)).states == {"completed": 3}
    assert sorted(direct.prompts) == ["a", "b", "c"]


def test_a_number_that_a_workbook_shows_in_a_format_reaches_an_option_as_its_value(tasks):
    table = Table(["prompt", "seed"], [["15% off", "1,234"]], [2], as_read_by_0_1={0: ["0.15 off", "1234"]})
    tasks.settle(plan := tasks.client.batch(table, models=[tasks.model], seeds=["{seed}"], out=tasks.out))
    (cell,) = tasks.client.batch_results(plan.name)[1]
    assert (cell.job.prompt, cell.job.request["seed"]) == ("15% off", 1234)


def test_fitting_is_free_and_never_stretches(direct):
    for fit, size in ("128x64", (128, 64)), ("32x32", (32, 32)), (None, (64, 64)):
        direct.run_batch("a", fit=fit)
        (fitted,) = map(Image.open, direct.files)
        assert (fitted.size, fitted.getpixel((size[0] // 2, 0))) == (size, (0, 128, 128))
        assert (fitted.getpixel((0, 0)) == (255, 255, 255)) == (fit == "128x64")
    with pytest.raises(BadInput, match="over the limit"):
        direct.batch("a", fit="9000x9000")
    assert direct.vendor.charges == 1

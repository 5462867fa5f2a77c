"""`paintonce review` without a browser. The page itself is tested in tests/browser."""

import shutil
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import pytest

from paintonce import BadInput, Money, Price, Redo
from paintonce.ipc.batches import Balance
from paintonce.ipc.gallery import SEARCH, Search, fold
from paintonce.ipc.tables import Table
from paintonce.reports.captions import identifying_columns
from paintonce.review import summaries
from paintonce.testing import Daemon, until
from tests.reviewing import reviewing
from tests.test_sheet import job, picture, sheet, targets

ROWS = [{"sku": f"A{n}", "title": title, "prompt": f"hills {n}"} for n, title in enumerate(["Café", "Tea"])]


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with Daemon(tmp_path_factory.mktemp("review")) as daemon:
        client = daemon.start().client
        client.batch(
            ROWS, name="mugs & more", models=["sketch"], size="64x64", out=f"{daemon.out}/{{sku}}.png"
        )
        assert client.batch_status("mugs & more", 120).finished
        yield daemon


@pytest.fixture(scope="module")
def review(daemon):
    # The "browser" copies its argument and the file that it names.
    opener = daemon.folder / "browser"
    opener.write_text(
        '#!/bin/sh\nf=${1#file://}; (echo "$1"; stat -c %a "$f"; cat "$f") > part; mv part opened\n'
    )
    opener.chmod(0o755)
    with reviewing(daemon, "mugs & more", environ={"BROWSER": str(opener)}) as review:
        yield review


@pytest.fixture(scope="module")
def page(review):
    link = urlsplit(review.link)
    origin = f"http://{link.netloc}"
    with httpx.Client(
        base_url=origin + link.path, headers={"Origin": origin}, trust_env=False, timeout=60
    ) as page:
        yield page


def call(page, method, **params):
    return page.post(f"api/{method}", json={"name": "mugs & more"} | params)


def test_the_browser_gets_the_link_in_a_private_file_and_not_as_an_argument(daemon, review):
    until((opened := daemon.folder / "opened").exists)
    argument, mode, content = opened.read_text().split("\n")
    secret = urlsplit(review.link).path
    assert review.link.endswith("/?batch=mugs+%26+more")
    assert (secret in argument, mode, secret in content) == (False, "600", True)


def test_nothing_is_served_without_the_secret_or_to_another_page(page):
    front = page.get("")
    assert front.status_code == 200 and "default-src 'none'" in front.headers["Content-Security-Policy"]
    (tile,) = call(page, "tiles", positions=[0]).json()
    for path in ("", "main.js", "changes", f"pictures/{tile['takes'][0]['images'][0]}"):
        for wrong in ("/", "/wrong/", "/%C3%A9/"):
            assert page.get(page.base_url.copy_with(raw_path=(wrong + path).encode())).status_code == 403
        assert page.get(path, headers={"Origin": "http://127.0.0.1:1"}).status_code == 403
        assert page.get(path, headers={"Host": "other.test"}).status_code == 403
    unsigned = page.build_request("POST", "api/pause", json={"name": "mugs & more"})
    del unsigned.headers["Origin"]
    assert page.send(unsigned).status_code == 403


def test_a_picture_is_served_by_id_and_only_while_it_is_a_picture(daemon, page):
    def image_id():
        return call(page, "tiles", positions=[1]).json()[0]["takes"][0]["images"][0]

    file, before = daemon.out / "A1.png", image_id()
    original = file.read_bytes()
    assert page.get(f"pictures/{before}").content == original
    assert page.get(f"thumbnails/{before}").headers["Content-Type"] == "image/jpeg"
    assert page.get("pictures/" + str(file).replace("/", "%2F")).status_code == 404
    file.write_text("<svg onload='alert(1)'/>")
    assert image_id() != before
    assert [page.get(f"{kind}/{image_id()}").status_code for kind in ("pictures", "thumbnails")] == [415, 415]
    file.write_bytes(original)


def test_bad_calls_are_explained(daemon, page):
    for method, params, status in [
        ("tiles", {"positions": [-1]}, 400),
        ("tiles", {"positions": list(range(201))}, 400),
        ("search", {"verdict": "lovely"}, 400),
        ("judge", {"verdict": "kept", "jobs": [str(daemon.out / "A0.png")]}, 400),
        ("judge", {"verdict": "kept", "jobs": ["0" * 12]}, 404),
        ("outline", {"name": "mugs"}, 404),
    ]:
        assert call(page, method, **params).status_code == status, (method, params)
    assert page.post("api/outline", content=b"\xff{").status_code == 400
    unknown = daemon.run("review", "mugs & mor", "--no-open")
    assert (unknown.returncode, unknown.stdout, "mugs & more" in unknown.stderr) == (2, "", True)


def test_a_search_finds_what_is_shown(daemon, page):
    for text, positions in [
        ("CAFE", [0]),
        ("a1.PNG", [1]),
        ("hills", [0, 1]),
        ("sketch", []),
        ("tea café", []),
    ]:
        assert call(page, "search", text=text).json()["positions"] == positions
    assert daemon.client.call(SEARCH, Search(name="mugs & more", text="tea", columns=[99])).positions == []
    assert fold("Straße ŁÓDŹ İ Ｘ が") == fold("STRASSE lodz i x が") != fold("strasse lodz i x か")


def test_keeping_puts_the_file_back_in_the_batch_that_is_shown(daemon, page):
    client = daemon.client
    client.batch(ROWS, name="newer", models=["sketch"], size="64x64", out=f"{daemon.folder}/new/{{sku}}.png")
    assert client.batch_status("newer", 120).finished
    (file := daemon.out / "A0.png").unlink()
    (take,) = call(page, "tiles", positions=[0]).json()[0]["takes"]
    assert take["gap"]["kind"] == "File deleted"
    call(page, "judge", verdict="kept", jobs=[take["job"]]).raise_for_status()
    until(file.exists)


@pytest.mark.parametrize(
    ("columns", "rows", "expected"),
    [
        ("prompt", ["a fox", "a hen"], ""),
        ("Type,Price,Title,Variant SKU", ["Mug,3,Red,A1", "Mug,4,Blue,A2"], "Title,Variant SKU"),
        ("Body,Photo,ref", ["<p>a</p>,https://a.test/1,7", "<p>b</p>,https://a.test/2,8"], "ref"),
        ("colour,size,side", [f"{c},{s},{t}" for c in "rg" for s in "SM" for t in "fb"], "colour,size,side"),
        ("sku,note", ["A1,"], "sku"),
    ],
)
def test_the_columns_that_identify_a_row_are_short_and_tell_rows_apart(columns, rows, expected):
    table = Table(columns.split(","), [row.split(",") for row in rows], [])
    assert ",".join(table.columns[index] for index in identifying_columns(table)) == expected


def test_a_sheet_names_its_files_and_is_not_replaced_by_one_of_missing_files(tmp_path):
    (folder := tmp_path / "shots").mkdir()
    jobs = [job(files=[picture(folder / name)]) for name in ("one.png", "two.png")]
    assert "<figcaption>one.png" in (text := sheet(folder, jobs).read_text()) and "sku-1." in text
    folder.rename(moved := tmp_path / "final")
    page = moved / "grid.sheet.html"
    for _ in ("all are missing", "one has been delivered again"):
        with pytest.raises(BadInput, match="left as it is"):
            sheet(folder, jobs, out=page)
        assert page.read_text() == text and all(map(Path.exists, targets(page, "src")))
        folder.mkdir(exist_ok=True)
        shutil.copy(moved / "one.png", folder)
    (moved / "two.png").unlink()  # now no page can show it
    assert "2 rows · 1 picture ·" in sheet(folder, jobs, out=page).read_text()


def test_costs_are_rounded_up_and_what_is_left_down():
    cost, worst, left, limit = (Money.parse(f"{n} USD") for n in ("0.3161175", "1.2301", "4.6899", "5"))
    offer = summaries.offer(
        Redo(takes=[], price=Price(1, [cost], [worst]), balances=[Balance(limit, cost, left, [])])
    )
    assert [offer[name] for name in ("price", "worst", "left")] == [
        "0.317 USD",
        "1.24 USD",
        "4.68 USD of 5.00 USD",
    ]

import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import unquote

import pytest
from PIL import Image

from paintonce import BadInput, File, Job, Money, Problem, State
from paintonce.ipc.batches import Cell, Layout, ModelTotals
from paintonce.ipc.paintings import Spent
from paintonce.ipc.tables import Table
from paintonce.reports.sheet import write_sheet
from paintonce.reports.sheet_thumbnails import thumbnail
from paintonce.testing import until

HOSTILE = """"'></p></script><img src=x onerror="document.title='hacked'">
<script>document.title='hacked'</script>{{7*7}}"""
PROBE = """<script>
addEventListener("load", async () => {
  const loaded = (image) => image.naturalWidth || new Promise((done) => { image.onload = image.onerror = done; });
  const images = [...document.images].slice(0, 3), last = [...document.images].at(-1);
  await Promise.all(images.map(loaded));
  const farBefore = last.naturalWidth;
  last.closest(".row").scrollIntoView();
  await loaded(last);
  const visible = () => [...document.querySelectorAll(".row")].filter((row) => row.offsetHeight).map(
    (row) => row.querySelector(".prompt").textContent).filter((prompt) => prompt !== "filler");
  const after = (id, value) => {
    const field = document.getElementById(id);
    field.value = value;
    field.dispatchEvent(new Event("input"));
    return visible();
  };
  const found = JSON.stringify({
    widths: images.map((image) => image.naturalWidth), far: [farBefore, last.naturalWidth],
    byPrompt: after("words", "FOX red"), byColumn: after("words", "sku-2."), all: after("words", ""),
    missing: after("kind", ".gap"), failed: after("kind", "[data-kind='Failed']"), title: document.title,
  });
  console.log(`FOUND ${encodeURIComponent(found)} END`);
});
</script>"""


def picture(path, size=(800, 600)):
    Image.new("RGB", size, "teal").save(path)
    return File(str(path), "image/png", "0" * 64, *size, None, True)


def job(prompt="a fox", state=State.COMPLETED, model="acme/one", **facts):
    return Job("0123abcd", "painting.generate", "acme", state, 0, prompt=prompt, model=model, **facts)


def sheet(folder, jobs, variants=("acme/one",), out=None, name="grid", models=()):
    status = SimpleNamespace(name=name, folder=str(folder), balances=[], finished=True, models=models)
    table = Table(["sku"], [[f"sku-{row}."] for row in range(len(jobs))], list(range(len(jobs))))
    cells = [Cell(position, each) for position, each in enumerate(jobs) if each]
    return write_sheet(status, Layout(table, list(variants)), cells, out)


def targets(page, attribute):
    links = re.findall(rf'<(?:a|img) [^>]*{attribute}="([^"]*)"', page.read_text())
    assert all(re.fullmatch(r"[\w.~%-][\w.~%/-]*", link, re.ASCII) for link in links)
    return [(page.parent / unquote(link)).resolve() for link in links]


def found_in_browser(page):
    """In real time: --virtual-time-budget can run out before a frame is drawn, and lazy loading needs one."""
    page.write_text(page.read_text() + PROBE)
    flags = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
        --disable-component-update --disable-sync --window-size=1000,1400 --enable-logging=stderr"""
    as_root = ["--no-sandbox"] * (os.geteuid() == 0)
    profile, log = page.with_name("profile"), page.with_name("chromium.log")
    command = ["chromium", *flags.split(), *as_root, f"--user-data-dir={profile}", page.as_uri()]
    with log.open("wb") as stderr, subprocess.Popen(command, stderr=stderr, process_group=0) as browser:
        try:
            found = until(lambda: re.search(rb"FOUND (\S+) END", log.read_bytes()), 120)
        finally:
            os.killpg(browser.pid, signal.SIGKILL)
    return json.loads(unquote(found[1]))


def test_a_real_batch_gets_a_sheet_beside_its_pictures(idle_daemon, task_vendor):
    model = idle_daemon.use(task_vendor)
    client = idle_daemon.start().client
    rows = [{"prompt": "a fox"}, {"prompt": "a hen"}]
    client.batch(rows, name="grid", models=[model], seeds=[1, 2], out=idle_daemon.out)
    assert client.batch_status("grid", wait=120).finished
    page = Path(idle_daemon.run("sheet", "grid").stdout.strip())
    assert page == idle_daemon.out / "grid.sheet.html"
    assert targets(page, "href") == [Path(cell.job.files[0].path) for cell in client.batch_results("grid")[1]]
    assert "0.56 CNY" in page.read_text() and "seed 2" in page.read_text()
    assert task_vendor.charges == 4


def test_links_lead_to_the_originals_whatever_their_names(tmp_path):
    names = ["javascript:x.png", "50% #1 & a?.png", "狐狸 'q'.png"]
    jobs = [job(files=[picture(tmp_path / name)]) for name in names]
    (tmp_path / "deep/er").mkdir(parents=True)
    (tmp_path / "link").symlink_to("deep/er")
    for out in (None, tmp_path / "link/my #1.html"):
        page = sheet(tmp_path, jobs, out=out, name="../a/b")
        assert page.parent == (tmp_path / "deep/er" if out else tmp_path)
        assert targets(page, "href") == [tmp_path / name for name in names]
        assert [Image.open(path).size for path in targets(page, "src")] == [(400, 300)] * 3
        assert page.read_text().count('loading="lazy"') == 3


def test_each_empty_cell_says_why(tmp_path):
    gone, broken = picture(tmp_path / "gone.png"), picture(tmp_path / "broken.png")
    os.unlink(gone.path)
    Path(broken.path).write_text("<svg/>")
    jobs = [
        job(state=State.FAILED, error=Problem("BLOCKED", "acme blocked it.")),
        job(state=State.PENDING, paused=Problem("NO_CREDIT", "acme has no credit.")),
        job(state=State.RUNNING),
        job(state=State.FAILED, flagged=[picture(tmp_path / "flagged.png")]),
        job(files=[gone]),
        job(state=State.CANCELLED, error=Problem("JOB_CANCELLED", "Cancelled.")),
        job(files=[broken]),
        None,
    ]
    page = sheet(tmp_path, jobs, variants=["a", "b"])
    text = page.read_text()
    reasons = ["Failed", "Paused", "Painting", "Flagged", "File deleted", "Cancelled", "Removed"]
    assert re.findall("<b>(.*?)</b>", text) == reasons
    assert "acme blocked it." in text and "acme has no credit." in text and "No preview" in text
    assert targets(page, "href") == [Path(broken.path)] and not targets(page, "src")


def test_totals_keep_currencies_apart_and_never_call_unknown_zero(tmp_path):
    def cost(amount, billed="yes"):
        return Spent(
            group={}, billed=billed, charges=2, money=amount and Money.parse(amount), estimated=False
        )

    spent = [cost("0.10 USD"), cost("0.20 USD"), cost("0.05 USD", "maybe"), cost("1 CNY"), cost(None)]
    models = [
        ModelTotals("acme/one", 5, 3, 1, 1, spent, 3),
        ModelTotals("acme/two", 1, 1, spent=[cost(None)]),
    ]
    unknown = "an unknown amount for 2 requests"
    assert re.findall("<td>(.*?)</td>", sheet(tmp_path, [job()], models=models).read_text()) == [
        *("acme/one", "0 of 1", "3.0 s", "1 (25.0%)", f"1.00 CNY + 0.30 USD + perhaps 0.05 USD + {unknown}"),
        *("acme/two", "0 of 0", "unknown", "0", unknown),
    ]


def test_a_second_run_remakes_only_the_thumbnails_of_changed_pictures(tmp_path):
    jobs = [job(files=[picture(tmp_path / name)]) for name in ("kept.png", "retouched.jpg")]
    kept, stale = targets(sheet(tmp_path, jobs), "src")
    kept.write_text("not made again")
    (notes := kept.with_name("notes.jpg")).write_text("the user's")
    picture(tmp_path / "retouched.jpg", (900, 900))
    _, fresh = targets(sheet(tmp_path, jobs), "src")
    assert kept.read_text() == "not made again" and Image.open(fresh).size == (400, 400)
    assert notes.exists() and not stale.exists()


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P", "L", "1", "CMYK"])
def test_any_colour_mode_gets_a_thumbnail(tmp_path, mode):
    Image.new(mode, (500, 500)).save(path := tmp_path / "picture.tiff")
    assert thumbnail(str(path)).startswith(b"\xff\xd8")


@pytest.mark.parametrize(
    "out", ["mine.html", "link.html", "folder", "missing/a.html", "mine.html/a", "x" * 300]
)
def test_a_bad_place_is_refused_and_nothing_is_overwritten(tmp_path, out):
    (tmp_path / "mine.html").write_text("<!doctype html>mine")
    (tmp_path / "link.html").symlink_to("nowhere")
    (tmp_path / "folder").mkdir()
    with pytest.raises(BadInput):
        sheet(tmp_path, [job()], out=tmp_path / out)
    assert sorted(os.listdir(tmp_path)) == ["folder", "link.html", "mine.html"]
    assert (tmp_path / "mine.html").read_text() == "<!doctype html>mine"


@pytest.mark.skipif(not shutil.which("chromium") and "CI" not in os.environ, reason="chromium is not on PATH")
def test_in_a_browser_thumbnails_load_lazily_the_filter_works_and_a_hostile_prompt_stays_text(tmp_path):
    jobs = [
        *(job("a red fox", files=[picture(tmp_path / f"fox #{seed}.png")]) for seed in (1, 2)),
        job(HOSTILE, files=[picture(tmp_path / "hostile.png")], model=HOSTILE),
        job(HOSTILE, State.FAILED, error=Problem("BLOCKED", HOSTILE)),
        *[job("a blue fox", State.PENDING)] * 2,
        *[job("filler", files=[picture(tmp_path / "filler.png")])] * 200,
    ]
    page = sheet(tmp_path, jobs, variants=["acme/one", HOSTILE], name=HOSTILE, out=tmp_path / "a #1.html")
    assert found_in_browser(page) == {
        "widths": [400] * 3,
        "far": [0, 400],
        "byPrompt": ["a red fox"],
        "byColumn": ["a blue fox"],
        "all": ["a red fox", HOSTILE, "a blue fox"],
        "missing": [HOSTILE, "a blue fox"],
        "failed": [HOSTILE],
        "title": f"{' '.join(HOSTILE.split())} · contact sheet",
    }

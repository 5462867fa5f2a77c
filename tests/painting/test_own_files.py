"""Nothing of the user's is destroyed unasked, and nothing of paintonce's is taken for the user's."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from paintonce import BadInput, Client
from paintonce.reports.export import replace_own
from paintonce.testing import until
from tests.painting.conftest import content, picture
from tests.terminal import Terminal
from tests.test_sheet import job, sheet


def test_rm_counts_the_paid_pictures_that_have_no_other_copy(direct):
    kept, converted, deleted, changed, linked = (
        direct.paint(out=direct.out / name) for name in ("a.png", "b.jpg", "c.png", "d.png", "e.png")
    )
    undelivered, free = direct.paint(out=None, n=2), direct.paint(out=None, model="sketch", size="64x64")
    (direct.out / "c.png").unlink()
    (direct.out / "d.png").write_bytes(picture())
    (direct.out / "e.png").unlink()
    (direct.out / "e.png").symlink_to(direct.daemon.paths.files / f"{linked.files[0].sha256}.png")
    jobs = [kept, converted, free, deleted, changed, linked, undelivered]
    assert [direct.client.quote_remove([each.id]).only_copies for each in jobs] == [0, 0, 0, 1, 1, 1, 2]

    refusal = direct.cli("rm", kept.id, undelivered.id)
    assert refusal.returncode == 2 and "only copy of 2 paid pictures" in refusal.stderr
    assert direct.cli("rm", kept.id, converted.id, free.id).returncode == 0
    assert direct.cli("rm", undelivered.id, "--yes").returncode == 0
    assert len(direct.client.jobs(queue=direct.name)) == 3


def test_rm_of_a_batch_loses_nothing_that_another_batch_holds(direct):
    first, _ = direct.run_batch(["a fox", "a hen"])
    direct.run_batch(["a fox"], name=f"{direct.name}-other")
    shutil.rmtree(direct.out)
    assert direct.client.quote_remove(batch=first.name).only_copies == 1


def test_rm_asks_about_a_picture_still_looked_for_and_again_if_more_has_ended_since(tasks):
    tasks.vendor.seconds, tasks.vendor.waiting = 90, "RUNNING"
    cancelled, running = tasks.start("a fox"), tasks.start("a hen", out=None)
    until(lambda: all(each.task_id for each in tasks.client.jobs([cancelled.id, running.id])))
    tasks.wait(tasks.client.cancel(cancelled.id))
    with Terminal(tasks.daemon, "rm", cancelled.id, running.id) as terminal:
        terminal.expect("stops looking for the pictures of 1 request")
        tasks.wait(tasks.client.cancel(running.id))
        terminal.type("y\n")
        terminal.expect("2 requests")
        terminal.type("n\n")
        assert terminal.wait() == 2
    assert len(tasks.client.jobs([cancelled.id, running.id])) == 2


def test_an_export_replaces_only_its_own_unedited_file(tmp_path):
    out, hashes = tmp_path / "results.csv", tmp_path / "hashes"
    out.touch(0o600)
    for data in (b"first", b"second"):
        replace_own(out, data, hashes)
    assert (out.read_bytes(), out.stat().st_mode & 0o777) == (b"second", 0o600)

    shutil.copy(out, copy := tmp_path / "copy.csv")
    (link := tmp_path / "link.csv").symlink_to(out)
    (mine := tmp_path / "mine.csv").write_text("job_no,state,billed_amount\n")
    for path in (copy, link, mine, tmp_path):
        with pytest.raises(BadInput):
            replace_own(path, b"third", hashes)
    replace_own(copy, b"second", hashes)
    out.write_bytes(b"second, with a remark")
    with pytest.raises(BadInput, match="edited"):
        replace_own(out, b"third", hashes)
    assert (out.read_bytes(), copy.read_bytes()) == (b"second, with a remark", b"second")


def test_a_sheet_replaces_only_an_unedited_sheet(tmp_path):
    page = sheet(tmp_path, [job("a fox")]).rename(tmp_path / "moved.html")
    assert "a hen" in sheet(tmp_path, [job("a hen")], out=page).read_text()
    for text in (page.read_text() + "a remark", "<!doctype html><!-- paintonce contact sheet -->\n<html>"):
        page.write_text(text)
        with pytest.raises(BadInput, match="edited"):
            sheet(tmp_path, [job()], out=page)
        assert page.read_text() == text
    (tmp_path / "new.html.thumbnails").symlink_to(tmp_path)
    with pytest.raises(BadInput, match="link"):
        sheet(tmp_path, [job()], out=tmp_path / "new.html")


def test_a_file_in_the_way_is_found_before_paying_whatever_its_ending(direct):
    direct.out.mkdir()
    rows, out = [{"prompt": "a fox", "sku": "a"}], f"{direct.out}/{{sku}}"
    for name, n in (("a.png", 1), ("a.webp", 1), ("a.svg", 1), ("a-2.jpg", 2)):
        (direct.out / name).write_text("mine")
        with pytest.raises(BadInput, match=f"{name} exists"):
            direct.batch(rows, out=out, n=n)
    with pytest.raises(BadInput, match=r"a-2\.jpg exists"):
        direct.start(out=direct.out / "a.jpg", n=2)
    with pytest.raises(BadInput, match="also the file of line"):
        direct.batch([{"prompt": "a fox", "sku": "b"}, {"prompt": "a hen", "sku": "b.png"}], out=out)

    direct.client.pause(direct.name)
    direct.batch(rows, out=f"{direct.out}/free/{{sku}}")
    with pytest.raises(BadInput, match="exists"):
        direct.batch(rows, out=out)
    assert direct.vendor.charges == 0


def test_the_users_copy_of_a_picture_is_theirs(direct):
    direct.run_batch(["a fox"], out=direct.out / "fox.png")
    shutil.copy(direct.out / "fox.png", direct.out / "best.png")
    direct.run_batch(["a red fox"], out=direct.out / "fox.png")
    with pytest.raises(BadInput, match="exists"):
        direct.start(out=direct.out / "best.png")


@pytest.mark.parametrize("ending", ["", ".png", ".jpg"])
def test_a_file_whose_delivery_was_not_recorded_is_still_ours(direct, ending):
    out = f"{direct.out}/{{sku}}{ending}"
    plan, _ = direct.run_batch([{"prompt": "a fox", "sku": "a"}], out=out)
    (path,) = direct.files
    direct.vendor.image = lambda sale, index=0: picture(colour="orange")
    before = path.read_bytes()
    # As a crash leaves it between the file and the commit.
    with closing(sqlite3.connect(direct.daemon.paths.database, timeout=30)) as db, db:
        db.execute("DELETE FROM delivery WHERE path = ?", (str(path),))
        db.execute("UPDATE purchase SET stage = 'stored' WHERE batch = ?", (plan.name,))
    direct.run_batch([{"prompt": "a red fox", "sku": "a"}], out=out)
    assert direct.files == [path] and path.read_bytes() != before


def test_changing_out_buys_nothing_and_swaps_no_pictures_of_identical_rows(direct):
    def run(folder, *skus):
        rows = [{"prompt": "a mug", "sku": sku} for sku in skus]
        return direct.batch(rows, out=f"{direct.out}/{folder}/{{sku}}.png")

    direct.client.pause(direct.name)
    run("one", "a", "b", "c")
    plan = run("one", "c", "b")
    direct.client.resume(direct.name)
    direct.settle(plan)
    direct.settle(run("two", "c", "b"))
    assert direct.vendor.charges == 2
    for name in ("b.png", "c.png"):
        assert (direct.out / "two" / name).read_bytes() == (direct.out / "one" / name).read_bytes()
    direct.settle(run("three", "x", "y", "z"))
    assert direct.vendor.charges == 3


def test_a_client_can_be_kept_from_replacing_the_pictures_of_others(tasks):
    path = tasks.out / "logo.png"
    with Client(tasks.daemon.paths.data, name="guest", autostart=False, environ={}) as guest:
        options = {"model": tasks.model, "out": path, "replace_own_only": True}
        held = tasks.vendor.hold("submit")
        late = guest.paint("a fox", **options)
        until(held.reached.is_set)
        logo = content(tasks.paint(out=path, model="sketch", size="64x64"))
        held.release()
        assert Path(tasks.wait(late).files[0].path).name == "logo~2.png"
        with pytest.raises(BadInput, match="another client's"):
            guest.paint("a hen", **options)
    assert (path.read_bytes(), tasks.vendor.charges) == (logo, 1)

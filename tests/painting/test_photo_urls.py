"""Photos by URL and by a cell's name, and padded numbers."""

import itertools
import threading
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from paintonce import BadInput, StorageError
from paintonce.ipc.batches import BATCH_PROGRESS, Ticket
from paintonce.ipc.paths import Paths
from paintonce.ipc.upkeep import SWEEP, Sweep
from paintonce.mcp.folder import Folder
from paintonce.plugins.painting.batches.photo_names import PhotoNames
from paintonce.testing import until
from tests.painting.conftest import Shop, picture
from tests.painting.test_accounts import visitor
from tests.painting.test_network import relay
from tests.painting.test_office_networks import authority as authority
from tests.painting.test_office_networks import behind_tls

_shades = itertools.count()


class Host(BaseHTTPRequestHandler):
    """Re-encodes: it never sends the same bytes twice."""

    def do_GET(self):
        self.server.seen.append((self.path, dict(self.headers)))
        if self.path.startswith("/slow"):
            self.server.go.wait(30)
        photo = picture(colour=(*divmod(next(_shades), 256), 99))
        status, headers, body = (self.server.answers.get(self.path) or [(200, {}, photo)]).pop(0)
        with suppress(OSError):
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def host():
    with ThreadingHTTPServer(("127.0.0.1", 0), Host, bind_and_activate=False) as server:
        server.request_queue_size = 64
        server.server_bind()
        server.server_activate()
        server.seen, server.answers, server.go = [], {}, threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.go.set()
        server.shutdown()


def rows(host, *paths):
    return [{"prompt": f"row {n}", "photo": f" {host.url}/{path} "} for n, path in enumerate(paths)]


def test_a_copy_stands_for_its_url_until_the_user_asks_again(daemon, direct_vendor, host, tmp_path):
    shop, sheet = Shop(daemon, direct_vendor, tmp_path), rows(host, "a", "b c", "a", "d")

    def run(**options):
        plan = shop.batch(sheet, images=["{photo}"], **options)
        if plan.admitted:
            assert shop.settle(plan).finished
        return plan.new, plan.changed, plan.bought, len(host.seen)

    assert run(limit=2, dry_run=True) == (2, 0, 0, 2)
    assert run() == (4, 0, 0, 3)
    daemon.kill()
    daemon.start().client.call(SWEEP, Sweep(now=True))
    assert run(limit=1) == (0, 0, 1, 3)
    assert run(refetch=True, dry_run=True) == (0, 4, 0, 6)
    with pytest.raises(BadInput, match="approved"):
        run(refetch=True, approved=0)
    assert run() == (0, 0, 4, 9)
    assert run(refetch=True, ticket="once") == (0, 4, 0, 12)
    run(refetch=True, ticket="once")  # as after a lost connection
    assert run() == (0, 0, 4, 15)
    assert shop.client.rerun(f"{shop.name}-batch").bought == 4
    sheet[3]["photo"] = f"{host.url}/d?v=2"
    assert run() == (1, 0, 3, 16)
    for file in daemon.paths.files.glob("*.png"):
        file.unlink()
    assert run(dry_run=True) == (0, 0, 4, 16)
    assert direct_vendor.charges == 9

    shown = shop.cli("rerun", f"{shop.name}-batch", "--refetch", "--dry-run")
    assert "0 new, 4 changed" in shown.stdout
    daemon.configure(files={"keep_free_mb": 1e12})
    with pytest.raises(StorageError, match="disk"):
        shop.batch(rows(host, "new"), images=["{photo}"])
    assert len(host.seen) == 19


def test_each_failed_url_is_a_fault_of_its_rows(direct, host):
    elsewhere = direct.vendor.links(direct.vendor.charge("made earlier"))[0]
    failing = {
        "gone": ((404, {}, b""), "HTTP 404"),
        "page": ((200, {}, b"<!DOCTYPE html><p>Sign in"), "web page"),
        "text": ((200, {}, b"hello"), "not a PNG"),
        "cut": ((200, {}, picture("JPEG")[:-40]), "damaged"),
        "huge": ((200, {"Content-Length": "150000001"}, b""), "limit of 150 MB"),
        "inward": ((302, {"Location": elsewhere}, b""), "private"),
        "scheme": ((302, {"Location": "file:///photo.png"}, b""), "not an http"),
        "loop": ((302, {"Location": "/loop"}, b""), "5 redirects"),
        "busy": ((429, {"Retry-After": "3600"}, b""), "HTTP 429"),
    }
    host.answers |= {f"/{path}": [answer] * 20 for path, (answer, _) in failing.items()}
    host.answers |= {"/flaky": [(503, {}, b"")], "/moved": [(301, {"Location": "/here"}, b"")]}
    sheet, port = rows(host, *failing, "flaky", "moved"), host.server_port
    odd = [f"ftp://me:hunter2@127.0.0.1:{port}/a", "http://", "http://[", "http://127.0.0.1:99999/a"]
    odd += [f"http://{user}@127.0.0.1:{port}/{n}" for n, user in enumerate(["☃:☃", "a%3Ab:c"])]
    sheet += [{"prompt": "odd", "photo": url} for url in (*odd, f"{host.url}/a?v=1, {host.url}/b")]
    with pytest.raises(BadInput) as refusal:
        direct.batch(sheet, images=["{photo}"])
    said = str(refusal.value).splitlines()
    for line, (path, (_, words)) in enumerate(failing.items(), 1):
        assert any(f"/{path} " in each and words in each and f"line {line}" in each.lower() for each in said)
    assert str(said).count("not a valid http") == 6
    assert "several URLs" in str(said)
    assert "hunter2" not in str(said)
    assert (direct.vendor.charges, direct.vendor.seen("download")) == (1, [])

    host.seen.clear()
    plan = direct.batch(sheet[:11], images=["{photo}"], skip_faults=True, dry_run=True)
    assert plan.new == 2
    assert {path[1:] for path, _ in host.seen} == set(failing)


def test_a_slow_host_shows_progress_holds_up_no_other_batch_and_can_be_cancelled(direct, host):
    sheet = rows(host, "quick", *(f"slow{n}" for n in range(9)))
    with ThreadPoolExecutor() as pool:
        call = pool.submit(direct.batch, sheet, images=["{photo}"], name="slow-host", ticket="slow-host")
        until(lambda: len(host.seen) == 7)
        until(lambda: direct.client.call(BATCH_PROGRESS, Ticket(ticket="slow-host")).done == 1)
        progress = direct.client.call(BATCH_PROGRESS, Ticket(ticket="slow-host"))
        assert (progress.step, progress.total) == ("fetching photos", 10)
        assert direct.run_batch(rows(host, "other"), images=["{photo}"])[1].finished
        assert direct.cli("cancel", "slow-host").returncode == 0
        assert call.exception(30).code == "BATCH_STOPPED"
    assert (direct.vendor.charges, len(host.seen)) == (1, 8)


def test_paint_fetches_by_the_callers_route_and_with_no_secret(direct, host, authority):
    direct.configure(headers={"X-Team": "studio"})
    host.answers["/mask"] = [(200, {}, picture(colour="white"))] * 2
    both = {"images": [f"{host.url}/photo"], "mask": f"{host.url}/mask"}
    job = direct.paint(key="by-url", **both)
    assert job.state == "completed"
    assert direct.start(key="by-url", refetch=True, **both).id == job.id
    assert [set(headers) for _, headers in host.seen] == [
        {"Host", "User-Agent", "Accept", "Accept-Encoding"}
    ] * 2
    shown = direct.cli(
        "paint", "x", "-m", direct.model, "--image", both["images"][0], "--refetch", "--dry-run"
    )
    assert (shown.returncode, len(host.seen)) == (0, 3)

    with (
        relay() as proxy,
        visitor(direct.daemon, http_proxy=f"127.0.0.1:{proxy.server_address[1]}") as client,
    ):
        client.estimate("x", model=direct.model, images=[f"{host.url}/proxied"])
        assert proxy.ports == [host.server_port]
    with behind_tls(authority, host.url) as origin:
        host.answers["/tls"] = [(200, {"Content-Length": str(len(picture()))}, picture())]
        with pytest.raises(BadInput, match="SSL_CERT_FILE"):
            direct.start(images=[f"{origin}/tls"])
        with visitor(direct.daemon, SSL_CERT_FILE=str(authority)) as client:
            assert client.estimate("x", model=direct.model, images=[f"{origin}/tls"]).price.paid == 1


def test_an_agent_may_not_name_a_url(host, tmp_path):
    with pytest.raises(BadInput, match="may not name a URL"):
        Folder(str(tmp_path), Paths.find(tmp_path / "data")).resolve(f" {host.url.upper()}/a.png")


def test_a_name_matches_as_a_person_reads_it(tmp_path):
    decomposed = unicodedata.normalize("NFD", "Café 1.JPG")
    (folder := tmp_path / "Photos ").mkdir()
    for name in (decomposed, "mug .png", "cup.png", "CUP.png", "pot.jpeg", "m2.png"):
        (folder / name).touch()
    names = PhotoNames()
    for written, meant in {"café\xa0 1.jpg": decomposed, "\u200bMug.png": "mug .png"}.items():
        assert names.find(f"{tmp_path}/photos/{written}") == f"{folder}/{meant}"
    for written in ("cup.png", "CUP.png", "m².png", "café1.jpg", "a\0/b.png"):
        assert names.find(f"{folder}/{written}") == f"{folder}/{written}"
    for written, words in {"Cup.png": r"2 files.*CUP\.png.*cup\.png", "pot.jpg": r"mean.*pot\.jpeg"}.items():
        with pytest.raises(BadInput, match=words):
            names.find(f"{folder}/{written}")


def test_templates_pad_numbers(direct):
    (direct.folder / "00042.PNG").write_bytes(picture())
    (sheet := direct.folder / "sheet.csv").write_text("Spring list\nsku,at:05\n42,noon\n")
    options = {"models": [direct.model], "dry_run": True, "out": f"{direct.out}/{{row:03}}-{{SKU:01}}.png"}
    photo = f"{direct.folder}/{{sku:05}}.png"
    (sample,) = direct.client.batch(sheet, prompt="{sku:05} {at:05}", images=[photo], **options).samples
    assert (sample.prompt, Path(sample.path).name) == ("00042 noon", "001-42.png")
    assert direct.client.batch(sheet, prompt="{sku:04}", **options).samples[0].prompt == "0042"
    for prompt, words in {"{sku:05}": "'A7' is not a whole number", "{sku:>5}": "write {sku:05}"}.items():
        with pytest.raises(BadInput, match=words):
            direct.batch([{"sku": "A7"}], prompt=prompt)

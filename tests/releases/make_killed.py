"""`python -m tests.releases.make_killed` saves the data folder of a daemon that was killed in mid-batch.

Beside the folder goes what the daemon reported just before, and what its vendor had sold. To use another
installed release, run this from a folder that holds only a link to `tests`.
"""

import os
import shutil
import tempfile
import threading
from contextlib import closing, suppress
from pathlib import Path

import apsw
import msgspec
from PIL import Image

from paintonce import Client, __version__
from paintonce.testing import Daemon, Drop, Hold, Refuse, Replace, Reply, until
from tests.releases.make import BASE_URL, OUT, Vendor, connect
from tests.simulators.dashscope import DashScopeSimulator

MODEL = f"dashscope/{DashScopeSimulator.model}"  # 0.14 CNY a picture
PHOTO = "/proc/self/cwd/photo.png"
KEYED = {"prompt": "keyed", "model": MODEL, "aspect": "16:9", "key": "keyed", "out": f"{OUT}keyed.png"}
EDIT = {"prompt": "edit", "model": "dashscope/wanx2.1-imageedit", "images": [PHOTO], "key": "edit"}
SENT_ROWS = ["delivered 1", "delivered 2", "linked", "polling", "unanswered"]
QUEUED_ROWS = [f"queued {number}" for number in range(1, 6)]
# Its budget covers seven of its ten rows.
SHEET = {
    "rows": [{"prompt": prompt} for prompt in SENT_ROWS + QUEUED_ROWS],
    "name": "sheet",
    "models": [f"office/{DashScopeSimulator.model}"],
    "aspect": "16:9",
    "out": OUT + "{prompt}.png",
}
# Its budget covers two rows.
CUT_OFF = {
    "rows": [{"prompt": f"cut off {number}"} for number in range(1, 41)],
    "name": "cut-off",
    "models": [MODEL],
    "out": OUT + "{prompt}.png",
}


def set_up(daemon, vendor):
    """The config and the photo. The key of the provider `office` is not here: it is saved with the data."""
    connect(daemon, vendor)
    daemon.environ["http_proxy"] = daemon.config.pop("proxy")  # which 0.1.0 did not record with the work
    # Three places, so that the linked, polling and unanswered rows keep the others queued.
    daemon.config["providers"]["office"] = {
        "transport": "dashscope",
        "base_url": BASE_URL,
        "allow_private_results": True,
        "concurrency": 3,
    }
    daemon.configure()
    Image.new("RGB", (512, 512), "red").save(PHOTO)


def capped_client(daemon):
    return Client(daemon.paths.data, name="capped", autostart=False, environ={})


def report(daemon):
    """What the daemon says of itself, as plain data that does not name its folder."""
    client = daemon.client
    said = {
        "jobs": client.jobs(limit=None),
        "spend": client.spend(by=["day", "provider", "model", "batch", "client"]),
        "sheet": client.batch_status("sheet"),
    }
    return msgspec.json.decode(msgspec.json.encode(said).replace(os.fsencode(daemon.paths.data), b"DATA"))


def _misbehave(vendor, call):
    """Each painting meets the fate that its prompt names."""
    if call.step == "submit":
        prompt = call.json["input"]["prompt"]
        vendor.seconds = 3600 if prompt in ("polling", "cancelled") else 0
        vendor.failing = prompt == "task failed"
        return {"unanswered": Hold(), "unreadable": Replace(Reply({"output": "in a new form"}))}.get(prompt)
    if call.step == "download":
        prompt = vendor.sales[call.match["id"]].prompt
        return {"linked": Hold(), "download failed": Refuse(Reply(b"Not now", 400))}.get(prompt)
    return None


def _paint_singles(daemon, vendor):
    client = daemon.client

    def paint(prompt):
        return client.paint(prompt, model=MODEL, key=prompt, out=f"{OUT}{prompt}.png").id

    def fail(prompt, code):
        job = client.wait(paint(prompt))
        assert job.error.code == code, job
        return job.id

    client.wait(client.paint(**KEYED, priority=3, metadata={"order": 7}).id).check()
    client.wait(client.paint(**EDIT).id).check()
    with capped_client(daemon) as capped:
        capped.wait(capped.paint("capped", model=MODEL, daily_budget=["0.20 CNY"]).id).check()
    client.remove([client.wait(paint("removed")).check().id])
    fail("task failed", "VENDOR_FAILED")
    fail("unreadable", "SUBMIT_UNCONFIRMED")

    vendor.inject("submit", Drop())
    lost = fail("recovered", "SUBMIT_UNCONFIRMED")
    client.wait(client.recover([lost], task_id=list(vendor.sales)[-1]).ids[0]).check()
    vendor.inject("submit", Drop())
    client.wait(client.resubmit([fail("resubmitted", "SUBMIT_UNCONFIRMED")]).ids[0]).check()

    fail("download failed", "DOWNLOAD_FAILED")
    running = paint("cancelled")
    until(lambda: client.get(running).task_id)
    assert client.cancel(running).billed == "yes"


def _start_sheet(daemon, vendor):
    daemon.client.batch(**SHEET, budget=["1 CNY"])

    def stuck():
        jobs = {job.prompt: job for job in daemon.client.jobs(batch="sheet")}
        downloads = {call.match["id"] for call in vendor.seen("download")}
        return (
            all(jobs[prompt].state == "completed" for prompt in SENT_ROWS[:2])
            and jobs["linked"].task_id in downloads
            and jobs["polling"].task_id
            and any(sale.prompt == "unanswered" for sale in list(vendor.sales.values()))
        )

    until(stuck)


def _kill_during_an_admission(daemon):
    answered = threading.Event()

    def admit():
        with suppress(Exception):
            daemon.client.batch(**CUT_OFF, budget=["0.30 CNY"])
            answered.set()

    threading.Thread(target=admit, daemon=True).start()
    # `until` looks too seldom: the admission takes milliseconds.
    while not any(pause.reason.code == "ADMITTING" for pause in daemon.client.status().pauses):
        assert not answered.is_set(), "The admission was over too soon. Run this again."
    daemon.kill()
    assert not answered.wait(1), "The kill came too late. Run this again."


def _save(daemon, target):
    shutil.copytree(daemon.paths.files, target / "files")
    (target / "keys").mkdir()
    shutil.copy(daemon.paths.keys / "office", target / "keys")
    with closing(apsw.Connection(str(daemon.paths.database))) as db:
        db.pragma("wal_checkpoint", "truncate")
    shutil.copy(daemon.paths.database, target)


def main():
    target = Path(__file__).parent.resolve() / f"{__version__}-killed"
    with tempfile.TemporaryDirectory() as folder, Daemon(Path(folder)) as daemon, Vendor() as vendor:
        os.chdir(folder)
        set_up(daemon, vendor)
        vendor.chaos = lambda call: _misbehave(vendor, call)
        daemon.environ["PYTHONDONTWRITEBYTECODE"] = "1"  # leave the installed release as it is
        daemon.start().client.set_key("office", vendor.key)
        _paint_singles(daemon, vendor)
        _start_sheet(daemon, vendor)
        before = report(daemon)
        _kill_during_an_admission(daemon)
        before["sales"] = {sale.id: sale.prompt for sale in vendor.sales.values()}
        assert not set(QUEUED_ROWS) & set(before["sales"].values())
        _save(daemon, target)
    Path(f"{target}.json").write_bytes(msgspec.json.format(msgspec.json.encode(before), indent=1) + b"\n")


if __name__ == "__main__":
    main()

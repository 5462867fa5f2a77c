"""The data folder of a 0.1.0 daemon that was killed in mid-batch. `make_killed.py` tells what it holds."""

import shutil
import signal
import socket
from pathlib import Path

import msgspec
import pytest

from paintonce.ipc.errors import BadInput, Conflict, Paused
from paintonce.ipc.tables import Table
from paintonce.testing import until
from tests.releases.make_killed import (
    CUT_OFF,
    EDIT,
    KEYED,
    MODEL,
    QUEUED_ROWS,
    SHEET,
    Vendor,
    capped_client,
    report,
    set_up,
)

SAVED = Path(__file__).with_name("0.1.0-killed")
BEFORE = msgspec.json.decode(Path(__file__).with_name("0.1.0-killed.json").read_bytes())
OLD_JOBS = {job["prompt"]: job for job in BEFORE["jobs"]}
LASTING = "id queue created_at priority key batch client metadata prompt model billed costs task_id files"
# What the two batches' budgets still cover.
AFFORDABLE = ["cut off 1", "cut off 2", "queued 1", "queued 2"]


@pytest.fixture
def vendor():
    """It has finished all that it had sold by the time of the kill."""
    with Vendor() as vendor:
        for id, prompt in BEFORE["sales"].items():
            vendor.charge(prompt, id=id).failed = prompt == "task failed"
        yield vendor


@pytest.fixture
def unopened(idle_daemon, vendor):
    shutil.copytree(SAVED, idle_daemon.paths.data, dirs_exist_ok=True)
    set_up(idle_daemon, vendor)
    return idle_daemon


@pytest.fixture
def upgraded(unopened):
    """It has done all that it can do unasked."""
    client = unopened.start().client
    until(lambda: all(has_picture(client, prompt) for prompt in ("cancelled", "download failed")))
    until(lambda: painting(client, "download failed").state == "completed")
    settle(client)
    return unopened


def settle(client):
    for name in ("sheet", "cut-off"):
        status = client.batch_status(name, 30)
        assert status.stalled or status.finished


def painting(client, prompt):
    (job,) = (job for job in client.jobs(limit=None) if job.prompt == prompt)
    return job


def has_picture(client, prompt):
    return bool(painting(client, prompt).files)


def picture(vendor, prompt):
    return vendor.image([sale for sale in vendor.sales.values() if sale.prompt == prompt][-1])


def bought(vendor):
    """The prompts that were sent since the upgrade."""
    return sorted(call.json["input"]["prompt"] for call in vendor.seen("submit"))


def lasting(job):
    """What an upgrade must not change."""
    old = OLD_JOBS[job["prompt"]]
    facts = {name: job.get(name) for name in LASTING.split()}
    # A later release may add options, or show the aspect that a size came from.
    facts["request"] = {name: job.get("request", {}).get(name) for name in old.get("request", ())}
    if "finished_at" in old:
        facts |= {"state": job["state"], "code": job.get("error", {}).get("code")}
    return facts


def test_it_opens_with_the_same_jobs_and_spending(unopened):
    # With no vendor to reach, nothing can move on.
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        unopened.environ["http_proxy"] = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        now = report(unopened.start())
        unopened.kill()
    old = [lasting(job) for job in now["jobs"] if job.get("batch") != "cut-off"]
    assert old == [lasting(job) for job in BEFORE["jobs"]]
    assert now["spend"] == BEFORE["spend"]
    for fact in ("paintings", "spent", "budget"):
        assert now["sheet"][fact] == BEFORE["sheet"][fact]


def test_its_tasks_and_links_are_collected(upgraded, vendor):
    client = upgraded.client
    for prompt in ("linked", "polling", "download failed"):
        assert painting(client, prompt).state == "completed"
        assert Path(f"out/{prompt}.png").read_bytes() == picture(vendor, prompt)
    cancelled = painting(client, "cancelled")
    assert (cancelled.state, Path("out/cancelled.png").exists()) == ("cancelled", False)
    assert Path(cancelled.files[0].path).read_bytes() == picture(vendor, "cancelled")
    assert bought(vendor) == AFFORDABLE


def test_what_it_paid_for_can_be_recovered(upgraded, vendor):
    client = upgraded.client
    tasks = {prompt: id for id, prompt in BEFORE["sales"].items()}
    for prompt in ("unanswered", "unreadable"):
        job = painting(client, prompt)
        assert (job.error.code, job.billed) == ("SUBMIT_UNCONFIRMED", "maybe")
        client.recover([job.id], task_id=tasks[prompt])
    stored = ("cancelled", "keyed", "recovered", "resubmitted", "delivered 1")
    client.recover([OLD_JOBS[prompt]["id"] for prompt in stored])
    for prompt in ("unanswered", "unreadable", *stored):
        client.wait(painting(client, prompt).id, 30).check()
        assert Path(f"out/{prompt}.png").read_bytes() == picture(vendor, prompt)
    assert bought(vendor) == AFFORDABLE


def test_a_sweep_spares_its_pictures_photo_and_kept_reply(upgraded):
    wanted = [path.name for path in (SAVED / "files").iterdir() if path.suffix == ".reply"]
    wanted += [f"{file['sha256']}.png" for job in BEFORE["jobs"] for file in job.get("files", ())]
    wanted += [Path(path).name for path in OLD_JOBS["edit"]["request"]["images"]]
    assert upgraded.run("gc", "--now").returncode == 0
    assert [name for name in wanted if not (upgraded.paths.files / name).exists()] == []


def test_its_batch_budgets_stop_where_they_should(upgraded, vendor):
    client = upgraded.client
    for name, paintings, left in (("sheet", 10, 3), ("cut-off", 40, 38)):
        status = client.batch_status(name)
        assert [pause.code for pause in status.paused] == ["BUDGET_REACHED"]
        assert (status.paintings, status.states["pending"]) == (paintings, left)
    assert bought(vendor) == AFFORDABLE

    client.batch(**SHEET, budget=["1.15 CNY"])
    until(lambda: has_picture(client, QUEUED_ROWS[2]))
    settle(client)
    assert bought(vendor) == [*AFFORDABLE, QUEUED_ROWS[2]]


def test_a_workbook_row_that_it_read_without_its_format_stays_bought(upgraded, vendor):
    table = Table(["prompt"], [["delivered 001"], ["queued 003"]], [2, 3])
    table.as_read_by_0_1 = {0: ["delivered 1"], 1: ["queued 3"]}
    plan = upgraded.client.batch(**SHEET | {"rows": table, "dry_run": True})
    assert (plan.bought, plan.new, "stays bought" in " ".join(plan.notes)) == (1, 1, True)
    with pytest.raises(BadInput, match="`paintonce batch` command once more"):
        upgraded.client.rerun("sheet")


def test_its_clients_daily_cap_still_holds(upgraded):
    # Two pictures pass the cap on any day.
    with capped_client(upgraded) as capped, pytest.raises(Paused) as refusal:
        capped.paint("two more", model=MODEL, n=2)
    assert refusal.value.code == "BUDGET_REACHED"


def assert_a_rerun_buys_nothing(daemon, vendor):
    for batch, queued in ((SHEET, 3), (CUT_OFF, 38)):
        plan = daemon.client.batch(**batch)
        assert (plan.new, plan.changed, plan.dropped, plan.queued) == (0, 0, 0, queued)
    settle(daemon.client)
    assert Path("out/delivered 2.png").read_bytes() == picture(vendor, "delivered 2")
    assert bought(vendor) == AFFORDABLE


def assert_a_replayed_key_buys_nothing(daemon, vendor):
    for request in (KEYED, EDIT):
        assert daemon.client.paint(**request).id == OLD_JOBS[request["prompt"]]["id"]
    for prompt in ("recovered", "resubmitted", "task failed"):
        assert daemon.client.paint(prompt, model=MODEL, key=prompt).id == OLD_JOBS[prompt]["id"]
    with pytest.raises(Conflict):
        daemon.client.paint(**KEYED | {"aspect": "9:16"})
    assert bought(vendor) == AFFORDABLE


REPEATS = pytest.mark.parametrize(
    "repeat", [assert_a_rerun_buys_nothing, assert_a_replayed_key_buys_nothing], ids=["rerun", "key"]
)


@REPEATS
def test_a_repeat_buys_nothing(upgraded, vendor, repeat):
    repeat(upgraded, vendor)


@REPEATS
@pytest.mark.parametrize("repeated_before", [True, False], ids=["second-repeat", "first-repeat"])
def test_a_repeat_buys_nothing_after_the_size_range_changes(upgraded, vendor, repeat, repeated_before):
    if repeated_before:
        repeat(upgraded, vendor)
    # 16:9 meant 1280x720, and now means 1024x576.
    for provider in upgraded.config["providers"].values():
        provider["models"] = {vendor.model: {"sides": [512, 1024]}}
    upgraded.configure()
    upgraded.restart(signal.SIGTERM)
    settle(upgraded.client)
    repeat(upgraded, vendor)

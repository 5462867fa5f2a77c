"""The tests that every transport must pass. They run it in a real daemon, against its simulator.

In a test file:

    pytest_plugins = ["paintonce.testing.fixtures"]

    class TestAcme(Conformance):
        simulator = AcmeSimulator
"""

import uuid
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import ClassVar

import pytest
from PIL import Image

from paintonce.ipc.jobs import Job, State
from paintonce.testing import masks
from paintonce.testing.daemon import Daemon, until
from paintonce.testing.faults import Cut, Drop, Fault, Hold, Refuse, Replace, Reply
from paintonce.testing.simulator import Refusal, Sale, Simulator

_NEVER = 3600
PATIENCE = 90
PAGE = b"<html><body><h1>Something went wrong</h1></body></html>"
LOST_REPLIES: dict[str, Fault] = {
    "dropped": Drop(),
    "cut": Cut(),
    **{f"page-{status}": Replace(Reply(PAGE, status)) for status in (500, 502, 503, 504)},
}
FAILED_POLLS: dict[str, Fault] = {
    "cut": Cut(),
    **{f"page-{status}": Refuse(Reply(PAGE, status)) for status in (200, 429, 503)},
}


class Trial:
    """One test's provider in the daemon, and the checks that the tests share."""

    def __init__(self, daemon: Daemon, vendor: Simulator) -> None:
        self.daemon, self.client, self.vendor = daemon, daemon.client, vendor
        # A provider of its own keeps one test's pauses and learned pace from the next.
        self.name = f"{vendor.transport}-{uuid.uuid4().hex[:8]}"
        self.model = daemon.use(vendor, self.name)
        self.out = daemon.out / self.name
        self.billed = "no" if vendor.free else "yes"

    def paint(self, n: int = 1) -> Job:
        return self.client.paint("a red fox", model=self.model, n=n, out=f"{self.out}/")

    def paint_until_polled(self) -> Job:
        if not self.vendor.tasks:
            pytest.skip("this vendor has no tasks")
        self.vendor.seconds = _NEVER
        job = self.paint()
        until(lambda: self.vendor.seen("poll"))
        return job

    def paint_until_submitted(self) -> tuple[Job, Hold]:
        hold, job = self.vendor.hold("submit"), self.paint()
        until(hold.reached.is_set)
        return job, hold

    def refuse(self, kind: Refusal) -> None:
        if not (reply := self.vendor.refusal(kind)):
            pytest.skip(f"this vendor has no {kind} refusal")
        self.vendor.inject("submit", Refuse(reply))

    def wait(self, job: Job) -> Job:
        return self.client.wait(job.id, PATIENCE, until_paused=True)

    @property
    def sale(self) -> Sale:
        return list(self.vendor.sales.values())[-1]

    def assert_delivered(self, job: Job, *, charges: int = 1, n: int = 1) -> None:
        job = self.wait(job)
        assert (job.state, job.error, job.billed) == (State.COMPLETED, None, self.billed)
        assert self.vendor.charges == charges
        paths = [Path(file.path) for file in job.files]
        assert [path.read_bytes() for path in paths] == [self.vendor.image(self.sale, i) for i in range(n)]
        assert set(self.out.iterdir()) == set(paths)

    def assert_failed(self, job: Job, *codes: str, charges: int) -> Job:
        job = self.wait(job)
        assert job.state is State.FAILED
        assert job.error and job.error.code in codes
        assert self.vendor.charges == charges
        assert not job.files
        return job

    def assert_lost_reply_is_not_paid_twice(self, job: Job) -> None:
        if self.vendor.finds_tasks:
            self.assert_delivered(job)
        elif self.vendor.free:
            self.assert_delivered(job, charges=2)
        else:
            assert self.assert_failed(job, "SUBMIT_UNCONFIRMED", charges=1).billed == "maybe"

    def assert_collected_after_cancel(self, job: Job) -> None:
        until(lambda: self.client.get(job.id).files, PATIENCE)
        job = self.client.get(job.id)
        assert (job.state, job.billed) == (State.CANCELLED, self.billed)
        assert not self.out.exists()
        self.assert_delivered(self.client.recover([job.id]).jobs[0])

    def close(self) -> None:
        # Work left behind would go on dialling a port that is no longer ours.
        self.client.cancel_many(queue=self.name)
        self.client.remove(queue=self.name)


class Suite:
    """Tests of one simulator, which share a daemon."""

    simulator: ClassVar[type[Simulator]]
    environ: ClassVar[Mapping[str, str]] = {}  # added to the daemon's environment

    @pytest.fixture(scope="class")
    @classmethod
    def shared_daemon(cls, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Daemon]:
        with Daemon(tmp_path_factory.mktemp("conformance")) as daemon:
            daemon.environ |= cls.environ
            yield daemon.start()


class Conformance(Suite):
    """Subclass it as `TestSomething`, and set `simulator`. A test that cannot apply to the vendor is skipped."""

    @pytest.fixture
    def trial(self, shared_daemon: Daemon) -> Iterator[Trial]:
        with self.simulator() as vendor:
            trial = Trial(shared_daemon, vendor)
            yield trial
            trial.close()

    def test_the_vendors_exact_bytes_are_delivered_for_one_charge(self, trial: Trial) -> None:
        trial.assert_delivered(trial.paint())

    def test_several_images_come_in_order_for_one_charge(self, trial: Trial) -> None:
        if not any(model.name == trial.model and model.max_count > 1 for model in trial.client.models()):
            pytest.skip("this model makes one image at a time")
        trial.assert_delivered(trial.paint(n=2), n=2)

    def test_the_marked_area_is_the_one_repainted(self, trial: Trial, tmp_path: Path) -> None:
        vendor = trial.vendor
        trial.daemon.use(vendor, trial.name, options={**vendor.options, **vendor.mask_options})
        listed = [
            m.name
            for m in trial.client.models()
            if m.name.startswith(f"{trial.name}/") and "mask" in m.supports
        ]
        if not vendor.masks:
            pytest.skip("the simulator's `masks` is empty" if listed else "this vendor takes no mask")
        assert {name.partition("/")[2] for name in listed} <= vendor.masks.keys()
        photo, mask, marked = tmp_path / "photo.jpg", tmp_path / "mask.png", Image.new("L", (512, 512))
        Image.new("RGB", marked.size, "teal").save(photo)
        marked.paste(255, (0, 0, 200, 100))
        marked.save(mask)
        retired = {m.name for m in trial.client.models() if m.retired}
        for model, marking in vendor.masks.items():
            if f"{trial.name}/{model}" in retired:
                continue
            vendor.calls.clear()
            job = trial.client.paint("a red fox", model=f"{trial.name}/{model}", images=[photo], mask=mask)
            job = trial.wait(job)
            assert (model, job.state, job.error) == (model, State.COMPLETED, None)
            (sent,) = masks.pngs_in(vendor.calls)
            assert masks.repainted(sent, marking).tobytes() == marked.tobytes(), model

    # A kill at every step

    def test_a_kill_before_the_submit_loses_nothing(self, trial: Trial) -> None:
        trial.client.pause(trial.name)
        job = trial.paint()
        trial.daemon.restart()
        assert (trial.client.get(job.id).billed, trial.vendor.charges) == ("no", 0)
        trial.client.resume(trial.name)
        trial.assert_delivered(job)

    def test_a_kill_before_the_reply_does_not_pay_twice(self, trial: Trial) -> None:
        job, _ = trial.paint_until_submitted()
        trial.daemon.restart()
        trial.assert_lost_reply_is_not_paid_twice(job)

    def test_a_kill_while_polling_resumes_the_same_task(self, trial: Trial) -> None:
        job = trial.paint_until_polled()
        trial.daemon.kill()
        trial.vendor.finish()
        trial.daemon.start()
        trial.assert_delivered(job)

    def test_a_kill_while_downloading_repeats_only_the_download(self, trial: Trial) -> None:
        hold, job = trial.vendor.hold("download"), trial.paint()
        until(lambda: hold.reached.is_set() or trial.client.get(job.id).finished)
        # An image that came inline has no download. It must outlive the kill all the same.
        trial.daemon.restart()
        trial.assert_delivered(job)

    # Refusals

    def test_a_busy_vendor_is_asked_again(self, trial: Trial) -> None:
        trial.refuse("busy")
        trial.assert_delivered(trial.paint())
        assert len(trial.vendor.seen("submit")) == 2

    @pytest.mark.parametrize(("kind", "code"), [("bad_key", "BAD_KEY"), ("no_credit", "NO_CREDIT")])
    def test_a_refused_account_pauses_and_keeps_the_job(self, trial: Trial, kind: Refusal, code: str) -> None:
        trial.refuse(kind)
        job = trial.wait(trial.paint())
        assert (job.paused and job.paused.code, job.billed, trial.vendor.charges) == (code, "no", 0)
        trial.client.resume(trial.name)
        trial.assert_delivered(job)

    @pytest.mark.parametrize(
        ("kind", "code"), [("blocked", "CONTENT_BLOCKED"), ("bad_request", "VENDOR_REFUSED")]
    )
    def test_a_refused_request_fails_unbilled(self, trial: Trial, kind: Refusal, code: str) -> None:
        trial.refuse(kind)
        assert trial.assert_failed(trial.paint(), code, charges=0).billed == "no"

    # Submits with no clear answer

    @pytest.mark.parametrize("fault", LOST_REPLIES.values(), ids=list(LOST_REPLIES))
    def test_a_lost_reply_does_not_pay_twice(self, trial: Trial, fault: Fault) -> None:
        trial.vendor.inject("submit", fault)
        trial.assert_lost_reply_is_not_paid_twice(trial.paint())

    def test_a_task_id_from_the_dashboard_recovers_the_picture(self, trial: Trial) -> None:
        if trial.vendor.finds_tasks or trial.vendor.free or not trial.vendor.tasks:
            pytest.skip("a lost reply leaves this vendor no task to attach")
        trial.vendor.inject("submit", Drop())
        job = trial.assert_failed(trial.paint(), "SUBMIT_UNCONFIRMED", charges=1)
        trial.assert_delivered(trial.client.recover([job.id], task_id=trial.sale.id).jobs[0])

    def test_another_task_with_the_same_prompt_is_not_adopted(self, trial: Trial) -> None:
        if not trial.vendor.finds_tasks:
            pytest.skip("this vendor cannot find a task")
        (earlier,) = trial.wait(trial.paint()).files
        Path(earlier.path).unlink()
        trial.vendor.inject("submit", Refuse(Reply(PAGE, 502)))
        if trial.vendor.free:
            trial.assert_delivered(trial.paint(), charges=2)
        else:
            trial.assert_failed(trial.paint(), "SUBMIT_UNCONFIRMED", charges=1)

    # After the vendor has accepted

    @pytest.mark.parametrize("fault", FAILED_POLLS.values(), ids=list(FAILED_POLLS))
    def test_a_failed_poll_is_repeated(self, trial: Trial, fault: Fault) -> None:
        if not trial.vendor.tasks:
            pytest.skip("this vendor has no tasks")
        trial.vendor.inject("poll", fault)
        trial.assert_delivered(trial.paint())

    def test_a_failed_download_is_repeated(self, trial: Trial) -> None:
        faults: list[Fault] = [Drop(), Cut(), Refuse(Reply(PAGE, 503)), Refuse(Reply(PAGE))]
        trial.vendor.inject("download", *faults)
        trial.assert_delivered(trial.paint())
        if not trial.vendor.seen("download"):
            pytest.skip("this vendor sends images inline")
        assert len(trial.vendor.seen("download")) == len(faults) + 1

    def test_a_cut_picture_is_fetched_again_or_is_no_result(
        self, trial: Trial, monkeypatch: pytest.MonkeyPatch
    ) -> None:
        vendor, whole = trial.vendor, trial.vendor.image
        served: Counter[int] = Counter()

        def cut_once(sale: Sale, index: int = 0) -> bytes:
            served[index] += 1
            data = whole(sale, index)
            return data if served[index] > 1 else data[: len(data) // 2]

        monkeypatch.setattr(vendor, "image", cut_once)
        job = trial.wait(trial.paint())
        if vendor.tasks or vendor.seen("download"):
            trial.assert_delivered(job)
        else:
            assert trial.assert_failed(job, "NO_IMAGE", charges=1).billed == trial.billed

    def test_a_failed_run_is_not_bought_again(self, trial: Trial) -> None:
        trial.vendor.failing = True
        trial.assert_failed(trial.paint(), "VENDOR_FAILED", "NO_IMAGE", "VENDOR_REFUSED", charges=1)

    def test_a_lost_task_is_run_again_only_if_free(self, trial: Trial) -> None:
        job = trial.paint_until_polled()
        trial.vendor.forget()
        trial.vendor.finish()
        if trial.vendor.free:
            trial.assert_delivered(job, charges=2)
        else:
            assert trial.assert_failed(job, "TASK_LOST", charges=1).billed == "yes"

    # Cancelling

    def test_a_cancel_drops_the_task_or_collects_its_picture(self, trial: Trial) -> None:
        job = trial.paint_until_polled()
        assert trial.client.cancel(job.id).state is State.CANCELLED
        trial.vendor.finish()
        if trial.sale.cancelled or trial.vendor.free:
            assert trial.vendor.charges == 1
        else:
            trial.assert_collected_after_cancel(job)

    @pytest.mark.parametrize(
        "reply", [Reply({"error": "It is too late."}, 400), Reply(PAGE)], ids=["refused", "page-200"]
    )
    def test_an_unconfirmed_cancel_claims_no_saving(self, trial: Trial, reply: Reply) -> None:
        if trial.vendor.free:
            pytest.skip("this vendor charges nothing")
        trial.vendor.inject("cancel", Refuse(reply))
        job = trial.paint_until_polled()
        assert trial.client.cancel(job.id).billed == "yes"
        trial.vendor.finish()
        trial.assert_collected_after_cancel(job)

    # The key

    @pytest.mark.parametrize("status", [200, 400])
    def test_an_echoed_key_is_in_no_stored_or_logged_byte(self, trial: Trial, status: int) -> None:
        daemon, key = trial.daemon, trial.vendor.key
        trial.assert_delivered(trial.paint())
        echo = Reply({"error": {"message": f"Who is {key}?"}, "message": key, "detail": key}, status)
        trial.vendor.chaos = lambda call: Refuse(echo) if call.step == "submit" else None
        job = trial.wait(trial.paint())
        assert job.error and key not in repr(job)
        files = [path for path in daemon.folder.rglob("*") if path.is_file()]
        assert [path for path in files if key.encode() in path.read_bytes()] == [
            daemon.paths.keys / trial.name
        ]
        assert trial.vendor.charges == 1

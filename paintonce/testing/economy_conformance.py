"""The tests that a transport's `Economy` must pass. They run it in a real daemon, against its simulator.

In a test file:

    pytest_plugins = ["paintonce.testing.fixtures"]

    class TestAcmeBatches(EconomyConformance):
        simulator = AcmeBatchSimulator
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pytest
from PIL import Image

from paintonce.ipc.jobs import Job
from paintonce.testing.conformance import FAILED_POLLS, LOST_REPLIES, PAGE, PATIENCE, Suite, Trial
from paintonce.testing.daemon import Daemon, until
from paintonce.testing.economy import EconomySimulator, Fate
from paintonce.testing.faults import Cut, Drop, Fault, Refuse, Replace, Reply
from paintonce.testing.simulator import Step

_NEVER = 3600
_PROMPTS = ("a red fox", "a snowy owl", "ein Bär,\n熊")
_LOST_REPLIES = LOST_REPLIES | {"page-200": Replace(Reply(PAGE)), "empty-200": Replace(Reply({}))}
_DELIVERED, _IN_DOUBT = ("completed", "yes"), ("SUBMIT_UNCONFIRMED", "maybe")


class EconomyTrial(Trial):
    vendor: EconomySimulator

    def start(self, prompts: Sequence[str] = _PROMPTS, **options: Any) -> None:
        rows = [{"prompt": prompt} for prompt in prompts]
        name, out = f"{self.name}-batch", f"{self.out}/"
        self.batch = self.client.batch(rows, name=name, models=[self.model], out=out, economy=True, **options)

    def start_until_polled(self) -> None:
        self.vendor.seconds = _NEVER
        self.start()
        until(lambda: self.vendor.seen("poll"))

    @property
    def jobs(self) -> list[Job]:
        return [cell.job for cell in self.client.batch_results(self.batch.name)[1]]

    def ends(self) -> list[tuple[str, str | None]]:
        """How each row has ended so far, and what it is billed."""
        return [(job.error.code if job.error else job.state, job.billed) for job in self.jobs]

    def assert_ends(self, *expected: tuple[str, str]) -> None:
        """Also, each charged picture that the vendor served is delivered, and none was charged twice."""
        try:
            until(lambda: self.ends() == list(expected), PATIENCE)
        except AssertionError:
            assert self.ends() == list(expected)
        vendor, sales = self.vendor, list(self.vendor.sales.values())
        assert not vendor.complaints
        assert len({sale.prompt for sale in sales}) == len(sales)
        delivered = {job.prompt: Path(file.path).read_bytes() for job in self.jobs for file in job.files}
        served = [sale for sale in sales if sale.id in vendor.servable]
        assert delivered == {sale.prompt: vendor.image(sale) for sale in served}
        spent = [row.money for row in self.client.spend(batch=self.batch.name) if row.billed == "yes"]
        assert sum(money.amount for money in spent if money) == sum(sale.cost or 0 for sale in served)

    def assert_all_delivered(self) -> None:
        self.assert_ends(*[_DELIVERED] * len(_PROMPTS))


class EconomyConformance(Suite):
    """Subclass it as `TestSomething`, and set `simulator` to an `EconomySimulator`."""

    @pytest.fixture
    def trial(self, shared_daemon: Daemon) -> Iterator[Trial]:
        with self.simulator() as vendor:
            trial = EconomyTrial(shared_daemon, vendor)
            yield trial
            trial.close()
            # A tracker that is left behind would go on dialling a port that is no longer ours.
            trial.client.cancel_many(queue="painting.track")

    def test_each_row_gets_its_own_picture_at_the_lower_price(self, trial: EconomyTrial) -> None:
        trial.start()
        trial.assert_all_delivered()
        assert len(trial.vendor.batches) == 1
        assert all(trial.vendor.takings <= worst.amount for worst in trial.batch.price.worst)
        if trial.vendor.deletes_uploads:
            until(lambda: not trial.vendor.uploads)

    def test_a_photo_goes_with_its_line(self, trial: EconomyTrial, tmp_path: Path) -> None:
        if not any(m.name == trial.model and "image" in m.supports for m in trial.client.models()):
            pytest.skip("this model takes no photo")
        Image.new("RGB", (512, 512), "teal").save(photo := tmp_path / "photo.png")
        trial.start(images=[str(photo)])
        trial.assert_all_delivered()

    # Creation

    @pytest.mark.parametrize("fault", _LOST_REPLIES.values(), ids=list(_LOST_REPLIES))
    def test_a_lost_reply_is_found_late_and_on_a_later_page(self, trial: EconomyTrial, fault: Fault) -> None:
        vendor = trial.vendor
        vendor.list_lag, vendor.page_size = _NEVER, 2
        vendor.inject("submit", fault)
        trial.start()
        until(lambda: vendor.batches and vendor.calls[-1].step == "other")
        vendor.add_strangers(5)
        vendor.list_lag = 0
        trial.assert_all_delivered()

    def test_the_vendors_own_500_does_not_create_a_second_batch(self, trial: EconomyTrial) -> None:
        trial.vendor.inject("submit", Replace(trial.vendor.server_error()))
        trial.start()
        trial.assert_all_delivered()

    def test_a_batch_that_is_not_listed_is_neither_bought_again_nor_mistaken(
        self, trial: EconomyTrial
    ) -> None:
        trial.daemon.use(trial.vendor, trial.name, timeout=5)
        trial.vendor.add_strangers(4)
        trial.vendor.inject("submit", Refuse(Reply(PAGE, 502)))
        trial.start()
        trial.assert_ends(*[_IN_DOUBT] * len(_PROMPTS))
        assert (len(trial.vendor.seen("submit")), trial.vendor.seen("poll")) == (1, [])

    @pytest.mark.parametrize("late", [False, True], ids=["at-once", "after-the-200"])
    def test_a_full_queue_is_busy(self, trial: EconomyTrial, late: bool) -> None:
        trial.vendor.queue_lines, trial.vendor.refuses_late = 0, late
        trial.start()
        until(lambda: len(trial.vendor.seen("submit")) > 1, PATIENCE)
        trial.vendor.queue_lines = None
        trial.assert_all_delivered()

    @pytest.mark.parametrize("late", [False, True], ids=["at-once", "after-the-200"])
    def test_a_refused_model_pauses_for_free(self, trial: EconomyTrial, late: bool) -> None:
        trial.vendor.refused_models, trial.vendor.refuses_late = {trial.vendor.model}, late
        trial.start()
        trial.assert_ends(*[("pending", "no")] * len(_PROMPTS))
        assert until(lambda: trial.jobs[0].paused).code == "NO_ECONOMY"
        assert trial.vendor.charges == 0

    # While it is at the vendor

    @pytest.mark.parametrize("step", ["other", "submit", "poll", "download"])
    def test_a_kill_loses_nothing(self, trial: EconomyTrial, step: Step) -> None:
        hold = trial.vendor.hold(step)
        trial.start()
        until(hold.reached.is_set)
        trial.daemon.restart()
        trial.assert_all_delivered()

    def test_failed_polls_are_repeated(self, trial: EconomyTrial) -> None:
        trial.vendor.inject("poll", *FAILED_POLLS.values(), Refuse(Reply({})))
        trial.start()
        trial.assert_all_delivered()

    def test_failed_downloads_are_repeated(self, trial: EconomyTrial) -> None:
        trial.vendor.inject("download", Drop(), Cut(), Refuse(Reply(PAGE, 503)), Refuse(Reply(PAGE)))
        trial.start()
        trial.assert_all_delivered()

    # Its end

    def test_each_line_ends_by_itself(self, trial: EconomyTrial) -> None:
        ends: dict[Fate, tuple[str, str]] = {
            **dict.fromkeys(("made", "repeated", "busy", "unrun"), _DELIVERED),
            **dict.fromkeys(("missing", "garbled", "broken"), _IN_DOUBT),
            "invalid": ("VENDOR_REFUSED", "no"),
        }
        for fate in ends:
            trial.vendor.inject_lines(fate, fate)
        trial.start(list(ends))
        trial.assert_ends(*ends.values())

    def test_a_blocked_line_is_not_sent_again(self, trial: EconomyTrial) -> None:
        trial.vendor.inject_lines(_PROMPTS[0], "blocked")
        trial.start()
        until(lambda: all(job.finished for job in trial.jobs), PATIENCE)
        assert [end for end, _ in trial.ends()] == ["CONTENT_BLOCKED", "completed", "completed"]
        assert len(trial.vendor.batches) == 1

    def test_an_expiry_delivers_what_was_finished_and_sends_only_the_rest(self, trial: EconomyTrial) -> None:
        trial.start_until_polled()
        trial.vendor.run(1)
        trial.vendor.seconds = 0
        trial.vendor.expire()
        trial.assert_ends(*[_DELIVERED if trial.vendor.keeps_finished else _IN_DOUBT] * len(_PROMPTS))

    def test_a_cancel_stops_the_batch_and_delivers_what_was_finished(self, trial: EconomyTrial) -> None:
        trial.start_until_polled()
        trial.vendor.run(1)
        trial.client.cancel_many(batch=trial.batch.name)
        until(lambda: not any(batch.open for batch in trial.vendor.batches.values()), PATIENCE)
        stopped = [("JOB_CANCELLED", "no" if trial.vendor.keeps_finished else "maybe")] * len(_PROMPTS)
        trial.assert_ends(*[_DELIVERED, *stopped[1:]] if trial.vendor.keeps_finished else stopped)
        assert trial.vendor.charges == 1

"""A small storm. `make storm` runs the whole one."""

import signal

import pytest

from benchmarks import storm_economy
from benchmarks.storm import storm


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM], ids=lambda stop: stop.name)
def test_no_painting_is_paid_twice_or_lost_in_a_storm(tmp_path, stop):
    report = storm(tmp_path, paintings=150, stops=5, seed=1, stop=stop, late=6)
    assert not report.violations, str(report)
    assert (report.counts["paintings"], report.counts["stops"]) == (150, 5)
    for event in (
        "delivered",
        "user: cancel",
        "user: recovery",
        "shop: redo",
        "shop: keep",
        "shop: rerun",
        "fault: cancel",
        "fault: download late link",
    ):
        assert any(count for name, count in report.counts.items() if name.startswith(event)), event


@pytest.mark.slow
def test_no_economy_picture_is_paid_twice_or_lost_in_a_storm(tmp_path):
    report = storm_economy.storm(tmp_path, paintings=200, stops=6, seed=1, stop=signal.SIGKILL, late=3)
    assert not report.violations, str(report)
    assert report.counts["delivered"] == report.counts["charges that could be served"] > 0

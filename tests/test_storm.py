"""A small storm. `make storm` runs the whole one."""

import signal

import pytest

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

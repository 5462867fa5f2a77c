"""A small storm. `make storm` runs the whole one."""

import signal

import pytest

from benchmarks.storm import storm


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM], ids=lambda stop: stop.name)
def test_no_painting_is_paid_twice_or_lost_in_a_storm(tmp_path, stop):
    report = storm(tmp_path, paintings=200, stops=5, seed=1, stop=stop)
    assert not report.violations, str(report)
    assert (report.counts["paintings"], report.counts["stops"]) == (200, 5)
    assert report.counts["delivered"] > 0

"""Tools for testing plugins and apps against a real daemon and a simulated vendor."""

import sys

from paintonce.testing.daemon import Daemon, until
from paintonce.testing.faults import Cut, Drip, Drop, Hold, Refuse, Replace, Reply, Reset
from paintonce.testing.simulator import Call, Rejected, Sale, Simulator, route

__all__ = [
    "Call",
    "Cut",
    "Daemon",
    "Drip",
    "Drop",
    "Hold",
    "Refuse",
    "Rejected",
    "Replace",
    "Reply",
    "Reset",
    "Sale",
    "Simulator",
    "route",
    "until",
]

# Pytest explains a failed `assert` only in modules that it hears of before they are imported.
if _pytest := sys.modules.get("pytest"):
    _pytest.register_assert_rewrite("paintonce.testing.conformance")

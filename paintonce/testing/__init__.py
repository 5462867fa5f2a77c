"""Tools for testing plugins and apps against a real daemon and a simulated vendor."""

import sys

from paintonce.testing.daemon import Daemon as Daemon
from paintonce.testing.daemon import until as until
from paintonce.testing.economy import BatchLine as BatchLine
from paintonce.testing.economy import EconomySimulator as EconomySimulator
from paintonce.testing.economy import VendorBatch as VendorBatch
from paintonce.testing.faults import Cut as Cut
from paintonce.testing.faults import Drip as Drip
from paintonce.testing.faults import Drop as Drop
from paintonce.testing.faults import Hold as Hold
from paintonce.testing.faults import Refuse as Refuse
from paintonce.testing.faults import Replace as Replace
from paintonce.testing.faults import Reply as Reply
from paintonce.testing.faults import Reset as Reset
from paintonce.testing.simulator import Call as Call
from paintonce.testing.simulator import Rejected as Rejected
from paintonce.testing.simulator import Sale as Sale
from paintonce.testing.simulator import Simulator as Simulator
from paintonce.testing.simulator import route as route

# Pytest explains a failed `assert` only in modules that it hears of before they are imported.
if _pytest := sys.modules.get("pytest"):
    _pytest.register_assert_rewrite("paintonce.testing.conformance", "paintonce.testing.economy_conformance")

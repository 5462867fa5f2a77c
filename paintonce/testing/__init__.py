"""Tools for testing plugins and apps against a real daemon and a simulated vendor."""

from paintonce.testing.daemon import Daemon, until
from paintonce.testing.faults import Cut, Drip, Drop, Hold, Refuse, Replace, Reply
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
    "Sale",
    "Simulator",
    "route",
    "until",
]

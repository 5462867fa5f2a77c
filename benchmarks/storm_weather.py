"""Seeded faults for a simulator, and the record of which ones each painting met."""

import re
from collections import Counter
from random import Random

from paintonce.testing import Call, Cut, Drop, Hold, Refuse, Replace, Reply, Reset, Simulator
from paintonce.testing.faults import Fault

_PAGE = b"<html><body>Bad gateway</body></html>"
_PROMPT = re.compile(rb"painting \d+")
_PERCENT = {
    "submit": {"429": 2, "reset": 0.5, "drop": 0.25, "cut": 0.5, "5xx": 0.5, "5xx after acting": 0.5, "slow": 30},
    "poll": {"429": 0.3, "reset": 2, "cut": 1, "5xx": 2},
    "download": {"429": 1, "reset": 2, "cut": 5, "5xx": 2, "slow": 10},
}  # fmt: skip


def prompt(number: int) -> str:
    return f"painting {number}"


class Weather:
    def __init__(self, vendor: Simulator, seed: int) -> None:
        self.vendor = vendor
        self.faults: Counter[str] = Counter()
        self.submitted: set[str] = set()  # the prompts that reached the vendor
        self.unanswered: set[str] = set()  # those to which it gave no clear answer
        self.followed: set[str] = set()  # the sales that were polled or downloaded
        self._random = Random(f"{seed} {vendor.transport}")
        vendor.chaos = self._meet
        vendor.seconds = lambda: self._random.uniform(0, 1.5)

    def _meet(self, call: Call) -> Fault | None:
        odds = _PERCENT[call.step]
        (name,) = self._random.choices([*odds, None], [*odds.values(), 100 - sum(odds.values())])
        if call.step == "submit":
            asked = _PROMPT.findall(call.body)[0].decode()
            self.submitted.add(asked)
            if name not in (None, "429", "slow"):
                self.unanswered.add(asked)
        else:
            self.followed.add(call.match["id"])
        if name is None:
            return None
        self.faults[f"{call.step} {name}"] += 1
        return self._fault(name)

    def _fault(self, name: str) -> Fault:
        failure = Reply(_PAGE, self._random.choice([500, 502, 503, 504]))
        faults: dict[str, Fault] = {
            "429": Refuse(self.vendor.refusal("busy") or Reply(status=429)),
            "reset": Reset(),
            "drop": Drop(),
            "cut": Cut(),
            "5xx": Refuse(failure),
            "5xx after acting": Replace(failure),
            "slow": Hold(self._random.uniform(0, 0.1)),
        }
        return faults[name]

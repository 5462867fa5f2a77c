"""Seeded faults for a simulator, and the record of which ones each painting met."""

import re
import time
from collections import Counter
from random import Random

from paintonce.testing import Call, Cut, Drop, Hold, Refuse, Replace, Reply, Reset, Simulator
from paintonce.testing.faults import Fault

SLOWEST_CANCEL = 3  # seconds

_PAGE = b"<html><body>Bad gateway</body></html>"
_PROMPT = re.compile(rb"painting \d+")
_PERCENT = {
    "submit": {"429": 2, "reset": 0.5, "drop": 0.25, "cut": 0.5, "5xx": 0.5, "5xx after acting": 0.5, "slow": 30},
    "poll": {"429": 0.3, "reset": 2, "cut": 1, "5xx": 2},
    "other": {"429": 0.3, "reset": 2, "cut": 1, "5xx": 2},
    "download": {"429": 1, "reset": 2, "cut": 5, "5xx": 2, "slow": 10, "late link": 5},
    "cancel": {"refused": 15, "refused slowly": 20, "answered slowly": 15, "made anyway": 25, "reset": 5, "5xx": 5},
}  # fmt: skip
# Where a lost reply can be made good, enough are lost for a small storm to meet some.
_PERCENT_WITH_HISTORY = _PERCENT | {"submit": _PERCENT["submit"] | {"reset": 4, "drop": 4}}
_SHARE_QUEUED_LONG = 0.05


def prompt(number: int) -> str:
    return f"painting {number}"


class Weather:
    """`late` is the longest that a link answers 404, and that a task stays in the vendor's queue, in seconds."""

    def __init__(self, vendor: Simulator, seed: int, late: float) -> None:
        self.vendor = vendor
        self.faults: Counter[str] = Counter()
        self.submitted: set[str] = set()  # the prompts that reached the vendor
        self.unanswered: set[str] = set()  # those to which it gave no clear answer
        self.cancel_calls: dict[str, float] = {}  # by prompt, the Unix time of the latest
        self.unanswered_cancels: set[str] = set()  # prompts
        self.followed: set[str] = set()  # the sales that were polled, downloaded or called off
        self.made_for_free: set[str] = set()  # those that ran on after the vendor had confirmed a cancel
        self._late = late
        self._link_works_at: dict[str, float] = {}
        self._random = Random(f"{seed} {vendor.transport}")
        vendor.chaos = self._meet

    def _meet(self, call: Call) -> Fault | None:
        odds = (_PERCENT_WITH_HISTORY if self.vendor.finds_tasks else _PERCENT)[call.step]
        (name,) = self._random.choices([*odds, None], [*odds.values(), 100 - sum(odds.values())])
        if sale_id := call.match.get("id"):
            self.followed.add(sale_id)
        if sale_id in self.made_for_free:
            self.vendor.sales[sale_id].cancelled = False
        if call.step == "submit":
            self._note_submit(call, name)
        elif call.step == "cancel":
            self._note_cancel(call, name)
        elif call.step == "download" and self._link_is_early(call, name):
            return Refuse(Reply(b"<Error>NoSuchKey</Error>", 404))
        if name in (None, "late link"):
            return None
        self.faults[f"{call.step} {name}"] += 1
        return self._fault(name)

    def _note_submit(self, call: Call, fault: str | None) -> None:
        asked = _PROMPT.findall(call.body)[0].decode()
        self.submitted.add(asked)
        if lost := fault not in (None, "429", "slow"):
            self.unanswered.add(asked)
        # A history lists no request that is still queued, so a long wait there hides a lost reply's task.
        if (lost and self.vendor.finds_tasks) or self._random.random() < _SHARE_QUEUED_LONG:
            self.vendor.seconds = self._random.uniform(0.7 * self._late, self._late)
        else:
            self.vendor.seconds = self._random.uniform(0, 1.5)

    def _note_cancel(self, call: Call, fault: str | None) -> None:
        sale = self.vendor.sales[call.match["id"]]
        self.cancel_calls[sale.prompt] = time.time()
        if fault == "reset":
            self.unanswered_cancels.add(sale.prompt)
        elif fault == "refused slowly":
            # The task ends just before the call arrives, so the vendor refuses in its own words.
            sale.ready_at = min(sale.ready_at, call.at)
        elif fault == "made anyway" and not (sale.ready or sale.cancelled):
            self.made_for_free.add(sale.id)

    def _link_is_early(self, call: Call, fault: str | None) -> bool:
        """The first download of a sale settles when its link begins to work."""
        sale_id = call.match["id"]
        if sale_id not in self._link_works_at:
            self._link_works_at[sale_id] = call.at
            if fault == "late link":
                self._link_works_at[sale_id] += self._random.uniform(0, self._late)
                self.faults["download late link"] += 1
        return call.at < self._link_works_at[sale_id]

    def _fault(self, name: str) -> Fault:
        failure = Reply(_PAGE, self._random.choice([500, 502, 503, 504]))
        slow_cancel = Hold(self._random.uniform(0, SLOWEST_CANCEL))
        faults: dict[str, Fault] = {
            "429": Refuse(self.vendor.refusal("busy") or Reply(status=429)),
            "reset": Reset(),
            "drop": Drop(),
            "cut": Cut(),
            "5xx": Refuse(failure),
            "5xx after acting": Replace(failure),
            "slow": Hold(self._random.uniform(0, 0.1)),
            "refused": Refuse(Reply({"error": "It is too late."}, 400)),
            "refused slowly": slow_cancel,
            "answered slowly": slow_cancel,
            "made anyway": slow_cancel,
        }
        return faults[name]

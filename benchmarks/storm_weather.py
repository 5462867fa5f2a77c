"""Seeded faults for a simulator, and the record of which ones each painting met."""

import re
import time
from collections import Counter
from collections.abc import Mapping
from random import Random
from typing import TypeVar

from paintonce.testing import (
    BatchLine,
    Call,
    Cut,
    Drop,
    EconomySimulator,
    Hold,
    Refuse,
    Replace,
    Reply,
    Reset,
    Simulator,
    VendorBatch,
)
from paintonce.testing.economy import Fate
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
_PERCENT_IN_BATCHES = _PERCENT | {
    "submit": {"full queue": 12, "429": 2, "reset": 7, "drop": 7, "cut": 5, "5xx": 1, "5xx after acting": 5,
               "own 500 after acting": 5},
    "download": {"429": 2, "reset": 5, "cut": 20, "5xx": 3, "slow": 10},
    "cancel": {"reset": 10, "5xx": 10},
}  # fmt: skip
_PERCENT_OF_LINES: dict[Fate, float] = {
    "repeated": 2, "busy": 1, "unrun": 1, "blocked": 0.5, "missing": 0.3, "garbled": 0.3, "broken": 0.3,
}  # fmt: skip
_Name = TypeVar("_Name", bound=str)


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
        name = draw(self._random, odds)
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
        return _fault(name, self.vendor, self._random)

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


class BatchWeather:
    """The same for a batch API. `late` is the longest that a batch is missing from the list, in seconds."""

    def __init__(self, vendor: EconomySimulator, seed: int, late: float) -> None:
        self.vendor = vendor
        self.faults: Counter[str] = Counter()
        self._late, self._random = late, Random(f"{seed} {vendor.transport}")
        vendor.chaos, vendor.fate, vendor.expires_after = self._meet, self._fate, self._expiry
        vendor.newest_first = False  # so that a lost batch is on the last page
        vendor.add_strangers(20)

    def _meet(self, call: Call) -> Fault | None:
        self.vendor.calls.clear()  # they would hold every upload
        name = self._draw(call.step, _PERCENT_IN_BATCHES[call.step])
        if call.step == "submit":
            self._set_terms(full=name == "full queue")
        if name == "own 500 after acting":
            return Replace(self.vendor.server_error())
        return _fault(name, self.vendor, self._random) if name not in (None, "full queue") else None

    def _set_terms(self, *, full: bool) -> None:
        vendor, random = self.vendor, self._random
        vendor.queue_lines, vendor.refuses_late = 0 if full else None, random.random() < 0.5
        vendor.validating, vendor.seconds = random.uniform(0, 0.5), random.uniform(0, 3)
        vendor.cancelling, vendor.list_lag = random.uniform(0, 1), random.choice([0, 0, 1, self._late])
        vendor.page_size = 7 + len(vendor.batches) // 3

    def _fate(self, line: BatchLine) -> Fate:
        return self._draw("line", _PERCENT_OF_LINES) or "made"

    def _expiry(self, batch: VendorBatch) -> int | None:
        return self._random.randrange(len(batch.lines)) if self._draw("batch", {"expired": 8}) else None

    def _draw(self, step: str, percent: Mapping[_Name, float]) -> _Name | None:
        if name := draw(self._random, percent):
            self.faults[f"{step} {name}"] += 1
        return name


def draw(random: Random, percent: Mapping[_Name, float]) -> _Name | None:
    return random.choices([*percent, None], [*percent.values(), 100 - sum(percent.values())])[0]


def _fault(name: str, vendor: Simulator, random: Random) -> Fault:
    failure = Reply(_PAGE, random.choice([500, 502, 503, 504]))
    slow_cancel = Hold(random.uniform(0, SLOWEST_CANCEL))
    faults: dict[str, Fault] = {
        "429": Refuse(vendor.refusal("busy") or Reply(status=429)),
        "reset": Reset(),
        "drop": Drop(),
        "cut": Cut(),
        "5xx": Refuse(failure),
        "5xx after acting": Replace(failure),
        "slow": Hold(random.uniform(0, 0.1)),
        "refused": Refuse(Reply({"error": "It is too late."}, 400)),
        "refused slowly": slow_cancel,
        "answered slowly": slow_cancel,
        "made anyway": slow_cancel,
    }
    return faults[name]

"""What a vendor will take, learned from its refusals. No clock and no I/O.

A refusal does not say which limit was met, so a submit may go for any of three reasons:

- *A slot is free:* fewer tasks are in flight than at any refusal. This fits a limit on running tasks.
- *The round is over:* `quota` submits got through together, and the next only a `period` later, so that
  rhythm is repeated, a little faster while nothing is refused. This fits buckets and windows.
- *A push is due:* now and then, submits go until one is refused, in case the limit has risen.

Each acceptance earns credit for part of a refusal. Credit bounds the submits that await an answer, and
retries and pushes grow rarer as it runs out, which keeps refusals fewer than images.
"""

from collections import deque
from dataclasses import dataclass
from itertools import pairwise
from math import floor, inf
from typing import Final

OPENING_BURST: Final = 16.0
CREDIT_PER_ACCEPTANCE: Final = 0.6
JITTER: Final = 0.02  # requests do not arrive quite as evenly as they leave
CALM_PER_PAUSE: Final = 25  # seconds of progress that pay for risking one second of Retry-After
LONGEST_PERIOD: Final = 150.0  # a longer run of refusals is an outage, not a rhythm


@dataclass(slots=True, eq=False)
class Send:
    """What was known when a submit went out."""

    at: float
    departures: int
    into_free_slot: bool
    before_its_round: bool


class Allowance:
    def __init__(self, credit: float = OPENING_BURST) -> None:
        self.in_flight = 0
        self._credit = credit
        self._sent: deque[float] = deque(maxlen=1024)  # all but the refused
        self._unanswered: dict[Send, None] = {}  # oldest first
        self._departures = self._slots = 0
        self._quota = 0  # none until a refusal
        self._period = self._safe_period = self._measured_at = 0.0
        self._refused_at = -inf
        self._refused_since: float | None = None
        self._refused_send_at = self._retry_at = self._retry_after = self._round_trip = 0.0
        self._streak = self._last_streak = self._pushed = 0
        self._refused_when_full = self._rhythm_in_doubt = True
        self._limited_by_slots = False

    def opens_at(self, now: float) -> float:
        """The earliest time for the next submit."""
        while self._unanswered:
            oldest = next(iter(self._unanswered))
            # Refusals come quickly, while a direct vendor's answer may take minutes.
            taken_at = oldest.at + min(max(0.5, 2 * self._round_trip), 10)
            if taken_at <= now:
                self.accepted(oldest)
            elif len(self._unanswered) + 1 > self._most_unanswered():
                return taken_at
            else:
                break
        if self.in_flight < self._slots or not self._quota:
            return -inf
        if self._refused_since is not None:
            return self._retry_at
        return min(self._round_ends_at(), self._push_at())

    def send(self, now: float) -> Send:
        early = bool(self._quota) and self._refused_since is None and now < self._round_ends_at()
        send = Send(now, self._departures, self.in_flight < self._slots, early)
        self._sent.append(now)
        self._unanswered[send] = None
        self.in_flight += 1
        return send

    def departed(self, send: Send | None) -> None:
        """A task left the vendor."""
        if send:
            self._unanswered.pop(send, None)
        self.in_flight -= 1
        self._departures += 1

    def withdrawn(self, send: Send) -> None:
        """The vendor did not take this submit."""
        self.in_flight -= 1
        self._unanswered.pop(send, None)
        if send.at in self._sent:
            self._sent.remove(send.at)

    def accepted(self, send: Send) -> None:
        if send not in self._unanswered:
            return
        del self._unanswered[send]
        self._credit = min(self._credit + CREDIT_PER_ACCEPTANCE, 256)
        if send.at <= self._refused_at or not self._quota:
            return
        self._streak += 1
        if send.into_free_slot:
            self._limited_by_slots = self._refused_when_full
        if self._refused_since is not None:
            self._measure(send.at, self._refused_since)
        elif send.before_its_round and not send.into_free_slot:
            self._pushed += 1
            # One lucky push proves little: a task may have ended before its poll.
            self._quota += self._pushed > 1 or self._retry_after > 0
            self._slots += self._pushed > 1 and self._slots > 0
        patience = max(2.5 * self._safe_period, CALM_PER_PAUSE * self._retry_after, 0.01)
        self._period = self._safe_period / (
            1 + 2 * JITTER * (max(0, send.at - self._measured_at) / patience) ** 3
        )

    def refused(self, send: Send, now: float, retry_after: float) -> None:
        self.withdrawn(send)
        self._count_slots(send)
        self._credit = max(self._credit - 1, -20)
        self._quota, self._pushed = self._quota or 1, 0
        self._refused_at, self._retry_after, self._round_trip = now, retry_after, now - send.at
        if send.before_its_round:
            return
        if self._refused_since is None:
            self._refused_since = now
            # Retry-After makes a near miss look like a long wait, so it takes two in a row.
            self._rhythm_in_doubt = not retry_after or self._streak < 3 * self._quota
            self._last_streak, self._streak = self._streak, 0
        self._refused_send_at = max(send.at, self._sent_at(1))
        waited = now - self._refused_since
        pause = (JITTER * self._period + 0.7 * waited) * 2 ** (-min(self._credit, 16) / 8)
        self._retry_at = now + min(max(pause, 0.04), max(10, waited / 12), 60)

    def _most_unanswered(self) -> float:
        """How many submits may await an answer, since all of them may be refused."""
        if self.in_flight < self._slots or not self._quota:
            return max(1, self._credit)
        if self._refused_since is not None:
            return 1
        if self._round_ends_at() > max(self._push_at(), self._sent_at(1) + self._round_trip):
            return max(
                1, min(self._credit, self._pushed / 2 + (0 if self._retry_after else self._credit / 6))
            )
        return max(1, self._credit)

    def _sent_at(self, back: int) -> float:
        return self._sent[-min(back, len(self._sent))] if self._sent else -inf

    def _round_ends_at(self) -> float:
        if self._limited_by_slots and self._slots and self._retry_after:
            return inf
        return self._sent_at(self._quota) + self._period

    def _push_at(self) -> float:
        if self._pushed:
            return -inf
        idle = 0 if self._limited_by_slots or not self._sent else self._round_ends_at() - self._sent_at(1)
        # Retry-After costs nothing while we would have waited anyway, so such a push follows a submit at once.
        cost = self._retry_after and self._retry_after + self._round_trip - max(idle, 0)
        rarity = 2 ** max((2.5 - self._credit) / 2, -1.5)
        at = self._refused_at + max(CALM_PER_PAUSE * cost, 0.75 * rarity * self._period / self._quota)
        if self._retry_after and at > self._sent_at(1):
            return max(at, self._refused_at + CALM_PER_PAUSE * self._retry_after)
        return at

    def _count_slots(self, send: Send) -> None:
        running = self.in_flight + self._departures - send.departures
        if self._quota and send.at > self._refused_at:
            full = self._slots <= running <= 1.15 * self._slots + 1
            if send.into_free_slot and not (full or self._refused_when_full):
                self._slots = int(0.7 * running)
            self._refused_when_full = full
            self._limited_by_slots &= full
        self._slots = min(self._slots, running) if self._quota else running

    def _measure(self, accepted_at: float, refused_since: float) -> None:
        """Learn the rhythm from the first acceptance after a run of refusals."""
        self._refused_since, self._measured_at = None, accepted_at
        taken = [at for at in reversed(self._sent) if at <= self._refused_send_at]
        if not taken or accepted_at - refused_since > LONGEST_PERIOD:
            self._quota, self._safe_period, self._credit = 0, 0.0, max(self._credit, 1)
            return
        began = taken[min(self._quota, len(taken)) - 1]
        far_off = self._rhythm_in_doubt and accepted_at - began > 1.5 * self._period
        # A long round that keeps running into refusals would stretch its period without end.
        failing = self._credit < 0 and self._quota > 8 and self._last_streak <= 2
        if self._period and not (far_off or failing):
            too_short = max(self._period, self._refused_send_at - began)
            self._safe_period = min(accepted_at - began, too_short * (1 + JITTER))
            return
        lull = (accepted_at - taken[0]) / 2
        lulls = (count for count, (at, before) in enumerate(pairwise(taken), 1) if at - before >= lull)
        self._quota = next(lulls, len(taken))
        too_short, enough = (at - taken[self._quota - 1] for at in (self._refused_send_at, accepted_at))
        # Vendors count in whole seconds.
        self._safe_period = floor(enough) + JITTER if floor(enough) > too_short else (too_short + enough) / 2
        # It may have been a hiccup, and a long period is slow to unlearn.
        self._pushed = int(accepted_at - refused_since > 2 and self._credit > -10)

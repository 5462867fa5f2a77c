"""What a vendor will take, learned from its refusals. No clock and no I/O.

Until the first refusal, submits go as fast as they are answered. After it, one may go for three reasons:

- *A slot is free,* unless a rhythm explains the refusals better and a free slot has been refused.
- *The rhythm says that it is due,* unless slots explain the refusals clearly better.
- *A push is affordable:* it tries a shorter period or one more task. If that gets through, so that nothing
  explains the refusals any more, submits go freely again.

Each acceptance earns credit for part of a refusal, and pushes grow rarer as it runs out, which keeps
refusals fewer than images. Where a refusal brings Retry-After, pushes are also rationed by the time they risk.
"""

from collections import deque
from dataclasses import dataclass
from math import floor, inf
from typing import Final

from paintonce.plugins.painting.pace.explanations import ONE_WALL, Rhythm, Slots, Wall, fit_rhythm, fit_slots

OPENING_BURST: Final = 6  # all but one may be refused, which a small batch must be able to earn back
CREDIT_PER_ACCEPTANCE: Final = 0.7  # in the long run, the refusals an image
MOST_CREDIT: Final = 256  # a long calm must not pay for a flood
MOST_DEBT: Final = 20  # nor an outage stop pushes for good
CREDIT_TO_DOUBLE: Final = 4  # this much credit doubles the pushes, and each such debt halves them
CALM_PER_PAUSE: Final = 20  # seconds of progress that pay for risking one second of Retry-After
CALM_PER_GUESS: Final = 2  # the same, while the period may be any amount shorter
LEAST_COST: Final = 1.0  # seconds that Retry-After costs by rounding up, even when we would have waited
WELL_KNOWN: Final = 0.06  # a period known this closely is not worth a refusal to narrow
CLEARLY_BETTER: Final = 2  # a whole wall, as following slots alone starves a limit on rate
RETRY_GROWTH: Final = 0.7  # the pause before a retry, as a share of the wait so far
SHORTEST_RETRY: Final = 0.25  # quicker ones spend the credit before any real period is over
ROUND_PERIODS: Final = (60, 10, 1)  # vendors count by the minute or the second
HICCUP: Final = 2.0  # a period longer than this is too costly to believe after a single wall
LONGEST_PERIOD: Final = 150.0  # a longer wall is an outage, not a rhythm
WALLS_KEPT: Final = 6  # more explain no better
SUBMITS_KEPT: Final = 1024  # and so the largest quota that can be learned
RECENT_SUBMITS: Final = 32  # enough to average the gap between submits


@dataclass(slots=True, eq=False)
class Send:
    """What was known when a submit went out."""

    at: float
    departures: int
    into_free_slot: bool
    due: bool


class Allowance:
    def __init__(self) -> None:
        self._taken: deque[float] = deque(maxlen=SUBMITS_KEPT)  # all but the refused
        self._unanswered: dict[Send, None] = {}  # oldest first
        self._walls: deque[Wall] = deque(maxlen=WALLS_KEPT)
        self._slots = Slots()
        self._rhythm: Rhythm | None = None
        self._slots_only = self._slots_failed = False
        self._in_flight = self._departures = 0
        self._streak = self._peak = 0  # acceptances, and the most tasks in flight, since the last wall
        self._credit = self._last_sent = self._retry_after = self._round_trip = 0.0

    def opens_at(self, now: float) -> float:
        """The earliest time for the next submit."""
        while (answered_at := self._answer_due_at()) <= now:
            self.accepted(next(iter(self._unanswered)))
        # Every unanswered submit may be refused, so only credit or a streak allows many.
        streak = self._streak + (1 if self._walls else OPENING_BURST)
        if len(self._unanswered) + 1 > max(streak, OPENING_BURST + self._credit):
            return answered_at
        if self._has_free_slot():
            return -inf
        due_at = inf if self._slots_only else self._due_at()
        return min(due_at, answered_at if self._unanswered else self._push_at())

    def send(self, now: float) -> Send:
        # The clock may be coarse, and the order of submits matters.
        at = self._last_sent = max(now, self._last_sent + 1e-6)
        send = Send(at, self._departures, self._has_free_slot(), self._due_at() <= now)
        self._taken.append(at)
        self._unanswered[send] = None
        self._in_flight += 1
        return send

    def resumed(self) -> None:
        """A task from before a restart is at the vendor."""
        self._in_flight += 1

    def departed(self, send: Send | None) -> None:
        """A task left the vendor."""
        if send:
            self._unanswered.pop(send, None)
        self._in_flight -= 1
        self._departures += 1

    def withdrawn(self, send: Send) -> None:
        """The vendor did not take this submit."""
        self._in_flight -= 1
        self._unanswered.pop(send, None)
        if send.at in self._taken:
            self._taken.remove(send.at)

    def accepted(self, send: Send) -> None:
        if send not in self._unanswered:
            return
        del self._unanswered[send]
        self._credit = min(self._credit + CREDIT_PER_ACCEPTANCE, MOST_CREDIT)
        self._peak = max(self._peak, self._in_flight - len(self._unanswered))
        if self._walls and send.at <= self._walls[-1].after:
            return
        self._streak += 1
        got_past = self._rhythm and self._rhythm.enough == inf
        if got_past and send.at - self._walls[-1].since > LONGEST_PERIOD:
            self._walls.clear()
            self._slots, self._rhythm, self._slots_only = Slots(), None, False
        elif got_past or not send.due or self._slots_only:
            self._explain()

    def refused(self, send: Send, now: float, retry_after: float) -> None:
        self.withdrawn(send)
        running = self._in_flight + self._departures - send.departures
        wall = Wall(send.at, send.at, self._last_sent, running, self._peak)
        if self._walls and not self._streak:
            last = self._walls.pop()
            wall = Wall(last.since, max(last.until, send.at), wall.after, running, max(last.peak, wall.peak))
        self._walls.append(wall)
        self._streak = self._peak = 0
        self._credit = max(self._credit - 1, -MOST_DEBT)
        self._retry_after, self._round_trip = retry_after, now - send.at
        self._slots_failed |= send.into_free_slot and not send.due
        self._explain()

    def _explain(self) -> None:
        self._slots = fit_slots(self._walls, self._peak)
        quota = self._rhythm.quota if self._rhythm else 0
        self._rhythm = rhythm = fit_rhythm(self._walls, list(self._taken), quota, self._jitter())
        self._slots_only = self._slots.score > (rhythm.score + CLEARLY_BETTER if rhythm else 0)
        self._slots_failed &= self._slots.score < (rhythm.score if rhythm else 1)

    def _has_free_slot(self) -> bool:
        # Without Retry-After a wrong guess is cheap, so it is enough that slots explain the last wall.
        doubted = self._slots_failed and (self._retry_after or self._slots.score < ONE_WALL)
        return self._in_flight < self._slots.tasks and not doubted

    def _jitter(self) -> float:
        """Requests do not arrive quite as evenly as they leave."""
        return 0.01 + self._round_trip / 4

    def _answer_due_at(self) -> float:
        """When silence means acceptance: refusals come quickly, while a direct vendor may take minutes."""
        oldest = next(iter(self._unanswered), None)
        return oldest.at + min(max(0.5, 2 * self._round_trip), 10) if oldest else inf

    def _sent_at(self, back: int) -> float:
        return self._taken[-min(back, len(self._taken))] if self._taken else self._walls[-1].since

    def _due_at(self) -> float:
        if not (rhythm := self._rhythm):
            return -inf
        began, wall = self._sent_at(rhythm.quota), self._walls[-1]
        if rhythm.enough < inf:
            return began + max(rhythm.enough, rhythm.too_short + self._jitter())
        waited = wall.until - wall.since
        least = SHORTEST_RETRY if waited else self._jitter()  # a lone refusal may be a near miss
        # Ten seconds apart while this may be a rhythm, and up to a minute in a long outage.
        pause = min(max(RETRY_GROWTH * waited, least), max(10, waited / 12), 60)
        return began + self._roundest(wall.until - began, wall.until - began + pause)

    def _push_at(self) -> float:
        if not (self._rhythm or self._slots_only):
            return inf
        rhythm = self._rhythm
        # Within one burst the gaps are nil, and pushes spaced by them would be a flood.
        span = max(RECENT_SUBMITS, 2 * self._slots.tasks, 2 * rhythm.quota if rhythm else 0)
        back = max(1, min(len(self._taken) - 1, span))
        gap = (max(self._sent_at(1), self._walls[-1].until) - self._sent_at(1 + back)) / back
        refused_at, hold = self._walls[-1].until + self._round_trip, self._retry_after
        paid_at: float = refused_at + gap * 2 ** max(-self._credit / CREDIT_TO_DOUBLE, -1)
        if self._slots_only or not rhythm:
            # A hold idles only the slots that come free during it.
            idled = hold / max(gap * self._slots.tasks / 2, hold, 1e-6)
            pause = max(CALM_PER_PAUSE * hold * idled, 0 if self._streak else SHORTEST_RETRY)
            return max(paid_at, refused_at + pause)
        if rhythm.enough == inf:
            return inf
        if self._streak and rhythm.score <= ONE_WALL and rhythm.enough > HICCUP:
            return -inf
        # Retry-After costs little while we would have waited anyway.
        cost = max(hold - max(self._due_at() - self._sent_at(1), 0), min(hold, LEAST_COST))
        period, calm = self._guess(rhythm)
        return max(paid_at, refused_at + calm * cost, self._sent_at(rhythm.quota) + period)

    def _guess(self, rhythm: Rhythm) -> tuple[float, float]:
        """The period that a push should try, and the calm that must pay for each second it risks."""
        _, quota, too_short, enough = rhythm
        jitter, doubt = self._jitter(), enough - too_short
        if doubt > WELL_KNOWN * enough + jitter:
            if (period := self._roundest(too_short, enough)) < enough - jitter:
                return period, 0
            # A window of whole seconds is surely right, and not worth a hold to confirm.
            if not (self._retry_after and quota > 1 and abs(enough - round(enough)) < 3 * jitter):
                return too_short + doubt / 2, min(CALM_PER_PAUSE, CALM_PER_GUESS * enough / doubt)
        # The limit may have risen: to a larger round, or to a shorter gap between single submits.
        return (enough / 2 + jitter if quota == 1 else 0), CALM_PER_PAUSE

    def _roundest(self, above: float, most: float) -> float:
        """A period between the two that a vendor would choose, or else the longest."""
        units = (unit for unit in ROUND_PERIODS if 3 * unit > most - above)
        periods = ((floor(above / unit) + 1) * unit + self._jitter() for unit in units)
        return next((period for period in periods if period < most), most)

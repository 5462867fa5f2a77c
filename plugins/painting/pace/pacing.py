"""When a submit or a poll may go out to one provider.

Stated limits are ceilings. Below them, an `Allowance` says what the vendor has been seen to take. The models
share one, until the refusals show that some model has a limit of its own.

Submits wait in one heap per model, and one timer, set only while something waits, wakes the next.
"""

import asyncio
from collections.abc import Callable
from functools import partial
from heapq import heappop, heappush
from itertools import count
from math import inf
from random import Random
from typing import Final, Literal, NamedTuple

from paintonce.plugins.painting.pace import clock
from paintonce.plugins.painting.pace.allowance import Allowance, Send
from paintonce.plugins.painting.pace.poll_gate import PollGate

LONGEST_RETRY_AFTER: Final = 900.0  # a wild header must not stop a provider for days
CROWDED_SECONDS: Final = 300  # longer than the gaps between the refusals of a limited batch
REFUSALS_TO_BLAME: Final = 16  # of one model in a row,
ACCEPTANCES_TO_BLAME: Final = 6  # while the others had this many: too lopsided for a shared limit
MOST_UNANSWERED: Final = 256  # each holds a connection, and is in doubt if the daemon dies
FIRST_OUTAGE_WAIT: Final = 0.1  # one failed connection is usually a blip
LONGEST_OUTAGE_WAIT: Final = 10.0  # also how long a probe may hang before the next goes

_Event = Literal["accepted", "refused", "unreachable", "left"]


class Limits(NamedTuple):
    """Documented or configured ceilings. Pacing starts there and slows only on a refusal."""

    tasks: int | None = None
    per_second: float | None = None


class Pacer:
    """Paces the requests to one provider."""

    def __init__(self, limits: Limits, polls_per_second: float | None) -> None:
        self._limits = limits
        self._lanes: dict[str, _Lane] = {}
        self._arrivals = count()
        self._in_flight = 0
        self._unanswered: set[Send | None] = set()
        self._next_submit = 0.0
        self._timer: asyncio.TimerHandle | None = None
        self._polls = PollGate(polls_per_second)
        self._shared = Allowance()
        self._suspect: _Lane | None = None  # the model that was refused last
        self._suspect_refusals = self._others_accepted = 0
        self._pass_over: _Lane | None = None
        self._random = Random(0)
        self._probe: Send | None = None  # the one submit that may be out during an outage
        self._outage_wait = 0.0
        self._outage_seen_at = self._refused_at = -inf

    @property
    def crowded(self) -> bool:
        """Whether the vendor has lately refused a request as busy, so that polls should be few."""
        return clock.now() - self._refused_at < CROWDED_SECONDS

    async def turn(self, model: str, limits: Limits, rank: tuple[int, int]) -> "Turn":
        """Wait until a submit may go out. The lowest rank goes first."""
        granted: asyncio.Future[Turn] = asyncio.get_running_loop().create_future()
        heappush(self._lane(model, limits).waiting, (rank, next(self._arrivals), granted))
        self._dispatch()
        try:
            return await granted
        except asyncio.CancelledError:
            # The turn may have been granted just before the cancellation arrived.
            if granted.done() and not granted.cancelled():
                granted.result().close()
            else:
                self._dispatch()
            raise

    def resumed(self, model: str, limits: Limits) -> "Turn":
        """Count a task that was at the vendor before a restart."""
        lane = self._lane(model, limits)
        lane.allowance.resumed()
        return self._open(lane, None)

    async def before_poll(self) -> None:
        """Wait until a poll may go out."""
        await self._polls.enter()

    def poll_refused(self, retry_after: float | None) -> None:
        """A poll was refused as busy. Polls slow down, and Retry-After holds submits too."""
        self._refused_at = clock.now()
        self._polls.slow_down(_clamp(retry_after))
        self._hold(_clamp(retry_after))

    def _lane(self, model: str, limits: Limits) -> "_Lane":
        if model not in self._lanes:
            self._lanes[model] = _Lane(self._shared)
        self._lanes[model].limits = limits
        return self._lanes[model]

    def _open(self, lane: "_Lane", send: Send | None) -> "Turn":
        self._in_flight += 1
        lane.in_flight += 1
        return Turn(partial(self._hear, lane, lane.allowance, send))

    def _hear(
        self, lane: "_Lane", allowance: Allowance, send: Send | None, event: _Event, wait: float
    ) -> None:
        """Take in what became of a turn. Its model may have moved to another allowance since it began."""
        self._unanswered.discard(send)
        if send is self._probe:
            self._probe = None
        if event != "accepted":
            lane.in_flight -= 1
            self._in_flight -= 1
        if event == "left" or not send:
            if event != "accepted":
                allowance.departed(send)
        elif event == "accepted":
            allowance.accepted(send)
            self._others_accepted += lane is not self._suspect and allowance is self._shared
            if send.at > self._outage_seen_at:
                self._outage_wait, self._probe = 0.0, None
        elif event == "refused":
            self._outage_wait, self._probe, self._refused_at = 0.0, None, clock.now()
            allowance.refused(send, self._refused_at, wait)
            if allowance is self._shared:
                self._blame(lane)
            self._hold(wait)
        else:
            allowance.withdrawn(send)
            # Submits that went out together fail together, and count as one failure.
            if send.at > self._outage_seen_at:
                self._outage_seen_at = clock.now()
                self._outage_wait = min(max(FIRST_OUTAGE_WAIT, 2 * self._outage_wait), LONGEST_OUTAGE_WAIT)
                self._hold(self._outage_wait)
        self._dispatch()

    def _blame(self, lane: "_Lane") -> None:
        """Give a model its own allowance once it alone is refused, again and again."""
        if lane is not self._suspect:
            self._suspect, self._suspect_refusals, self._others_accepted = lane, 0, 0
        self._suspect_refusals += 1
        # Only another model's answer can tell. Chance keeps the test out of step with the vendor's rhythm.
        self._pass_over = lane if self._random.random() < 0.5 else None
        if self._suspect_refusals >= REFUSALS_TO_BLAME and self._others_accepted >= ACCEPTANCES_TO_BLAME:
            misled, self._shared = self._shared, Allowance()
            for each in self._lanes.values():
                if each.allowance is misled and each is not lane:
                    each.allowance = self._shared

    def _hold(self, seconds: float) -> None:
        if seconds:
            self._next_submit = max(self._next_submit, clock.now() + seconds)

    def _dispatch(self) -> None:
        """Grant every turn that is due, and set the timer for the next."""
        now, wake_at = clock.now(), inf
        while self._in_flight < (self._limits.tasks or inf) and len(self._unanswered) < MOST_UNANSWERED:
            opens_at = max(self._next_submit, self._probe.at + LONGEST_OUTAGE_WAIT if self._probe else 0)
            waits = {
                lane: max(opens_at, lane.opens_at(now)) for lane in self._lanes.values() if lane.has_waiters()
            }
            ready = [lane for lane, at in waits.items() if at <= now]
            if not ready:
                wake_at = min(waits.values(), default=inf)
                break
            lane = min(ready, key=lambda lane: (lane is self._pass_over, lane.waiting[0]))
            self._pass_over = None
            self._next_submit = clock.spaced(self._next_submit, self._limits.per_second)
            lane.next_submit = clock.spaced(lane.next_submit, lane.limits.per_second)
            send = lane.allowance.send(now)
            self._unanswered.add(send)
            self._probe = send if self._outage_wait else None
            heappop(lane.waiting)[2].set_result(self._open(lane, send))
        if self._timer:
            self._timer.cancel()
        self._timer = clock.call_at(wake_at, self._dispatch) if wake_at < inf else None


class Turn:
    """One submit, from its turn until its task leaves the vendor."""

    def __init__(self, tell: Callable[[_Event, float], None]) -> None:
        self._tell, self._closed = tell, False

    def accepted(self) -> None:
        """The vendor answered with a task, which is in flight until `close`."""
        if not self._closed:
            self._tell("accepted", 0)

    def succeeded(self) -> None:
        """A direct vendor answered with the result."""
        self.accepted()

    def refused(self, retry_after: float | None) -> None:
        """The vendor is busy. Closes the turn."""
        self._end("refused", _clamp(retry_after))

    def unreachable(self) -> None:
        """No connection could be made. Closes the turn."""
        self._end("unreachable")

    def close(self) -> None:
        """The task left the vendor, or was never sent."""
        self._end("left")

    def _end(self, event: _Event, wait: float = 0) -> None:
        if not self._closed:
            self._closed = True
            self._tell(event, wait)


class _Lane:
    """The submits for one model."""

    def __init__(self, allowance: Allowance) -> None:
        self.limits = Limits()
        self.allowance = allowance
        self.waiting: list[tuple[tuple[int, int], int, asyncio.Future[Turn]]] = []
        self.in_flight = 0
        self.next_submit = 0.0

    def has_waiters(self) -> bool:
        while self.waiting and self.waiting[0][2].cancelled():
            heappop(self.waiting)
        return bool(self.waiting)

    def opens_at(self, now: float) -> float:
        if self.in_flight >= (self.limits.tasks or inf):
            return inf
        return max(self.next_submit, self.allowance.opens_at(now))


def _clamp(retry_after: float | None) -> float:
    return min(retry_after, LONGEST_RETRY_AFTER) if retry_after and retry_after > 0 else 0.0

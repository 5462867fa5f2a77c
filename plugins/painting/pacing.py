"""When a submit or a poll may go out to one provider.

Stated limits are ceilings. Below them, an `Allowance` says what the vendor has been seen to take. The models
share one, until the refusals show that some model has a limit of its own.

Submits wait in one heap per model, and one timer, set only while something waits, wakes the next.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from heapq import heappop, heappush
from itertools import count
from math import inf
from random import Random
from typing import Final, NamedTuple

from paintonce.plugins.painting.allowance import Allowance

LONGEST_RETRY_AFTER: Final = 900.0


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
        self._next_submit = 0.0
        self._timer: asyncio.TimerHandle | None = None
        self._polls = _PollGate(polls_per_second)
        self._shared = Allowance()
        self._suspect: _Lane | None = None  # the model that was refused last
        self._suspect_refusals = self._others_accepted = 0
        self._pass_over: _Lane | None = None
        self._random = Random(0)
        self._outage_wait = self._probe_until = 0.0
        self._outage_seen_at = self._refused_at = -inf

    @property
    def crowded(self) -> bool:
        """Whether the vendor has lately refused a request as busy, so that polls should be few."""
        return _now() - self._refused_at < 300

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
        return Turn(self, self._lane(model, limits), sent_at=None)

    async def before_poll(self) -> None:
        """Wait until a poll may go out."""
        await self._polls.enter()

    def poll_refused(self, retry_after: float | None) -> None:
        """A poll was refused as busy. Polls slow down, and Retry-After holds submits too."""
        self._refused_at = _now()
        self._polls.slow_down(_clamp(retry_after))
        self._hold(_clamp(retry_after))

    def _lane(self, model: str, limits: Limits) -> "_Lane":
        if model not in self._lanes:
            self._lanes[model] = _Lane(self._shared)
        self._lanes[model].limits = limits
        return self._lanes[model]

    def _blame(self, lane: "_Lane") -> None:
        """Give a model its own allowance once it alone is refused, again and again."""
        if lane is not self._suspect:
            self._suspect, self._suspect_refusals, self._others_accepted = lane, 0, 0
        self._suspect_refusals += 1
        # Only another model's answer can tell. Chance keeps the test out of step with the vendor's rhythm.
        self._pass_over = lane if self._random.random() < 0.5 else None
        if self._suspect_refusals >= 12 and self._others_accepted >= 6:
            misled, self._shared = self._shared, Allowance()
            for each in self._lanes.values():
                if each.allowance is misled and each is not lane:
                    each.allowance = self._shared

    def _hold(self, seconds: float) -> None:
        if seconds:
            self._next_submit = max(self._next_submit, _now() + seconds)

    def _dispatch(self) -> None:
        """Grant every turn that is due, and set the timer for the next."""
        now, wake_at = _now(), inf
        while self._in_flight < (self._limits.tasks or inf):
            opens_at = max(self._next_submit, self._probe_until)
            waits = {
                lane: max(opens_at, lane.opens_at(now)) for lane in self._lanes.values() if lane.has_waiters()
            }
            ready = [lane for lane, at in waits.items() if at <= now]
            if not ready:
                wake_at = min(waits.values(), default=inf)
                break
            lane = min(ready, key=lambda lane: (lane is self._pass_over, lane.waiting[0]))
            self._pass_over = None
            self._next_submit = _spaced(self._next_submit, now, self._limits.per_second)
            lane.next_submit = _spaced(lane.next_submit, now, lane.limits.per_second)
            if self._outage_wait:
                self._probe_until = now + 10
            heappop(lane.waiting)[2].set_result(Turn(self, lane, sent_at=now))
        if self._timer:
            self._timer.cancel()
        self._timer = _call_at(wake_at, self._dispatch) if wake_at < inf else None


class Turn:
    """One submit, from its turn until its task leaves the vendor."""

    def __init__(self, pacer: Pacer, lane: "_Lane", sent_at: float | None) -> None:
        self._pacer, self._lane, self._closed = pacer, lane, False
        self._allowance = lane.allowance
        self._send = None if sent_at is None else lane.allowance.send(sent_at)
        self._probing = bool(self._send and pacer._outage_wait)
        pacer._in_flight += 1
        lane.in_flight += 1
        if not self._send:
            lane.allowance.in_flight += 1

    def accepted(self) -> None:
        """The vendor answered with a task, which is in flight until `close`."""
        if self._closed or not self._send:
            return
        pacer, self._probing = self._pacer, False
        self._allowance.accepted(self._send)
        pacer._others_accepted += self._lane is not pacer._suspect and self._allowance is pacer._shared
        if self._send.at > pacer._outage_seen_at:
            pacer._outage_wait = pacer._probe_until = 0.0
        pacer._dispatch()

    def succeeded(self) -> None:
        """A direct vendor answered with the result."""
        self.accepted()

    def refused(self, retry_after: float | None) -> None:
        """The vendor is busy. Closes the turn."""
        if self._closed or not self._send:
            return self.close()
        pacer, now = self._pacer, _now()
        self._allowance.refused(self._send, now, _clamp(retry_after))
        if self._allowance is pacer._shared:
            pacer._blame(self._lane)
        pacer._outage_wait = pacer._probe_until = 0.0
        pacer._refused_at = now
        pacer._hold(_clamp(retry_after))
        return self._release()

    def unreachable(self) -> None:
        """No connection could be made. Closes the turn."""
        if self._closed or not self._send:
            return self.close()
        pacer = self._pacer
        self._allowance.withdrawn(self._send)
        # Submits that went out together fail together, and count as one failure.
        if self._send.at > pacer._outage_seen_at:
            pacer._outage_seen_at = _now()
            pacer._outage_wait = min(max(0.1, 2 * pacer._outage_wait), 10)
            pacer._hold(pacer._outage_wait)
        return self._release()

    def close(self) -> None:
        """The task left the vendor, or was never sent."""
        if not self._closed:
            self._allowance.departed(self._send)
            self._release()

    def _release(self) -> None:
        self._closed = True
        if self._probing:
            self._pacer._probe_until = 0.0
        self._lane.in_flight -= 1
        self._pacer._in_flight -= 1
        self._pacer._dispatch()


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


class _PollGate:
    """Lets polls through in order, evenly spaced."""

    def __init__(self, per_second: float | None) -> None:
        self._ceiling = per_second or inf
        self._rate = self._ceiling
        self._next_poll = self._held_until = 0.0
        self._waiting: deque[asyncio.Future[None]] = deque()

    async def enter(self) -> None:
        if not self._waiting:
            if self._admit():
                return
            _call_at(self._next_poll, self._release)
        self._waiting.append(admitted := asyncio.get_running_loop().create_future())
        await admitted

    def slow_down(self, retry_after: float) -> None:
        now = _now()
        # Polls that went out together are refused together, and count as one refusal.
        if now >= self._held_until:
            self._rate = max(0.1, min(self._rate, 100) / 2)
        self._held_until = max(self._held_until, now + (retry_after or max(0.5, 1 / self._rate)))
        self._next_poll = max(self._next_poll, self._held_until)

    def _admit(self) -> bool:
        now = _now()
        if now < self._next_poll:
            return False
        self._next_poll = _spaced(self._next_poll, now, self._rate)
        self._rate = min(self._ceiling, self._rate * 1.01 + 0.05)
        return True

    def _release(self) -> None:
        while self._waiting and (self._waiting[0].cancelled() or self._admit()):
            if not (admitted := self._waiting.popleft()).cancelled():
                admitted.set_result(None)
        if self._waiting:
            _call_at(self._next_poll, self._release)


def _now() -> float:
    return asyncio.get_running_loop().time()


def _call_at(when: float, callback: Callable[[], None]) -> asyncio.TimerHandle:
    # uvloop rounds to the millisecond, and a timer that fires early would spin.
    return asyncio.get_running_loop().call_later(max(when - _now(), 0.001), callback)


def _spaced(previous: float, now: float, per_second: float | None) -> float:
    """When the next request may go. A late timer may catch up by 10 ms, which the 2% margin pays for."""
    return max(previous, now - 0.01) + 1.02 / (per_second or inf)


def _clamp(retry_after: float | None) -> float:
    return min(retry_after, LONGEST_RETRY_AFTER) if retry_after and retry_after > 0 else 0.0

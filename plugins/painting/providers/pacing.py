"""How many submits may go to one provider now. Nothing here waits: the JobManager is the only queue.

Stated limits are ceilings. Below them, each model has its own congestion control, so that one which is
refused slows no other. The models measure throughput together: if they share a limit, one that lost out
to the others must not take its small part for all that there is.

While the vendor is unreachable, one probe goes at a time, with exponential backoff.
"""

from collections import defaultdict, deque
from math import inf
from typing import Final, NamedTuple

from paintonce.plugins.painting.providers.congestion import CongestionControl
from paintonce.plugins.painting.providers.rates import TICK, Room, TokenBucket, clamp_delay, now, tightest

MOST_UNANSWERED: Final = 256  # each holds a connection, and is in doubt if the daemon dies
AVERAGED_OVER: Final = 48  # acceptances; enough to span a vendor's burst and the wait after it
FIRST_PROBE_WAIT: Final = 0.1  # one failed connection is usually a blip
LONGEST_PROBE_WAIT: Final = 10.0  # also how long a probe may hang before the next goes


class Limits(NamedTuple):
    """Documented or configured ceilings."""

    tasks: int | None = None
    per_second: float | None = None


class Pacer:
    """Paces the submits to one provider."""

    def __init__(self) -> None:
        accepted_at: deque[float] = deque(maxlen=AVERAGED_OVER)
        self._models: dict[str, CongestionControl] = defaultdict(lambda: CongestionControl(accepted_at))
        self._stated_rates: defaultdict[str | None, TokenBucket] = defaultdict(TokenBucket)
        self._unanswered = 0
        self._held_until = self._probe_at = -inf
        self._probe_wait = 0.0  # zero while the vendor can be reached

    def room(self, model: str | None, limits: Limits) -> tuple[int, float]:
        """How many submits may go now, and the seconds after which to ask again though no turn has changed.

        `None` asks for the provider as a whole. A submit needs room there and in its model.
        """
        rate = self._stated_rates[model]
        rate.set_rate(limits.per_second)
        if model is None:
            in_flight = sum(each.in_flight for each in self._models.values())
            learned = Room(1, LONGEST_PROBE_WAIT) if self._probe_wait else Room(inf)
            if (wait := max(self._held_until, self._probe_at) - now()) > 0:
                learned = Room(0, wait)
        else:
            in_flight, learned = self._models[model].in_flight, self._models[model].room()
        free = min((limits.tasks or inf) - in_flight, MOST_UNANSWERED - self._unanswered)
        room = tightest(Room(max(0, free)), rate.room(), learned)
        return int(room.requests), max(room.retry_in, TICK)

    def start(self, model: str) -> "Turn":
        """A submit goes out now."""
        self._stated_rates[None].take()
        self._stated_rates[model].take()
        self._unanswered += 1
        if self._probe_wait:
            self._probe_at = now() + LONGEST_PROBE_WAIT
        return Turn(self, self._models[model], self._models[model].start(), probe=self._probe_wait > 0)

    def resume(self, model: str) -> "Turn":
        """Count a task that an earlier attempt left at the vendor."""
        self._models[model].in_flight += 1
        return Turn(self, self._models[model], sent_at=None, probe=False)

    def hold(self, retry_after: float | None) -> None:
        """Send no submit for any model until Retry-After has passed."""
        self._held_until = max(self._held_until, now() + clamp_delay(retry_after))

    def settle(self, probe: bool, unreachable: bool) -> None:
        """A turn's submit is no longer unanswered."""
        self._unanswered -= 1
        # Submits that were already out when the outage began tell nothing new.
        if probe or not self._probe_wait:
            doubled = min(max(FIRST_PROBE_WAIT, 2 * self._probe_wait), LONGEST_PROBE_WAIT)
            self._probe_wait = doubled if unreachable else 0.0
            self._probe_at = now() + self._probe_wait


class Turn:
    """One submit, from when it goes out until its task leaves the vendor."""

    def __init__(self, pacer: Pacer, model: CongestionControl, sent_at: float | None, probe: bool) -> None:
        self._pacer, self._model, self._probe = pacer, model, probe
        self._sent_at = sent_at  # None once there is news of the submit
        self._closed = False

    def accepted(self) -> None:
        """The vendor answered with a task or a result. The turn is in flight until `close`."""
        if self._sent_at is not None:
            self._model.accepted(self._sent_at)
            self._pacer.settle(self._probe, unreachable=False)
            self._sent_at = None

    def refused(self, retry_after: float | None) -> None:
        """The vendor is busy. Closes the turn."""
        self._pacer.hold(retry_after)
        if self._sent_at is not None:
            self._model.refused(self._sent_at, clamp_delay(retry_after))
        self.close()

    def unreachable(self) -> None:
        """No connection could be made. Closes the turn."""
        self.close(unreachable=True)

    def close(self, *, unreachable: bool = False) -> None:
        """The task left the vendor, or the submit failed or was never sent."""
        if self._sent_at is not None:
            self._model.forget(self._sent_at)
            self._pacer.settle(self._probe, unreachable)
        if not self._closed:
            self._model.in_flight -= 1
        self._sent_at, self._closed = None, True

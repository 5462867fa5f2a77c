"""How many submits may go to one provider now. Nothing here waits: the JobManager is the only queue.

Stated limits are ceilings. Below them, each model has its own congestion control, so that one which is
refused slows no other. The models measure throughput together: if they share a limit, one that lost out
to the others must not take its small part for all that there is.
"""

from collections import defaultdict
from math import inf
from typing import Final, NamedTuple

from paintonce.plugins.painting.providers.congestion import CongestionControl, Submit, Throughput
from paintonce.plugins.painting.providers.rates import TICK, Room, TokenBucket, clamp_delay, now, tightest

MOST_UNANSWERED: Final = 256  # each holds a connection, and is in doubt if the daemon dies
FIRST_PROBE_WAIT: Final = 0.1  # one failed connection is usually a blip
LONGEST_PROBE_WAIT: Final = 10.0  # also how long a probe may hang before the next goes


class Limits(NamedTuple):
    """Documented or configured ceilings."""

    tasks: int | None = None
    per_second: float | None = None


class CircuitBreaker:
    """While the vendor is unreachable, lets one probe through at a time, with exponential backoff."""

    def __init__(self) -> None:
        self._backoff = self._probe_at = 0.0

    def room(self) -> Room:
        if not self._backoff:
            return Room(inf)
        wait = self._probe_at - now()
        return Room(0, wait) if wait > 0 else Room(1, LONGEST_PROBE_WAIT)

    def start(self) -> bool:
        """Whether the submit that goes out now is a probe."""
        self._probe_at = now() + LONGEST_PROBE_WAIT
        return self._backoff > 0

    def record(self, probe: bool, unreachable: bool) -> None:
        # Submits that were already out when the circuit opened tell nothing new.
        if probe or not self._backoff:
            doubled = min(max(FIRST_PROBE_WAIT, 2 * self._backoff), LONGEST_PROBE_WAIT)
            self._backoff = doubled if unreachable else 0.0
            self._probe_at = now() + self._backoff


class Pacer:
    """Paces the submits to one provider."""

    def __init__(self) -> None:
        self.breaker = CircuitBreaker()
        self.unanswered: set[Turn] = set()
        throughput = Throughput()
        self._models: dict[str, CongestionControl] = defaultdict(lambda: CongestionControl(throughput))
        self._stated_rates: defaultdict[str | None, TokenBucket] = defaultdict(TokenBucket)
        self._held_until = -inf

    def room(self, model: str | None, limits: Limits) -> tuple[int, float]:
        """How many submits may go now, and the seconds after which to ask again though no turn has changed.

        `None` asks for the provider as a whole. A submit needs room there and in its model.
        """
        rate = self._stated_rates[model]
        rate.set_rate(limits.per_second)
        if model is None:
            in_flight = sum(each.in_flight for each in self._models.values())
            held = self._held_until - now()
            learned = Room(0, held) if held > 0 else self.breaker.room()
        else:
            in_flight, learned = self._models[model].in_flight, self._models[model].room()
        free = min((limits.tasks or inf) - in_flight, MOST_UNANSWERED - len(self.unanswered))
        room = tightest(Room(max(0, free)), rate.room(), learned)
        return int(room.requests), max(room.retry_in, TICK)

    def start(self, model: str) -> "Turn":
        """A submit goes out now."""
        self._stated_rates[None].take()
        self._stated_rates[model].take()
        turn = Turn(self, self._models[model], self._models[model].start(), self.breaker.start())
        self.unanswered.add(turn)
        return turn

    def resume(self, model: str) -> "Turn":
        """Count a task that an earlier attempt left at the vendor."""
        self._models[model].in_flight += 1
        return Turn(self, self._models[model], submit=None, probe=False)

    def hold(self, retry_after: float | None) -> None:
        """Send no submit for any model until Retry-After has passed."""
        self._held_until = max(self._held_until, now() + clamp_delay(retry_after))


class Turn:
    """One submit, from when it goes out until its task leaves the vendor."""

    def __init__(self, pacer: Pacer, model: CongestionControl, submit: Submit | None, probe: bool) -> None:
        self._pacer, self._model, self._submit, self._probe = pacer, model, submit, probe
        self._closed = False

    def accepted(self) -> None:
        """The vendor answered with a task or a result. The turn is in flight until `close`."""
        if submit := self._settle():
            self._model.accepted(submit)

    def refused(self, retry_after: float | None) -> None:
        """The vendor is busy. Closes the turn."""
        submit = self._settle()
        self.close()
        self._pacer.hold(retry_after)
        if submit:
            self._model.refused(submit, clamp_delay(retry_after))

    def unreachable(self) -> None:
        """No connection could be made. Closes the turn."""
        self._settle(unreachable=True)
        self.close()

    def close(self) -> None:
        """The task left the vendor, or the submit failed or was never sent."""
        self._settle()
        if not self._closed:
            self._closed = True
            self._model.closed(self._submit)

    def _settle(self, unreachable: bool = False) -> Submit | None:
        """The submit, if this is the first news of it."""
        if self not in self._pacer.unanswered:
            return None
        self._pacer.unanswered.remove(self)
        self._pacer.breaker.record(self._probe, unreachable)
        return self._submit

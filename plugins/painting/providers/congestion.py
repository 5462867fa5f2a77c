"""Finds a limit that the vendor does not state, as TCP does, with a refusal in place of a lost packet.

A refusal does not say which kind of limit was met, so a submit may go for any of three reasons:

- The *congestion window* has room: fewer tasks are in flight than at the last refusal.
- The *sliding window* has room: fewer submits went in the last second than at the last refusal.
- The *pacing interval* has passed. Refusals move it towards the measured interval between acceptances. As in
  CUBIC, it stays near that value for a while and then falls ever faster, to find a limit that has risen.

Refusals in a row get *exponential backoff*, and *slow start* bounds how many submits can be refused together.
`python -m benchmarks.pacing` measures the effect of the constants.
"""

from collections import deque
from math import inf
from typing import Final

from paintonce.plugins.painting.providers.rates import Room, TokenBucket, now, tightest

INITIAL_BURST: Final = 6  # all but one may be refused, which even a small batch can afford
SHORTEST_SILENCE: Final = 0.5  # refusals come sooner than this, while a direct answer may take minutes
SLIDING_SECONDS: Final = 1.05  # requests do not arrive quite as evenly as they leave
SMOOTHING: Final = 0.3  # how far a refusal moves the interval, since it may be a stray one
MEMORY_SECONDS: Final = 90.0  # vendors count by the minute at most, so anything older says little
FIRST_BACKOFF: Final = 0.3  # so that a brief refusal costs little, and six in a row take under 20 s
LONGEST_WAIT: Final = 10.0  # a limit by the minute may lift at any moment
LONGEST_OUTAGE_WAIT: Final = 60.0


class CongestionControl:
    """What one model has been seen to take. A submit is known by the time at which it was sent."""

    def __init__(self, accepted_at: deque[float]) -> None:
        self.in_flight = self._congestion_window = self._sliding_quota = 0
        self._accepted_at = accepted_at  # shared by the provider's models
        self._pacing = TokenBucket()
        self._plateau = 0.0  # the pacing interval when the last refusals ended
        self._unanswered: deque[float] = deque()
        self._last_second: deque[float] = deque()
        self._silence = SHORTEST_SILENCE
        self._acceptances = 0  # since the last refusal
        self._refusing_since = self._refused_at = self._retry_at = -inf
        self._backoff = 0.0  # zero unless the last answer was a refusal

    def room(self) -> Room:
        slow_start, sliding, paced = self._slow_start(), self._sliding_window(), self._pacing.room()
        if self._backoff:
            wait = self._retry_at - now()
            paced = Room(0, wait) if wait > 0 else Room(1, self._silence)
        timed = Room(max(paced.requests, sliding.requests), min(paced.retry_in, sliding.retry_in))
        requests, retry_in = tightest(slow_start, timed)
        return Room(max(requests, self._congestion_window - self.in_flight), retry_in)

    def start(self) -> float:
        sent_at = now()
        if sent_at > self._retry_at + MEMORY_SECONDS:
            self._backoff = 0.0  # nothing was retried, so the refusals may be long over
            if not self.in_flight:
                self._accepted_at.clear()  # time with nothing to send is not the vendor's doing
        self.in_flight += 1
        self._pacing.take()
        self._unanswered.append(sent_at)
        self._last_second.append(sent_at)
        return sent_at

    def accepted(self, sent_at: float) -> None:
        if sent_at not in self._unanswered:
            return
        self._unanswered.remove(sent_at)
        self._accepted_at.append(sent_at)
        if sent_at < self._refused_at:
            return
        if self._backoff:
            self._plateau = (1 - SMOOTHING) * self._pacing.interval + SMOOTHING * self._measured_interval()
            self._backoff = 0.0
        self._acceptances += 1
        forgotten = min((now() - self._refused_at) / MEMORY_SECONDS, 1) ** 6  # flat at first, steep near 1
        self._pacing.interval = (1 - forgotten) * min(self._plateau, LONGEST_WAIT)

    def refused(self, sent_at: float, retry_after: float) -> None:
        if sent_at in self._last_second:
            self._last_second.remove(sent_at)
        self._congestion_window, self._sliding_quota = self.in_flight - 1, len(self._last_second)
        self._silence = min(max(SHORTEST_SILENCE, 2 * (now() - sent_at)), LONGEST_WAIT)
        # Submits that went out together are refused together, and count as one refusal.
        if sent_at < self._refused_at:
            return
        self._refused_at, self._acceptances = now(), 0
        if not self._backoff:
            self._refusing_since, self._backoff = now(), FIRST_BACKOFF
            self._retry_at = sent_at + self._pacing.interval
            return
        longest = max(LONGEST_WAIT, (now() - self._refusing_since) / 12)  # probe a long outage more slowly
        self._backoff = min(max(2 * self._backoff, self._measured_interval()), longest)
        # Retry-After holds every model, so the others are given as long again without this one.
        self._retry_at = now() + retry_after + min(max(self._backoff, retry_after), LONGEST_OUTAGE_WAIT)

    def forget(self, sent_at: float) -> None:
        """The submit will not be accepted."""
        if sent_at in self._unanswered:
            self._unanswered.remove(sent_at)

    def _measured_interval(self) -> float:
        recent = [at for at in self._accepted_at if at > now() - MEMORY_SECONDS]
        return (max(recent) - min(recent)) / len(recent) if recent else 0

    def _slow_start(self) -> Room:
        """Each acceptance lets one more submit be unanswered. Long silence counts as acceptance."""
        while self._unanswered and self._unanswered[0] + self._silence <= now():
            self.accepted(self._unanswered[0])
        allowed = self._acceptances + (INITIAL_BURST if self._refused_at == -inf else 1)
        waited = now() - self._unanswered[0] if self._unanswered else 0
        return Room(max(0, allowed - len(self._unanswered)), self._silence - waited)

    def _sliding_window(self) -> Room:
        while self._last_second and self._last_second[0] + SLIDING_SECONDS <= now():
            self._last_second.popleft()
        waited = now() - self._last_second[0] if self._last_second else 0
        retry_in = SLIDING_SECONDS - waited if self._sliding_quota else inf
        return Room(self._sliding_quota - len(self._last_second), retry_in)

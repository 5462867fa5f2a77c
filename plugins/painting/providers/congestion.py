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
from math import exp, inf
from typing import Final, NamedTuple

from paintonce.plugins.painting.providers.rates import Room, TokenBucket, now, tightest

INITIAL_BURST: Final = 6  # all but one may be refused, which even a small batch can afford
SHORTEST_SILENCE: Final = 0.5  # refusals come sooner than this, while a direct answer may take minutes
SLIDING_SECONDS: Final = 1.05  # requests do not arrive quite as evenly as they leave
AVERAGED_OVER: Final = 96  # acceptances; enough to span a vendor's burst and the wait after it
LONGEST_SAMPLE: Final = 30.0  # one long wait must not outweigh the rest
SMOOTHING: Final = 0.3  # how far a refusal moves the interval, since it may be a stray one
PLATEAU_SUBMITS: Final = 50  # the interval has fallen to 1/e after this many acceptances,
PLATEAU_SECONDS: Final = 150.0  # or after this long without a refusal
OUTAGE_SECONDS: Final = 90.0  # vendors count by the minute at most, so a longer wait says nothing of the rate
SHORTEST_BACKOFF: Final = 0.6  # so that a brief refusal costs little, and six in a row take under 20 s
LONGEST_WAIT: Final = 10.0  # a limit by the minute may lift at any moment
LONGEST_OUTAGE_WAIT: Final = 60.0


class Submit(NamedTuple):
    number: int
    sent_at: float


class Throughput:
    """A moving average of the seconds between a provider's accepted submits."""

    def __init__(self) -> None:
        self.interval, self._samples, self._last = 0.0, 0, -inf

    def skip_to(self, at: float) -> None:
        self._last = max(self._last, at)

    def add(self, sent_at: float) -> None:
        sample = max(0, sent_at - self._last)
        self.skip_to(sent_at)
        if sample > OUTAGE_SECONDS:
            self.interval = self._samples = 0
        else:
            self._samples = min(self._samples + 1, AVERAGED_OVER)
            self.interval += (min(sample, LONGEST_SAMPLE) - self.interval) / self._samples


class CongestionControl:
    """What one model has been seen to take."""

    def __init__(self, throughput: Throughput) -> None:
        self.in_flight = 0
        self._throughput = throughput
        self._congestion_window = self._sliding_quota = 0
        self._last_second: deque[Submit] = deque()
        self._pacing = TokenBucket()
        self._plateau = 0.0  # the pacing interval when the last refusals ended
        self._unanswered: dict[Submit, None] = {}  # oldest first
        self._silence = SHORTEST_SILENCE
        self._sent = self._sent_before_refusal = 0
        self._acceptances = self._refusals = 0  # each in a row
        self._refused_at = self._retry_at = -inf
        self._backoff = self._retry_after = 0.0

    def room(self) -> Room:
        slow_start, sliding = self._slow_start(), self._sliding_window()
        paced = self._pacing.room()
        if self._refusals:
            wait = self._retry_at - now()
            paced = Room(0, wait) if wait > 0 else Room(1, self._silence)
        timed = Room(max(paced.requests, sliding.requests), min(paced.retry_in, sliding.retry_in))
        requests, retry_in = tightest(slow_start, timed)
        return Room(max(requests, self._congestion_window - self.in_flight), retry_in)

    def start(self) -> Submit:
        if now() > self._retry_at + OUTAGE_SECONDS:
            self._refusals = 0  # nothing was retried, so they may be long over
        if not (self.in_flight or self._refusals):
            # Time with nothing to send is not the vendor's doing.
            self._throughput.skip_to(now() - self._pacing.interval)
        self.in_flight += 1
        self._sent += 1
        self._pacing.take()
        submit = Submit(self._sent, now())
        self._unanswered[submit] = None
        self._last_second.append(submit)
        return submit

    def accepted(self, submit: Submit) -> None:
        if submit not in self._unanswered:
            return
        del self._unanswered[submit]
        self._throughput.add(submit.sent_at)
        if submit.number <= self._sent_before_refusal:
            return
        if self._refusals:
            self._plateau = (1 - SMOOTHING) * self._pacing.interval + SMOOTHING * self._throughput.interval
            self._refusals, self._refused_at = 0, now()
        self._acceptances += 1
        progress = (now() - self._refused_at) / PLATEAU_SECONDS
        # With Retry-After, trying a shorter interval risks a pause, so it is tried less often.
        if not self._retry_after:
            progress = max(progress, self._acceptances / PLATEAU_SUBMITS)
        share = exp(-(progress**6)) if progress < 1.5 else 0  # flat at first, and steep near 1
        self._pacing.interval = share * min(self._plateau, LONGEST_WAIT)

    def refused(self, submit: Submit, retry_after: float) -> None:
        """Call this after `closed`, so that the congestion window leaves the refused submit out."""
        if submit in self._last_second:
            self._last_second.remove(submit)
        self._congestion_window, self._sliding_quota = self.in_flight, len(self._last_second)
        self._silence = min(max(SHORTEST_SILENCE, 2 * (now() - submit.sent_at)), LONGEST_WAIT)
        # Submits that went out together are refused together, and count as one refusal.
        if submit.number <= self._sent_before_refusal:
            return
        self._sent_before_refusal, self._acceptances, self._retry_after = self._sent, 0, retry_after
        self._refusals += 1
        if self._refusals == 1:
            self._refused_at, self._backoff = now(), 0.0
            self._retry_at = now() + min(self._throughput.interval, LONGEST_WAIT)
            return
        longest = max(LONGEST_WAIT, (now() - self._refused_at) / 12)  # a long outage is probed more slowly
        self._backoff = min(max(2 * self._backoff, self._throughput.interval, SHORTEST_BACKOFF), longest)
        # Retry-After holds every model, so the others are given as long again without this one.
        self._retry_at = now() + retry_after + min(max(self._backoff, retry_after), LONGEST_OUTAGE_WAIT)

    def closed(self, submit: Submit | None) -> None:
        self.in_flight -= 1
        if submit:
            self._unanswered.pop(submit, None)

    def _slow_start(self) -> Room:
        """Each acceptance lets one more submit be unanswered. Long silence counts as acceptance."""
        while (oldest := next(iter(self._unanswered), None)) and oldest.sent_at + self._silence <= now():
            self.accepted(oldest)
        allowed = self._acceptances + (1 if self._sent_before_refusal else INITIAL_BURST)
        waited = now() - oldest.sent_at if oldest else 0
        return Room(max(0, allowed - len(self._unanswered)), self._silence - waited)

    def _sliding_window(self) -> Room:
        while self._last_second and self._last_second[0].sent_at + SLIDING_SECONDS <= now():
            self._last_second.popleft()
        waited = now() - self._last_second[0].sent_at if self._last_second else 0
        retry_in = SLIDING_SECONDS - waited if self._sliding_quota else inf
        return Room(self._sliding_quota - len(self._last_second), retry_in)

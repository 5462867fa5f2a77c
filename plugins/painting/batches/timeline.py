"""When a batch ran, how fast, and what held it up. It is worked out from its jobs' times when someone asks."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from paintonce.ipc.batches import Timeline
from paintonce.ipc.jobs import Interruption
from paintonce.plugins import JobSpan, State
from paintonce.plugins.painting.requests.spec import ECONOMY_SUFFIX

MOST_LISTED = 100
# The rate is a moving average over this many jobs: enough to be steady, and a long batch forgets a slow day.
_AVERAGED_OVER = 1000
_FEWEST_FOR_A_RATE = 3


class _Period(NamedTuple):
    start: float
    end: float


def timeline(spans: Sequence[JobSpan], interruptions: Iterable[Interruption]) -> Timeline:
    held = list(_that_held(spans, interruptions))
    by_provider = defaultdict(list)
    for span in spans:
        by_provider[span.queue].append(span)
    left = {name: sum(s.size for s in own if s.finished_at is None) for name, own in by_provider.items()}
    rates = {
        name: _rate(own, [each for each in held if each.queue in ("", name)])
        for name, own in by_provider.items()
    }
    # Providers work side by side, so the slowest decides.
    needed = [left[name] / rate if (rate := rates[name]) else math.inf for name in left if left[name]]
    rate = sum(rates[name] for name in left if left[name]) if needed else _rate(spans, held)
    return Timeline(
        started_at=min(span.created_at for span in spans),
        ended_at=None if needed else max(span.finished_at or 0 for span in spans),
        per_minute=60 * rate or None,
        seconds_left=max(needed) if needed and math.inf not in needed else None,
        interruptions=held[-MOST_LISTED:],
        interruption_count=len(held),
    )


def _that_held(spans: Sequence[JobSpan], interruptions: Iterable[Interruption]) -> Iterator[Interruption]:
    """Those that met unfinished jobs of the batch, each cut to the time for which it did."""
    by_scope = defaultdict(list)
    for span in spans:
        for scope in {(span.queue, span.batch), (span.queue, ""), ("", span.batch), ("", "")}:
            by_scope[scope].append(_lifetime(span))
    unfinished = {scope: _merged(periods) for scope, periods in by_scope.items()}
    for each in interruptions:
        whole = _Period(each.began_at, each.ended_at or math.inf)
        if met := _within(unfinished.get((each.queue, each.batch), []), whole):
            end = met[-1].end
            yield replace(each, began_at=met[0].start, ended_at=None if end == math.inf else end)


def _rate(spans: Sequence[JobSpan], held: Sequence[Interruption]) -> float:
    """Jobs a second while there was work and nothing held it up, or 0 if it is too early to say."""
    # Economy pictures come all at once, whenever the vendor is done, so they have no rate.
    spans = [span for span in spans if not span.subqueue.endswith(ECONOMY_SUFFIX)]
    endings = sorted(
        (span.finished_at, span.size) for span in spans if span.finished_at and span.state != State.CANCELLED
    )
    counted, ends = 0, [at for at, _ in endings]
    while endings and counted < _AVERAGED_OVER:
        counted += endings.pop()[1]
    if counted < _FEWEST_FOR_A_RATE:
        return 0
    # It ends with the last job, not now: jobs end in waves, and the rate would sag between them.
    first_start = min((span.started_at for span in spans if span.started_at), default=0)
    window = _Period(endings[-1][0] if endings else first_start, ends[-1])
    working = _within(_merged(map(_lifetime, spans)), window)
    idle = _merged(_idle_part(each, ends) for each in held)
    seconds = _length(working) - sum(_length(_within(idle, period)) for period in working)
    return counted / seconds if seconds > 0 else 0


def _idle_part(interruption: Interruption, ends: Sequence[float]) -> _Period:
    """What was sent before a pause still comes in, and that is work."""
    end = interruption.ended_at or math.inf
    before = bisect_right(ends, end)
    return _Period(max(interruption.began_at, ends[before - 1] if before else 0), end)


def _lifetime(span: JobSpan) -> _Period:
    return _Period(span.created_at, span.finished_at or math.inf)


def _merged(periods: Iterable[_Period]) -> list[_Period]:
    merged: list[_Period] = []
    for period in sorted(periods):
        if merged and period.start <= merged[-1].end:
            merged[-1] = _Period(merged[-1].start, max(merged[-1].end, period.end))
        else:
            merged.append(period)
    return merged


def _within(periods: Iterable[_Period], bounds: _Period) -> list[_Period]:
    cut = (_Period(max(start, bounds.start), min(end, bounds.end)) for start, end in periods)
    return [period for period in cut if period.start < period.end]


def _length(periods: Iterable[_Period]) -> float:
    return sum(end - start for start, end in periods)

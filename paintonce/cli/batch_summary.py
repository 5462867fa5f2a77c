"""How a batch stands and what happened to it, in words."""

import shlex
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator

from paintonce import BatchStatus, State
from paintonce.cli import output
from paintonce.ipc.batches import AtVendor, Timeline
from paintonce.reports import models
from paintonce.reports.costs import describe_cost

_LISTED = 10
_UNITS = (("d", 86400), ("h", 3600), ("min", 60), ("s", 1))


def describe_batch(status: BatchStatus, write: Callable[[str], None]) -> None:
    write(f"Batch {status.name} {_stage(status)}: {', '.join(counts(status))}.")
    write(f"Spent {describe_cost(status.spent, 'nothing')}.")
    for balance in status.balances:
        write(f"Budget: {balance}")
    if status.balances and any(each.billed == "maybe" and each.estimated for each in status.spent):
        write("A budget counts what is perhaps spent at its worst case.")
    if status.states.get(State.COMPLETED):
        write(f"Pictures are in {status.folder}")
    if status.at_vendor:
        write(at_vendor(status.at_vendor))
    if status.timeline:
        for line in (*_times(status, status.timeline), *_interruptions(status.timeline)):
            write(line)
    if status.trouble and not _in_outage(status):  # which has just been listed
        write(f"Delayed: {status.trouble}")
    if len(status.models) > 1:
        write("\n".join(["", *output.table_lines(models.HEADER, map(models.row, status.models))]))
    if status.shortfalls:
        write("\n".join(["", *map(str, status.shortfalls)]))
        write(f"  To see which rows: the notes in `paintonce export {shlex.quote(status.name)}`.")
    for cause in status.failures:
        write(f"\n{cause.count:,} x {cause.problem.code}: {cause.problem.message}")
        write(output.steps(cause.problem.next_step, "  "))
    for reason in status.paused:
        write(f"\nPaused ({reason.code}): {reason.message}")
        write(output.steps(reason.next_step, "  "))


def at_vendor(waiting: AtVendor) -> str:
    since, due = (output.when(at)[:-3] for at in (waiting.since, waiting.due))
    late = " That has passed, and paintonce goes on looking." * (waiting.due < time.time())
    return f"At the vendor: {output.count(waiting.count, 'picture')} since {since}, due by {due}.{late}"


def counts(status: BatchStatus, leave_out: Collection[State] = ()) -> list[str]:
    # The jobs of pictures at the vendor are delayed, which says too little.
    away = min(status.at_vendor.count if status.at_vendor else 0, status.states.get(State.DELAYED, 0))
    states = Counter(status.states) - Counter({State.DELAYED: away})
    others = [f"{away:,} at the vendor"] * bool(away)
    others += [
        f"{states[state]:,} {state}"
        for state in State
        if states[state] and state not in (State.COMPLETED, *leave_out)
    ]
    return [f"{status.states.get(State.COMPLETED, 0):,} of {status.paintings:,} done", *others]


def _stage(status: BatchStatus) -> str:
    if not status.finished:
        return "is paused" if status.stalled else "is held up" if _in_outage(status) else "is running"
    if status.states.get(State.FAILED):
        return "has ended with failures"
    return "has ended" if status.states.get(State.CANCELLED) else "is finished"


def _in_outage(status: BatchStatus) -> bool:
    held = status.timeline.interruptions if status.timeline else []
    return any(each.kind == "outage" and each.ended_at is None for each in held)


def _times(status: BatchStatus, timeline: Timeline) -> Iterator[str]:
    ended = f", and ended {output.when(timeline.ended_at)}" if timeline.ended_at else ""
    yield f"Started {output.when(timeline.started_at)}{ended}."
    if status.at_vendor:  # they come all at once, so a rate says nothing
        return
    if status.states.get(State.COMPLETED) and (rate := timeline.per_minute):
        rate, unit = (rate, "a minute") if rate >= 1 else (60 * rate, "an hour")
        held = ", when nothing holds it up" * bool(timeline.interruptions)
        yield f"Rate: {rate:,.{int(rate < 10)}f} pictures {unit}{held}."
    if status.finished:
        return
    if timeline.seconds_left is None:
        yield "Estimated end: not known until more pictures are done."
        return
    # An estimate to the second would change at every look.
    left = max(_rounded(timeline.seconds_left, 600 if timeline.seconds_left > 7200 else 60), 60)
    about = "under a minute" if timeline.seconds_left < 60 else f"about {_length(left)}"
    if status.stalled or any(each.ended_at is None for each in timeline.interruptions):
        yield f"Estimated end: {about} after it goes on."
    else:
        yield f"Estimated end: in {about}, around {output.when(_rounded(time.time() + left, 60))[:-3]}."


def _interruptions(timeline: Timeline) -> Iterator[str]:
    if listed := timeline.interruptions[-_LISTED:]:
        count = timeline.interruption_count
        yield "\nHeld up" + (f" {count:,} times. The last {len(listed)}:" if count > len(listed) else ":")
    for each in listed:
        length = _length((each.ended_at or time.time()) - each.began_at)
        state = "now over" if each.ended_at else "still going on"
        what = each.message.rstrip(".")
        if each.kind == "pause":
            what = f"Paused ({each.code}): {what if each.ended_at else 'see below'}"
        yield f"  {output.when(each.began_at)}, for {length}, {state}. {what}."


def _rounded(seconds: float, step: int) -> int:
    return round(seconds / step) * step


def _length(seconds: float) -> str:
    """In the two largest units, as "3 h 20 min"."""
    parts: list[str] = []
    rest = max(round(seconds), 1)
    for unit, length in _UNITS:
        number, rest = divmod(rest, length)
        if number or parts:
            parts.append(f"{number} {unit}" if number else "")
    return " ".join(filter(None, parts[:2]))

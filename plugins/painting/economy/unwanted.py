"""Whether a submission is to be stopped.

A stop that the vendor has yet to hear is not undone by a later `recover` or rerun. But a picture that was asked
for again before its last neighbour was cancelled keeps the submission going.
"""

import math
from collections.abc import Iterable, Iterator

from paintonce.plugins import Host, State
from paintonce.plugins.painting.purchases import records
from paintonce.plugins.painting.purchases.records import Purchase
from paintonce.plugins.painting.purchases.stages import Stage


def all_at_once(host: Host, lines: Iterable[Purchase]) -> bool:
    """Whether there has been a moment at which nobody wanted any of the lines."""
    every = []
    for line in lines:
        if not (spans := list(_spans(host, line))):
            return False
        every.append(spans)
    moments = sorted({start for spans in every for start, _ in spans}, reverse=True)
    return any(all(any(start <= at <= end for start, end in spans) for spans in every) for at in moments)


def _spans(host: Host, line: Purchase) -> Iterator[tuple[float, float]]:
    """From when and until when the line was not wanted."""
    db, number = host.db, line.job
    while job := host.jobs.rows(db, [number]).get(number):
        if job.state is State.CANCELLED:
            cancelled, *later = host.jobs.view(db, [number, job.replaced_by or 0])
            yield cancelled.finished_at or 0, later[0].created_at if later else math.inf
        number = job.replaced_by or 0
    # After `resubmit`, a purchase that has its picture makes the other needless, and so does a later one.
    if any(
        other.has_picture or (other.job > line.job and other.stage is Stage.ACCEPTED)
        for other in records.of_painting(db, line.painting)
    ):
        yield 0, math.inf

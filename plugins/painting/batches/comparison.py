"""A batch's models side by side. Every take counts, whichever batch paid for it."""

import statistics
from collections import defaultdict
from collections.abc import Iterable

import msgspec

from paintonce.ipc.batches import ModelTotals
from paintonce.ipc.paintings import Spend
from paintonce.plugins import JobSpan, Reader, State
from paintonce.plugins.painting.money import ledger
from paintonce.plugins.painting.requests.spec import ECONOMY_SUFFIX
from paintonce.plugins.transport import BadRequest, Blocked

_PURCHASES = "FROM cell_take CROSS JOIN purchase USING (painting) WHERE cell_take.batch = :batch"
_CHARGES = f"""(SELECT day, provider, model, cell_take.batch, billed, currency, estimated, amount, 1 AS charges
    {_PURCHASES})"""
_PAINTED = f"SELECT provider || '/' || model, details {_PURCHASES} AND stored > 0"


class _Timed(msgspec.Struct):
    """The one field of a purchase's details that is needed here. Skipping the rest is much quicker."""

    seconds: float | None = None


def compare(db: Reader, batch: str, spans: Iterable[JobSpan]) -> list[ModelTotals]:
    models: dict[str, ModelTotals] = {}
    for span in spans:
        name = f"{span.queue}/{span.subqueue.removesuffix(ECONOMY_SUFFIX)}"
        totals = models.setdefault(name, ModelTotals(name))
        totals.paintings += span.size
        totals.completed += span.size * (span.state == State.COMPLETED)
        totals.failed += span.size * (span.state == State.FAILED)
        totals.refused += span.size * (span.code in (Blocked.code, BadRequest.code))
    spent = ledger.report(db, Spend(by=["model"], batch=batch), _CHARGES)
    times, decode = defaultdict(list), msgspec.msgpack.Decoder(_Timed).decode
    for name, details in db.execute(_PAINTED, {"batch": batch}):
        if (seconds := decode(details).seconds) is not None:
            times[name].append(seconds)
    for name, totals in models.items():
        totals.spent = [line for line in spent if line.group["model"] == name]
        totals.median_seconds = statistics.median(times[name]) if times[name] else None
    return [models[name] for name in sorted(models)]

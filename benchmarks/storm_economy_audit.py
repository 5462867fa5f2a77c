"""Judges an economy storm by the simulators' own records. Each check yields (the promise broken, where)."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.storm_audit import Violations
from benchmarks.storm_weather import BatchWeather, prompt
from paintonce.ipc.jobs import Job, State
from paintonce.ipc.paintings import Spent
from paintonce.testing import BatchLine, EconomySimulator, Sale, VendorBatch

_UNCLEAR = ("missing", "garbled", "broken")
_NOT_RUN = ("unrun", "busy")
_FEWEST_TRIES = 2  # of three, as a kill can come between counting a try and making it


@dataclass
class Case:
    job: Job
    vendor: EconomySimulator
    sent: list[tuple[VendorBatch, BatchLine]]  # oldest first
    sales: list[Sale]
    cancelled: bool  # by the user

    @property
    def lines(self) -> list[tuple[VendorBatch, BatchLine]]:
        """Those in batches that the vendor did not refuse."""
        return [(batch, line) for batch, line in self.sent if batch.state != "refused"]

    @property
    def owed(self) -> list[Sale]:
        return [sale for sale in self.sales if sale.id in self.vendor.servable]

    def __str__(self) -> str:
        job, fates = self.job, ", ".join(f"{line.fate} ({batch.state})" for batch, line in self.lines)
        said = f"{job.state}, billed {job.billed}, charges {len(self.sales)}, lines: {fates}"
        return f"{job.prompt} at {job.queue}: {said}; {job.error.code if job.error else job.progress}"


def gather(jobs: Iterable[Job], weathers: Sequence[BatchWeather], cancelled: set[str]) -> list[Case]:
    vendors = {weather.vendor.transport: weather.vendor for weather in weathers}
    lines: dict[str | None, list[tuple[VendorBatch, BatchLine]]] = defaultdict(list)
    sales: dict[str | None, list[Sale]] = defaultdict(list)
    for vendor in vendors.values():
        for batch in list(vendor.batches.values()):
            for line in batch.lines:
                lines[line.prompt].append((batch, line))
        for sale in list(vendor.sales.values()):
            sales[sale.prompt].append(sale)
    return [
        Case(job, vendors[job.queue], lines[job.prompt], sales[job.prompt], job.prompt in cancelled)
        for job in jobs
    ]


def one_job_each(jobs: Sequence[Job], paintings: int) -> Violations:
    shown, asked = Counter(str(job.prompt) for job in jobs), Counter(map(prompt, range(paintings)))
    for wrong in (shown - asked) + (asked - shown):
        yield "job lost or doubled", wrong


def paintings(cases: Iterable[Case]) -> Violations:
    for case in cases:
        for promise in (*_billing(case), *_ending(case)):
            yield promise, str(case)


def _billing(case: Case) -> Iterator[str]:
    job = case.job
    if len(case.sales) > 1:
        yield "second charge"
    if any(_is_unclear(batch, line) for batch, line in case.lines[:-1]):
        yield "sent again while in doubt"
    if case.sales and job.billed == "no":
        yield "charged, but billed: no"
    if (job.billed == "yes") != bool(case.owed):
        yield "billed: yes, if and only if its picture was served"
    if job.billed == "maybe" and not _may_be_in_doubt(case):
        yield "maybe, though the vendor was clear"


def _is_unclear(batch: VendorBatch, line: BatchLine) -> bool:
    return line.fate in _UNCLEAR or not batch.files


def _may_be_in_doubt(case: Case) -> bool:
    if not case.job.task_id:  # then its last creation must be one that the vendor never took
        return not case.sales
    batch, line = case.lines[-1] if case.lines else (None, None)
    # Google's refusal is a 200, which does not say that it was free.
    return bool(batch and line and (_is_unclear(batch, line) or line.fate == "blocked"))


def _ending(case: Case) -> Iterator[str]:
    job = case.job
    delivered = [Path(file.path).read_bytes() for file in job.files if file.delivered]
    if delivered != [case.vendor.image(sale) for sale in case.owed[-1:]]:
        yield "could be fetched, but is not delivered" if case.owed else "delivered, but never served"
    if job.state is not State.COMPLETED and not _has_true_reason(case):
        yield "undelivered without a true reason"


def _has_true_reason(case: Case) -> bool:
    job, fates = case.job, [line.fate for _, line in case.lines]
    if job.state is State.CANCELLED:
        return case.cancelled
    reasons = {
        "SUBMIT_UNCONFIRMED": job.billed == "maybe",
        "TASK_LOST": bool(case.lines) and not case.lines[-1][0].files,
        "CONTENT_BLOCKED": fates[-1:] == ["blocked"],
        "NOT_RUN": sum(fate in _NOT_RUN for fate in fates) >= _FEWEST_TRIES or _had_given_up(case),
        "STOPPED_AT_VENDOR": case.cancelled,
    }
    return job.state is State.FAILED and bool(job.error and reasons.get(job.error.code))


def _had_given_up(case: Case) -> bool:
    """A job that failed before its batch was found is followed by one that may not buy."""
    return bool(case.sent) and case.job.created_at > case.sent[-1][0].created and not case.sales


def ledger(vendor: EconomySimulator, spent: Iterable[Spent]) -> Violations:
    """What is certain equals half the list price of what was served, and what is in doubt covers the rest."""
    ours = dict.fromkeys(("yes", "maybe"), 0)
    for row in spent:
        if row.group["provider"] == vendor.transport and row.money:
            ours[row.billed] += row.money.amount
    served = sum(vendor.price(vendor.sales[id]) for id in vendor.servable) / 2
    if ours["yes"] != served or ours["maybe"] < vendor.takings - served:
        yield (
            "the ledger is not the vendor's",
            f"{vendor.transport}: {ours}; {served} served of {vendor.takings}",
        )
    for complaint in vendor.complaints:
        yield "a line was malformed", complaint

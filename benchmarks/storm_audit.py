"""Judges a storm by the simulators' own records. Each check yields (the promise broken, where)."""

import hashlib
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import apsw

from benchmarks.storm_cases import Case
from benchmarks.storm_weather import SLOWEST_CANCEL, Weather
from paintonce.ipc.jobs import Job, State
from paintonce.ipc.paintings import Spent

Violations = Iterator[tuple[str, str]]

_END_OF_PNG = b"IEND\xaeB`\x82"


class Stop(NamedTuple):
    """From the signal until the daemon had gone, in Unix time."""

    began: float
    ended: float
    killed: bool


@dataclass
class Report:
    counts: Counter[str] = field(default_factory=Counter)
    violations: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def add(self, violations: Violations) -> None:
        for promise, where in violations:
            self.violations[promise].append(where)

    def __str__(self) -> str:
        lines = [f"{count:8}  {name}" for name, count in self.counts.items()]
        for promise, cases in self.violations.items():
            lines += [f"{len(cases):8}  VIOLATED: {promise}", *(f"{'':12}{case}" for case in cases[:3])]
        return "\n".join(lines)


def allow(seconds: float, condition: Callable[[], bool]) -> None:
    """Wait for a condition. If it never comes true, the audit says what is wrong."""
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.25)


def results(cases: Iterable[Case], store: Path) -> Violations:
    """Every result that the vendor could still serve is in the store, and its painting has it."""
    stored = {path.stem: path for path in store.iterdir()}
    for case in cases:
        for sale in case.charges:
            image = case.weather.vendor.image(sale)
            digest = hashlib.sha256(image).hexdigest()
            if digest in stored and stored[digest].read_bytes() == image:
                if digest not in (file.sha256 for file in case.job.files):
                    yield "in the store, but not with its painting", str(case)
            elif sale in case.owed:
                yield "could be fetched, but is not in the store", str(case)


def paintings(cases: Iterable[Case], stops: Sequence[Stop]) -> Violations:
    for case in cases:
        for promise in (*_billing(case, stops), *_ending(case)):
            yield promise, str(case)


def _billing(case: Case, stops: Sequence[Stop]) -> Iterator[str]:
    billed = case.job.billed
    if len(case.sales) > 1:
        yield "second charge"
    if case.charges and billed == "no":
        yield "charged, but billed: no"
    if case.charges and case.job.state is State.COMPLETED and billed != "yes":
        yield "delivered, but not billed: yes"
    if not case.sales and billed == "yes":
        yield "not charged, but billed: yes"
    if billed == "maybe" and not _may_have_lost_its_reply(case, stops):
        yield "maybe with no submit under way"
    if case.sales and not case.charges:
        if not case.cancelled:
            yield "called off unasked"
        elif billed != "no" and not _may_have_missed_the_saving(case, stops):
            yield "called off, but still billed"


def _may_have_lost_its_reply(case: Case, stops: Sequence[Stop]) -> bool:
    first, weather = case.jobs[0], case.weather
    if any(sale.id in weather.followed for sale in case.sales):
        return False
    killed = any(
        stop.killed and first.created_at < stop.ended and stop.began < (first.finished_at or 0)
        for stop in stops
    )
    return killed or first.prompt in weather.unanswered


def _may_have_missed_the_saving(case: Case, stops: Sequence[Stop]) -> bool:
    """A stop or a recovery may cut the cancel call short, and an unconfirmed saving is not claimed."""
    asked, weather = str(case.job.prompt), case.weather
    began, ended = case.jobs[0].finished_at or 0, weather.cancel_calls[asked] + SLOWEST_CANCEL + 1
    stopped = any(began < stop.ended and stop.began < ended for stop in stops)
    return stopped or case.recovered or asked in weather.unanswered_cancels


def _ending(case: Case) -> Iterator[str]:
    job = case.job
    if job.state is State.COMPLETED:
        delivered = [Path(file.path).read_bytes() for file in job.files if file.delivered]
        if delivered not in [[case.weather.vendor.image(sale)] for sale in case.sales]:
            yield "completed without its picture"
    elif case.owed or not _has_true_reason(case):
        yield "undelivered without a true reason"
    if not case.recovered and any(earlier.state is not State.FAILED for earlier in case.jobs[:-1]):
        yield "taken up again unasked"


def _has_true_reason(case: Case) -> bool:
    """Every fault but a lost reply passes, so only that and the user's cancel can end a job early."""
    job = case.job
    if job.state is State.CANCELLED:
        return case.cancelled
    if job.state is not State.FAILED or not job.error:
        return False
    called_off = bool(case.sales) and not case.charges
    return called_off or (job.error.code, job.billed) == ("SUBMIT_UNCONFIRMED", "maybe")


def unheard_submits(weather: Weather, jobs: Sequence[Job]) -> Violations:
    """The intent is saved between connecting and sending, so each of these left a connection with no request."""
    own = [job for job in jobs if job.queue == weather.vendor.transport]
    unheard = sum(job.billed == "maybe" and job.prompt not in weather.submitted for job in own)
    if unheard > (silent := weather.vendor.silent_connections):
        yield "maybe with no submit under way", f"{unheard} unheard, {silent} connections"


def jobs_are_those_asked_for(jobs: Sequence[Job], cases: Sequence[Case]) -> Violations:
    for id in {job.id for job in jobs} ^ {case.job.id for case in cases}:
        yield "job lost or doubled", id


def spending(jobs: Sequence[Job], spent: Iterable[Spent]) -> Violations:
    ledger: Counter[str] = Counter()
    for row in spent:
        ledger[row.billed] += row.charges
    shown = Counter(str(job.billed) for job in jobs if job.billed != "no")
    if ledger != shown:
        yield "spend disagrees with the paintings", f"{dict(ledger)} against {dict(shown)}"


def whole_pictures(paths: Iterable[Path]) -> Violations:
    for path in paths:
        if not path.read_bytes().endswith(_END_OF_PNG):
            yield "partial file", str(path)


def folders(jobs: Sequence[Job], out: Path, store: Path) -> Violations:
    for path in set(out.glob("*")) - {Path(file.path) for job in jobs for file in job.files}:
        yield "stray file", str(path)
    for path in store.iterdir():
        if hashlib.sha256(path.read_bytes()).hexdigest() != path.stem:
            yield "partial file", str(path)


def database(path: Path) -> Violations:
    with closing(apsw.Connection(str(path))) as db:
        for row in db.execute("PRAGMA integrity_check; PRAGMA foreign_key_check"):
            if row != ("ok",):
                yield "damaged database", str(row)

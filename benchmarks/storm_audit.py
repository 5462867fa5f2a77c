"""Judges a storm by the simulators' own records. Each check yields (the promise broken, where)."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

import apsw

from benchmarks.storm_weather import Weather
from paintonce.ipc.jobs import Job, State
from paintonce.ipc.paintings import Spent
from paintonce.testing import Sale

Violations = Iterator[tuple[str, str]]

_END_OF_PNG = b"IEND\xaeB`\x82"


def paintings(weather: Weather, jobs: Sequence[Job], kills: Sequence[float]) -> Violations:
    """`jobs` are this vendor's. `kills` holds the Unix time of each SIGKILL."""
    vendor = weather.vendor
    sales: dict[str | None, list[Sale]] = defaultdict(list)
    for sale in vendor.sales.values():
        sales[sale.prompt].append(sale)
    for job in jobs:
        for promise in _broken_promises(weather, job, sales[job.prompt], kills):
            said = f"{job.state}, billed {job.billed}, charges {len(sales[job.prompt])}"
            yield promise, f"{job.prompt} at {job.queue}: {said}, {job.error or job.progress}"
    # The intent is saved between connecting and sending, so each of these left a connection with no request.
    unheard = sum(job.billed == "maybe" and job.prompt not in weather.submitted for job in jobs)
    if unheard > vendor.silent_connections:
        yield "maybe with no submit under way", f"{unheard} unheard, {vendor.silent_connections} connections"


def _broken_promises(weather: Weather, job: Job, sales: list[Sale], kills: Sequence[float]) -> Iterator[str]:
    if len(sales) > 1:
        yield "second charge"
    if sales and job.billed == "no":
        yield "charged, but billed: no"
    if not sales and job.billed == "yes":
        yield "not charged, but billed: yes"
    if job.state is State.COMPLETED:
        delivered = [Path(file.path).read_bytes() for file in job.files if file.delivered]
        if job.billed != "yes" or delivered not in [[weather.vendor.image(sale)] for sale in sales]:
            yield "completed without its picture"
    # Every fault but a lost reply passes, so nothing else is a true reason to give up.
    elif not (job.error and job.error.code == "SUBMIT_UNCONFIRMED" and job.billed == "maybe"):
        yield "undelivered without a true reason"
    elif job.prompt not in weather.unanswered:
        killed = any(job.created_at < at < (job.finished_at or 0) for at in kills)
        if not killed or any(sale.id in weather.followed for sale in sales):
            yield "maybe with no submit under way"


def jobs_are_those_asked_for(jobs: Sequence[Job], ids: Sequence[str]) -> Violations:
    for id in {job.id for job in jobs} ^ set(ids):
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

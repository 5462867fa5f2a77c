"""A painting and its jobs. It takes the number of its first job, and gets a new one each time it is taken up again."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from paintonce.ipc.batches import MAX_PAINTINGS
from paintonce.plugins import Host, Options, Reader, StoredFile, Transaction, as_json, job_id
from paintonce.plugins.painting.records import JOB_TYPE, SOURCE, Spec, Work, decode_work
from paintonce.plugins.painting.sql import AMONG


class NewPainting(NamedTuple):
    spec: Spec
    free: bool
    mark: str
    identity: str | None = None
    turn: int = 0


def add_paintings(
    host: Host,
    tx: Transaction,
    wanted: Sequence[NewPainting],
    inputs: Mapping[str, StoredFile],
    options: Options,
    client: str,
    batch: str = "",
) -> range:
    numbers = host.jobs.add(tx, JOB_TYPE, [Work()] * len(wanted), options, client=client, batch=batch)
    added = list(zip(numbers, wanted, strict=True))
    rows = [
        (number, options.queue, new.mark, new.identity, new.free, new.turn, new.spec.encode())
        for number, new in added
    ]
    tx.executemany("INSERT INTO painting VALUES (?1, ?1, ?2, ?3, ?4, ?5, ?6, ?7)", rows)
    if inputs:
        for number, new in added:
            for image in new.spec.inputs:
                host.files.refer(tx, inputs[image.name], SOURCE, job_id(number), "input")
    return numbers


def follow_up(
    host: Host, tx: Transaction, painting: int, job: int, *, buy: bool, batch: str | None = None
) -> int:
    """Give a painting a new job."""
    new = host.jobs.replace(tx, job, Work(painting, buy), underway=not buy, batch=batch)
    tx.execute("UPDATE painting SET job = ? WHERE number = ?", (new, painting))
    return new


def set_terms(tx: Transaction, painting: int, *, free: bool, mark: str, turn: int) -> None:
    """A painting that is to be bought again goes by what was approved this time."""
    update = "UPDATE painting SET free = ?, mark = ?, turn = ? WHERE number = ?"
    tx.execute(update, (free, mark, turn, painting))


def paintings_of(db: Reader, jobs: Iterable[int]) -> dict[int, int]:
    """Job number to painting number. Jobs of other types are left out."""
    inputs = f"SELECT number, input FROM job WHERE number {AMONG} AND type = '{JOB_TYPE}'"
    rows = db.execute(inputs, (as_json(jobs),))
    return {number: decode_work(work).painting or number for number, work in rows}


def last_job(db: Reader) -> int:
    (number,) = next(db.execute("SELECT seq FROM sqlite_sequence WHERE name = 'job'"))
    return int(number)


def budget_turn(after_job: int, row: int = 0) -> int:
    """A place in the order in which a budget is handed out."""
    return after_job * MAX_PAINTINGS + row

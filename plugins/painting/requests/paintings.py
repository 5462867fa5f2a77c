"""A painting and its jobs. It takes the number of its first job, and gets a new job each time it is taken up again."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple, Self

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from paintonce.plugins import Host, Options, Reader, StoredFile, Transaction, job_id
from paintonce.plugins.painting.requests.spec import Spec, decode_spec
from paintonce.plugins.painting.sql import first, update
from paintonce.plugins.transport import Quote

JOB_TYPE = "painting.generate"
SOURCE = "painting"  # the source type of its file references
BATCH_SOURCE = "batch"
_INSERT = """INSERT INTO painting (number, job, provider, credentials_id, identity, request, approved, spec)
    VALUES (?1, ?1, ?2, ?3, ?4, ?5, ?6, ?7)"""


class Work(Struct, frozen=True, omit_defaults=True):
    """A job's input."""

    painting: int | None = None  # None: the painting that has this job's number
    buy: bool = True  # False: collect and deliver only


class Painting(Struct, frozen=True):
    number: int
    job: int  # its latest
    provider: str
    credentials_id: str  # which of the sets of variables that clients have lent is to buy it
    request: str | None  # outside a batch, the identity of what was asked for
    approved: Quote  # the price that the user was last shown
    spec: Spec

    @property
    def free(self) -> bool:
        return self.approved.free

    @property
    def model(self) -> str:
        return f"{self.provider}/{self.spec.model}"

    def at_price(self, stated: str | None) -> Self:
        """For quoting it again under a newer `--price`. Without one, its own stands."""
        return replace(self, approved=replace(self.approved, stated=stated)) if stated else self

    @classmethod
    def load(cls, db: Reader, number: int) -> Self | None:
        query = "SELECT job, provider, credentials_id, request, approved, spec FROM painting WHERE number = ?"
        if not (row := first(db, query, (number,))):
            return None
        job, provider, credentials_id, request, approved, spec = row
        return cls(number, job, provider, credentials_id, request, decode_quote(approved), decode_spec(spec))


class NewPainting(NamedTuple):
    spec: Spec
    approved: Quote
    credentials_id: str
    identity: str | None = None  # in a batch: that of the request, then which repeat it is
    request: str | None = None


def add_paintings(
    host: Host,
    tx: Transaction,
    wanted: Sequence[NewPainting],
    inputs: Mapping[str, StoredFile],
    options: Options,
    client: str,
    batch: str = "",
) -> range:
    """They must all be for one model and route, of the provider that `options` names as the queue."""
    work, subqueue = [Work()] * len(wanted), wanted[0].spec.subqueue
    numbers = host.jobs.add(tx, JOB_TYPE, work, options, client=client, batch=batch, subqueue=subqueue)
    added = list(zip(numbers, wanted, strict=True))
    rows = [
        (
            number,
            options.queue,
            new.credentials_id,
            new.identity,
            new.request,
            encode_quote(new.approved),
            new.spec.encode(),
        )
        for number, new in added
    ]
    tx.executemany(_INSERT, rows)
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
    update(tx, "painting", {"number": painting}, job=new)
    return new


def change_spec(host: Host, tx: Transaction, painting: Painting, spec: Spec) -> None:
    """For a painting that is not sent yet."""
    update(tx, "painting", {"number": painting.number}, spec=spec.encode())
    host.jobs.move(tx, [painting.job], subqueue=spec.subqueue)


def paintings_of(host: Host, db: Reader, jobs: Iterable[int]) -> dict[int, int]:
    """Job number to painting number. Jobs of other types are left out."""
    rows = host.jobs.rows(db, jobs).items()
    return {number: decode_work(job.input).painting or number for number, job in rows if job.type == JOB_TYPE}


@lru_cache(256)
def encode_quote(quote: Quote) -> bytes:
    return msgspec.msgpack.encode(quote)


@lru_cache(256)
def decode_quote(encoded: bytes | None) -> Quote:
    return msgspec.msgpack.decode(encoded, type=Quote) if encoded else Quote()


decode_work = msgspec.msgpack.Decoder(Work).decode

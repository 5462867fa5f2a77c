"""What a painting remembers of its command's variables: enough to know them again, and too little to use them."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from paintonce.ipc.jobs import UNFINISHED
from paintonce.plugins import Host, Reader, Selection, Transaction, as_json, steps
from paintonce.plugins.painting.requests.paintings import JOB_TYPE, paintings_of
from paintonce.plugins.painting.sql import AMONG


class Credentials(NamedTuple):
    """Its `id` is stored. All but the URL are digests, and empty where the command had no such thing."""

    key: str  # of a key from a variable. Without one, the stored key buys, whichever that is by then
    proxy: str  # of the proxy that led to the vendor, less its password
    network: str  # of all its proxy and certificate variables, less passwords
    url: str  # from a base-URL variable
    old: bool = False  # from 0.1.0, which noted neither the route nor whether a stored key beat the variable

    @classmethod
    def parse(cls, id: str) -> "Credentials":
        digests, _, url = id.partition(" ")
        if ":" not in digests:
            return cls(digests, "", "", url, old=True)
        key, proxy, network = digests.split(":")
        return cls(key, proxy, network, url)

    @property
    def id(self) -> str:
        return f"{self.key} {self.url}" if self.old else f"{self.key}:{self.proxy}:{self.network} {self.url}"


def digest(*values: object) -> str:
    return hashlib.sha256(repr(list(values)).encode()).hexdigest()[:8] if values else ""


def unsent(host: Host, db: Reader, provider: str, batch: str = "") -> Iterator[tuple[int, str]]:
    """Each painting that waits to be bought there, with the id of its credentials."""
    selection = Selection(type=JOB_TYPE, queue=provider, batch=batch or None, states=UNFINISHED)
    for numbers in steps(host.jobs.select(db, selection)):
        rows = host.jobs.rows(db, numbers).items()
        jobs = [number for number, job in rows if job.is_waiting and batch in ("", job.batch)]
        query = f"SELECT number, credentials_id FROM painting WHERE number {AMONG}"
        yield from list(db.execute(query, (as_json(paintings_of(host, db, jobs).values()),)))


def assign(tx: Transaction, paintings: Sequence[int], credentials_id: str) -> None:
    query = "UPDATE painting SET credentials_id = ?2 WHERE number IN (SELECT value FROM json_each(?1))"
    tx.execute(query, (as_json(paintings), credentials_id))

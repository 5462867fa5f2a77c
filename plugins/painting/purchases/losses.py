"""What `rm` would lose: the paid pictures of which the user has no copy."""

import asyncio
from collections import defaultdict
from functools import partial
from typing import NamedTuple

from paintonce.ipc.paintings import Removal
from paintonce.plugins import BadInput, Caller, Host, Reader, Selection, as_json
from paintonce.plugins.painting.purchases import records
from paintonce.plugins.painting.requests import destinations
from paintonce.plugins.painting.requests.paintings import paintings_of
from paintonce.plugins.painting.sql import AMONG, column

_DELIVERIES = f"SELECT painting, source, path, sha256 FROM delivery WHERE painting {AMONG}"
_HELD_ELSEWHERE = f"SELECT painting FROM cell WHERE painting {AMONG} AND batch != ?"


class _Copy(NamedTuple):
    path: str
    sha256: str


async def quote_remove(host: Host, selection: Selection, caller: Caller) -> Removal:
    if selection == Selection():
        raise BadInput("No jobs were named.", "Give ids, a batch or a filter.")
    removal, pictures = await host.db.scan(partial(_survey, host, selection))
    removal.only_copies = await asyncio.to_thread(lambda: sum(not _any_intact(each) for each in pictures))
    return removal


def _survey(host: Host, selection: Selection, db: Reader) -> tuple[Removal, list[list[_Copy]]]:
    """Also gives, for each paid picture that would leave the store, where it was delivered."""
    jobs = host.jobs.rows(db, host.jobs.select(db, selection))
    ended = [number for number, job in jobs.items() if job.finished]
    going = set(paintings_of(host, db, ended).values())
    if selection.batch:
        going -= set(column(db, _HELD_ELSEWHERE, (as_json(going), selection.batch)))
    copies = defaultdict(list)
    for painting, source, path, sha in db.execute(_DELIVERIES, (as_json(going),)):
        copies[painting, source].append(_Copy(path, sha))
    removal, pictures = Removal(ended=len(ended), unfinished=len(jobs) - len(ended)), []
    for purchase in records.of_paintings(db, going):
        if purchase.billed != "no":
            pictures += [copies[purchase.painting, r.image.name] for r in purchase.results if r.image]
            removal.uncollected += purchase.is_owed
    return removal, pictures


def _any_intact(copies: list[_Copy]) -> bool:
    return any(destinations.content_of(copy.path) == copy.sha256 for copy in copies)

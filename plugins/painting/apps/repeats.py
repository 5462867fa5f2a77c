"""Which earlier request an app is trying again, if any.

Identical requests may want different pictures, so neither a header nor a time window can decide. What decides is
whether anyone has received the earlier picture, or is still waiting for it.
"""

import time
from collections.abc import Collection
from typing import NamedTuple

from paintonce.ipc.apps import AppPaint
from paintonce.ipc.repeats import came_to_nothing
from paintonce.plugins import Conflict, Host, Job, Reader, job_id
from paintonce.plugins.painting.apps.tries import jobs_of
from paintonce.plugins.painting.purchases import records
from paintonce.plugins.painting.requests.paintings import paintings_of
from paintonce.plugins.painting.sql import column, first

ORPHAN_SECONDS = 86_400
RETRY_SECONDS = 900  # OpenAI's SDKs wait ten minutes for a reply that was lost on its way
FAILURE_SECONDS = 600

_WHERE = "SELECT number, retry_count, tried_at FROM app_request WHERE app = ?1 AND +key IS NULL AND {when}"
_IDENTICAL = f"{_WHERE} AND identity = ?2 UNION {_WHERE} AND spelling = ?3 ORDER BY number"
_UNANSWERED = _IDENTICAL.format(when="answered_at IS NULL AND tried_at > ?4")
_ANSWERED = _IDENTICAL.format(when="answered_at > ?4")


class Names(NamedTuple):
    """Two requests of an app are identical if either their identities or their spellings are."""

    app: str
    identity: str  # the same for every name of a model
    spelling: str  # the same whichever model the name has come to stand for


class _Earlier(NamedTuple):
    number: int
    retry_count: int
    tried_at: float


def find(host: Host, db: Reader, names: Names, request: AppPaint, awaited: Collection[int]) -> int | None:
    """The first rule that fits gives the request to join. None means buy."""
    now = time.time()

    def identical(query: str, seconds: float) -> list[_Earlier]:
        return [_Earlier(*row) for row in db.execute(query, (*names, now - seconds))]

    # 1. A key decides alone.
    if request.key:
        return _keyed(db, names, request.key)

    # 2. An orphan is a picture that nobody has received or waits for, so it is new to anyone.
    unanswered = identical(_UNANSWERED, ORPHAN_SECONDS)
    for each in unanswered:
        if each.number not in awaited and _is_promising(host, db, each.number):
            return each.number

    since = now - (RETRY_SECONDS if request.retry_count else FAILURE_SECONDS)
    failures = [each for each in unanswered if _is_paid_failure(host, db, each.number, since)]

    # 3. The app says that this is a retry, so its first try may seem to be waiting, or to have been answered.
    if request.retry_count:
        others = [each for each in unanswered if each not in failures]
        ended = sorted(failures + identical(_ANSWERED, RETRY_SECONDS), key=lambda each: -each.tried_at)
        for each in sorted(others + ended, key=lambda each: each.retry_count != request.retry_count - 1):
            if each in failures or _is_promising(host, db, each.number):
                return each.number

    # 4. Apps resend after an error, and a failure that was paid for must not be bought again unasked.
    #    One that another retry has just joined comes last, so that each gets a picture of its own.
    return min((each.number for each in reversed(failures)), key=lambda n: n in awaited, default=None)


def missing_parts(host: Host, db: Reader, request: int) -> list[int]:
    """The positions of the paintings that cost nothing and give nothing, and so are still to be bought."""
    query = "SELECT position FROM app_painting WHERE request = ? ORDER BY position"
    parts = zip(column(db, query, (request,)), host.jobs.view(db, jobs_of(db, request)), strict=True)
    answered = column(db, "SELECT answered_at FROM app_request WHERE number = ?", (request,))[0]
    return [] if answered else [position for position, job in parts if _comes_to_nothing(job)]


def _keyed(db: Reader, names: Names, key: str) -> int | None:
    query = "SELECT number, identity = ?2 OR spelling = ?3 FROM app_request WHERE app = ?1 AND key = ?4"
    if not (row := first(db, query, (*names, key))):
        return None
    number, is_identical = row
    if not is_identical:
        raise Conflict.of(key, job_id(jobs_of(db, number)[0]))
    return int(number)


def _comes_to_nothing(job: Job) -> bool:
    """A job that was told to stop before it was sent is never sent, though it may take a moment to end."""
    return came_to_nothing(job) or (not job.finished and job.cancel_requested and job.billed == "no")


def _is_promising(host: Host, db: Reader, request: int) -> bool:
    """Whether there is a picture, or a job that may soon have one."""
    jobs = host.jobs.view(db, jobs_of(db, request))
    return any(job.files or not (job.finished or _comes_to_nothing(job)) for job in jobs)


def _is_paid_failure(host: Host, db: Reader, request: int, since: float) -> bool:
    """One that is still being collected, or whose buying job ended lately. A free look does not make it newer."""
    jobs = jobs_of(db, request)
    if not any(job.code for job in host.jobs.rows(db, jobs).values()) or _is_promising(host, db, request):
        return False
    purchases = records.of_paintings(db, paintings_of(host, db, jobs).values())
    paid = [purchase for purchase in purchases if purchase.billed != "no"]
    buyers = host.jobs.view(db, [purchase.job for purchase in paid])
    is_recent = any(not job.finished_at or job.finished_at > since for job in buyers)
    return is_recent or any(purchase.is_owed for purchase in paid)

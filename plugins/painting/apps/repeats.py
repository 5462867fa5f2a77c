"""Which earlier request an app is trying again, if any.

Identical requests may want different pictures, so neither a header nor a time window can decide. What decides is
whether anyone has received the earlier picture, or is still waiting for it.
"""

import time
from collections.abc import Collection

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

_IDENTICAL = """SELECT number, retry_count FROM app_request INDEXED BY app_request_identity
    WHERE app = ? AND identity = ? AND key IS NULL"""
_UNANSWERED = f"{_IDENTICAL} AND answered_at IS NULL AND tried_at > ? ORDER BY number"
_ANSWERED = f"{_IDENTICAL} AND answered_at > ? ORDER BY answered_at DESC"


def find(
    host: Host, db: Reader, app: str, identity: str, request: AppPaint, awaited: Collection[int]
) -> int | None:
    """The first rule that fits gives the request to join. None means buy."""

    def jobs(number: int) -> list[Job]:
        return host.jobs.view(db, jobs_of(db, number))

    # 1. A key decides alone.
    if request.key:
        return _keyed(db, app, identity, request.key)

    # 2. An orphan is a picture that nobody has received or waits for, so it is new to anyone.
    now = time.time()
    unanswered = dict(db.execute(_UNANSWERED, (app, identity, now - ORPHAN_SECONDS)))
    for number in unanswered:
        if number not in awaited and is_promising(jobs(number)):
            return int(number)

    # 3. The app says that this is a retry, so its first try may seem to be waiting, or to have been answered.
    if request.retry_count:
        recent = unanswered | dict(db.execute(_ANSWERED, (app, identity, now - RETRY_SECONDS)))
        for number in sorted(recent, key=lambda number: recent[number] != request.retry_count - 1):
            if is_promising(jobs(number)):
                return int(number)

    # 4. Apps resend after an error, and a failure that was paid for must not be bought again unasked.
    for number in reversed(unanswered):
        found = jobs_of(db, number)
        if all(job.code for job in host.jobs.rows(db, found).values()) and _paid_lately(host, db, found, now):
            return int(number)
    return None


def is_promising(jobs: list[Job]) -> bool:
    """Whether there is a picture, or may soon be one."""
    return any(job.files or not job.finished for job in jobs)


def missing_parts(host: Host, db: Reader, request: int) -> list[int]:
    """The positions of the paintings that cost nothing and gave nothing, and so are still to be bought."""
    query = "SELECT position FROM app_painting WHERE request = ? ORDER BY position"
    parts = zip(column(db, query, (request,)), host.jobs.view(db, jobs_of(db, request)), strict=True)
    answered = column(db, "SELECT answered_at FROM app_request WHERE number = ?", (request,))[0]
    return [] if answered else [position for position, job in parts if came_to_nothing(job)]


def _keyed(db: Reader, app: str, identity: str, key: str) -> int | None:
    if not (
        row := first(db, "SELECT number, identity FROM app_request WHERE app = ? AND key = ?", (app, key))
    ):
        return None
    if row[1] != identity:
        raise Conflict.of(key, job_id(jobs_of(db, row[0])[0]))
    return int(row[0])


def _paid_lately(host: Host, db: Reader, jobs: list[int], now: float) -> bool:
    """By the end of the job that bought it. A free look that fails again does not make the failure newer."""
    purchases = records.of_paintings(db, paintings_of(host, db, jobs).values())
    buyers = host.jobs.view(db, [purchase.job for purchase in purchases if purchase.billed != "no"])
    return any((job.finished_at or now) > now - FAILURE_SECONDS for job in buyers)

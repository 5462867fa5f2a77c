"""Waiting for what an app's request comes to, and giving its pictures in the size and format that it asked for."""

import asyncio
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from paintonce.ipc.apps import LINK_SECONDS, AppPicture, Outcome, PictureRef
from paintonce.plugins import Host, Job, JobRow, NotFound, Problem, State, Transaction
from paintonce.plugins.painting.apps.tries import Servers, Try, jobs_of
from paintonce.plugins.painting.money import budgets, ledger
from paintonce.plugins.painting.purchases import conversion
from paintonce.plugins.painting.requests import sizes
from paintonce.plugins.painting.requests.paintings import Painting, paintings_of

PATIENCE_SECONDS = 30.0  # with a vendor that cannot be reached or a full disk. Some apps have no timeout
_RECHECK_SECONDS = 0.5  # for an obstacle, and whether the app has been removed
_UNREACHABLE = "UNREACHABLE"
_DISK_FULL = Problem(
    "STORAGE_FAILED", "The disk is nearly full or cannot be written.", "Run `paintonce doctor`."
)


async def wait(host: Host, try_id: str) -> Outcome:
    """Until every job has ended. One that cannot go on is cancelled, or it would spend when nobody expects it."""
    obstacle = None
    while True:
        wanted = Try.load(host.db, try_id)
        numbers = jobs_of(host.db, wanted.request)
        rows = host.jobs.rows(host.db, numbers)
        if all(job.finished for job in rows.values()):
            return _outcome(host.jobs.view(host.db, numbers), obstacle)
        for number, job in rows.items():
            if (
                job.is_waiting
                and not job.cancel_requested
                and (found := _obstacle(host, number, job, wanted))
            ):
                obstacle = found
                await host.db.write(partial(cancel_if_unsent, host, [number]), use_spare=True)
        with suppress(TimeoutError):
            async with asyncio.timeout(_RECHECK_SECONDS):
                await host.jobs.ended(numbers)


def cancel_if_unsent(host: Host, numbers: list[int], tx: Transaction) -> None:
    host.jobs.cancel(tx, [number for number, job in host.jobs.rows(tx, numbers).items() if job.is_waiting])


async def picture(host: Host, servers: Servers, request: PictureRef) -> AppPicture:
    wanted = Try.find(host.db, request.try_id)
    jobs = host.jobs.view(host.db, jobs_of(host.db, wanted.request)) if wanted else []
    files = [file for job in jobs for file in job.files if file.sha256 == request.sha256]
    lives = wanted and (servers.is_awaited(wanted) or time.time() - wanted.touched_at < LINK_SECONDS)
    if not (wanted and lives and files):
        raise NotFound("There is no such picture.", "A link lasts for an hour.")
    file, media_type = files[0], f"image/{wanted.format}"
    size = f"{file.width}x{file.height}" if file.width else None
    fit = sizes.parse_size(wanted.fit) if wanted.fit not in ("", size) else None
    if fit or file.media_type != media_type:
        converted, _ = await conversion.convert(Path(file.path), wanted.format, fit)
        if converted:
            return AppPicture(media_type, wanted.fit or size, data=converted)
    # One that cannot be converted has been paid for all the same.
    return AppPicture(file.media_type, size, path=file.path)


def _obstacle(host: Host, number: int, row: JobRow, wanted: Try) -> Problem | None:
    """Why an unsent job will not be sent soon."""
    long_ago = time.time() - PATIENCE_SECONDS
    has_waited = wanted.touched_at < long_ago
    if not (host.jobs.pauses or row.state is State.DELAYED or has_waited):
        return None
    (job,) = host.jobs.view(host.db, [number])
    problem = job.paused or (_over_the_cap(host, number, wanted.app) if job.state is State.DELAYED else None)
    if problem or not has_waited:
        return problem
    for outage in host.jobs.interruptions(host.db, time.time()):
        if (outage.queue, outage.code) == (job.queue, _UNREACHABLE) and outage.began_at < long_ago:
            return Problem(outage.code, f"{outage.message}.", "Try again when it is back.")
    return None if host.files.has_room else _DISK_FULL


def _over_the_cap(host: Host, job: int, app: str) -> Problem | None:
    """The cap may have come to be too small since the job was admitted."""
    painting = Painting.load(host.db, paintings_of(host, host.db, [job])[job])
    if not painting or not (worst := painting.approved.worst):
        return None
    (cap,) = budgets.of_client(host.db, app)
    if worst.currency not in cap.amounts:
        return Problem("NO_BUDGET", f"{app} no longer has a budget in {worst.currency}.")
    if ledger.units(worst) > cap.left(host.db, worst.currency):
        return cap.reached(host.db, worst.currency)
    return None


def _outcome(jobs: list[Job], obstacle: Problem | None) -> Outcome:
    errors = [job.error for job in sorted(jobs, key=lambda job: job.billed == "no") if job.error]
    pictures = sum(len(job.files) for job in jobs)
    # The user must hear of a failure that was paid for, before anything else.
    if obstacle and errors and not any(job.error and job.billed != "no" for job in jobs):
        problem = Problem(obstacle.code, f"{obstacle.message} Nothing is left queued.", obstacle.next_step)
        return Outcome(jobs, pictures, problem, paused=obstacle.code not in (_UNREACHABLE, _DISK_FULL.code))
    gone = None if jobs else Problem("NOT_FOUND", "Its job was removed.")
    return Outcome(jobs, pictures, errors[0] if errors else gone, paused=False)

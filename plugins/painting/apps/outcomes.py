"""Waiting for what an app's request comes to, and giving its pictures in the size and format that it asked for."""

import asyncio
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from paintonce.ipc.apps import LINK_SECONDS, AppPicture, Outcome, PictureRef
from paintonce.plugins import Host, Job, NotFound, Problem, State, Transaction
from paintonce.plugins.painting.apps.tries import Servers, Try, jobs_of
from paintonce.plugins.painting.money import budgets, ledger
from paintonce.plugins.painting.purchases import conversion
from paintonce.plugins.painting.requests import sizes
from paintonce.plugins.painting.requests.paintings import Painting, paintings_of

_RECHECK_SECONDS = 1  # whether the app has been removed


async def wait(host: Host, try_id: str) -> Outcome:
    """Until every job has ended. One that cannot go on is cancelled, or it would spend when nobody expects it."""
    stopped = None
    while True:
        wanted = Try.load(host.db, try_id)
        numbers = jobs_of(host.db, wanted.request)
        rows = host.jobs.rows(host.db, numbers)
        if all(job.finished for job in rows.values()):
            return _outcome(host.jobs.view(host.db, numbers), stopped)
        for number, job in rows.items():
            may_be_held = job.is_waiting and (host.jobs.pauses or job.state is State.DELAYED)
            if may_be_held and not job.cancel_requested and (obstacle := _obstacle(host, number, wanted.app)):
                stopped = obstacle
                await host.db.write(partial(cancel_if_unsent, host, [number]), use_spare=True)
                break
        else:
            with suppress(TimeoutError):
                async with asyncio.timeout(_RECHECK_SECONDS):
                    await host.jobs.changed()


def cancel_if_unsent(host: Host, numbers: list[int], tx: Transaction) -> None:
    host.jobs.cancel(tx, [number for number, job in host.jobs.rows(tx, numbers).items() if job.is_waiting])


async def picture(host: Host, servers: Servers, request: PictureRef) -> AppPicture:
    wanted = Try.find(host.db, request.try_id)
    jobs = host.jobs.view(host.db, jobs_of(host.db, wanted.request)) if wanted else []
    files = [file for job in jobs for file in job.files]
    lives = wanted and (servers.is_awaited(wanted) or time.time() - wanted.touched_at < LINK_SECONDS)
    if not (wanted and lives) or request.index >= len(files):
        raise NotFound("There is no such picture.", "A link lasts for an hour.")
    file, media_type = files[request.index], f"image/{wanted.format}"
    size = f"{file.width}x{file.height}" if file.width else None
    fit = sizes.parse_size(wanted.fit) if wanted.fit not in ("", size) else None
    if fit or file.media_type != media_type:
        converted, _ = await conversion.convert(Path(file.path), wanted.format, fit)
        if converted:
            return AppPicture(media_type, wanted.fit or size, data=converted)
    # One that cannot be converted has been paid for all the same.
    return AppPicture(file.media_type, size, path=file.path)


def _obstacle(host: Host, number: int, app: str) -> Problem | None:
    """A pause, or a cap that has come to be too small since the job was admitted."""
    (job,) = host.jobs.view(host.db, [number])
    painting = Painting.load(host.db, paintings_of(host, host.db, [number])[number])
    if job.paused or job.state is not State.DELAYED or not painting or not (worst := painting.approved.worst):
        return job.paused
    (cap,) = budgets.of_client(host.db, app)
    if worst.currency not in cap.amounts:
        return Problem("NO_BUDGET", f"{app} no longer has a budget in {worst.currency}.")
    return (
        cap.reached(host.db, worst.currency)
        if ledger.units(worst) > cap.left(host.db, worst.currency)
        else None
    )


def _outcome(jobs: list[Job], stopped: Problem | None) -> Outcome:
    errors = [job.error for job in sorted(jobs, key=lambda job: job.billed == "no") if job.error]
    pictures = sum(len(job.files) for job in jobs)
    # The user must hear of a failure that was paid for, before anything else.
    if stopped and not any(job.error and job.billed != "no" for job in jobs):
        return Outcome(jobs, pictures, stopped, paused=True)
    gone = None if jobs else Problem("NOT_FOUND", "Its job was removed.")
    return Outcome(jobs, pictures, errors[0] if errors else gone, paused=False)

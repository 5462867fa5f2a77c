"""Waiting for jobs and batches in the foreground, and saying how they ended."""

import math
import shlex
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import click
import msgspec
from msgspec.structs import replace

from paintonce import Client, Job, Paused, Plan, Problem, State, WaitTimeout
from paintonce.cli import output
from paintonce.cli.batch_summary import at_vendor, counts, describe_batch
from paintonce.ipc.jobs import TERMINAL
from paintonce.reports.costs import describe_cost

Draw = Callable[[str, float, float | None], None]  # text, done, of how many

_FRAME_SECONDS = 0.2


def wait_for_jobs(client: Client, ids: Sequence[str], deadline: float = math.inf) -> list[Job]:
    """The jobs once all have ended or are paused, or when the time is up. One that took over stands in."""
    printed: set[str] = set()
    with _progress(" ".join(ids) if len(ids) <= 20 else "JOB_OR_BATCH...") as draw:
        while True:
            seconds = max(min(deadline - time.monotonic(), _FRAME_SECONDS if draw else 1), 0)
            jobs = client.get_many(ids, seconds)
            if replaced := [job for job in jobs if job.replaced_by]:
                for job in replaced:
                    output.note(f"Job {job.replaced_by} has taken over from job {job.id}.")
                ids = [job.replaced_by or job.id for job in jobs]
                continue
            moving = [job for job in jobs if not job.finished and not job.paused]
            if not moving or time.monotonic() >= deadline:
                return jobs
            job, progress = moving[0], moving[0].progress
            detail = progress.detail if progress else job.error.message if job.error else f"{job.state}"
            if job.error or (progress and progress.trouble):
                _note_once(f"{job.id}: {detail}", printed)
                detail = "is held up, and keeps trying"  # the reason has just been printed whole
            if draw and len(jobs) > 1:
                draw(f"{len(jobs) - len(moving)} of {len(jobs)} jobs", len(jobs) - len(moving), len(jobs))
            elif draw:
                percent = progress.percent if progress else None
                draw(f"{job.id[:8]} {detail}", percent or 0, None if percent is None else 100)


def report_jobs(jobs: Sequence[Job], *, with_cost: bool = True) -> int:
    """Print the results, and give the exit code."""
    if output.wants_json():
        output.emit(jobs)
    shared = [note for job in jobs[:1] for note in job.notes if all(note in each.notes for each in jobs)]
    for job in jobs:
        if not output.wants_json():
            for file in job.files:
                output.verbatim(file.path)
            if job.output is not None:
                output.verbatim(msgspec.json.encode(job.output, enc_hook=repr).decode())
        for note in job.notes:
            if note not in shared:
                output.note(note)
    for note in shared:
        output.note(note)
    output.note_problems(filter(None, map(_problem, jobs)))
    if with_cost and (paid := [job for job in jobs if job.costs and job.state is State.COMPLETED]):
        output.note(_cost(paid))
    return max(map(_exit_code, jobs), default=0)


def _problem(job: Job) -> Problem | None:
    if job.finished and job.error:
        billed = f", billed: {job.billed}" if job.billed else ""
        said = f"Job {job.id} {job.state} ({job.error.code}{billed}). {job.error.message}"
        return replace(job.error, message=said)
    if job.paused:
        return replace(job.paused, message=f"Job {job.id} is paused. {job.paused.message}")
    if not job.finished:
        said = f"Job {job.id} is still {job.state}. It goes on; come back with `paintonce wait {job.id}`."
        return Problem(WaitTimeout.default_code, said)
    return None


def _cost(jobs: Sequence[Job]) -> str:
    costs = [cost for job in jobs for cost in job.costs]
    who = f"Job {jobs[0].id}: {jobs[0].model}," if len(jobs) == 1 else f"These {len(jobs):,} pictures"
    earlier = ", counting what failed earlier" * (len(costs) > len(jobs))
    return f"{who} cost {describe_cost(costs)}{earlier}."


def wait_for_batch(client: Client, name: str, deadline: float = math.inf, run: Plan | None = None) -> int:
    """Wait for a batch, print how it stands, and give the exit code. `run` is the run that has just begun."""
    with _progress(shlex.quote(name)) as draw:
        frame, printed, told = 0.0 if draw else 1.0, set[str](), 0.0
        while True:
            seconds = max(min(deadline - time.monotonic(), frame), 0)
            status = client.batch_status(name, seconds, brief=True)
            is_stopping = status.finished and status.at_vendor and State.CANCELLED in status.states
            if is_stopping and not run and (left := deadline - time.monotonic()) > 0:
                _note_once("Waiting for the vendor to stop, or to finish the cancelled pictures.", printed)
                time.sleep(min(left, 1 + status.paintings / 1000))
                continue
            if status.finished or status.stalled or time.monotonic() >= deadline:
                break
            _note_once(status.trouble, printed)
            # Counting a large batch takes the daemon a while, so it is done less often.
            frame = max(2 * _FRAME_SECONDS if draw else 5, status.paintings / 30_000)
            if status.at_vendor and State.RUNNING not in status.states:
                frame = max(5, status.paintings / 1000)
                if State.PENDING not in status.states and status.at_vendor.due != told:
                    told = status.at_vendor.due
                    output.note(f"{at_vendor(status.at_vendor)} The computer can be off meanwhile.")
            if draw:
                ended = sum(status.states.get(state, 0) for state in TERMINAL)
                done, *others = counts(status, leave_out=(State.PENDING, State.RUNNING))
                spent = f"spent {describe_cost(status.spent, 'nothing')}"
                draw(", ".join([done, spent, *others]), ended, status.paintings)
    if output.wants_json():
        output.emit(cell.job for cell in client.batch_results(name)[1])
    write = output.note if output.wants_json() else output.say
    if run and (status.paintings > run.paintings or run.bought or run.changed):
        covered = f"This run covered {run.paintings:,} of the batch's {status.paintings:,} pictures. "
        write(f"\n{covered * (status.paintings > run.paintings)}Including earlier runs:")
    describe_batch(client.batch_status(name), write)
    if not status.finished:
        return Paused.exit_code if status.stalled else WaitTimeout.exit_code
    return int(bool(status.failures))


def _exit_code(job: Job) -> int:
    if job.finished:
        return int(job.state is not State.COMPLETED)
    return Paused.exit_code if job.paused else WaitTimeout.exit_code


def _note_once(trouble: str, printed: set[str]) -> None:
    # Its beginning says what kind of trouble it is. The rest changes with every try.
    if trouble and trouble[:36] not in printed:
        printed.add(trouble[:36])
        output.note(trouble)


@contextmanager
def _progress(target: str) -> Iterator[Draw | None]:
    """Gives a way to draw if there is a terminal. Ctrl-C detaches."""
    try:
        if sys.stderr.isatty():
            from paintonce.cli.progress_bar import progress_bar

            with progress_bar() as draw:
                yield draw
        else:
            yield None
    except KeyboardInterrupt:
        output.note(
            f"\nThe work goes on. To come back: `paintonce wait {target}`. To stop it: `paintonce cancel {target}`."
        )
        click.get_current_context().exit(130)

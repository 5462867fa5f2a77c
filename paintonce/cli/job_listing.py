"""`status`, `ls`, `show` and `spend`."""

import os
import shlex
import sys
import time
from collections import defaultdict
from contextlib import suppress
from functools import cache
from typing import Any, get_args

import click
import msgspec

from paintonce import BadInput, Client, Job, NotFound, Problem, State
from paintonce.cli import options, output, selection
from paintonce.cli.batch_summary import describe_batch
from paintonce.ipc.jobs import TERMINAL, File
from paintonce.ipc.paintings import SpendKey
from paintonce.reports.costs import describe_cost

_LISTED = 100
_PATH_COLUMNS = 28
_COLLECT_QUEUE = "painting.collect"  # its jobs go on looking for pictures whose own jobs have ended


@click.command()
@click.argument("batch", required=False)
@options.json_option
def status(batch: str | None) -> None:
    """Show how all the work stands, or one batch.

    For a batch it gives the cost, when it ends, what held it up, what failed and what to do about it.

    \b
    Examples:
      paintonce status
      paintonce status products
    """
    client = options.connect()
    if batch:
        return _show_batch(client, batch)
    now = client.status()
    if output.wants_json():
        return output.emit([now])
    # paintonce's own background jobs are no pictures, and the lines below say what they are doing.
    if queues := {name: counts for name, counts in now.queues.items() if not name.startswith("painting.")}:
        rows = ([name, *(counts.get(state, 0) for state in State)] for name, counts in sorted(queues.items()))
        output.table(["jobs at", *State], rows)
        if any(counts.get(State.FAILED) for counts in queues.values()):
            output.say("\n`paintonce ls --state failed` shows why jobs failed, and which may be billed.")
    else:
        output.say('No jobs yet. Try: paintonce paint "a lighthouse at dusk"')
    if sought := sum(n for state, n in now.queues.get(_COLLECT_QUEUE, {}).items() if state not in TERMINAL):
        output.say(
            f"\npaintonce is still looking for {output.count(sought, 'picture')} that you have or may have paid for. "
            f"`paintonce ls --provider {_COLLECT_QUEUE}` lists them."
        )
    if batches := client.batch_names():
        output.say(
            f"\nBatches: {', '.join(batches[-10:])}. For what one has cost, what held it up and when it ends: "
            f"`paintonce status {shlex.quote(batches[-1])}`."
        )
    scopes = defaultdict(list)
    for pause in now.pauses:
        scopes[pause.reason].append(
            " on ".join(filter(None, ["some jobs" if pause.tag else pause.batch, pause.queue]))
        )
    for reason, held in scopes.items():
        output.say(f"\nPaused: {', '.join(held)} ({reason.code}). {reason.message}")
        output.say(output.steps(reason.next_step, "  "))
    _list_problems(now.problems)
    if now.stopping:
        output.say("\nThe daemon is stopping, and starts no more jobs.")
    return None


@click.command()
@options.batch_option
@options.state_option
@options.provider_option
@options.client_option
@options.code_option
@click.option("--all", "everything", is_flag=True, help=f"List every job, not only the last {_LISTED}.")
@options.json_option
def ls(everything: bool, provider: str | None, **filters: Any) -> None:
    """List jobs, with the newest last.

    \b
    Examples:
      paintonce ls --state failed
      paintonce ls --batch products --json
    """
    client = options.connect()
    limit = None if everything or filters["batch"] else _LISTED
    jobs = client.jobs(limit=limit, queue=provider, **filters)[::-1]
    if not jobs:
        selection.refuse_typos(client, filters["batch"], provider, filters["code"])
    if output.wants_json():
        output.emit(jobs)
    elif jobs:
        rows = [_row(job) for job in jobs]
        header = [name for name in rows[0] if name != "error" or any(row[name] for row in rows)]
        output.table(header, ([row[name] for name in header] for row in rows), excerpt=True)
    else:
        output.note("No jobs.")
    if len(jobs) == limit:
        output.note(f"These are the last {limit}. --all lists the rest.")


@click.command()
@click.argument("target", metavar="JOB_OR_FILE", type=click.Path())
@options.json_option
def show(target: str) -> None:
    """Show a job with its request, cost and attempts. Name the job, or a picture's file.

    \b
    Examples:
      paintonce show 3f9a
      paintonce show shots/A-104.png
    """
    client = options.connect()
    try:
        job = client.trace(target) if os.path.isfile(target) or "." in target else client.get(target)
    except BadInput:
        if target in client.batch_names():
            raise BadInput(
                f"{target} is a batch.", f"Run `paintonce status {shlex.quote(target)}`."
            ) from None
        raise
    history = client.history(job.id)
    if output.wants_json():
        return output.emit([msgspec.structs.asdict(job) | {"attempts": history.attempts}])
    lines = _facts(job)
    if job.prompt is None:
        lines.append(("input", history.input))
    for attempt in history.attempts:
        cause = f": {attempt.error.message}" if attempt.error and attempt.error != job.error else ""
        took = max(attempt.ended_at - attempt.started_at, 0)
        lines.append(
            ("attempt", f"{output.when(attempt.started_at)}, {attempt.outcome} after {took:.1f} s{cause}")
        )
    for name, value in lines:
        if value not in (None, "", {}):
            text = value if isinstance(value, str) else msgspec.json.encode(value, enc_hook=repr).decode()
            output.say(f"{name:<10}" + text.replace("\n", "\n" + " " * 10), indent=10)
    return None


@click.command()
@click.option(
    "--by",
    multiple=True,
    type=click.Choice(get_args(SpendKey)),
    help="What to group by. Repeat it for more. Default: day and model.",
)
@click.option("--since", metavar="YYYY-MM-DD", help="Only from this day on. `today` works too.")
@options.provider_option
@options.batch_option
@options.client_option
@options.json_option
def spend(by: tuple[SpendKey, ...], **filters: Any) -> None:
    """Show what was spent. Charges that may not have been made are listed apart, as is each currency.

    \b
    Examples:
      paintonce spend
      paintonce spend --by batch --since 2027-01-01
    """
    client, by = options.connect(), tuple(dict.fromkeys(by)) or ("day", "model")
    lines = client.spend(by=by, **filters)
    if not lines:
        selection.refuse_typos(client, filters["batch"], filters["provider"])
    if output.wants_json():
        return output.emit(lines)
    if not lines:
        return output.say("Nothing was spent.")
    # Estimates and the vendor's own figures come as separate lines, and share a row.
    rows = defaultdict(list)
    for line in lines:
        rows[*(value or "-" for value in line.group.values()), line.billed].append(line)
    output.table(
        [*by, "billed", "charges", "amount"],
        ([*key, sum(line.charges for line in own), describe_cost(own)] for key, own in rows.items()),
    )
    totals = client.spend(**filters)
    return output.say(f"\nIn all: {describe_cost(totals)}.")


def _show_batch(client: Client, name: str) -> None:
    try:
        summary = client.batch_status(name)
    except NotFound:
        job = None
        with suppress(BadInput):
            job = client.get(name)
        if job:
            raise BadInput(f"{name} is a job.", f"Run `paintonce show {job.id}`.") from None
        raise
    if output.wants_json():
        return output.emit([summary])
    describe_batch(summary, output.say)
    # A daemon that cannot write cannot record that in the batch's story either.
    problems = [] if summary.finished else client.status().problems
    return _list_problems([problem for problem in problems if problem.code != "JOBS_DELAYED"])


def _list_problems(problems: list[Problem]) -> None:
    for problem in problems:
        output.say(f"\nProblem: {problem.message}\n  {problem.next_step}")


def _row(job: Job) -> dict[str, str]:
    return {
        "id": job.id,
        "state": "paused" if job.paused else job.state,
        "error": job.error.code if job.error and job.state is State.FAILED else "",
        "billed": job.billed or "",
        "model": job.model or job.type,
        "time": _short_time(int(job.finished_at or job.created_at)),
        "file": _short_path(job),
        "prompt": job.prompt or "",
    }


@cache  # a batch makes thousands of jobs in a second
def _short_time(timestamp: int) -> str:
    day, clock = output.when(timestamp).split()
    return clock if day == time.strftime("%Y-%m-%d") else f"{day} {clock[:5]}"


def _short_path(job: Job) -> str:
    """The first delivered file, as seen from here. A terminal gets only the end of a long path."""
    paths = [file.path for file in job.files if file.delivered]
    if not paths:
        return ""
    path = output.from_here(paths[0])
    if sys.stdout.isatty() and len(path) > _PATH_COLUMNS:
        path = "…" + path[1 - _PATH_COLUMNS :]
    return path + (f" (+{len(paths) - 1})" if len(paths) > 1 else "")


def _describe_file(file: File) -> str:
    seed = "" if file.seed is None else f", seed {file.seed}"
    return f"{file.path} (painted at {file.width}x{file.height}{seed})"


def _facts(job: Job) -> list[tuple[str, object]]:
    problem = job.paused or job.error
    is_due_later = job.state is State.DELAYED and not job.progress  # one at a vendor has long since started
    return [
        ("id", job.id),
        ("state", job.state + (f" ({job.progress.detail})" if job.progress and job.progress.detail else "")),
        ("type", None if job.model else job.type),
        ("model", job.model),
        ("prompt", job.prompt),
        *(item for item in job.request.items() if item[0] != "images"),
        *(("image", path) for path in job.request.get("images", ())),
        ("take", job.take if job.take > 1 else None),
        ("verdict", job.verdict),
        ("billed", job.billed),
        ("cost", describe_cost(job.costs, "")),
        ("task", job.task_id),
        *(("file", _describe_file(file)) for file in job.files),
        *(("flagged", file.path) for file in job.flagged),
        *(("note", note) for note in job.notes),
        ("output", job.output),
        (
            "paused" if job.paused else "error" if job.finished else "waiting",
            problem and f"{problem.code}: {problem.message}",
        ),
        (
            "next",
            f"See job {job.replaced_by}, which took over."
            if job.replaced_by
            else problem and problem.next_step,
        ),
        ("batch", job.batch),
        ("client", job.client),
        ("key", job.key if job.key and not job.key.startswith("auto-") else None),
        ("metadata", job.metadata),
        ("created", output.when(job.created_at)),
        ("starts", output.when(job.start_at) if job.start_at and is_due_later else None),
    ]

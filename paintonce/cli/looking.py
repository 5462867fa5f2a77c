"""`status`, `ls`, `show` and `spend`."""

import os
from typing import get_args

import click
import msgspec

from paintonce import Job, State
from paintonce.cli import options, output
from paintonce.ipc.paintings import SpendKey

_LISTED = 100


@click.command()
@click.argument("batch", required=False)
@options.json_option
def status(batch: str | None) -> None:
    """Show the queues and whatever needs you, or one batch with its failures by cause.

    \b
    Examples:
      paintonce status
      paintonce status products
    """
    client = options.connect()
    if batch:
        from paintonce.cli.following import describe_batch

        summary = client.batch_status(batch)
        return output.emit([summary]) if output.wants_json() else describe_batch(summary, output.say)
    now = client.status()
    if output.wants_json():
        return output.emit([now])
    if now.queues:
        rows = (
            [name, *(counts.get(state, 0) for state in State)] for name, counts in sorted(now.queues.items())
        )
        output.table(["queue", *State], rows)
    else:
        output.say('No jobs yet. Try: paintonce paint "a lighthouse at dusk"')
    if batches := client.batch_names():
        output.say(f"\nBatches: {', '.join(batches[-10:])}. See one with `paintonce status NAME`.")
    for pause in now.pauses:
        scope = " on ".join(filter(None, [pause.batch, pause.queue]))
        output.say(
            f"\nPaused: {scope} ({pause.reason.code}). {pause.reason.message}\n  {pause.reason.next_step}"
        )
    for problem in now.problems:
        output.say(f"\nProblem: {problem.message}\n  {problem.next_step}")
    if now.stopping:
        output.say("\nThe daemon is stopping, and starts no more jobs.")
    return None


@click.command()
@click.option("--batch", metavar="NAME")
@options.state_option
@click.option("--provider", metavar="NAME")
@click.option("--client", "client_name", metavar="NAME", help="Only the jobs of this app or agent.")
@click.option("--code", metavar="CODE", help="Only jobs with this error code.")
@click.option("--all", "everything", is_flag=True, help=f"Not only the last {_LISTED}.")
@options.json_option
def ls(
    batch: str | None,
    state: tuple[str, ...],
    provider: str | None,
    client_name: str | None,
    code: str | None,
    everything: bool,
) -> None:
    """List jobs, with the newest last.

    \b
    Examples:
      paintonce ls --state failed
      paintonce ls --batch products --json
    """
    client = options.connect()
    limit = None if everything or batch else _LISTED
    jobs = client.jobs(limit=limit, batch=batch, state=state, queue=provider, client=client_name, code=code)[
        ::-1
    ]
    if batch and not jobs:
        client.batch_status(batch)
    if output.wants_json():
        output.emit(jobs)
    elif jobs:
        output.table(
            ["id", "state", "billed", "model", "prompt"],
            (
                [
                    job.id,
                    "paused" if job.paused else job.state,
                    job.billed or "",
                    job.model or job.type,
                    job.prompt or "",
                ]
                for job in jobs
            ),
        )
    else:
        output.tell("No jobs.")
    if len(jobs) == limit:
        output.tell(f"These are the last {limit}. --all lists the rest.")


@click.command()
@click.argument("target", metavar="JOB_OR_FILE", type=click.Path())
@options.json_option
def show(target: str) -> None:
    """Show a job with its request, cost and attempts. A picture leads back to its job.

    \b
    Examples:
      paintonce show 3f9a
      paintonce show shots/A-104.png
    """
    client = options.connect()
    job = client.trace(target) if os.path.isfile(target) or "." in target else client.get(target)
    history = client.history(job.id)
    if output.wants_json():
        return output.emit([msgspec.structs.asdict(job) | {"attempts": history.attempts}])
    lines = _facts(job) + [("input", history.input)] * (job.prompt is None)
    for attempt in history.attempts:
        cause = f": {attempt.error.message}" if attempt.error and attempt.error != job.error else ""
        took = max(attempt.ended_at - attempt.started_at, 0)
        lines.append(
            ("attempt", f"{output.when(attempt.started_at)}, {attempt.outcome} after {took:.1f} s{cause}")
        )
    for name, value in lines:
        if value not in (None, "", {}):
            text = value if isinstance(value, str) else msgspec.json.encode(value, enc_hook=repr).decode()
            output.say(f"{name:<10}" + text.replace("\n", "\n" + " " * 10))
    return None


@click.command()
@click.option(
    "--by", multiple=True, type=click.Choice(get_args(SpendKey)), help="Repeat it. Default: day and model."
)
@click.option("--since", metavar="YYYY-MM-DD")
@click.option("--provider", metavar="NAME")
@click.option("--batch", metavar="NAME")
@click.option("--client", "client_name", metavar="NAME", help="Only what this app or agent spent.")
@options.json_option
def spend(
    by: tuple[SpendKey, ...],
    since: str | None,
    provider: str | None,
    batch: str | None,
    client_name: str | None,
) -> None:
    """Show what was spent. Sure and possible charges stay apart, and so do currencies.

    \b
    Examples:
      paintonce spend
      paintonce spend --by batch --since 2027-01-01
    """
    client, by = options.connect(), tuple(dict.fromkeys(by)) or ("day", "model")
    lines = client.spend(by=by, since=since, provider=provider, batch=batch, client=client_name)
    if output.wants_json():
        return output.emit(lines)
    if not lines:
        return output.say("Nothing was spent.")
    output.table(
        [*by, "billed", "charges", "amount"],
        (
            [*(value or "-" for value in line.group.values()), line.billed, line.charges,
             f"{line.money}{' (estimate)' * line.estimated}" if line.money else "unknown"]
            for line in lines
        ),
    )  # fmt: skip
    totals = client.spend(since=since, provider=provider, batch=batch, client=client_name)
    return output.say(f"\nIn all: {output.spending(totals)}.")


def _facts(job: Job) -> list[tuple[str, object]]:
    problem = job.paused or job.error
    return [
        ("id", job.id),
        ("state", job.state + (f" ({job.progress.detail})" if job.progress and job.progress.detail else "")),
        ("type", None if job.model else job.type),
        ("model", job.model),
        ("prompt", job.prompt),
        *job.request.items(),
        ("billed", job.billed),
        ("cost", output.cost(job)),
        ("task", job.task_id),
        *(
            (
                "file",
                f"{file.path} ({file.width}x{file.height}{'' if file.seed is None else f', seed {file.seed}'})",
            )
            for file in job.files
        ),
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
        ("starts", output.when(job.start_at) if job.start_at and job.state is State.DELAYED else None),
    ]

"""`cancel`, `recover` and `resubmit`."""

from typing import Any

import click
from msgspec.structs import replace

from paintonce import BadInput, Client, Job, Problem, State
from paintonce.cli import options, output, selection, waiting
from paintonce.ipc.jobs import Affected


@click.command()
@options.selection_options
def cancel(**selected: Any) -> None:
    """Stop jobs or a batch. What was not sent yet costs nothing; for the rest, it says what may be billed.

    \b
    Examples:
      paintonce cancel 3f9a
      paintonce cancel products --state pending
    """
    client = options.connect()
    ids, filters = selection.resolve(client, **selected)
    if not selected["batch"] and (name := filters["batch"]) and selection.is_provider(client, name):
        raise BadInput.ambiguous(name)
    affected = client.cancel_many(ids, **filters)
    output.note_problems(affected.skipped)
    if output.wants_json():
        return output.emit(affected.jobs or map(client.get, ids or ()))
    told = (job for job in affected.jobs if ids or not job.finished or job.billed not in (None, "no"))
    output.note_problems(map(_after_cancel, told), write=output.say)
    return None if ids else output.say(f"Cancelled {output.count(affected.count, 'job')}.")


def _after_cancel(job: Job) -> Problem:
    if not job.finished:
        said = "it ends after a step that must finish, such as waiting for the vendor's answer."
        return Problem("", f"{job.id}: {said}")
    error = job.error or Problem("", "It had just completed.")
    return replace(error, message=f"{job.id}: {error.message}")


@click.command()
@options.selection_options
@click.option("--task", "task_id", metavar="ID", help="The task's id, from the vendor's dashboard.")
@options.detach_option
def recover(task_id: str | None, detach: bool, **selected: Any) -> None:
    """Fetch pictures that were paid for and never arrived. It is always free.

    \b
    Examples:
      paintonce recover 3f9a
      paintonce recover 3f9a --task 0c1d2e3f-4a5b-6c7d-8e9f-0a1b2c3d4e5f
      paintonce recover products --code DOWNLOAD_FAILED
    """
    client = options.connect()
    ids, filters = selection.resolve(client, **selected)
    finish(client, client.recover(ids, task_id=task_id, **filters), detach, "recover")


@click.command()
@options.selection_options
@options.yes_option
@options.detach_option
def resubmit(yes: bool, detach: bool, **selected: Any) -> None:
    """Buy failed pictures again. It states the cost and asks; running it twice buys once.

    \b
    Examples:
      paintonce resubmit 3f9a
      paintonce resubmit products --code SUBMIT_UNCONFIRMED --yes
    """
    client = options.connect()
    ids, filters = selection.resolve(client, **selected)
    quote = client.quote_resubmit(ids, **filters)
    output.note_problems(quote.skipped)
    if not quote.ids:
        output.note("Nothing to resubmit, so nothing was bought.")
        if not (ids or filters.get("code") or filters.get("state")):
            output.note("That leaves out any cancelled pictures. To buy those, add `--code JOB_CANCELLED`.")
        return output.emit(client.jobs(ids=ids)) if ids and output.wants_json() else None
    verb, pictures = "Buying" if quote.price.paid else "Painting", output.count(len(quote.ids), "picture")
    output.note(f"{verb} {pictures} again costs {output.price(quote.price)}.")
    if quote.recoverable:
        output.note(f"`paintonce recover` may still fetch {quote.recoverable:,} of them for free.")
    options.refuse_for(quote.refusal)
    if quote.price.paid and not yes:
        options.confirm("Pay again?", "Nothing was bought.")
    return finish(
        client,
        client.resubmit(quote.ids, batch=filters["batch"], approved_price=quote.price),
        detach,
        "resubmit",
    )


def finish(client: Client, affected: Affected, detach: bool, verb: str) -> None:
    output.note_problems(affected.skipped)
    if not affected.count:
        output.note(f"Nothing to {verb}.")
        click.get_current_context().exit(int(bool(affected.skipped)))
    if detach:
        output.emit(affected.jobs) if output.wants_json() else output.say("\n".join(affected.ids))
    else:
        jobs = waiting.wait_for_jobs(client, affected.ids)
        # What a recovered picture cost when it was bought would read as a new charge.
        code = waiting.report_jobs(jobs, with_cost=verb != "recover")
        if verb == "recover" and (done := sum(job.state is State.COMPLETED for job in jobs)):
            output.note(f"Recovered {output.count(done, 'picture')}, for free.")
        click.get_current_context().exit(code)

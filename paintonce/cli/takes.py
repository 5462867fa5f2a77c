"""`keep`, `reject` and `redo`."""

import click

from paintonce import BadInput, Job
from paintonce.cli import job_actions, option_types, options, output, waiting

_pictures = click.argument("pictures", nargs=-1, required=True, metavar="FILE_OR_JOB...", type=click.Path())
_take = click.option(
    "--take", type=option_types.COUNT, metavar="N", help="Another take of that picture, counting from 1."
)


@click.command()
@_pictures
@_take
@click.option("--batch", metavar="BATCH", help="The batch whose file gets the picture, if several have it.")
@options.json_option
def keep(pictures: tuple[str, ...], take: int | None, batch: str | None) -> None:
    """Mark pictures as good, or go back to an earlier take. It is free.

    Each `redo` makes a new take of a picture. The take that you keep is put in the picture's file.

    \b
    Examples:
      paintonce keep shots/00010.jpg shots/00011.jpg
      paintonce keep shots/00010.jpg --take 1
    """
    jobs = options.connect().keep(pictures, take=take, batch=batch)
    if failed := [job for job in jobs if job.error and job.error.code == "DELIVERY_FAILED"]:
        click.get_current_context().exit(waiting.report_jobs(failed))
    _report("Kept", jobs)
    if any(not file.delivered for job in jobs for file in job.files):
        output.note(
            "A take whose row has changed or gone is not put in a file. `paintonce show JOB` says where it is stored."
        )


@click.command()
@_pictures
@_take
@options.json_option
def reject(pictures: tuple[str, ...], take: int | None) -> None:
    """Mark pictures for `redo`. It is free, and deletes nothing.

    \b
    Example:
      paintonce reject shots/00010.jpg shots/00042.jpg
    """
    client = options.connect()
    _report("Rejected", client.jobs(client.reject(pictures, take=take).ids, limit=None)[::-1])


@click.command()
@click.argument("targets", nargs=-1, required=True, metavar="BATCH_OR_FILE...", type=click.Path())
@click.option("--add", default="", metavar="TEXT", help="Words to put after the row's prompt.")
@options.economy_option
@click.option("--dry-run", is_flag=True, help="Show the price and stop.")
@options.yes_option
@options.detach_option
@options.json_option
def redo(
    targets: tuple[str, ...], add: str, economy: bool | None, dry_run: bool, yes: bool, detach: bool
) -> None:
    """Buy a new take of rejected pictures, or of those you name. It states the price and asks.

    \b
    Examples:
      paintonce redo products
      paintonce redo shots/00010.jpg --add 'on a plain white background'
    """
    client = options.connect()
    if len(targets) > 1 and set(targets) & set(client.batch_names()):
        raise BadInput("Give either pictures or one batch.", "Run the command once for each.")
    quote = client.quote_redo(targets if len(targets) > 1 else targets[0], add=add, economy=economy)
    output.note_problems(quote.skipped)
    if not quote.takes:
        output.note("Nothing to redo, so nothing was bought.")
        if not quote.skipped:
            output.note(
                "First mark the pictures to redo, with `paintonce reject FILE` or `paintonce review`."
            )
        click.get_current_context().exit(int(bool(quote.skipped)))
    output.note(f"Redoing {output.count(len(quote.takes), 'picture')} costs {output.price(quote.price)}.")
    if quote.routes and quote.price.paid:
        output.note(output.routes(quote.routes, quote.price))
    for balance in quote.balances:
        output.note(f"Budget: {balance}")
        if any(
            each.currency == balance.left.currency and each.amount > balance.left.amount
            for each in quote.price.worst
        ):
            output.note("That may not cover them all. The rest wait for a rerun with a higher --budget.")
    if dry_run:
        return output.emit([quote] if output.wants_json() else [])
    options.refuse_for(quote.refusal)
    if quote.price.paid and not yes:
        options.confirm("Go?", "Nothing was bought.")
    quote.skipped = []
    return job_actions.finish(client, client.redo(quote), detach, "redo")


def _report(verb: str, jobs: list[Job]) -> None:
    if output.wants_json():
        return output.emit(jobs)
    for job in jobs:
        places = [output.from_here(file.path) for file in job.files if file.delivered] or ["in the store"]
        output.say(f"{verb} take {job.take}: {', '.join(places)}")
    return None

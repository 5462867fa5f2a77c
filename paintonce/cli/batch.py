"""`batch`."""

import shlex
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import click

from paintonce import Plan
from paintonce.cli import admitting, layout, option_types, options, output, waiting
from paintonce.ipc.batches import Templates
from paintonce.ipc.tables import MAX_BYTES
from paintonce.tables import FORMATS, read_table


@click.command()
@click.argument("file", type=click.Path(allow_dash=True))
@click.option("--prompt", default="{prompt}", metavar="TEMPLATE", help="Default: the column called prompt.")
@options.model_option("models", multiple=True, help="`paintonce models` lists them. Repeat it for a grid.")
@click.option(
    "--out",
    "-o",
    type=option_types.DESTINATION,
    metavar="DIR_OR_TEMPLATE",
    help="Default: a folder named after the batch.",
)
@click.option("--name", type=option_types.TEXT, metavar="NAME", help="The batch's name. Default: the file's.")
@click.option("--seeds", "--seed", metavar="1,2,3", help="One picture for each.")
@click.option("-n", default="1", metavar="N", help="Images per cell.")
@click.option(
    "--take",
    type=option_types.COUNT,
    default=1,
    metavar="N",
    help="Fresh variations of every cell.",
)
@click.option("--limit", type=option_types.COUNT, metavar="N", help="Only the first N rows.")
@click.option("--budget", multiple=True, metavar='"1.00 USD"', help="A hard limit. Once per currency.")
@click.option(
    "--new-budget", is_flag=True, help="End the budget that it would continue, and count from nothing."
)
@options.priority_option(default=-1, help="Higher goes first; a single paint has 0.")
@click.option(
    "--encoding", metavar="NAME", help="The file's encoding, such as cp1252, if the guess is wrong."
)
@click.option("--format", type=click.Choice(FORMATS), help="The file's format, if its ending misleads.")
@click.option("--worksheet", metavar="NAME", help="Default: the first that has the columns in use.")
@click.option("--dry-run", is_flag=True, help="Show the plan and stop.")
@options.yes_option
@options.picture_options
@click.pass_context
def batch(context: click.Context, /, file: str, dry_run: bool, yes: bool, detach: bool, **rest: Any) -> None:
    """Paint every row of a CSV, TSV, XLSX, JSONL or text file (- is stdin). A rerun buys only what changed.

    Options may name columns as {column}. --out also knows {prompt}, {model}, {seed}, {take} and {row}.

    \b
    Examples:
      paintonce batch prompts.txt --limit 10
      paintonce batch products.csv -m bfl --prompt 'Studio photo of {title}' \\
          --image 'photos/{sku}.jpg' --out 'shots/{sku}.png' --budget '120 USD'
      paintonce batch prompts.tsv -m fal/flux-dev -m bfl --seeds 1,2,3 --out grid
    """
    reading = {name: rest.pop(name) for name in ("encoding", "format", "worksheet")}
    rest["params"] = options.named_values(rest["params"])
    rest["seeds"] = [seed.strip() for seed in rest["seeds"].split(",")] if rest["seeds"] else []
    rest["budget"] = rest["budget"] or None
    templates = Templates(**{name: rest[name] for name in Templates.__struct_fields__})
    source = sys.stdin.buffer.read(MAX_BYTES + 1) if file == "-" else Path(file)
    table = read_table(source, columns=templates.columns(rest["out"]), **reading)
    client = options.connect()
    run = partial(client.batch, table, source=None if file == "-" else file, **rest)

    plan = admitting.run_batch(client, partial(run, dry_run=dry_run or not yes))
    json = output.wants_json()
    _describe(plan, output.say if dry_run and not json else output.note)
    if not dry_run and not plan.admitted:
        if plan.price.paid:
            if file == "-" and sys.stderr.isatty():
                with suppress(OSError):
                    sys.stdin = open("/dev/tty")  # noqa: SIM115 - it replaces the used-up stdin
            options.confirm("Buy them?", "This batch costs money, and nothing was sent.")
        plan = admitting.run_batch(client, partial(run, approved=plan.price.paid, approved_price=plan.price))
    if json and (dry_run or detach):
        output.emit([plan])
    elif detach and not dry_run:
        output.note(f"Follow it with `paintonce wait {shlex.quote(plan.name)}`.")
        output.verbatim(plan.name)
    elif not dry_run:
        context.exit(waiting.wait_for_batch(client, plan.name))


def _describe(plan: Plan, write: Callable[[str], None]) -> None:
    write(f"Batch {plan.name}: {output.count(plan.rows, 'row')}, {output.count(plan.paintings, 'painting')}.")
    write(f"  {plan.new:,} new, {plan.changed:,} changed, {plan.bought:,} already bought")
    for number, what in (
        (plan.queued, "queued earlier, and not sent yet"),
        (plan.redeliver, "to deliver again from the store, for free"),
        (
            plan.unresolved,
            "paid or perhaps paid, with no picture: a rerun never buys these again",
        ),
        (plan.dropped, "unsent that left the sheet, to be dropped"),
        (plan.repeated, "repeated: each repeat gets a picture of its own"),
    ):
        if number:
            write(f"  {number:,} {what}")
    write(f"  Price: {output.price(plan.price)}")
    for balance in plan.balances:
        write(f"  Budget: {balance}")
    for sample in plan.samples:
        write(f"  - {sample.model}: {layout.cut(' '.join(sample.prompt.split()), 80)}\n    {sample.path}")
    for note in plan.notes:
        write(f"Note: {note}")

"""`batch` and `rerun`."""

import shlex
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import click

from paintonce import Client, Plan
from paintonce.cli import admitting, layout, option_types, options, output, waiting
from paintonce.client import read_rows, reread
from paintonce.ipc.batches import BATCH_RECIPE, BatchRef, Reading, Recipe, Templates
from paintonce.ipc.tables import MAX_BYTES
from paintonce.tables import FORMATS

_run_options = options.together(
    click.option("--limit", type=option_types.COUNT, metavar="N", help="Only the first N rows."),
    click.option(
        "--sample", type=option_types.COUNT, metavar="N", help="Only N rows, spread over the sheet."
    ),
    click.option("--skip-faults", is_flag=True, help="Paint the good rows, and list the others."),
    click.option(
        "--budget",
        multiple=True,
        metavar='"1.00 USD"',
        help="The most that the batch may spend, over all its runs. Repeat it for another currency.",
    ),
    click.option(
        "--new-budget",
        is_flag=True,
        help="Start the budget afresh, so that what was spent before no longer counts.",
    ),
    options.economy_option,
    click.option("--dry-run", is_flag=True, help="Show the plan and stop."),
    options.price_option,
    options.yes_option,
)


@click.command()
@click.argument("file", type=click.Path(allow_dash=True))
@click.option(
    "--prompt",
    default="{prompt}",
    metavar="TEMPLATE",
    help="Text with {column} names in it. Default: {prompt}.",
)
@options.model_option(
    "models", multiple=True, help="`paintonce models` lists them. Repeat it to compare several."
)
@click.option(
    "--out",
    "-o",
    type=option_types.DESTINATION,
    metavar="DIR_OR_TEMPLATE",
    help="A folder, or a name such as 'shots/{sku}.png'. Default: a folder named after the batch.",
)
@click.option("--name", type=option_types.TEXT, metavar="NAME", help="The batch's name. Default: the file's.")
@click.option("--seeds", "--seed", metavar="1,2,3", help="Paint each row once with each of these seeds.")
@click.option("-n", default="1", metavar="N", help="Images from each request.")
@click.option(
    "--take",
    type=option_types.COUNT,
    default=1,
    metavar="N",
    help="With 2 or more, buy every picture anew, as NAME-takeN. `redo` replaces only the bad ones.",
)
@click.option(
    "--repeat", type=option_types.REPEAT, default=1, metavar="N", help="N pictures a row from each model."
)
@click.option("--fit", metavar="WxH", help="Resize on delivery, for free. Nothing is stretched or cut.")
@click.option("--fill-down", multiple=True, metavar="COLUMN", help="An empty cell takes the value above it.")
@click.option(
    "--where",
    multiple=True,
    metavar="COLUMN=VALUE",
    help="Only the rows that match. COLUMN!=VALUE leaves them out, and no VALUE means blank.",
)
@click.option(
    "--html",
    type=click.Choice(["strip", "keep"]),
    help="Remove HTML from the cells in a prompt, or send it as it is.",
)
@options.priority_option(default=-1, help="Higher goes first; a single paint has 0.")
@click.option(
    "--encoding", metavar="NAME", help="The file's encoding, such as cp1252, if the guess is wrong."
)
@click.option("--format", type=click.Choice(FORMATS), help="The file's format, if its ending misleads.")
@click.option(
    "--worksheet",
    metavar="NAME",
    help="Which one of a workbook. Default: the first that has the columns that you name.",
)
@_run_options
@options.picture_options
def batch(file: str, dry_run: bool, yes: bool, detach: bool, **rest: Any) -> None:
    """Paint every row of a spreadsheet or file.

    FILE is CSV, TSV, XLSX, JSON, text with one prompt a line, a folder of photos or of prompt files,
    or - for stdin. It shows the price and asks. Run again, it buys only what is new or changed.

    Options may name columns as {column}. --out also knows {prompt}, {model}, {seed}, {take}, {repeat} and {row}.

    \b
    Examples:
      paintonce batch prompts.txt --limit 10
      paintonce batch products.csv -m bfl --prompt 'Studio photo of {title}' \\
          --image 'photos/{sku}.jpg' --out 'shots/{sku}.png' --budget '120 USD'
      paintonce batch prompts.tsv -m fal/flux-dev -m bfl --seeds 1,2,3 --out grid
    """
    rest["params"] = options.named_values(rest["params"])
    rest["seeds"] = [seed.strip() for seed in rest["seeds"].split(",")] if rest["seeds"] else []
    rest["budget"] = rest["budget"] or None
    recipe = Recipe(
        folder="",
        templates=Templates(**{name: rest[name] for name in Templates.__struct_fields__}),
        reading=Reading(**{name: rest[name] for name in Reading.__struct_fields__}),
        **{name: rest[name] for name in ("out", "fill_down", "where")},
    )
    # Read once, so that what is bought is what the plan showed.
    table, client = read_rows(_file_or_stdin(file), recipe), options.connect()
    run = partial(client.batch, table, source=None if file == "-" else file, **rest)
    _plan_and_buy(client, run, rest["sample"] or rest["limit"], dry_run=dry_run, yes=yes, detach=detach)


@click.command()
@click.argument("name", metavar="BATCH")
@click.argument("file", required=False, type=click.Path(allow_dash=True))
@_run_options
@options.refetch_option
@options.detach_option
@options.json_option
def rerun(name: str, file: str | None, dry_run: bool, yes: bool, detach: bool, **rest: Any) -> None:
    """Run a batch again, and buy only what is new or changed.

    It keeps its options, except --limit and --sample, and reads its own file unless you name a newer one.
    To change the model, prompt or another option, run `batch` again.

    \b
    Examples:
      paintonce rerun products
      paintonce rerun products 'products (1).csv' --budget '60 USD'
    """
    client = options.connect()
    table = reread(file and _file_or_stdin(file), client.call(BATCH_RECIPE, BatchRef(name)))
    given = {
        option: value for option, value in rest.items() if value or (option, value) == ("economy", False)
    }
    run = partial(client.rerun, name, table, source=None if file == "-" else file, **given)
    _plan_and_buy(client, run, rest["sample"] or rest["limit"], dry_run=dry_run, yes=yes, detach=detach)


def _file_or_stdin(file: str) -> str | bytes:
    if file != "-":
        return file
    data = sys.stdin.buffer.read(MAX_BYTES + 1)
    if sys.stderr.isatty():
        with suppress(OSError):
            sys.stdin = open("/dev/tty")  # noqa: SIM115 - questions are asked here, as stdin is used up
    return data


def _plan_and_buy(
    client: Client, run: Callable[..., Plan], most_rows: int | None, *, dry_run: bool, yes: bool, detach: bool
) -> None:
    plan = admitting.run_batch(client, partial(run, dry_run=dry_run or not yes))
    if not (dry_run or plan.admitted):
        options.refuse_for(plan.refusal)
    json = output.wants_json()
    _describe(plan, output.say if dry_run and not json else output.note)
    if not dry_run and not plan.admitted:
        if plan.cancels:
            options.confirm(
                "Cancel the pictures at the vendor?",
                "This run would cancel pictures at the vendor, so it did not start.",
            )
        if plan.price.paid:
            options.confirm("Buy them?", "This batch costs money, and nothing was sent.")
        plan = admitting.run_batch(client, partial(run, approved=plan.price.paid, approved_price=plan.price))
    if json and (dry_run or detach):
        output.emit([plan])
    elif detach and not dry_run:
        output.note(f"Follow it with `paintonce wait {shlex.quote(plan.name)}`.")
        output.verbatim(plan.name)
    elif not dry_run:
        code = waiting.wait_for_batch(client, plan.name, run=plan)
        if plan.left_out and plan.rows == most_rows:
            output.note(f"\nFor the other rows: `paintonce rerun {shlex.quote(plan.name)}`.")
        click.get_current_context().exit(code)


def _describe(plan: Plan, write: Callable[[str], None]) -> None:
    rows = output.count(plan.rows, "row") + (f" ({plan.left_out:,} left out)" if plan.left_out else "")
    write(f"Batch {plan.name}: {rows}, {output.count(plan.paintings, 'picture')}.")
    write(f"  {plan.new:,} new, {plan.changed:,} changed, {plan.bought:,} already bought")
    wait_first = f". To get them, first run `paintonce wait {shlex.quote(plan.name)}`"
    for number, what in (
        (plan.queued, "queued earlier, and not sent yet"),
        (plan.redeliver, "already bought and not in their files, to be put there for free"),
        (
            plan.unresolved,
            "paid or perhaps paid, with no picture: a rerun never buys these again. "
            f"`paintonce status {shlex.quote(plan.name)}` says how to get them",
        ),
        (
            plan.replaces_kept,
            "that you kept will be replaced in their files; they stay in the store",
        ),
        (
            plan.yielded,
            "not delivered, as another batch or a `paint` has put a newer picture in their file",
        ),
        (plan.dropped, "queued for rows that have changed or gone, to be dropped before they cost anything"),
        (
            plan.cancels,
            "at the vendor for rows that have changed or gone, which this run cancels. The vendor may bill those "
            f"that it has painted, and may not hand them over{wait_first * (not plan.admitted)}",
        ),
        (plan.repeated, "repeated from an earlier row: each gets a picture of its own"),
    ):
        if number:
            write(f"  {number:,} {what}")
    write(f"  Price: {output.price(plan.price)}")
    if plan.routes and plan.price.paid:
        write(f"  {output.routes(plan.routes, plan.price)}")
    for balance in plan.balances:
        write(f"  Budget: {balance}")
    if plan.samples and plan.bought < plan.paintings:
        write("For example:")
        for sample in plan.samples:
            write(f'  "{layout.cut(" ".join(sample.prompt.split()), 76)}"')
            write(f"    {sample.model} -> {output.from_here(sample.path)}")
    for fault in plan.faults:
        write(f"Skipped: {fault}")
    for note in plan.notes:
        write(f"Note: {note}")

"""`export` and `sheet`."""

from pathlib import Path
from typing import Any

import click

from paintonce.cli import option_types, options, output


@click.command()
@click.argument("name", metavar="BATCH")
@click.option("--out", "-o", type=option_types.REPORT, help="Default: stdout.")
@click.option(
    "--format", type=click.Choice(["csv", "json", "jsonl"]), help="Default: by the ending of --out, or csv."
)
@click.option(
    "--takes",
    type=click.Choice(["chosen", "all", "kept"]),
    default="chosen",
    help="Which to list. Default: chosen.",
)
@click.option(
    "--fill",
    metavar="COLUMN",
    help="Write only your own rows and columns, with the pictures' addresses in this one.",
)
@click.option("--url-prefix", metavar="URL", help="For --fill: where you will upload the pictures' folder.")
@options.json_option
def export(name: str, out: Path | None, format: str | None, **choices: Any) -> None:
    """Write a batch's own rows, with each one's file, take, verdict, cost and error.

    \b
    Examples:
      paintonce export products -o results.csv
      paintonce export products --takes all --format jsonl
      paintonce export products -o import.csv --fill 'Variant Image' \\
          --url-prefix https://cdn.example.com/shots/
    """
    format = "jsonl" if output.wants_json() else format
    result = options.connect().export(name, out, format=format, **choices)
    for note in result.notes:
        output.note(note)
    if out:
        output.verbatim(str(out))
    elif format == "jsonl":
        output.emit(result.raw_records())
    else:
        output.document(result.text(format or "csv"))


@click.command()
@click.argument("name", metavar="BATCH")
@click.option("--out", "-o", type=option_types.REPORT, help="Default: beside the pictures.")
@options.json_option
def sheet(name: str, out: Path | None) -> None:
    """Write an offline HTML contact sheet: prompts down, models, seeds and repeats across.

    \b
    Example:
      paintonce sheet grid -o grid.html
    """
    from paintonce.reports.sheet import write_sheet

    client = options.connect()
    page = write_sheet(client.batch_status(name), *client.batch_results(name), out)
    output.result({"path": str(page)}, str(page), output.verbatim)

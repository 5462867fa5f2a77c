"""`review`, `export` and `sheet`."""

from pathlib import Path
from typing import Any

import click

from paintonce import NotFound
from paintonce.cli import option_types, options, output


@click.command()
@click.argument("name", metavar="[BATCH]", required=False, type=option_types.TEXT)
@click.option("--no-open", is_flag=True, help="Only print the link.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="Default: any free one.")
@options.json_option
def review(name: str | None, no_open: bool, port: int) -> None:
    """Watch, judge and redo a batch's pictures in your browser.

    With no batch, the page lists the batches and the recent single pictures.

    \b
    Example:
      paintonce review products
    """
    names = options.connect().batch_names()
    if name and name not in names:
        raise NotFound.among(name, names, "batch")

    from paintonce.review.server import serve

    def announce(link: str) -> None:
        output.result({"url": link}, link, output.verbatim)
        output.note("Whoever has this link can judge and redo pictures. Press Ctrl-C to stop serving it.")

    serve(name or "", port, announce, open_browser=not no_open)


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
    """Write a batch's rows and results as CSV or JSON.

    Each row gets its file, take, verdict, cost and error.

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
    """Write a batch's pictures as one offline HTML page.

    Prompts go down the page, and models, seeds and repeats across it.

    \b
    Example:
      paintonce sheet grid -o grid.html
    """
    from paintonce.reports.sheet import write_sheet

    client = options.connect()
    page = write_sheet(client.batch_status(name), *client.batch_results(name), out)
    output.result({"path": str(page)}, str(page), output.verbatim)

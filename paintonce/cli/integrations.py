"""`completions` and `mcp`."""

import click
from click.shell_completion import get_completion_class

from paintonce import BadInput


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completions(context: click.Context, shell: str) -> None:
    """Print the completion script for a shell.

    \b
    Examples:
      eval "$(paintonce completions bash)"
      paintonce completions fish > ~/.config/fish/completions/paintonce.fish
    """
    completion = get_completion_class(shell)
    assert completion
    click.echo(completion(context.find_root().command, {}, "paintonce", "_PAINTONCE_COMPLETE").source())


@click.command()
@click.option(
    "--budget",
    multiple=True,
    metavar='"5.00 USD"',
    help="The most that agents may spend in a day, once per currency. Without it, only free providers can be used.",
)
@click.option(
    "--folder",
    type=click.Path(exists=True, file_okay=False),
    help="The only place for files. Default: here, or ~/Pictures/paintonce if here is your home or above it.",
)
@click.option("--name", default="mcp", help="Servers with one name share their jobs and their daily cap.")
def mcp(budget: tuple[str, ...], folder: str | None, name: str) -> None:
    """Serve agents over the Model Context Protocol. It uses stdin and stdout.

    \b
    Example:
      paintonce mcp --budget "5.00 USD" --folder ~/art
    """
    try:
        from paintonce.mcp.server import serve
    except ModuleNotFoundError as error:
        raise BadInput(
            f"The MCP server needs {error.name}, which is not installed.",
            "In a checkout of paintonce, install it with the extra: `pipx install --force '.[mcp]'`.",
        ) from None
    serve(list(budget), folder, name)

"""The `paintonce` command. Each subcommand's module is imported only when it is used."""

import gc
import importlib
import os
import sys
from typing import Any

import click

from paintonce import PaintonceError, __version__
from paintonce.cli import output

_MODULES = {
    "painting": ("paint", "wait"),
    "batch": ("batch", "export", "sheet"),
    "looking": ("status", "ls", "show", "spend"),
    "acting": ("cancel", "recover", "resubmit", "rm", "pause", "resume"),
    "setup": ("models", "keys", "plugins", "doctor", "gc", "backup", "completions", "mcp"),
    "daemon": ("daemon",),
    "service": ("service",),
}
_HOMES = {command: module for module, commands in _MODULES.items() for command in commands}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_HOMES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _HOMES:
            # Gives click the names from which it suggests one.
            self.commands = dict.fromkeys(_HOMES, click.Command(None))
            return None
        command: click.Command = getattr(importlib.import_module(f"{__name__}.{_HOMES[cmd_name]}"), cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except PaintonceError as error:
            output.report_error(error)
            ctx.exit(error.exit_code)
        except KeyboardInterrupt:
            ctx.exit(130)
        except BrokenPipeError:
            raise
        except OSError as error:
            output.tell(f"Error: {error.filename or 'Input or output failed'}: {error.strerror}.")
            ctx.exit(1)


@click.group(
    cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(__version__, prog_name="paintonce")
def cli() -> None:
    """Buy AI images through a daemon that survives restarts and never pays twice without asking.

    \b
    Examples:
      paintonce paint "a lighthouse at dusk" -o first.png
      paintonce batch products.csv -m fal --budget "20 USD" --dry-run

    Exit codes: 0 done, 1 something failed, 2 bad input and nothing sent, 3 paused, 4 timed out.
    """


def main() -> None:
    # What is loaded by now lives as long as the process, so no collection needs to visit it.
    gc.freeze()
    gc.set_threshold(50_000)
    try:
        cli(prog_name="paintonce")
    finally:
        try:
            sys.stdout.flush()
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

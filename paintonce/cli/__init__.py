"""The `paintonce` command. Each subcommand's module is imported only when it is used."""

import gc
import importlib
import io
import os
import sys
from typing import Any, cast

import click

from paintonce import BadInput, PaintonceError, __version__
from paintonce.cli import output

# By heading in the help, then by module.
_SECTIONS: dict[str, dict[str, tuple[str, ...]]] = {
    "Make pictures": {
        "paint": ("paint", "wait"),
        "batch": ("batch", "rerun"),
        "models": ("models",),
        "providers": ("keys",),
    },
    "Choose and hand over": {"takes": ("keep", "reject", "redo"), "reports": ("review", "export", "sheet")},
    "See how it stands": {"job_listing": ("status", "ls", "show", "spend")},
    "Stop and repair": {
        "job_actions": ("cancel", "recover", "resubmit"),
        "pauses": ("pause", "resume"),
        "remove": ("rm",),
    },
    "Connect other programs": {"apps": ("serve", "apps"), "integrations": ("mcp", "completions")},
    "Look after it": {
        "maintenance": ("doctor", "plugins", "gc", "backup"),
        "daemon": ("daemon",),
        "service": ("service",),
    },
}
_MODULE_OF = {
    name: module for modules in _SECTIONS.values() for module, names in modules.items() for name in names
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULE_OF)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULE_OF:
            # Gives click the names from which it suggests one.
            self.commands = dict.fromkeys(_MODULE_OF, click.Command(None))
            return None
        command: click.Command = getattr(
            importlib.import_module(f"{__name__}.{_MODULE_OF[cmd_name]}"), cmd_name
        )
        _keep_summary_whole(command)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _MODULE_OF))
        for heading, modules in _SECTIONS.items():
            commands = {name: self.get_command(ctx, name) for names in modules.values() for name in names}
            with formatter.section(heading):
                formatter.write_dl(
                    [
                        (name.ljust(width), each.get_short_help_str())
                        for name, each in commands.items()
                        if each
                    ]
                )

    def invoke(self, ctx: click.Context) -> Any:
        # A usage error can come before --json is parsed.
        asked_for_json = "--json" in ctx.args
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            if asked_for_json:
                output.emit([{"error": BadInput(error.format_message(), "See --help.").problem}])
            if "unexpected extra argument" in error.message:
                advice = 'A value with spaces needs quotes, as in --budget "20 USD".'
                raise click.UsageError(f"{error.message}.\n{advice}", error.ctx) from None
            raise
        except PaintonceError as error:
            output.report_error(error)
            ctx.exit(error.exit_code)
        except KeyboardInterrupt:
            output.note("\nInterrupted. The daemon goes on with whatever it was already asked to do.")
            ctx.exit(130)
        except BrokenPipeError:
            raise
        except OSError as error:
            output.report_error(_explained(error))
            ctx.exit(1)


def _keep_summary_whole(command: click.Command) -> None:
    """Left alone, click cuts a summary to one line of the terminal."""
    command.short_help = command.get_short_help_str(limit=200)
    for subcommand in getattr(command, "commands", {}).values():
        _keep_summary_whole(subcommand)


def _explained(error: OSError) -> PaintonceError:
    try:
        os.getcwd()
    except FileNotFoundError:
        return PaintonceError("The current folder has been deleted.", "Change to one that exists.")
    return PaintonceError(f"{error.filename or 'Input or output failed'}: {error.strerror}.")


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
    # As on stderr, a character that the terminal's encoding lacks is spelt out.
    cast(io.TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")
    try:
        cli(prog_name="paintonce")
    finally:
        try:
            sys.stdout.flush()
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

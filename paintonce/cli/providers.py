"""`keys`."""

import sys

import click

from paintonce import BadInput
from paintonce.cli import options, output, selection
from paintonce.ipc.paintings import ProviderInfo


@click.group(invoke_without_command=True)
@options.json_option
@click.pass_context
def keys(context: click.Context) -> None:
    """Store a vendor's key, or show which are set up. Keys are never printed.

    \b
    Examples:
      paintonce keys
      paintonce keys set fal
    """
    if not context.invoked_subcommand:
        context.invoke(list_keys)


@keys.command("list")
@options.json_option
def list_keys() -> None:
    """Show where each provider's key comes from.

    \b
    Example:
      paintonce keys list --json
    """
    providers = options.connect().providers()
    if output.wants_json():
        return output.emit(providers)
    ready = [p for p in providers if p.key_source or not p.advice]
    rows = (
        [
            p.name,
            "" if p.base_url.endswith(".invalid") else p.base_url,
            f"from {p.key_source}" if p.key_source else "needs none",
        ]
        for p in ready
    )
    output.table(["provider", "url", "key"], rows)
    if others := [p for p in providers if p not in ready]:
        output.say("")
        needs = ([p.name, p.advice] for p in others)
        output.table(["not set up", "what it needs"], needs)
    return _add_notes(*providers)


def _add_notes(*providers: ProviderInfo) -> None:
    for provider in providers:
        for note in provider.notes:
            output.note(note)


@keys.command("set", context_settings={"allow_extra_args": True})
@click.argument("provider")
@options.json_option
@click.pass_context
def set_key(context: click.Context, provider: str) -> None:
    """Store a provider's key, readable by you alone. It is asked for, or read from stdin.

    \b
    Examples:
      paintonce keys set fal
      pass show fal | paintonce keys set fal
    """
    if context.args:
        raise BadInput(
            "A key on the command line would stay in your shell's history.", "Leave it out; it is asked for."
        )
    client = options.connect()
    if sys.stdin.isatty():
        selection.refuse_typos(client, None, provider)
        with options.asking():
            key = click.prompt("Key", hide_input=True, err=True)
    else:
        key = sys.stdin.buffer.read(10_000).decode("utf-8-sig", "replace")
    info = client.set_key(provider, key)
    output.result(info, f"Stored the key for {info.name}. It goes only to {info.base_url}.")
    _add_notes(info)


@keys.command("rm")
@click.argument("provider")
def remove_key(provider: str) -> None:
    """Remove a stored key.

    \b
    Example:
      paintonce keys rm fal
    """
    info = options.connect().set_key(provider, None)
    output.say(
        f"{info.name} has no stored key now." + (f" It uses {info.key_source}." if info.key_source else "")
    )

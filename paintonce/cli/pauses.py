"""`pause` and `resume`."""

import sys
from typing import Literal

import click

from paintonce import BadInput, Paused
from paintonce.cli import option_types, options, output

_scope_options = options.together(
    click.argument("name", metavar="[PROVIDER_OR_BATCH]", required=False, type=option_types.TEXT),
    click.option(
        "--batch", type=option_types.TEXT, metavar="NAME", help="The batch, if a provider has its name."
    ),
    click.option(
        "--provider", type=option_types.TEXT, metavar="NAME", help="The provider, if a batch has its name."
    ),
    options.json_option,
)


@click.command()
@_scope_options
def pause(**given: str | None) -> None:
    """Send nothing more for a provider or a batch. Pictures that are paid for still arrive.

    \b
    Example:
      paintonce pause products
    """
    name, kind = _scope(**given)
    if not name:
        raise BadInput("Nothing was named.", "Name the provider or batch to pause.")
    paused = options.connect().pause(name, kind)
    output.result(paused, f"Paused {name}. To go on: {paused.reason.next_step.removeprefix('Run ')}")


@click.command()
@_scope_options
def resume(**given: str | None) -> None:
    """Let a paused provider or batch go on. Its queued work is then sent.

    After a backup was restored, `resume` with no name allows spending again.

    \b
    Example:
      paintonce resume fal
    """
    client, (name, kind) = options.connect(), _scope(**given)
    is_batch = kind == "batch" or (not kind and name in client.batch_names())
    restored = {each.reason for each in client.status().pauses if each.reason.code == "RESTORED"}
    if not (name or restored):
        raise BadInput(
            "Nothing was named.", "Name a provider or a batch. `paintonce status` lists the pauses."
        )
    for reason in () if is_batch else restored:
        output.note(reason.message)
        if sys.stdin.isatty():
            options.confirm("Go on buying?", "Nothing was resumed.")

    lifted = client.resume(name, kind)
    if name and is_batch:
        held = client.batch_status(name, brief=True).paused
    else:
        held = [each.reason for each in client.status().pauses if name and each.queue == name]
    if output.wants_json():
        output.emit(lifted)
    elif lifted or not held:
        output.say(f"Resumed {name or 'spending'}." if lifted else f"{name} has no pause of its own.")
    output.note_problems(held, "It is still held. " if lifted else f"`resume {name}` cannot help. ")
    if held and not lifted:
        click.get_current_context().exit(Paused.exit_code)


def _scope(
    name: str | None, batch: str | None, provider: str | None
) -> tuple[str | None, Literal["queue", "batch"] | None]:
    if sum(map(bool, (name, batch, provider))) > 1:
        raise BadInput("Give one name.", "Run the command once for each.")
    return name or batch or provider, "batch" if batch else "queue" if provider else None

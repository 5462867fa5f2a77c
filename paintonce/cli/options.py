"""What several commands share: the client, `--json`, filters, and asking before spending."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

import click

from paintonce import BadInput, Client, Problem, State, __version__
from paintonce.cli import option_types, output

F = TypeVar("F", bound=Callable[..., Any])

json_option = click.option(
    "--json",
    is_flag=True,
    expose_value=False,
    callback=lambda context, _, value: context.meta.update(json=value or context.meta.get("json")),
    help="Print one JSON object a line.",
)
economy_option = click.option(
    "--economy/--no-economy",
    default=None,
    help="At OpenAI and Gemini, pay half and wait up to a day. The default is as in the batch's last run.",
)
yes_option = click.option("--yes", "-y", is_flag=True, help="Go ahead without asking.")
detach_option = click.option("--detach", is_flag=True, help="Return at once; the daemon carries on.")
refetch_option = click.option(
    "--refetch", is_flag=True, help="Fetch photos' URLs again, in place of their stored copies."
)
price_option = click.option(
    "--price",
    metavar='"AMOUNT CURRENCY"',
    help="The most that one image costs, for a model whose price paintonce does not know.",
)
state_option = click.option(
    "--state",
    multiple=True,
    type=click.Choice([state.value for state in State]),
    metavar="STATE",
    help=f"Only jobs in this state: {', '.join(State)}. Repeat it for more.",
)
batch_option = click.option("--batch", type=option_types.TEXT, metavar="NAME", help="Only this batch.")
provider_option = click.option(
    "--provider", type=option_types.TEXT, metavar="NAME", help="Only this provider."
)
code_option = click.option(
    "--code", type=option_types.TEXT, metavar="CODE", help="Only jobs with this error code."
)
client_option = click.option(
    "--client", type=option_types.TEXT, metavar="NAME", help="Only this app or agent."
)
# `paint` and `batch` take these two alike, and each explains them in its own way.
model_option = partial(click.option, "--model", "-m", type=option_types.TEXT, metavar="PROVIDER[/MODEL]")
priority_option = partial(click.option, "--priority", type=option_types.PRIORITY, metavar="N")


def connect() -> Client:
    client = Client(name="cli")
    click.get_current_context().call_on_close(
        lambda: mention_version(client.greeting.version) if client.greeting else None
    )
    return client


def mention_version(running: str) -> None:
    if running != __version__:
        output.note(
            f"Note: this is paintonce {__version__}, and the running daemon is {running}. "
            "Run `paintonce daemon stop`; the next command starts the new one."
        )


def together(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    def apply(command: F) -> F:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


picture_options = together(
    click.option("--size", metavar="WxH", help="In pixels, such as 1024x768."),
    click.option("--aspect", metavar="W:H", help="The shape, such as 16:9."),
    click.option("--negative", metavar="TEXT", help="What to keep out of the picture."),
    click.option(
        "--image",
        "images",
        multiple=True,
        type=click.Path(),
        help="An input image: a file or URL. Repeat it for more.",
    ),
    click.option(
        "--mask", type=click.Path(), help="A black and white image, whose white marks the area to repaint."
    ),
    refetch_option,
    click.option(
        "--param",
        "-p",
        "params",
        multiple=True,
        metavar="NAME=VALUE",
        help="One of the vendor's own parameters. Repeat it for more.",
    ),
    detach_option,
    json_option,
)
selection_options = together(
    click.argument("targets", nargs=-1, metavar="[JOB_OR_BATCH]..."),
    batch_option,
    provider_option,
    client_option,
    state_option,
    code_option,
    json_option,
)


def named_values(params: Sequence[str]) -> dict[str, str]:
    pairs = [param.partition("=") for param in params]
    for name, equals, _ in pairs:
        if not (name and equals):
            raise BadInput(f"-p {name!r} is not a parameter.", "Write -p NAME=VALUE.")
    return {name: value for name, _, value in pairs}


def refuse_for(refusal: Problem | None) -> None:
    """Before a question, so that a yes is not answered with an error."""
    if refusal:
        raise BadInput(refusal.message, refusal.next_step, code=refusal.code)


def confirm(question: str, refusal: str) -> None:
    """Ask on the terminal. With no terminal, only --yes will do."""
    if not sys.stdin.isatty():
        raise BadInput(refusal, "There is no terminal to ask on. Add --yes to go ahead.", code="NOT_APPROVED")
    with asking():
        click.confirm(question, abort=True, err=True)


@contextmanager
def asking() -> Iterator[None]:
    """No, the end of input and Ctrl-C all leave things as they were, and the user is told so."""
    try:
        yield
    except click.Abort as abort:
        output.report_error(
            BadInput("Nothing was done.", code="NOT_APPROVED"), "\n" if abort.__context__ else ""
        )
        sys.exit(130 if isinstance(abort.__context__, KeyboardInterrupt) else BadInput.exit_code)

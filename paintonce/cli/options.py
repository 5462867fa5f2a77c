"""What several commands share: the client, `--json`, choosing jobs, and asking before spending."""

import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import click

from paintonce import BadInput, Client, NotFound, State, __version__
from paintonce.cli import output
from paintonce.ipc.operations import Filter

F = TypeVar("F", bound=Callable[..., Any])

SECONDS = click.FloatRange(min=0, max=1e9)

json_option = click.option(
    "--json",
    is_flag=True,
    expose_value=False,
    callback=lambda context, _, value: context.meta.update(json=value or context.meta.get("json")),
    help="Print one JSON object a line.",
)
yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask.")
state_option = click.option("--state", multiple=True, type=click.Choice([state.value for state in State]))


def connect(*, autostart: bool = True) -> Client:
    client = Client(name="cli", autostart=autostart)

    def mention_version() -> None:
        if client.greeting and client.greeting.version != __version__:
            output.tell(
                f"Note: this is paintonce {__version__}, and the running daemon is {client.greeting.version}. "
                "Run `paintonce daemon stop`; the next command starts the new one."
            )

    click.get_current_context().call_on_close(mention_version)
    return client


def together(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    def apply(command: F) -> F:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


look_options = together(
    click.option("--size", metavar="WxH"),
    click.option("--aspect", metavar="W:H"),
    click.option("--negative", metavar="TEXT", help="What to keep out of the picture."),
    click.option(
        "--image", "images", multiple=True, type=click.Path(), help="An input image. Repeat it for more."
    ),
    click.option("--mask", type=click.Path(), help="White marks the area to repaint."),
    click.option(
        "--param", "-p", "params", multiple=True, metavar="NAME=VALUE", help="Passed on to the vendor."
    ),
    click.option("--detach", is_flag=True, help="Return at once; the daemon carries on."),
    json_option,
)
selection_options = together(
    click.argument("targets", nargs=-1, metavar="[JOB_OR_BATCH]..."),
    click.option("--batch", metavar="NAME"),
    click.option("--provider", metavar="NAME"),
    state_option,
    click.option("--code", metavar="CODE", help="Only jobs that ended with this error code."),
    json_option,
)


def named_values(params: Sequence[str]) -> dict[str, str]:
    pairs = [param.partition("=") for param in params]
    for name, equals, _ in pairs:
        if not (name and equals):
            raise BadInput(f"-p {name!r} is not a parameter.", "Write -p NAME=VALUE.")
    return {name: value for name, _, value in pairs}


def split_targets(client: Client, targets: Sequence[str]) -> tuple[list[str], list[str]]:
    """Job ids, and batch names."""
    names = client.batch_names() if targets else []
    for target in targets:
        if target not in names and target.lower().strip("0123456789abcdef"):
            error = NotFound.among(target, names, "job or batch")
            raise NotFound(
                f"{target!r} was not found: it is no job id and no batch.",
                error.next_step.replace("Known", "Batches"),
            )
    return [target for target in targets if target not in names], [
        target for target in targets if target in names
    ]


def selection(
    client: Client,
    targets: Sequence[str],
    batch: str | None,
    provider: str | None,
    state: Sequence[str],
    code: str | None,
) -> tuple[list[str] | None, Filter]:
    ids, batches = split_targets(client, [*targets, *filter(None, [batch])])
    if len(batches) > 1 or (batches and ids and not batch):
        raise BadInput("Give either job ids or one batch.", "Run the command once for each.")
    return ids or None, Filter(
        batch=batch or next(iter(batches), None), queue=provider, state=state, code=code
    )


def confirm(question: str, refusal: str) -> None:
    """Ask on the terminal. With no terminal, only --yes will do."""
    if not sys.stdin.isatty():
        raise BadInput(refusal, "There is no terminal to ask on. Add --yes to go ahead.", code="NOT_APPROVED")
    if not click.confirm(question, err=True):
        raise BadInput("Not confirmed, so nothing was done.", code="NOT_APPROVED")

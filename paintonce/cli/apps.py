"""`apps` and `serve`."""

import re
import secrets
import sys
from collections.abc import Sequence
from typing import Any

import click
import msgspec

from paintonce import BadInput
from paintonce.cli import options, output
from paintonce.ipc import apps as calls
from paintonce.ipc.apps import DEFAULT_PORT, App
from paintonce.ipc.service import installed_serve_port
from paintonce.ipc.wire import Nothing

_budget = click.option(
    "--budget",
    multiple=True,
    metavar='"5.00 USD"',
    help="The most that it may spend in a day, once per currency. Without it, only free providers can be used.",
)
_alias = click.option(
    "--alias", "aliases", multiple=True, metavar="NAME=MODEL", help="When the app asks for NAME, use MODEL."
)


def _address(text: str) -> str:
    if not re.fullmatch(r"[0-9A-Fa-f.:]{1,45}", text):
        raise ValueError("Give one IP address of this machine, such as a container bridge's.")
    return text


def _host_name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_.-]{1,253}", text):
        raise ValueError("Give a host name alone, with no scheme or port.")
    return text


listening_options = options.together(
    click.option("--port", type=click.IntRange(0, 65535), metavar="N", help=f"Default: {DEFAULT_PORT}."),
    click.option(
        "--address", type=_address, metavar="IP", help="Listen there too, such as on a container bridge."
    ),
    click.option(
        "--allow-host",
        "hosts",
        multiple=True,
        type=_host_name,
        metavar="NAME",
        help="Another name by which apps call it, such as host.docker.internal.",
    ),
)


@click.command()
@listening_options
def serve(port: int | None, address: str | None, hosts: tuple[str, ...]) -> None:
    """Answer apps that speak OpenAI's Images API. It prints its base URL, and runs until Ctrl-C.

    \b
    Examples:
      paintonce serve
      paintonce serve --address 172.17.0.1 --allow-host host.docker.internal
    """
    from paintonce.serve import server

    def ready(port: int, known: list[App]) -> None:
        output.verbatim(base_url(port))
        sys.stdout.flush()
        if not known:
            output.note(
                "There is no app yet, so every request is refused. Add one: `paintonce apps add NAME`."
            )
        names = f" {', '.join(app.name for app in known)}" if known else ""
        output.note(f"Serving{names} at that base URL. Press Ctrl-C to stop.")

    server.serve(DEFAULT_PORT if port is None else port, address, hosts, ready)


@click.group(invoke_without_command=True)
@options.json_option
@click.pass_context
def apps(context: click.Context) -> None:
    """List, add and remove the apps that `serve` answers.

    \b
    Examples:
      paintonce apps
      paintonce apps add webui --budget "5 USD" --alias dall-e-3=fal/flux-dev
    """
    if context.invoked_subcommand:
        return
    known = options.connect().call(calls.LIST_APPS, Nothing())
    if output.wants_json():
        output.emit(known)
    elif known:
        rows = ([app.name, _cap(app), " + ".join(map(str, app.spent_today)), _aliases(app)] for app in known)
        output.table(["app", "daily cap", "spent today", "aliases"], rows)
    else:
        output.note("There are no apps. Add one with `paintonce apps add NAME`.")


@apps.command()
@click.argument("name")
@_budget
@_alias
@options.json_option
def add(name: str, budget: tuple[str, ...], aliases: tuple[str, ...]) -> None:
    """Add an app, and print its base URL and its token. The token is shown only this once.

    \b
    Example:
      paintonce apps add webui --budget "5 USD" --alias dall-e-3=fal/flux-dev
    """
    token = f"sk-paintonce-{secrets.token_hex(24)}"
    request = calls.AddApp(
        name=name,
        token_sha256=calls.digest(token),
        budget=list(budget),
        aliases=_pairs(aliases, may_drop=False),
    )
    client = options.connect()
    app, url = client.call(calls.ADD_APP, request), base_url(installed_serve_port(client.paths))
    if output.wants_json():
        facts: dict[str, Any] = msgspec.structs.asdict(app)
        return output.emit([facts | {"token": token, "base_url": url}])
    output.verbatim(f"Base URL: {url}\nAPI key:  {token}")
    return output.note(f"The key is not shown again. {_summary(app)}\nIt works while `paintonce serve` runs.")


@apps.command("set")
@click.argument("name")
@_budget
@click.option(
    "--no-budget", is_flag=True, help="Take the budget away, so that it can use only free providers."
)
@_alias
@options.json_option
def change(name: str, budget: tuple[str, ...], no_budget: bool, aliases: tuple[str, ...]) -> None:
    """Change an app's cap or aliases. Its token stays. `--alias NAME=` drops an alias.

    \b
    Example:
      paintonce apps set webui --budget "10 USD"
    """
    if budget and no_budget:
        raise BadInput("Both --budget and --no-budget were given.", "Give one.")
    cap = list(budget) if budget or no_budget else None
    request = calls.ChangeApp(name=name, budget=cap, aliases=_pairs(aliases, may_drop=True))
    app = options.connect().call(calls.CHANGE_APP, request)
    output.result(app, _summary(app))


@apps.command("rm")
@click.argument("name")
@options.json_option
def remove(name: str) -> None:
    """Remove an app. Its token stops working at once, and its pictures and charges stay.

    \b
    Example:
      paintonce apps rm webui
    """
    options.connect().call(calls.REMOVE_APP, calls.AppRef(name))
    output.result(
        {"removed": name}, f"Removed {name}. `paintonce ls --client {name}` still lists its pictures."
    )


def _pairs(aliases: Sequence[str], *, may_drop: bool) -> dict[str, str]:
    pairs = {}
    for alias in aliases:
        name, equals, model = map(str.strip, alias.partition("="))
        if not (name and equals and (model or may_drop)):
            raise BadInput(f"--alias {alias!r} is not an alias.", "Write --alias NAME=PROVIDER/MODEL.")
        if name in pairs:
            raise BadInput(f"--alias names {name!r} twice.", "Give one model for each name.")
        pairs[name] = model
    return pairs


def base_url(port: int | None) -> str:
    return f"http://127.0.0.1:{port or DEFAULT_PORT}/v1"


def _cap(app: App) -> str:
    return " + ".join(map(str, app.budget)) or "none"


def _aliases(app: App) -> str:
    return ", ".join(f"{alias}={model}" for alias, model in app.aliases.items())


def _summary(app: App) -> str:
    may = f"may spend {_cap(app)} a day" if app.budget else "has no budget, so it can use only free providers"
    return f"{app.name} {may}." + (f" Aliases: {_aliases(app)}." if app.aliases else "")

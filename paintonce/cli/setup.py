"""Set-up and upkeep: `models`, `keys`, `plugins`, `doctor`, `gc`, `backup`, `completions` and `mcp`."""

import sys

import click
from click.shell_completion import get_completion_class

from paintonce import BadInput, NotFound, PaintonceError
from paintonce.cli import options, output
from paintonce.ipc.upkeep import Check


@click.command()
@click.argument("text", required=False)
@click.option("--ready", is_flag=True, help="Only providers that are set up.")
@click.option(
    "--supports",
    multiple=True,
    type=click.Choice(["text", "image", "mask", "seed", "negative"]),
    help="Only models that take this. Repeat it for more.",
)
@click.option("--survives-crash", is_flag=True, help="Only models whose requests survive a crash.")
@options.json_option
def models(text: str | None, ready: bool, supports: tuple[str, ...], survives_crash: bool) -> None:
    """List every installed vendor's models, set up or not. TEXT narrows them by name.

    \b
    Examples:
      paintonce models fal
      paintonce models --supports mask --ready
    """
    every = options.connect().models()
    wanted = (text or "").lower()
    of_provider = [model for model in every if model.name.lower().startswith(f"{wanted}/")]
    named = of_provider or [
        model for model in every if wanted in " ".join([model.name, *model.aliases]).lower()
    ]
    if not named:
        raise NotFound.among(wanted, {model.name.partition("/")[0] for model in every}, "provider or model")
    found = [
        m
        for m in named
        if set(supports) <= set(m.supports) and m.ready >= ready and m.survives_crash >= survives_crash
    ]
    if output.wants_json():
        return output.emit(found)
    output.table(
        ["model", "ready", "crash", "price", "n", "takes"],
        (
            [f"{m.name}{' (default)' * m.default}", "yes" if m.ready else "no", "safe" if m.survives_crash else "risk",
             "free" if m.free else m.price or "unknown", m.max_count, f"{', '.join(m.supports)}; {m.sizes}"]
            for m in found
        ),
    )  # fmt: skip
    return output.tell(
        "\nPrices are per image; * varies with the request. --json gives their dates.\n"
        "crash: safe models answer with a task that outlives a crash; with the others, a request in flight is lost."
    )


@click.group(invoke_without_command=True)
@options.json_option
@click.pass_context
def keys(context: click.Context) -> None:
    """Show where each provider's key comes from, or store one. Keys are never printed.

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
    return output.table(
        ["provider", "url", "key"],
        (
            [
                p.name,
                "" if p.base_url.endswith(".invalid") else p.base_url,
                f"from {p.key_source}" if p.key_source else f"none. {p.advice}" if p.advice else "needs none",
            ]
            for p in providers
        ),
    )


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
    asked = sys.stdin.isatty()
    key = (
        click.prompt("Key", hide_input=True, err=True)
        if asked
        else sys.stdin.buffer.read(10_000).decode("utf-8-sig", "replace")
    )
    info = options.connect().set_key(provider, key)
    output.emit([info]) if output.wants_json() else output.say(
        f"Stored the key for {info.name}. It goes only to {info.base_url}."
    )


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


@click.command()
@options.json_option
def plugins() -> None:
    """List the installed plugins, what each provides, and why any is broken.

    \b
    Example:
      paintonce plugins --json
    """
    found = options.connect().plugins()
    if output.wants_json():
        return output.emit(found)
    for plugin in found:
        state = f"BROKEN. {plugin.problem}" if plugin.problem else ", ".join(plugin.provides)
        output.say(f"{plugin.name} ({plugin.package}): {state}")
    return None


@click.command()
@options.json_option
@click.pass_context
def doctor(context: click.Context) -> None:
    """Check config, socket, database, disk, plugins, keys and proxy as the daemon sees them. It spends nothing.

    \b
    Example:
      paintonce doctor
    """
    try:
        checks = options.connect().doctor()
    except PaintonceError as error:
        checks = [Check("daemon", False, str(error))]
    if output.wants_json():
        output.emit(checks)
    else:
        for check in checks:
            output.say(f"{'ok' if check.ok else 'PROBLEM':<8}{check.name}: {check.detail}", indent=8)
    context.exit(int(not all(check.ok for check in checks)))


@click.command()
@click.option("--dry-run", is_flag=True, help="Only say what would go.")
@click.option("--now", is_flag=True, help="Also take files that are still within the grace period.")
@options.json_option
def gc(dry_run: bool, now: bool) -> None:
    """Remove stored files that nothing refers to, and old jobs that are not paintings.

    \b
    Example:
      paintonce gc --dry-run
    """
    swept = options.connect().gc(dry_run=dry_run, now=now)
    what = f"{output.count(swept.files, 'file')} ({output.size(swept.size)}) and {output.count(swept.jobs, 'old job')}"
    output.emit([swept]) if output.wants_json() else output.say(
        f"{'Would remove' if dry_run else 'Removed'} {what}."
    )


@click.command()
@click.argument("folder", type=click.Path())
@options.json_option
def backup(folder: str) -> None:
    """Copy the database and the stored images to a new folder, while the daemon runs. Keys are left out.

    \b
    Example:
      paintonce backup ~/backups/paintonce-january
    """
    client = options.connect()
    made = client.backup(folder)
    if output.wants_json():
        return output.emit([made])
    output.say(
        f"Copied the database and {output.count(made.files, 'file')} ({output.size(made.size)}) to {made.folder}"
    )
    return output.tell(
        f"To restore it: stop the daemon, move {client.paths.data} aside, and copy the backup there."
    )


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
    help="A daily cap, once per currency. Without it, only free providers serve.",
)
@click.option(
    "--folder",
    type=click.Path(exists=True, file_okay=False),
    default=".",
    help="The only place for files. Default: here.",
)
@click.option("--name", default="mcp", help="Servers with one name share their jobs and their daily cap.")
def mcp(budget: tuple[str, ...], folder: str, name: str) -> None:
    """Serve agents over the Model Context Protocol, on stdin and stdout.

    \b
    Example:
      paintonce mcp --budget "5.00 USD" --folder ~/art
    """
    try:
        from paintonce.mcp import serve
    except ModuleNotFoundError as error:
        raise BadInput(
            f"The MCP server needs {error.name}, which is not installed.",
            "In a checkout of paintonce, install it with the extra: `pipx install --force '.[mcp]'`.",
        ) from None
    serve(list(budget), folder, name)

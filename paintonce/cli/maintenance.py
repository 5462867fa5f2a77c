"""`plugins`, `doctor`, `gc` and `backup`."""

import click

from paintonce import PaintonceError
from paintonce.cli import options, output
from paintonce.ipc.upkeep import Check


@click.command()
@options.json_option
def plugins() -> None:
    """List the installed plugins. It says what each provides, or why it is broken.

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
    """Look for problems with the setup. It spends nothing.

    It checks the config, socket, database, disk, stored pictures, plugins, keys and proxy.

    \b
    Example:
      paintonce doctor
    """
    try:
        checks = options.connect().doctor()
    except PaintonceError as error:
        checks = [Check("daemon", False, str(error).replace("\n", " "))]
    if output.wants_json():
        output.emit(checks)
    else:
        for check in checks:
            output.say(f"{'ok' if check.ok else 'PROBLEM':<8}{check.name}: {check.detail}", indent=8)
    context.exit(int(not all(check.ok for check in checks)))


@click.command()
@click.option("--dry-run", is_flag=True, help="Only say what would go.")
@click.option(
    "--now", is_flag=True, help="Also remove unused files that are new (by default, under an hour old)."
)
@options.json_option
def gc(dry_run: bool, now: bool) -> None:
    """Free the disk space of stored files that nothing uses. Old jobs of other kinds than pictures go too.

    \b
    Example:
      paintonce gc --dry-run
    """
    swept = options.connect().gc(dry_run=dry_run, now=now)
    what = f"{output.count(swept.files, 'file')} ({output.size(swept.size)}) and {output.count(swept.jobs, 'old job')}"
    output.result(swept, f"{'Would remove' if dry_run else 'Removed'} {what}.")


@click.command()
@click.argument("folder", type=click.Path())
@options.json_option
def backup(folder: str) -> None:
    """Copy the database and stored pictures to a new folder. The daemon keeps running, and keys are left out.

    \b
    Example:
      paintonce backup ~/backups/paintonce-january
    """
    client = options.connect()
    made = client.backup(folder)
    files = f"{output.count(made.files, 'file')} ({output.size(made.size)})"
    output.result(made, f"Copied the database and {files} to {made.folder}")
    output.note(f"To restore it: stop the daemon, move {client.paths.data} aside, and copy the backup there.")

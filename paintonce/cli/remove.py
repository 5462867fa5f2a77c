"""`rm`."""

from typing import Any

import click

from paintonce import Client, Removal
from paintonce.cli import options, output, selection
from paintonce.ipc.arguments import Filter


@click.command()
@options.selection_options
@options.yes_option
def rm(yes: bool, **selected: Any) -> None:
    """Forget ended jobs and their stored images. Delivered files and the record of spending stay.

    It asks first, unless you name jobs whose paid pictures are all still where they were delivered.

    \b
    Examples:
      paintonce rm 3f9a
      paintonce rm products --yes
    """
    client = options.connect()
    ids, filters = selection.resolve(client, **selected)
    if not yes:
        _ask(client, ids, filters)
    affected = client.remove(ids, **filters)
    output.note_problems(affected.skipped)
    output.result(affected, f"Removed {output.count(affected.count, 'job')}.")
    click.get_current_context().exit(int(bool(affected.skipped)))


def _ask(client: Client, ids: list[str] | None, filters: Filter) -> None:
    removal = client.quote_remove(ids, **filters)
    if ids and not _at_stake(removal):
        return
    while True:
        output.note(_warning(removal))
        options.confirm("Remove them?", "Nothing was removed.")
        # Jobs that ended while the question stood would go too.
        agreed, removal = removal, client.quote_remove(ids, **filters) if removal.unfinished else removal
        if _at_stake(removal) <= _at_stake(agreed):
            return


def _at_stake(removal: Removal) -> int:
    return removal.only_copies + removal.uncollected


def _warning(removal: Removal) -> str:
    jobs = output.count(removal.ended, "ended job")
    lines = [f"This forgets {jobs}. A rerun may then buy the same pictures again. Delivered files stay."]
    if removal.only_copies:
        lines.append(
            f"It deletes the only copy of {output.count(removal.only_copies, 'paid picture')}: never delivered, "
            "or since moved, changed or deleted. `paintonce show JOB` says where a picture is."
        )
    if removal.uncollected:
        requests = output.count(removal.uncollected, "request")
        lines.append(f"It stops looking for the pictures of {requests}, paid or perhaps paid for.")
    return "\n".join(lines)

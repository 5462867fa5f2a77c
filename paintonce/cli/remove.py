"""`rm`."""

from typing import Any

import click

from paintonce.cli import options, output, selection


@click.command()
@options.selection_options
@options.yes_option
def rm(yes: bool, **selected: Any) -> None:
    """Forget ended jobs and their stored images. Delivered files and the record of spending stay.

    \b
    Examples:
      paintonce rm 3f9a
      paintonce rm products --yes
    """
    client = options.connect()
    ids, filters = selection.resolve(client, **selected)
    if not (ids or yes) and any(filters.values()):
        ended = sum(job.finished for job in client.jobs(limit=None, **filters))
        output.note(
            f"This forgets {output.count(ended, 'ended job')}, which a rerun would buy again. Delivered files stay."
        )
        options.confirm("Remove them?", "Nothing was removed.")
    affected = client.remove(ids, **filters)
    output.note_problems(affected.skipped)
    output.result(affected, f"Removed {output.count(affected.count, 'job')}.")
    click.get_current_context().exit(int(bool(affected.skipped)))

"""Waiting while the daemon plans and admits a batch, which for a large one takes a while."""

import shlex
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

import click

from paintonce import Client, PaintonceError, Plan
from paintonce.cli import output
from paintonce.ipc.arguments import new_key
from paintonce.ipc.batches import BATCH_PROGRESS, Ticket

_QUIET_SECONDS = 0.7
_FRAME_SECONDS = 0.2


def run_batch(client: Client, run: Callable[..., Plan]) -> Plan:
    """Shows progress on a terminal. Ctrl-C stops the call, and says truly what that left."""
    ticket, done = new_key(), threading.Event()
    watcher = threading.Thread(target=_show_progress, args=(client, ticket, done), daemon=True)
    try:
        if sys.stderr.isatty():
            watcher.start()
        try:
            return run(ticket=ticket)
        finally:
            done.set()
            if watcher.is_alive():
                watcher.join(1)
    except KeyboardInterrupt:
        outcome = client.call(BATCH_PROGRESS, Ticket(ticket=ticket, abandon=True))
        if outcome.admitted:
            name = shlex.quote(outcome.batch)
            output.note(f"\nThe batch had just started, and goes on. To stop it: `paintonce cancel {name}`.")
        else:
            output.note("\nStopped before the batch started. This run buys nothing.")
        click.get_current_context().exit(130)


def _show_progress(client: Client, ticket: str, done: threading.Event) -> None:
    if done.wait(_QUIET_SECONDS):
        return
    from paintonce.cli.progress_bar import progress_bar

    # The main thread meets any error too, and reports it.
    with progress_bar() as draw, suppress(PaintonceError):
        while not done.is_set():
            now = client.call(BATCH_PROGRESS, Ticket(ticket=ticket))
            share = f" {now.done / now.total:.0%}" if now.total else ""
            draw(f"{now.step or 'sending rows'}{share}", 0, None)
            done.wait(_FRAME_SECONDS)

"""The `batch.run` calls under way, so that they can be followed and stopped before their jobs exist."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from paintonce.ipc.batches import Admission, Batch
from paintonce.plugins import BadInput, Caller, Host, Transaction
from paintonce.plugins.painting.sql import column, update


class Ticket:
    def __init__(self, host: Host, name: str, request: Batch, caller: Caller) -> None:
        self.name, self.id, self.dry_run, self.caller = name, request.ticket, request.dry_run, caller
        self.source = request.source
        self._progress = "waiting for another batch", 0, 0
        # Running a batch again is the user's word that it should go on, but not against a later pause.
        self.earlier_pauses = [pause for pause in host.jobs.pauses if pause.batch == name]
        self.abandoned = self.begun = self.released = False
        self.ended = asyncio.Event()

    @property
    def is_stopped(self) -> bool:
        return self.abandoned or self.caller.has_left()

    @property
    def progress(self) -> Admission:
        return Admission(self.name, *self._progress)

    def report(self, step: str, done: int = 0, total: int = 0) -> None:
        """Until the first commit, this is also where a call that was stopped ends."""
        self._progress = step, done, total
        if self.is_stopped and not self.begun:
            raise self.stopped()

    def abandon(self, tx: Transaction) -> None:
        """On disk too, as a restart would otherwise finish the admission and release the batch."""
        if not self.released:
            self.abandoned = True
            if self.begun:
                update(tx, "batch", {"name": self.name}, abandoned=True)
            elif self.id and not self.dry_run:
                tx.execute("INSERT OR IGNORE INTO stopped_ticket VALUES (?)", (self.id,))

    def stopped(self) -> BadInput:
        said = f"The batch {self.name} was stopped before it started, and this run has bought nothing."
        return BadInput(said, "Run it again if you want it.", code="BATCH_STOPPED")


class Tickets:
    def __init__(self, host: Host) -> None:
        self._host = host
        self.open: list[Ticket] = []
        # Held by `redo` and `resubmit`. They are brief, so a cancel waits for their jobs and needs no ticket.
        self.adding = asyncio.Lock()

    @contextmanager
    def issue(self, name: str, request: Batch, caller: Caller) -> Iterator[Ticket]:
        self.open.append(ticket := Ticket(self._host, name, request, caller))
        try:
            yield ticket
        finally:
            self.open.remove(ticket)
            ticket.ended.set()

    def admitting(self) -> list[Ticket]:
        return [ticket for ticket in self.open if not ticket.dry_run]

    def batch_names(self) -> list[str]:
        stored = column(self._host.db, "SELECT name FROM batch ORDER BY rowid")
        return list(dict.fromkeys(stored + [ticket.name for ticket in self.admitting()]))

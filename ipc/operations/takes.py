"""Operations for judging and redoing pictures."""

import os
import re
from collections.abc import Iterable

from paintonce.ipc import takes
from paintonce.ipc.arguments import AnyPath, absolute
from paintonce.ipc.batches import BATCH_NAMES
from paintonce.ipc.jobs import Affected, Job
from paintonce.ipc.operations import Operation
from paintonce.ipc.operations.jobs import JobOperations
from paintonce.ipc.session import Steps, ask
from paintonce.ipc.takes import Judge, Redo
from paintonce.ipc.wire import Nothing

Pictures = AnyPath | Iterable[AnyPath]  # files or job ids


class TakeOperations:
    @Operation
    def keep(
        self, pictures: Pictures, *, take: int | None = None, batch: str | None = None
    ) -> Steps[list[Job]]:
        """Mark pictures as kept, and choose that take. It returns once their files are in place. Free."""
        kept = yield from ask(takes.KEEP, Judge(pictures=_named(pictures), take=take, batch=batch))
        return (yield from JobOperations.wait_many(self, kept.ids))

    @Operation
    def reject(self, pictures: Pictures, *, take: int | None = None) -> Steps[Affected]:
        """Mark pictures for `redo`. Nothing is deleted."""
        return ask(takes.REJECT, Judge(pictures=_named(pictures), take=take))

    @Operation
    def unmark(self, pictures: Pictures, *, take: int | None = None) -> Steps[Affected]:
        return ask(takes.UNMARK, Judge(pictures=_named(pictures), take=take))

    @Operation
    def quote_redo(
        self, pictures: Pictures = (), *, batch: str | None = None, add: str = "", economy: bool | None = None
    ) -> Steps[Redo]:
        """What a new take of these pictures would cost or, given a batch, of its rejected ones."""
        if isinstance(pictures, str) and pictures in (yield from ask(BATCH_NAMES, Nothing())):
            batch, pictures = pictures, ()
        return (
            yield from ask(
                takes.QUOTE_REDO,
                takes.QuoteRedo(batch=batch, pictures=_named(pictures), add=add, economy=economy),
            )
        )

    @Operation
    def redo(
        self,
        pictures: Redo | Pictures = (),
        *,
        batch: str | None = None,
        add: str = "",
        economy: bool | None = None,
    ) -> Steps[Affected]:
        """Buy the new takes of a quote, or without asking those that `quote_redo` would quote."""
        if not isinstance(pictures, Redo):
            pictures = yield from TakeOperations.quote_redo(
                self, pictures, batch=batch, add=add, economy=economy
            )
        return (yield from ask(takes.REDO, pictures))


def _named(pictures: Pictures) -> list[str]:
    names = [
        os.fspath(each) for each in ([pictures] if isinstance(pictures, str | os.PathLike) else pictures)
    ]
    return [
        name if re.fullmatch("[0-9a-fA-F]+", name) else os.path.normpath(absolute(name)) for name in names
    ]

"""Operations on the daemon itself."""

from paintonce.ipc import upkeep
from paintonce.ipc.arguments import AnyPath, absolute
from paintonce.ipc.operations import Operation
from paintonce.ipc.session import Steps, ask
from paintonce.ipc.wire import Nothing


class DaemonOperations:
    @Operation
    def status(self) -> Steps[upkeep.Status]:
        return ask(upkeep.STATUS, Nothing())

    @Operation
    def plugins(self) -> Steps[list[upkeep.Plugin]]:
        return ask(upkeep.PLUGINS, Nothing())

    @Operation
    def doctor(self) -> Steps[list[upkeep.Check]]:
        return ask(upkeep.DOCTOR, Nothing())

    @Operation
    def gc(self, *, dry_run: bool = False, now: bool = False) -> Steps[upkeep.Swept]:
        return ask(upkeep.SWEEP, upkeep.Sweep(dry_run=dry_run, now=now))

    @Operation
    def backup(self, folder: AnyPath) -> Steps[upkeep.BackedUp]:
        return ask(upkeep.BACKUP, upkeep.Backup(absolute(folder)))

"""Operations on the daemon itself."""

from paintonce.ipc import upkeep
from paintonce.ipc.arguments import AnyPath, absolute
from paintonce.ipc.session import Steps, ask
from paintonce.ipc.wire import Nothing


def status() -> Steps[upkeep.Status]:
    return ask(upkeep.STATUS, Nothing())


def plugins() -> Steps[list[upkeep.Plugin]]:
    return ask(upkeep.PLUGINS, Nothing())


def doctor() -> Steps[list[upkeep.Check]]:
    return ask(upkeep.DOCTOR, Nothing())


def gc(*, dry_run: bool = False, now: bool = False) -> Steps[upkeep.Swept]:
    return ask(upkeep.SWEEP, upkeep.Sweep(dry_run=dry_run, now=now))


def backup(folder: AnyPath) -> Steps[upkeep.BackedUp]:
    return ask(upkeep.BACKUP, upkeep.Backup(absolute(folder)))

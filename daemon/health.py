"""The calls that report on the daemon: its status, what is uncollected, plugins and doctor."""

import asyncio
import os
import shlex
import time
from dataclasses import dataclass, field

import structlog

from paintonce.daemon.config import Config
from paintonce.daemon.database import Database
from paintonce.daemon.files import FileStore
from paintonce.daemon.jobs import queries
from paintonce.daemon.jobs.reader import JobReader
from paintonce.daemon.registry import Registry
from paintonce.daemon.schema import damaged
from paintonce.daemon.write_errors import HOW_TO_FREE
from paintonce.ipc.paths import Paths
from paintonce.ipc.upkeep import Plugin, Status, Uncollected
from paintonce.ipc.wire import Nothing
from paintonce.plugins import VERSION, Caller, Check, Extension, Problem, Selection, State, StorageError

log = structlog.get_logger()


@dataclass
class Health:
    paths: Paths
    config: Config
    db: Database
    files: FileStore
    jobs: JobReader
    registry: Registry
    extensions: list[Extension]
    stopping: asyncio.Event
    started_at: float = field(default_factory=time.time)

    async def status(self, params: Nothing, caller: Caller) -> Status:
        problems = [error.problem for error in (self.config.problem, self.db.refusal) if error]
        problems += self._storage_problems()
        problems += [
            Problem(
                "PLUGIN_BROKEN", f"The plugin {plugin.name} is broken: {plugin.problem}.", "Its jobs wait."
            )
            for plugin in self.registry.plugins
            if plugin.problem
        ]
        return Status(
            VERSION,
            os.getpid(),
            self.started_at,
            str(self.paths.data),
            self.stopping.is_set(),
            queries.counts(self.db),
            list(self.jobs.pauses),
            problems + self._delays(),
        )

    async def uncollected(self) -> list[Uncollected]:
        return await self.db.scan(
            lambda db: [each for one in self.extensions for each in one.uncollected(db)]
        )

    async def plugins(self, params: Nothing, caller: Caller) -> list[Plugin]:
        return self.registry.load_all()

    async def doctor(self, params: Nothing, caller: Caller) -> list[Check]:
        paths = self.paths
        if not self.db.refusal:
            await self.files.try_writing()
        private = (
            paths.socket.exists() and not (paths.socket.stat().st_mode | paths.data.stat().st_mode) & 0o077
        )
        exposed = "" if private else " is missing or open to others. Run `paintonce daemon stop`."
        config = (
            self.config.problem
            or f"{paths.config}{'' if paths.config.exists() else ' (none; using defaults)'}"
        )
        try:
            (verdict,) = await self.db.scan(lambda db: next(db.execute("PRAGMA quick_check(1)")))
            damage = None if verdict == "ok" else damaged(paths.database, verdict)
        except StorageError as error:
            damage = error
        storage = [
            Check("disk", False, str(p)) for p in self._storage_problems() if p.code != "DATABASE_DAMAGED"
        ]
        return [
            Check("config", not self.config.problem, str(config)),
            Check("socket", private, f"{paths.socket}{exposed}"),
            Check("database", not damage, str(damage or paths.database)),
            *(storage or [Check("disk", True, f"{_size(self.files.free)} free in {paths.data}")]),
            *([] if damage else await self._store_checks()),
            *(
                Check(f"plugin {p.name}", not p.problem, p.problem or p.package)
                for p in self.registry.load_all()
            ),
            *(Check("jobs", False, str(delay)) for delay in self._delays()),
            *(check for extension in self.extensions for check in _checks(extension, caller)),
        ]

    def _storage_problems(self) -> list[Problem]:
        files = self.files
        problems = [error.problem for error in (self.db.trouble, files.trouble) if error]
        if files.waiting_for_room and files.trouble:
            cause = problems.pop()
            said = f"{cause.message} Results that are only in memory meanwhile: {files.waiting_for_room:,}."
            problems.append(Problem(cause.code, said, f"Do not stop the daemon. {cause.next_step}"))
        if files.free < files.reserve and not any(problem.code == "DISK_FULL" for problem in problems):
            said = (
                f"The disk of {files.folder} has less free than `files.keep_free_mb`, so nothing is bought."
            )
            problems.append(Problem("DISK_FULL", said, f"Free some disk space. {HOW_TO_FREE}"))
        return problems

    async def _store_checks(self) -> list[Check]:
        folder = self.files.folder
        try:
            found, database = await self.files.inventory(), self.db.path.stat().st_size
        except OSError as error:
            return [Check("store", False, f"{folder} cannot be read: {error.strerror}.")]
        said = f"{_size(found.size)} in {folder} (files: {found.files:,}), and {_size(database)} of database."
        if found.loose_size:
            said += f" `paintonce gc --now` frees {_size(found.loose_size)} that nothing uses."
        if found.size > found.loose_size:
            said += f" {HOW_TO_FREE} Delivered files stay."
        checks = [Check("store", True, said)]
        if found.missing:
            sources = ", ".join(" ".join(source) for source in found.missed_by)
            said = (
                f"Stored files that are missing or cut short: {found.missing:,}, such as those of {sources}. "
                f"Copy them to {folder} from a backup. For a painting, `paintonce recover JOB` gets them from a "
                "delivered copy or the vendor, and `paintonce rm JOB` forgets it."
            )
            checks.append(Check("store", False, said))
        return checks

    def _delays(self) -> list[Problem]:
        """Jobs that are being kept waiting, as in a vendor's outage, by queue."""
        jobs, delayed = self.jobs, {}
        for run in jobs.runs.values():
            if (progress := run.context.progress) and progress.trouble:
                delayed[run.lane.queue] = f"job {run.context.id}: {progress.detail}"
        condition, values = jobs.where(Selection(states=[State.DELAYED]))
        snoozing = (
            f"SELECT queue, error ->> 'message' FROM job WHERE {condition} AND underway AND error NOT NULL"
        )
        delayed.update(self.db.execute(snoozing, values))
        delayed.update(jobs.trouble)
        return [
            Problem(
                "JOBS_DELAYED",
                f"Delayed on {queue}: {reason.rstrip('.')}.",
                f"They keep trying. `paintonce ls --provider {shlex.quote(queue)}` lists them.",
            )
            for queue, reason in sorted(delayed.items())
        ]


def _size(size: int) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"


def _checks(extension: Extension, caller: Caller) -> list[Check]:
    try:
        return extension.checks(caller)
    except Exception as error:
        log.exception("checks_threw", plugin=extension.name)
        return [Check(extension.name, False, f"Its checks failed with {type(error).__name__}; see the log.")]

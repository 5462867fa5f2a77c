"""The calls that report on the daemon: its status, what is uncollected, plugins and doctor."""

import asyncio
import os
import shlex
import shutil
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
        problems = [
            error.problem for error in (self.config.problem, self.db.refusal, self.db.trouble) if error
        ]
        if shortage := self._shortage():
            problems.append(shortage)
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
        free = shutil.disk_usage(paths.data).free
        full = self._shortage() or self.db.trouble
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
        return [
            Check("config", not self.config.problem, str(config)),
            Check("socket", private, f"{paths.socket}{exposed}"),
            Check("database", not damage, str(damage or paths.database)),
            Check("disk", not full, str(full or f"{free / 1e9:.1f} GB free in {paths.data}")),
            *(
                Check(f"plugin {p.name}", not p.problem, p.problem or p.package)
                for p in self.registry.load_all()
            ),
            *(Check("jobs", False, str(delay)) for delay in self._delays()),
            *(check for extension in self.extensions for check in _checks(extension, caller)),
        ]

    def _shortage(self) -> Problem | None:
        files = self.files
        if files.has_room:
            return None
        step = "Free some disk space. `paintonce rm`, then `paintonce gc --now`, removes stored images."
        if files.waiting_for_room:
            said = f"Results that are only in memory, waiting for room in {files.folder}: {files.waiting_for_room:,}."
            return Problem("DISK_FULL", said, f"Do not stop the daemon. {step}")
        said = f"The disk of {files.folder} has less free than `files.keep_free_mb`, so nothing is bought."
        return Problem("DISK_FULL", said, step)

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


def _checks(extension: Extension, caller: Caller) -> list[Check]:
    try:
        return extension.checks(caller)
    except Exception as error:
        log.exception("checks_threw", plugin=extension.name)
        return [Check(extension.name, False, f"Its checks failed with {type(error).__name__}; see the log.")]

"""The calls that look after the daemon: status, doctor, gc and backup."""

import asyncio
import os
import shlex
import shutil
import time
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import structlog

from paintonce.daemon.backup import back_up
from paintonce.daemon.config import DaemonSettings
from paintonce.daemon.jobs import queries
from paintonce.daemon.schema import damaged
from paintonce.ipc import upkeep as calls
from paintonce.ipc.upkeep import BackedUp, Backup, Plugin, Status, Stop, Stopping, Sweep, Swept
from paintonce.ipc.wire import Nothing
from paintonce.plugins import (
    VERSION,
    Caller,
    Check,
    Extension,
    Methods,
    Problem,
    Reader,
    Selection,
    State,
    StorageError,
    as_json,
    steps,
)

if TYPE_CHECKING:
    from paintonce.daemon.host import Daemon

SWEEP_SECONDS = 3600

log = structlog.get_logger()


class Upkeep:
    def __init__(self, daemon: "Daemon") -> None:
        self._daemon = daemon
        self._started_at = time.time()

    def methods(self) -> Methods:
        return {
            calls.STATUS: self.status,
            calls.STOP: self.stop,
            calls.PLUGINS: self.plugins,
            calls.DOCTOR: self.doctor,
            calls.SWEEP: self.sweep,
            calls.BACKUP: self.backup,
        }

    async def status(self, params: Nothing, caller: Caller) -> Status:
        daemon = self._daemon
        problems = [error.problem for error in (daemon.config.problem, daemon.db.trouble) if error]
        if shortage := self._shortage():
            problems.append(shortage)
        problems += [
            Problem(
                "PLUGIN_BROKEN", f"The plugin {plugin.name} is broken: {plugin.problem}.", "Its jobs wait."
            )
            for plugin in daemon.registry.plugins
            if plugin.problem
        ]
        return Status(
            VERSION,
            os.getpid(),
            self._started_at,
            str(daemon.paths.data),
            daemon.stopping.is_set(),
            queries.counts(daemon.db),
            list(daemon.jobs.pauses),
            problems + self._delays(),
        )

    async def stop(self, params: Stop, caller: Caller) -> Stopping:
        daemon = self._daemon
        daemon.stopping.set()
        # By then, only the jobs that shield a step are left.
        await asyncio.sleep(0.1)
        contexts = [run.context for run in daemon.jobs.runs.values() if not run.task.done()]
        if params.now:
            asyncio.get_running_loop().call_later(0.05, daemon.forced.set)
        return Stopping(
            os.getpid(), [f"{c.id}: {c.progress.detail if c.progress else c.handler.name}" for c in contexts]
        )

    async def plugins(self, params: Nothing, caller: Caller) -> list[Plugin]:
        return self._daemon.registry.load_all()

    async def doctor(self, params: Nothing, caller: Caller) -> list[Check]:
        daemon, paths = self._daemon, self._daemon.paths
        free = shutil.disk_usage(paths.data).free
        full = self._shortage() or daemon.db.trouble
        private = (
            paths.socket.exists() and not (paths.socket.stat().st_mode | paths.data.stat().st_mode) & 0o077
        )
        broken = daemon.config.problem
        try:
            verdict = await daemon.db.scan(_damage)
            damage = damaged(paths.database, verdict) if verdict else None
        except StorageError as error:
            damage = error
        return [
            Check(
                "config",
                not broken,
                str(broken or f"{paths.config}{'' if paths.config.exists() else ' (none; using defaults)'}"),
            ),
            Check(
                "socket",
                private,
                f"{paths.socket}{'' if private else ' is missing or open to others. Run `paintonce daemon stop`.'}",
            ),
            Check("database", not damage, str(damage or paths.database)),
            Check("disk", not full, str(full or f"{free / 1e9:.1f} GB free in {paths.data}")),
            *(
                Check(f"plugin {p.name}", not p.problem, p.problem or p.package)
                for p in daemon.registry.load_all()
            ),
            *(Check("jobs", False, str(delay)) for delay in self._delays()),
            *(check for extension in daemon.extensions for check in _checks(extension, caller)),
        ]

    async def sweep(self, params: Sweep, caller: Caller | None = None) -> Swept:
        daemon = self._daemon
        settings = daemon.settings(DaemonSettings)
        types = as_json(name for name, handler in daemon.jobs.handlers.items() if not handler.keep)
        old = f"""SELECT number FROM job WHERE finished_at < ? AND NOT hooks_due AND replaced_by IS NULL
            AND type {queries.IN_LIST}"""
        cutoff = time.time() - settings.jobs.keep_days * 86400
        numbers = await daemon.db.scan(lambda db: [number for (number,) in db.execute(old, (cutoff, types))])
        grace = 0 if params.now else settings.files.grace_hours * 3600
        try:
            if not params.dry_run:
                for step in steps(numbers):
                    await daemon.db.write(partial(daemon.calls.delete, numbers=step))
        except StorageError as error:
            if error.code != "DISK_FULL":
                raise
            numbers = []  # they can go once the sweep below has made room
        sizes = await daemon.files.sweep(grace, dry_run=params.dry_run)
        return Swept(len(sizes), sum(sizes), len(numbers))

    async def sweep_forever(self) -> None:
        # The first comes early, as a daemon started on demand may not live for an hour.
        await asyncio.sleep(SWEEP_SECONDS / 12)
        while True:
            try:
                await self.sweep(Sweep())
            except Exception:
                log.exception("sweep_failed")
            await asyncio.sleep(SWEEP_SECONDS)

    async def backup(self, params: Backup, caller: Caller) -> BackedUp:
        async with self._daemon.files.frozen:
            return await asyncio.to_thread(back_up, self._daemon.paths, Path(params.folder))

    def _shortage(self) -> Problem | None:
        files = self._daemon.files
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
        jobs, delayed = self._daemon.jobs, {}
        for run in jobs.runs.values():
            if (progress := run.context.progress) and progress.trouble:
                delayed[run.lane.queue] = f"job {run.context.id}: {progress.detail}"
        condition, values = jobs.where(Selection(states=[State.DELAYED]))
        snoozing = (
            f"SELECT queue, error ->> 'message' FROM job WHERE {condition} AND underway AND error NOT NULL"
        )
        delayed.update(self._daemon.db.execute(snoozing, values))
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


def _damage(db: Reader) -> str | None:
    (verdict,) = next(db.execute("PRAGMA quick_check(1)"))
    return None if verdict == "ok" else str(verdict)

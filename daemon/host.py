"""The daemon's parts, put together. To a plugin this is the `Host`."""

import asyncio
import os
import socket
from collections.abc import Collection, Iterable, Mapping
from functools import partial
from importlib.metadata import EntryPoint
from pathlib import Path
from typing import Any, TypeVar

import structlog
from structlog.typing import FilteringBoundLogger

from paintonce.daemon.backup import back_up, hold_restored
from paintonce.daemon.cleanup import sweep, sweep_forever
from paintonce.daemon.config import Config
from paintonce.daemon.database import Database
from paintonce.daemon.files import FileStore
from paintonce.daemon.health import Health
from paintonce.daemon.job_calls import JobCalls
from paintonce.daemon.jobs.crashes import Crash
from paintonce.daemon.jobs.interruptions import daemon_starts
from paintonce.daemon.jobs.manager import JobManager
from paintonce.daemon.jobs.recovery import recover
from paintonce.daemon.kept_variables import KeptVariables
from paintonce.daemon.machine_watch import MachineWatch
from paintonce.daemon.memory import Memory
from paintonce.daemon.registry import HANDLERS, Registry
from paintonce.daemon.schema import migrate_plugin, open_database
from paintonce.daemon.server import Server
from paintonce.daemon.subscriptions import Subscriptions
from paintonce.daemon.supervisor import Link
from paintonce.ipc import upkeep
from paintonce.ipc.paths import Paths
from paintonce.plugins import Caller, Extension, Handler, Methods, StorageError

T = TypeVar("T")


class Daemon:
    def __init__(
        self,
        paths: Paths,
        entry_points: Iterable[EntryPoint],
        link: Link | None = None,
        kept: KeptVariables | None = None,
    ) -> None:
        self.paths = paths
        self._link = link or Link()
        self._kept = kept or KeptVariables()
        self.log: FilteringBoundLogger = structlog.get_logger()
        self.stopping = asyncio.Event()
        self.forced = asyncio.Event()
        self.registry = Registry(entry_points)
        self._kinds: list[type[Extension]] = [self.load(HANDLERS, name) for name in self.registered(HANDLERS)]
        self.config = Config(
            paths.config,
            [kind.settings for kind in self._kinds if kind.settings],
            lenient=any(plugin.problem for plugin in self.registry.plugins),
        )
        self.reserved_clients: set[str] = set()
        self.extensions: list[Extension] = []
        self._handlers: dict[str, Handler[Any, Any]] = {}
        connection = open_database(paths, {kind.name: kind.migrations for kind in self._kinds})
        for kind in list(self._kinds):
            try:
                migrate_plugin(connection, kind.name, kind.migrations)
            except StorageError:
                raise  # the disk is at fault, not the plugin
            except (Exception, SystemExit) as error:
                self._disable(kind, error)
        self._memory = Memory()
        self.db = Database(connection, on_commit=self._after_commit)
        self.files = FileStore(paths.files, self.db, self.config)
        self.jobs = JobManager(self.db, self.config, self._handlers)
        self._machine = MachineWatch(self.db, self.files, self.jobs)
        self.calls = JobCalls(self.db, self.jobs, self.files)
        self.health = health = Health(
            paths, self.config, self.db, self.files, self.jobs, self.registry, self.extensions, self.stopping
        )
        self._own_methods: Methods = {
            **self.calls.methods(),
            upkeep.STATUS: health.status,
            upkeep.UNCOLLECTED: lambda params, caller: health.uncollected(),
            upkeep.PLUGINS: health.plugins,
            upkeep.DOCTOR: health.doctor,
            upkeep.SWEEP: lambda params, caller: sweep(self, self.jobs, self.files, params),
            upkeep.BACKUP: self._back_up,
            upkeep.STOP: self._stop,
        }

    async def start(self, listener: socket.socket, crash: Crash | None = None) -> None:
        for kind in list(self._kinds):
            try:
                self._add(kind(self))
            except (Exception, SystemExit) as error:
                self._disable(kind, error)
        self.db.write(partial(daemon_starts, self._link.crash, self._link.crashed_at), patient=True)
        await self.db.write(partial(recover, self.jobs, crash))
        for extension in list(self.extensions):
            try:
                await extension.start()
            except (Exception, SystemExit) as error:
                self._disable(type(extension), error)
        await self.db.write(partial(hold_restored, self.jobs))
        self.jobs.start()
        self._server = Server(
            self._methods(),
            Subscriptions(self.db, self.jobs),
            self.files,
            self._refresh,
            self.reserved_clients,
        )
        await self._server.listen(listener)
        self._sweeper = asyncio.create_task(sweep_forever(self, self.jobs, self.files))

    async def close(self) -> None:
        await self.jobs.stop()
        await self._server.close()
        self._sweeper.cancel()
        for extension in self.extensions:
            try:
                await extension.close()
            except Exception:
                self.log.exception("close_threw", plugin=extension.name)
        self.db.close()

    def settings(self, kind: type[T], *, fresh: bool = False) -> T:
        if fresh and self.config.problem:
            raise self.config.problem.with_traceback(None)
        return self.config.get(kind)

    def extension(self, kind: type[T]) -> T:
        for extension in self.extensions:
            if isinstance(extension, kind):
                return extension
        raise LookupError(f"{kind.__name__} is not loaded")

    def registered(self, hook: str) -> Collection[str]:
        return list(self.registry.names(hook))

    def load(self, hook: str, name: str) -> Any:
        return self.registry.load(hook, name)

    @property
    def kept_variables(self) -> Mapping[tuple[str, ...], Mapping[str, str]]:
        return self._kept.by_label

    def keep_variables(self, label: tuple[str, ...], variables: Mapping[str, str]) -> None:
        self._kept.keep(label, variables)

    async def _stop(self, params: upkeep.Stop, caller: Caller) -> upkeep.Stopping:
        self.stopping.set()
        # systemd would pass them on if a waiting client had it start the next daemon at once.
        self._kept.wipe()
        # By then, only the jobs that shield a step are left.
        await asyncio.sleep(0.1)
        contexts = [run.context for run in self.jobs.runs.values() if not run.task.done()]
        if params.now:
            asyncio.get_running_loop().call_later(0.05, self.forced.set)
        busy = [f"{c.id}: {c.progress.detail if c.progress else c.handler.name}" for c in contexts]
        return upkeep.Stopping(os.getpid(), busy, self._link.supervisor_pid)

    async def _back_up(self, params: upkeep.Backup, caller: Caller) -> upkeep.BackedUp:
        async with self.files.frozen:
            return await asyncio.to_thread(back_up, self.paths, Path(params.folder))

    def _after_commit(self) -> None:
        self._memory.collect_if_grown()
        self._machine.after_commit()

    def _methods(self) -> Methods:
        tables = [self._own_methods, *(extension.methods() for extension in self.extensions)]
        return {method: serve for table in tables for method, serve in table.items()}

    def _add(self, extension: Extension) -> None:
        if taken := {method.name for method in extension.methods()} & {
            method.name for method in self._methods()
        }:
            raise ValueError(f"the method {min(taken)} belongs to another plugin")
        self.extensions.append(extension)
        if isinstance(extension, Handler):
            self._handlers[extension.name] = extension

    def _disable(self, kind: type[Extension], error: BaseException) -> None:
        self.registry.report(self.registry.owner(HANDLERS, kind.name), error)
        self._kinds.remove(kind)
        self._handlers.pop(kind.name, None)
        self.extensions[:] = [extension for extension in self.extensions if type(extension) is not kind]

    def _refresh(self, newcomer: Caller | None) -> asyncio.Future[None] | None:
        self._memory.collect_if_grown()
        if reloaded := self.config.reload():
            self.log.info("config_reloaded")
            self.jobs.wake()
        if not (reloaded or newcomer):
            return None
        for extension in self.extensions:
            try:
                extension.refresh(newcomer)
            except Exception:
                self.log.exception("refresh_threw", plugin=extension.name)
        # A newcomer's key may be lifting a pause, which its first call must not still find.
        return self.db.write(lambda tx: None, patient=True) if newcomer and self.jobs.pauses else None

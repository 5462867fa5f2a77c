"""Removing old jobs, and the files that nothing refers to."""

import asyncio
import time
from functools import partial

from paintonce.daemon.config import DaemonSettings
from paintonce.daemon.files import FileStore
from paintonce.daemon.jobs.manager import JobManager
from paintonce.daemon.jobs.queries import IN_LIST
from paintonce.ipc.upkeep import Sweep, Swept
from paintonce.plugins import Host, StorageError, as_json, steps

SWEEP_SECONDS = 3600
_OLD = f"SELECT number FROM job WHERE finished_at < ? AND NOT hooks_due AND replaced_by IS NULL AND type {IN_LIST}"


async def sweep(host: Host, jobs: JobManager, files: FileStore, params: Sweep) -> Swept:
    settings = host.settings(DaemonSettings)
    types = as_json(name for name, handler in jobs.handlers.items() if not handler.keep)
    cutoff = time.time() - settings.jobs.keep_days * 86400
    numbers = await host.db.scan(lambda db: [number for (number,) in db.execute(_OLD, (cutoff, types))])
    try:
        for step in () if params.dry_run else steps(numbers):
            await host.db.write(partial(jobs.delete, files=files, numbers=step), use_spare=True)
    except StorageError as error:
        if error.code != "DISK_FULL":
            raise
        numbers = []  # they can go once the sweep below has made room
    sizes = await files.sweep(0 if params.now else settings.files.grace_hours * 3600, dry_run=params.dry_run)
    return Swept(len(sizes), sum(sizes), len(numbers))


async def sweep_forever(host: Host, jobs: JobManager, files: FileStore) -> None:
    # The first comes early, as a daemon started on demand may not live for an hour.
    await asyncio.sleep(SWEEP_SECONDS / 12)
    while True:
        try:
            await sweep(host, jobs, files, Sweep())
        except Exception:
            host.log.exception("sweep_failed")
        await asyncio.sleep(SWEEP_SECONDS)

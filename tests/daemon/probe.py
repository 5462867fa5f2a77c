"""A plugin whose jobs do as they are told. It talks to a test through files in the data folder."""

import asyncio
import ctypes
import os
import sys
import time

import anyio
from msgspec import Struct

from paintonce.plugins import Fail, Handler, RetryPolicy, Snooze, hookimpl

API_VERSION = 1


class Script(Struct):
    do: str = "nothing"
    name: str = ""  # of the job in the trace, and of its gate
    on_cancel: str = "nothing"
    on_settled: str = "nothing"


class Unprintable(Exception):
    def __str__(self):
        raise ValueError


ERRORS = {
    "ValueError": ValueError("no good \udcff"),
    "SystemExit": SystemExit(3),
    "KeyboardInterrupt": KeyboardInterrupt(),
    "GeneratorExit": GeneratorExit(),
    "CancelledError": asyncio.CancelledError(),
    "BaseException": BaseException(),
    "StopIteration": StopIteration(),
    "Unprintable": Unprintable(),
}


class Acts:
    def __init__(self, context, folder):
        self.context = context
        self.folder = folder

    async def play(self, stage, act):
        with (self.folder / "trace").open("a") as trace:
            trace.write(f"{stage} {self.context.input.name}\n")
        if act in ERRORS:
            raise ERRORS[act]
        return await getattr(self, act)()

    async def nothing(self):
        return "done"

    async def gate(self):
        while not any((self.folder / f"open-{name}").exists() for name in (self.context.input.name, "")):
            await anyio.sleep(0.01)
        return "done"

    async def shielded(self):
        with anyio.CancelScope(shield=True):
            return await self.gate()

    async def deaf(self):
        while True:
            try:
                return await self.gate()
            except asyncio.CancelledError:
                time.sleep(0.001)

    async def progress(self):
        self.context.report_progress(40, "sketching")
        return await self.gate()

    async def struggle(self):
        self.context.report_progress(None, "cannot reach the shop", trouble=True)
        return await self.gate()

    async def fail(self):
        raise Fail("OUT_OF_INK", "No ink.", "Buy ink.")

    async def fail_in_group(self):
        async with anyio.create_task_group() as group:
            group.start_soon(self.fail)

    async def flaky(self):
        await self.context.patch_metadata(tries=self.context.metadata.get("tries", 0) + 1)
        if self.context.attempt < 3:
            raise OSError(f"try {self.context.attempt}")
        return f"{self.context.metadata['tries']} tries"

    async def snooze(self, seconds=0.01):
        if self.context.metadata:
            return "awake"
        await self.context.patch_metadata(snoozed=True)
        raise Snooze(seconds, "napping")

    async def long_snooze(self):
        return await self.snooze(600)

    async def checkpoint(self):
        if self.context.metadata:
            return "resumed"
        await self.context.patch_metadata(begun=True)
        return await self.play("saved", "gate")

    async def store(self):
        file = await self.context.files.put(self.context.input.name.encode(), "txt")
        await self.play("stored", "gate")
        self.context.on_finish(
            lambda tx: self.context.files.refer(tx, file, "job", self.context.id, "result")
        )
        return file.name

    async def wrong_type(self):
        return 7

    async def unencodable(self):
        return object()

    async def huge_output(self):
        return "x" * (2 << 20)

    async def huge_metadata(self):
        await self.context.patch_metadata(notes="x" * (2 << 20))

    async def open_scope(self):
        anyio.CancelScope().__enter__()
        return "done"

    async def bad_snooze(self):
        raise Snooze("soon")

    async def bad_finisher(self):
        self.context.on_finish(lambda tx: next(tx.execute("SELECT 1 WHERE 0")))
        return "done"

    async def exiting_finisher(self):
        self.context.on_finish(lambda tx: sys.exit())
        return "done"

    async def exit_in_task(self):
        await asyncio.create_task(self.play("task", "SystemExit"))

    async def die(self):
        os._exit(9)

    async def die_in_task(self):
        await asyncio.create_task(self._die_later())

    async def die_in_thread(self):
        await asyncio.to_thread(lambda: (time.sleep(0.05), ctypes.string_at(0)))

    async def die_in_foreign_thread(self):
        await anyio.to_thread.run_sync(lambda: (time.sleep(0.05), ctypes.string_at(0)))

    async def in_thread(self):
        await asyncio.to_thread(lambda: asyncio.run(self.play("thread", "gate")))
        return "done"

    async def blocking(self):
        """Holds the loop, so that a kill from outside lands in this job's code."""
        while not (self.folder / "open-").exists():
            time.sleep(0.01)
        return "done"

    async def _die_later(self):
        await anyio.sleep(0.05)
        await self.die()


class Probe(Handler[Script, str]):
    name = "probe"
    input = Script
    output = str
    retry = RetryPolicy(attempts=3, first_delay=0.01)

    async def execute(self, context):
        return await Acts(context, self.host.paths.data).play("run", context.input.do)


class Hooked(Probe):
    name = "probe.hooked"

    async def on_cancel(self, context):
        await Acts(context, self.host.paths.data).play("on_cancel", context.input.on_cancel)

    async def on_settled(self, context, job):
        await Acts(context, self.host.paths.data).play(f"on_{job.state}", context.input.on_settled)


class Abandon(Hooked):
    name = "probe.abandon"
    recovery = "abandon"


class Singleton(Probe):
    name = "probe.singleton"
    recovery = "singleton"


class Impatient(Probe):
    name = "probe.impatient"
    grace = 0.05


class Careless(Probe):
    """Everything but `execute` goes wrong."""

    name = "probe.careless"

    def concurrency(self, queue):
        return None if queue == "unlimited" else 1

    def wants_hooks(self, state, underway, error):
        raise ValueError

    def describe(self, db, jobs):
        raise ValueError

    def refresh(self, newcomer):
        raise ValueError


@hookimpl
def register_handlers(register):
    for handler in (Probe, Hooked, Abandon, Singleton, Impatient, Careless):
        register(handler)

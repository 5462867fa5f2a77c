"""Running `on_cancel` and `on_settled`. They stay due on disk until they have returned."""

import asyncio
from collections.abc import Awaitable

from paintonce.daemon.jobs.context import Context
from paintonce.plugins import Handler, Job, State


class Settling:
    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[None]] = set()
        self.cancel_hooks: dict[int, asyncio.Future[None]] = {}

    def start(self, context: Context, job: Job) -> None:
        loop = asyncio.get_running_loop()
        if job.state is State.CANCELLED:
            self.cancel_hooks[context.number] = loop.create_future()
        self._tasks.add(task := loop.create_task(self._settle(context.handler, context, job)))
        task.add_done_callback(self._tasks.discard)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=1)

    async def _settle(self, handler: Handler[object, object], context: Context, job: Job) -> None:
        if job.state is State.CANCELLED:
            await _guarded(context, handler.on_cancel(context))
            self.cancel_hooks.pop(context.number).set_result(None)
        await _guarded(context, handler.on_settled(context, job))
        done = "UPDATE job SET hooks_due = 0 WHERE number = ?"
        await handler.host.db.write(lambda tx: tx.execute(done, (context.number,)), patient=True)


async def _guarded(context: Context, hook: Awaitable[None]) -> None:
    try:
        await hook
    except (Exception, SystemExit, KeyboardInterrupt):
        context.log.exception("hook_threw")

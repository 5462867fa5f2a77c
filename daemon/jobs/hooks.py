"""Running `on_cancel` and `on_settled`. They stay due on disk until they have returned."""

import asyncio
from collections.abc import Awaitable, Callable

from paintonce.daemon.jobs.context import Context
from paintonce.daemon.jobs.crashes import job_task
from paintonce.plugins import Job, State


class HookRunner:
    def __init__(self) -> None:
        self.cancel_hooks: dict[int, asyncio.Future[None]] = {}
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._closing = False

    def start(self, context: Context, job: Job) -> None:
        if context.number in self._tasks:
            return
        if job.state is State.CANCELLED and job.cancel_requested:
            self.cancel_hooks[context.number] = asyncio.Future()
        self._tasks[context.number] = task = job_task(context.number, self._run_hooks(context, job))
        task.add_done_callback(lambda _: self._tasks.pop(context.number))

    async def close(self) -> None:
        self._closing = True
        for task in self._tasks.values():
            task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks.values(), timeout=1)

    async def _run_hooks(self, context: Context, job: Job) -> None:
        handler = context.handler
        if context.number in self.cancel_hooks:
            await self._guarded(context, lambda: handler.on_cancel(context))
            self.cancel_hooks.pop(context.number).set_result(None)
        await self._guarded(context, lambda: handler.on_settled(context, job))
        done = "UPDATE job SET hooks_due = 0 WHERE number = ?"
        await handler.host.db.write(lambda tx: tx.execute(done, (context.number,)), patient=True)

    async def _guarded(self, context: Context, hook: Callable[[], Awaitable[None]]) -> None:
        try:
            await hook()
        except BaseException as error:
            # Cut short by a stop, a hook stays due, whatever it turned the cancellation into.
            if self._closing:
                raise asyncio.CancelledError from error
            context.log.exception("hook_threw")

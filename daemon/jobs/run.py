"""An attempt in progress, and how it is stopped."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

import anyio

from paintonce.daemon.jobs.attempt import Failed, Outcome, Policy, Postponed, run_attempt, threw, timed_out
from paintonce.daemon.jobs.context import Context
from paintonce.daemon.jobs.crashes import job_task
from paintonce.daemon.jobs.dispatch import Lane

_STOPPED = Postponed(0, interrupted=True)


class Run:
    _timer: asyncio.TimerHandle | None = None
    _stopped = False
    _reported = False

    def __init__(
        self, context: Context, lane: Lane, policy: Policy, report: Callable[["Run", Outcome], None]
    ) -> None:
        self.context = context
        self.lane = lane
        self._scope: anyio.CancelScope | None = None
        self._report = report
        self.task = job_task(context.number, self._run(policy))
        if policy.timeout is not None:
            self._abandon_after(policy.timeout, timed_out(context.attempt, policy))

    def stop(self) -> None:
        """Interrupt the attempt. The job's row says whether a user's cancel is the reason."""
        if not self._stopped and not self._reported:
            self._stopped = True
            if self._scope:
                self._scope.cancel()
            self._abandon_after(0, _STOPPED)

    async def _run(self, policy: Policy) -> None:
        outcome, context = None, self.context
        try:
            if not self._stopped:
                with anyio.CancelScope() as self._scope:
                    self._attempt = run_attempt(context.handler, context, policy)
                    outcome = await self._attempt
        except (Exception, asyncio.CancelledError) as error:
            # Such as a cancel scope that the handler left open. The job must not stay running for ever.
            context.log.warning("handler_threw", exc_info=error)
            outcome = None if self._stopped else Failed(threw(error))
        self._finish(outcome or _STOPPED)

    def _abandon_after(self, seconds: float, outcome: Outcome) -> None:
        if (grace := self.context.handler.grace) is not None:
            if self._timer:
                self._timer.cancel()
            self._timer = asyncio.get_running_loop().call_later(seconds + grace, self._abandon, outcome)

    def _abandon(self, outcome: Outcome) -> None:
        self.context.log.warning("handler_ignored_stop")
        self.context.closed = True
        self.task.cancel()
        self._finish(outcome)
        # A handler that swallows every cancellation would spin for ever. Closing it may make it raise anything.
        with suppress(BaseException):
            self._attempt.close()

    def _finish(self, outcome: Outcome) -> None:
        if not self._reported:
            self._reported = True
            if self._timer:
                self._timer.cancel()
            self._report(self, outcome)

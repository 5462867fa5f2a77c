"""One attempt at one job, as a plain value. There is no SQL here, so another engine can host the same handlers."""

import traceback
from typing import Any

import anyio
import msgspec
from msgspec import Struct

from paintonce.ipc.errors import Problem
from paintonce.plugins import Fail, Handler, JobContext, RetryPolicy, Snooze

MAX_PAYLOAD_BYTES = 1 << 20


class Policy(Struct, frozen=True, gc=False):
    retry: RetryPolicy
    attempts: int
    timeout: float | None


class Completed(Struct, frozen=True, gc=False):
    output: bytes


class Failed(Struct, frozen=True):
    problem: Problem


class Retry(Struct, frozen=True):
    problem: Problem
    delay: float


class Postponed(Struct, frozen=True):
    """Spends no attempt."""

    delay: float
    reason: str = ""
    interrupted: bool = False


Outcome = Completed | Failed | Retry | Postponed


async def run_attempt(handler: Handler[Any, Any], context: JobContext[Any], policy: Policy) -> Outcome:
    """Only a cancellation from outside leaves this function as an exception."""
    try:
        if policy.timeout is None:
            return _completed(handler, await handler.execute(context))
        with anyio.move_on_after(policy.timeout):
            return _completed(handler, await handler.execute(context))
        return timed_out(context.attempt, policy)
    except BaseException as error:
        if isinstance(error, anyio.get_cancelled_exc_class()) and anyio.current_effective_deadline() < 0:
            raise
        return _raised(error, context, policy)


def _raised(error: BaseException, context: JobContext[Any], policy: Policy) -> Outcome:
    # A task group wraps even a lone exception.
    while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]
    if isinstance(error, Fail):
        return Failed(Problem(*map(_text, msgspec.structs.astuple(error.problem))))
    if isinstance(error, Snooze):
        return Postponed(error.seconds, _text(error))
    context.log.warning("handler_threw", exc_info=error)
    return after_error(threw(error), context.attempt, policy)


def threw(error: BaseException) -> Problem:
    said = "".join(traceback.format_exception_only(error)).strip()
    return Problem("JOB_HANDLER_THREW", _text(said), "The daemon's log has the traceback.")


def after_error(problem: Problem, attempt: int, policy: Policy) -> Retry | Failed:
    return Failed(problem) if attempt >= policy.attempts else Retry(problem, policy.retry.delay(attempt))


def timed_out(attempt: int, policy: Policy) -> Retry | Failed:
    problem = Problem(
        "JOB_HANDLER_TIMEOUT", f"The attempt took over {policy.timeout:g} s.", "Give it a longer timeout."
    )
    return after_error(problem, attempt, policy)


def _completed(handler: Handler[Any, Any], result: object) -> Completed | Failed:
    try:
        output = msgspec.msgpack.encode(result)
        msgspec.msgpack.decode(output, type=handler.output)
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        # Not retried: the work was done, and doing it again would give the same kind of value.
        return Failed(Problem("JOB_HANDLER_THREW", _text(f"The handler returned the wrong type: {error}.")))
    if len(output) > MAX_PAYLOAD_BYTES:
        return Failed(
            Problem("JOB_PAYLOAD_TOO_LARGE", "The output is over 1 MiB.", "Put it in the file store.")
        )
    return Completed(output)


def _text(value: object) -> str:
    return str(value)[:4000].encode(errors="replace").decode()

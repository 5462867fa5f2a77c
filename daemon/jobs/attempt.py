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
    except Fail as failure:
        return Failed(Problem(*map(_text, msgspec.structs.astuple(failure.problem))))
    except Snooze as snooze:
        return Postponed(snooze.seconds, _text(snooze))
    except GeneratorExit:
        raise
    except BaseException as error:
        if isinstance(error, anyio.get_cancelled_exc_class()) and anyio.current_effective_deadline() < 0:
            raise
        context.log.warning("handler_threw", exc_info=error)
        said = _text(traceback.format_exception_only(error)[-1].strip())
        return after_error(
            Problem("JOB_HANDLER_THREW", said, "The daemon's log has the traceback."), context.attempt, policy
        )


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
    except (TypeError, ValueError) as error:
        # Not retried: the work was done, and doing it again would give the same kind of value.
        return Failed(Problem("JOB_HANDLER_THREW", _text(f"The handler returned the wrong type: {error}.")))
    if len(output) > MAX_PAYLOAD_BYTES:
        return Failed(
            Problem("JOB_PAYLOAD_TOO_LARGE", "The output is over 1 MiB.", "Put it in the file store.")
        )
    return Completed(output)


def _text(value: object) -> str:
    return str(value)[:4000].encode(errors="replace").decode()

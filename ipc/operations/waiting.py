"""Calls that wait in the daemon, and outlive its restart."""

import math
import time
from typing import Any, TypeVar

from paintonce.ipc import batches, jobs
from paintonce.ipc.errors import WaitTimeout
from paintonce.ipc.session import Steps, ask
from paintonce.ipc.wire import Method

R = TypeVar("R")


def long_call(method: Method[Any, R], params: jobs.Wait | batches.Watch, deadline: float) -> Steps[R]:
    while True:
        left = max(deadline - time.monotonic(), 0)
        params.timeout = None if left > 1e9 else left
        try:
            return (yield from ask(method, params, left))
        except ConnectionError:
            if time.monotonic() > deadline + 5:
                raise WaitTimeout("The daemon did not answer in time.", "Run `paintonce doctor`.") from None


def deadline_after(timeout: float | None) -> float:
    return math.inf if timeout is None else time.monotonic() + timeout

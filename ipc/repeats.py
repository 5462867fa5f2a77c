"""What a repeated request may do about the job that it finds. Agents and apps are held to the same."""

import os
from typing import Any

from msgspec import Struct

from paintonce.ipc.jobs import Job, State
from paintonce.ipc.wire import Method, Params


class Rejoin(Params, kw_only=True):
    labels: list[dict[str, Any]]  # the metadata that an earlier try may have, the likeliest first
    model: str | None = None  # only tries at this one


class Rejoined(Struct):
    job: Job | None  # None: a new job would be the first purchase
    last_try: str | None = None  # then, the newest job that came to nothing


def came_to_nothing(job: Job) -> bool:
    """Trying again would be the first purchase, not a second."""
    return job.state in (State.FAILED, State.CANCELLED) and job.billed == "no"


def is_fetchable(job: Job, *, delivered: bool = True) -> bool:
    """Whether a free `recover` could put a missing picture in its place, which unless `delivered` is the store."""
    if job.state is State.COMPLETED:
        return not all((file.delivered or not delivered) and os.path.lexists(file.path) for file in job.files)
    return job.billed == "yes" and any(step.verb == "recover" for step in job.next_steps)


REJOIN = Method("painting.rejoin", Rejoin, Rejoined)

"""What makes two calls the same, and what a repeat may do about the job that it finds."""

import hashlib
import os
import re

import msgspec

from paintonce import BadInput, Job, State
from paintonce.ipc.arguments import PictureOptions
from paintonce.mcp.arguments import Paint
from paintonce.mcp.folder import content_digest


def identity(name: str, root: str, call: Paint, look: PictureOptions, out: str) -> str:
    """Input images count by their content. How long the agent waits does not count."""
    images = [str(path) for path in look["images"]]
    mask = str(look["mask"]) if look["mask"] else None
    inputs = [*images, mask] if mask else images
    stem, ending = map(re.escape, os.path.splitext(out))
    results = rf"{stem}(-\d+)?{ending}" if call.n > 1 else stem + ending
    if any(re.fullmatch(results, path) for path in inputs):
        raise BadInput(
            "The result would replace its own input, and a repeat would then buy another edit.",
            "Give another out.",
        )
    contents = {"images": [*map(content_digest, images)], "mask": content_digest(mask) if mask else None}
    facts = [name, root, call.prompt, {**look, **contents}, out.rstrip("/"), call.variation]
    return hashlib.sha256(msgspec.json.encode(facts, order="sorted")).hexdigest()


def came_to_nothing(job: Job) -> bool:
    """Trying again would be the first purchase, not a second."""
    return job.state in (State.FAILED, State.CANCELLED) and job.billed == "no"


def is_fetchable(job: Job) -> bool:
    """Whether a free `recover` could put a missing picture in its place."""
    if job.state is State.COMPLETED:
        return not all(file.delivered and os.path.lexists(file.path) for file in job.files)
    return job.billed == "yes" and any(step.verb == "recover" for step in job.next_steps)

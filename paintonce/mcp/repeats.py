"""What makes two calls the same. What a repeat may do about the job that it finds is the daemon's rule."""

import asyncio
import hashlib
import os
import re
from typing import Any, NamedTuple

import msgspec

from paintonce import AsyncClient, BadInput, Job
from paintonce.ipc.arguments import PictureOptions, with_absolute_paths
from paintonce.ipc.paintings import IDENTIFY, Identity, Painting
from paintonce.ipc.repeats import REJOIN, Rejoin
from paintonce.mcp.arguments import Paint
from paintonce.mcp.folder import Folder, content_digest


class NewCall(NamedTuple):
    """How to make a call that repeats no earlier one."""

    model: str
    key: str
    metadata: dict[str, Any]


async def look_up(
    client: AsyncClient, folder: Folder, call: Paint, options: PictureOptions, out: str
) -> Job | NewCall:
    """The job that this call repeats, if there is one. How long the agent waits does not count.

    A job has two labels. `request` is the daemon's identity with this server's scope. `call` stands for the
    arguments as they were spelt, and is all that 0.1.0 stored.
    """
    contents = await asyncio.to_thread(_contents, call, options, out)

    def as_spelt(root: str = folder.root, /, **other: str | None) -> str:
        place = out if root == folder.root else os.path.realpath(os.path.join(root, call.out))
        spelt = {**options, **contents, **other}
        return _digest(client.name, root, call.prompt, spelt, place.rstrip("/"), call.variation)

    # The very same call never buys twice, whatever has become of the default model since.
    same = [{"call": as_spelt(root)} for root in dict.fromkeys([folder.root, folder.start])]
    if job := (await client.call(REJOIN, Rejoin(labels=same))).job:
        return job
    identity = await client.call(IDENTIFY, Painting(prompt=call.prompt, **with_absolute_paths(options)))
    request = _digest(client.name, folder.root, identity.digest, out.rstrip("/"), call.variation)
    others = {as_spelt(**spelling) for spelling in _spellings(identity, options)} - {as_spelt()}
    alike = [{"request": request}, *({"call": other} for other in sorted(others))]
    earlier = await client.call(REJOIN, Rejoin(labels=alike, model=identity.model))
    if earlier.job:
        return earlier.job
    # Calls that race see the same last try, so they make the same key and get one job.
    key = f"mcp-{request}-{earlier.last_try or 'first'}"
    return NewCall(identity.model, key, {"call": as_spelt(), "request": request, "variation": call.variation})


def _contents(call: Paint, options: PictureOptions, out: str) -> dict[str, object]:
    """Input images count by their content."""
    images = [str(path) for path in options["images"]]
    mask = str(options["mask"]) if options["mask"] else None
    inputs = [*images, mask] if mask else images
    stem, ending = map(re.escape, os.path.splitext(out))
    results = rf"{stem}(-\d+)?{ending}" if call.n > 1 else stem + ending
    if any(re.fullmatch(results, path) for path in inputs):
        raise BadInput(
            "The result would replace its own input, and a repeat would then buy another edit.",
            "Give another out.",
        )
    return {"images": [*map(content_digest, images)], "mask": content_digest(mask) if mask else None}


def _spellings(identity: Identity, options: PictureOptions) -> list[dict[str, str | None]]:
    """The usual ways in which a call to 0.1.0 may have named this model and shape."""
    models = [None, identity.model.partition("/")[0], identity.model, *identity.aliases]
    shapes = [(options["size"], options["aspect"]), (identity.size, identity.aspect)]
    return [{"model": model, "size": size, "aspect": aspect} for model in models for size, aspect in shapes]


def _digest(*facts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(facts, order="sorted")).hexdigest()

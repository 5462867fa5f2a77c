"""Turns the words and filters of a command into jobs, and tells a typo from an empty result."""

from collections.abc import Sequence
from contextlib import suppress

from paintonce import BadInput, Client, NotFound, State
from paintonce.cli import output
from paintonce.ipc.arguments import Filter
from paintonce.ipc.errors import suggest


def split_targets(client: Client, targets: Sequence[str]) -> tuple[list[str], list[str]]:
    """Job ids, and batch names."""
    names = client.batch_names() if targets else []
    ids = [target for target in targets if target not in names]
    for target in ids:
        if target.lower().strip("0123456789abcdef"):
            if is_provider(client, target):
                raise NotFound(
                    f"{target!r} is a provider, not a job or a batch.",
                    "Where a command takes one, write --provider before it.",
                )
            raise NotFound(
                f"{target!r} was not found: it is no job id and no batch.",
                suggest(target, names, "Batches"),
            )
    return ids, [target for target in targets if target in names]


def resolve(
    connection: Client,
    /,
    targets: Sequence[str],
    batch: str | None,
    provider: str | None,
    client: str | None,
    state: Sequence[str],
    code: str | None,
) -> tuple[list[str] | None, Filter]:
    ids, batches = split_targets(connection, targets)
    if len(batches) + bool(batch) > 1 or (batches and ids):
        raise BadInput("Give either job ids or one batch.", "Run the command once for each.")
    batch = batch or next(iter(batches), None)
    refuse_typos(connection, batch, provider, code)
    return ids or None, Filter(batch=batch, queue=provider, client=client, state=state, code=code)


def is_provider(client: Client, name: str) -> bool:
    # A stop must work while the config is broken.
    with suppress(BadInput):
        return name in client.status().queues or any(info.name == name for info in client.providers())
    return False


def refuse_typos(client: Client, batch: str | None, provider: str | None, code: str | None = None) -> None:
    if batch and batch not in (batches := client.batch_names()):
        raise NotFound.among(batch, batches, "batch")
    if provider and provider not in (queues := client.status().queues):
        known = {info.name for info in client.providers()}.union(queues)
        if provider not in known:
            raise NotFound.among(provider, known, "provider")
    if code and not client.jobs(limit=1, batch=batch, queue=provider, code=code):
        import difflib

        ended = client.jobs(limit=1000, batch=batch, queue=provider, state=[State.FAILED, State.CANCELLED])
        codes = sorted({job.error.code for job in ended if job.error})
        # Plugins add codes, so no list is complete. And a right code that matches nothing must not fail a
        # script that is run twice.
        if difflib.get_close_matches(code.upper(), codes, cutoff=0.85):
            raise NotFound.among(code.upper(), codes, "error code")
        output.note(f"None of these jobs has the code {code}. They have: {', '.join(codes) or 'none'}.")

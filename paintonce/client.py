"""`Client`: the blocking client of `paintonce.ipc`, with the one method that reads prompt files."""

import os
from collections.abc import Mapping, Sequence

from paintonce.ipc import batches
from paintonce.ipc.arguments import AnyPath, many, new_key
from paintonce.ipc.batches import Plan, Templates
from paintonce.ipc.client import BaseClient
from paintonce.ipc.operations import Operation
from paintonce.ipc.paintings import Price
from paintonce.ipc.session import Steps, ask
from paintonce.ipc.tables import Table


def batch(
    self: object,
    rows: AnyPath | Table | Sequence[Mapping[str, object]],
    *,
    prompt: str = "{prompt}",
    models: Sequence[str] = (),
    seeds: Sequence[int | str] = (),
    n: int | str = 1,
    size: str | None = None,
    aspect: str | None = None,
    negative: str | None = None,
    images: Sequence[str] = (),
    mask: str | None = None,
    refetch: bool = False,
    params: Mapping[str, str] | None = None,
    out: AnyPath | None = None,
    name: str | None = None,
    source: AnyPath | None = None,
    take: int = 1,
    limit: int | None = None,
    budget: Sequence[str] | None = None,
    new_budget: bool = False,
    priority: int = -1,
    dry_run: bool = False,
    approved: int | None = None,
    approved_price: Price | None = None,
    ticket: str | None = None,
) -> Steps[Plan]:
    """Plan a batch from a file or from rows and, unless `dry_run`, start it. It buys only what is new."""
    # The readers would slow the start of every other command.
    from paintonce.tables import as_table

    templates = Templates(
        prompt=prompt,
        models=many(models),
        seeds=[str(seed) for seed in seeds],
        n=str(n),
        size=size,
        aspect=aspect,
        negative=negative,
        images=many(images),
        mask=mask,
        params=dict(params or {}),
    )
    source = rows if isinstance(rows, str | os.PathLike) else source
    out = None if out is None else os.path.expanduser(out)
    request = batches.Batch(
        table=as_table(rows, templates.columns(out)),
        folder=os.getcwd(),
        templates=templates,
        source=None if source is None else os.path.realpath(source),
        name=name,
        out=out,
        take=take,
        limit=limit,
        budget=None if budget is None else many(budget),
        priority=priority,
        dry_run=dry_run,
        approved=approved,
        approved_price=approved_price,
        new_budget=new_budget,
        refetch=refetch,
        ticket=ticket or new_key(),
    )
    return ask(batches.BATCH, request)


class Client(BaseClient):
    """Talks to the user's daemon, starting it if need be. Safe across threads and inside an event loop."""

    batch = Operation(batch)

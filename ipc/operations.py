"""Everything that a client can do, written once as steps. `Client` and `AsyncClient` carry them out."""

import math
import os
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypedDict, TypeVar, Unpack

from paintonce.ipc import batches, jobs, paintings, upkeep
from paintonce.ipc.batches import BatchStatus, Cell, Layout, Plan, Templates
from paintonce.ipc.errors import WaitTimeout
from paintonce.ipc.jobs import MAX_JOBS_PER_CALL, Affected, History, Job, Pause, Selection
from paintonce.ipc.paintings import Estimate, ModelInfo, ProviderInfo, Resubmission, SpendKey, Spent
from paintonce.ipc.session import Steps, ask
from paintonce.ipc.tables import Table
from paintonce.ipc.wire import Method, Nothing

R = TypeVar("R")
AnyPath = str | os.PathLike[str]


class JobOptions(TypedDict, total=False):
    queue: str | None
    priority: int
    key: str | None
    start_at: float | None  # Unix time
    timeout: float | None
    attempts: int | None
    metadata: dict[str, Any]


class Filter(TypedDict, total=False):
    type: str | None
    queue: str | None
    batch: str | None
    client: str | None
    key: str | None
    state: str | Sequence[str] | None
    code: str | None
    metadata: dict[str, Any]


class Look(TypedDict, total=False):
    """What to paint, besides the prompt."""

    model: str | None
    n: int
    size: str | None
    aspect: str | None
    seed: int | None
    negative: str | None
    images: Sequence[AnyPath]
    mask: AnyPath | None
    params: dict[str, Any]


def call(method: Method[Any, R], params: object) -> Steps[R]:
    """Call a method that a plugin added."""
    return ask(method, params)


def enqueue(type: str, input: object, **options: Unpack[JobOptions]) -> Steps[Job]:
    """Add a job. It is on disk when this returns. The same `key` and input give the same job."""
    return (yield from enqueue_many(type, [input], **options))[0]


def enqueue_many(type: str, inputs: Iterable[object], **options: Unpack[JobOptions]) -> Steps[list[Job]]:
    """Add many jobs, 10,000 to a transaction. A `key` names the whole call."""
    key, inputs = options.pop("key", None) or _new_key(), list(inputs)
    made: list[Job] = []
    for start in range(0, len(inputs), MAX_JOBS_PER_CALL):
        part = inputs[start : start + MAX_JOBS_PER_CALL]
        options["key"] = f"{key}/{start}" if start else key
        made += yield from ask(jobs.ENQUEUE, jobs.Enqueue(type=type, inputs=part, **options))
    return made


def get(id: str) -> Steps[Job]:
    """The job as it is now. Four or more characters of an id are enough, if they are unique."""
    return ask(jobs.GET, jobs.JobRef(id))


def history(id: str) -> Steps[History]:
    """A job's input and its attempts."""
    return ask(jobs.HISTORY, jobs.JobRef(id))


def list_jobs(
    ids: Iterable[str] | None = None,
    *,
    limit: int | None = 100,
    before: str | None = None,
    **filter: Unpack[Filter],
) -> Steps[list[Job]]:
    """The matching jobs, newest first. `before` is the last id of the previous page."""
    found: list[Job] = []
    while page := int(min(math.inf if limit is None else limit - len(found), MAX_JOBS_PER_CALL)):
        part = yield from ask(jobs.LIST, jobs.Listing(select=select(ids, filter), limit=page, before=before))
        found += part
        if len(part) < page:
            break
        before = part[-1].id
    return found


def wait(id: str, timeout: float | None = None, *, until_paused: bool = False) -> Steps[Job]:
    """The job once it has ended, in any way. It outlives a daemon restart. Raises `WaitTimeout`."""
    return (yield from wait_many([id], timeout, until_paused=until_paused))[0]


def wait_many(
    ids: Iterable[str], timeout: float | None = None, *, until_paused: bool = False
) -> Steps[list[Job]]:
    """The jobs, in the order given, once all have ended or, with `until_paused`, cannot go on."""
    deadline, ids = _deadline(timeout), list(ids)
    ended: list[Job] = []
    for start in range(0, len(ids), MAX_JOBS_PER_CALL):
        params = jobs.Wait(ids=ids[start : start + MAX_JOBS_PER_CALL], until_paused=until_paused)
        part = yield from _long_call(jobs.WAIT, params, deadline)
        for job in part:
            if not job.finished and not (until_paused and job.paused):
                raise WaitTimeout(
                    f"Job {job.id} is still {job.state} after {timeout or 0:g} s.",
                    f"It goes on; wait again with `paintonce wait {job.id}`.",
                    billed=job.billed or "no",
                )
        ended += part
    return ended


def cancel(id: str) -> Steps[Job]:
    """Cancel a job, and give it as it then stands. A submit that has left is heard out first."""
    affected = yield from cancel_many([id])
    return affected.jobs[0] if affected.jobs else (yield from get(id))


def cancel_many(ids: Iterable[str] | None = None, **filter: Unpack[Filter]) -> Steps[Affected]:
    return ask(jobs.CANCEL, select(ids, filter))


def remove(ids: Iterable[str] | None = None, **filter: Unpack[Filter]) -> Steps[Affected]:
    """Forget ended jobs, and let their stored images go. Delivered files and the record of spending stay."""
    return ask(jobs.REMOVE, select(ids, filter))


def pause(name: str) -> Steps[Pause]:
    """Start no more jobs of a provider, queue or batch. Paid tasks are still collected."""
    return ask(jobs.PAUSE, jobs.Scope(name=name))


def resume(name: str) -> Steps[list[Pause]]:
    """Lift the pauses on a provider, queue or batch, and give them."""
    return ask(jobs.RESUME, jobs.Scope(name=name))


def paint(
    prompt: str,
    *,
    out: AnyPath | None = None,
    key: str | None = None,
    priority: int = 0,
    metadata: Mapping[str, Any] | None = None,
    refuse_if_paused: bool = False,
    daily_budget: Sequence[str] | None = None,
    **look: Unpack[Look],
) -> Steps[Job]:
    """Start a painting and return at once. Without `out`, a file or folder, it stays in the store."""
    request = paintings.Paint(
        prompt=prompt,
        out=None if out is None else _absolute(out),
        key=_new_key() if key is None else key,
        priority=priority,
        metadata=dict(metadata or {}),
        refuse_if_paused=refuse_if_paused,
        daily_budget=None if daily_budget is None else _many(daily_budget),
        **_with_absolute_paths(look),
    )
    return ask(paintings.PAINT, request)


def estimate(prompt: str, **look: Unpack[Look]) -> Steps[Estimate]:
    """Check and price a painting without making it."""
    return ask(paintings.ESTIMATE, paintings.Painting(prompt=prompt, **_with_absolute_paths(look)))


def recover(
    ids: Iterable[str] | None = None, *, task_id: str | None = None, **filter: Unpack[Filter]
) -> Steps[Affected]:
    """Fetch and deliver what was paid for. Always free. Each painting gets a new job."""
    return ask(paintings.RECOVER, paintings.Recover(select=select(ids, filter), task_id=task_id))


def quote_resubmit(ids: Iterable[str] | None = None, **filter: Unpack[Filter]) -> Steps[Resubmission]:
    """What buying these again would cost. Pass its `ids` to `resubmit`."""
    return ask(paintings.QUOTE_RESUBMIT, select(ids, filter))


def resubmit(ids: Iterable[str], *, batch: str | None = None) -> Steps[Affected]:
    """Pay again for failed paintings. Each id buys once, however often it is passed."""
    return ask(paintings.RESUBMIT, paintings.Resubmit(ids=_many(ids), batch=batch))


def trace(file: AnyPath) -> Steps[Job]:
    """The painting that a picture came from."""
    return ask(paintings.TRACE, paintings.FileRef(_absolute(file)))


def spend(
    *,
    by: Sequence[SpendKey] = (),
    since: str | None = None,
    provider: str | None = None,
    batch: str | None = None,
    client: str | None = None,
) -> Steps[list[Spent]]:
    return ask(
        paintings.SPEND,
        paintings.Spend(by=list(by), since=since, provider=provider, batch=batch, client=client),
    )


def models() -> Steps[list[ModelInfo]]:
    return ask(paintings.MODELS, Nothing())


def providers() -> Steps[list[ProviderInfo]]:
    return ask(paintings.PROVIDERS, Nothing())


def set_key(provider: str, key: str | None) -> Steps[ProviderInfo]:
    """Store a provider's key or, with None, remove it."""
    return ask(paintings.SET_KEY, paintings.SetKey(provider=provider, key=key))


def batch(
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
    params: Mapping[str, str] | None = None,
    out: AnyPath | None = None,
    name: str | None = None,
    source: AnyPath | None = None,
    take: int = 1,
    limit: int | None = None,
    budget: Sequence[str] | None = None,
    priority: int = -1,
    dry_run: bool = False,
    approved: int | None = None,
) -> Steps[Plan]:
    """Plan a batch from a file or from rows and, unless `dry_run`, start it. It buys only what is new."""
    from paintonce.tables import as_table

    templates = Templates(
        prompt=prompt,
        models=_many(models),
        seeds=[str(seed) for seed in seeds],
        n=str(n),
        size=size,
        aspect=aspect,
        negative=negative,
        images=_many(images),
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
        budget=None if budget is None else _many(budget),
        priority=priority,
        dry_run=dry_run,
        approved=approved,
    )
    return ask(batches.BATCH, request)


def batch_names() -> Steps[list[str]]:
    return ask(batches.BATCH_NAMES, Nothing())


def batch_status(name: str, wait: float | None = 0) -> Steps[BatchStatus]:
    """How a batch stands, after waiting up to `wait` seconds for it to finish or stall. None is for ever."""
    return _long_call(batches.BATCH_STATUS, batches.Watch(name=name), _deadline(wait))


def batch_results(name: str) -> Steps[tuple[Layout, list[Cell]]]:
    """A batch's rows, and each cell's painting."""
    layout = yield from ask(batches.BATCH_LAYOUT, batches.BatchRef(name))
    cells: list[Cell] = []
    while page := (
        yield from ask(
            batches.BATCH_CELLS, batches.Cells(name=name, start=cells[-1].position + 1 if cells else 0)
        )
    ):
        cells += page
    return layout, cells


def status() -> Steps[upkeep.Status]:
    return ask(upkeep.STATUS, Nothing())


def plugins() -> Steps[list[upkeep.Plugin]]:
    return ask(upkeep.PLUGINS, Nothing())


def doctor() -> Steps[list[upkeep.Check]]:
    return ask(upkeep.DOCTOR, Nothing())


def gc(*, dry_run: bool = False, now: bool = False) -> Steps[upkeep.Swept]:
    return ask(upkeep.SWEEP, upkeep.Sweep(dry_run=dry_run, now=now))


def backup(folder: AnyPath) -> Steps[upkeep.BackedUp]:
    return ask(upkeep.BACKUP, upkeep.Backup(_absolute(folder)))


def select(ids: Iterable[str] | None, filter: Filter) -> Selection:
    fields: dict[str, Any] = dict(filter)
    states: Any = _many(state) if (state := fields.pop("state", None)) else None
    return Selection(ids=None if ids is None else _many(ids), states=states, **fields)


def _long_call(method: Method[Any, R], params: jobs.Wait | batches.Watch, deadline: float) -> Steps[R]:
    while True:
        left = max(deadline - time.monotonic(), 0)
        params.timeout = None if left > 1e9 else left
        try:
            return (yield from ask(method, params, left))
        except ConnectionError:
            if time.monotonic() > deadline + 5:
                raise WaitTimeout("The daemon did not answer in time.", "Run `paintonce doctor`.") from None


def _deadline(timeout: float | None) -> float:
    return math.inf if timeout is None else time.monotonic() + timeout


def _new_key() -> str:
    # With a key, a call can be repeated after a lost connection. Time first keeps the index compact.
    return f"auto-{time.time_ns() >> 20:x}{os.urandom(8).hex()}"


def _many(values: Iterable[str]) -> list[str]:
    return [values] if isinstance(values, str) else list(values)


def _absolute(path: AnyPath) -> str:
    # Not abspath, which would drop the final slash that marks a folder.
    path = os.path.expanduser(path)
    return path if os.path.isabs(path) else os.path.join(os.getcwd(), path)


def _with_absolute_paths(look: Look) -> dict[str, Any]:
    images, mask = look.get("images", ()), look.get("mask")
    paths = [images] if isinstance(images, str | os.PathLike) else images
    return {
        **look,
        "images": [_absolute(path) for path in paths],
        "mask": None if mask is None else _absolute(mask),
    }

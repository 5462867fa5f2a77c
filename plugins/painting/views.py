"""What clients are told about a painting."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import msgspec

from paintonce.ipc.jobs import Cost, File
from paintonce.plugins import Files, Job, Reader, State, as_json
from paintonce.plugins.painting import advice, records
from paintonce.plugins.painting.records import Purchase, Spec

_AMONG = "IN (SELECT value FROM json_each(?))"


def paintings_of(db: Reader, jobs: str) -> dict[int, int]:
    """Job number to painting number. `jobs` is from `as_json`."""
    rows = db.execute(
        f"SELECT number, input FROM job WHERE number {_AMONG} AND type = '{records.JOB_TYPE}'", (jobs,)
    )
    return {number: records.decode_work(work).painting or number for number, work in rows}


def describe(db: Reader, files: Files, jobs: Mapping[int, Job]) -> None:
    owners = paintings_of(db, as_json(jobs))
    wanted = (as_json(set(owners.values())),)
    specs = {
        n: (p, s)
        for n, p, s in db.execute(
            f"SELECT number, provider, spec FROM painting WHERE number {_AMONG}", wanted
        )
    }
    made = defaultdict(list)
    for painting, trail in db.execute(
        f"SELECT painting, trail FROM purchase WHERE painting {_AMONG} ORDER BY job", wanted
    ):
        made[painting].append(records.decode_purchase(trail))
    delivered: dict[int, dict[tuple[int, str], tuple[str, str]]] = defaultdict(dict)
    for painting, position, source, path, note in db.execute(
        f"SELECT painting, position, source, path, note FROM delivery WHERE painting {_AMONG} ORDER BY rowid",
        wanted,
    ):
        delivered[painting][position, source] = path, note

    for number, painting in owners.items():
        job, (provider, encoded), purchases = jobs[number], specs[painting], made[painting]
        spec, latest = records.decode_spec(encoded), records.foremost(purchases)
        job.prompt, job.model, job.billed = spec.prompt, f"{provider}/{spec.model}", records.billed(purchases)
        job.request = _options(spec, files)
        job.costs = [Cost(p.price, not p.reported, p.billed) for p in purchases if p.billed != "no"]
        if job.state is State.CANCELLED:
            job.error = advice.cancelled(job.id, latest)
        elif job.error and job.finished and job.error.code.startswith("JOB_"):
            job.error = advice.after_our_fault(job.id, job.error, latest)
        if latest:
            job.seconds = latest.seconds
            job.task_id = latest.task.id if latest.task else None
            _add_files(job, latest, delivered[painting], files)
            job.notes = [
                *_notes(spec, latest),
                *dict.fromkeys(note for _, note in delivered[painting].values() if note),
            ]


def _add_files(
    job: Job, purchase: Purchase, delivered: Mapping[tuple[int, str], tuple[str, str]], files: Files
) -> None:
    for position, result in enumerate(purchase.results):
        if image := result.image:
            place = delivered.get((position, image.name))
            path = place[0] if place else str(files.path(image.name))
            width, height = image.size or (None, None)
            file = File(
                path,
                image.media_type,
                image.name.partition(".")[0],
                width,
                height,
                result.seed,
                place is not None,
            )
            (job.flagged if result.flagged else job.files).append(file)


def _options(spec: Spec, files: Files) -> dict[str, object]:
    options: dict[str, object] = msgspec.to_builtins(spec)
    del options["model"], options["prompt"]
    if spec.size:
        options["size"] = spec.size.text()
    if spec.images:
        options["images"] = [str(files.path(image.name)) for image in spec.images]
    if spec.mask:
        options["mask"] = str(files.path(spec.mask.name))
    return options


def _notes(spec: Spec, purchase: Purchase) -> Iterator[str]:
    results = purchase.results
    if purchase.origin.transport == "sketch":
        yield "Drawn offline by the built-in sketch, which is no AI model."
    if purchase.overdue and not results:
        yield "The task is overdue."
    if results and len(results) != spec.n:
        yield f"The vendor made {len(results)} of {spec.n} images. {purchase.note}".strip()
    if flagged := sum(result.flagged for result in results):
        yield f"The vendor's filter flagged {flagged} of {len(results)} images. Those stay in the store, undelivered."
    for size in {image.size for image in purchase.good.values() if image.size}:
        width, _, height = (spec.aspect or "").partition(":")
        if spec.size and size != spec.size:
            yield f"Asked for {spec.size.text()}, and got {size.text()}."
        elif height and abs(size.width * int(height) / (size.height * int(width) or 1) - 1) > 0.05:
            yield f"Asked for the aspect {spec.aspect}, and got {size.text()}."

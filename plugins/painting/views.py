"""What clients are told about a painting."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import msgspec

from paintonce.ipc.jobs import Cost, File
from paintonce.plugins import Files, Job, Reader, State, as_json
from paintonce.plugins.painting import advice, records
from paintonce.plugins.painting.jobs import paintings_of
from paintonce.plugins.painting.records import Purchase, Spec
from paintonce.plugins.painting.sql import AMONG

_SPECS = f"SELECT number, provider, spec FROM painting WHERE number {AMONG}"
_PURCHASES = f"SELECT painting, trail FROM purchase WHERE painting {AMONG} ORDER BY job"
_DELIVERIES = (
    f"SELECT painting, position, source, path, note FROM delivery WHERE painting {AMONG} ORDER BY rowid"
)

# An image's position and its name in the store, to the path and the note of its latest delivery.
_Places = dict[tuple[int, str], tuple[str, str]]


def describe(db: Reader, files: Files, jobs: Mapping[int, Job]) -> None:
    owners = paintings_of(db, jobs)
    wanted = (as_json(set(owners.values())),)
    specs = {painting: (provider, spec) for painting, provider, spec in db.execute(_SPECS, wanted)}
    purchases = defaultdict(list)
    for painting, trail in db.execute(_PURCHASES, wanted):
        purchases[painting].append(records.decode_purchase(trail))
    places: dict[int, _Places] = defaultdict(dict)
    for painting, position, source, path, note in db.execute(_DELIVERIES, wanted):
        places[painting][position, source] = path, note
    for number, painting in owners.items():
        provider, spec = specs[painting]
        _fill_in(
            jobs[number], provider, records.decode_spec(spec), purchases[painting], places[painting], files
        )


def _fill_in(
    job: Job, provider: str, spec: Spec, purchases: list[Purchase], places: _Places, files: Files
) -> None:
    latest = records.foremost(purchases)
    job.prompt = spec.prompt
    job.model = f"{provider}/{spec.model}"
    job.request = _options(spec, files)
    job.billed = records.billed(purchases)
    job.costs = [Cost(p.price, not p.reported, p.billed) for p in purchases if p.billed != "no"]
    if job.state is State.CANCELLED:
        job.error = advice.cancelled(job.id, latest)
    elif job.error and job.finished and job.error.code.startswith("JOB_"):
        job.error = advice.after_our_fault(job.id, job.error, latest)
    if latest:
        job.seconds = latest.seconds
        job.task_id = latest.task.id if latest.task else None
        _add_files(job, latest, places, files)
        delivery_notes = dict.fromkeys(note for _, note in places.values() if note)
        job.notes = [*_notes(spec, latest), *delivery_notes]


def _add_files(job: Job, purchase: Purchase, places: _Places, files: Files) -> None:
    for position, result in enumerate(purchase.results):
        if not (image := result.image):
            continue
        place = places.get((position, image.name))
        width, height = image.size or (None, None)
        file = File(
            path=place[0] if place else str(files.path(image.name)),
            media_type=image.media_type,
            sha256=image.name.partition(".")[0],
            width=width,
            height=height,
            seed=result.seed,
            delivered=place is not None,
        )
        if result.flagged:
            job.flagged.append(file)
        else:
            job.files.append(file)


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

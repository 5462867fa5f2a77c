"""What clients are told about a painting."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping

import msgspec

from paintonce.ipc.jobs import Cost, File, Progress
from paintonce.plugins import Files, Host, Job, Problem, Reader, State, as_json
from paintonce.plugins.painting.providers.providers import Providers
from paintonce.plugins.painting.purchases import failures, records, shortfalls
from paintonce.plugins.painting.purchases.records import Purchase, Submission
from paintonce.plugins.painting.purchases.stages import Stage
from paintonce.plugins.painting.requests.paintings import decode_quote, paintings_of
from paintonce.plugins.painting.requests.spec import Spec, decode_spec
from paintonce.plugins.painting.sql import AMONG

_SPECS = f"""SELECT painting.number, provider, spec, approved, coalesce(take.number, 1), verdict
    FROM painting LEFT JOIN take ON take.painting = painting.number WHERE painting.number {AMONG}"""
_DELIVERIES = (
    f"SELECT painting, position, source, path, note FROM delivery WHERE painting {AMONG} ORDER BY rowid"
)

# An image's position and its name in the store, to the path and the note of its latest delivery.
_Deliveries = dict[tuple[int, str], tuple[str, str]]


def describe(host: Host, providers: Providers, db: Reader, jobs: Mapping[int, Job]) -> None:
    # A painting has the number of its first job, so only later jobs have to be asked which is theirs.
    specs = {row[0]: row for row in db.execute(_SPECS, (as_json(jobs),))}
    owners = {number: number for number in specs}
    if len(owners) < len(jobs):
        owners |= (later := paintings_of(host, db, jobs.keys() - specs.keys()))
        specs |= {row[0]: row for row in db.execute(_SPECS, (as_json(later.values()),))}
    purchases: dict[int, list[Purchase]] = defaultdict(list)
    for purchase in records.of_paintings(db, specs):
        purchases[purchase.painting].append(purchase)
    deliveries: dict[int, _Deliveries] = defaultdict(dict)
    for painting, position, source, path, note in db.execute(_DELIVERIES, (as_json(purchases),)):
        deliveries[painting][position, source] = path, note
    for number, painting in owners.items():
        job, bought = jobs[number], purchases.get(painting, ())
        _, provider, encoded, approved, job.take, job.verdict = specs[painting]
        spec = decode_spec(encoded)
        job.prompt = spec.prompt
        job.model = f"{provider}/{spec.model}"
        job.request = _options(spec, host.files)
        best, job.billed = None, "no"
        if bought:
            best, job.billed = records.best(bought), records.billed(bought)
            job.costs = [Cost(p.price, not p.reported, p.billed) for p in bought if p.billed != "no"]
        if job.finished and job.error:
            has_tasks = bool(best) and providers.has_tasks(provider, spec.model)
            _advise(
                job,
                job.error,
                best,
                has_tasks=has_tasks,
                free=failures.is_free(decode_quote(approved), job.error.code),
            )
        if best and best.is_at_vendor and job.state is State.DELAYED:
            job.progress = Progress(None, _at_vendor(provider, best.submission))
        if best:
            job.seconds = best.seconds
            job.task_id = best.submission.task.id if best.submission.task else None
            _add_files(job, best, deliveries[painting], host.files)
            delivery_notes = dict.fromkeys(note for _, note in deliveries[painting].values() if note)
            job.notes = [*_notes(spec, best), *delivery_notes]


def _advise(job: Job, error: Problem, best: Purchase | None, *, has_tasks: bool, free: bool) -> None:
    """Worked out at each reading, as what can be done changes after the job has ended."""
    failure = failures.lookup(error.code)
    verbs = failure.verbs
    # Even if it was cancelled, as no rerun buys what an economy batch has left in doubt.
    if best and best.submission.upload and best.stage in (Stage.INTENDED, Stage.LOST):
        verbs = ("recover", "resubmit")
    elif best and best.is_at_vendor and job.state is State.CANCELLED:
        verbs = ()  # whatever comes is delivered
    job.next_steps = failures.next_steps(verbs, job.id, best, has_tasks=has_tasks, free=free)
    advice = [error.next_step if failure.remedy is None else failure.remedy.format(provider=job.queue)]
    if best and best.is_owed:
        then = (
            "keeps it in the store"
            if job.state is State.CANCELLED and not best.is_at_vendor
            else "delivers it"
        )
        advice.append(f"paintonce goes on looking for the picture, for free, and {then} if it comes.")
    advice.append(failures.in_words(job.next_steps))
    message = _cancelled(best, free=free) if job.state is State.CANCELLED else error.message
    job.error = Problem(error.code, message, " ".join(filter(None, advice)))


def _at_vendor(provider: str, submission: Submission) -> str:
    sent, due = (
        time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(at))
        for at in (submission.sent_at, submission.due_at)
    )
    return (
        f"at {provider} since {sent}, due by {due}"
        if submission.task
        else f"looking for its batch at {provider}"
    )


def _cancelled(best: Purchase | None, *, free: bool) -> str:
    if not best:
        return "Cancelled." if free else "Cancelled before the vendor took it; nothing was charged."
    if best.good:
        return "Cancelled, but the picture had been made. It is in the store."
    if best.billed == "no":
        return "Cancelled." if best.quote.free else "Cancelled; the vendor confirmed that nothing is charged."
    if best.is_at_vendor and best.stop_sent:
        return (
            "Cancelled. The vendor has been asked to stop. It may bill the pictures that it had made, and not every "
            "vendor hands those over."
        )
    if best.is_at_vendor:
        return (
            "Cancelled here, but the vendor may still paint and bill it. Pictures that were sent together can only be "
            "stopped together, once all are cancelled and the vendor answers. Leave the daemon running."
        )
    if best.billed == "maybe" and best.submission.upload and best.submission.task:
        return "Cancelled. The vendor did not say whether it had painted it, so it may be billed."
    if best.billed == "maybe":
        return "Cancelled after the request went out unanswered, so it may be billed."
    return "Cancelled here, but the vendor had already accepted it, and may still charge for it."


def _add_files(job: Job, purchase: Purchase, deliveries: _Deliveries, files: Files) -> None:
    for position, result in enumerate(purchase.results):
        if not (image := result.image):
            continue
        place = deliveries.get((position, image.name))
        width, height = image.size or (None, None)
        file = File(
            path=place[0] if place else str(files.path(image.name)),
            media_type=image.media_type,
            sha256=image.name.partition(".")[0],
            width=width,
            height=height,
            seed=purchase.own_seed if result.seed is None else result.seed,
            delivered=place is not None,
        )
        if result.flagged:
            job.flagged.append(file)
        else:
            job.files.append(file)


def _options(spec: Spec, files: Files) -> dict[str, object]:
    options: dict[str, object] = msgspec.to_builtins(spec)
    del options["model"], options["prompt"]
    options.pop("own_seed", None)
    if spec.size:
        options["size"] = spec.size.text()
    if spec.images:
        options["images"] = [str(files.path(image.name)) for image in spec.images]
    if spec.mask:
        options["mask"] = str(files.path(spec.mask.name))
    return options


def _notes(spec: Spec, purchase: Purchase) -> Iterator[str]:
    if purchase.submission.origin.transport == "sketch":
        yield "Drawn offline by the built-in sketch, which is no AI model."
    yield from purchase.input_notes
    if purchase.guess:
        yield purchase.guess
    if purchase.overdue and not purchase.results:
        yield "The task is overdue."
    yield from shortfalls.notes(spec, purchase)

"""What a batch remembers of its last run: its options, for `rerun`, and its rows."""

import shlex
from collections.abc import Iterator, Sequence

import msgspec
from msgspec.structs import asdict, replace

from paintonce.ipc.batches import Batch, Layout, Recipe, Rerun
from paintonce.ipc.tables import Table
from paintonce.plugins import BadInput, Host, NotFound, Reader
from paintonce.plugins.painting.batches.cells import Expander
from paintonce.plugins.painting.sql import column, first

_OPTIONS = {"folder": "The working folder", "models": "-m", "images": "--image", "params": "-p", "n": "-n"}


def of(request: Batch, expander: Expander) -> Recipe:
    """With its models as they were resolved, so that a new default does not make every picture new."""
    recipe = Recipe(**{name: getattr(request, name) for name in Recipe.__struct_fields__})
    named: Sequence[str | None] = request.templates.models or [None]
    templates = replace(request.templates, models=[*map(expander.resolved, named)])
    # A rerun names its models in full, and brings the defaults that they once stood for.
    return replace(recipe, templates=templates, defaults=request.defaults | expander.models.defaults)


def load(db: Reader, name: str) -> Recipe | None:
    stored = column(db, "SELECT recipe FROM batch WHERE name = ? AND recipe IS NOT NULL", (name,))
    return msgspec.msgpack.decode(stored[0], type=Recipe) if stored else None


def is_economy(db: Reader, name: str) -> bool:
    return bool((recipe := load(db, name)) and recipe.economy)


def require(db: Reader, name: str) -> Recipe:
    if recipe := load(db, name):
        return recipe
    if name not in (names := column(db, "SELECT name FROM batch")):
        raise NotFound.among(name, names, "batch")
    raise BadInput(
        f"The options of {name} were not recorded, as paintonce 0.1.0 made it.",
        "Run its `paintonce batch` command once more, which buys only what is new. From then on `rerun` works.",
        code="NO_RECIPE",
    )


def price(db: Reader, name: str) -> str | None:
    return recipe.price if (recipe := load(db, name)) else None


def for_rerun(host: Host, rerun: Rerun, db: Reader) -> Batch:
    fields = asdict(require(db, rerun.name)) | rerun.changes
    try:
        request = msgspec.convert(fields | {"name": rerun.name, "table": Table([], [], [])}, Batch)
    except msgspec.ValidationError as error:
        raise BadInput(f"The changes are not valid: {error}.", "They are fields of `Batch`.") from None
    return replace(request, table=rerun.table or layout(host, db, rerun.name).table)


def differences(old: Recipe | None, new: Recipe) -> Iterator[str]:
    was, now = (asdict(recipe) | asdict(recipe.templates) for recipe in (old or new, new))
    for name in was:
        if was[name] != now[name] and name not in ("templates", "source", "reading", "economy", "defaults"):
            option = _OPTIONS.get(name, f"--{name.replace('_', '-')}")
            yield f"{option} was {_shown(was[name])} last time, and is now {_shown(now[name])}."


def layout(host: Host, db: Reader, name: str) -> Layout:
    (stored,) = first(db, "SELECT layout FROM batch WHERE name = ?", (name,)) or ("",)
    return msgspec.msgpack.decode(host.files.path(stored).read_bytes(), type=Layout)


def _shown(value: object) -> str:
    if isinstance(value, dict):
        value = [f"{name}={text}" for name, text in value.items()]
    if (not value and value != 0) or isinstance(value, bool):
        return "given" if value else "not given"
    text = shlex.join(map(str, value if isinstance(value, list) else [value]))
    return text if len(text) <= 120 else f"{text[:120]}…"

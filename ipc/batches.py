"""The calls for batches: a table and templates go in, and each cell becomes a painting."""

import re
import shlex
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from paintonce.ipc.errors import BadInput, Problem
from paintonce.ipc.jobs import Interruption, Job, Key, Name, NextStep, Priority, Seconds, State
from paintonce.ipc.money import Money
from paintonce.ipc.paintings import Price, Routes, Spent
from paintonce.ipc.tables import Table, column_key
from paintonce.ipc.wire import Method, Nothing, Params

MAX_PAINTINGS = 200_000
# What `out` may name besides the columns. A column of the same name wins.
OUT_FIELDS = ("prompt", "model", "seed", "take", "row", "repeat")
Count = Annotated[int, Meta(ge=1, le=1_000_000_000)]
_PADDED = re.compile(r"(.+):0([1-9][0-9]?)d?", re.DOTALL)
_TOKEN = re.compile(r"\{\{|\}\}|\{([^{}]+)\}|[{}]")


class Templates(Params, kw_only=True):
    """Each text may name columns as {column}."""

    prompt: str = "{prompt}"
    models: list[str] = []
    n: str = "1"
    size: str | None = None
    aspect: str | None = None
    seeds: list[str] = []
    negative: str | None = None
    images: list[str] = []
    mask: str | None = None
    params: dict[str, str] = {}  # each value is read by `parse_value` once it is filled in

    def texts(self) -> list[str]:
        optional = [self.size, self.aspect, self.negative, self.mask]
        return [
            self.prompt,
            *self.models,
            self.n,
            *self.seeds,
            *self.images,
            *self.params.values(),
            *filter(None, optional),
        ]

    def columns(self, out: str | None) -> set[str]:
        """The columns to look for. `sku:05` may be a column's own name, or else pads `sku`."""
        named = {name for text in self.texts() for name in split_template(text)[1::2]}
        named |= {
            name for name in split_template(out or "")[1::2] if split_padding(name)[0] not in OUT_FIELDS
        }
        return named | {split_padding(name)[0] for name in named}


class Reading(Params, kw_only=True):
    """What the client was told about the file. The daemon only remembers it."""

    encoding: str | None = None
    format: str | None = None
    worksheet: str | None = None


class Recipe(Params, kw_only=True):
    """The options that a batch remembers for `rerun`. It is stored: add fields with defaults, and never change one."""

    folder: str  # what relative paths start from
    templates: Templates = msgspec.field(default_factory=Templates)
    source: str | None = None  # the file's absolute path; the same one means the same batch
    reading: Reading = msgspec.field(default_factory=Reading)
    out: str | None = None
    fit: str | None = None  # WxH
    price: str | None = None  # the most that one image costs
    defaults: dict[str, str] = {}  # set by the daemon: the model that "" or a provider's name first stood for
    take: Annotated[int, Meta(ge=1, le=1_000_000)] = 1
    repeat: Annotated[int, Meta(ge=1, le=1000)] = 1
    fill_down: list[str] = []
    where: list[str] = []  # each COLUMN=VALUE or COLUMN!=VALUE
    skip_faults: bool = False
    html: Literal["strip", "keep"] | None = None  # None: HTML in a prompt's cell is a fault
    priority: Priority = -1
    economy: bool | None = None  # through the vendor's batch API. None: as the batch's last run

    def columns(self) -> set[str]:
        """The columns that the table must have, by which a reader finds its header."""
        tested = (condition.partition("=")[0].removesuffix("!") for condition in self.where)
        return self.templates.columns(self.out).union(self.fill_down, tested)

    def names_files_by_row(self) -> bool:
        """Then the same file can be another row's in another sheet."""
        fields = split_template(self.out or "")[1::2]
        return any(column_key(split_padding(field)[0]) == "row" for field in fields)


class Batch(Recipe, kw_only=True):
    table: Table
    name: Name | None = None
    limit: Count | None = None
    sample: Count | None = None
    budget: list[str] | None = None  # None keeps the last one
    new_budget: bool = False  # end the budgets that it would continue, and count from nothing
    refetch: bool = False  # fetch photos' URLs again, though they have stored copies
    dry_run: bool = False
    approved: int | None = None  # refuse if more paid paintings than this would be bought
    approved_price: Price | None = None  # refuse if it would cost more than this
    ticket: Key | None = None  # names this call, for `batch.progress`. Repeating a ticket admits nothing more


class Rerun(Params, kw_only=True):
    name: Name
    table: Table | None = None  # None: the rows of the last run
    changes: dict[str, Any] = {}  # any other fields of `Batch`, in place of those that are remembered


class Balance(Struct):
    """How a budget stands in one currency. What may have been charged counts as spent, at its worst case."""

    limit: Money
    spent: Money
    left: Money
    shared_with: list[str]  # the other batches that spend from it

    def __str__(self) -> str:
        shared = f", shared with {', '.join(self.shared_with[-3:])}" if self.shared_with else ""
        return f"{self.limit} ({self.spent} spent or reserved, {self.left} left{shared})"


class Sample(Struct):
    prompt: str
    model: str
    path: str


class Plan(Struct):
    name: str
    rows: int
    paintings: int
    new: int
    changed: int  # to be bought, in the place of an earlier picture
    queued: int  # admitted by an earlier run, and not sent yet
    bought: int
    redeliver: int  # of those bought
    unresolved: int  # perhaps billed, or paid and failed: never bought again by a rerun
    dropped: int
    repeated: int
    price: Price  # of the new, changed and queued ones
    budget: list[Money]  # the lowest limit in each currency
    samples: list[Sample]
    notes: list[str]
    admitted: bool = False
    balances: list[Balance] = []
    left_out: int = 0  # rows that this run does not paint
    faults: list[str] = []  # why rows were skipped
    replaces_kept: int = 0  # pictures marked as kept, whose rows have changed
    yielded: int = 0  # bought, and not delivered because another batch has put a newer picture in their file
    cancels: int = 0  # in economy batches at the vendor, for rows that have changed or gone
    economy: bool = False
    routes: Routes | None = None  # if all that it would buy can go by either route
    refusal: Problem | None = None  # why buying would be refused, such as a missing key


class Ticket(Params, kw_only=True):
    ticket: Key
    abandon: bool = False  # stop the call, unless its batch has been admitted


class Admission(Struct):
    """How far a `batch.run` has come."""

    batch: str = ""
    step: str = ""  # in words; empty unless the call is under way
    done: int = 0
    total: int = 0
    admitted: bool = False


class BatchRef(Params):
    name: str


class Watch(Params, kw_only=True):
    name: str
    timeout: Seconds | None = 0  # how long to wait for the batch to finish or be paused
    brief: bool = False  # leave out `timeline` and `models`, which take as long to read as the rest


class Cause(Struct):
    count: int
    problem: Problem  # one job's message, and the next step for them all
    next_steps: list[NextStep] = []  # for the batch's jobs that have the problem's code


class Shortfall(Struct):
    """Pictures that are not what was asked for, though their rows may count as done."""

    kind: Literal["wrong_size", "missing", "flagged"]
    count: int
    message: str

    def __str__(self) -> str:
        return f"{self.count:,} x {self.kind.replace('_', ' ')}: {self.message}"


class Timeline(Struct):
    started_at: float
    ended_at: float | None
    per_minute: float | None  # pictures, while nothing holds it up. None: too early to say
    seconds_left: float | None  # an estimate of the work that is left, at that rate
    interruptions: list[Interruption]  # the last hundred, each cut to the time for which it held this batch
    interruption_count: int


class ModelTotals(Struct):
    model: str
    paintings: int = 0
    completed: int = 0
    failed: int = 0
    refused: int = 0  # of those that failed: the vendor blocked or refused the request
    spent: list[Spent] = []  # on these pictures, by whichever batch
    median_seconds: float | None = None  # from sending a request to hearing that its picture is ready


class AtVendor(Struct):
    """The pictures that wait in economy batches at the vendor."""

    count: int
    since: float  # when the first of them was sent
    due: float  # when the vendor means to have finished the last


class BatchStatus(Struct):
    name: str
    paintings: int
    states: dict[State, int]
    finished: bool
    paused: list[Problem]
    stalled: bool  # all that is left is paused
    spent: list[Spent]
    budget: list[Money]
    failures: list[Cause]
    trouble: str  # why its oldest unfinished job is being kept waiting, if it is
    folder: str
    balances: list[Balance] = []
    shortfalls: list[Shortfall] = []
    timeline: Timeline | None = None
    models: list[ModelTotals] = []
    at_vendor: AtVendor | None = None


class Layout(Struct):
    table: Table
    variants: list[str]  # the columns of the grid


class Cells(Params, kw_only=True):
    name: str
    # A position. A page holds up to 2,000 cells, and fewer if they are large.
    start: Annotated[int, Meta(ge=0)] = 0
    # Where another batch or a `paint` has put a newer picture in a cell's file, give that picture.
    with_fixes: bool = False


class Cell(Struct):
    position: int  # row * len(variants) + variant
    job: Job  # of the chosen take
    takes: list[Job] = []  # all of them, the first first, if there are several
    is_fix: bool = False
    is_outdated: bool = False  # its row has changed since it was painted, and the last run left the row out


def how_to_update(batch: str) -> str:
    """The next step for a cell that is outdated. A rerun remembers `--where`, and would leave its row out again."""
    return (
        f"To paint such rows as they are now, run `paintonce rerun {shlex.quote(batch)}` or, if --where leaves them "
        "out, the `batch` command without it."
    )


def split_template(template: str) -> list[str]:
    """Literal text and column names, in turn, beginning and ending with text."""
    parts, end = [""], 0
    for token in _TOKEN.finditer(template):
        parts[-1] += template[end : token.start()]
        end = token.end()
        if token[1]:
            parts += [token[1], ""]
        elif len(token[0]) == 2:
            parts[-1] += token[0][0]
        else:
            raise BadInput(
                f"The template {template[:80]!r} has a stray {token[0]}.",
                "Double a brace to keep it: {{ and }}.",
            )
    parts[-1] += template[end:]
    return parts


def split_padding(field: str) -> tuple[str, int]:
    """`row:05` is the name `row`, padded to 5 digits. A field with no padding gives 0."""
    padded = _PADDED.fullmatch(field)
    return (padded[1], int(padded[2])) if padded else (field, 0)


def parse_value(text: str) -> Any:
    """A parameter as typed: JSON if it is JSON, and otherwise text."""
    try:
        return msgspec.json.decode(text)
    except (ValueError, RecursionError):
        return text


BATCH = Method("batch.run", Batch, Plan)
RERUN = Method("batch.rerun", Rerun, Plan)
BATCH_RECIPE = Method("batch.recipe", BatchRef, Recipe, read_only=True)
BATCH_PROGRESS = Method("batch.progress", Ticket, Admission)
BATCH_NAMES = Method("batch.names", Nothing, list[str], read_only=True)
BATCH_STATUS = Method("batch.status", Watch, BatchStatus, read_only=True)
BATCH_LAYOUT = Method("batch.layout", BatchRef, Layout, read_only=True)
BATCH_CELLS = Method("batch.cells", Cells, list[Cell], read_only=True)

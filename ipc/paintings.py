"""The painting plugin's calls. Paths in them are absolute, and an input image may be a URL."""

from typing import Any, Literal

from msgspec import Struct

from paintonce.ipc.errors import Billed, Problem
from paintonce.ipc.jobs import Affected, Job, Key, Priority, Selection
from paintonce.ipc.money import Money
from paintonce.ipc.wire import Method, Nothing, Params


class Painting(Params, kw_only=True):
    prompt: str
    model: str | None = None  # PROVIDER or PROVIDER/MODEL
    n: int = 1
    size: str | None = None  # WxH
    aspect: str | None = None  # W:H
    seed: int | None = None
    negative: str | None = None
    images: list[str] = []
    mask: str | None = None
    refetch: bool = False  # fetch the URLs among them again, though they have stored copies
    params: dict[str, Any] = {}
    price: str | None = None  # the most that one image costs, such as "0.04 USD". No part of its identity


class Paint(Painting, kw_only=True):
    out: str | None = None  # a file or a folder; without it the picture stays in the store
    key: Key | None = None
    priority: Priority = 0
    metadata: dict[str, Any] = {}
    refuse_if_paused: bool = False
    daily_budget: list[str] | None = None  # caps this client's day; an empty list allows free providers only
    replace_own_only: bool = False  # never replace a picture that another client asked for


class Price(Struct):
    """The price of some purchases. Currencies are never added together."""

    paid: int = 0  # how many of them cost money
    expected: list[Money] = []
    worst: list[Money] = []
    unknown: int = 0  # paid ones that `expected` leaves out
    unbounded: int = 0  # paid ones that `worst` leaves out


class Routes(Struct):
    """What the same pictures cost directly, and in economy."""

    direct: Price
    economy: Price
    wait: float  # seconds within which the vendor means to finish an economy batch


class Estimate(Struct):
    model: str
    price: Price


class Identity(Struct):
    """A request in its one true spelling."""

    digest: str  # equal for two requests that ask for the same picture
    model: str
    aliases: list[str]  # the model's other names
    size: str | None
    aspect: str | None


class Preview(Struct):
    """What `paint` would send and pay. Nothing has been sent."""

    model: str
    price: Price
    method: str | None = None  # None: the provider works on this machine
    url: str | None = None
    content_type: str | None = None
    body: Any = None  # JSON, or a form's fields. A label stands for each image
    notes: list[str] = []


class Removal(Struct):
    """What `remove` would do. Nothing has been removed."""

    ended: int  # the jobs that it would forget
    unfinished: int  # and those that it would leave
    only_copies: int = 0  # paid pictures in the store that have no unchanged copy where they were delivered
    uncollected: int = 0  # paid or perhaps-paid requests whose pictures are still being looked for


class Recover(Params, kw_only=True):
    select: Selection
    task_id: Key | None = None  # from the vendor's dashboard; for one job only


class Resubmission(Struct):
    """What `resubmit` would buy. Nothing has been sent."""

    ids: list[str]
    price: Price
    recoverable: int  # how many of them `recover` might still fetch for free
    skipped: list[Problem]
    refusal: Problem | None = None  # why buying would be refused, such as a missing key


class Resubmit(Params, kw_only=True):
    ids: list[str]  # from a `Resubmission`; each buys at most once, however often it is named
    batch: str | None = None  # whose budget pays, if not that of each painting's own batch
    approved_price: Price | None = None  # refuse if it would now cost more


class FileRef(Params):
    path: str


SpendKey = Literal["day", "provider", "model", "batch", "client"]


class Spend(Params, kw_only=True):
    by: list[SpendKey] = []
    since: str | None = None  # YYYY-MM-DD, or "today" for the daemon's day
    provider: str | None = None
    batch: str | None = None
    client: str | None = None


class Spent(Struct):
    group: dict[SpendKey, str]
    billed: Billed
    charges: int
    money: Money | None  # None: the price of these charges is unknown
    estimated: bool


class ModelInfo(Struct):
    name: str  # PROVIDER/MODEL
    default: bool
    ready: bool  # the provider is set up
    survives_crash: bool
    free: bool
    price: str | None
    price_date: str
    max_count: int
    sizes: str
    supports: list[str]
    aliases: list[str]
    # Where the facts come from. With "none", nothing is known of what it takes, and `max_count` is 1.
    facts: Literal["list", "config", "vendor", "none"] = "list"
    estimated: bool = False  # the price is no worst case
    params: list[str] | None = None  # what `params` may set, where that is known
    retires: str | None = None  # YYYY-MM-DD
    retired: bool = False
    successor: str | None = None  # PROVIDER/MODEL
    safe_routes: list[str] = []  # if a crash can lose its request: the same model where that cannot happen


class ModelRef(Params):
    name: str  # PROVIDER or PROVIDER/MODEL


class SearchModels(Params, kw_only=True):
    provider: str
    text: str


class FoundModel(Struct):
    """A model in a vendor's catalogue, in the vendor's words."""

    name: str  # PROVIDER/MODEL
    description: str


class ProviderInfo(Struct):
    name: str
    transport: str
    base_url: str
    ready: bool
    key_source: str | None  # never the key itself
    advice: str = ""
    notes: list[str] = []  # such as that a stored key beats a variable which holds another


class SetKey(Params, kw_only=True):
    provider: str
    key: str | None  # None removes it


PAINT = Method("painting.paint", Paint, Job)
ESTIMATE = Method("painting.estimate", Painting, Estimate, read_only=True)
IDENTIFY = Method("painting.identify", Painting, Identity, read_only=True)
PREVIEW = Method("painting.preview", Paint, Preview, read_only=True)
QUOTE_REMOVE = Method("painting.quote_remove", Selection, Removal, read_only=True)
RECOVER = Method("painting.recover", Recover, Affected)
QUOTE_RESUBMIT = Method("painting.quote_resubmit", Selection, Resubmission, read_only=True)
RESUBMIT = Method("painting.resubmit", Resubmit, Affected)
TRACE = Method("painting.trace", FileRef, Job, read_only=True)
SPEND = Method("painting.spend", Spend, list[Spent], read_only=True)
MODELS = Method("painting.models", Nothing, list[ModelInfo], read_only=True)
MODEL = Method("painting.model", ModelRef, ModelInfo, read_only=True)
SEARCH_MODELS = Method("painting.search_models", SearchModels, list[FoundModel], read_only=True)
PROVIDERS = Method("painting.providers", Nothing, list[ProviderInfo], read_only=True)
SET_KEY = Method("painting.set_key", SetKey, ProviderInfo)

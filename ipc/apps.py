"""The calls behind `apps` and `serve`. The daemon is never told a token, only its SHA-256."""

import hashlib
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from paintonce.ipc.errors import Problem
from paintonce.ipc.jobs import Job, Key, Name
from paintonce.ipc.money import Money
from paintonce.ipc.wire import Method, Nothing, Params

DEFAULT_PORT = 8417
MAX_PICTURES = 10  # in one request
LINK_SECONDS = 3600
# A cap is kept by client name, so an app or an agent with one of these would cap the user's own work.
OWN_CLIENTS = ("cli", "app", "serve", "review")

Digest = Annotated[str, Meta(pattern="^[0-9a-f]{64}$")]
Format = Literal["png", "jpeg", "webp"]


def digest(secret: str) -> str:
    """The secrets are long and random, so a slow or salted hash would add nothing."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


class App(Struct):
    name: str
    budget: list[Money]  # a day's cap, by currency. With none, only free providers serve
    spent_today: list[Money]  # as the cap counts it
    aliases: dict[str, str]  # the app's name for a model, to PROVIDER/MODEL
    created_at: float


class AddApp(Params, kw_only=True):
    name: str
    token_sha256: Digest
    budget: list[str] = []
    aliases: dict[str, str] = {}


class ChangeApp(Params, kw_only=True):
    name: str
    budget: list[str] | None = None  # None leaves it as it is
    aliases: dict[str, str] = {}  # an empty model drops the alias


class AppRef(Params):
    name: str


class Token(Params):
    token_sha256: Digest


class AppPaint(Params, kw_only=True):
    """One HTTP request of an app, which may be a retry of an earlier one."""

    token_sha256: Digest
    try_id: Digest  # new for each HTTP request
    server: Name  # new for each process of `serve`
    key: Key | None = None
    retry_count: Annotated[int, Meta(ge=0, le=1000)] = 0
    user: str | None = None  # the app's name for a person. Two people's requests are never the same one
    prompt: str
    model: str | None = None
    n: Annotated[int, Meta(ge=1, le=MAX_PICTURES)] = 1
    size: str | None = None
    aspect: str | None = None
    seed: int | None = None
    negative: str | None = None
    images: list[str] = []
    mask: str | None = None
    format: Format = "png"
    options: dict[str, Any] = {}  # OpenAI's, such as `quality`. They reach only the models that know them


class TryRef(Params, kw_only=True):
    try_id: Digest
    server: Name


class Outcome(Struct):
    jobs: list[Job]
    pictures: int
    problem: Problem | None  # why a job gave no picture
    paused: bool  # the problem is a pause or a spent budget


class PictureRef(Params, kw_only=True):
    try_id: Digest
    sha256: Digest  # as in its job's `files`. Its place among them changes if another is collected later


class AppPicture(Struct):
    """In the size and format that the app asked for: a file in the store, or else the converted bytes."""

    media_type: str
    size: str | None
    path: str | None = None
    data: bytes = b""


class Leave(Params, kw_only=True):
    try_id: Digest
    answered: bool  # the whole of a reply with the pictures has reached the app


ADD_APP = Method("app.add", AddApp, App)
CHANGE_APP = Method("app.change", ChangeApp, App)
REMOVE_APP = Method("app.remove", AppRef, Nothing)
LIST_APPS = Method("app.list", Nothing, list[App], read_only=True)
AUTHENTICATE = Method("app.authenticate", Token, AppRef, read_only=True)
APP_MODELS = Method("app.models", Token, list[str], read_only=True)
APP_PAINT = Method("app.paint", AppPaint, Nothing)
APP_WAIT = Method("app.wait", TryRef, Outcome, read_only=True)
APP_PICTURE = Method("app.picture", PictureRef, AppPicture, read_only=True)
APP_LEAVE = Method("app.leave", Leave, Nothing)

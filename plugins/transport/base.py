"""The class that a vendor transport extends."""

import email.utils
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, ClassVar, Protocol

import httpx

from paintonce.plugins.transport.economy import Economy
from paintonce.plugins.transport.models import Listing, Model
from paintonce.plugins.transport.orders import Order, Quote
from paintonce.plugins.transport.replies import (
    BadKey,
    BadRequest,
    Busy,
    Done,
    Failed,
    NoCredit,
    Running,
    Task,
    Unclear,
    VendorError,
    read_json,
)
from paintonce.plugins.transport.words import excerpt

_BY_STATUS: dict[int, type[VendorError]] = {401: BadKey, 402: NoCredit, 403: BadKey, 408: Unclear, 429: Busy}
# A 403 that is about one model says nothing against the key, and must not pause the provider's other work.
_ABOUT_MODEL = re.compile(r"(?<![a-z])models?(?![a-z])|模型", re.IGNORECASE)
_ABOUT_ACCOUNT = re.compile(
    r"(invalid|incorrect|expired|missing).{0,12}(key|token)|(key|token).{0,12}(invalid|not valid|expired|revoked)"
    r"|authenticat|suspended|balance|credit|quota|余额|额度",
    re.IGNORECASE,
)
# Parsing a URL costs as much as the rest of a request, and most submits go to the same one.
_parsed = lru_cache(64)(httpx.URL)


class Endpoint(Protocol):
    """One account at a vendor. It adds the key, for the vendor's own hosts only, and applies the proxy."""

    @property
    def base_url(self) -> str: ...

    @property
    def options(self) -> Mapping[str, Any]:
        """The provider's `options` table in the config."""

    @property
    def key(self) -> str | None:
        """Only for a vendor that wants it in a body. None while an order is checked or priced."""

    async def send(self, request: httpx.Request) -> httpx.Response: ...


class Transport(ABC):
    """Translates between an `Order` and one vendor's HTTP, and sorts the vendor's errors.

    A transport never sends the request that costs money, and never retries, sleeps or downloads. It keeps
    no state between calls, because the next call may come in another process.
    """

    base_url: ClassVar[str]
    base_url_env: ClassVar[str | tuple[str, ...] | None] = None  # of several, the first one set is used
    takes_api_version: ClassVar[bool] = False  # whether the base URL may end in `?api-version=`
    url_suffix: ClassVar[str] = ""  # a pattern for what people write after the base URL, such as "/v1"
    key_headers: ClassVar[Mapping[str, str]] = {"Authorization": "Bearer {key}"}
    key_env: ClassVar[tuple[str, ...]] = ()  # the vendor's usual variables; the first one set is used
    preferred_key_env: ClassVar[str] = ""  # one of them that beats the others, as in the vendor's own client
    needs_key: ClassVar[bool] = True
    hosts: ClassVar[tuple[str, ...]] = ()  # the vendor's other hosts that may see the key; `*` is a wildcard
    free: ClassVar[bool] = False

    models: ClassVar[Mapping[str, Model]] = {}
    default_model: ClassVar[str]
    facts_hint: ClassVar[str] = "images = [1, 1]"  # how the config states that a model takes a photo
    former_default: ClassVar[str] = ""  # that of 0.1.0, which a data folder that bought from it keeps
    reserved: ClassVar[frozenset[str]] = frozenset()  # parameters that `-p` must not set behind our back
    option_names: ClassVar[frozenset[str]] = frozenset()  # what the provider's `options` table may hold
    codes: ClassVar[Mapping[str, type[VendorError]]] = {}  # the vendor's error codes, which beat the status
    # Errors that only their words tell apart, as patterns to find in "STATUS CODE: MESSAGE". They beat the codes.
    phrases: ClassVar[Mapping[str, type[VendorError]]] = {}
    retry_phrase: ClassVar[str] = ""  # a pattern that finds the seconds to wait in an error's words

    concurrency: ClassVar[int] = 16  # orders in flight per account
    submits_per_second: ClassVar[float | None] = None
    polls_per_second: ClassVar[float | None] = None
    task_lifetime: ClassVar[float] = 24 * 3600  # seconds for which a task is worth polling
    result_lifetime: ClassVar[float | None] = None  # the fewest seconds for which a result can be fetched

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint

    @abstractmethod
    def submit(self, order: Order) -> httpx.Request | Task:
        """Build the one request that costs money. With no server to ask, give the task itself."""

    def read_submit(self, response: httpx.Response, order: Order) -> Task | Done | Failed:
        """Read a 2xx answer to the submit. If this raises, the answer is kept for another reading."""
        raise NotImplementedError

    async def poll(self, task: Task, order: Order) -> Running | Done | Failed:
        """Look at a task once. Only `Failed` ends it: an exception means "ask again later"."""
        raise NotImplementedError

    async def prepare(self, order: Order) -> Order:
        """Make any free calls that the submit needs first, such as uploads. It may run more than once."""
        return order

    async def cancel(self, task: Task, order: Order) -> bool:
        """Ask the vendor to drop a task. True only if it confirms that the task is gone and costs nothing."""
        return False

    async def find(self, order: Order, sent_at: float) -> Task | None:
        """After a lost reply: the task made for `order.token`, if the vendor identifies it beyond doubt."""
        return None

    def can_find(self, order: Order) -> bool:
        """Whether `find` could ever identify this order's task."""
        return type(self).find is not Transport.find

    def usual_model(self) -> str:
        """The `default_model`, unless this account's URL says which model it serves."""
        return self.default_model

    def wants_seed(self, order: Order) -> bool:
        """Whether a redo or a repeat should get a seed of paintonce's own."""
        # A transport that can find a lost reply does so by that very seed, and sends it by itself.
        return not self.can_find(order)

    def economy(self) -> Economy | None:
        """The vendor's batch API, if this account has one. It serves the models whose facts give an `economy`."""
        return None

    async def read_model(self, name: str) -> Model | None:
        """The facts of an unlisted model, from the vendor's schema. None if the vendor has no such model.

        State only what the schema says. Raise if it cannot be had.
        """
        raise NotImplementedError

    async def search(self, text: str) -> list[Listing]:
        """The image models that the vendor's catalogue finds for these words."""
        raise NotImplementedError

    def check(self, order: Order) -> None:  # noqa: B027 - optional
        """Raise `BadInput` for what the model's facts cannot express. It runs per row, so it does no I/O."""

    def quote(self, order: Order) -> Quote:
        return Quote(free=True) if self.free else order.list_price()

    @classmethod
    def unlisted(cls, name: str) -> Model:
        """Facts to assume for a model that is not listed: everything that the transport can pass on."""
        return Model(
            name=name,
            listed=False,
            task=cls.poll is not Transport.poll,
            max_count=16,
            sides=(1, 16384),
            max_seed=2**63 - 1,
            negative=True,
        )

    @classmethod
    def normalize(cls, base_url: str) -> str:
        """Turn the ways in which people write this vendor's URL into the one that `request` extends."""
        return re.sub(f"({cls.url_suffix})$", "", base_url.rstrip("/"))

    @classmethod
    def auth(cls, key: str) -> Mapping[str, str]:
        return {name: value.format(key=key) for name, value in cls.key_headers.items()}

    def credentials(self, key: str) -> Mapping[str, str]:
        """The headers of `auth`, unless they depend on the account's URL or options."""
        return self.auth(key)

    @classmethod
    def variable(cls, name: str, environ: Mapping[str, str]) -> str:
        """The base URL or key that a variable stands for. A vendor's client may build it from several."""
        return environ[name].strip()

    def explain(self, body: Any) -> tuple[str, str]:
        """Pick the vendor's code and message out of a JSON error body."""
        error = body.get("error") or body
        if isinstance(error, str):
            return "", error
        return str(error.get("code") or ""), str(error.get("message") or error.get("detail") or "")

    def sort(self, status: int, code: str, message: str) -> type[VendorError]:
        for phrase, kind in self.phrases.items():
            if re.search(phrase, f"{status} {code}: {message}", re.DOTALL):
                return kind
        if code in self.codes:
            return self.codes[code]
        if status == 403 and self._is_about_one_model(f"{code} {message}"):
            return BadRequest
        return _BY_STATUS.get(status, BadRequest if 400 <= status < 500 else Unclear)

    def _is_about_one_model(self, words: str) -> bool:
        named = _ABOUT_MODEL.search(words) or any("-" in name and name in words for name in self.models)
        return bool(named) and not _ABOUT_ACCOUNT.search(words)

    def error(self, response: httpx.Response) -> VendorError:
        """Turn an answer that is not 2xx into an error, through `explain` and `sort`."""
        code = message = ""
        # Proxies and gateways answer in HTML or in JSON of any shape.
        with suppress(ValueError, AttributeError, LookupError, TypeError, RecursionError):
            code, message = self.explain(read_json(response))
        label = f"HTTP {response.status_code} {code}".strip()
        if not message:
            label += f" ({response.headers.get('content-type', 'no content type')})"
            message = excerpt(response.content) or response.headers.get("location", "empty body")
        kind = self.sort(response.status_code, code, message)
        hint = re.search(self.retry_phrase, message) if self.retry_phrase else None
        return kind(f"{label}: {message}", retry_after=_retry_after(response.headers, hint))

    def request(self, method: str, path: str, **parts: Any) -> httpx.Request:
        """A request for a path under the base URL, or for a whole URL. `parts` are httpx's."""
        if not path.startswith(("http://", "https://")):
            base, mark, version = self.endpoint.base_url.partition("#")[0].partition("?")
            path = f"{base}{path}{mark}{version}"
        return httpx.Request(method, _parsed(path), **parts)

    async def send(self, method: str, path: str, **parts: Any) -> httpx.Response:
        """Make a free call, and give the answer whatever its status."""
        return await self.endpoint.send(self.request(method, path, **parts))

    async def call(self, method: str, path: str, **parts: Any) -> Any:
        """Make a free call, and give its JSON or raise its error."""
        response = await self.send(method, path, **parts)
        if not response.is_success:
            raise self.error(response)
        return read_json(response)


def _retry_after(headers: httpx.Headers, hint: re.Match[str] | None) -> float | None:
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError):
        return email.utils.parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    return float(hint[1]) if hint else None

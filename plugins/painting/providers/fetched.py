"""Facts that were read from vendors' schemas. They are kept, so that queued work is built as it was checked."""

import asyncio
import datetime
import time
from collections import defaultdict
from contextlib import suppress
from weakref import WeakValueDictionary

import msgspec
from msgspec.structs import replace

from paintonce.plugins import Host, StorageError
from paintonce.plugins.painting.providers.endpoint import Account
from paintonce.plugins.painting.providers.network import NetworkError
from paintonce.plugins.transport import BadInput, BadKey, Model, VendorError

NO_SUCH_MODEL = "the vendor has no model of that name"
_NEEDED_SECONDS = 20
_OPTIONAL_SECONDS = 3  # for a request that can do without
_RETRY_SECONDS = 60
_MOST_FAILURES = 1000


class Fetched:
    """One provider's."""

    def __init__(self) -> None:
        self.models: dict[str, Model] = {}
        self.failures: dict[str, tuple[float, str]] = {}  # when the last reading failed, and why
        self.locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def is_due(self, name: str, *, needed: bool) -> bool:
        """Facts are read once a day. A failure is retried at once only for a request that has none."""
        if kept := self.models.get(name):
            if kept.fetched == _today():
                return False
        elif needed:
            return True
        return name not in self.failures or time.monotonic() - self.failures[name][0] > _RETRY_SECONDS


class FetchedFacts:
    def __init__(self, host: Host) -> None:
        self._host = host
        self.of: dict[tuple[str, str], Fetched] = defaultdict(Fetched)  # by provider and transport

    def load(self) -> None:
        for provider, transport, facts in self._host.db.execute(
            "SELECT provider, transport, facts FROM fetched_model"
        ):
            with suppress(msgspec.DecodeError):  # it is read again when it is needed
                model = msgspec.json.decode(facts, type=Model)
                self.of[provider, transport].models[model.name] = model

    async def read(self, provider: str, transport: str, account: Account, name: str, *, needed: bool) -> None:
        """Read a model's schema. A failure is only noted, and leaves the earlier facts in place."""
        fetched, asked_at = self.of[provider, transport], time.monotonic()
        kept = fetched.models.get(name)
        async with fetched.locks.setdefault(name, asyncio.Lock()):
            # Requests that come together share one reading.
            if fetched.models.get(name) is not kept or fetched.failures.get(name, (0, ""))[0] > asked_at:
                return
            model = await _ask(account, name, _NEEDED_SECONDS if needed else _OPTIONAL_SECONDS)
            if isinstance(model, str):
                if len(fetched.failures) >= _MOST_FAILURES:
                    fetched.failures.clear()
                fetched.failures[name] = time.monotonic(), model
                return
            model = replace(model, name=name, listed=True, fetched=_today())
            if model.estimate:
                model = replace(model, price_date=model.fetched)
            elif kept and kept.estimate:  # a price may need a key that this caller lacks
                model = replace(model, estimate=kept.estimate, price_date=kept.price_date)
            fetched.models[name] = model
            fetched.failures.pop(name, None)
        row = provider, transport, name, msgspec.json.encode(model).decode()
        with suppress(StorageError):
            await self._host.db.write(
                lambda tx: tx.execute("REPLACE INTO fetched_model VALUES (?, ?, ?, ?)", row)
            )


def in_words(account: Account, error: Exception) -> str:
    """Why a free call about models failed."""
    if isinstance(error, BadKey) and not account.fingerprint:
        return "that needs a key, and `paintonce keys` says how to give one"
    if isinstance(error, NetworkError | VendorError | BadInput):
        return account.scrub(error).rstrip(".")
    if isinstance(error, TimeoutError):
        return "the vendor did not answer in time"
    return "the vendor's answer has an unknown shape"


async def _ask(account: Account, name: str, seconds: float) -> Model | str:
    """The facts, or why there are none."""
    try:
        async with asyncio.timeout(seconds):
            model = await account.transport.read_model(name)
        # What is used now is what a restart would load.
        return msgspec.json.decode(msgspec.json.encode(model), type=Model) if model else NO_SUCH_MODEL
    except Exception as error:
        return in_words(account, error)


def _today() -> str:
    return datetime.date.today().isoformat()

"""Providers: a transport with the user's settings for it. Each is one queue."""

import asyncio
import datetime
import difflib
from collections import defaultdict
from collections.abc import Hashable, Iterable
from contextlib import suppress

from msgspec.structs import replace

from paintonce.plugins import BadInput, Capacity, Host, NotFound, suggest
from paintonce.plugins.painting.money import stated_prices
from paintonce.plugins.painting.providers.fetched import NO_SUCH_MODEL, Fetched, FetchedFacts
from paintonce.plugins.painting.providers.gate import Gate
from paintonce.plugins.painting.providers.outage_watch import OutageWatch
from paintonce.plugins.painting.providers.pacing import Limits, Pacer
from paintonce.plugins.painting.providers.polling import PollLimiter, PollSchedule
from paintonce.plugins.painting.providers.settings import ProviderSettings, Settings, url_complaint
from paintonce.plugins.transport import Model, Order, Quote, Transport, extend_models

TRANSPORTS = "register_transports"
_DOWNLOADS_AT_ONCE = 32
_POLLS_AT_ONCE = 64
_NOTICE = datetime.timedelta(days=30)  # of a retirement


class Traffic:
    """What has been learned of one provider's pace. It outlives a change of the config."""

    def __init__(self, outages: OutageWatch) -> None:
        self.outages = outages
        self.pacer = Pacer()
        self.poll_limiter = PollLimiter()
        self.schedules: dict[Hashable, PollSchedule] = defaultdict(PollSchedule)  # by kind of task
        self.gates: dict[str, Gate] = defaultdict(Gate)  # by model
        self.polls = asyncio.Semaphore(_POLLS_AT_ONCE)
        self.downloads = asyncio.Semaphore(_DOWNLOADS_AT_ONCE)
        self.trouble = ""  # why the last submit did not get through


class _TrafficByProvider(dict[str, Traffic]):
    def __init__(self, host: Host) -> None:
        self._host = host

    def __missing__(self, name: str) -> Traffic:
        return self.setdefault(name, Traffic(OutageWatch(self._host, name)))


class Provider:
    def __init__(
        self,
        name: str,
        settings: ProviderSettings,
        transport_name: str,
        transport: type[Transport],
        fetched: Fetched,
    ) -> None:
        self.name = name
        self.settings = settings
        self.transport_name = transport_name
        self.transport = transport
        url, versioned = settings.base_url, transport.takes_api_version
        if url and (complaint := url_complaint(url, takes_api_version=versioned)):
            raise ValueError(f"base_url {complaint}")
        if unknown := settings.options.keys() - transport.option_names:
            option = min(unknown)
            raise ValueError(f"unknown key `options.{option}`. {suggest(option, transport.option_names)}")
        self.fetched = fetched
        self._has_schemas = transport.read_model is not Transport.read_model
        # A table that only marks the mask of an unlisted model keeps what is assumed of that model.
        amended = {
            name: transport.unlisted(name)
            for name, table in settings.models.items()
            if "mask" in table and not table.keys() & {"images", "like"} and name not in transport.models
        }
        self.models = extend_models({**transport.models, **amended}, settings.models)
        self._aliases = {alias: name for name, model in self.models.items() for alias in model.aliases}
        self._prices = {self._true_name(name): price for name, price in settings.prices.items()}
        for name in [*self._prices, *settings.models]:
            self.models[name] = self._with_own_price(self.models.get(name) or self._assumed(name))
        self._over_fetched: dict[
            str, tuple[Model, Model]
        ] = {}  # the vendor's facts, and the config over them

        self.concurrency = settings.concurrency or transport.concurrency
        rate = settings.requests_per_second
        self._documented = documented = not (rate or settings.concurrency)
        self._submits_per_second = transport.submits_per_second if documented else rate
        self.polls_per_second = transport.polls_per_second if documented else rate

    @property
    def needs_key(self) -> bool:
        return self.transport.needs_key and not self.settings.free

    def lists(self, name: str) -> bool:
        return name in self.models or name in self._aliases

    def unlisted_note(self, name: str) -> str:
        """For a model that is not listed, a word on that, with the listed one that may have been meant."""
        if self.lists(name) or self.model(name).fetched:
            return ""
        said = f"{self.name}/{name} is not a listed model, so its options go out unchecked."
        if (why := self.why_unread(name)) == NO_SUCH_MODEL:
            said = f"{self.name}/{name} is not a listed model, and the vendor's catalogue does not have it."
        elif why:
            said += f" Its schema could not be read: {why}."
        return said + self.close_match(name)

    def close_match(self, name: str) -> str:
        close = difflib.get_close_matches(name, {*self.models, *self._aliases} - {name}, 1)
        return f" Did you mean {self.name}/{close[0]}?" if close else ""

    def reads_schema(self, name: str) -> bool:
        """Whether the vendor is asked for this model's facts. The built-in list beats them."""
        return (
            self._has_schemas
            and name not in self.transport.models
            and "like" not in self.settings.models.get(name, ())
        )

    def why_unread(self, name: str) -> str:
        """Empty unless the model's facts should come from its schema, and there are none."""
        if not self.reads_schema(name) or name in self.fetched.models:
            return ""
        return self.fetched.failures.get(name, (0, "the vendor was not asked"))[1]

    def model(self, name: str) -> Model:
        name = self._true_name(name)
        if (facts := self.fetched.models.get(name)) and self.reads_schema(name):
            if self._over_fetched.get(name, (None,))[0] is not facts:
                amended = extend_models({name: facts}, {name: self.settings.models.get(name, {})})[name]
                self._over_fetched[name] = facts, self._with_own_price(amended)
            return self._over_fetched[name][1]
        return self.models.get(name) or self._assumed(name)

    def _true_name(self, name: str) -> str:
        return name if name in self.models else self._aliases.get(name, name)

    def _assumed(self, name: str) -> Model:
        return replace(self.transport.unlisted(name), listed=False)

    def _with_own_price(self, model: Model) -> Model:
        if price := self._prices.get(model.name):
            return replace(model, price=price, prices=(), price_date="", own_price=True)
        is_own = self.settings.models.get(model.name, {}).keys() & {"price", "prices"}
        return replace(model, own_price=True) if is_own else model

    def limits(self, name: str | None) -> Limits:
        """The stated limits of one model, or of the provider as a whole, whose concurrency is the queue's."""
        if name is None:
            return Limits(None, self._submits_per_second)
        model = self.model(name)
        own = self._documented or self.settings.models.get(model.name, {}).keys() & {"tasks", "per_second"}
        return Limits(model.tasks, model.per_second) if own else Limits()

    def require_on_sale(self, model: Model) -> None:
        if not is_retired(model):
            return
        instead = f"Use -m {self.name}/{model.successor}." if model.successor else "Choose another model."
        raise BadInput(
            f"{self.name}/{model.name} was retired on {model.retires}.",
            f"{instead} If it is still sold to you, give a later `retires` under {self.table(model)}.",
            code="MODEL_RETIRED",
        )

    def retirement_note(self, model: Model) -> str:
        if not model.retires or model.retires - datetime.date.today() > _NOTICE:
            return ""
        successor = f" Its successor is {self.name}/{model.successor}." if model.successor else ""
        return (
            f"{self.name}/{model.name} retires on {model.retires}, and is not bought from then on.{successor}"
        )

    def table(self, model: Model) -> str:
        """Where the user states a model's facts."""
        return f'[providers.{self.name}.models."{model.name}"] in the config'

    def quote(self, transport: Transport, order: Order) -> Quote:
        """The price of buying it now. Raises `BadInput` if the model is no longer sold."""
        self.require_on_sale(order.model)
        if self.settings.free:
            return Quote(free=True)
        quote = order.list_price() if order.model.own_price else transport.quote(order)
        if quote.free and self.settings.free is False:
            quote = order.list_price()
        return stated_prices.applied(quote, order)


def is_retired(model: Model) -> bool:
    return model.retires is not None and model.retires <= datetime.date.today()


class Providers:
    def __init__(self, host: Host) -> None:
        self._host = host
        self.traffic = _TrafficByProvider(host)
        self.facts = FetchedFacts(host)
        self._made: dict[str, Provider] = {}
        self._unconfigured = ProviderSettings()

    def names(self) -> list[str]:
        return sorted({*self._host.settings(Settings).providers, *self._host.registered(TRANSPORTS)})

    def get(self, name: str) -> Provider:
        settings = self._host.settings(Settings).providers.get(name, self._unconfigured)
        provider = self._made.get(name)
        if not provider or (provider.settings is not settings and provider.settings != settings):
            provider = self._made[name] = self._make(name, settings)
        return provider

    def working(self, names: Iterable[str] | None = None) -> list[Provider]:
        found = []
        for name in self.names() if names is None else names:
            with suppress(BadInput):
                found.append(self.get(name))
        return found

    def transport(self, name: str) -> type[Transport]:
        if name not in (installed := self._host.registered(TRANSPORTS)):
            raise NotFound.among(name, installed, "transport")
        transport: type[Transport] = self._host.load(TRANSPORTS, name)
        return transport

    def capacity(self, name: str, model: str | None) -> Capacity:
        try:
            limits = self.get(name).limits(model)
        except BadInput:
            return Capacity()  # a job must run to say what is wrong
        traffic = self.traffic[name]
        return Capacity(*traffic.pacer.room(model, limits), traffic.trouble)

    def has_tasks(self, name: str, model: str) -> bool:
        with suppress(BadInput):
            provider = self.get(name)
            return provider.transport.poll is not Transport.poll and provider.model(model).task
        return True

    def task_lifetime(self, transport: str) -> float:
        with suppress(BadInput):
            return self.transport(transport).task_lifetime
        return Transport.task_lifetime

    def _make(self, name: str, settings: ProviderSettings) -> Provider:
        if name not in self.names():
            error = NotFound.among(name, self.names(), "provider")
            raise NotFound(error.message, error.next_step, code="UNKNOWN_PROVIDER")
        transport_name = settings.transport or name
        try:
            transport = self.transport(transport_name)
            return Provider(name, settings, transport_name, transport, self.facts.of[name, transport_name])
        except (ValueError, NotFound) as error:
            where = f"[providers.{name}] in {self._host.paths.config}"
            raise BadInput(
                f"{where} cannot be used: {error}", "Correct the file and try again.", code="BAD_CONFIG"
            ) from None

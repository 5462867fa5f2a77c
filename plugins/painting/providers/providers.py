"""Providers: a transport with the user's settings for it. Each is one queue."""

import asyncio
import difflib
from collections import defaultdict
from collections.abc import Hashable, Iterable
from contextlib import suppress

from msgspec.structs import replace

from paintonce.plugins import BadInput, Capacity, Host, NotFound, suggest
from paintonce.plugins.painting.providers.gate import Gate
from paintonce.plugins.painting.providers.outage_watch import OutageWatch
from paintonce.plugins.painting.providers.pacing import Limits, Pacer
from paintonce.plugins.painting.providers.polling import PollLimiter, PollSchedule
from paintonce.plugins.painting.providers.settings import ProviderSettings, Settings, url_complaint
from paintonce.plugins.transport import Model, Order, Quote, Transport, extend_models

TRANSPORTS = "register_transports"
_DOWNLOADS_AT_ONCE = 32
_POLLS_AT_ONCE = 64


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
        self, name: str, settings: ProviderSettings, transport_name: str, transport: type[Transport]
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
        # A table that only marks the mask of an unlisted model keeps what is assumed of that model.
        amended = {
            name: transport.unlisted(name)
            for name, table in settings.models.items()
            if "mask" in table and not table.keys() & {"images", "like"} and name not in transport.models
        }
        self.models = extend_models({**transport.models, **amended}, settings.models)
        self._aliases = {alias: name for name, model in self.models.items() for alias in model.aliases}
        for model_name, price in settings.prices.items():
            model = self.model(model_name)
            self.models[model.name] = replace(model, price=price, prices=(), price_date="", own_price=True)
        for model_name, table in settings.models.items():
            if table.keys() & {"price", "prices"}:
                self.models[model_name] = replace(self.models[model_name], own_price=True)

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
        if self.lists(name):
            return ""
        close = difflib.get_close_matches(name, [*self.models, *self._aliases], 1)
        guess = f" Did you mean {self.name}/{close[0]}?" if close else ""
        return f"{self.name}/{name} is not a listed model, so its options go out unchecked.{guess}"

    def model(self, name: str) -> Model:
        name = name if name in self.models else self._aliases.get(name, name)
        return self.models.get(name) or replace(self.transport.unlisted(name), listed=False)

    def limits(self, name: str | None) -> Limits:
        """The stated limits of one model, or of the provider as a whole, whose concurrency is the queue's."""
        if name is None:
            return Limits(None, self._submits_per_second)
        model = self.model(name)
        own = self._documented or self.settings.models.get(model.name, {}).keys() & {"tasks", "per_second"}
        return Limits(model.tasks, model.per_second) if own else Limits()

    def quote(self, transport: Transport, order: Order) -> Quote:
        if self.settings.free:
            return Quote(free=True)
        if order.model.own_price:
            return order.list_price()
        quote = transport.quote(order)
        return order.list_price() if quote.free and self.settings.free is False else quote


class Providers:
    def __init__(self, host: Host) -> None:
        self._host = host
        self.traffic = _TrafficByProvider(host)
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
            return Provider(name, settings, transport_name, self.transport(transport_name))
        except (ValueError, NotFound) as error:
            where = f"[providers.{name}] in {self._host.paths.config}"
            raise BadInput(
                f"{where} cannot be used: {error}", "Correct the file and try again.", code="BAD_CONFIG"
            ) from None

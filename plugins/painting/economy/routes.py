"""Which models can be bought in economy, and what the user is told of the two routes."""

import shlex
from collections import Counter
from collections.abc import Iterable
from decimal import Decimal

from paintonce.ipc.paintings import Routes
from paintonce.plugins import BadInput, Caller, Host, Pause, Problem, Transaction
from paintonce.plugins.painting.money import ledger
from paintonce.plugins.painting.providers.accounts import Vendor
from paintonce.plugins.painting.providers.providers import Provider
from paintonce.plugins.painting.requests.spec import Spec
from paintonce.plugins.painting.services import Services
from paintonce.plugins.transport import Model, Quote, Transport, VendorError

NO_ECONOMY = "NO_ECONOMY"


def require(provider: Provider, model: Model, transport: Transport) -> None:
    if not (model.economy and transport.economy()):
        said = f"{provider.name}/{model.name} cannot be bought with --economy, as it has no half-price batch API."
        others = _known_to_work(provider, model) if transport.economy() else ""
        others = others or "`paintonce models --supports economy` lists the models that have one."
        raise BadInput(said, f"{others} For the full price, give --no-economy.", code=NO_ECONOMY)


def compare(services: Services, caller: Caller, wanted: Iterable[tuple[str, Spec, Quote]]) -> Routes | None:
    """What the same pictures cost by each route, if they all have both. Each comes with its provider's name."""
    direct, cheap, wait = [], [], 0.0
    alike = Counter((name, spec.model, spec.economy, quote) for name, spec, quote in wanted)
    for (name, model_name, is_economy, quote), count in alike.items():
        provider = services.providers.get(name)
        model = provider.model(model_name)
        if not (model.economy and (economy := services.accounts.checker(provider, caller).economy())):
            return None
        rate, wait = Decimal(str(model.economy)), max(wait, economy.wait)
        direct += [_times(quote, 1 / rate) if is_economy else quote] * count
        cheap += [quote if is_economy else _times(quote, rate)] * count
    return Routes(ledger.total(direct), ledger.total(cheap), wait) if direct else None


def pause(host: Host, vendor: Vendor, refusal: VendorError, tx: Transaction) -> None:
    """No other route or model is ever tried unasked."""
    painting = vendor.painting
    job = host.jobs.rows(tx, [painting.job]).get(painting.job)
    batch, said = job.batch if job else "", vendor.account.scrub(refusal).rstrip(".")
    resume = f"`paintonce resume {shlex.quote(batch or vendor.name)}`"
    ways = [f"For the full price, give your `redo` again with --no-economy, and then run {resume}."]
    if batch:
        ways = [
            _known_to_work(vendor.provider, vendor.order.model),
            f"For the full price: `paintonce rerun {shlex.quote(batch)} --no-economy`.",
            f"To try again: {resume}.",
        ]
    message = f"{vendor.name} refused an economy batch of {painting.spec.model}, and charged nothing: {said}."
    host.jobs.pause(tx, Pause(vendor.name, batch, Problem(NO_ECONOMY, message, " ".join(filter(None, ways)))))


def _known_to_work(provider: Provider, but: Model) -> str:
    models = provider.models.values()
    names = [f"{provider.name}/{m.name}" for m in models if m.economy and not m.economy_doubtful and m != but]
    said = f"These are known to work in economy: {', '.join(names)}. Give one to `paintonce batch` with -m."
    return said if names else ""


def _times(quote: Quote, factor: Decimal) -> Quote:
    expected, worst = (each.times(factor) if each else None for each in (quote.expected, quote.worst))
    return Quote(expected, worst, quote.free)

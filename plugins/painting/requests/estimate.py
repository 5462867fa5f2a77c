"""Check, price or identify one request, without making it."""

import asyncio

from paintonce.ipc.paintings import Estimate, Identity
from paintonce.ipc.paintings import Painting as Request
from paintonce.plugins import Caller
from paintonce.plugins.painting.money import ledger, overruns, stated_prices
from paintonce.plugins.painting.providers.providers import Provider
from paintonce.plugins.painting.requests import checks, facts, fetching
from paintonce.plugins.painting.requests.identity import identity
from paintonce.plugins.painting.requests.models import choose_model
from paintonce.plugins.painting.requests.spec import Spec
from paintonce.plugins.painting.services import Services
from paintonce.plugins.transport import Model, Quote


async def estimate(services: Services, request: Request, caller: Caller) -> Estimate:
    provider, model = await facts.model_for(services, request, caller)
    inputs = await fetching.inputs_of(services, request, model, caller)
    spec, quote = await check_and_price(services, request, caller, provider, model, inputs)
    return Estimate(f"{provider.name}/{spec.model}", ledger.total([quote]))


async def identify(services: Services, request: Request, caller: Caller) -> Identity:
    """It checks nothing against the model's facts, which may have changed since the picture was bought."""
    provider, model = choose_model(services.host, services.accounts, request.model, caller)
    inputs = await fetching.inputs_of(services, request, model, caller, is_repeat=True)
    asked = await asyncio.to_thread(checks.as_asked, request, model.name, inputs)
    return Identity(
        digest=identity(provider.name, asked),
        model=f"{provider.name}/{model.name}",
        aliases=[f"{provider.name}/{alias}" for alias in model.aliases],
        size=asked.size.text() if asked.size else None,
        aspect=asked.aspect,
    )


async def check_and_price(
    services: Services,
    request: Request,
    caller: Caller,
    provider: Provider,
    model: Model,
    inputs: checks.Inputs,
) -> tuple[Spec, Quote]:
    stated_prices.check(request.price)
    checks.check_prompt(request.prompt, provider, model)
    if request.images or request.mask:
        spec = await asyncio.to_thread(checks.check_options, request, provider, model, inputs)
    else:
        spec = checks.check_options(request, provider, model, inputs)
    transport, order = services.accounts.checker(provider, caller), spec.order(model, price=request.price)
    transport.check(order)
    quote = provider.quote(transport, order)
    return spec, overruns.applied(services.host.db, provider.name, model, quote)


def notes(request: Request, provider: Provider, model: Model, quote: Quote) -> list[str]:
    priced = stated_prices.notes(request.price, [(f"{provider.name}/{model.name}", quote)])
    return [*filter(None, [provider.retirement_note(model)]), *priced]

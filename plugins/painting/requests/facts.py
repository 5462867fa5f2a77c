"""Getting an unlisted model's facts from its vendor before a request is checked, and again before it is bought."""

from contextlib import suppress

from paintonce.ipc.paintings import Painting as Request
from paintonce.plugins import BadInput, Caller, Fail, Snooze
from paintonce.plugins.painting.providers.accounts import Vendor
from paintonce.plugins.painting.providers.fetched import NO_SUCH_MODEL
from paintonce.plugins.painting.providers.providers import Provider
from paintonce.plugins.painting.requests import checks
from paintonce.plugins.painting.requests.models import choose_model
from paintonce.plugins.painting.services import Services
from paintonce.plugins.transport import Model

_RETRY_SECONDS = 30


async def model_for(services: Services, request: Request, caller: Caller) -> tuple[Provider, Model]:
    provider, model = choose_model(services.host, services.accounts, request.model, caller)
    if not provider.reads_schema(model.name):
        return provider, model
    await learn(services, provider, model.name, caller, needed=bool(checks.lacking(request, model)))
    return provider, provider.model(model.name)


async def learn(services: Services, provider: Provider, name: str, caller: Caller, *, needed: bool) -> None:
    """It never raises: the checks say what cannot be done without the facts."""
    if provider.reads_schema(name) and provider.fetched.is_due(name, needed=needed):
        with suppress(BadInput):  # a bad key or proxy is named by what follows
            account = services.accounts.for_browsing(provider, caller)
            needed = needed and name not in provider.fetched.models
            await services.providers.facts.read(
                provider.name, provider.transport_name, account, name, needed=needed
            )


async def confirm(services: Services, vendor: Vendor) -> None:
    """Just before buying. While the painting waited, its model may have retired or its facts changed."""
    provider, spec, model = vendor.provider, vendor.painting.spec, vendor.order.model
    try:
        provider.require_on_sale(model)
        if not provider.reads_schema(model.name):
            return
        lacking = checks.lacking(spec, model)
        if lacking and not model.fetched:
            # 0.1.0 queued it on a guess, or the config has lost its table.
            await services.providers.facts.read(
                provider.name, provider.transport_name, vendor.account, model.name, needed=True
            )
            if (why := provider.why_unread(model.name)) != NO_SUCH_MODEL:
                raise (
                    Snooze(_RETRY_SECONDS, str(checks.unread(provider, model, lacking))) if why else Snooze(0)
                )
            raise checks.unread(provider, model, lacking)
        if lacking:
            raise BadInput(
                f"{vendor.painting.model} does not take this {' or '.join(lacking)}.",
                "Leave that out, and ask again.",
            )
        checks.check_params(spec.params, model, vendor.painting.model)
        vendor.account.transport.check(vendor.order)
    except BadInput as fault:
        raise Fail(fault.code, f"{fault.message} Nothing was sent.", fault.next_step) from None

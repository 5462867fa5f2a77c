"""An app's request joins the purchase that it repeats, or is admitted as a new one. One transaction decides."""

import asyncio
import time
from collections.abc import Iterable
from contextlib import suppress

from msgspec.structs import replace

from paintonce.ipc.apps import AppPaint, digest
from paintonce.ipc.paintings import Paint
from paintonce.plugins import BadInput, Caller, PaintonceError, Transaction
from paintonce.plugins.painting.apps import registry, repeats, translation
from paintonce.plugins.painting.apps.tries import Servers, Try, jobs_of
from paintonce.plugins.painting.purchases import conversion
from paintonce.plugins.painting.purchases.rejoin import fetch_if_missing
from paintonce.plugins.painting.requests import admission, checks, facts
from paintonce.plugins.painting.requests.identity import identity
from paintonce.plugins.painting.requests.inputs import Inputs
from paintonce.plugins.painting.requests.url_copies import UrlCopies
from paintonce.plugins.painting.services import Services
from paintonce.plugins.painting.sql import insert, update


async def buy_or_join(services: Services, servers: Servers, request: AppPaint, server: Caller) -> None:
    host = services.host
    if Try.find(host.db, request.try_id):
        return  # the call was sent again after a restart
    app = registry.owner(host.db, request.token_sha256)
    caller, fit = server._replace(client=app), _check_size(request.size)
    provider, model = translation.choose(services, registry.aliases_of(host.db, app), request.model, caller)
    asked, inputs = translation.as_asked(request, model), Inputs(UrlCopies(host))
    await facts.learn(services, provider, model.name, caller, needed=bool(checks.lacking(asked, model)))
    model = provider.model(model.name)
    if request.images or request.mask:
        await asyncio.to_thread(checks.as_asked, asked, model.name, inputs)  # this reads the files
    unscoped = identity(provider.name, checks.as_asked(asked, model.name, inputs))
    scoped = digest(f"{unscoped} {request.user}") if request.user else unscoped

    async def prepare(wanted: Paint) -> list[admission.Admit]:
        own_seed, parts = wanted.seed is None, translation.as_sent(wanted, model)
        try:
            return [
                (await admission.prepare(services, part, caller, provider, model, inputs, own_seed=own_seed))[
                    0
                ]
                for part in parts
            ]
        except BadInput as error:
            if not wanted.size or error.code != BadInput.default_code:
                raise
        # Apps always send a size, but some edits and workflows take none. The picture is fitted all the same.
        return await prepare(replace(wanted, size=None))

    # A repeat is answered even if it could not be bought now, as when its first try used up the cap.
    parts, refusal = [], None
    try:
        parts = await prepare(asked)
    except PaintonceError as error:
        refusal = error

    def buy(tx: Transaction, number: int, positions: Iterable[int]) -> None:
        if refusal:
            raise refusal
        for position in positions:
            if position < len(parts):  # the model's facts may have changed since the first try
                row = parts[position](tx), number, position
                tx.execute("REPLACE INTO app_painting (painting, request, position) VALUES (?, ?, ?)", row)

    def decide(tx: Transaction) -> int | None:
        registry.owner(tx, request.token_sha256)
        if server.has_left():
            raise BadInput("The server has gone, and the app's retry may have been bought by now.")
        tried = {"tried_at": time.time(), "retry_count": request.retry_count}
        number = joined = repeats.find(host, tx, app, scoped, request, servers.awaited(tx))
        if number:
            update(tx, "app_request", {"number": number}, **tried)
            missing = repeats.missing_parts(host, tx, number)
            if len(missing) == len(jobs_of(tx, number)):
                buy(tx, number, missing)
            elif missing:
                with suppress(PaintonceError):  # what it has is given all the same
                    buy(tx, number, missing)
        else:
            number = insert(tx, "app_request", app=app, identity=scoped, key=request.key, **tried)
            buy(tx, number, range(len(parts)))
        wanted = {"format": request.format, "fit": fit, "touched_at": time.time()}
        insert(tx, "app_try", id=request.try_id, app=app, request=number, server=request.server, **wanted)
        servers.forget_old_tries(tx)
        return joined

    if joined := await host.db.write(decide):
        for job in host.jobs.view(host.db, jobs_of(host.db, joined)):
            await fetch_if_missing(services, job, caller, delivered=False)


def _check_size(size: str | None) -> str:
    try:
        return conversion.check_fit(size)
    except BadInput as error:
        raise BadInput(error.message.replace("--fit", "The size"), error.next_step) from None

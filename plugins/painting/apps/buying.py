"""An app's request joins the purchase that it repeats, or is admitted as a new one. One transaction decides."""

import asyncio
import time
from contextlib import suppress
from typing import NamedTuple

import msgspec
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
from paintonce.plugins.painting.requests.spec import decode_spec
from paintonce.plugins.painting.requests.url_copies import UrlCopies
from paintonce.plugins.painting.services import Services
from paintonce.plugins.painting.sql import insert, update

_PARTS = """SELECT position, spec FROM app_painting AS part JOIN painting ON number = part.painting
    WHERE part.request = ?"""


class _Part(NamedTuple):
    pictures: int
    admit: admission.Admit


class _Offer(NamedTuple):
    """What the request would buy now. A repeat is answered even if that is refused, as when the cap is used up."""

    identity: str  # empty if its model is not known
    parts: list[_Part]
    refusal: PaintonceError | None = None


async def buy_or_join(services: Services, servers: Servers, request: AppPaint, server: Caller) -> None:
    host = services.host
    # After a restart the call is sent again, and the fetch may be all that it has left to do.
    if not Try.find(host.db, request.try_id) and not await _admit(services, servers, request, server):
        return
    if not (one := Try.find(host.db, request.try_id)):
        return  # the app has been removed, which its wait reports
    for job in host.jobs.view(host.db, jobs_of(host.db, one.request)):
        # An error from this call says that nothing was billed. The job's own failure says what was.
        with suppress(PaintonceError):
            await fetch_if_missing(services, job, server._replace(client=one.app), delivered=False)


async def _admit(services: Services, servers: Servers, request: AppPaint, server: Caller) -> bool:
    """Record the try, and say whether it joined an earlier request."""
    host = services.host
    app, fit = registry.owner(host.db, request.token_sha256), _check_size(request.size)
    inputs = Inputs(UrlCopies(host))
    spelling = await _spelling(request, inputs)
    offer = await _offer(services, request, server._replace(client=app), inputs)
    names = repeats.Names(app, offer.identity, spelling)

    def decide(tx: Transaction) -> bool:
        registry.owner(tx, request.token_sha256)
        if server.has_left():
            raise BadInput("The server has gone, and the app's retry may have been bought by now.")
        tried = {"tried_at": time.time(), "retry_count": request.retry_count, "spelling": spelling}
        number = joined = repeats.find(host, tx, names, request, servers.awaited(tx))
        if number:
            update(tx, "app_request", {"number": number}, **tried)
            _buy_missing(tx, number, offer, repeats.missing_parts(host, tx, number))
        else:
            number = insert(tx, "app_request", app=app, identity=offer.identity, key=request.key, **tried)
            _buy_all(tx, number, offer)
        wanted = {"format": request.format, "fit": fit, "touched_at": time.time()}
        insert(tx, "app_try", id=request.try_id, app=app, request=number, server=request.server, **wanted)
        servers.forget_old_tries(tx)
        return bool(joined)

    return await host.db.write(decide)


async def _spelling(request: AppPaint, inputs: Inputs) -> str:
    """A digest of what the app sent, less what differs between tries. Its pictures count by their content."""
    paths = [*request.images, request.mask] if request.mask else request.images
    contents = {path: (await asyncio.to_thread(inputs.image, path)).name for path in paths}
    sent = replace(request, token_sha256="", try_id="", server="", key=None, retry_count=0)
    sent = replace(sent, images=[contents[path] for path in sent.images], mask=contents.get(sent.mask or ""))
    return digest(msgspec.json.encode(sent, order="sorted").decode())


async def _offer(services: Services, request: AppPaint, caller: Caller, inputs: Inputs) -> _Offer:
    try:
        aliases = registry.aliases_of(services.host.db, caller.client)
        provider, model = translation.choose(services, aliases, request.model, caller)
        asked = translation.as_asked(request, model)
        await facts.learn(services, provider, model.name, caller, needed=bool(checks.lacking(asked, model)))
        model = provider.model(model.name)
        unscoped = identity(provider.name, checks.as_asked(asked, model.name, inputs))
    except PaintonceError as error:
        return _Offer("", [], error)
    scoped = digest(f"{unscoped} {request.user}") if request.user else unscoped

    async def prepare(wanted: Paint) -> list[_Part]:
        own_seed, sent, parts = wanted.seed is None, translation.as_sent(wanted, model), []
        try:
            for part in sent:
                admit, _ = await admission.prepare(
                    services, part, caller, provider, model, inputs, own_seed=own_seed
                )
                parts.append(_Part(part.n, admit))
            return parts
        except BadInput as error:
            if not wanted.size or error.code != BadInput.default_code:
                raise
        # Apps always send a size, but some edits and workflows take none. The picture is fitted all the same.
        return await prepare(replace(wanted, size=None))

    try:
        return _Offer(scoped, await prepare(asked))
    except PaintonceError as error:
        return _Offer(scoped, [], error)


def _buy_all(tx: Transaction, request: int, offer: _Offer) -> None:
    if offer.refusal:
        raise offer.refusal
    for position, part in enumerate(offer.parts):
        _buy(tx, request, position, part)


def _buy_missing(tx: Transaction, request: int, offer: _Offer, missing: list[int]) -> None:
    if not missing:
        return
    counts = {position: decode_spec(spec).n for position, spec in tx.execute(_PARTS, (request,))}
    if len(missing) == len(counts):
        tx.execute("DELETE FROM app_painting WHERE request = ?", (request,))
        _buy_all(tx, request, offer)
    # If the model now splits the request in another way, the new parts would not add up to `n` with the old.
    elif dict(enumerate(part.pictures for part in offer.parts)) == counts:
        with suppress(PaintonceError):  # what it has is given all the same
            for position in missing:
                _buy(tx, request, position, offer.parts[position])


def _buy(tx: Transaction, request: int, position: int, part: _Part) -> None:
    row = part.admit(tx), request, position
    tx.execute("REPLACE INTO app_painting (painting, request, position) VALUES (?, ?, ?)", row)


def _check_size(size: str | None) -> str:
    try:
        return conversion.check_fit(size)
    except BadInput as error:
        raise BadInput(error.message.replace("--fit", "The size"), error.next_step) from None

"""The redo dialog's two calls: the offer, and buying it."""

from contextlib import suppress

from msgspec.structs import replace

from paintonce import AsyncClient, BadInput, Price, Redo
from paintonce.ipc.batches import BATCH_RECIPE, BatchRef
from paintonce.ipc.gallery import MAX_POSITIONS, PLACES, SEARCH, Gallery, Places, Search
from paintonce.review import summaries


class Asking(Gallery, kw_only=True):
    add: str = ""
    economy: bool | None = None  # None: as the batch last ran


class Confirmation(Gallery, kw_only=True):
    quote: Redo


async def offer(client: AsyncClient, asked: Asking) -> object:
    economy = asked.economy
    if economy is None and asked.name:
        with suppress(BadInput):  # a batch from 0.1.0 has no recipe
            economy = bool((await client.call(BATCH_RECIPE, BatchRef(asked.name))).economy)
    # The quote names its route, so a rerun by the other one cannot change what it buys.
    return summaries.offer(await _quote(client, asked.name, asked.add, economy))


async def buy(client: AsyncClient, confirmed: Confirmation) -> int:
    """Buys what was quoted and is rejected still. The daemon buys a quoted take only once."""
    quoted = confirmed.quote
    now = await _quote(client, confirmed.name, quoted.add, quoted.economy)
    still = {(new.picture, new.take) for new in now.takes}
    wanted = [new for new in quoted.takes if (new.picture, new.take) in still]
    return (await client.redo(replace(quoted, takes=wanted))).count if wanted else 0


async def _quote(client: AsyncClient, name: str, add: str, economy: bool | None) -> Redo:
    if name:
        return await client.quote_redo(batch=name, add=add, economy=economy)
    positions = (await client.call(SEARCH, Search(verdict="rejected"))).positions
    jobs = [
        place.job.id
        for start in range(0, len(positions), MAX_POSITIONS)
        for place in await client.call(PLACES, Places(positions=positions[start:][:MAX_POSITIONS]))
    ]
    quote = await client.quote_redo(jobs, add=add) if jobs else Redo(takes=[], price=Price(), add=add)
    return replace(quote, routes=None)  # economy is for batches

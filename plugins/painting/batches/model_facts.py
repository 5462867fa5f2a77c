"""Reading the schemas of a batch's unlisted models, before it is planned."""

import asyncio
from contextlib import suppress

from msgspec.structs import replace

from paintonce.ipc.batches import Batch, split_template
from paintonce.plugins import BadInput
from paintonce.plugins.painting.batches import default_models
from paintonce.plugins.painting.batches.rows import Rows
from paintonce.plugins.painting.batches.templates import RowTemplates
from paintonce.plugins.painting.batches.tickets import Ticket
from paintonce.plugins.painting.requests import facts
from paintonce.plugins.painting.services import Services
from paintonce.plugins.painting.sql import first

_MOST_MODELS = 100  # so that the wrong column does not become thousands of calls
_AT_ONCE = 6


async def fetch(services: Services, request: Batch, ticket: Ticket) -> None:
    """A schema that cannot be had raises nothing here. The plan meets it as a fault."""
    templates, kept = request.templates, {}
    named: list[str | None] = [*templates.models] or [None]
    if any(len(split_template(text)) > 1 for text in templates.models):
        named = await asyncio.to_thread(_filled_in, request)
    is_known = first(services.host.db, "SELECT 1 FROM batch WHERE name = ?", (ticket.name,))
    if is_known and any("/" not in (name or "").strip("/ ") for name in named):
        kept = await services.host.db.scan(lambda db: default_models.kept(db, ticket.name, request))
    models, unlisted = default_models.BatchModels(services, ticket.caller, kept), []
    for name in named[:_MOST_MODELS]:
        with suppress(BadInput):
            provider, model = models.choose(name)
            if provider.reads_schema(model.name):
                unlisted.append((provider, model.name))
    options = templates.size, templates.aspect, templates.seeds, templates.negative, templates.images
    needed, waiting = any(options) or templates.n != "1", ticket.progress.step
    for start in range(0, len(unlisted), _AT_ONCE):
        ticket.report("reading schemas", start, len(unlisted))
        group = unlisted[start : start + _AT_ONCE]
        await asyncio.gather(*(facts.learn(services, *each, ticket.caller, needed=needed) for each in group))
        ticket.report(waiting)


def _filled_in(request: Batch) -> list[str | None]:
    rows = Rows(request)
    form = RowTemplates(replace(request, table=rows.table), default_out="")
    form.check_size(chosen := [rows.table.rows[number] for number in rows.chosen])
    found: dict[str | None, None] = {}
    for row in chosen:
        for text in request.templates.models:
            with suppress(BadInput):
                found[form.fill(text, row)] = None
    return list(found)

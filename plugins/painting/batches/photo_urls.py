"""Fetching the photos that a batch's chosen rows give by URL, before it is planned."""

import asyncio
from functools import partial

from msgspec.structs import replace

from paintonce.ipc.batches import Batch
from paintonce.plugins.painting.batches.rows import Rows
from paintonce.plugins.painting.batches.templates import RowTemplates
from paintonce.plugins.painting.batches.tickets import Ticket
from paintonce.plugins.painting.requests import fetching
from paintonce.plugins.painting.requests.url_copies import UrlCopies
from paintonce.plugins.painting.services import Services


async def fetch(services: Services, request: Batch, ticket: Ticket) -> UrlCopies:
    """A URL that fails raises nothing here. The plan meets it as a fault of its rows."""
    copies = UrlCopies(services.host)
    if request.templates.images or request.templates.mask:
        waiting = ticket.progress.step
        urls = await asyncio.to_thread(_urls, request)
        report = partial(ticket.report, "fetching photos")
        await fetching.fetch(services, ticket.caller, copies, urls, report, again=request.refetch)
        ticket.report(waiting)
    return copies


def _urls(request: Batch) -> list[str]:
    rows = Rows(request)
    form = RowTemplates(replace(request, table=rows.table), default_out="")
    form.check_size(chosen := [rows.table.rows[number] for number in rows.chosen])
    return [url for row in chosen for url in form.urls(row)]

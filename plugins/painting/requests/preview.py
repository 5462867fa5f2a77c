"""The paid request as it would be sent. Only the reading of a schema reaches the vendor, or sees a key."""

import asyncio
import email.parser
import email.policy
import uuid
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import httpx
import msgspec

from paintonce.ipc.paintings import Paint, Preview
from paintonce.plugins import BadInput, Caller
from paintonce.plugins.painting.money import ledger
from paintonce.plugins.painting.requests import facts, fetching, outgoing, ownership
from paintonce.plugins.painting.requests.estimate import check_and_price, notes
from paintonce.plugins.painting.services import Services
from paintonce.plugins.transport import InputImage, Order, Task, Transport, VendorError


class _NotSent(Exception):
    """Says which call a transport tried to make."""


class _Offline(NamedTuple):
    """An `Endpoint` that sends nothing."""

    base_url: str
    options: Mapping[str, Any]
    key: str = "[key]"

    async def send(self, request: httpx.Request) -> httpx.Response:
        raise _NotSent(f"{request.method} {_public(request.url)}")


async def preview(services: Services, request: Paint, caller: Caller) -> Preview:
    host = services.host
    provider, model = await facts.model_for(services, request, caller)
    inputs = await fetching.inputs_of(services, request, model, caller)
    spec, quote = await check_and_price(services, request, caller, provider, model, inputs)
    await ownership.check_destination(host, request, caller)
    shown = Preview(
        f"{provider.name}/{spec.model}", ledger.total([quote]), notes=notes(request, provider, model, quote)
    )
    if note := provider.unlisted_note(spec.model):
        shown.notes.append(note)
    if provider.needs_key and not services.accounts.is_set_up(provider, caller):
        shown.notes.append(f"{provider.name} has no key yet.")

    order = spec.order(model, str(uuid.uuid4()))
    if spec.images:
        shown.notes += [f"{path} would be {change}." for path, change in inputs.changes(spec, model)]
        # Nothing refers to these copies, so the sweep takes them once they are let go.
        stored = await inputs.store(host.files, [image.name for image in spec.inputs])
        order, _ = await outgoing.with_bytes(order, spec, host.files)
        del stored
    endpoint = services.accounts.checker(provider, caller).endpoint
    await _describe(shown, provider.transport(_Offline(endpoint.base_url, endpoint.options)), order)
    return shown


async def _describe(shown: Preview, transport: Transport, order: Order) -> None:
    try:
        try:
            order = await transport.prepare(order)
        except _NotSent as call:
            shown.notes.append(
                f"Free calls come first, beginning with {call}. What they add is missing here."
            )
        request = await asyncio.to_thread(transport.submit, order)
    except VendorError as fault:
        raise BadInput(str(fault), "Correct the request, or the provider's options in the config.") from None
    if isinstance(request, Task):
        shown.notes.append("It is made on this machine, so there is no request.")
        return
    shown.method, shown.url = request.method, _public(request.url)
    shown.content_type = request.headers.get("content-type", "").partition(";")[0]
    shown.body = await asyncio.to_thread(_body, request, order)
    if order.seed is None and str(order.certain_seed) in repr(shown.body):
        shown.notes.append("The seed is random, and the real request gets another.")


def _public(url: httpx.URL) -> str:
    return str(url.copy_with(userinfo=b""))


def _body(request: httpx.Request, order: Order) -> object:
    """JSON as its value, a form as its fields, and anything else as text. A label stands for each image."""
    content, kind = request.read(), request.headers.get("content-type", "")
    for image in (*order.images, order.mask) if order.mask else order.images:
        content = content.replace(image.base64().encode(), _label(image)).replace(image.data, _label(image))
    if kind.startswith("multipart/"):
        return _fields(f"Content-Type: {kind}\r\n\r\n".encode() + content)
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(content)
    return content.decode(errors="replace")


def _label(image: InputImage) -> bytes:
    return f"<{image.media_type}, {image.size.text()}, {len(image.data):,} bytes>".encode()


def _fields(form: bytes) -> dict[str, str | list[str]]:
    """A name that comes more than once gets a list."""
    fields: dict[str, list[str]] = {}
    for part in email.parser.BytesParser(policy=email.policy.HTTP).parsebytes(form).iter_parts():
        name, value = part.get_param("name", header="content-disposition"), part.get_payload(decode=True)
        assert isinstance(value, bytes)  # forms are not nested
        fields.setdefault(str(name), []).append(value.decode(errors="replace"))
    return {name: values if len(values) > 1 else values[0] for name, values in fields.items()}

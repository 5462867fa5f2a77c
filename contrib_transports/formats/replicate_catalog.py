"""Replicate's catalogue and each model's schema. Its API has no prices."""

import json
import re
from typing import Any
from urllib.parse import quote

from msgspec.structs import replace

from paintonce.contrib_transports.formats import schemas
from paintonce.plugins.transport import Listing, Model, Transport, VendorError, read_json

_IMAGE_LINK = re.compile(r'(?i)\.(png|jpe?g|webp|gif|avif)["?]')
_OTHER_LINK = re.compile(r'(?i)\.(mp4|mov|webm|wav|mp3|flac|ogg|mid|glb|obj|ply|zip|tar|txt|json|svg)["?]')
_MOST_FOUND = 50


async def read_model(transport: Transport, name: str) -> Model | None:
    path, _, version = name.partition(":")
    if "/" not in path:
        raise VendorError("a bare version has no schema; write OWNER/NAME:VERSION")
    if name.startswith("deployments/"):
        if not (deployment := await _get(transport, f"/v1/{quote(name)}")):
            return None
        path, version = (deployment["current_release"][key] for key in ("model", "version"))
    if version:
        found = await _get(transport, f"/v1/models/{quote(path)}/versions/{quote(version)}")
        return from_entry(name, {"latest_version": found}) if found else None
    entry = await _get(transport, f"/v1/models/{quote(path)}")
    return from_entry(name, entry) if entry else None


def from_entry(name: str, entry: Any) -> Model:
    if not (version := entry.get("latest_version")) or not version.get("openapi_schema"):
        raise VendorError("Replicate publishes none for it")
    document = schemas.Document(version["openapi_schema"])
    model = schemas.read(name, document, document.named["Input"], uri_files=True)
    wire = model.wire | {"public": entry.get("visibility") == "public"}
    if entry.get("is_official") is False:  # only an official model runs by its name alone
        wire["version"] = version["id"]
    if not _may_make_images(entry):
        wire["unusable"] = "returns no image"
    # Ideogram's API has one convention for all its models.
    is_black = model.mask and name.startswith("ideogram-ai/")
    return replace(model, wire=wire, mask="black" if is_black else model.mask)


async def search(transport: Transport, text: str) -> list[Listing]:
    found = await transport.call("GET", "/v1/search", params={"query": text, "limit": _MOST_FOUND})
    return [
        Listing(f"{entry['owner']}/{entry['name']}", entry.get("description") or "")
        for entry in (each["model"] for each in found["models"])
        if _may_make_images(entry)
    ]


async def _get(transport: Transport, path: str) -> Any:
    response = await transport.send("GET", path)
    if response.status_code == 404:
        return None
    if not response.is_success:
        raise transport.error(response)
    return read_json(response)


def _may_make_images(entry: Any) -> bool:
    """A schema says only that the output is a file. The model's own example shows of what kind."""
    example = json.dumps((entry.get("default_example") or {}).get("output"))
    if _IMAGE_LINK.search(example):
        return True
    openapi = (entry.get("latest_version") or {}).get("openapi_schema") or {}
    output = openapi.get("components", {}).get("schemas", {}).get("Output") or {}
    item = output.get("items") or output
    is_text = item.get("type") == "string" and item.get("format") != "uri"
    return not (is_text or _OTHER_LINK.search(example))

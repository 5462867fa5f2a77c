"""Replicate's catalogue and each model's schema. Its API has no prices."""

import json
import re
from typing import Any
from urllib.parse import quote

from msgspec.structs import replace

from paintonce.contrib_transports.formats import schemas
from paintonce.plugins.transport import Listing, Model, Transport, VendorError, read_json

_IMAGE_LINK = re.compile(r'(?i)\.(png|jpe?g|webp|gif|avif)["?]|"data:image/')
_MEDIA_LINK = re.compile(r'(?i)\.(mp4|mov|webm|wav|mp3|flac|ogg|mid|glb|obj|ply)["?]')
_LINK_WITH_NO_ENDING = re.compile(r'"https?://[^"?]*/[^"?./]+["?]')
_TIME_INPUTS = {"duration", "num_frames", "fps", "frame_rate", "video_length"}
_MOST_FOUND = 50


async def read_model(transport: Transport, name: str) -> Model | None:
    path, _, version = name.partition(":")
    if "/" not in path:
        raise VendorError("a bare version has no schema; write OWNER/NAME:VERSION")
    if name.startswith("deployments/"):
        if not (deployment := await _get(transport, f"/v1/{quote(name)}")):
            return None
        path, version = (deployment["current_release"][key] for key in ("model", "version"))
    entry = await _get(transport, f"/v1/models/{quote(path)}")
    if version:
        found = await _get(transport, f"/v1/models/{quote(path)}/versions/{quote(version)}")
        example = (entry or {}).get("default_example")
        entry = found and {"latest_version": found, "default_example": example}
    return from_entry(name, entry) if entry else None


def from_entry(name: str, entry: Any) -> Model:
    if not (version := entry.get("latest_version")) or not version.get("openapi_schema"):
        raise VendorError("Replicate publishes none for it")
    document = schemas.Document(version["openapi_schema"])
    model = schemas.read(name, document, document.named["Input"], uri_files=True)
    wire = model.wire | {"public": entry.get("visibility") == "public"}
    if entry.get("is_official") is False:  # only an official model runs by its name alone
        wire["version"] = version["id"]
    if reason := _why_no_painter(entry):
        wire["unusable"] = reason
    # Ideogram's API has one convention for all its models.
    is_black = model.mask and name.startswith("ideogram-ai/")
    return replace(model, wire=wire, mask="black" if is_black else model.mask)


async def search(transport: Transport, text: str) -> list[Listing]:
    found = await transport.call("GET", "/v1/search", params={"query": text, "limit": _MOST_FOUND})
    return [
        Listing(f"{entry['owner']}/{entry['name']}", entry.get("description") or "")
        for entry in (each["model"] for each in found["models"])
        if not _why_no_painter(entry)
    ]


async def _get(transport: Transport, path: str) -> Any:
    response = await transport.send("GET", path)
    if response.status_code == 404:
        return None
    if not response.is_success:
        raise transport.error(response)
    return read_json(response)


def _why_no_painter(entry: Any) -> str:
    """Empty if it may be one. A schema says only that the output is a file, and the model's example of what kind."""
    output = (entry.get("default_example") or {}).get("output")
    example = json.dumps(output)
    openapi = (entry.get("latest_version") or {}).get("openapi_schema") or {}
    named = openapi.get("components", {}).get("schemas", {})
    item = named.get("Output", {}).get("items") or named.get("Output", {})
    is_file = item.get("format") == "uri" or item.get("type") not in ("string", "number", "integer")
    shows_otherwise = output and not _LINK_WITH_NO_ENDING.search(example)
    runs_in_time = _TIME_INPUTS & named.get("Input", {}).get("properties", {}).keys()
    has_image = bool(_IMAGE_LINK.search(example)) or (is_file and not shows_otherwise and not runs_in_time)
    return schemas.why_no_painter(has_image=has_image, has_media=bool(_MEDIA_LINK.search(example)))

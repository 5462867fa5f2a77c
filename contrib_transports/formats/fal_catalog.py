"""fal's platform API: its catalogue, each model's schema, and its unit prices."""

from contextlib import suppress
from decimal import Decimal
from typing import Any

from msgspec.structs import replace

from paintonce.contrib_transports.formats import schemas
from paintonce.plugins.transport import Listing, Model, Money, Transport, VendorError, read_json

_CATEGORIES = ("text-to-image", "image-to-image")
_OTHER_CATEGORIES = ("video", "audio", "speech", "3d", "text", "json", "llm", "training")
_MEDIA_OUTPUTS = {"video", "audio", "model_mesh", "model_glb"}
_MOST_FOUND = 50


async def read_model(transport: Transport, platform: str, name: str) -> Model | None:
    query = {"endpoint_id": name, "expand": "openapi-3.0"}
    response = await transport.send("GET", f"{platform}/v1/models", params=query)
    if response.status_code == 404:
        return None
    if not response.is_success:
        raise transport.error(response)
    found = [entry for entry in read_json(response)["models"] if entry["endpoint_id"] == name]
    if not found:
        return None
    if error := found[0]["openapi"].get("error"):
        raise VendorError(f"fal could not give it: {error['message']}")
    model = from_openapi(name, found[0]["openapi"], (found[0].get("metadata") or {}).get("category", ""))
    # The price needs a key, has a low rate limit, and is only an estimate.
    with suppress(Exception):
        prices = await transport.call("GET", f"{platform}/v1/models/pricing", params={"endpoint_id": name})
        return _priced(model, next(each for each in prices["prices"] if each["endpoint_id"] == name))
    return model


def from_openapi(name: str, openapi: Any, category: str = "") -> Model:
    document, paths = schemas.Document(openapi), openapi["paths"]
    model = schemas.read(name, document, _json(paths[f"/{name}"]["post"]["requestBody"]), uri_files=False)
    results = [path["get"] for url, path in paths.items() if url.endswith("/requests/{request_id}")]
    if results:
        outputs = document.one(_json(results[0]["responses"]["200"])).get("properties", {}).keys()
        has_image, has_media = bool(outputs & {"image", "images"}), bool(outputs & _MEDIA_OUTPUTS)
    else:
        has_image, has_media = not category.endswith(_OTHER_CATEGORIES), False
    reason = schemas.why_no_painter(has_image=has_image, has_media=has_media)
    return replace(model, wire=model.wire | {"unusable": reason}) if reason else model


async def search(transport: Transport, platform: str, text: str) -> list[Listing]:
    found = {}
    for category in _CATEGORIES:
        query = {"q": text, "category": category, "status": "active", "limit": _MOST_FOUND}
        for entry in (await transport.call("GET", f"{platform}/v1/models", params=query))["models"]:
            about = entry.get("metadata") or {}
            if about.get("category", category) in _CATEGORIES:
                found[entry["endpoint_id"]] = about.get("description") or about.get("display_name") or ""
    return [Listing(*each) for each in found.items()]


def _json(body: Any) -> Any:
    return body["content"]["application/json"]["schema"]


def _priced(model: Model, price: Any) -> Model:
    """Other units, such as `units` and `compute seconds`, say nothing of what one picture costs."""
    unit = price["unit"].lower().removesuffix("s")
    if unit not in ("image", "megapixel") or not price["unit_price"] > 0:
        return model
    each = Money.parse(f"{Decimal(str(price['unit_price'])):.9f} {price['currency']}")
    return replace(model, estimate=str(each), wire=model.wire | {"estimate_unit": unit})

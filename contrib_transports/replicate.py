"""Replicate's predictions. Inputs and outputs are erased after one hour."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

import httpx
from msgspec.structs import replace

from paintonce.contrib_transports.formats import flat, inputs, replicate_catalog
from paintonce.contrib_transports.formats.common import segment
from paintonce.plugins.transport import (
    BadRequest,
    Blocked,
    Done,
    Expired,
    Failed,
    InputImage,
    Listing,
    Lost,
    Model,
    NoImage,
    Order,
    Picture,
    Running,
    Task,
    TaskFailed,
    Transport,
    VendorError,
    read_json,
    read_models,
)

_USUAL = {"count_field": "num_outputs", "size_form": "sides", "mask_field": "mask"}
_MAX_INLINE_BYTES = 256_000
# These refusals have no field of their own: they can only be told by their text.
_BLOCKED = re.compile(r"\bE005\b|NSFW|flagged as sensitive")
_BAD_INPUT = re.compile(r"\bE9243\b|Input validation error")


class Replicate(Transport):
    base_url = "https://api.replicate.com"
    base_url_env = "REPLICATE_BASE_URL"
    key_env = ("REPLICATE_API_TOKEN",)
    hosts = ("replicate.delivery", "*.replicate.delivery")
    models = read_models(__file__)
    default_model = "black-forest-labs/flux-dev"
    facts_hint = inputs.HINT
    url_suffix = "/v1(/.*)?"
    reserved = frozenset(
        {"prompt", "negative_prompt", "seed", "width", "height", "aspect_ratio", "mask"}
        | {"num_outputs", "num_images", "number_of_images", "max_images", "sequential_image_generation"}
    )
    retry_phrase = r"~(\d+)s\b"
    submits_per_second = 10
    polls_per_second = 50
    result_lifetime = 3600

    async def prepare(self, order: Order) -> Order:
        images = [await self._reference(image) for image in order.images]
        mask = await self._reference(order.mask) if order.mask else None
        return replace(order, params=order.params | flat.image_inputs(order.model, images, mask))

    async def _reference(self, image: InputImage) -> str:
        if len(image.data) <= _MAX_INLINE_BYTES:
            return image.data_uri()
        upload = await self.call("POST", "/v1/files", files={"content": image.part("input")})
        return str(upload["urls"]["get"])

    def submit(self, order: Order) -> httpx.Request:
        """Without `Prefer: wait`, which would hold back the id for up to a minute."""
        name, wire = order.model.name, order.model.wire
        repeatable = wire.get("to_repeat", {}) if order.seed is not None else {}
        body = {"input": inputs.build(order, _USUAL) | repeatable | inputs.params(order)}
        if "version" in wire or re.fullmatch(r"(.+:)?[0-9a-f]{64}", name):
            version = f"{name}:{wire['version']}" if "version" in wire else name
            return self.request("POST", "/v1/predictions", json={"version": version, **body})
        owner = name if name.startswith("deployments/") else f"models/{name}"
        return self.request("POST", f"/v1/{quote(owner)}/predictions", json=body)

    def read_submit(self, response: httpx.Response, order: Order) -> Task:
        return Task(read_json(response)["id"])

    async def poll(self, task: Task, order: Order) -> Running | Done | Failed:
        response = await self.send("GET", _path(task))
        if response.status_code == 404:
            return Failed(Lost(read_json(response)["detail"]))
        if not response.is_success:
            raise self.error(response)
        prediction = read_json(response)
        status = prediction["status"]
        if status == "succeeded":
            return _read_output(prediction)
        if status in ("failed", "canceled", "aborted"):
            words = str(prediction.get("error") or f"The prediction was {status}.")
            # Private models and deployments pay for the instance's time, whatever the outcome.
            unbilled = status != "canceled" and order.model.wire.get("public")
            return Failed(_sort_failure(words), billed="no" if unbilled else "maybe")
        bars = re.findall(r"(\d{1,3})%\s*\|", prediction.get("logs") or "")
        return Running(float(bars[-1]) if bars else None, status)

    async def cancel(self, task: Task, order: Order) -> bool:
        # A prediction that ends as `canceled` may be billed all the same.
        response = await self.send("POST", f"{_path(task)}/cancel")
        aborted = response.is_success and read_json(response).get("status") == "aborted"
        return bool(aborted and order.model.wire.get("public"))

    def can_find(self, order: Order) -> bool:
        return flat.marking_seed(order) is not None

    async def find(self, order: Order, sent_at: float) -> Task | None:
        start, end = flat.window(sent_at)
        query = httpx.QueryParams(created_after=start, created_before=end)
        for _ in range(flat.HISTORY_PAGES):
            page = await self.call("GET", "/v1/predictions", params=query)
            for prediction in page["results"]:
                if flat.is_marked(prediction.get("input"), order):
                    return Task(prediction["id"])
            if not page.get("next"):
                break
            # Only the cursor is taken: behind a gateway, the link still names Replicate's host.
            query = httpx.URL(page["next"]).params
        return None

    async def read_model(self, name: str) -> Model | None:
        return await replicate_catalog.read_model(self, name)

    async def search(self, text: str) -> list[Listing]:
        return await replicate_catalog.search(self, text)

    def check(self, order: Order) -> None:
        flat.check_choices(order)
        inputs.check(order, _USUAL)

    @classmethod
    def unlisted(cls, name: str) -> Model:
        return inputs.bare(name)


def _path(task: Task) -> str:
    return f"/v1/predictions/{segment(task.id)}"


def _sort_failure(words: str) -> VendorError:
    if _BLOCKED.search(words):
        return Blocked(words)
    return BadRequest(words) if _BAD_INPUT.search(words) else TaskFailed(words)


def _read_output(prediction: Any) -> Done | Failed:
    seed = (prediction.get("input") or {}).get("seed")
    if pictures := [Picture(link, seed=seed) for link in _links(prediction.get("output"))]:
        return Done(pictures)
    if prediction.get("data_removed"):
        return Failed(Expired("Replicate erased the output, as it does after one hour."))
    return Failed(NoImage("The prediction succeeded with no image, perhaps after a content filter."), "maybe")


def _links(output: Any) -> Iterator[str]:
    """Each model shapes its own output."""
    if isinstance(output, str) and output.startswith(("https://", "http://", "data:")):
        yield output
    elif isinstance(output, list | dict):
        for item in output.values() if isinstance(output, dict) else output:
            yield from _links(item)

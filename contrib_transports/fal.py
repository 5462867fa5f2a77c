"""fal's queue. `COMPLETED` covers failure and cancellation too: only the result call gives the outcome."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

import httpx
from msgspec.structs import replace

from paintonce.contrib_transports.formats import fal_catalog, fastapi, flat, inputs, megapixels, openai
from paintonce.contrib_transports.formats.common import segment
from paintonce.plugins.transport import (
    Blocked,
    Done,
    Expired,
    Failed,
    Listing,
    Lost,
    Model,
    NoCredit,
    NoImage,
    Order,
    Picture,
    Quote,
    Running,
    Task,
    TaskFailed,
    Transport,
    read_json,
    read_models,
)

_QUEUES = ("https://queue.fal.run", "https://queue.falrun.com")
_PLATFORM = "https://api.fal.ai"
_USUAL = {"count_field": "num_images", "size_field": "image_size", "size_form": "table"}


class Fal(Transport):
    base_url = _QUEUES[0]
    key_env = ("FAL_KEY", "FAL_KEY_SECRET")
    hosts = ("queue.falrun.com", "api.fal.ai")
    models = read_models(__file__)
    default_model = "fal-ai/flux-2-pro"
    key_headers = {"Authorization": "Key {key}"}
    explain = staticmethod(fastapi.explain)
    phrases = {"(?i)^403 .*(user is locked|balance|spending limit)": NoCredit}
    facts_hint = inputs.HINT
    reserved = frozenset(
        {"prompt", "negative_prompt", "seed", "num_images", "max_images", "image_size", "aspect_ratio"}
        | {"image_url", "image_urls", "mask_url", "sync_mode"}
    )
    codes = {"content_policy_violation": Blocked, "no_media_generated": NoImage}
    concurrency = 40  # the most that fal runs at once; what an account may not run yet waits in fal's queue
    task_lifetime = 7 * 24 * 3600
    result_lifetime = 7 * 24 * 3600

    @classmethod
    def variable(cls, name: str, environ: Mapping[str, str]) -> str:
        value, key_id = environ[name].strip(), environ.get("FAL_KEY_ID", "").strip()
        return f"{key_id}:{value}" if name == "FAL_KEY_SECRET" and key_id and value else value

    def submit(self, order: Order) -> httpx.Request:
        mask = order.mask.data_uri() if order.mask else None
        images = flat.image_inputs(order.model, [image.data_uri() for image in order.images], mask)
        body = inputs.build(order, _USUAL) | images | inputs.params(order)
        # An account can turn payload storage off, and a result may then last six minutes only.
        return self.request("POST", f"/{quote(order.model.name)}", json=body, headers={"X-Fal-Store-IO": "1"})

    def read_submit(self, response: httpx.Response, order: Order) -> Task:
        if not (request_id := read_json(response)["request_id"]):
            raise ValueError("the reply has no request id")
        return Task(request_id)

    async def poll(self, task: Task, order: Order) -> Running | Done | Failed:
        response = await self.send("GET", f"{_path(task, order)}/status")
        if response.status_code == 404 and read_json(response).get("status") == "NOT_FOUND":
            return Failed(Lost("fal does not know this request."))
        if not response.is_success:
            raise self.error(response)
        status = read_json(response)
        if status["status"] != "COMPLETED":
            ahead = status.get("queue_position")
            return Running(detail="running" if ahead is None else f"number {ahead + 1} in the queue")
        result = await self.send("GET", _path(task, order))
        return _read_result(read_json(result)) if result.is_success else self._failure(result, status)

    def _failure(self, result: httpx.Response, status: Any) -> Failed:
        """The result call replays the model's own error. Any other error concerns this one call, and raises."""
        error, code = self.error(result), result.status_code
        if "json" not in result.headers.get("content-type", ""):
            raise error
        if code == 404:
            return Failed(Expired(str(error)))
        if code == 422:
            return Failed(error, billed="maybe")
        named = result.headers.get("x-fal-error-type") or self.explain(read_json(result))[0]
        if code >= 500 and (named or status.get("error")):
            return Failed(TaskFailed(str(error)), billed="no")
        if code == 499 or status.get("error"):
            return Failed(TaskFailed(str(status.get("error") or error)), billed="maybe")
        raise error

    async def cancel(self, task: Task, order: Order) -> bool:
        # 200 means that it left the queue without running. After a 202 the model may still finish.
        response = await self.send("PUT", f"{_path(task, order)}/cancel")
        return response.status_code == 200 and bool(read_json(response).get("status") == "OK")

    def can_find(self, order: Order) -> bool:
        return flat.marking_seed(order) is not None

    async def find(self, order: Order, sent_at: float) -> Task | None:
        url = f"{self._platform}/v1/models/requests/by-endpoint"
        start, end = flat.window(sent_at)
        query = {
            "endpoint_id": order.model.name,
            "start": start,
            "end": end,
            "expand": "payloads",
            "limit": 100,
        }
        for _ in range(flat.HISTORY_PAGES):
            page = await self.call("GET", url, params=query)
            for item in page["items"]:
                if flat.is_marked(item.get("json_input"), order):
                    return Task(item["request_id"])
            if not page.get("next_cursor"):
                break
            query["cursor"] = page["next_cursor"]
        return None

    async def read_model(self, name: str) -> Model | None:
        model = await fal_catalog.read_model(self, self._platform, name)
        limit = self.models[self.default_model].max_total_image_bytes
        return model and replace(model, max_total_image_bytes=limit)

    async def search(self, text: str) -> list[Listing]:
        return await fal_catalog.search(self, self._platform, text)

    @property
    def _platform(self) -> str:
        return _PLATFORM if self.endpoint.base_url in _QUEUES else self.endpoint.base_url

    def check(self, order: Order) -> None:
        flat.check_choices(order)
        inputs.check(order, _USUAL)

    def quote(self, order: Order) -> Quote:
        if openai.is_metered(order):
            quote = openai.quote(order, {"quality": "high"} | order.params)  # fal's default
        else:
            quote = megapixels.quote(order) or megapixels.estimate(order) or super().quote(order)
        return Quote(quote.expected) if order.model.wire.get("no_worst_case") else quote

    @classmethod
    def unlisted(cls, name: str) -> Model:
        return inputs.bare(name)

    @classmethod
    def normalize(cls, base_url: str) -> str:
        # At the host without a queue, a dropped connection loses a billed result.
        url = base_url.rstrip("/")
        return cls.base_url if url == "https://fal.run" else url


def _path(task: Task, order: Order) -> str:
    """A request belongs to the app, without the rest of the model's path."""
    parts = order.model.name.split("/")
    app = parts[: 3 if parts[0] in ("workflows", "comfy") else 2]
    return f"/{quote('/'.join(app))}/requests/{segment(task.id)}"


def _read_result(result: Any) -> Done | Failed:
    images = result.get("images") or ([result["image"]] if result.get("image") else [])
    flags = dict(enumerate(result.get("has_nsfw_concepts") or ()))
    pictures = [
        Picture(image["url"], bool(flags.get(i)), result.get("seed")) for i, image in enumerate(images)
    ]
    if pictures:
        return Done(pictures)
    return Failed(NoImage(result.get("description") or "The result has no image."), billed="maybe")

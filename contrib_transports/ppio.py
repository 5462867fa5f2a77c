"""PPIO, and Novita AI, which shares its format: one path for each model, and one call to poll them all."""

from typing import Any
from urllib.parse import quote

import httpx

from paintonce.contrib_transports.formats import flat
from paintonce.contrib_transports.formats.common import assumed, outcome
from paintonce.plugins.transport import (
    BadInput,
    BadKey,
    BadRequest,
    Blocked,
    Done,
    Failed,
    Lost,
    Model,
    NoCredit,
    Order,
    Picture,
    Running,
    Size,
    Task,
    TaskFailed,
    Transport,
    read_json,
    read_models,
)

# The checkpoint routes refuse a request without these.
_SAMPLING = {"steps": 20, "guidance_scale": 7, "sampler_name": "Euler a"}


class Ppio(Transport):
    base_url = "https://api.ppio.com"
    # Novita's accounts are separate, so neither its variable nor its host belongs here.
    key_env = ("PPIO_API_KEY",)
    hosts = ("api.ppinfra.com",)
    models = read_models(__file__)
    default_model = "qwen-image-txt2img"
    url_suffix = "/v3(/async)?"
    reserved = frozenset(
        {"request", "model_name", "prompt", "negative_prompt", "size", "width", "height", "aspect_ratio"}
        | {"seed", "num_images", "image_num", "sequential_image_generation", "max_images"}
        | {"image", "images", "image_base64", "mask_image_base64"}
    )
    codes = {
        **dict.fromkeys(("MISSING_API_KEY", "INVALID_API_KEY"), BadKey),
        "API_NOT_ALLOWED": BadRequest,  # a 403, and each model is an API of its own
        **dict.fromkeys(("BILLING_BALANCE_NOT_ENOUGH", "NOT_ENOUGH_BALANCE"), NoCredit),
        **dict.fromkeys(("ILLEGAL_PROMPT", "ILLEGAL_IMAGE_CONTENT"), Blocked),
    }
    result_lifetime = 3600

    @classmethod
    def unlisted(cls, name: str) -> Model:
        if name.endswith((".safetensors", ".ckpt")):
            return assumed(name, images=(0, 1), mask="white", wire={"checkpoint": True})
        if name.startswith("seedream"):
            wire = {"direct": True, "size": "x", "image_list": "image"}
            return assumed(name, task=False, max_count=1, wire=wire)
        return assumed(name, max_count=1, images=(0, 1))

    def check(self, order: Order) -> None:
        if order.mask and order.size:
            raise BadInput("Inpainting keeps the size of the input image.", "Leave out the size.")

    def submit(self, order: Order) -> httpx.Request:
        if order.model.wire.get("checkpoint"):
            action = "img2img" if order.images else "txt2img"
            if order.mask:
                action = "inpainting"
            return self.request("POST", f"/v3/async/{action}", json=_checkpoint_body(order))
        prefix = "/v3" if order.model.wire.get("direct") else "/v3/async"
        return self.request("POST", f"{prefix}/{quote(order.model.name)}", json=_flat_body(order))

    def read_submit(self, response: httpx.Response, order: Order) -> Task | Done | Failed:
        # One model can be a task at one brand and direct at the other.
        body = read_json(response)
        return Task(body["task_id"]) if body.get("task_id") else _result(body, body["images"])

    async def poll(self, task: Task, order: Order) -> Running | Done | Failed:
        response = await self.send(
            "GET",
            "/v3/async/task-result",
            params={"task_id": task.id},
            headers={"Content-Type": "application/json"},
        )
        if not response.is_success:
            error = self.error(response)
            if "TASK_NOT_FOUND" in str(error):
                return Failed(Lost(str(error)))
            raise error
        body = read_json(response)
        state = body["task"]
        match state["status"]:
            case "TASK_STATUS_SUCCEED":
                return _result(body, body.get("images"))
            case "TASK_STATUS_FAILED":
                return Failed(TaskFailed(state.get("reason") or "The task failed."), "maybe")
        # Most models leave the percentage at 0 throughout.
        queued = state["status"] == "TASK_STATUS_QUEUED"
        return Running(state.get("progress_percent") or None, "queued" if queued else "")

    def explain(self, body: Any) -> tuple[str, str]:
        # `code` only repeats the HTTP status.
        return str(body.get("reason") or ""), str(body.get("message") or "")


def _flat_body(order: Order) -> dict[str, Any]:
    wire = order.model.wire
    body: dict[str, Any] = wire.get("defaults", {}) | order.params
    # Users write `watermark` whatever the model calls its switch.
    if "watermark" in body and (switch := wire.get("watermark")):
        wanted = body.pop("watermark")
        body[switch] = {"add_logo": wanted} if switch == "logo_info" else wanted
    if order.size:
        spelling = wire.get("size", "*")
        body |= flat.dimensions(order) if spelling == "integers" else {"size": order.size.text(spelling)}
    if images := [image.base64() if wire.get("bare_base64") else image.data_uri() for image in order.images]:
        body |= {wire["image_list"]: images} if "image_list" in wire else {"image": images[0]}
    return body | flat.given(
        prompt=order.prompt,
        negative_prompt=order.negative,
        aspect_ratio=order.aspect,
        num_images=order.n if order.n > 1 else None,
        seed=order.seed,
    )


def _checkpoint_body(order: Order) -> dict[str, Any]:
    request = _SAMPLING | order.params
    source = order.images[0] if order.images else None
    if not order.mask:
        size = order.size or (source.size if source else Size(1024, 1024))
        request |= size._asdict()
        if source:
            request.setdefault("strength", 0.5)
    request |= flat.given(
        model_name=order.model.name,
        prompt=order.prompt,
        negative_prompt=order.negative,
        image_num=order.n,
        seed=order.seed,
        image_base64=source.base64() if source else None,
        mask_image_base64=order.mask.base64() if order.mask else None,
    )
    return flat.given(extra=request.pop("extra", None), request=request)


def _result(body: Any, items: list[Any] | None) -> Done | Failed:
    links = [
        item if isinstance(item, str) else item.get("image_url") or item.get("url") for item in items or ()
    ]
    flags = dict(enumerate((body.get("extra") or {}).get("has_nsfw_contents") or ()))
    pictures = [Picture(link, flagged=bool(flags.get(index))) for index, link in enumerate(links) if link]
    return Done(pictures) if pictures else outcome((), body)

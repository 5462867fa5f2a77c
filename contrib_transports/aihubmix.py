"""AIHubMix, a reseller with a task route of its own, one for FLUX, and several direct ones."""

from typing import Any
from urllib.parse import quote

import httpx
from msgspec.structs import replace

from paintonce.contrib_transports.formats import flux, gemini, openai
from paintonce.contrib_transports.formats.common import ONE_IMAGE, assumed, by_prefix, outcome, route, segment
from paintonce.contrib_transports.formats.flat import given
from paintonce.plugins.transport import (
    BadInput,
    BadRequest,
    Blocked,
    Busy,
    Done,
    Expired,
    Failed,
    InputImage,
    Lost,
    Model,
    NoImage,
    Order,
    Quote,
    Running,
    Task,
    TaskFailed,
    Transport,
    VendorError,
    read_json,
    read_models,
)

_RESERVED = openai.RESERVED | flux.RESERVED | gemini.RESERVED | {"sampleCount", "numberOfImages"}
_BESIDE_EXTRA = ("output_format", "response_format")
_LIKELIEST: dict[str, dict[str, Any]] = {
    **dict.fromkeys(("flux-2", "flux-kontext"), {"wire": {"route": "flux"}} | ONE_IMAGE),
    "flux": {"wire": {"route": "openai"}, "task": False},
    "doubao-seedream": {"wire": {"route": "seedream"}, "task": False} | ONE_IMAGE,
    "gemini": {"wire": {"route": "gemini"}, "task": False, "sides": None, "aspects": ("any",)} | ONE_IMAGE,
    "gpt-image": {"wire": {"route": "task"}, "mask": "alpha"},
    "": {"wire": {"route": "task"}, "mask": "unknown"},
}
# As tasks, these make the picture and then fail to deliver it. The same route delivers it to a call that waits.
_FAIL_AS_TASKS = ("qwen-image", "musesteamer-air-image")
_TASK_ERRORS: dict[str, type[VendorError]] = {
    "output_blocked": Blocked,
    "output_policy_violation": Blocked,
    "image_not_generated": NoImage,
    "upstream_rejected": BadRequest,
    "artifact_expired": Expired,
}


class AiHubMix(Transport):
    base_url = "https://aihubmix.com"
    key_env = ("AIHUBMIX_API_KEY",)
    hosts = ("api.aihubmix.com", "api.inferera.com")
    models = read_models(__file__)
    default_model = "gpt-image-2.5-flare"
    url_suffix = "(/ai)?/v1(/images/generations)?"
    # The Ideogram and Gemini routes read the key where those makers do.
    key_headers = {"Authorization": "Bearer {key}", "Api-Key": "{key}", "x-goog-api-key": "{key}"}
    # The older routes give these two no code.
    phrases = {"^503 .*Rate limited by provider": Busy, "^503 .*Incorrect model ID": BadRequest}
    reserved = _RESERVED - {"response_format"}
    option_names = frozenset({"direct"})  # true for an account that has not switched tasks on
    codes = {
        **openai.CODES,
        **dict.fromkeys(("model_unavailable", "service_unavailable"), Busy),
        "output_blocked": Blocked,
    }
    result_lifetime = 600  # FLUX links; a task's result lasts 30 minutes or more

    @classmethod
    def unlisted(cls, name: str) -> Model:
        if "/" in name:
            return assumed(name, task=False, images=(0, 0), wire={"route": "prediction"})
        if name in _FAIL_AS_TASKS:
            return assumed(name, task=False, mask="unknown", wire={"route": "waiting"})
        return assumed(name, **by_prefix(name, _LIKELIEST))

    def check(self, order: Order) -> None:
        extra = order.params.get("extra", {})
        if not isinstance(extra, dict) or extra.keys() & self.reserved:
            raise BadInput(
                "`extra` must be a table that sets no model, prompt, count, size, seed or image.",
                "Use the options that paintonce has for those.",
            )
        if self._is_bare(order) and (order.seed is not None or order.negative):
            raise BadInput(
                "With the option direct = true, AIHubMix takes no seed or negative prompt for this model.",
                "Leave them out, or switch tasks on in its console and remove the option.",
            )

    def wants_seed(self, order: Order) -> bool:
        # Not where that would have the order refused, or cost it its task.
        return not self._is_bare(order) and self._route(replace(order, seed=0)) == self._route(order)

    def _is_bare(self, order: Order) -> bool:
        """A task model's OpenAI-style route has fewer fields."""
        return order.model.listed and route(self, order) == "task" and self._route(order) == "openai"

    def quote(self, order: Order) -> Quote:
        return openai.quote(order, _params(order)) if openai.is_metered(order) else super().quote(order)

    def submit(self, order: Order) -> httpx.Request:
        name = quote(order.model.name)
        match self._route(order):
            case "task":
                return self.request(
                    "POST", "/ai/v1/images/generations", json=_unified_body(order) | {"async": True}
                )
            case "waiting":
                return self.request("POST", "/ai/v1/images/generations", json=_unified_body(order))
            case "flux":
                body = {"input": flux.body(order, InputImage.data_uri)}
                return self.request("POST", f"/v1/models/bfl/{name}/predictions", json=body)
            case "prediction":
                return self.request("POST", f"/v1/models/{name}/predictions", json=_prediction_body(order))
            case "seedream":
                return self.request("POST", "/v1/images/generations", json=openai.seedream_fields(order))
            case "gemini":
                path = f"/gemini/v1beta/models/{name}:generateContent"
                return self.request("POST", path, json=gemini.body(replace(order, params=_params(order))))
            case "ideogram":
                action = "remix" if order.images else "generate"
                return self.request("POST", f"/ideogram/v1/ideogram-v3/{action}", files=_ideogram_form(order))
        return openai.build(self.request, order, openai.fields(order), prefix="/v1")

    def read_submit(self, response: httpx.Response, order: Order) -> Task | Done | Failed:
        body = read_json(response)
        # The reply decides, because the `direct` option may change before a kept reply is read again.
        if body.get("object") == "image":
            if route(self, order) == "waiting" and isinstance(done := _read_task(body), Done):
                return done
            # Polling a task that has already ended is free, and keeps its id for a later recovery.
            return Task(body["id"])
        if body.get("error") and not body.get("data"):
            return openai.failure(body, order)
        match order.model.wire.get("direct") or route(self, order):
            case "flux":
                accepted = body["output"][0]
                return Task(accepted.get("taskId") or accepted["id"])
            case "prediction":
                output = body["output"]
                if isinstance(output, dict):
                    return outcome((item["bytesBase64"] for item in output["b64_json"]), output)
                return outcome(openai.sources(output), output)
            case "gemini":
                return gemini.read(body)
        return openai.read(body, order)

    async def poll(self, task: Task, order: Order) -> Running | Done | Failed:
        task_id = segment(task.id)
        if route(self, order) == "flux":
            return flux.read_poll(self, await self.send("GET", f"/v1/tasks/{task_id}"))
        # Only this path refreshes a task: /ai/v1/tasks and the lists are snapshots.
        response = await self.send("GET", f"/ai/v1/images/{task_id}")
        if response.is_success:
            return _read_task(read_json(response))
        error = self.error(response)
        if "task_not_found" in str(error):
            return Failed(Lost(f"{error} A task is visible only to the key that made it."))
        if response.status_code == 410:
            return Failed(Expired(str(error)))
        raise error

    def explain(self, body: Any) -> tuple[str, str]:
        code, message = openai.explain(body)
        if code == "async_not_enabled":
            message += " Switch tasks on in AIHubMix's console, or set the provider's option direct = true."
        return code, message

    def _route(self, order: Order) -> str:
        way, direct = route(self, order), str(order.model.wire.get("direct", "openai"))
        if way not in ("task", "waiting"):
            return way
        needs_direct = self.endpoint.options.get("direct") or (
            direct == "gemini" and not _fits_gemini_task(order)
        )
        return direct if needs_direct else way


def _fits_gemini_task(order: Order) -> bool:
    """As a task, a Gemini model takes no seed, and no parameter but some of its sizes."""
    params = _params(order)
    size = params.pop("imageSize", "1K")
    return order.seed is None and not params and size in order.model.wire.get("task_sizes", ["1K"])


def _params(order: Order) -> dict[str, Any]:
    params = dict(order.params)
    extra: dict[str, Any] = params.pop("extra", {})
    return params | extra


def _unified_body(order: Order) -> dict[str, Any]:
    """The route refuses any field that it does not know, so a model's own go in `extra`."""
    extra = _params(order)
    beside = {name: extra.pop(name) for name in _BESIDE_EXTRA if name in extra}
    body = {name: value for name, value in openai.fields(order).items() if name not in order.params}
    # Some models have no count at all. Every schema's default is 1, but the makers of these two default to 4.
    if order.n == 1 and not order.model.listed and not order.model.name.startswith(("wan", "imagen")):
        del body["n"]
    images = [image.data_uri() for image in order.images]
    if images:
        body |= {"image": images[0]} if len(images) == 1 else {"images": images}
    mask = order.mask.data_uri() if order.mask else None
    return body | beside | given(mask=mask, extra=extra or None)


def _prediction_body(order: Order) -> dict[str, Any]:
    inputs = openai.fields(order)
    # Imagen ignores `n`, and makes 4 unless told otherwise.
    if "imagen" in inputs.pop("model"):
        inputs["sampleCount"] = inputs.pop("n")
    return {"input": inputs}


def _ideogram_form(order: Order) -> list[Any]:
    fields = order.params | given(
        prompt=order.prompt,
        num_images=order.n,
        aspect_ratio=order.aspect.replace(":", "x") if order.aspect else None,
        seed=order.seed,
        negative_prompt=order.negative,
    )
    return openai.form(fields) + [("image", image.part("image")) for image in order.images]


def _read_task(task: Any) -> Running | Done | Failed:
    status = task["status"]
    if status not in ("completed", "failed", "cancelled"):
        return Running(detail="queued" if status == "pending" else "")
    sources = [item.get("b64_json") or item.get("content_url") for item in task.get("output") or ()]
    problem = task.get("error") or task.get("output_error")
    if any(sources) or (status == "completed" and not problem):
        return outcome(sources, task)
    code, message = openai.explain({"error": problem or f"The task is {status}."})
    error = _TASK_ERRORS.get(code, TaskFailed)(f"{code}: {message}" if code else message)
    if code == "output_blocked":
        return Failed(error, billed="no")
    return Failed(error, billed="yes" if status == "completed" else "maybe")

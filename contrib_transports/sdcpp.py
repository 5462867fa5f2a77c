"""stable-diffusion.cpp's `sd-server` by its job API, or any server of the blocking `/sdapi/v1` route."""

import math
from base64 import b64encode
from typing import Any

import httpx
from msgspec.structs import replace

from paintonce.contrib_transports.formats import flat
from paintonce.contrib_transports.formats.common import segment
from paintonce.plugins.transport import (
    BadInput,
    BadRequest,
    Done,
    Failed,
    Lost,
    Model,
    NoImage,
    Order,
    Picture,
    Running,
    Size,
    Task,
    TaskFailed,
    Transport,
    VendorError,
    read_json,
    read_models,
)

_JOB_API = "/sdcpp/v1"
_MAX_STEPS = 100
_MOST_PIXELS_UNASKED = 2048 * 2048  # a phone's photo at full size would exhaust most servers' memory


class SdCpp(Transport):
    base_url = "http://127.0.0.1:1234"
    needs_key = False
    free = True
    models = read_models(__file__)
    default_model = "loaded"
    url_suffix = "(?<!/)/(sdcpp|sdapi)(/v1(/.*)?)?|/v1(/.*)?"
    reserved = frozenset(
        {"prompt", "negative_prompt", "width", "height", "seed", "batch_count", "batch_size", "n_iter"}
        | {"init_image", "init_images", "ref_images", "mask", "mask_image"}
    )
    # These come as 500, yet the same request would fail in the same way.
    codes = dict.fromkeys(("server_error", "generate_image returned no results", "HTTPException"), BadRequest)
    concurrency = 2  # it paints one at a time, and forgets a result after ten minutes
    result_lifetime = 600

    def submit(self, order: Order) -> httpx.Request:
        mask = order.mask.base64() if order.mask else None
        body = (
            # Without a seed the job API uses 42, and so paints the same picture each time.
            flat.given(prompt=order.prompt, negative_prompt=order.negative, seed=order.certain_seed)
            | (_like_input(order)._asdict() if order.images and not order.size else flat.dimensions(order))
            | flat.image_inputs(order.model, [image.base64() for image in order.images], mask)
            | order.params
        )
        if order.model.task:
            return self.request("POST", f"{_JOB_API}/img_gen", json=body | {"batch_count": order.n})
        route = "img2img" if order.images else "txt2img"
        return self.request("POST", f"/sdapi/v1/{route}", json=body | {"batch_size": order.n})

    def read_submit(self, response: httpx.Response, order: Order) -> Task | Done | Failed:
        reply = read_json(response)
        if order.model.task:
            return Task(reply["id"])
        # AUTOMATIC1111 can put a grid of the whole batch in front of its images.
        return _outcome(reply["images"][-order.n :], order)

    async def poll(self, task: Task, order: Order) -> Running | Done | Failed:
        response = await self.send("GET", _path(task))
        if response.status_code in (404, 410):
            return Failed(Lost(read_json(response)["error"]), billed="no")
        if not response.is_success:
            raise self.error(response)
        job = read_json(response)
        if job["status"] == "completed":
            return _outcome([image["b64_json"] for image in job["result"]["images"]], order)
        if job["status"] in ("failed", "cancelled"):
            return Failed(TaskFailed(super().explain(job)[1] or job["status"]), billed="no")
        place = job.get("queue_position")
        return Running(detail=f"number {place} in the queue" if place else job["status"])

    async def cancel(self, task: Task, order: Order) -> bool:
        response = await self.send("POST", f"{_path(task)}/cancel")
        return response.is_success and bool(read_json(response)["status"] == "cancelled")

    def check(self, order: Order) -> None:
        if not order.model.listed:
            raise BadInput(
                "A request cannot choose the model: the server paints with the one that it loaded.",
                f"Use one of: {', '.join(self.models)}.",
            )
        if not order.model.task and "<sd_cpp_extra_args>" in order.prompt:
            raise BadInput("The server would let <sd_cpp_extra_args> in the prompt override size and count.")
        if order.model.task and (ignored := order.params.keys() & {"steps", "cfg_scale", "sampler_name"}):
            raise BadInput(
                f"The job API would ignore {', '.join(sorted(ignored))}.",
                "Set sample_steps, guidance.txt_cfg or sample_method under sample_params.",
            )
        sampling = order.params.get("sample_params")
        steps = sampling.get("sample_steps") if isinstance(sampling, dict) else None
        if isinstance(steps, int) and not 1 <= steps <= _MAX_STEPS:
            raise BadInput(f"The server would clamp {steps} steps.", f"Ask for 1 to {_MAX_STEPS}.")

    @classmethod
    def unlisted(cls, name: str) -> Model:
        return replace(cls.models[cls.default_model], name=name, listed=False)

    @classmethod
    def auth(cls, key: str) -> dict[str, str]:
        """`user:password` is for AUTOMATIC1111's `--api-auth`; any other key is for a reverse proxy."""
        if ":" in key:
            return {"Authorization": f"Basic {b64encode(key.encode()).decode()}"}
        return {"Authorization": f"Bearer {key}"}

    def explain(self, body: Any) -> tuple[str, str]:
        words = body.get("message") or body.get("detail") or body.get("errors") or body["error"]
        return str(body.get("error", "")), str(words)

    def error(self, response: httpx.Response) -> VendorError:
        error = super().error(response)
        if response.status_code == 404 and response.request.url.path.endswith("/img_gen"):
            return BadRequest(f"{error}. This server has no job API: try the model named sdapi.")
        return error


def _like_input(order: Order) -> Size:
    """The first image's size, as nearly as the server takes it. Left to itself, the server paints a square."""
    size, step = order.images[0].size, order.model.step
    shortest, longest = order.model.sides or (step, max(size))
    scale = min(
        max(1, shortest / min(size)), longest / max(size), math.sqrt(_MOST_PIXELS_UNASKED / math.prod(size))
    )
    return Size(*(max(round(side * scale / step) * step, shortest) for side in size))


def _path(task: Task) -> str:
    return f"{_JOB_API}/jobs/{segment(task.id)}"


def _outcome(images: list[str], order: Order) -> Done | Failed:
    if not images:
        return Failed(NoImage("The server returned no image."), billed="no")
    return Done([Picture(image, seed=order.certain_seed + index) for index, image in enumerate(images)])

"""ModelScope's API-Inference. It costs no money, but each submit spends from a daily quota."""

from typing import Any

import httpx
from msgspec.structs import replace

from paintonce.contrib_transports.formats import flat
from paintonce.contrib_transports.formats.common import segment
from paintonce.plugins.transport import (
    Busy,
    Done,
    Failed,
    Lost,
    Model,
    NoCredit,
    NoImage,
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

_SQUARE = Size(1024, 1024)
_USED_UP = "(?i)^429 .*(exceeded (your current|today's) quota|insufficient balance)"


class ModelScope(Transport):
    base_url = "https://api-inference.modelscope.cn"
    key_env = ("MODELSCOPE_API_TOKEN", "MODELSCOPE_API_KEY")
    hosts = ("api-inference.modelscope.ai",)
    models = read_models(__file__)
    default_model = "Qwen/Qwen-Image-2512"
    url_suffix = "/v1(/.*)?"
    phrases = {_USED_UP: NoCredit, "(?i)server is busy": Busy}
    reserved = frozenset({"model", "prompt", "negative_prompt", "n", "size", "seed", "image_url"})
    concurrency = 4
    polls_per_second = 1

    def submit(self, order: Order) -> httpx.Request:
        # Given no size, it paints in portrait at a size of its own. An edit is left to follow its input.
        size = order.size or (None if order.images else _SQUARE)
        body = flat.given(
            model=order.model.name,
            prompt=order.prompt,
            negative_prompt=order.negative,
            size=size.text() if size else None,
            seed=order.seed,
            image_url=order.images[0].data_uri() if order.images else None,
        )
        headers = {"X-ModelScope-Async-Mode": "true"}
        return self.request("POST", "/v1/images/generations", json=body | order.params, headers=headers)

    def read_submit(self, response: httpx.Response, order: Order) -> Task | Failed:
        # The `SUCCEED` in this reply only means "accepted".
        if task_id := read_json(response).get("task_id"):
            return Task(str(task_id))
        return Failed(TaskFailed(str(self.error(response))), billed="maybe")

    async def poll(self, task: Task, order: Order) -> Running | Done | Failed:
        headers = {"X-ModelScope-Task-Type": "image_generation"}
        response = await self.send("GET", f"/v1/tasks/{segment(task.id)}", headers=headers)
        reply = read_json(response) if response.is_success else {}
        status = reply.get("task_status")
        if status == "SUCCEED":
            pictures = [Picture(link) for link in reply.get("output_images") or ()]
            return Done(pictures) if pictures else Failed(NoImage("The task gave no image."), billed="maybe")
        if status and status != "FAILED":
            return Running(detail=status.lower())
        error = TaskFailed(self.explain(reply)[1] or "The task failed.") if status else self.error(response)
        if "task not found" in str(error).lower():
            return Failed(Lost(str(error)))
        if status:
            return Failed(error, billed="maybe")
        raise error

    @classmethod
    def unlisted(cls, name: str) -> Model:
        return replace(
            cls.models[cls.default_model],
            name=name,
            aliases=(),
            listed=False,
            sides=(64, 2048),
            images=(0, 1),
        )

    def explain(self, body: Any) -> tuple[str, str]:
        return super().explain({"error": body["errors"]} if body.get("errors") else body)
